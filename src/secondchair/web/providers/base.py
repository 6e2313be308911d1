"""What a search provider is."""

from abc import ABC, abstractmethod

from msgspec import Struct
from yarl import URL

from secondchair.config.root import Config
from secondchair.web.domains import Domains, hosts
from secondchair.web.fetcher import Page

MAX_QUERY_CHARS = 400
"""The limit of Brave and of Tavily."""
MAX_QUERY_WORDS = 50
"""Brave's."""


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

    def with_sites(self) -> str:
        """The text with `site:` operators for the allowed hosts, if they all fit."""
        sites = " OR ".join(f"site:{host}" for host in self.allowed_hosts)
        text = f"{self.text} {sites}".strip()
        fits = len(text) <= MAX_QUERY_CHARS and len(text.split()) <= MAX_QUERY_WORDS
        return text if fits else self.text


class Hit(Struct, frozen=True):
    url: str
    title: str
    snippet: str
    age: str | None = None
    page: str = ""
    """The page's text, where it is known."""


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
