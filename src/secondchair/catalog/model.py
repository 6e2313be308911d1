"""What the catalog knows of a model."""

from typing import Literal

from msgspec import Struct


class Model(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    id: str = ""
    name: str = ""
    context_window: int | None = None
    max_output: int | None = None
    advice: Literal["plain", "sealed"] | None = None
    thinking: tuple[str, ...] = ()
    """The values of `thinking.type` that it accepts."""
