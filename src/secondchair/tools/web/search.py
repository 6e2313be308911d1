"""The web_search tool."""

import asyncio

import msgspec
from msgspec import Struct

from secondchair.engine.tool import UNREADABLE, Exchange
from secondchair.engine.turn import Turn
from secondchair.tools.callable import Performed
from secondchair.tools.sealed import unseal_as
from secondchair.tools.web import prompts
from secondchair.tools.web.definitions import (
    SearchDefinition,
    read_definition,
    read_domains,
    read_location,
)
from secondchair.tools.web.evidence import Source
from secondchair.tools.web.tool import WebTool
from secondchair.web.domains import Admits, anywhere
from secondchair.web.errors import WebError
from secondchair.web.passages import passages
from secondchair.web.providers.base import MAX_QUERY_CHARS, Hit, Query
from secondchair.wire.blocks import WEB_SEARCH, Block, from_code, text
from secondchair.wire.codec import Json, convert, encode

EXCERPT_CHARS = 3000
"""What the model reads of one result."""
PAGE_CHARS = 100_000
"""What code gets of one result, and what an excerpt is chosen from."""
QUOTE_CHARS = 150

_SEALED_CHARS_FOR_CODE = 500


class _Result(Struct):
    """The public block."""

    url: str
    title: str
    encrypted_content: str


class _Sealed(Struct, forbid_unknown_fields=True):
    """What `encrypted_content` holds, as JSON. A stored format.

    It repeats the public fields, so that the prompt is the same whatever a client does to those.
    """

    url: str
    title: str
    page_age: str | None
    content: str


class WebSearch(WebTool):
    name = WEB_SEARCH
    STAND_IN = prompts.SEARCH
    FIELD = "query"

    def __init__(self, turn: Turn, definition: Json | None, also: Admits = anywhere) -> None:
        super().__init__(turn, definition, also)
        if definition is not None:
            path = self.path
            self.declared = declared = read_definition(definition, SearchDefinition, path)
            self._domains = read_domains(declared, self.web.search_domains, path)
            self._location = read_location(declared.user_location, path)

    async def attempt(self, value: str, call: Block) -> Performed:
        if len(value) > MAX_QUERY_CHARS:
            raise WebError("query_too_long", f"the query is over {MAX_QUERY_CHARS} characters")
        if self.declared.has_too_many_domains:
            raise WebError("request_too_large", "the request's domain list is too long")
        query = Query(value, self._domains, self._location, whole_pages=from_code(call))
        hits = await self.web.search(query, self.turn.plan.retention, self.also)
        found = [_Sealed(hit.url, hit.title, hit.age, _content(hit)) for hit in hits]
        if from_code(call):
            # No model reads these blocks, and the client would send whole pages back every turn.
            kept = [each.content[:_SEALED_CHARS_FOR_CODE] for each in found]
            for each in found:
                self.shown += each.url, each.content
                self.held_back.append((each.url, each.content))
                self.read_by_code.append(self._source(each, call["id"]))
        elif any(len(each.content) > EXCERPT_CHARS for each in found):
            kept = await asyncio.to_thread(lambda: [_excerpt(each, value) for each in found])
        else:
            kept = [each.content for each in found]
        blocks = [self._block(each, part, call) for each, part in zip(found, kept, strict=True)]
        return Performed(
            self.result(call, blocks),
            [{"type": "web_search_result", **msgspec.structs.asdict(each)} for each in found],
            tuple(each.url for each in found),
        )

    def _block(self, found: _Sealed, content: str, call: Block) -> Json:
        plain = encode(msgspec.structs.replace(found, content=content))
        return {
            "type": "web_search_result",
            "url": found.url,
            "title": found.title,
            "page_age": found.page_age,
            "encrypted_content": self.turn.sealer.seal(plain, call["id"]),
        }

    def read(self, content: object, exchange: Exchange) -> str | list[Block]:
        blocks = []
        for result in convert(content, list[_Result], (*exchange.path, "content")):
            found = unseal_as(_Sealed, self.turn, result.encrypted_content, exchange)
            if found is None:
                found = _Sealed(result.url, result.title, None, UNREADABLE)
            else:
                self.sources.append(self._source(found, exchange.call["id"]))
            self.shown += found.url, found.content
            heading = prompts.heading(found.title, found.url, found.page_age)
            blocks.append(text(f"{heading}{found.content}\n\n"))
        return blocks or prompts.NO_RESULTS

    def _source(self, found: _Sealed, call_id: str) -> Source:
        def cite(start: int, end: int) -> Json:
            return {
                "type": "web_search_result_location",
                "url": found.url,
                "title": found.title,
                "cited_text": found.content[start:end],
                "encrypted_index": self.turn.sealer.seal(encode((start, end)), call_id),
            }

        return Source(found.content, found.title, cite, QUOTE_CHARS)


def _content(hit: Hit) -> str:
    """A snippet may come from a part of the page that is cut off, or from none of it."""
    snippet, page = hit.snippet.strip(), hit.page[:PAGE_CHARS].strip()
    if all(part in page for part in snippet.split("\n\n")):
        return page
    return f"{snippet}\n\n{page}".strip()[:PAGE_CHARS]


def _excerpt(found: _Sealed, query: str) -> str:
    return "\n\n".join(passages(found.content, query, EXCERPT_CHARS))
