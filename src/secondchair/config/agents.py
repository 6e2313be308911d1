"""`[agents]`."""

from secondchair.config.section import Section


class AgentSettings(Section, frozen=True):
    pass
