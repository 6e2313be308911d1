"""Valid code that the grammars refuse, in a spelling that they take.

Each byte keeps its place, so the tree of the one can be read against the text of the other.
A change inside a string or a comment is therefore never seen.
"""

import io
import keyword
import re
import tokenize
from collections.abc import Iterable, Iterator
from tokenize import TokenInfo

# The group of each pattern, and what stands at its start before the rest of it is blanked.
_JAVASCRIPT = (
    (rb"(?<!&)(&)(?!&)", b"|"),  # JSX may hold a bare `&`. Wherever else one can stand, so can `|`.
    (rb"\bimport\s+(source(?=\s+[\w$]+\s+from\b)|defer(?=\s*\*))", b""),
    (rb"""["'] *(with *\{\s*type *: *["']\w+["'][\s,]*\})""", b""),
    (rb"\( *((?:await +)?using)(?= +[\w$]+ +(?:of\b|=))", b"const"),
)
_PYTHON = (
    (rb"(?m)(?:^|[;:])[ \t]*lazy([ \t])(?=[ \t]*(?:import|from)\b)", b";"),
    (rb"(?m)^[ \t]*case[ \t]*(\+)", b"-"),
)
_NOT_ASCII = re.compile(rb"[\x80-\xff]")


def respelled(data: bytes, language: str) -> bytes:
    if language != "python":
        return _by_pattern(data, _JAVASCRIPT)
    try:
        return _by_token(_by_pattern(data, _PYTHON))
    except tokenize.TokenError, SyntaxError:
        return data


def _by_pattern(data: bytes, rules: Iterable[tuple[bytes, bytes]]) -> bytes:
    spelling = bytearray(data)
    for pattern, word in rules:
        for found in re.finditer(pattern, data):
            spelling[slice(*found.span(1))] = word.ljust(len(found[1]))
    return bytes(spelling)


def _by_token(data: bytes) -> bytes:
    lines = [bytearray(line) for line in io.BytesIO(data)]
    # In ASCII, a token's column counts bytes.
    text = io.StringIO(_NOT_ASCII.sub(b"x", data).decode())
    for token, filler in _bracketed(tokenize.generate_tokens(text.readline)):
        (row, start), length = token.start, len(token.string)
        lines[row - 1][start : start + length] = filler * length
    return b"".join(lines)


def _bracketed(tokens: Iterator[TokenInfo]) -> Iterator[tuple[TokenInfo, bytes]]:
    """Python's tokens that the grammar cannot take inside brackets, each with a byte to fill it."""
    stars: list[TokenInfo | None] = []  # The `*` or `**` that each open bracket begins with.
    before = last = ""
    type_parameters = 0  # The depth of the bracket that holds them.
    for token in tokens:
        word = token.string if token.type in (tokenize.OP, tokenize.NAME) else ""
        if stars and token.type in (tokenize.NL, tokenize.COMMENT):
            # Indentation means nothing here, but the grammar ends a block where it drops.
            yield token, b" "
            continue
        if word == "[" and before in ("def", "class", "type") and _is_name(last):
            type_parameters = len(stars) + 1
        if type_parameters and token.start[0] == token.end[0]:
            yield token, b" "
        if word in ("(", "[", "{"):
            stars.append(None)
        elif stars and word in (")", "]", "}"):
            stars.pop()
            if len(stars) < type_parameters:
                type_parameters = 0
        elif word in ("*", "**") and last in ("(", "[", "{"):
            stars[-1] = token
        elif word == "for" and stars and stars[-1]:
            yield stars[-1], b"-"  # What a comprehension unpacks is then an unknown value.
        before, last = last, word


def _is_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word)
