"""The upstream's bytes, back to the client. They are read only for usage and for breaches."""

from collections.abc import Iterator, Mapping

from aiohttp import web
from multidict import CIMultiDict

from secondchair.policy.breach import breach
from secondchair.server.visit import Visit
from secondchair.upstreams.anthropic import HOP_HEADERS
from secondchair.upstreams.base import Reply, read_all
from secondchair.wire.codec import Json, decode
from secondchair.wire.errors import ApiError, bad_upstream
from secondchair.wire.events import BlockStart, MessageDelta, MessageStart, MessageStop, read_event
from secondchair.wire.record import ModelCall, Record
from secondchair.wire.sse import MAX_FRAME, SseParser
from secondchair.wire.usage import restate

_BLANK_LINES = (b"\n\n", b"\n\r\n", b"\r\r", b"\n\r")


class Tap:
    """Reads the few parts of a reply that matter, found by searching its bytes."""

    def __init__(self, record: Record, call: ModelCall, *, container_allowed: bool) -> None:
        self.finished = False
        self.error: ApiError | None = None
        self._record = record
        self._call = call
        self._container_allowed = container_allowed

    def message(self, data: bytes) -> None:
        try:
            message: Json = decode(data)
            restate(self._call.usage, message["usage"])
            for part in (message, *message["content"]):
                self._watch(part)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise bad_upstream("sent a reply that is not a message") from None

    def events(self, frames: bytes) -> None:
        if b"\r" in frames:
            frames = frames.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        for data in SseParser().feed(b"".join(_telling_frames(frames))):
            try:
                event = read_event(data)
            except ApiError as error:
                self.finished, self.error = True, error
                return
            if isinstance(event, BlockStart):
                self._watch(event.content_block)
            elif isinstance(event, MessageStop):
                self.finished = True
            elif isinstance(event, MessageStart | MessageDelta):
                self._call.count([event])
                self._watch(event.message if isinstance(event, MessageStart) else event.delta)

    def _watch(self, part: Json) -> None:
        if not self._container_allowed and (found := breach(part)):
            self._record.decided(found)


def _telling_frames(frames: bytes) -> Iterator[bytes]:
    spans: dict[int, int] = {}
    for needle in (b'"message_', b"code_execution", b'"error"'):
        end = 0
        while (found := frames.find(needle, end)) >= 0:
            end = frames.find(b"\n\n", found) + 2
            if end < 2:
                break
            spans[frames.rfind(b"\n\n", 0, found) + 1] = end
    return (frames[start : spans[start]] for start in sorted(spans))


async def relay_message(visit: Visit, reply: Reply, tap: Tap) -> web.StreamResponse:
    if reply.status == 200 and reply.headers.get("content-type", "").startswith(
        "text/event-stream"
    ):
        return await _relay_events(visit, reply, tap)
    data = await read_all(reply, MAX_FRAME)
    if reply.status == 200:
        tap.message(data)
    else:
        visit.record.cause = f"upstream answered {reply.status}"
    return visit.respond(reply.status, data, _passed(reply.headers))


async def _relay_events(visit: Visit, reply: Reply, tap: Tap) -> web.StreamResponse:
    """Only whole events are written, so that a ping or an error can follow any write."""
    outlet = visit.open(lambda: _passed(reply.headers))
    held = bytearray()
    try:
        while chunk := await reply.read():
            if held or not chunk.endswith(b"\n\n"):
                searched = max(len(held) - 2, 0)
                held += chunk
                if len(held) > MAX_FRAME:
                    raise bad_upstream("sent a stream event of more than 64 MB")
                if not (end := _last_blank_line(held, searched)):
                    continue
                chunk, held[:end] = bytes(held[:end]), b""
            tap.events(chunk)
            await outlet.write(chunk)
        if not tap.finished:
            raise bad_upstream("ended its stream early")
        if held:
            await outlet.write(bytes(held))
    except ApiError:
        if not tap.finished:
            raise
    finally:
        reply.close()
    response = visit.end_stream()
    if tap.error:
        visit.record.status, visit.record.cause = tap.error.status, tap.error.cause
    return response


def _last_blank_line(data: bytearray, start: int) -> int:
    """Where the last whole event ends, or 0."""
    found = ((data.rfind(blank, start), len(blank)) for blank in _BLANK_LINES)
    return max((at + length for at, length in found if at >= 0), default=0)


async def relay_other(visit: Visit, reply: Reply) -> web.StreamResponse:
    """A reply of any kind and size, such as a file or a batch's results."""
    outlet = visit.open(lambda: _passed(reply.headers), status=reply.status, pings=False)
    try:
        await outlet.write(b"")
        while chunk := await reply.read():
            await outlet.write(chunk)
    finally:
        reply.close()
    return visit.end_stream()


def _passed(headers: Mapping[str, str]) -> Mapping[str, str]:
    return CIMultiDict([pair for pair in headers.items() if pair[0].lower() not in HOP_HEADERS])
