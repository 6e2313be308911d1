"""One HTTP request: reading its body within limits, and answering it."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from urllib.parse import quote

from aiohttp import web
from multidict import CIMultiDict

from secondchair.config import Config
from secondchair.engine.caller import Caller
from secondchair.server.outlet import Outlet
from secondchair.wire.codec import Json, encode, read_object
from secondchair.wire.errors import ApiError
from secondchair.wire.events import write_error
from secondchair.wire.record import Record, new_request_id
from secondchair.wire.request import read_betas

_EVENT_STREAM = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}
_LONGEST_CHANGES = 2000
_NOBODY = Caller()


class Visit:
    __slots__ = ("caller", "config", "http", "outlet", "record")

    def __init__(self, http: web.BaseRequest, config: Config) -> None:
        self.http = http
        self.config = config
        self.record = Record(new_request_id(), http.path)
        self.caller = _NOBODY
        self.outlet: Outlet | None = None

    @property
    def betas(self) -> tuple[str, ...]:
        return read_betas(*self.http.headers.getall("anthropic-beta", ()))

    async def read(self) -> bytes:
        """The body. It is not kept here, so it is freed as soon as it has been sent on."""
        http, limit = self.http, self.config.limits.request_bytes
        if (http.content_length or 0) > limit:
            raise _too_large(limit)
        try:
            if http.content.is_eof():
                data = http.content.read_nowait()
                if http.content.at_eof() and len(data) <= limit:
                    return data
            else:
                data = b""
            chunks, size = [data], len(data)
            async with asyncio.timeout(self.config.server.client_timeout):
                await self._invite_body()
                while size <= limit and (chunk := await http.content.readany()):
                    chunks.append(chunk)
                    size += len(chunk)
        except (TimeoutError, web.RequestPayloadError) as error:
            raise _unreadable(error) from None
        if size > limit:
            raise _too_large(limit)
        return b"".join(chunks)

    async def json(self) -> Json:
        return read_object(await self.read(), self.config.limits.json_depth)[0]

    @contextmanager
    def upload(self) -> Iterator[AsyncIterator[bytes]]:
        """A body that is passed on unread, such as a file. It may be slow, but may not stall."""
        fault: ApiError | None = None

        async def chunks() -> AsyncIterator[bytes]:
            nonlocal fault
            await self._invite_body()
            content, patience = self.http.content, self.config.server.client_timeout
            try:
                while chunk := await asyncio.wait_for(content.readany(), patience):
                    yield chunk
            except (TimeoutError, web.RequestPayloadError) as error:
                fault = _unreadable(error)
                raise

        try:
            yield chunks()
        except ApiError as error:
            # To the one who sends it on, a body that fails looks like a broken connection.
            raise fault or error from None

    async def _invite_body(self) -> None:
        if self.http.headers.get("Expect", "").lower() == "100-continue" and self.http.transport:
            self.http.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def reply(self, value: object, headers: Mapping[str, str] | None = None) -> web.Response:
        return self.respond(
            200, encode(value), {**(headers or {}), "Content-Type": "application/json"}
        )

    def respond(self, status: int, body: bytes, headers: Mapping[str, str]) -> web.Response:
        self.record.status, self.record.first_byte = status, self.record.now()
        return web.Response(status=status, body=body, headers=self._stamped(headers))

    def stream(self, headers: Callable[[], Mapping[str, str]] = dict) -> Outlet:
        """Begin an event stream. Return `end_stream()` from the handler, or raise ApiError."""
        return self.open(lambda: {**headers(), **_EVENT_STREAM})

    def open(
        self, headers: Callable[[], Mapping[str, str]], *, status: int = 200, pings: bool = True
    ) -> Outlet:
        def opening() -> Mapping[str, str]:
            self.record.first_byte = self.record.now()
            return self._stamped(headers())

        self.outlet = Outlet(self.http, self.config.server, opening, status=status, pings=pings)
        return self.outlet

    def end_stream(self) -> web.StreamResponse:
        assert self.outlet is not None
        self.record.status = self.outlet.response.status
        return self.outlet.response

    async def fail(self, error: ApiError) -> web.StreamResponse:
        """An HTTP error, or an `error` event if the reply has begun."""
        record, outlet = self.record, self.outlet
        record.status, record.cause = error.status, error.cause
        if outlet is None or outlet.opened_at is None:
            headers = {**error.headers, "Content-Type": "application/json"}
            return self.respond(error.status, error.envelope(record.id), headers)
        if outlet.pings:
            with suppress(ConnectionError):
                await outlet.write(write_error(error, record.id))
        else:
            outlet.abort()
        return outlet.response

    def _stamped(self, headers: Mapping[str, str]) -> Mapping[str, str]:
        record = self.record
        stamped = CIMultiDict(headers)
        stamped.setdefault("request-id", record.id)
        stamped["secondchair-request-id"] = record.id
        if record.route:
            stamped["secondchair-route"] = ", ".join(map("=".join, record.route.items()))
        if record.changes:
            # A change can name a client's own beta flag or model, which must stay text.
            changes = quote(", ".join(record.changes), " ,;:=/[]()<>\"'@*", errors="replace")
            stamped["secondchair-changed"] = changes[:_LONGEST_CHANGES]
        return stamped


def _unreadable(error: Exception) -> ApiError:
    if isinstance(error, TimeoutError):
        return ApiError(408, "The request body did not arrive in time.")
    return ApiError(400, "The request body does not match its encoding or length.")


def _too_large(limit: int) -> ApiError:
    return ApiError(413, f"The request body is over the gateway's limit of {limit} bytes.")
