"""The HTTP client that every upstream uses, with its failures as API errors."""

import asyncio
import ssl
import urllib.request
from collections.abc import AsyncIterable, Mapping
from functools import cache, cached_property, lru_cache
from pathlib import Path

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from multidict import CIMultiDict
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
_MOST_AT_ONCE = 256 * 1024
_PIECE = 32 * 1024


def onward(headers: Mapping[str, str], withheld: frozenset[str] = HOP_HEADERS) -> CIMultiDict[str]:
    """The headers that go on to the next hop."""
    kept = CIMultiDict(headers)
    for name in withheld:
        kept.popall(name, None)
    return kept


class _Piecemeal(aiohttp.Payload):
    """A TLS connection never shrinks its buffer, so a long body goes through a piece at a time."""

    _autoclose = True

    def __init__(self, body: bytes) -> None:
        super().__init__(memoryview(body))
        self._size = len(body)

    async def write(self, writer: AbstractStreamWriter) -> None:
        assert isinstance(writer, aiohttp.http.StreamWriter)
        if writer.transport:
            writer.transport.set_write_buffer_limits(_PIECE)
        for start in range(0, len(self._value), _PIECE):
            await writer.write(self._value[start : start + _PIECE], LIMIT=0)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return str(self._value, encoding, errors)


class HttpReply:
    """It keeps its own deadlines, since aiohttp's would set a new timer for each event."""

    def __init__(self, response: aiohttp.ClientResponse, idle: float, ends_at: float) -> None:
        self.status = response.status
        self.headers: Mapping[str, str] = response.headers
        self._response = response
        self._idle, self._ends_at = idle, ends_at
        self._loop = asyncio.get_running_loop()
        self._waiting_since: float | None = None
        self._late: ApiError | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._finishing = False
        self._taken = 0
        self._check_deadlines()

    async def read(self) -> bytes:
        content = self._response.content
        # A limit costs time for each HTTP chunk, so a little that is here already is read without.
        is_little = 0 < content.total_bytes - self._taken <= _MOST_AT_ONCE
        self._waiting_since = self._loop.time()
        try:
            data = content.read_nowait() if is_little else await content.read(_MOST_AT_ONCE)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise self._late or _failure(error) from None
        finally:
            self._waiting_since = None
        self._taken += len(data)
        return data

    def finish(self) -> None:
        # The end of a chunked body often trails the last event by a packet. Closing at once would
        # cost the next round a new TLS handshake, and waiting would hold up this one.
        if self._response.connection is not None:
            self._finishing = True
            self._loop.call_later(_LINGER, self._response.close)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            if not self._finishing:
                self._response.close()

    def _check_deadlines(self) -> None:
        if self._response.connection is None:  # It has all arrived.
            return
        now = self._loop.time()
        due = min((self._waiting_since or now) + self._idle, self._ends_at)
        if now < due:
            self._timer = self._loop.call_at(due, self._check_deadlines)
        else:
            self._late = _too_late(is_total=due == self._ends_at)
            self._response.close()


class Http:
    """No cookies, redirects or retries, and three separate deadlines."""

    def __init__(
        self, name: str, settings: HttpSettings, base_url: str, *, self_hosted: bool = False
    ) -> None:
        self.base_url = base_url.rstrip("/")
        # Some self-hosted servers drop connections, and only a reply tells which one this is.
        self._reuses = not self_hosted
        self._connect = settings.connect_timeout
        self._idle, self._total = settings.idle_timeout, settings.total_timeout
        url = URL(base_url)
        self._is_secure = url.scheme == "https"
        self._has_password = bool(url.user or url.password)
        self._proxy = URL(proxy) if (proxy := settings.proxy or _ambient_proxy(url)) else None
        try:
            self._trust = _trust(settings.ca_file) if settings.ca_file else None
        except OSError as error:
            raise SetupError(
                f"upstreams.{name}.ca_file: {error.strerror}. Name a PEM file of certificates."
            ) from None

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Made on first use, so that an upstream which fails to start leaves nothing open."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._trust or True),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"Accept-Encoding": "identity"},
            read_bufsize=_BUFFER,
            timeout=aiohttp.ClientTimeout(connect=self._connect),
        )

    async def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        body: bytes | AsyncIterable[bytes] | None = None,
    ) -> HttpReply:
        """`url` is sent as written, so it must be percent-encoded already."""
        # A file comes from the client at its own pace, which is not the upstream's silence.
        wait = min(self._idle, self._total) if isinstance(body, bytes | None) else self._total
        if self._has_password:  # It takes this header's place.
            headers = onward(headers, frozenset({"authorization"}))
        data: object = body
        if isinstance(body, bytes) and len(body) > _PIECE and self._is_secure:
            data = _Piecemeal(body)
        began = asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout_at(began + wait) as deadline:
                response = await self._session.request(
                    method,
                    _parsed(url),
                    headers=headers if self._reuses else {**headers, "Connection": "close"},
                    data=data,
                    proxy=self._proxy,
                    allow_redirects=False,
                )
        except (aiohttp.ClientError, OSError) as error:
            late = deadline.expired() and _too_late(is_total=wait == self._total)
            raise late or _failure(error) from None
        self._reuses = keeps_connections(response.headers)
        if 300 <= response.status < 400:
            # Passed on, it would send the client's prompt to a place that no plan has seen.
            response.close()
            raise bad_upstream("answered with a redirect, which the gateway does not follow")
        return HttpReply(response, self._idle, began + self._total)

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


def _too_late(*, is_total: bool) -> ApiError:
    if is_total:
        return ApiError(504, "The upstream did not finish in time.", cause="total timeout")
    return ApiError(504, "The upstream fell silent for too long.", cause="idle timeout")


def _failure(error: Exception) -> ApiError:
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return ApiError(504, "The upstream did not connect in time.", cause="connect timeout")
    if isinstance(error, aiohttp.ClientSSLError):
        return bad_upstream("failed the TLS check; for a private CA, set ca_file")
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ClientHttpProxyError):
        return bad_upstream(f"could not be reached ({type(error).__name__})")
    return bad_upstream(f"broke off the connection ({type(error).__name__})")
