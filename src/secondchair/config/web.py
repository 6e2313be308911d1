"""`[search]` and `[fetch]`."""

from pathlib import Path
from typing import Literal

from secondchair.config.section import Arrangement, Section, Url


class SearchSettings(Section, frozen=True, kw_only=True):
    provider: Literal["searxng", "brave", "tavily", "exa", "folder"]
    base_url: Url | None = None
    api_key_env: str | None = None
    path: Path | None = None
    covered_by: tuple[Arrangement, ...] = ()


class FetchSettings(Section, frozen=True):
    allow_networks: tuple[str, ...] = ()
    allowed_domains: tuple[str, ...] = ()
