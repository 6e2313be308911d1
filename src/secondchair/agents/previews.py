"""`event_start` and `event_delta`: an agent's words as the model writes them."""

from collections.abc import Callable

from secondchair.wire.blocks import new_id, text
from secondchair.wire.codec import Json
from secondchair.wire.events import BlockDelta, BlockStart, Event

_EVENT_TYPES = {
    "text": "agent.message",
    "thinking": "agent.thinking",
    "redacted_thinking": "agent.thinking",
}


class Previews:
    """Text blocks that follow one another, as citations split them, make one `agent.message`."""

    def __init__(self, send: Callable[[Json], None]) -> None:
        self.event_ids: dict[int, str] = {}
        """By the index of the block that opens each event."""
        self.last_opened = ""
        self._send = send
        self._message: str | None = None

    def add(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, BlockStart):
                self._start(event.index, event.content_block["type"])
                self._say(event.content_block.get("text"))
            elif isinstance(event, BlockDelta):
                self._say(event.delta.get("text"))

    def _start(self, index: int, kind: str) -> None:
        self.last_opened = kind
        if kind == "text" and self._message:
            return
        event_id = new_id("sevt_")
        self._message = event_id if kind == "text" else None
        if kind in _EVENT_TYPES:
            self.event_ids[index] = event_id
            started = {"type": _EVENT_TYPES[kind], "id": event_id}
            self._send({"type": "event_start", "event": started})

    def _say(self, words: str | None) -> None:
        if words and self._message:
            delta = {"type": "content_delta", "index": 0, "content": text(words)}
            self._send({"type": "event_delta", "event_id": self._message, "delta": delta})
