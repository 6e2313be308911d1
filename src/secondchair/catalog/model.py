"""What the catalog knows of a model."""

from typing import Literal

from msgspec import Struct, field


class Model(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    id: str = ""
    name: str = ""
    source: str = ""
    status: Literal["active", "restricted", "deprecated", "retired"] = "active"
    dated_ids: tuple[str, ...] = ()
    ids: dict[str, str] = field(default_factory=dict)
    """For each platform that has an id of its own for it."""
    context_window: int | None = None
    max_output: int | None = None
    needs_retention: bool = False
    rank: int | None = None
    """An advisor ranks no lower than its executor. Without a rank, no pair is refused."""
    takes_advisor: bool = True
    advises: bool = True
    advice: Literal["plain", "sealed"] | None = None
    thinking: tuple[str, ...] = ()
    """The values of `thinking.type` that it accepts."""
    thinks_by_default: bool = False
    accepts_forcing: bool = True
    """Whether `tool_choice` may be `tool` or `any`."""
    filters: bool = True
    """Whether Anthropic runs dynamic filtering for it."""

    def pairs_with(self, advisor: Model) -> bool | None:
        """Whether this executor may consult `advisor`; None if nobody has said."""
        if self.rank is None or advisor.rank is None:
            return None
        return self.takes_advisor and advisor.advises and advisor.rank >= self.rank
