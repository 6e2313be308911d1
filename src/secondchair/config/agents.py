"""`[agents]`."""

from secondchair.config.section import Count, Seconds, Section


class AgentSettings(Section, frozen=True):
    max_tokens: Count | None = None
    """For each model call. Unset, it follows what the catalog knows of the model."""
    max_rounds: Count = 200
    """Model calls that a thread may make without a word from the client."""
    retry_waits: tuple[Seconds, ...] = (1, 4, 15, 30)
    """The pause before each new try of a model call whose failure may pass."""
    takeover_after: Seconds = 10
    """How long a worker may be silent before another takes over its sessions."""
