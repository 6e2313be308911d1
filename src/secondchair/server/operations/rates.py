"""Rate limits that hold across workers and replicas.

`limits` counts fixed windows in the database. A busy worker draws several uses at a time, never
more than a hundredth of the limit, so a limit is never exceeded and most requests ask no one.
"""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from limits import RateLimitItem, parse_many
from limits.storage import MemoryStorage, Storage
from limits.strategies import FixedWindowRateLimiter

from secondchair.wire.errors import ApiError

MAX_LEASES = 10_000
DATABASE_DEADLINE = 5


@dataclass(slots=True)
class _Lease:
    limit: RateLimitItem
    left: int = 0
    drawn: int = 0
    until: float = 0
    spent: bool = False
    """The window has no more to give."""
    drawing: asyncio.Task[None] | None = None


class Rates:
    def __init__(self, shared: Callable[[], Storage]) -> None:
        """`shared` blocks, and raises while the database is away."""
        self._shared = shared
        self._own = MemoryStorage()
        self._leases: dict[tuple[str, str], list[_Lease]] = {}

    async def use(self, key: str, model: str, rates: Mapping[str, str]) -> None:
        """Count one use against every limit whose pattern matches. Raises a 429."""
        leases = self._leases.get((key, model))
        if leases is None:
            if len(self._leases) >= MAX_LEASES:
                self._leases.clear()
            leases = self._leases[key, model] = list(map(_Lease, _matching(rates, model)))
        for lease in leases:
            if time.time() >= lease.until:
                lease.left, lease.drawn, lease.spent = 0, 0, False
            if not lease.left:
                await self._refill(lease, key, model)
            lease.left -= 1

    async def _refill(self, lease: _Lease, key: str, model: str) -> None:
        while not lease.left:
            if lease.spent:
                wait = max(math.ceil(lease.until - time.time()), 1)
                raise ApiError(
                    429,
                    f"This key may use {model} {lease.limit}. Try again in {wait} s.",
                    cause="over the key's rate limit",
                    headers={"retry-after": str(wait)},
                )
            if lease.drawing is None:
                lease.drawing = asyncio.create_task(self._draw(lease, key, model))
            await asyncio.shield(lease.drawing)

    async def _draw(self, lease: _Lease, *bucket: str) -> None:
        size = max(min(lease.drawn, lease.limit.amount // 100), 1)

        def ask(storage: Storage) -> tuple[bool, float]:
            limiter = FixedWindowRateLimiter(storage)
            granted = limiter.hit(lease.limit, *bucket, cost=size)
            if time.time() < lease.until:
                return granted, lease.until
            return granted, limiter.get_window_stats(lease.limit, *bucket).reset_time

        answer = None
        with suppress(Exception):
            async with asyncio.timeout(DATABASE_DEADLINE):
                answer = await asyncio.to_thread(lambda: ask(self._shared()))
        # While the database is away, each worker keeps to the limit by itself.
        granted, lease.until = answer or ask(self._own)
        lease.left, lease.spent, lease.drawing = size * granted, not granted, None
        lease.drawn += size


def _matching(rates: Mapping[str, str], model: str) -> list[RateLimitItem]:
    """The shortest window first, so that a burst which it refuses does not use up a longer one."""
    texts = (text for pattern, text in rates.items() if fnmatchcase(model, pattern))
    limits = {limit for text in texts for limit in parse_many(text)}
    return sorted(limits, key=lambda limit: (limit.get_expiry(), limit.amount))
