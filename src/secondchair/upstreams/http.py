"""The HTTP client that every upstream uses, with its failures as API errors."""

import asyncio
import ssl
import urllib.request
from collections.abc import AsyncIterable, Mapping
from functools import cache, lru_cache
from pathlib import Path

import aiohttp
from yarl import URL

from secondchair.config.upstreams import HttpSettings
from secondchair.upstreams.quirks import keeps_connections
from secondchair.wire.errors import ApiError, SetupError, bad_upstream

# Headers that describe one connection or one encoding of the body, and so end at each hop.
HOP_HEADERS = frozenset(
    {
        "accept-encoding",
        "connection",
        "content-encoding",
        "content-length",
        "expect",
        "host",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)

_LINGER = 2.0
# Holding twice this, aiohttp stops reading. If a server hangs up over TLS just then, what has not
# been parsed is lost, so it must not happen to a reply of any ordinary size.
_BUFFER = 4 * 1024 * 1024
_KEEPING = {"Accept-Encoding": "identity"}
_CLOSING = {**_KEEPING, "Connection": "close"}


class HttpReply:
    __slots__ = ("_finishing", "_response", "headers", "status")

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self._finishing = False
        self.status = response.status
        self.headers: Mapping[str, str] = response.headers

    async def read(self) -> bytes:
        try:
            return await self._response.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise _failure(error) from None

    def finish(self) -> None:
        # The end of a chunked body often trails the last event by a packet. Closing at once would
        # cost the next round a new TLS handshake, and waiting would hold up this one.
        if self._response.connection is not None:
            self._finishing = True
            asyncio.get_running_loop().call_later(_LINGER, self._response.close)

    def close(self) -> None:
        if not self._finishing and self._response.connection is not None:
            self._response.close()


class Http:
    """No cookies, redirects or retries, and three separate deadlines."""

    def __init__(
        self, name: str, settings: HttpSettings, base_url: str, *, self_hosted: bool = False
    ) -> None:
        self.base_url = base_url.rstrip("/")
        self._reuses = not self_hosted  # Only its first reply tells which server that is.
        url = URL(base_url)
        self._proxy = URL(proxy) if (proxy := settings.proxy or _ambient_proxy(url)) else None
        try:
            trust: ssl.SSLContext | bool = _trust(settings.ca_file) if settings.ca_file else True
        except OSError as error:
            raise SetupError(
                f"upstreams.{name}.ca_file: {error.strerror}. Name a PEM file of certificates."
            ) from None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=trust),
            cookie_jar=aiohttp.DummyCookieJar(),
            read_bufsize=_BUFFER,
            timeout=aiohttp.ClientTimeout(
                total=settings.total_timeout,
                connect=settings.connect_timeout,
                sock_read=settings.idle_timeout,
            ),
        )

    async def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | AsyncIterable[bytes] | None = None,
    ) -> HttpReply:
        """`url` is sent as written, so it must be percent-encoded already."""
        try:
            response = await self._session.request(
                method,
                _parsed(url),
                headers={**headers, **(_KEEPING if self._reuses else _CLOSING)},
                data=body,
                proxy=self._proxy,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, OSError) as error:
            raise _failure(error) from None
        self._reuses = keeps_connections(response.headers)
        if 300 <= response.status < 400:
            # Passed on, it would send the client's prompt to a place that no plan has seen.
            response.close()
            raise bad_upstream("answered with a redirect, which the gateway does not follow")
        return HttpReply(response)

    async def aclose(self) -> None:
        await self._session.close()


@lru_cache(maxsize=256)
def _parsed(url: str) -> URL:
    """A URL works out its host, port and path once, and then remembers them."""
    return URL(url, encoded=True)


def _ambient_proxy(url: URL) -> str | None:
    if urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return urllib.request.getproxies().get(url.scheme)


@cache
def _trust(ca_file: Path) -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(ca_file)
    return context


def _failure(error: Exception) -> ApiError:
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return ApiError(504, "The upstream did not connect in time.", cause="connect timeout")
    if isinstance(error, aiohttp.SocketTimeoutError):
        return ApiError(504, "The upstream fell silent for too long.", cause="idle timeout")
    if isinstance(error, TimeoutError):
        return ApiError(504, "The upstream did not finish in time.", cause="total timeout")
    if isinstance(error, aiohttp.ClientSSLError):
        return bad_upstream("failed the TLS check; for a private CA, set ca_file")
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ClientHttpProxyError):
        return bad_upstream(f"could not be reached ({type(error).__name__})")
    return bad_upstream(f"broke off the connection ({type(error).__name__})")
