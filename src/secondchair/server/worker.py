"""One process's life: open everything, serve until told to stop, drain, close."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from secondchair.config import Config
from secondchair.server.agents import Agents
from secondchair.server.gateway import Gateway
from secondchair.server.loopback import is_loopback
from secondchair.server.operations import Operations
from secondchair.tools import build_engine
from secondchair.wire.errors import SetupError

if sys.platform == "win32":
    from asyncio import run
else:
    from uvloop import run

# aiohttp's own reports of malformed HTTP quote the offending bytes, which can hold a key.
_SILENT = logging.Logger("secondchair.http", logging.CRITICAL)


@asynccontextmanager
async def serving(config: Config, listener: socket.socket) -> AsyncIterator[None]:
    """The gateway, answering on a bound socket. Leaving drains it. Raises SetupError."""
    async with (
        build_engine(config) as engine,
        Operations(config, engine.planner) as operations,
    ):
        exposed = not is_loopback(listener.getsockname()[0])
        if exposed and config.holds_credentials and not operations.has_keys:
            raise SetupError(
                f"server.host: on {config.server.host}, anyone who can reach the port could use"
                " this gateway's upstreams. Make a key first with `secondchair keys add`, or"
                " listen on 127.0.0.1."
            )
        async with Agents(engine, operations) as agents:
            gateway = Gateway(engine, operations, agents)
            server = web.Server(
                gateway.handle, handler_cancellation=True, access_log=None, logger=_SILENT
            )
            runner = web.ServerRunner(server, shutdown_timeout=1)
            await runner.setup()
            site = web.SockSite(runner, listener, backlog=4096)
            await site.start()
            try:
                yield
            finally:
                # Cleaning up first would drop a request that is still being uploaded.
                await site.stop()
                await gateway.drain()
                await runner.cleanup()


def work(
    config: Config, listener: socket.socket, ready: Callable[[], None], parent: int | None = None
) -> None:
    """Serve until SIGTERM or SIGINT, or until the descriptor `parent` shows that it has died."""

    async def main() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            if sys.platform != "win32":
                loop.add_signal_handler(number, stop.set)
        async with serving(config, listener):
            if parent is not None:
                loop.add_reader(parent, stop.set)
            # What exists now lives for good, so no collection needs to look at it again.
            gc.freeze()
            gc.set_threshold(20_000)
            # Having freed a block this large, glibc keeps twice as much for reuse. It would
            # otherwise return each large body's memory, and fault it in again for the next.
            bytes(8 * 1024 * 1024)
            ready()
            await stop.wait()
            if parent is not None:
                loop.remove_reader(parent)

    run(main())
