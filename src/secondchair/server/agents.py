"""Where the server meets Managed Agents, which is imported only when it is used."""

from aiohttp import web

from secondchair.engine.engine import Engine
from secondchair.server.operations import Operations
from secondchair.server.visit import Visit


class Agents:
    """One for each worker, entered with `async with`."""

    def __init__(self, engine: Engine, operations: Operations) -> None:
        pass

    async def __aenter__(self) -> "Agents":
        return self

    async def __aexit__(self, *exception: object) -> None:
        return None

    def claims(self, path: str) -> bool:
        return False

    async def handle(self, visit: Visit) -> web.StreamResponse:
        """May raise ApiError. `visit.json()` reads the body; `visit.stream()` sends events."""
        raise NotImplementedError

    def draining(self) -> None:
        """The worker is stopping: end the event streams, which would otherwise hold it up."""
