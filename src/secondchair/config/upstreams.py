"""`[upstreams.NAME]`: `secondchair.registry` says which class each `kind` has."""

from pathlib import Path
from urllib.parse import urlsplit

from msgspec import field

from secondchair.config.section import (
    Arrangement,
    FiniteSeconds,
    Seconds,
    Section,
    Url,
    check_addresses,
)

CLAUDE_API = "https://api.anthropic.com"
OPENAI_API = "https://api.openai.com/v1"


class UpstreamSettings(Section, frozen=True, kw_only=True):
    kind: str
    models: tuple[str, ...] = ("*",)
    """Shell-style patterns. A model goes to the first upstream that matches."""
    model_ids: dict[str, str] = field(default_factory=dict)
    """From a model's name to this upstream's own id for it, such as a deployment name or an ARN."""
    covered_by: tuple[Arrangement, ...] = ()

    @property
    def platform(self) -> str:
        """The catalog's name for what this upstream offers."""
        return self.kind

    @property
    def holds_credentials(self) -> bool:
        """Whether a caller with no key of its own could spend or reach anything through it."""
        return True


class HttpSettings(UpstreamSettings, frozen=True, kw_only=True):
    base_url: Url | None = None
    api_key_env: str | None = None
    proxy: Url | None = None
    """Default: what HTTPS_PROXY and NO_PROXY say at start-up."""
    ca_file: Path | None = None
    connect_timeout: FiniteSeconds = 10
    idle_timeout: Seconds = 600
    total_timeout: Seconds = 3600

    def __post_init__(self) -> None:
        check_addresses(base_url=self.base_url, proxy=self.proxy)


class AnthropicSettings(HttpSettings, frozen=True, kw_only=True):
    base_url: Url = CLAUDE_API
    claude_api: bool | None = None

    @property
    def is_claude_api(self) -> bool:
        if self.claude_api is None:
            return urlsplit(self.base_url)[:2] == urlsplit(CLAUDE_API)[:2]
        return self.claude_api

    @property
    def platform(self) -> str:
        return "anthropic" if self.is_claude_api else "compatible"

    @property
    def holds_credentials(self) -> bool:
        return bool(self.api_key_env) or not self.is_claude_api


class OpenAISettings(HttpSettings, frozen=True, kw_only=True):
    base_url: Url = OPENAI_API
    openai_api: bool | None = None
    """Whether the server takes requests as OpenAI does, and not as vLLM, Ollama or llama.cpp."""

    @property
    def is_openai_api(self) -> bool:
        if self.openai_api is None:
            # The regional hosts, such as eu.api.openai.com, count too.
            return f".{urlsplit(self.base_url).hostname}".endswith(".api.openai.com")
        return self.openai_api


class ScriptedSettings(UpstreamSettings, frozen=True, kw_only=True):
    script: Path | None = None

    @property
    def holds_credentials(self) -> bool:
        return False
