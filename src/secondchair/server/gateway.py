"""Routes each request, and sees that it ends in one answer and one record."""

import asyncio
import logging

from aiohttp import web

from secondchair.engine.engine import Engine
from secondchair.policy.plan import Refusal
from secondchair.server.agents import Agents
from secondchair.server.loopback import refuse_web_pages
from secondchair.server.messages import messages
from secondchair.server.models import MODELS, models
from secondchair.server.operations import Operations
from secondchair.server.passthrough import passthrough
from secondchair.server.visit import Visit
from secondchair.wire.errors import ApiError, describe_crash
from secondchair.wire.request import COUNT_TOKENS, MESSAGES

log = logging.getLogger(__name__)


class Gateway:
    def __init__(self, engine: Engine, operations: Operations, agents: Agents) -> None:
        self._engine = engine
        self._config = engine.config
        self._operations = operations
        self._agents = agents
        self._pages = {"healthz": _healthy, "readyz": self._ready, **operations.routes()}
        self._holds_credentials = engine.config.holds_credentials
        self._in_flight: set[asyncio.Task[object]] = set()
        self._emptied = asyncio.Event()
        self._draining = False
        self._out_of_time = False

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        visit = Visit(http, self._config)
        is_api = http.path.startswith("/v1/")
        task = asyncio.current_task()
        assert task is not None
        self._in_flight.add(task)
        try:
            response = await self._answer(visit, is_api)
            if self._draining:
                response.force_close()
            return response
        finally:
            if visit.outlet:
                visit.outlet.close()
            if is_api:
                visit.record.seconds = visit.record.now()
                self._operations.finish(visit.record)
            self._in_flight.discard(task)
            if self._draining and not self._in_flight:
                self._emptied.set()

    async def _answer(self, visit: Visit, is_api: bool) -> web.StreamResponse:
        try:
            return await (self._api(visit) if is_api else self._page(visit))
        except Refusal as refusal:
            visit.record.decisions += refusal.decisions
            return await visit.fail(refusal)
        except ApiError as error:
            return await visit.fail(error)
        except asyncio.CancelledError:
            if not self._out_of_time:
                raise
            stopped = "The gateway stopped before this request was done. Send it again."
            return await visit.fail(ApiError(529, stopped, cause="drain timeout"))
        except Exception as error:
            if isinstance(error, ConnectionError) and _has_left(visit.http):
                return visit.outlet.response if visit.outlet else web.Response(status=499)
            log.error("%s crashed: %s", visit.record.id, describe_crash(error))
            crashed = f"The gateway failed. Its log has the place, under {visit.record.id}."
            return await visit.fail(ApiError(500, crashed, cause=type(error).__name__))

    async def _api(self, visit: Visit) -> web.StreamResponse:
        http, operations, record = visit.http, self._operations, visit.record
        if self._holds_credentials and not operations.has_keys:
            refuse_web_pages(http.headers)
        operations.accepting()
        if len(self._in_flight) > self._config.limits.concurrent_requests:
            busy = "The gateway is at limits.concurrent_requests. Try again shortly."
            raise ApiError(529, busy, cause="too many requests in flight")
        visit.caller = caller = await operations.identify(http.headers)
        record.tenant, record.key = caller.tenant, caller.key
        record.retention = caller.retention or self._config.retention
        record.decisions += self._engine.planner.check_headers(http.headers, caller.retention)

        path = http.path
        if path in (MESSAGES, COUNT_TOKENS):
            if http.method != "POST":
                raise ApiError(405, f"{path} takes only POST.", headers={"Allow": "POST"})
            return await messages(visit, self._engine)
        if self._agents.claims(path):
            return await self._agents.handle(visit)
        if http.method == "GET" and (path == MODELS or path.startswith(f"{MODELS}/")):
            return await models(visit, self._engine)
        return await passthrough(visit, self._engine)

    async def _page(self, visit: Visit) -> web.StreamResponse:
        page = self._pages.get(visit.http.path.removeprefix("/").partition("/")[0])
        if page is None:
            raise ApiError(404, "No such route. The API is under /v1; give clients the bare URL.")
        return await page(visit.http)

    async def _ready(self, http: web.BaseRequest) -> web.StreamResponse:
        problems = ["stopping"] if self._draining else await self._operations.ready()
        state = {"status": "unready", "problems": problems} if problems else {"status": "ready"}
        return web.json_response(state, status=503 if problems else 200)

    async def drain(self) -> None:
        """Let requests in flight finish; at the deadline, end each with an error."""
        self._draining = True
        self._agents.draining()
        if not await self._wait(self._config.server.drain_timeout):
            self._out_of_time = True
            for task in self._in_flight:
                task.cancel()
            await self._wait(1)

    async def _wait(self, seconds: float) -> bool:
        if self._in_flight:
            try:
                await asyncio.wait_for(self._emptied.wait(), seconds)
            except TimeoutError:
                return False
        return True


async def _healthy(http: web.BaseRequest) -> web.StreamResponse:
    return web.json_response({"status": "ok"})


def _has_left(http: web.BaseRequest) -> bool:
    return http.transport is None or http.transport.is_closing()
