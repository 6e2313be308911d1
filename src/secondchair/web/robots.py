"""robots.txt, as RFC 9309 asks."""

import time

from yarl import URL

from secondchair.web.domains import Admits
from secondchair.web.download import Downloader
from secondchair.web.errors import WebError, status_error
from secondchair.web.http import PRODUCT, read_past
from secondchair.web.parsers import Parsers

MAX_BYTES = 500 * 1024
KEEP_SECONDS = 3600
KEEP_SITES = 128


class _LeftTheDomains(Exception):
    pass


class Robots:
    def __init__(self, downloader: Downloader, parsers: Parsers) -> None:
        self._downloader = downloader
        self._parsers = parsers
        self._known: dict[URL, tuple[float, bytes]] = {}

    async def check(self, url: URL, admits: Admits) -> None:
        origin = url.origin()
        expires, rules = self._known.get(origin, (0.0, b""))
        if expires <= time.monotonic():
            try:
                rules = await self._read(origin / "robots.txt", admits)
            except _LeftTheDomains:
                # As good as absent for this request. Another, with other lists, may get to read it.
                return
            self._known.pop(origin, None)
            self._known[origin] = time.monotonic() + KEEP_SECONDS, rules
            if len(self._known) > KEEP_SITES:
                del self._known[next(iter(self._known))]
        if rules and not await self._parsers.robots_allow(rules, str(url), PRODUCT):
            raise WebError("url_not_allowed", "the site's robots.txt forbids the page")

    async def _read(self, start: URL, admits: Admits) -> bytes:
        async def check(url: URL) -> None:
            if url != start and not admits(url):
                raise _LeftTheDomains

        async with self._downloader.get(start, check) as response:
            if response.status == 429 or response.status >= 500:
                raise status_error(response.status, "the site's robots.txt")
            if response.status >= 300:
                return b""
            return (await read_past(response, MAX_BYTES))[:MAX_BYTES]
