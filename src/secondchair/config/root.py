"""The top of the file."""

from pathlib import Path

from msgspec import field
from platformdirs import user_data_path

from secondchair.config.agents import AgentSettings
from secondchair.config.filter import FilterSettings
from secondchair.config.operations import LedgerSettings, PriceSettings, TelemetrySettings
from secondchair.config.section import Arrangement, Section
from secondchair.config.server import LimitSettings, ServerSettings
from secondchair.config.tools import AdvisorSettings, ToolSettings
from secondchair.config.upstreams import AnthropicSettings, UpstreamSettings
from secondchair.config.web import FetchSettings, SearchSettings


class Config(Section, frozen=True):
    retention: Arrangement = "zdr"
    allow: tuple[str, ...] = ()
    """Named exceptions to the policy: features, models and fields."""
    remove: tuple[str, ...] = ()
    """Features to take out of a request instead of refusing it."""
    catalog: tuple[Path, ...] = ()
    """TOML files that extend or override the built-in facts."""
    state_dir: Path = field(default_factory=lambda: user_data_path("secondchair", appauthor=False))
    database_url: str | None = None
    aliases: dict[str, str] = field(default_factory=dict)

    server: ServerSettings = ServerSettings()
    limits: LimitSettings = LimitSettings()
    upstreams: dict[str, UpstreamSettings] = field(
        default_factory=lambda: {"claude": AnthropicSettings(kind="anthropic")}
    )
    tools: ToolSettings = ToolSettings()
    advisor: AdvisorSettings = AdvisorSettings()
    search: SearchSettings | None = None
    fetch: FetchSettings = field(default_factory=FetchSettings)
    filter: FilterSettings = field(default_factory=FilterSettings)
    ledger: LedgerSettings = field(default_factory=LedgerSettings)
    prices: dict[str, PriceSettings] = field(default_factory=dict)
    telemetry: TelemetrySettings = field(default_factory=TelemetrySettings)
    agents: AgentSettings = field(default_factory=AgentSettings)

    @property
    def holds_credentials(self) -> bool:
        """Whether reaching the port is enough to spend or read something of the operator's."""
        private_web = self.search or self.fetch.allow_networks or self.fetch.proxy
        return bool(private_web) or any(each.holds_credentials for each in self.upstreams.values())
