"""`[tools]` and `[advisor]`: where server tools run, and the advisor's controls."""

from typing import Literal

from secondchair.config.section import Count, Seconds, Section

Placement = Literal["auto", "local", "native"]


class ToolSettings(Section, frozen=True):
    advisor: Placement = "auto"
    web_search: Placement = "auto"
    web_fetch: Placement = "auto"
    max_rounds: Count = 25

    def placement(self, tool: str) -> Placement:
        """A tool that has no key here is on `auto`."""
        return getattr(self, tool, "auto")


class AdvisorSettings(Section, frozen=True):
    timeout: Seconds = 540
    """For one consultation. Claude Code resends a request after 610 s of nothing but pings."""
    default_max_tokens: Count = 8192
    """For an advisor whose output cap the catalog does not know."""
    fallbacks: tuple[str, ...] = ()
    upgrade_invalid_pair: bool = False
    remind_at_turn: Count | None = None
