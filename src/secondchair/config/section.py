"""What all tables of the file share."""

import os
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from secondchair.wire.errors import SetupError

Arrangement = Literal["zdr", "hipaa", "efs", "standard"]
Seconds = Annotated[float, Meta(gt=0)]
FiniteSeconds = Annotated[float, Meta(gt=0, le=1e9)]
"""For a library that cannot take `inf`."""
Count = Annotated[int, Meta(ge=1)]
Url = Annotated[str, Meta(pattern=r"^https?://[^\s/]+\S*$")]


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table. Raise ValueError in `__post_init__` for rules that span keys.

    A value of type `pathlib.Path` is taken relative to the file.
    """


def check_addresses(**addresses: str | None) -> None:
    """An address can hold a password, so the error does not quote it."""
    for key, address in addresses.items():
        try:
            _ = urlsplit(address or "").port
        except ValueError:
            raise ValueError(
                f"{key}: the host or the port cannot be read. Write it as http://HOST:8000, and"
                " percent-encode any password"
            ) from None


def secret(variable: str, key: str) -> str:
    """The value of the environment variable that the setting `key` names."""
    value = os.environ.get(variable, "").strip()
    if not value and not variable.isidentifier():
        raise SetupError(f"{key}: write the name of an environment variable, not the key itself.")
    if not value:
        raise SetupError(f"{key}: the environment variable {variable} is not set. Export it.")
    if not value.isprintable():
        raise SetupError(f"{key}: {variable} holds a line break or control character. Remove it.")
    return value
