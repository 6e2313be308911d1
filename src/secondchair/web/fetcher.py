"""From a URL to the text of its page."""

import asyncio

from msgspec import Struct
from yarl import URL

from secondchair.config.web import FetchSettings
from secondchair.web.domains import Admits
from secondchair.web.download import Downloader
from secondchair.web.errors import WebError, status_error
from secondchair.web.http import read_past
from secondchair.web.jobs import PDF, media_type
from secondchair.web.parsers import Parsers
from secondchair.web.robots import Robots

_TEXT_SUFFIXES = ("/json", "+json", "/xml", "+xml", "/javascript", "yaml", "/toml", "ndjson")
# Labels that say nothing sure. Many PDFs come with one, so the parser decides.
_VAGUE_SUFFIXES = ("/octet-stream", "download", "/x-pdf")


class Page(Struct, frozen=True):
    title: str
    text: str
    pdf: bytes = b""
    """The file itself, if the page is a PDF that a model could take as it is."""
    pdf_pages: int = 0


class Fetcher:
    def __init__(self, settings: FetchSettings, downloader: Downloader, parsers: Parsers) -> None:
        self._settings = settings
        self._downloader = downloader
        self._parsers = parsers
        self._robots = Robots(downloader, parsers)

    async def fetch(self, url: URL, admits: Admits) -> Page:
        try:
            async with asyncio.timeout(self._settings.timeout):
                data, content_type, url = await self._download(url, admits)
        except TimeoutError:
            raise WebError("url_not_accessible", "the site took more than fetch.timeout") from None
        found = await self._parsers.extract(data, content_type, str(url))
        pdf = data if found.is_standard_pdf else b""
        return Page(found.title, found.text, pdf, found.pdf_pages)

    async def _download(self, url: URL, admits: Admits) -> tuple[bytes, str, URL]:
        async def check(hop: URL) -> None:
            require_admitted(hop, admits)
            await self._robots.check(hop, admits)

        limit = self._settings.max_bytes
        too_large = WebError("content_too_large", "the page is larger than fetch.max_bytes")
        async with self._downloader.get(url, check) as response:
            if response.status >= 300:
                raise status_error(response.status, "the site")
            # A header may hold bytes that are not text, which aiohttp gives as lone surrogates.
            content_type = response.headers.get("Content-Type", "").encode(errors="ignore").decode()
            if not _may_be_readable(media_type(content_type)):
                raise WebError("unsupported_content_type", "the content is not text, HTML or PDF")
            if (response.content_length or 0) > limit:
                raise too_large
            data = await read_past(response, limit)
            if len(data) > limit:
                raise too_large
            return data, content_type, response.url


def require_admitted(url: URL, admits: Admits) -> None:
    if not admits(url):
        raise WebError("url_not_allowed", "the domain lists exclude the URL")


def _may_be_readable(kind: str) -> bool:
    suffixes = _TEXT_SUFFIXES + _VAGUE_SUFFIXES
    return kind in ("", PDF) or kind.startswith("text/") or kind.endswith(suffixes)
