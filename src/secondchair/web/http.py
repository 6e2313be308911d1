"""What the fetcher's HTTP client and the providers' have in common."""

import aiohttp

from secondchair import __version__

PRODUCT = "secondchair"

# aiohttp lets a few errors of its parser through unwrapped.
NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)


def new_session(connector: aiohttp.TCPConnector, proxy: str | None) -> aiohttp.ClientSession:
    """No cookies, and neither proxy nor credentials from the environment. Callers set deadlines."""
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": f"{PRODUCT}/{__version__}"},
        timeout=aiohttp.ClientTimeout(total=None),
        # Large sites send Content-Security-Policy headers far above the default of 8 KB.
        max_field_size=64 * 1024,
    )


async def read_past(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The decompressed body, or, if that is longer than `limit`, just enough of it to tell."""
    chunks, size = [], 0
    while size <= limit and (chunk := await response.content.readany()):
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks)
