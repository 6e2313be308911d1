"""What web_search and web_fetch share."""

import asyncio
from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

from secondchair.engine.engine import Engine
from secondchair.engine.tool import Answer, Exchange
from secondchair.engine.turn import Turn
from secondchair.tools.callable import CallableTool, Performed
from secondchair.tools.web import prompts, provenance
from secondchair.tools.web.citing import Citer
from secondchair.tools.web.definitions import Definition
from secondchair.tools.web.evidence import Evidence, Source
from secondchair.web.access import Web
from secondchair.web.domains import Admits
from secondchair.web.errors import WebError
from secondchair.wire.blocks import (
    CODE_EXECUTION,
    Block,
    answered_id,
    blocks_of,
    error_code,
    from_code,
    text_of,
)
from secondchair.wire.codec import Json
from secondchair.wire.errors import Path
from secondchair.wire.events import BlockStart, Event, MessageDelta
from secondchair.wire.record import ToolRun


class WebTool(CallableTool):
    STAND_IN: ClassVar[Json]

    declared: Definition

    def __init__(self, turn: Turn, definition: Json | None, also: Admits) -> None:
        super().__init__(turn, definition)
        self.also = also
        """A test of every result and every hop, beyond what a definition can say."""
        self.web = turn.engine.shared(Web)
        self.sources: list[Source] = []
        """What the executor has read and may cite."""
        self.read_by_code: list[Source] = []
        """What filter code has read during this request. What it printed of that may be cited."""
        self.held_back: list[tuple[str, str]] = []
        """The URL and text of each page that code has read and no result block holds whole."""
        self._uses = 0
        self._successes = 0
        self._evidence = Evidence()
        self._citer = Citer(self._evidence)
        self._messages_read = 0

    @classmethod
    def prepare(cls, engine: Engine) -> None:
        engine.shared(Web)

    @property
    def path(self) -> Path:
        """Where the definition stands in the request."""
        found = self.turn.plan.request.definitions()
        return [path for path, tool in found if tool.get("name") == self.name][-1]

    def stand_in(self) -> Json | None:
        return self.STAND_IN if "direct" in self.declared.allowed_callers else None

    def arguments(self, written: Json) -> Json:
        value = written.get(self.FIELD)
        return {self.FIELD: value} if isinstance(value, str) else {}

    async def perform(self, call: Block, run: ToolRun) -> Performed:
        self._uses += 1
        try:
            if self.declared.max_uses and self._uses > self.declared.max_uses:
                raise WebError("max_uses_exceeded", "the request's max_uses is spent")
            if not from_code(call) and self.stand_in() is None:
                raise WebError("unavailable", "the model called a tool that only code may call")
            if not (value := self.arguments(call["input"]).get(self.FIELD, "").strip()):
                raise WebError("invalid_tool_input", f"the call has no {self.FIELD}")
            performed = await self.attempt(value, call)
        except WebError as error:
            run.cause = error.cause
            result = self.error(call, error.code)
            return Performed(result, result["content"])
        self._successes += 1
        return performed

    @abstractmethod
    async def attempt(self, value: str, call: Block) -> Performed:
        """Raises WebError."""

    async def printed_links(self, printed: str) -> list[str]:
        urls, pages = {url for url, _ in self.held_back}, [page for _, page in self.held_back]
        if pages and (openings := provenance.link_openings(printed, urls)):
            return await asyncio.to_thread(provenance.links_among, openings, pages)
        return []

    def recall(self, exchange: Exchange) -> Answer:
        assert exchange.result
        if code := error_code(exchange.result):
            return Answer(prompts.error(str(code)), is_error=True)
        return Answer(self.read(exchange.result["content"], exchange))

    @abstractmethod
    def read(self, content: object, exchange: Exchange) -> str | list[Block]:
        """What the executor reads of a result that is no error."""

    def conclude(self, end: MessageDelta) -> None:
        if self._successes:
            counts, key = end.usage["server_tool_use"], f"{self.name}_requests"
            counts[key] = counts.get(key, 0) + self._successes

    @property
    def siblings(self) -> list[WebTool]:
        """The turn's web tools, this one included."""
        return [tool for tool in self.turn.tools.values() if isinstance(tool, WebTool)]

    @cached_property
    def structured(self) -> bool:
        """Whether the answer must be JSON, which has to stay in one block and cannot be cited."""
        body = self.turn.plan.request.body
        return bool((body.get("output_config") or {}).get("format") or body.get("output_format"))

    def renumber(self, events: list[Event]) -> list[Event]:
        """Correct the citations that the upstream made itself."""
        return events

    async def annotate(self, events: list[Event]) -> list[Event]:
        """The first of the web tools does it for both, so that ours are never renumbered."""
        siblings = self.siblings
        if self is not siblings[0]:
            return events
        for tool in siblings:
            events = tool.renumber(events)
        if self.definition is None or self.structured:
            return events
        if any(isinstance(event, BlockStart) for event in events):
            self._gather_evidence()
        return await self._citer.annotate(events) if self._evidence else events

    def _gather_evidence(self) -> None:
        for tool in self.siblings:
            for source in tool.sources:
                self._evidence.add(source)
            tool.sources.clear()
        history = self.turn.history
        if pages := [source for tool in self.siblings for source in tool.read_by_code]:
            for message in history.messages[self._messages_read :]:
                for block in blocks_of(message.get("content")):
                    exchange = history.exchanges.get(answered_id(block))
                    if exchange and exchange.call["name"] == CODE_EXECUTION:
                        self._evidence.add_printed(text_of(block["content"]), pages)
            self._messages_read = len(history.messages)
