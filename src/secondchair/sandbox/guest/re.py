"""The interpreter's `re`, and `sub` with a function."""

import re as _re
from re import *  # noqa: F403
from typing import Any

U = UNICODE = 0  # type: ignore[misc, assignment]


def _template(part: str) -> str:
    """The interpreter inserts these escapes as written, and reads `\\1m` as a group named 1m."""
    if "\\" not in part:
        return part
    part = part.replace(r"\n", "\n").replace(r"\r", "\r").replace(r"\t", "\t")
    return _re.sub(r"\\([1-9][0-9]?)", r"\\g<\g<1>>", part)


def sub(pattern: Any, repl: Any, string: str, count: int = 0, flags: int = 0) -> str:  # type: ignore[no-redef]
    if isinstance(repl, str):
        parts = [_template(part) for part in repl.split("\\\\")]
        return _re.sub(pattern, "\\\\".join(parts), string, count=count, flags=flags)
    pieces, end = [], 0
    for match in list(_re.finditer(pattern, string, flags=flags))[: count or None]:
        pieces += [string[end : match.start()], repl(match)]
        end = match.end()
    return "".join(pieces) + string[end:]
