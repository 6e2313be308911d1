"""GET, with every hop checked before it is made."""

import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import aiohttp
from aiohttp.abc import AbstractResolver
from yarl import URL

from secondchair.config.web import FetchSettings
from secondchair.web.addresses import AddressGuard, AddressRefused, Dialer, new_socket
from secondchair.web.domains import host_of, parse_url
from secondchair.web.errors import WebError
from secondchair.web.http import NETWORK_ERRORS, new_session

Check = Callable[[URL], Awaitable[None]]

_REDIRECTS = (301, 302, 303, 307, 308)
_ACCEPT = {"Accept": "text/markdown, text/html, text/plain, application/pdf, */*;q=0.1"}
_PRIVATE = "the address is not public; to reach it, list it in fetch.allow_networks"


class Downloader:
    def __init__(
        self,
        settings: FetchSettings,
        resolver: AbstractResolver | None = None,
        dial: Dialer = new_socket,
    ) -> None:
        self._settings = settings
        self._resolver = resolver or aiohttp.ThreadedResolver()
        self._guard = AddressGuard(settings.allow_networks, dial)
        connector = aiohttp.TCPConnector(
            limit=0,
            resolver=self._resolver,
            socket_factory=dial if settings.proxy else self._guard.open_socket,
        )
        self._session = new_session(connector, settings.proxy)

    @asynccontextmanager
    async def get(self, url: URL, check: Check) -> AsyncIterator[aiohttp.ClientResponse]:
        """The first reply that is not a redirect. `check` raises to refuse a URL on the way."""
        try:
            for _ in range(self._settings.max_redirects + 1):
                if url.raw_user or url.raw_password:
                    raise WebError("url_not_allowed", "the URL holds credentials")
                await check(url)
                if self._settings.proxy:
                    await self._check_unseen_address(url)
                request = self._session.get(url, headers=_ACCEPT, allow_redirects=False)
                async with request as response:
                    if response.status not in _REDIRECTS or "Location" not in response.headers:
                        yield response
                        return
                    target = parse_url(response.headers["Location"], url)
                if target is None:
                    raise WebError(
                        "url_not_allowed", "the site redirected to a URL that is not HTTP"
                    )
                url = target
        except (*NETWORK_ERRORS, UnicodeError) as error:
            if isinstance(getattr(error, "os_error", None), AddressRefused):
                raise WebError("url_not_allowed", _PRIVATE) from None
            cause = f"the site could not be read ({type(error).__name__})"
            raise WebError("url_not_accessible", cause) from None
        raise WebError("url_not_accessible", "the site redirected more than fetch.max_redirects")

    async def _check_unseen_address(self, url: URL) -> None:
        """Behind a proxy the dialling is the proxy's. Refuse what is seen to be private from here.

        A network that needs a proxy often cannot resolve public names, so that is no refusal.
        """
        host = host_of(url)
        if aiohttp.helpers.is_ip_address(host):
            addresses = [host]
        else:
            try:
                found = await self._resolver.resolve(host, family=socket.AF_UNSPEC)
            except OSError:
                return
            addresses = [each["host"] for each in found]
        if not all(map(self._guard.permits, addresses)):
            raise WebError("url_not_allowed", _PRIVATE)

    async def aclose(self) -> None:
        await self._session.close()
