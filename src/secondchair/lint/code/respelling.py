"""Valid code that the grammars refuse, in a spelling that they take.

Each byte keeps its place, so the tree of the one can be read against the text of the other.
"""

import io
import re
import tokenize

_LONE_AMPERSAND = re.compile(rb"(?<!&)&(?!&)")
_NOT_ASCII = re.compile(rb"[\x80-\xff]")
_DEPTHS = {**dict.fromkeys("([{", 1), **dict.fromkeys(")]}", -1)}


def respelled(data: bytes, language: str) -> bytes:
    if language == "python":
        return _with_brackets_on_one_line(data)
    # JSX may hold a bare `&`. Wherever else one can stand, so can `|`.
    return _LONE_AMPERSAND.sub(b"|", data)


def _with_brackets_on_one_line(data: bytes) -> bytes:
    """Inside brackets indentation means nothing, but the grammar ends a block where it drops."""
    lines = [bytearray(line) for line in io.BytesIO(data)]
    # In ASCII, a token's column counts bytes.
    text, depth = io.StringIO(_NOT_ASCII.sub(b"x", data).decode()), 0
    try:
        for token in tokenize.generate_tokens(text.readline):
            if token.type == tokenize.OP:
                depth += _DEPTHS.get(token.string, 0)
            elif depth > 0 and token.type in (tokenize.NL, tokenize.COMMENT):
                (row, start), length = token.start, len(token.string)
                lines[row - 1][start : start + length] = b" " * length
    except (tokenize.TokenError, SyntaxError):
        return data
    return b"".join(lines)
