"""A plain reply is a stream read to its end."""

from collections.abc import Iterable

from secondchair.wire.blocks import Block
from secondchair.wire.codec import Json, decode
from secondchair.wire.errors import bad_upstream
from secondchair.wire.events import (
    BlockDelta,
    BlockStart,
    BlockStop,
    Event,
    MessageDelta,
    MessageStart,
    MessageStop,
)
from secondchair.wire.usage import restate

# The deltas that carry a piece of a string, and the field that holds the piece.
_PIECES = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}
_OPENING = ("id", "type", "role", "model", "content", "usage")
_ENDING = ("stop_reason", "stop_sequence", "stop_details", "container")


class OpenBlock:
    """A block between its start and its stop. The events themselves are left as they were."""

    __slots__ = ("_pieces", "block")

    def __init__(self, start: Block) -> None:
        self.block = dict(start)
        self._pieces: dict[str, list[str]] = {}

    def add(self, delta: Json) -> None:
        kind = delta["type"]
        if field := _PIECES.get(kind):
            self._pieces.setdefault(field, []).append(delta[field])
        elif kind == "citations_delta":
            self.block["citations"] = [*(self.block.get("citations") or ()), delta["citation"]]
        else:
            self.block.update((key, value) for key, value in delta.items() if key != "type")

    def close(self) -> Block:
        block = self.block
        for field, pieces in self._pieces.items():
            if field == "partial_json":
                block["input"] = _read_input("".join(pieces)) or block.get("input", {})
            else:
                block[field] = block.get(field, "") + "".join(pieces)
        return block


def _read_input(written: str) -> Json | None:
    """A call that `max_tokens` cut short has no input."""
    try:
        value: object = decode(written.encode())
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


class Fold:
    def __init__(self) -> None:
        self.message: Json = {}
        self._open: OpenBlock | None = None

    def add(self, events: Iterable[Event]) -> None:
        try:
            for event in events:
                self._add(event)
        except KeyError, TypeError, ValueError:
            raise bad_upstream("sent a stream event that is not valid") from None

    def _add(self, event: Event) -> None:
        message = self.message
        if isinstance(event, BlockDelta) and self._open:
            self._open.add(event.delta)
        elif isinstance(event, BlockStart):
            self._open = OpenBlock(event.content_block)
            if event.content_block["type"] == "fallback":
                message["model"] = event.content_block["to"]["model"]
        elif isinstance(event, BlockStop) and self._open:
            if not event.incomplete:
                message["content"].append(self._open.close())
            self._open = None
        elif isinstance(event, MessageStart):
            message.update(event.message, content=[], usage=dict(event.message["usage"]))
        elif isinstance(event, MessageDelta):
            restate(message["usage"], event.usage)
            message.update(event.more | event.delta)


def unfold(message: Json) -> list[Event]:
    """A stream that folds into `message`. Raises KeyError or TypeError if it is no message."""
    events: list[Event] = [MessageStart({**message, "content": []})]
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            cited: Json = {"citations": []} if block.get("citations") else {}
            events.append(BlockStart(index, {**block, "text": "", **cited}))
            for citation in block.get("citations") or ():
                events.append(BlockDelta(index, {"type": "citations_delta", "citation": citation}))
            events.append(BlockDelta(index, {"type": "text_delta", "text": block["text"]}))
        else:
            events.append(BlockStart(index, block))
        events.append(BlockStop(index))
    ending = {key: message[key] for key in _ENDING if key in message}
    more = {key: value for key, value in message.items() if key not in (*_OPENING, *_ENDING)}
    return [*events, MessageDelta(ending, message["usage"], more), MessageStop()]
