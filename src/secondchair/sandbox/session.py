"""One turn's runs."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from typing import Literal

from msgspec import Struct
from pydantic_monty import (
    AsyncMontySession,
    MontyCrashedError,
    MontyError,
    MontyRuntimeError,
    MontySyntaxError,
)

from secondchair.sandbox.modules import definition, guest, read_module, with_extended_imports
from secondchair.sandbox.output import Output
from secondchair.sandbox.pool import Pool

Function = Callable[..., Awaitable[str]]
Stop = Literal["time limit", "memory limit", "output limit", "process lost", "no free process"]

_TRACEBACK_CHARS = 2000


class Outcome(Struct, frozen=True, gc=False):
    stdout: str = ""
    stderr: str = ""
    """With the traceback, if the program raised."""
    return_code: int = 0
    cut: bool = False
    """Whether it printed more than is kept."""
    stopped: Stop | None = None
    """Why the run was ended from outside. Its variables went with it."""


class Sandbox:
    """Takes one run at a time. It has no process before the first, and a new one after a stop."""

    def __init__(self, pool: Pool, library: Mapping[str, str] | None = None) -> None:
        """`library` maps a global function's name to the source of a module that defines it."""
        self._pool = pool
        modules = {"next": guest("next"), **(library or {})}
        self._prelude = "\n".join(definition(name, source) for name, source in modules.items())
        self._session: AsyncMontySession | None = None
        self._stack = AsyncExitStack()

    async def run(self, code: str, functions: Mapping[str, Function] | None = None) -> Outcome:
        is_new = self._session is None
        try:
            session = self._session = self._session or await self._open()
        except TimeoutError:
            return Outcome(return_code=1, stopped="no free process")
        deadline = asyncio.timeout(self._pool.limits.wall_seconds)
        output = Output(self._pool.limits.output_bytes, stop=lambda: deadline.reschedule(0))
        traceback, stopped = "", None
        try:
            async with deadline:
                if is_new:
                    await self._pool.prepare(session, self._prelude)
                await session.feed_run(
                    # The value of a last expression would be copied out, however large.
                    with_extended_imports(code) + "\n\nNone",
                    external_lookup=dict(functions or {}),
                    print_callback=output.write,
                    os=read_module,
                )
        except (MontyRuntimeError, MontySyntaxError) as error:
            traceback, stopped = _shorten(error.display()) + "\n", _limit_in(error)
        except (MontyError, RuntimeError, TimeoutError) as error:
            late = deadline.expired() or (isinstance(error, MontyCrashedError) and error.timed_out)
            stopped = "time limit" if late else "process lost"
        if output.flooded:
            stopped = "output limit"
        if stopped:
            await self.aclose()
        stdout, stderr = output.text("stdout"), output.text("stderr") + traceback
        return Outcome(stdout, stderr, int(bool(traceback or stopped)), output.cut, stopped)

    async def aclose(self) -> None:
        self._session = None
        await self._stack.aclose()

    async def _open(self) -> AsyncMontySession:
        return await self._stack.enter_async_context(await self._pool.checkout())


def _limit_in(error: MontyRuntimeError | MontySyntaxError) -> Stop | None:
    """The interpreter reports its limits as exceptions. Its state is not sound after one."""
    said = error.display("type-msg")
    if said.startswith("MemoryError"):
        return "memory limit"
    if said.startswith(("TimeoutError: feed time limit", "RuntimeError: suspension limit")):
        return "time limit"
    return None


def _shorten(traceback: str) -> str:
    """An exception's message may be a whole page."""
    if len(traceback) <= _TRACEBACK_CHARS:
        return traceback
    return f"{traceback[: _TRACEBACK_CHARS // 2]} ... {traceback[-_TRACEBACK_CHARS // 2 :]}"
