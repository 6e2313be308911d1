"""Who may ask, and how much. Everything here is answered from memory, but for rate limits."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING

from multidict import CIMultiDict

from secondchair.engine.caller import Caller
from secondchair.policy.plan import Target
from secondchair.store.entry import name
from secondchair.store.key import PREFIX, Key, digest
from secondchair.store.prices import Prices, dollars
from secondchair.upstreams.anthropic import KEY_HEADERS
from secondchair.wire.errors import ApiError

if TYPE_CHECKING:
    from limits.storage import Storage

    from secondchair.server.operations.rates import Rates


class Access:
    def __init__(
        self,
        keys: list[Key],
        prices: Prices,
        counters: Callable[[], Storage],
        catch_up: Callable[[], Awaitable[None]],
    ) -> None:
        self._prices, self._counters, self._catch_up = prices, counters, catch_up
        self.has_keys = False
        self.spent_here: Counter[str] = Counter()
        """By key with a budget: what this worker has ever served, written yet or not."""
        self.spent_besides: Mapping[str, int] = {}
        """What to add to that to get the key's spend in its present period."""
        self.replace(keys)

    def replace(self, keys: Iterable[Key]) -> None:
        keys = list(keys)
        self.budgeted = {key.name: key for key in keys if key.terms.budget is not None}
        self._named = {key.name: key for key in keys}
        self._keys = {key.digest: key for key in keys}
        # Revoked keys count, and nothing turns this off: only a gateway that never had one is open.
        self.has_keys = self.has_keys or bool(keys)

    async def key(self, secret: str) -> Key | None:
        """It may be a revoked one."""
        hashed = digest(secret)
        if hashed not in self._keys and secret.startswith(PREFIX):
            await self._catch_up()  # It may have been made a moment ago.
        return self._keys.get(hashed)

    async def identify(self, headers: Mapping[str, str]) -> Caller:
        """A gateway key comes in either header. The other may hold a key for the upstream."""
        onward, secret = CIMultiDict(headers), ""
        for header in KEY_HEADERS:
            for value in onward.getall(header, ()):
                if (start := value.find(PREFIX)) >= 0:
                    secret = value[start:].strip()
                    onward.popall(header, None)
        if secret:
            return self._caller(await self.key(secret), onward)
        return self._anyone(headers, anonymous=True)

    async def resume(self, key_name: str, headers: Mapping[str, str]) -> Caller:
        """The caller for work that a key began earlier, on that key's terms as they are now."""
        if not key_name:
            return self._anyone(headers)
        if key_name not in self._named:
            await self._catch_up()
        return self._caller(self._named.get(key_name), headers)

    def _anyone(self, headers: Mapping[str, str], *, anonymous: bool = False) -> Caller:
        if self.has_keys:
            message = f"x-api-key: this gateway needs one of its own keys, which begin {PREFIX}."
            raise ApiError(401, message, cause="no gateway key")
        return Caller(headers, anonymous=anonymous)

    def _caller(self, key: Key | None, onward: Mapping[str, str]) -> Caller:
        if key is None or key.revoked:
            message = "x-api-key: this gateway key is unknown or revoked. Ask for a new one."
            cause = f"revoked key {key.name}" if key else "unknown gateway key"
            raise ApiError(401, message, cause=cause)
        terms = key.terms
        return Caller(
            onward,
            tenant=terms.tenant,
            key=key.name,
            retention=terms.retention,
            models=terms.models or None,
            metered=tuple(terms.rates),
            limited=terms.budget is not None or bool(terms.rates),
            admit=partial(self._admit, key),
        )

    async def _admit(self, key: Key, target: Target) -> None:
        terms = key.terms
        if terms.budget is not None:
            if key.name not in self.spent_besides:
                await self._catch_up()
            if self.spent_besides.get(key.name, 0) + self.spent_here[key.name] >= terms.budget:
                raise ApiError(
                    429,
                    f"This key has spent its {dollars(terms.budget)} for the {terms.per}."
                    f" It works again when the next {terms.per} begins, in UTC.",
                    cause="over the key's budget",
                    headers={"x-should-retry": "false"},
                )
            await self._require_price(target)
        if terms.rates:
            await self._rates.use(key.digest[:32], name(target.model), terms.rates)

    async def _require_price(self, target: Target) -> None:
        if not self._prices.loaded:
            await asyncio.to_thread(self._prices.load)
        if self._prices.rates(name(target.model), target.upstream) is None:
            raise ApiError(
                403,
                f"model: {name(target.model)} has no price, so this key's budget cannot count it."
                " Ask the operator to add one under [prices].",
                cause="no price for a key with a budget",
            )

    @cached_property
    def _rates(self) -> Rates:
        from secondchair.server.operations.rates import Rates

        return Rates(self._counters)
