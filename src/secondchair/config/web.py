"""`[search]` and `[fetch]`."""

from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from secondchair.config.section import Arrangement, Count, Seconds, Section, Url, check_addresses
from secondchair.registry import SEARCH_PROVIDERS


class WebSettings(Section, frozen=True, kw_only=True):
    allowed_domains: tuple[str, ...] = ()
    blocked_domains: tuple[str, ...] = ()
    """A request can only narrow these two lists."""
    proxy: Url | None = None
    """The environment's proxy is never used."""
    timeout: Seconds = 30


class SearchSettings(WebSettings, frozen=True, kw_only=True):
    provider: Literal[*SEARCH_PROVIDERS]  # type: ignore[valid-type]
    base_url: Url | None = None
    """The provider's address. For a folder, the address under which its documents are cited."""
    api_key_env: str | None = None
    path: Path | None = None
    covered_by: tuple[Arrangement, ...] = ()
    max_results: Annotated[int, Meta(ge=1, le=20)] = 10
    fetch_pages: Annotated[int, Meta(ge=0, le=20)] = 0
    """How many of the top results to fetch, where the provider gave only a snippet."""

    def __post_init__(self) -> None:
        check_addresses(base_url=self.base_url, proxy=self.proxy)
        if self.provider == "folder" and self.path is None:
            raise ValueError("path is missing. Name the folder of documents")
        if self.provider != "folder" and self.path is not None:
            raise ValueError('path is only for provider = "folder". Remove it')
        if self.provider == "searxng" and self.base_url is None:
            raise ValueError("base_url is missing. Give the address of your SearXNG")


class FetchSettings(WebSettings, frozen=True, kw_only=True):
    allow_networks: tuple[str, ...] = ()
    """Ranges that may be dialled although they are not public."""
    max_bytes: Count = 20 * 1024 * 1024
    """After decompression."""
    max_redirects: Annotated[int, Meta(ge=0)] = 5
    max_content_tokens: Count = 100_000
    """For a page that the model reads itself, when the request names no limit."""

    def __post_init__(self) -> None:
        check_addresses(proxy=self.proxy)
        for network in self.allow_networks:
            try:
                ip_network(network)
            except ValueError as error:
                raise ValueError(
                    f"allow_networks: {error}. Write a range such as 10.1.0.0/16"
                ) from None
