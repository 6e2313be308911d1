"""`[ledger]`, `[prices]` and `[telemetry]`."""

from typing import Annotated

from msgspec import Meta

from secondchair.config.section import Count, Section, Url

Dollars = Annotated[float, Meta(ge=0, le=100_000)]


class LedgerSettings(Section, frozen=True):
    keep_days: Annotated[int, Meta(ge=1, le=36_500)] = 400
    buffer: Count = 50_000
    """Records that each worker holds while the database is away, before it refuses requests."""


class PriceSettings(Section, frozen=True):
    """Dollars for a million tokens. What is left out keeps its list price."""

    input: Dollars | None = None
    output: Dollars | None = None
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None
    searches: Dollars | None = None
    """For a thousand searches."""


class TelemetrySettings(Section, frozen=True):
    log_requests: bool = True
    otlp_endpoint: Url | None = None
    """An OpenTelemetry collector's base address, for spans over HTTP."""
