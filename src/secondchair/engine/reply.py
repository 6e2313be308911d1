"""One public stream out of many model calls and tool results."""

import re
from typing import TYPE_CHECKING

from secondchair.engine.watch import watch
from secondchair.wire import shapes, usage
from secondchair.wire.blocks import CALL_MARK, Block, new_id
from secondchair.wire.codec import Json, convert, encode
from secondchair.wire.errors import ApiError, bad_upstream
from secondchair.wire.events import (
    BlockDelta,
    BlockStart,
    BlockStop,
    Event,
    MessageDelta,
    MessageStart,
    MessageStop,
    Unknown,
    message_start,
)
from secondchair.wire.fold import OpenBlock

if TYPE_CHECKING:
    from secondchair.engine.turn import Turn

_CLAUDE_CALL_ID = re.compile(r"toolu_(\w{1,34})", re.ASCII)


class Reply:
    """Numbers the blocks, turns calls of stand-ins into server calls, and feeds the history."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._started = False
        self._index = 0
        self._open: OpenBlock | None = None
        self._open_is_ours = False
        self._end: MessageDelta | None = None
        self.container: Json | None = None
        self.native_calls: set[str] = set()

    @property
    def stop_reason(self) -> str | None:
        """Of the last round."""
        return self._end.delta.get("stop_reason") if self._end else None

    def start(self) -> list[Event]:
        """Open the stream before any model has spoken."""
        self._started = True
        return [message_start(new_id("msg_sc_"), self._turn.plan.executor.model)]

    def begin_round(self) -> None:
        self._end = None

    async def take(self, events: list[Event]) -> list[Event]:
        """The public events for a batch of the executor's."""
        out: list[Event] = []
        try:
            for tool in self._turn.tools.values():
                events = await tool.annotate(events)
            for event in events:
                if isinstance(event, BlockDelta) and self._open:
                    self._open.add(event.delta)
                    if not self._open_is_ours:
                        event.index = self._index
                        out.append(event)
                elif isinstance(event, BlockStart) and self._started and not self._open:
                    out.append(self._open_block(event.content_block))
                elif isinstance(event, BlockStop) and self._open:
                    out += self._close_block(self._open, event)
                else:
                    out += self._take_other(event)
        except KeyError, TypeError, AttributeError:
            raise bad_upstream("sent a stream event that is not valid") from None
        return out

    def _take_other(self, event: Event) -> list[Event]:
        if isinstance(event, Unknown):
            return [event]
        if isinstance(event, MessageStart) and not self._open:
            self._note(event.message)
            first, self._started = not self._started, True
            return [event] if first else []
        if isinstance(event, MessageDelta) and self._started and not self._open:
            self._note({**event.delta, "usage": event.usage})
            self._end = event
            return []
        if isinstance(event, MessageStop) and self.stop_reason:
            return []
        raise bad_upstream("sent stream events out of order")

    def _open_block(self, block: Block) -> Event:
        kind = block["type"]
        self._open_is_ours = kind == "tool_use" and block["name"] in self._turn.plan.local
        if self._open_is_ours:
            self._open = OpenBlock({**block, "id": self._call_id(block["id"])})
            block = self._server_call(self._open.block, {})
        else:
            self._open = OpenBlock(block)
            if kind == "server_tool_use":
                self.native_calls.add(block["name"])
            self._watch(block)
        return BlockStart(self._index, block)

    def _close_block(self, opened: OpenBlock, stop: BlockStop) -> list[Event]:
        block, index = opened.close(), self._index
        self._open = None
        events: list[Event] = [BlockStop(index, stop.incomplete)]
        if self._open_is_ours:
            # The input goes out in one piece, once we know what a client will send back of it.
            arguments = self._turn.tools[block["name"]].arguments(block["input"])
            block = self._server_call(block, arguments)
            written = encode(arguments).decode() if arguments else ""
            delta = {"type": "input_json_delta", "partial_json": written}
            events.insert(0, BlockDelta(index, delta))
        if not stop.incomplete:
            self._index += 1
            self._remember(block)
        return events

    def _remember(self, block: Block) -> None:
        try:
            convert(block, shapes.BLOCKS.get(block["type"], shapes.Typed))
            self._turn.history.add(block)
        except ApiError:
            raise bad_upstream("sent a block that is not valid") from None

    @staticmethod
    def _server_call(call: Block, arguments: Json) -> Block:
        name = call["name"]
        return {"type": "server_tool_use", "id": call["id"], "name": name, "input": arguments}

    def _call_id(self, given: str) -> str:
        """Keep Claude's own id inside ours, so that it reads back exactly what it wrote."""
        match = _CLAUDE_CALL_ID.fullmatch(given)
        if match and not self._turn.history.has_call(given):
            return CALL_MARK + match[1]
        return new_id(CALL_MARK)

    def _note(self, report: Json) -> None:
        try:
            convert(report, shapes.Report)
        except ApiError:
            raise bad_upstream("sent usage or a container that is not valid") from None
        self.container = report.get("container") or self.container
        self._watch(report)

    def _watch(self, part: Json) -> None:
        watch(self._turn.record, part, container_allowed=self._turn.plan.container_allowed)

    def add(self, blocks: list[Block]) -> list[Event]:
        """The events for blocks that a tool made. Each arrives whole."""
        events: list[Event] = []
        for block in blocks:
            self._turn.history.add(block)
            events += BlockStart(self._index, block), BlockStop(self._index)
            self._index += 1
        return events

    def end(self, stop_reason: str | None = None) -> list[Event]:
        end, turn = self._end, self._turn
        if end is None:
            raise bad_upstream("ended its stream early")
        end.usage = self._usage()
        end.delta = {**end.delta, "stop_reason": stop_reason or self.stop_reason}
        if self.container:
            end.delta["container"] = self.container
        for tool in turn.tools.values():
            tool.conclude(end)
        return [end, MessageStop()]

    def _usage(self) -> Json:
        """Top-level counts are the executor's alone. `iterations` has every model call."""
        turn = self._turn
        total: Json = {"input_tokens": 0, "output_tokens": 0}
        if turn.record.runs:
            total["server_tool_use"] = {"web_search_requests": 0, "web_fetch_requests": 0}
        iterations: list[Json] = []
        listed = bool(turn.plan.advisors)
        for call in turn.record.calls:
            if call.role == "executor":
                usage.add(total, call.usage)
                listed |= "iterations" in call.usage
                iterations += call.usage.get("iterations") or [
                    usage.iteration("message", call.usage)
                ]
            elif call.usage:
                iterations.append(
                    {**usage.iteration("advisor_message", call.usage), "model": call.model}
                )
        return {**total, "iterations": iterations} if listed else total
