"""Keys, limits, the ledger and telemetry, as the server sees them."""

from collections.abc import Awaitable, Callable, Mapping

from aiohttp import web

from secondchair.config import Config
from secondchair.engine.caller import Caller
from secondchair.policy.planner import Planner
from secondchair.wire.record import Record

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


def prepare(config: Config) -> None:
    """Runs once, before any worker starts. Raises SetupError."""


class Operations:
    """One for each worker, entered with `async with`."""

    def __init__(self, config: Config, planner: Planner) -> None:
        self.has_keys = False

    async def __aenter__(self) -> "Operations":
        return self

    async def __aexit__(self, *exception: object) -> None:
        return None

    async def identify(self, headers: Mapping[str, str]) -> Caller:
        """Raises a 401."""
        return Caller(headers)

    def accepting(self) -> None:
        """Raises ApiError if a request could not be recorded."""

    def finish(self, record: Record) -> None:
        """Called once for each request under /v1, however it ended."""

    async def ready(self) -> list[str]:
        """What is wrong, if anything."""
        return []

    def routes(self) -> Mapping[str, Handler]:
        """By first path segment, such as `metrics`. A handler may raise ApiError."""
        return {}
