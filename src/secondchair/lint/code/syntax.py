"""Syntax trees from tree-sitter, which reads versions of a language newer than this Python."""

import re

from ast_grep_py import Rule, SgNode, SgRoot

from secondchair.lint.values import Broken

# A token that the parser had to make up has no text.
_ERRORS: list[Rule] = [{"kind": "ERROR"}, {"regex": "^$"}]
_NO_VALUES = {
    "type_annotation",
    "type_arguments",
    "type_parameter",
    "type_alias_declaration",
    "interface_declaration",
    "export_clause",
    "import_clause",
}
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))", re.DOTALL)
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}


def parse(text: str, language: str, base: int = 0) -> SgNode:
    root = SgRoot(text, language).root()
    errors = root.find_all(any=_ERRORS) if text.strip() else []
    if error := next((each for each in errors if not _only_about_names(each)), None):
        # The outermost error can be the whole file.
        while inner := next((each for each in error.children() if each.kind() == "ERROR"), None):
            error = inner
        message = "The syntax is wrong at or after this place. Correct it, or --exclude the file."
        raise Broken(message, base + span(error)[0])
    return root


def _only_about_names(error: SgNode) -> bool:
    """The grammar lags behind the languages' types, and no value is written among them."""
    return any(node.kind() in _NO_VALUES for node in error.ancestors())


def span(node: SgNode) -> tuple[int, int]:
    """Where it starts and ends. `range()` also counts columns, which is slow on a minified line."""
    edit = node.replace("")
    return edit.start_pos, edit.end_pos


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
