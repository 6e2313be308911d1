"""Citations on the executor's text, as it streams.

Whether a sentence has a source is known only at its end, and no text may wait for that. So each
sentence is a block of its own, which gets its citations just before it closes. The history joins
those blocks again.
"""

import asyncio

from secondchair.tools.web.evidence import Evidence
from secondchair.web.sentences import SENTENCE_END, SENTENCE_END_REACH
from secondchair.wire.events import BlockDelta, BlockStart, BlockStop, Event

_MAX_CLAIM = 2000

_Drafted = list[Event | str]
"""Events, with each finished sentence standing where its citations will go."""


class Citer:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._pieces: list[str] | None = None
        """The sentence so far, or None outside a block that is ours to cite."""
        self._tail = ""
        self._has_words = False
        self._in_code = False

    async def annotate(self, events: list[Event]) -> list[Event]:
        drafted = self._split(events)
        if any(isinstance(each, str) for each in drafted) and self._evidence.is_large:
            return await asyncio.to_thread(self._cited, drafted)
        return self._cited(drafted)

    def _cited(self, drafted: _Drafted) -> list[Event]:
        out: list[Event] = []
        for each in drafted:
            if isinstance(each, str):
                found = self._evidence.citations(each)
                out += (BlockDelta(0, {"type": "citations_delta", "citation": c}) for c in found)
            else:
                out.append(each)
        return out

    def _split(self, events: list[Event]) -> _Drafted:
        out: _Drafted = []
        for event in events:
            if isinstance(event, BlockStart):
                block = event.content_block
                # A block that opens with a list of citations is one that the upstream cites itself.
                ours = block["type"] == "text" and block.get("citations") is None
                self._pieces = [] if ours else None
                self._tail, self._has_words, self._in_code = "", False, False
                if ours and block["text"]:
                    out.append(BlockStart(0, {**block, "text": ""}))
                    self._write(block["text"], out)
                    continue
            elif self._pieces is not None and isinstance(event, BlockDelta):
                if event.delta["type"] == "text_delta":
                    self._write(event.delta["text"], out)
                    continue
                self._pieces = None
            elif self._pieces is not None and isinstance(event, BlockStop):
                self._cite(out)
                self._pieces = None
            out.append(event)
        return out

    def _write(self, text: str, out: _Drafted) -> None:
        window, sent = self._tail + text, len(self._tail)
        known = sent
        for match in SENTENCE_END.finditer(window):
            if match.end() < known:
                continue
            self._send(window[sent : match.end()], window, sent, out)
            sent = match.end()
            if self._has_words and not self._in_code:
                self._cite(out)
                out += BlockStop(0), BlockStart(0, {"type": "text", "text": ""})
                self._pieces, self._has_words = [], False
        self._send(window[sent:], window, sent, out)
        self._tail = window[-SENTENCE_END_REACH:]

    def _send(self, piece: str, window: str, at: int, out: _Drafted) -> None:
        if not piece or self._pieces is None:
            return
        self._pieces.append(piece)
        self._has_words = self._has_words or any(map(str.isalpha, piece))
        if "`" in piece:
            self._in_code ^= window.count("```", max(0, at - 2), at + len(piece)) % 2 == 1
        out.append(BlockDelta(0, {"type": "text_delta", "text": piece}))

    def _cite(self, out: _Drafted) -> None:
        claim = "".join(self._pieces or ())
        if len(claim) <= _MAX_CLAIM and "```" not in claim:
            out.append(claim)
