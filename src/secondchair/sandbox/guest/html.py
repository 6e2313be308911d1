"""`escape` and `unescape`. `sandbox.modules` appends the tables from the gateway's own Python."""

import re

_NAMED: dict[str, str] = {}
_WINDOWS: dict[int, str] = {}
_REFERENCE = r"&(?:#[0-9]+|#[xX][0-9a-fA-F]+|[A-Za-z0-9]{1,32});?"


def escape(s: str, quote: bool = True) -> str:
    s = s.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return s.replace('"', "&quot;").replace("'", "&#x27;") if quote else s


def unescape(s: str) -> str:
    pieces = [_character(reference[1:]) for reference in re.findall(_REFERENCE, s)]
    between = re.split(_REFERENCE, s)
    return "".join([text + piece for text, piece in zip(between, [*pieces, ""], strict=True)])


def _character(name: str) -> str:
    if name[0] == "#":
        digits = name[1:].rstrip(";")
        code = int(digits[1:], 16) if digits[0] in "xX" else int(digits)
        valid = 0 < code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF
        return _WINDOWS.get(code) or (chr(code) if valid else "\ufffd")
    # The oldest names need no semicolon, so one may be followed at once by more letters.
    for end in range(len(name), 1, -1):
        if name[:end] in _NAMED:
            return _NAMED[name[:end]] + name[end:]
    return "&" + name
