"""What the fetcher's HTTP client and the providers' have in common."""

import asyncio
import zlib

import aiohttp

from secondchair import __version__

PRODUCT = "secondchair"

# aiohttp lets a few errors of its parser through unwrapped.
NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, zlib.error)

# We ask for gzip alone. A body in one of the last two is refused, and not taken for text.
_COMPRESSED = ("gzip", "x-gzip", "deflate", "br", "zstd")
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_GZIP_HEADER = b"\x1f\x8b"
_PIECE_BYTES = 16 * 1024
"""zlib copies all that it is given beyond a member's end."""


def new_session(connector: aiohttp.TCPConnector, proxy: str | None) -> aiohttp.ClientSession:
    """No cookies, and neither proxy nor credentials from the environment. Callers set deadlines."""
    return aiohttp.ClientSession(
        connector=connector,
        proxy=proxy,
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": f"{PRODUCT}/{__version__}", "Accept-Encoding": "gzip"},
        timeout=aiohttp.ClientTimeout(total=None),
        # Large sites send Content-Security-Policy headers far above the default of 8 KB.
        max_field_size=64 * 1024,
        # aiohttp stops reading when its buffer fills, and loses the rest if a TLS server hangs up
        # just then. So the buffer is large, and holds only what has come over the wire.
        read_bufsize=16 * 1024 * 1024,
        auto_decompress=False,
    )


async def read_past(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """The decompressed body, or, if that is longer than `limit`, just enough of it to tell."""
    chunks, size = [], 0
    while size <= limit and (chunk := await response.content.readany()):
        chunks.append(chunk)
        size += len(chunk)
    if size and response.headers.get("Content-Encoding", "").lower() in _COMPRESSED:
        return await asyncio.to_thread(_inflate_past, b"".join(chunks), limit)
    return b"".join(chunks)


def _inflate_past(data: bytes, limit: int) -> bytes:
    """Gzip may come as several members. Other bytes after one are ignored, as browsers do."""
    body, at = bytearray(), 0
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    while len(body) <= limit:
        if inflater.eof:
            if not data.startswith(_GZIP_HEADER, at):
                break
            inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        if not (piece := data[at : at + _PIECE_BYTES]):
            raise zlib.error("the body is cut short")
        body += inflater.decompress(piece, limit + 1 - len(body))
        at += len(piece) - len(inflater.unused_data)
    return bytes(body)
