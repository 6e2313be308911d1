"""Keys, limits, the ledger and telemetry, as the server sees them."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

from aiohttp import BasicAuth, web

from secondchair.config import Config
from secondchair.engine.caller import Caller
from secondchair.policy.planner import Planner
from secondchair.server.loopback import is_loopback, refuse_web_pages
from secondchair.server.operations import logs, metrics
from secondchair.server.operations.books import FULL, Books
from secondchair.store.key import Key, peek
from secondchair.wire.errors import ApiError
from secondchair.wire.record import Record

if TYPE_CHECKING:
    from secondchair.server.console.pages import Console

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

_FORWARDED = ("Forwarded", "X-Forwarded-For", "X-Real-IP", "Via")


def prepare(config: Config) -> None:
    """Runs once, before any worker starts. Raises SetupError."""
    logs.configure()
    if config.server.workers > 1:
        metrics.share_between_workers()
        _read_keys(config)  # A migration may be long, and need not keep several workers waiting.


def _read_keys(config: Config) -> list[Key]:
    if (keys := peek(config)) is not None:
        return keys
    from secondchair.store import key_table, ledger

    with ledger.opened(config) as database:
        return key_table.KeyTable(database).all()


class Operations:
    """One for each worker, entered with `async with`."""

    def __init__(self, config: Config, planner: Planner) -> None:
        self._config, self._planner = config, planner

    async def __aenter__(self) -> Operations:
        logs.configure()
        known = {*self._planner.catalog.models, *self._config.prices}
        self._books = Books(self._config, _read_keys(self._config), known)
        self._access = self._books.access
        return self

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self._books.close)

    @property
    def has_keys(self) -> bool:
        return self._access.has_keys

    def identify(self, headers: Mapping[str, str]) -> Awaitable[Caller]:
        """Raises a 401."""
        return self._access.identify(headers)

    def resume(self, key_name: str, headers: Mapping[str, str]) -> Awaitable[Caller]:
        """For work that outlives its request. Raises a 401 if the key no longer works."""
        return self._access.resume(key_name, headers)

    def accepting(self) -> None:
        """Raises ApiError if a request could not be recorded."""
        self._books.in_use = True
        if self._books.full:
            message = "The gateway cannot reach its database, and serves nothing unrecorded."
            raise ApiError(529, f"{message} Try again shortly.", cause=FULL)

    def finish(self, record: Record) -> None:
        """Called once for each request under /v1, however it ended."""
        self._books.finish(record)

    async def ready(self) -> list[str]:
        """What is wrong, if anything."""
        problems = [] if self._books.writer.healthy else ["the database cannot be written"]
        return [*problems, FULL] if self._books.full else problems

    def routes(self) -> Mapping[str, Handler]:
        """By first path segment, such as `metrics`. A handler may raise ApiError."""
        return {"metrics": self._metrics, "console": self._console_page}

    async def _metrics(self, http: web.BaseRequest) -> web.StreamResponse:
        if self.has_keys and not _is_local(http) and not await self._is_admin(http):
            raise ApiError(401, "From another machine, /metrics needs an admin key as its token.")

        def scrape() -> bytes:
            self._books.settle()
            return self._books.metrics.text()

        body = await asyncio.to_thread(scrape)
        return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _console_page(self, http: web.BaseRequest) -> web.StreamResponse:
        await asyncio.to_thread(import_module, "secondchair.server.console.pages")
        if not (await self._is_admin(http) if self.has_keys else _is_local(http)):
            return await asyncio.to_thread(self._console.refuse, self.has_keys)
        await self._books.flush()
        origin = f"{http.scheme}://{http.host}"
        return await asyncio.to_thread(self._console.answer, http.method, origin, http.rel_url)

    @cached_property
    def _console(self) -> Console:
        from secondchair.server.console.pages import Console

        return Console(self._planner, self._books.writer.database)

    async def _is_admin(self, http: web.BaseRequest) -> bool:
        """A browser sends the key as a password."""
        authorization = http.headers.get("Authorization", "")
        secret = http.headers.get("x-api-key") or authorization.partition(" ")[2]
        with suppress(ValueError):
            secret = BasicAuth.decode(authorization).password
        key = await self._access.key(secret.strip())
        return key is not None and key.terms.admin and not key.revoked


def _is_local(http: web.BaseRequest) -> bool:
    """From this machine, and neither through a proxy nor at some web page's bidding."""
    try:
        refuse_web_pages(http.headers)
    except ApiError:
        return False
    return is_loopback(http.remote or "") and not any(each in http.headers for each in _FORWARDED)
