"""A cloud's successful replies, in the Claude API's format."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import msgspec

from secondchair.upstreams.cloud.errors import Errors, shown_headers
from secondchair.upstreams.http import HttpReply
from secondchair.wire import sse
from secondchair.wire.codec import decode
from secondchair.wire.errors import bad_upstream
from secondchair.wire.events import write_error


class _Head(msgspec.Struct, gc=False):
    type: str = "error"


_HEAD: msgspec.json.Decoder[_Head | list[Any]] = msgspec.json.Decoder(_Head | list[Any])


class CloudReply:
    content_type = "application/json"

    def __init__(self, reply: HttpReply) -> None:
        self._reply = reply
        self.status = reply.status
        self.headers: Mapping[str, str] = {
            **shown_headers(reply.headers),
            "content-type": self.content_type,
        }

    async def read(self) -> bytes:
        return await self._reply.read()

    def close(self) -> None:
        self._reply.close()

    def finish(self) -> None:
        self._reply.finish()


class StreamReply(CloudReply, ABC):
    """Gives whole events only, so that an error can be replaced before any of it has left."""

    content_type = "text/event-stream; charset=utf-8"

    def __init__(self, reply: HttpReply, errors: Errors) -> None:
        super().__init__(reply)
        self._errors = errors

    async def read(self) -> bytes:
        while chunk := await self._reply.read():
            if events := self._convert(chunk):
                return events
        return b""

    @abstractmethod
    def _convert(self, chunk: bytes) -> bytes:
        """The events that these bytes complete."""

    def _frame(self, event: bytes) -> bytes:
        try:
            # Google's own errors have no type, and may come inside a list.
            name = getattr(decode(event, _HEAD), "type", "error")
        except ValueError:
            name = ""
        if name == "error":
            return write_error(self._errors.translate(event))
        if not name.isidentifier():
            raise bad_upstream("sent a stream event that is not valid")
        return sse.frame(name, event.replace(b"\n", b" ").replace(b"\r", b" "))


class SseReply(StreamReply):
    def __init__(self, reply: HttpReply, errors: Errors) -> None:
        super().__init__(reply, errors)
        self._framer = sse.Framer()

    def _convert(self, chunk: bytes) -> bytes:
        """Events that cannot be errors pass unread."""
        frames = self._framer.feed(chunk)
        if b"\r" in frames or b'"error"' in frames:
            return b"".join(map(self._frame, sse.data_of(frames)))
        return frames
