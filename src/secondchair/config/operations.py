"""`[ledger]`, `[prices]` and `[telemetry]`."""

from secondchair.config.section import Section


class LedgerSettings(Section, frozen=True):
    pass


class PriceSettings(Section, frozen=True):
    pass


class TelemetrySettings(Section, frozen=True):
    pass
