"""What the record needs from a relayed reply: its usage, its end, and any breach."""

from contextlib import suppress

from secondchair.engine.watch import watch
from secondchair.wire.codec import Json, decode
from secondchair.wire.errors import ApiError, bad_upstream
from secondchair.wire.record import ModelCall, Record
from secondchair.wire.sse import data_of
from secondchair.wire.usage import restate

_DELTA = b"event: content_block_delta\n"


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
        except ValueError, KeyError, TypeError, AttributeError:
            raise bad_upstream("sent a reply that is not a message") from None

    def events(self, frames: bytes) -> None:
        """Takes whole events. From a live model, that is nearly always a single delta."""
        if frames.startswith(_DELTA) and frames.find(b"\n\n") == len(frames) - 2:
            return
        breached = not self._container_allowed and b"code_execution" in frames
        if not breached and not (self._record.advisor and b"advisor_tool_result_error" in frames):
            frames = _without_deltas(frames)
        for data in data_of(frames):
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
    if (first := frames.find(_DELTA)) < 0 or b"\r" in frames:
        return frames
    before = frames.rfind(b"\n\n", 0, first)
    after = frames.find(b"\n\n", frames.rfind(_DELTA))
    return (frames[: before + 2] if before >= 0 else b"") + frames[after + 2 :]
