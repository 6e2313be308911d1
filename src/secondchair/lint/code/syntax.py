"""Syntax trees from tree-sitter, so that one reader serves Python, JavaScript and TypeScript."""

import re
from bisect import bisect_left
from functools import cache
from importlib import import_module

import tree_sitter

from secondchair.lint.values import Broken

WRONG = "The syntax is wrong at or after this place. Correct it, or --exclude the file."

_GRAMMARS = {
    "python": ("tree_sitter_python", "language"),
    "javascript": ("tree_sitter_javascript", "language"),
    "typescript": ("tree_sitter_typescript", "language_typescript"),
    "tsx": ("tree_sitter_typescript", "language_tsx"),
}
_NO_VALUES = {
    "type_annotation",
    "type_arguments",
    "type_parameter",
    "type_alias_declaration",
    "interface_declaration",
    "export_clause",
    "import_clause",
}
_CONTINUATION = re.compile(rb"[\x80-\xbf]")
_LONE_RETURN = re.compile(r"\r(?!\n)")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}


class _Source:
    """The parser counts bytes, and everything else counts characters."""

    def __init__(self, text: str, base: int) -> None:
        self.data = text.encode()
        self._base = base
        extra = () if text.isascii() else _CONTINUATION.finditer(self.data)
        self._continuations = [byte.start() for byte in extra]

    def place(self, byte: int) -> int:
        return self._base + byte - bisect_left(self._continuations, byte)


class Node:
    __slots__ = ("_node", "_source", "kind")

    def __init__(self, node: tree_sitter.Node, source: _Source) -> None:
        self._node, self._source, self.kind = node, source, node.type

    @property
    def start(self) -> int:
        return self._source.place(self._node.start_byte)

    @property
    def end(self) -> int:
        return self._source.place(self._node.end_byte)

    @property
    def text(self) -> str:
        return self._source.data[self._node.start_byte : self._node.end_byte].decode()

    def parts(self) -> list[Node]:
        children = self._node.named_children
        return [Node(child, self._source) for child in children if child.type != "comment"]

    def field(self, *names: str) -> Node | None:
        """The first of these fields, which the grammars name differently."""
        for name in names:
            if child := self._node.child_by_field_name(name):
                return Node(child, self._source)
        return None


def parse(text: str, language: str, base: int) -> Node:
    """Places are counted from `base`: a notebook has a tree for each cell."""
    # Python and JavaScript end a line at a lone carriage return too, and the grammars do not.
    source = _Source(_LONE_RETURN.sub("\n", text), base)
    parser = tree_sitter.Parser(_grammar(language))
    root = parser.parse(source.data).root_node
    if _first_error(root):
        from secondchair.lint.code.respelling import respelled

        root = parser.parse(respelled(source.data, language)).root_node
        if error := _first_error(root):
            raise Broken(WRONG, source.place(error.start_byte))
    return Node(root, source)


@cache
def _grammar(language: str) -> tree_sitter.Language:
    package, function = _GRAMMARS[language]
    return tree_sitter.Language(getattr(import_module(package), function)())


def _first_error(root: tree_sitter.Node) -> tree_sitter.Node | None:
    waiting = [root] if root.has_error else []
    while waiting:
        node = waiting.pop()
        # A token that the parser had to make up has no text.
        if node.is_error or node.start_byte == node.end_byte:
            # The outermost error can be the whole file.
            while inner := next((each for each in node.children if each.is_error), None):
                node = inner
            return node
        # The grammar lags behind the languages' types, and no value is written among them.
        if node.type not in _NO_VALUES:
            waiting += reversed(node.children)
    return None


def unescape(text: str) -> str:
    def character(escape: re.Match[str]) -> str:
        code = escape[1] or escape[2]
        return chr(int(code, 16)) if code else _LETTERS.get(escape[3], escape[3])

    return _ESCAPE.sub(character, text)
