"""Keys and passwords in a URL, which a fetch must not carry off unless the client gave them."""

import re
from collections.abc import Iterable
from urllib.parse import unquote, unquote_plus

from yarl import URL

_SECRET_NAME = re.compile(
    r"(?:(?:api|access|secret|private)[-_]?key|token|secret|passw(?:or)?d|pwd)$",
    re.IGNORECASE,
)
_PAGING = re.compile("page|next|continu|cursor", re.IGNORECASE)
_SECRET_VALUE = re.compile(
    r"\b(?:sk-(?:ant|proj)-[\w-]{20,}|sk[-_](?:live_)?[A-Za-z0-9]{24,}|gh[pousr]_\w{30,}"
    r"|github_pat_\w{30,}|AKIA[A-Z0-9]{16}|AIza[\w-]{35}|xox[abprs]-[\w-]{10,}"
    r"|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]+)"
)


def secrets_in(url: URL) -> list[str]:
    """Whatever looks like a key or a password."""
    named = [
        value
        for name, value in url.query.items()
        if value and _SECRET_NAME.search(name) and not _PAGING.search(name)
    ]
    return named + _SECRET_VALUE.findall(unquote(url.raw_path_qs))


def is_given(secret: str, texts: Iterable[str]) -> bool:
    return any(secret in text or secret in unquote_plus(text) for text in texts)
