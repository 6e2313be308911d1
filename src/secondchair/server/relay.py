"""The upstream's bytes, back to the client. They are read only for usage and for breaches."""

from collections.abc import Mapping
from contextlib import suppress

from aiohttp import web
from multidict import CIMultiDict

from secondchair.engine.watch import watch
from secondchair.server.visit import Visit
from secondchair.upstreams.anthropic import HOP_HEADERS
from secondchair.upstreams.base import Reply, read_all
from secondchair.wire.codec import Json, decode
from secondchair.wire.errors import ApiError, bad_upstream
from secondchair.wire.record import ModelCall, Record
from secondchair.wire.sse import MAX_FRAME, SseParser
from secondchair.wire.usage import restate

_DELTA = b"event: content_block_delta\n"
_BLANK_LINES = (b"\n\n", b"\n\r\n", b"\r\r", b"\n\r")


class Tap:
    """Reads the few parts of a reply that matter, found by searching its bytes."""

    def __init__(self, record: Record, call: ModelCall, *, container_allowed: bool) -> None:
        self.finished = False
        self.error: ApiError | None = None
        self._parser = SseParser()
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
        breached = not self._container_allowed and b"code_execution" in frames
        if not breached and not (self._record.advisor and b"advisor_tool_result_error" in frames):
            frames = _without_deltas(frames)
        for data in self._parser.feed(frames) if frames else ():
            # What cannot be read here is the client's to judge.
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                self._event(decode(data), data)

    def _event(self, event: Json, data: bytes) -> None:
        match event["type"]:
            case "message_start":
                restate(self._call.usage, event["message"]["usage"])
                self._watch(event["message"])
            case "content_block_start":
                self._watch(event["content_block"])
            case "message_delta":
                restate(self._call.usage, event["usage"])
                self._watch(event["delta"])
            case "message_stop":
                self.finished = True
            case "error":
                self.finished, self.error = True, ApiError.from_envelope(data)

    def _watch(self, part: Json) -> None:
        watch(self._record, part, container_allowed=self._container_allowed)


def _without_deltas(frames: bytes) -> bytes:
    """Usage and the end of a stream come before its first delta or after its last."""
    if (first := frames.find(_DELTA)) < 0:
        return frames
    before = frames.rfind(b"\n\n", 0, first)
    after = frames.find(b"\n\n", frames.rfind(_DELTA))
    return (frames[: before + 2] if before >= 0 else b"") + frames[after + 2 :]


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
