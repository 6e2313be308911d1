"""Chunks as events. Text and reasoning go out as they come, and calls at the end."""

from collections.abc import Iterator

import msgspec

from secondchair.upstreams.base import Call
from secondchair.upstreams.openai.calls import Calls
from secondchair.upstreams.openai.chunks import Choice, Chunk, Usage
from secondchair.upstreams.quirks import read_error
from secondchair.wire.blocks import NO_INPUT, Block, new_id
from secondchair.wire.codec import decode, encode
from secondchair.wire.errors import bad_upstream
from secondchair.wire.events import (
    BlockDelta,
    BlockStart,
    BlockStop,
    Event,
    message_end,
    message_start,
)

_DONE = b"[DONE]"
_CHUNK = msgspec.json.Decoder(Chunk)
_CHUNKS = msgspec.json.Decoder(list[Chunk])
_STARTS: dict[str, Block] = {
    "text": {"type": "text", "text": ""},
    "thinking": {"type": "thinking", "thinking": "", "signature": ""},
}


class Translator:
    def __init__(self, call: Call, names: dict[str, str], cap: int | None = None) -> None:
        """`cap` is the `max_tokens` that a server other than OpenAI has accepted."""
        self.done = False
        self._cap = cap
        self._call = call
        self._names = names
        self._shows_thinking = (call.body.get("thinking") or {}).get("type") != "disabled"
        self._events: list[Event] = []
        self._started = False
        self._index = 0
        self._open = False
        self._kind = "text"
        self._pieces: list[str] = []
        self._calls = Calls()
        self._refused = False
        self._last: Choice | None = None
        self._usage: Usage | None = None

    def feed(self, frames: list[bytes]) -> None:
        if _DONE in frames:
            self.done, frames = True, frames[: frames.index(_DONE)]
        for chunk in _read(frames):
            if chunk.error:
                raise read_error(encode({"error": chunk.error}))
            if not self._started:
                self._started = True
                self._events.append(message_start(new_id("msg_"), self._call.target.model))
            if chunk.usage:
                self._usage = chunk.usage
            for choice in chunk.choices or ():
                if choice.finish_reason:
                    self._last = choice
                if not (delta := choice.delta):
                    continue
                if (thought := delta.reasoning or delta.reasoning_content) and self._shows_thinking:
                    self._write("thinking", thought)
                if delta.content:
                    self._write("text", delta.content)
                if delta.refusal:
                    self._refused = True
                    self._write("text", delta.refusal)
                for fragment in delta.tool_calls or ():
                    self._calls.add(fragment)

    def take(self) -> list[Event]:
        """What is new. The pieces of one network read make one delta."""
        self._flush()
        events, self._events = self._events, []
        return events

    def finish(self) -> list[Event]:
        last, body = self._last, self._call.body
        if last is None or last.finish_reason in ("abort", "error"):
            raise bad_upstream("ended its stream early")
        self._close()
        stop_reason, sequence = self._stop_reason(last), None
        if stop_reason == "stop_sequence":
            sequence = str(last.stop_reason)
        forced = (body.get("tool_choice") or {}).get("type") in ("any", "tool")
        if forced and stop_reason == "end_turn":
            self._call.record.changed("tool_choice ignored by the upstream")
        if self._usage is None:
            self._call.record.changed("usage not reported by the upstream")
        return self.take() + message_end(stop_reason, (self._usage or Usage()).counts(), sequence)

    def _stop_reason(self, last: Choice) -> str:
        """Adds the calls too, since they decide it: many servers say `stop` after one."""
        if self._refused or last.finish_reason == "content_filter":
            return "refusal"
        cut_short = last.finish_reason == "length"
        if last.finish_reason == "tool_calls" and self._cap and self._usage:
            # vLLM says this once a call has begun, even if the cap then falls inside it.
            cut_short = self._usage.completion_tokens == self._cap
        tools = self._call.body.get("tools") or ()
        inputless = [tool["name"] for tool in tools if tool.get("input_schema") == NO_INPUT]
        calls = self._calls.whole(inputless, cut_short=cut_short)
        for name, arguments in calls:
            # A new id, since servers repeat theirs from turn to turn, or send none.
            block = {
                "type": "tool_use",
                "id": new_id("toolu_"),
                "name": self._names.get(name, name),
            }
            delta = {"type": "input_json_delta", "partial_json": encode(arguments).decode()}
            start = BlockStart(self._index, {**block, "input": {}})
            self._events += start, BlockDelta(self._index, delta), BlockStop(self._index)
            self._index += 1
        if cut_short:
            return "max_tokens"
        if calls:
            return "tool_use"
        if last.finish_reason == "tool_calls":
            raise bad_upstream("announced a tool call and sent none")
        matched = last.stop_reason in (self._call.body.get("stop_sequences") or ())
        return "stop_sequence" if matched else "end_turn"

    def _write(self, kind: str, piece: str) -> None:
        if kind != self._kind:
            self._close()
            self._kind = kind
        self._pieces.append(piece)

    def _flush(self) -> None:
        kind, written = self._kind, "".join(self._pieces)
        # Models put blank lines around calls, and Claude refuses a blank block in a later turn.
        if not written or (not self._open and written.isspace()):
            self._pieces = [written]
            return
        if not self._open:
            self._open = True
            self._events.append(BlockStart(self._index, dict(_STARTS[kind])))
        self._events.append(BlockDelta(self._index, {"type": f"{kind}_delta", kind: written}))
        self._pieces.clear()

    def _close(self) -> None:
        self._flush()
        self._pieces.clear()
        if self._open:
            self._events.append(BlockStop(self._index))
            self._open, self._index = False, self._index + 1


def _read(frames: list[bytes]) -> Iterator[Chunk]:
    """A whole read in one call if it is sound, or else its chunks up to the fault."""
    try:
        return iter(_CHUNKS.decode(b"[%b]" % b",".join(frames)))
    except ValueError, RecursionError:
        return map(_read_one, filter(None, frames))


def _read_one(frame: bytes) -> Chunk:
    try:
        return decode(frame, _CHUNK)
    except ValueError:
        raise bad_upstream("sent a stream event that is not valid") from None
