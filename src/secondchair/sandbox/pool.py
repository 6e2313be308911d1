"""The interpreter's processes."""

import asyncio
import atexit
import os
import sys
import threading
import time
from contextlib import AsyncExitStack

from pydantic_monty import AsyncMonty, AsyncMontySession

from secondchair.config import Config

_WAIT_SECONDS = 10
_MAX_SUSPENSIONS = 20_000
"""How often one process may turn to the gateway: a few times for each web call or import."""
_EXIT_SECONDS = 10


def _native_threads() -> set[int]:
    """Those that are inside Python now, although `threading` did not start them."""
    return sys._current_exceptions().keys() - {thread.ident for thread in threading.enumerate()}


def _wait_for_native_threads(known: set[int]) -> None:
    """monty completes each future from a native thread, which lets go of the GIL to wake the loop.

    If Python has begun to shut down when that thread takes the GIL back, the process aborts.
    """
    deadline = time.monotonic() + _EXIT_SECONDS
    while _native_threads() - known and time.monotonic() < deadline:
        time.sleep(0.001)


atexit.register(_wait_for_native_threads, _native_threads())


class Pool:
    """Each process serves one turn and then ends, so no turn can see what another left."""

    def __init__(self, config: Config) -> None:
        # A worker's crash report could quote a page, and monty has no setting for where it goes.
        os.set_inheritable(2, False)
        self.limits = config.filter
        self._monty: AsyncMonty | None = None
        self._snapshots: dict[str, bytes] = {}
        self._opening = asyncio.Lock()
        self._stack = AsyncExitStack()

    async def checkout(self) -> AsyncMontySession:
        """Entering it raises TimeoutError if `max_processes` stay in use."""
        limits = self.limits
        async with self._opening:
            self._monty = self._monty or await self._stack.enter_async_context(
                AsyncMonty(
                    min_processes=0,
                    pre_warm=1,
                    max_processes=limits.max_processes,
                    max_checkouts_per_worker=1,
                    checkout_timeout=min(_WAIT_SECONDS, limits.wall_seconds),
                    request_timeout=limits.wall_seconds,
                    # Elsewhere it counts the time spent running, which a busy machine stretches.
                    execution_clock="cpu" if sys.platform == "linux" else "wall",
                )
            )
        return self._monty.checkout(
            limits={
                "max_feed_duration_secs": limits.cpu_seconds,
                "max_memory": limits.memory_bytes,
                "max_suspensions": _MAX_SUSPENSIONS,
            },
            os_policy={"sleep": "zero"},
            assert_message_annotations=False,
        )

    async def prepare(self, session: AsyncMontySession, prelude: str) -> None:
        """Run our own code in a new session. Restoring its result is quicker than compiling it."""
        if snapshot := self._snapshots.get(prelude):
            await session.load_session(snapshot)
        else:
            await session.feed_run(prelude)
            self._snapshots[prelude] = await session.dump()

    async def aclose(self) -> None:
        await self._stack.aclose()
