"""A reply that is written piece by piece."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress

from aiohttp import web

from secondchair.config.server import ServerSettings
from secondchair.wire.events import PING

Headers = Callable[[], Mapping[str, str]]


class Outlet:
    """Writes wait for the client, so a slow one slows the upstream instead of filling memory.

    Headers go with the first write, and until then a failure can still be an HTTP error. An event
    stream gets a ping whenever it has been silent, so write only whole events to it.
    """

    def __init__(
        self,
        request: web.BaseRequest,
        settings: ServerSettings,
        headers: Headers,
        *,
        status: int = 200,
        pings: bool = True,
    ) -> None:
        self.response = web.StreamResponse(status=status)
        self.opened_at: float | None = None
        self.pings = pings
        self._request = request
        self._settings = settings
        self._headers = headers
        self._loop = asyncio.get_running_loop()
        self._last_write = self._loop.time()
        self._writing = 0
        self._held = b""
        self._ping: asyncio.Task[None] | None = None
        self._timer = self._loop.call_later(settings.ping_interval, self._tick)

    async def write(self, data: bytes) -> None:
        """Raises ConnectionError if the client has gone."""
        self._last_write = self._loop.time()
        self._writing += 1
        try:
            if self.opened_at is None:
                self.opened_at = self._last_write
                self.response.headers.extend(self._headers())
                await self.response.prepare(self._request)
                data, self._held = self._held + data, b""
            await self.response.write(data)
        finally:
            self._writing -= 1

    async def offer(self, data: bytes) -> None:
        """Write, unless that would send the headers: then wait for the next write or ping."""
        if self.opened_at is None:
            self._held += data
        else:
            await self.write(data)

    def close(self) -> None:
        self._timer.cancel()
        self._headers = dict  # It refers to our owner, and a cycle would wait for a collection.
        if self._ping:
            self._ping.cancel()

    def abort(self) -> None:
        if transport := self._request.transport:
            transport.abort()

    def _tick(self) -> None:
        silence = self._loop.time() - self._last_write
        wait = self._settings.ping_interval
        if self._writing:
            if silence >= self._settings.client_timeout:
                self.abort()
        elif silence < wait - 0.002:  # Timers are exact to a millisecond.
            wait -= silence
        elif self.pings:
            self._ping = self._loop.create_task(self._send_ping())
        self._timer = self._loop.call_later(wait, self._tick)

    async def _send_ping(self) -> None:
        with suppress(ConnectionError):
            await self.write(PING)
