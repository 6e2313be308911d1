"""Fetched documents, among the client's own.

A citation names a document by its place. The client's keep the places that they have in its
request, and the fetched ones follow them, in order. Only a PDF reaches the upstream as a document,
and there it takes a place in the middle, so the upstream's citations are numbered anew.
"""

import binascii
from collections.abc import Iterator
from functools import cached_property

from secondchair.engine.turn import Turn
from secondchair.web.access import Web
from secondchair.web.errors import WebError
from secondchair.web.fetcher import Page
from secondchair.wire.blocks import WEB_FETCH, Block, blocks_of, error_code
from secondchair.wire.codec import Json
from secondchair.wire.events import BlockDelta, Event

MAX_PDF_BYTES = 12 * 1024 * 1024
"""In one request. In base64 they leave 4 MB for the rest under Bedrock's limit, the lowest."""
MAX_PDF_PAGES = 100
MAX_PDF_PAGES_LONG_CONTEXT = 600
_LONG_CONTEXT = 1_000_000


class Documents:
    def __init__(self, turn: Turn, web: Web, structured: bool) -> None:
        self._turn = turn
        self._web = web
        self._structured = structured
        self._sent: dict[int, tuple[str, bool]] = {}
        """By the identity of a PDF's block: its call, and whether the client wants it cited."""
        self._cited: bool | None = None
        self._load: tuple[int, int] | None = None

    @cached_property
    def _clients(self) -> list[Block]:
        return [
            block for _, block in self._turn.plan.request.notable if block["type"] == "document"
        ]

    def index(self, call_id: str) -> int | None:
        """The place of a call's document. None if the client is never shown it."""
        fetched = [
            each.call["id"]
            for each in self._turn.history.exchanges.values()
            if each.call["name"] == WEB_FETCH and each.result and not error_code(each.result)
        ]
        return len(self._clients) + fetched.index(call_id) if call_id in fetched else None

    async def make_room(self, page: Page) -> None:
        """Count a PDF against the request's limits, or raise WebError."""
        if self._load is None:
            load = await self._measure()
            self._load = self._load or load
        size, pages = self._load[0] + len(page.pdf), self._load[1] + page.pdf_pages
        facts = self._turn.plan.executor.facts
        long = facts and (facts.context_window or 0) >= _LONG_CONTEXT
        if size > MAX_PDF_BYTES or pages > (MAX_PDF_PAGES_LONG_CONTEXT if long else MAX_PDF_PAGES):
            raise WebError("content_too_large", "the PDF would take the request past its limits")
        self._load = size, pages

    async def _measure(self) -> tuple[int, int]:
        size = pages = 0
        for document in list(self._upstream_documents()):
            if document["source"].get("type") == "base64":
                pdf = binascii.a2b_base64(document["source"]["data"])
                size, pages = size + len(pdf), pages + await self._web.count_pages(pdf)
        return size, pages

    def for_upstream(self, data: str, title: str | None, cited: bool, call_id: str) -> Block:
        """Citations must be on for all documents or for none, so the client's own decide."""
        if self._cited is None:
            settings = [
                bool((each.get("citations") or {}).get("enabled")) for each in self._clients
            ]
            self._cited = any(settings or [cited]) and not self._structured
        source = {"type": "base64", "media_type": "application/pdf", "data": data}
        block: Block = {"type": "document", "source": source}
        if title:
            block["title"] = title
        if self._cited:
            block["citations"] = {"enabled": True}
        self._sent[id(block)] = call_id, cited
        return block

    def renumber(self, events: list[Event]) -> list[Event]:
        if not (self._sent and self._cited):
            return events
        out = []
        for event in events:
            if isinstance(event, BlockDelta) and "document_index" in event.delta.get(
                "citation", ()
            ):
                if not (citation := self._renumbered(event.delta["citation"])):
                    continue
                event.delta = {**event.delta, "citation": citation}
            out.append(event)
        return out

    def _renumbered(self, citation: Json) -> Json | None:
        clients = 0
        for place, document in enumerate(self._upstream_documents()):
            ours = self._sent.get(id(document))
            if place == citation["document_index"]:
                index = clients if ours is None else self.index(ours[0]) if ours[1] else None
                return None if index is None else {**citation, "document_index": index}
            clients += ours is None
        return citation

    def _upstream_documents(self) -> Iterator[Block]:
        for message in self._turn.history.messages:
            for block in blocks_of(message.get("content")):
                inner = (
                    blocks_of(block.get("content")) if block["type"] == "tool_result" else [block]
                )
                yield from (each for each in inner if each["type"] == "document")
