"""The web_fetch tool."""

import asyncio
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Literal

from msgspec import Struct, to_builtins
from yarl import URL

from secondchair.engine.tool import Exchange
from secondchair.engine.turn import Turn
from secondchair.tools.callable import Performed
from secondchair.tools.web import prompts, provenance
from secondchair.tools.web.definitions import (
    MAX_DOMAINS,
    Citations,
    FetchDefinition,
    UrlSources,
    check_url_sources,
    read_definition,
    read_domains,
)
from secondchair.tools.web.documents import Documents
from secondchair.tools.web.evidence import Source
from secondchair.tools.web.secrets import is_given, secrets_in
from secondchair.tools.web.tool import WebTool
from secondchair.web.domains import Admits, anywhere, parse_url
from secondchair.web.errors import WebError
from secondchair.web.fetcher import Page, require_admitted
from secondchair.wire.blocks import WEB_FETCH, Block, from_code, text, text_of
from secondchair.wire.codec import Json, convert
from secondchair.wire.errors import invalid
from secondchair.wire.events import Event

MAX_URL_CHARS = 250
MAX_TOKENS_FOR_CODE = 500_000
"""The default for a page that code will filter. The client sends it back on every later turn."""

_BYTES_PER_TOKEN = 4
_MAX_FOLDER_URL_CHARS = 4096
_MAX_LINKS = 1000


class _Source(Struct):
    type: Literal["text", "base64"]
    data: str


class _Document(Struct):
    source: _Source
    title: str | None = None
    citations: Citations | None = None


class _Result(Struct):
    url: str
    content: _Document


class WebFetch(WebTool):
    name = WEB_FETCH
    STAND_IN = prompts.FETCH
    FIELD = "url"

    declared: FetchDefinition

    def __init__(self, turn: Turn, definition: Json | None, also: Admits = anywhere) -> None:
        super().__init__(turn, definition, also)
        self._documents = Documents(turn, self.web, self.structured)
        if definition is not None:
            path = self.path
            self.declared = declared = read_definition(definition, FetchDefinition, path)
            if declared.has_too_many_domains:
                raise invalid(path, f"a domain list has over {MAX_DOMAINS} entries. Shorten it.")
            self._domains = read_domains(declared, self.web.fetch_domains, path)
            self._url_sources = declared.url_sources or UrlSources()
            tools = [tool for _, tool in turn.plan.request.definitions()]
            check_url_sources(self._url_sources, tools, path)

    async def attempt(self, value: str, call: Block) -> Performed:
        url = await self._permitted(value)
        page = await self.web.fetch(url, self._admits, self.turn.plan.retention)
        cited = bool(self.declared.citations and self.declared.citations.enabled)
        data = self._cut(page.text or prompts.EMPTY_PAGE, call)
        source = {"type": "text", "media_type": "text/plain", "data": data}
        if from_code(call):
            self.shown += str(url), data
            if cited:
                self.read_by_code.append(self._source(data, page.title or None, call["id"]))
        elif page.pdf and self.turn.plan.takes_documents:
            await self._documents.make_room(page)
            self.shown.append(page.text)
            encoded = to_builtins(page.pdf)  # base64, three times as fast as binascii's
            source = {"type": "base64", "media_type": "application/pdf", "data": encoded}
        # Not the model's spelling: a URL tucked into its fragment would count as seen from now on.
        result = _result(str(url), page, source, cited)
        links = []
        if from_code(call) and self.declared.response_inclusion == "excluded":
            links = provenance.links_in(data)[:_MAX_LINKS]
            self.held_back.append((str(url), data))
        return Performed(self.result(call, result), result, (str(url), *links))

    async def _permitted(self, written: str) -> URL:
        """The URL to fetch for the one that the model wrote."""
        url = parse_url(written[: _MAX_FOLDER_URL_CHARS + 1])
        if url is None:
            raise WebError("invalid_tool_input", "the URL is malformed, or not HTTP")
        # The limit bounds what a URL can carry out. A Japanese file name soon passes it.
        if len(written) > (_MAX_FOLDER_URL_CHARS if self.web.holds(url) else MAX_URL_CHARS):
            raise WebError("url_too_long", f"the URL is over {MAX_URL_CHARS} characters")
        require_admitted(url, self._admits)
        # The history changes while the thread runs, but the request does not.
        return await asyncio.to_thread(self._as_seen, url, list(self._result_texts()))

    def _admits(self, url: URL) -> bool:
        return self._domains.admits_fetch(url) and self.also(url)

    def _as_seen(self, url: URL, result_texts: list[str]) -> URL:
        if url.raw_user or url.raw_password or self._holds_unknown_secret(url):
            raise WebError("url_not_allowed", "the URL seems to hold a key or a password")
        client_texts = provenance.client_texts(self.turn.plan.request.messages, self._url_sources)
        if seen := provenance.as_seen(url, [*result_texts, *client_texts]):
            return seen
        raise WebError("url_not_in_prior_context", "no permitted source has shown the URL")

    def _holds_unknown_secret(self, url: URL) -> bool:
        if not (secrets := secrets_in(url)):
            return False
        request = self.turn.plan.request
        given = [text_of(request.body.get("system")), *provenance.user_texts(request.messages)]
        return not all(is_given(secret, given) for secret in secrets)

    def _result_texts(self) -> Iterator[str]:
        """What earlier searches and fetches have shown, where those are permitted sources."""
        rule = self._url_sources.server_tool_results
        shown = [(tool.name, tool.shown) for tool in self.siblings]
        # A native search of this very reply is in the history, and not yet in any request.
        messages = self.turn.plan.request.messages + self.turn.history.messages
        for name, texts in (*shown, *provenance.public_results(messages)):
            if rule is None or rule.passes(name):
                yield from texts

    def _cut(self, page: str, call: Block) -> str:
        """Bytes stand in for tokens, which holds roughly for Japanese as well as for English."""
        usual = (
            MAX_TOKENS_FOR_CODE if from_code(call) else self.turn.config.fetch.max_content_tokens
        )
        room = (self.declared.max_content_tokens or usual) * _BYTES_PER_TOKEN
        data = page[: room + 1].encode()
        if len(data) <= room:
            return page
        return data[: max(room - len(prompts.CUT), room // 2)].decode(errors="ignore") + prompts.CUT

    def read(self, content: object, exchange: Exchange) -> str | list[Block]:
        result = convert(content, _Result, (*exchange.path, "content"))
        document, call_id = result.content, exchange.call["id"]
        data, heading = document.source.data, prompts.heading(document.title, result.url)
        cited = bool(document.citations and document.citations.enabled)
        if document.source.type == "text":
            self.shown += result.url, data
            if cited:
                self.sources.append(self._source(data, document.title, call_id))
            return heading + data
        if self.turn.plan.takes_documents:
            return [
                text(heading),
                self._documents.for_upstream(data, document.title, cited, call_id),
            ]
        self.turn.record.changed("fetched PDF replaced by a note")
        return heading + prompts.PDF_UNREADABLE

    def _source(self, data: str, title: str | None, call_id: str) -> Source:
        def cite(start: int, end: int) -> Json | None:
            if (index := self._documents.index(call_id)) is None:
                return None
            return {
                "type": "char_location",
                "document_index": index,
                "document_title": title,
                "start_char_index": start,
                "end_char_index": end,
                "cited_text": data[start:end],
            }

        return Source(data, title or "", cite)

    def renumber(self, events: list[Event]) -> list[Event]:
        return self._documents.renumber(events)


def _result(url: str, page: Page, source: Json, cited: bool) -> Json:
    document: Json = {"type": "document", "source": source, "title": page.title or None}
    if cited:
        document["citations"] = {"enabled": True}
    retrieved_at = datetime.now(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
    return {
        "type": "web_fetch_result",
        "url": url,
        "retrieved_at": retrieved_at,
        "content": document,
    }
