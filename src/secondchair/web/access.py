"""Search and fetch within the operator's rules. A worker has one `Web`."""

import asyncio
import re
from functools import cached_property
from urllib.parse import quote

from msgspec.structs import replace
from yarl import URL

from secondchair.config.root import Config
from secondchair.config.web import WebSettings
from secondchair.web.domains import Admits, Domains, Rule, anywhere, parse_url
from secondchair.web.download import Downloader
from secondchair.web.errors import WebError
from secondchair.web.fetcher import Fetcher, Page, require_admitted
from secondchair.web.parsers import Parsers
from secondchair.web.providers import open_provider
from secondchair.web.providers.base import Hit, Provider, Query
from secondchair.wire.errors import SetupError

TOP_PAGE_SECONDS = 8
"""A search waits no longer than this for a page whose snippet it already has."""

_ENDS_A_URL = re.compile(r"[\s<>\"`\\]")


class Web:
    def __init__(self, config: Config) -> None:
        """Raises SetupError. Connections and processes are made on first use."""
        self._settings = config.fetch
        self.search_domains = _domains("search", config.search or WebSettings())
        self.fetch_domains = _domains("fetch", config.fetch)
        if any(rule.path for rule in self.fetch_domains.allowed):
            raise SetupError("fetch.allowed_domains: an entry with a path opens nothing. Cut it.")
        self._not_blocked = Domains(blocked=self.fetch_domains.blocked)
        self._provider = open_provider(config)
        self._parsers = Parsers(config.fetch.timeout)

    @cached_property
    def _downloader(self) -> Downloader:
        return Downloader(self._settings)

    @cached_property
    def _fetcher(self) -> Fetcher:
        return Fetcher(self._settings, self._downloader, self._parsers)

    @property
    def provider(self) -> Provider:
        if self._provider is None:
            raise WebError("unavailable", "there is no search provider; add a [search] table")
        return self._provider

    async def check(self) -> str:
        """Prove that searching works, and say so in a few words. Raises WebError."""
        return await self.provider.check()

    async def search(self, query: Query, retention: str, also: Admits = anywhere) -> list[Hit]:
        """`query.domains` are the request's own. Raises WebError."""

        def listed(url: URL) -> bool:
            return self.search_domains.admits(url) and query.domains.admits(url) and also(url)

        hinted = replace(query, domains=self.search_domains.narrowed(query.domains))
        settings = self.provider.settings
        found: dict[URL, Hit] = {}
        for hit in await self.provider.search(hinted):
            if len(found) < settings.max_results and (url := parse_url(hit.url)) and listed(url):
                found.setdefault(url, _tidied(hit))
        if not settings.fetch_pages:
            return list(found.values())

        def admits(url: URL) -> bool:
            return listed(url) and self._reaches(url, retention)

        top = list(found.items())[: settings.fetch_pages]
        filled = await asyncio.gather(*(self._with_page(url, hit, admits) for url, hit in top))
        return filled + list(found.values())[len(top) :]

    async def _with_page(self, url: URL, hit: Hit, admits: Admits) -> Hit:
        if hit.page or self.holds(url):
            return hit
        try:
            async with asyncio.timeout(TOP_PAGE_SECONDS):
                return replace(hit, page=(await self._fetcher.fetch(url, admits)).text)
        except WebError, TimeoutError:
            return hit

    def holds(self, url: URL) -> bool:
        """Whether this is an address of the operator's folder."""
        return self._provider is not None and self._provider.holds(url)

    async def fetch(self, url: URL, asked: Admits, retention: str) -> Page:
        """`asked` is the request's own test of each hop. Raises WebError."""
        if self.holds(url):
            # Nothing leaves the machine, so what may be found may be read.
            for admits in (asked, self._not_blocked.admits, self.search_domains.admits):
                require_admitted(url, admits)
            if page := await self.provider.read(url):
                return page
        return await self._fetcher.fetch(
            url, lambda hop: asked(hop) and self._reaches(hop, retention)
        )

    def _reaches(self, url: URL, retention: str) -> bool:
        """A URL can itself be health information, so under HIPAA a site must be on the list."""
        listed = bool(self.fetch_domains.allowed)
        return (listed or retention != "hipaa") and self.fetch_domains.admits(url)

    async def count_pages(self, pdf: bytes) -> int:
        return (await self._parsers.extract(pdf, "application/pdf", "")).pdf_pages

    async def aclose(self) -> None:
        await self._parsers.aclose()
        if self._provider:
            await self._provider.aclose()
        if "_downloader" in vars(self):
            await self._downloader.aclose()


def _tidied(hit: Hit) -> Hit:
    """A later fetch must find the URL in text, where a space or a quote would end it."""
    url = _ENDS_A_URL.sub(lambda match: quote(match[0]), hit.url.strip())
    return replace(hit, url=url, title=" ".join(hit.title.split()) or url)


def _domains(table: str, settings: WebSettings) -> Domains:
    def rules(key: str) -> tuple[Rule, ...]:
        parsed = []
        for entry in getattr(settings, key):
            try:
                parsed.append(Rule.parse(entry))
            except ValueError as error:
                raise SetupError(f"{table}.{key}: {entry!r}: {error}.") from None
        return tuple(parsed)

    return Domains(rules("allowed_domains"), rules("blocked_domains"))
