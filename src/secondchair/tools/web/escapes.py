"""Text as it was before a program wrote it out as JSON or as a Python `repr`."""

import re

_ESCAPE = re.compile(r"""(?:\\u[0-9a-fA-F]{4})+|\\x[0-9a-f]{2}|\\[nrt/'"\\]""")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


def unescaped(text: str) -> str:
    """Any other backslash stays, since the text may be prose, or cut short."""
    return _ESCAPE.sub(_characters, text)


def _characters(match: re.Match[str]) -> str:
    escape, kind = match[0], match[0][1]
    if kind == "u":  # as a run, because two of them may make one character
        return bytes.fromhex(escape.replace("\\u", "")).decode("utf-16-be", "replace")
    return chr(int(escape[2:], 16)) if kind == "x" else _CONTROLS.get(kind, kind)
