"""Syntax trees from tree-sitter, which reads versions of a language newer than this Python."""

import re

from ast_grep_py import SgNode, SgRoot

from secondchair.lint.values import Broken

_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}


def parse(text: str, language: str, base: int = 0) -> SgNode:
    root = SgRoot(text, language).root()
    # A token that the parser had to make up has no text.
    if text.strip() and (error := root.find(any=[{"kind": "ERROR"}, {"regex": "^$"}])):
        # The outermost error can be the whole file.
        while inner := next((each for each in error.children() if each.kind() == "ERROR"), None):
            error = inner
        message = "There is a syntax error at or after this place. Correct it."
        raise Broken(message, base + error.range().start.index)
    return root


def parts(node: SgNode) -> list[SgNode]:
    return [child for child in node.named_children() if child.kind() != "comment"]


def field(node: SgNode, *names: str) -> SgNode | None:
    """The first of these fields, which the grammars name differently."""
    return next(filter(None, map(node.field, names)), None)


def unescape(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1] or escape[2]
        return chr(int(code, 16)) if code else _LETTERS.get(escape[3], escape[3])

    return _ESCAPE.sub(character, text)
