"""What the resources of this API have in common."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated

from msgspec import Meta, Struct

from secondchair.wire.codec import encode_sorted
from secondchair.wire.errors import ApiError, Path, invalid

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Id = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,128}\Z")]
Version = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Label = Annotated[str, Meta(min_length=1, max_length=256)]
Description = Annotated[str, Meta(max_length=2048)]
MetadataPatch = dict[
    Annotated[str, Meta(min_length=1, max_length=64)], Annotated[str, Meta(max_length=512)] | None
]

MAX_METADATA = 16


class Params(Struct, forbid_unknown_fields=True):
    """Part of a request. A field that we do not know is refused, since it would have no effect."""


def now() -> int:
    """Times are stored as microseconds since 1970."""
    return time.time_ns() // 1000


def stamp(moment: int | None) -> str | None:
    if moment is None:
        return None
    return (EPOCH + timedelta(microseconds=moment)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def patched(metadata: Mapping[str, str], patch: MetadataPatch | None) -> dict[str, str]:
    merged = {**metadata, **(patch or {})}
    kept = {key: value for key, value in merged.items() if value is not None}
    if len(kept) > MAX_METADATA:
        raise invalid(["metadata"], f"at most {MAX_METADATA} keys are allowed. Remove some.")
    return kept


def same(one: object, other: object) -> bool:
    """As JSON. To Python, the `1` and `true` of a tool's schema are equal."""
    return encode_sorted(one) == encode_sorted(other)


def not_offered(path: Path, what: str, fix: str = "Leave it out.") -> ApiError:
    return invalid(path, f"this gateway does not offer {what}. {fix}")


def not_found(kind: str, name: str) -> ApiError:
    return ApiError(404, f"There is no {kind} {name!r}.")
