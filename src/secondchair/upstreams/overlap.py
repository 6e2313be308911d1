"""Streams from imitations of the Claude API, whose blocks may overlap.

llama.cpp stops every block only at the end of its reply, and Ollama has left some open for good.
"""

from collections.abc import Iterator
from contextlib import aclosing

from secondchair.upstreams.base import Events
from secondchair.wire.blocks import Block
from secondchair.wire.errors import bad_upstream
from secondchair.wire.events import BlockDelta, BlockStart, BlockStop, Event

_NO_SIGNATURE = {"type": "signature_delta", "signature": ""}


async def without_overlap(stream: Events) -> Events:
    """Each block stops where the next one starts, if not before."""
    opened: int | None = None

    def mend(event: Event) -> Iterator[Event]:
        nonlocal opened
        if isinstance(event, BlockStart):
            if opened is not None:
                yield BlockStop(opened)
            opened = event.index
            yield BlockStart(opened, _filled(event.content_block))
        elif not isinstance(event, BlockDelta | BlockStop):
            yield event
        elif event.index == opened:
            opened = None if isinstance(event, BlockStop) else opened
            yield event
        elif isinstance(event, BlockDelta) and event.delta != _NO_SIGNATURE:
            raise bad_upstream("sent stream events out of order")

    async with aclosing(stream):
        async for events in stream:
            if mended := [each for event in events for each in mend(event)]:
                yield mended


def _filled(start: Block) -> Block:
    """llama.cpp leaves out the fields that are still empty, and may never send them."""
    match start.get("type"):
        case "thinking":
            return {**start, "signature": start.get("signature", "")}
        case "tool_use":
            return {**start, "input": start.get("input", {})}
    return start
