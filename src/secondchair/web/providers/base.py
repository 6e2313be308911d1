"""What a search provider is."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import aiohttp
import msgspec
from msgspec import Struct
from yarl import URL

from secondchair.config.root import Config
from secondchair.config.section import secret
from secondchair.web.domains import Domains, hosts
from secondchair.web.errors import WebError
from secondchair.web.fetcher import Page
from secondchair.web.http import NETWORK_ERRORS, new_session, read_past
from secondchair.wire.codec import decode

T = TypeVar("T")

MAX_REPLY_BYTES = 32 * 1024 * 1024


class Location(Struct, frozen=True):
    city: str | None = None
    region: str | None = None
    country: str | None = None
    """Two upper-case letters."""
    timezone: str | None = None


class Query(Struct, frozen=True):
    text: str
    domains: Domains = Domains()
    """A hint: whatever the provider makes of it, the results are filtered afterwards."""
    location: Location = Location()
    whole_pages: bool = False
    """Whether code will read the results. A model reads only their best passages."""

    @property
    def allowed_hosts(self) -> list[str]:
        return hosts(self.domains.allowed)

    @property
    def blocked_hosts(self) -> list[str]:
        """Those that are blocked whole."""
        return hosts(rule for rule in self.domains.blocked if not rule.path)

    def with_sites(self, max_chars: int = 400, max_words: int = 50) -> str:
        """The text with `site:` operators for the allowed hosts, if they all fit."""
        sites = " OR ".join(f"site:{host}" for host in self.allowed_hosts)
        text = f"{self.text} {sites}".strip()
        return text if len(text) <= max_chars and len(text.split()) <= max_words else self.text


class Hit(Struct, frozen=True):
    url: str
    title: str
    snippet: str
    age: str | None = None
    page: str = ""
    """The page's text, where it is known."""


class MethodRefused(WebError):
    """The service, or a proxy before it, does not take this HTTP method."""


class Provider(ABC):
    def __init__(self, config: Config) -> None:
        assert config.search
        self.settings = config.search

    @abstractmethod
    async def search(self, query: Query) -> list[Hit]:
        """The best first. Raises WebError."""

    async def read(self, url: URL) -> Page | None:
        """A document that the provider holds itself, or None if the URL is the web's."""
        return None

    def holds(self, url: URL) -> bool:
        """Whether `read` is worth asking."""
        return False

    async def check(self) -> str:
        """Prove that searching works, and say so in a few words. Raises WebError."""
        hits = await self.search(Query("secondchair"))
        return f"{self.settings.provider} answered with {len(hits)} results"

    async def aclose(self) -> None:  # noqa: B027
        pass


class Service(Provider):
    """A provider that answers in JSON over HTTP."""

    BASE_URL: ClassVar[str] = ""
    KEY_VARIABLE: ClassVar[str] = ""
    """The default of `api_key_env`. Empty for a service that needs no key."""
    ADVICE: ClassVar[Mapping[int, str]] = {}
    """What the operator should do about a status."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        variable = self.settings.api_key_env or self.KEY_VARIABLE
        self.key = secret(variable, "search.api_key_env") if variable else ""

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return new_session(aiohttp.TCPConnector(limit=0), self.settings.proxy)

    async def ask(self, method: str, path: str, shape: type[T], **request: Any) -> T:
        name = self.settings.provider
        url = (self.settings.base_url or self.BASE_URL).rstrip("/") + path
        try:
            async with (
                asyncio.timeout(self.settings.timeout),
                # A redirect would take the query and the key to a place that no policy has seen.
                self._session.request(method, url, allow_redirects=False, **request) as response,
            ):
                if response.status != 200:
                    raise self._refusal(response.status)
                data = await read_past(response, MAX_REPLY_BYTES)
            return decode(data, msgspec.json.Decoder(shape))
        except TimeoutError:
            raise WebError("unavailable", f"{name} took more than search.timeout") from None
        except NETWORK_ERRORS as error:
            cause = f"{name} could not be reached ({type(error).__name__}); check search.base_url"
            raise WebError("unavailable", cause) from None
        except ValueError:
            cause = f"{name} answered with something other than results; check search.base_url"
            raise WebError("unavailable", cause) from None

    def _refusal(self, status: int) -> WebError:
        cause = f"{self.settings.provider} answered {status}"
        if status in self.ADVICE:
            cause += f"; {self.ADVICE[status]}"
        if status in (405, 501):
            return MethodRefused("unavailable", cause)
        if status in (413, 414):
            return WebError("request_too_large", cause)
        return WebError("too_many_requests" if status == 429 else "unavailable", cause)

    async def aclose(self) -> None:
        if "_session" in vars(self):
            await self._session.close()
