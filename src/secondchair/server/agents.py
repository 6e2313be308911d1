"""Where the server meets Managed Agents, which is imported only when it is used."""

import asyncio
import logging
import re
import sqlite3
from collections.abc import AsyncGenerator
from contextlib import aclosing, closing, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING

from aiohttp import web

from secondchair.engine.engine import Engine
from secondchair.server.operations import Operations
from secondchair.server.visit import Visit
from secondchair.store.layout import sqlite_file
from secondchair.wire.codec import read_object
from secondchair.wire.errors import ApiError, SetupError, describe_crash

if TYPE_CHECKING:
    from secondchair.agents.runtime import Runtime
    from secondchair.store.database import Database

log = logging.getLogger(__name__)

_ROUTES = re.compile(r"/v1/(agents|environments|sessions)(?:/|\Z)")
_UNFINISHED = "SELECT 1 FROM agent_threads WHERE run > '' LIMIT 1"
_INSTALL = 'Managed Agents needs an extra that is not installed. Run: pip install ".[agents]"'


class Agents:
    """One for each worker, entered with `async with`."""

    def __init__(self, engine: Engine, operations: Operations) -> None:
        self._engine = engine
        self._operations = operations
        self._loading: asyncio.Task[Runtime] | None = None
        self._runtime: Runtime | None = None
        self._database: Database | None = None
        self._draining = False

    async def __aenter__(self) -> Agents:
        self._watching = asyncio.create_task(self._watch_for_unfinished())
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._watching.cancel()
        await asyncio.gather(*filter(None, (self._watching, self._loading)), return_exceptions=True)
        if self._runtime:
            await self._runtime.aclose()

    def claims(self, path: str) -> bool:
        return _ROUTES.match(path) is not None

    async def handle(self, visit: Visit) -> web.StreamResponse:
        http = visit.http
        runtime = self._runtime or await self._load()
        from secondchair.agents.api.request import Request
        from secondchair.agents.api.routes import resolve

        visit.record.endpoint, handler, ids = resolve(http.method, http.path)
        body, _ = read_object(await visit.read() or b"{}", visit.config.limits.json_depth)
        answer = handler(Request(runtime.services, visit.caller, http.query, body), *ids)
        if not isinstance(answer, AsyncGenerator):
            return visit.reply(await answer)
        outlet = visit.stream()
        async with aclosing(answer):
            async for frames in answer:
                visit.record.status = 200  # Hanging up is how a client ends this stream.
                await outlet.write(frames)
        return visit.end_stream()

    def draining(self) -> None:
        """The worker is stopping: end the event streams, which would otherwise hold it up."""
        self._draining = True
        if self._runtime:
            self._runtime.draining()

    async def _load(self) -> Runtime:
        """One attempt at a time, which goes on even if the client that caused it leaves."""
        if self._loading is None or (self._loading.done() and self._runtime is None):
            self._loading = asyncio.create_task(self._start())
        return await asyncio.shield(self._loading)

    async def _start(self) -> Runtime:
        if find_spec("dbos") is None:
            raise ApiError(400, _INSTALL, cause="the agents extra is not installed")
        try:
            self._runtime = await asyncio.to_thread(self._build, asyncio.get_running_loop())
        except Exception as error:
            cause = error if isinstance(error, SetupError) else describe_crash(error)
            log.error("Managed Agents cannot start: %s", cause)
            message = "Managed Agents cannot start. The gateway's log says why."
            raise ApiError(503, message, cause="Managed Agents cannot start") from None
        self._runtime.start()
        if self._draining:
            self._runtime.draining()
        return self._runtime

    def _build(self, loop: asyncio.AbstractEventLoop) -> Runtime:
        import secondchair.agents.api.routes  # noqa: F401  Here, and not on the event loop.
        from secondchair.agents.runtime import Runtime

        return Runtime(self._engine, self._operations, loop)

    async def _watch_for_unfinished(self) -> None:
        """A worker that has served no agents must still finish what a dead one left."""
        try:
            while self._runtime is None:
                if await asyncio.to_thread(self._any_unfinished):
                    try:
                        await self._load()
                    except ApiError as error:
                        log.error("agent sessions wait to be finished, but %s", error.cause)
                await asyncio.sleep(self._engine.config.agents.takeover_after)
        finally:
            if self._database:
                self._database.close()

    def _any_unfinished(self) -> bool:
        """A database without the table, or one that is away for now, has nothing for us."""
        config = self._engine.config
        if config.database_url is None:
            with suppress(sqlite3.Error), closing(sqlite3.connect(sqlite_file(config))) as file:
                return file.execute(_UNFINISHED).fetchone() is not None
            return False
        from secondchair.store.database import Database

        self._database = database = self._database or Database(config)
        with suppress(SetupError), database.explained(), database.engine.connect() as connection:
            if database.engine.dialect.has_table(connection, "agent_threads"):
                return connection.exec_driver_sql(_UNFINISHED).first() is not None
        return False
