"""The advisor tool's definition."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from secondchair.wire.codec import Json
from secondchair.wire.shapes import Name, Positive

ADVISOR_TYPE = "advisor_20260301"
ADVISOR_BETA = "advisor-tool-2026-03-01"
ERROR_CODES = (
    "max_uses_exceeded",
    "too_many_requests",
    "overloaded",
    "prompt_too_long",
    "execution_time_exceeded",
    "model_not_found",
    "unavailable",
)


class Caching(Struct, forbid_unknown_fields=True):
    type: Literal["ephemeral"]
    ttl: Literal["5m", "1h"] | None = None


class AdvisorDefinition(Struct, forbid_unknown_fields=True):
    type: Literal["advisor_20260301"]
    name: Literal["advisor"]
    model: Name
    max_uses: Positive | None = None
    max_tokens: Annotated[int, Meta(ge=1024)] | None = None
    caching: Caching | None = None
    cache_control: Json | None = None
    defer_loading: bool | None = None
    strict: bool | None = None
    allowed_callers: list[str] | None = None
