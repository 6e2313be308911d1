"""The value of an expression. Handlers are keyed by the node kinds of all three grammars."""

import re
from collections.abc import Callable
from functools import reduce
from typing import Any

from secondchair.lint.code import operations
from secondchair.lint.code.scope import Scope
from secondchair.lint.code.syntax import Node, unescape
from secondchair.lint.values import ABSENT, Either, Spot, Table, Unknown, options

Handler = Callable[[Any, Node, Scope], Any]
HANDLERS: dict[str, Handler] = {}

ATTRIBUTES = ("attribute", "member_expression")
SUBSCRIPTS = ("subscript", "subscript_expression")
SELF = ("self", "this", "cls")
# How the SDKs and JavaScript say that a field is left out.
_OMITTED = {"undefined", "omit", "not_given", "NOT_GIVEN"}
_CONSTANTS = {"true": True, "false": False, "none": None, "null": None, "undefined": ABSENT}
_SPREADS = ("dictionary_splat", "list_splat", "spread_element")
# Most strings are keys and names, whose parts need no visit.
_QUOTED_WORD = re.compile(r"""(["'])([\w.-]*)\1""")


def handles(*kinds: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(kinds, handler))
        return handler

    return register


class Expressions:
    def __init__(self) -> None:
        self.written: dict[int, tuple[int, Any]] = {}
        """By identity, each object and JSON string that was not merely copied from."""
        self.homes: dict[int, Scope] = {}
        """By identity, the scope in which a change to an object is sure to happen before use."""

    def value(self, node: Node | None, scope: Scope) -> Any:
        if node is None:
            return ABSENT
        if handler := HANDLERS.get(node.kind):
            return handler(self, node, scope)
        for child in node.parts():
            self.value(child, scope)
        return Unknown(node.start)

    def keep(self, value: Any, at: int, scope: Scope) -> Any:
        self.written[id(value)] = at, value
        self.homes[id(value)] = scope
        return value

    def spread(self, table: Table, source: Any, at: int) -> None:
        """What is spread is a template, and is judged as what it becomes."""
        operations.spread(table, source, at)
        for option in options(source):
            self.written.pop(id(option), None)

    def members(self, table: Table, nodes: list[Node], scope: Scope) -> Table:
        for node in nodes:
            at, kind = node.start, node.kind
            key, written = node.field("key", "name"), node.field("value")
            if kind in _SPREADS:
                self.spread(table, self.value(node.parts()[0], scope), at)
            elif kind == "shorthand_property_identifier":
                table.put(node.text, scope.read(node.text, at), Spot(at))
            elif key and written:
                plain = kind == "keyword_argument" or key.kind == "property_identifier"
                names = [key.text] if plain else options(self.value(key, scope))
                value = self.value(written, scope)
                if len(names) == 1 and isinstance(names[0], str):
                    table.put(names[0], value, Spot(at, written.start, node.end))
                else:
                    operations.spread(table, Unknown(at), at)
            else:
                self.value(node, scope)
        return table

    def items(self, nodes: list[Node], scope: Scope) -> list[Any]:
        found: list[Any] = []
        for node in nodes:
            if node.kind in _SPREADS:
                spread = operations.items(self.value(node.parts()[0], scope), node.start)
                found = operations.distinct(found + spread)
            else:
                found.append(self.value(node, scope))
        return found

    @handles("dictionary", "object")
    def _object(self, node: Node, scope: Scope) -> Any:
        table = self.members(Table(node.start), node.parts(), scope)
        return self.keep(table, table.at, scope)

    @handles("list", "tuple", "set", "array", "expression_list")
    def _list(self, node: Node, scope: Scope) -> Any:
        return self.items(node.parts(), scope)

    @handles("string", "template_string", "concatenated_string")
    def _string(self, node: Node, scope: Scope) -> Any:
        if word := _QUOTED_WORD.fullmatch(node.text):
            return word[2]
        at, pieces, raw = node.start, [], False
        for part in node.parts():
            match part.kind:
                case "string_start":
                    raw = "r" in part.text.lower()
                case "string_content" | "string_fragment" | "escape_sequence":
                    pieces.append(part.text if raw else unescape(part.text))
                case "interpolation" | "template_substitution":
                    pieces.append(self.value(next(iter(part.parts()), None), scope))
                case "string":
                    pieces.append(self.value(part, scope))
        if not all(isinstance(piece, str) for piece in pieces):
            return reduce(lambda left, right: operations.join(left, right, at), pieces, "")
        text = "".join(pieces)[: 2 * len(node.text) + 200]
        return self.keep(text, at, scope) if text.lstrip().startswith(("{", "[")) else text

    @handles("integer", "number")
    def _number(self, node: Node, scope: Scope) -> Any:
        text = node.text.replace("_", "")
        return int(text) if text.isdecimal() and len(text) < 20 else Unknown(node.start)

    @handles(*_CONSTANTS)
    def _constant(self, node: Node, scope: Scope) -> Any:
        return _CONSTANTS[node.kind]

    @handles("identifier")
    def _name(self, node: Node, scope: Scope) -> Any:
        name = node.text
        return ABSENT if name in _OMITTED else scope.read(name, node.start)

    @handles(*ATTRIBUTES)
    def _attribute(self, node: Node, scope: Scope) -> Any:
        owner, *_, name = node.parts()
        if name.text in _OMITTED:
            return ABSENT
        if owner.text in SELF:
            return scope.member(name.text, node.start)
        return operations.member(self.value(owner, scope), name.text, node.start)

    @handles(*SUBSCRIPTS)
    def _subscript(self, node: Node, scope: Scope) -> Any:
        owner, *_, key = node.parts()
        if key.kind == "slice":
            return self.value(owner, scope)
        return operations.member(self.value(owner, scope), self.value(key, scope), node.start)

    @handles("as_expression", "satisfies_expression", "non_null_expression")
    def _first(self, node: Node, scope: Scope) -> Any:
        return self.value(node.parts()[0], scope)

    @handles(
        "parenthesized_expression",
        "type_assertion",
        "computed_property_name",
        "await",
        "await_expression",
    )
    def _last(self, node: Node, scope: Scope) -> Any:
        return self.value(next(reversed(node.parts()), None), scope)

    @handles("conditional_expression", "ternary_expression")
    def _choice(self, node: Node, scope: Scope) -> Any:
        values = [self.value(part, scope) for part in node.parts()]
        condition = 1 if node.kind == "conditional_expression" else 0
        del values[condition]
        return Either(node.start, *values)

    @handles("binary_operator", "boolean_operator", "binary_expression")
    def _binary(self, node: Node, scope: Scope) -> Any:
        left, right = (self.value(node.field(side), scope) for side in ("left", "right"))
        operator = node.field("operator")
        return self.combine(operator.text if operator else "", left, right, node.start, scope)

    def combine(self, operator: str, left: Any, right: Any, at: int, scope: Scope) -> Any:
        match operator:
            case "+":
                return operations.join(left, right, at)
            case "or" | "||" | "??":
                return Either(at, left, right)
            case "and" | "&&":
                return Either(at, ABSENT, right)
            case "|" if any(isinstance(each, Table) for each in options(left) + options(right)):
                return self.merged([left, right], at, scope)
        return Unknown(at)

    def merged(self, sources: list[Any], at: int, scope: Scope) -> Any:
        table = Table(at)
        for source in sources:
            self.spread(table, source, at)
        return self.keep(table, at, scope)

    @handles("type", "type_annotation", "import_statement", "import_from_statement")
    def _nothing(self, node: Node, scope: Scope) -> Any:
        return ABSENT
