"""Following a program in the order written: assignments, branches, loops, functions, classes."""

from typing import Any

from secondchair.lint.code import operations
from secondchair.lint.code.expressions import ATTRIBUTES, SELF, SUBSCRIPTS, Expressions, handles
from secondchair.lint.code.scope import Scope
from secondchair.lint.code.syntax import WRONG, Node
from secondchair.lint.values import ABSENT, Broken, Either, Spot, Table, Unknown, either, options

_NAMES = ("identifier", "shorthand_property_identifier_pattern")


class Function:
    """Its body is followed once, with unknown arguments: when first called, or else at the end."""

    __slots__ = ("node", "result", "scope")

    def __init__(self, node: Node, scope: Scope) -> None:
        self.node, self.scope = node, scope
        self.result: Either | None = None


class Statements(Expressions):
    def __init__(self) -> None:
        super().__init__()
        self.functions: list[Function] = []
        self.sent: list[tuple[str, Table]] = []
        """The endpoint and body of each call of an SDK."""
        self._repeating = False

    def finish(self) -> None:
        for function in self.functions:
            self.enter(function)

    def enter(self, function: Function, *arguments: Any) -> Either:
        """What the function returns."""
        if function.result is None:
            node, scope = function.node, Scope("function", function.scope)
            function.result = Either(node.start)
            listed = node.field("parameters")
            parameters = listed.parts() if listed else filter(None, [node.field("parameter")])
            for index, parameter in enumerate(parameters):
                given = arguments[index] if index < len(arguments) else Unknown(parameter.start)
                self.bind(parameter, given, scope)
            body = node.field("body")
            value = self.value(body, scope)
            is_block = body is None or body.kind in ("block", "statement_block")
            function.result.options += scope.returns if is_block else [value]
        return function.result

    def bind(self, target: Node, value: Any, scope: Scope, *, declare: bool = True) -> None:
        """Give `value` to a name, a member, a parameter or a pattern."""
        at, kind = target.start, target.kind
        if kind in _NAMES:
            name = target.text
            if declare and name not in scope.outer_names:
                scope.names[name] = value
            else:
                scope.assign(name, value, at)
        elif kind in ATTRIBUTES + SUBSCRIPTS:
            owner, *_, last = target.parts()
            key = last.text if kind in ATTRIBUTES else self.value(last, scope)
            if owner.text in SELF and isinstance(key, str):
                scope.member(key, at).options.append(value)
            else:
                self.store(self.value(owner, scope), key, value, at, scope)
        elif kind == "object_pattern":
            for part in target.parts():
                key = part.field("key", "left") or part
                inner = part.field("value") or part
                self.bind(inner, operations.member(value, key.text, at), scope, declare=declare)
        elif name_node := target.field("name", "pattern", "left"):
            if default := target.field("value", "right"):
                value = Either(at, value, self.value(default, scope))
            self.bind(name_node, value, scope, declare=declare)
        else:
            for part in target.parts():
                if part.kind != "type":
                    self.bind(part, Unknown(part.start), scope, declare=declare)

    def store(self, owner: Any, key: Any, value: Any, at: int, scope: Scope) -> None:
        for option in options(owner):
            if isinstance(option, Table):
                surely = self.homes.get(id(option)) is scope
                operations.store(option, key, value, at, surely=surely)
            elif isinstance(option, list):
                option.append(value)

    @handles("block")
    def _block(self, node: Node, scope: Scope) -> Any:
        if node.start == node.end:  # the grammar allows it, and Python does not
            raise Broken(WRONG, node.start)
        for part in node.parts():
            self.value(part, scope)

    @handles("assignment", "variable_declarator", "assignment_expression", "named_expression")
    def _assignment(self, node: Node, scope: Scope) -> Any:
        value = self.value(node.field("right", "value"), scope)
        if target := node.field("left", "name"):
            declare = node.kind != "assignment_expression"
            self.bind(target, value, scope, declare=declare)
            if scope.kind == "class":
                # An annotated attribute is a field, which the constructor may set.
                unset = [Unknown(node.start)] if node.field("type") else []
                scope.member(target.text, node.start).options += [value, *unset]
        return value

    @handles("augmented_assignment", "augmented_assignment_expression")
    def _augmented(self, node: Node, scope: Scope) -> Any:
        target, *_, source = node.parts()
        operator, at = node.field("operator"), node.start
        old, new = self.value(target, scope), self.value(source, scope)
        value = self.combine(operator.text[:-1] if operator else "", old, new, at, scope)
        self.bind(target, value, scope, declare=False)

    @handles("delete_statement", "unary_expression")
    def _delete(self, node: Node, scope: Scope) -> Any:
        for target in node.parts():
            if node.text.startswith("del"):
                self.bind(target, ABSENT, scope, declare=False)
            else:
                self.value(target, scope)
        return Unknown(node.start)

    @handles("as_pattern")
    def _alias(self, node: Node, scope: Scope) -> Any:
        source, *_, target = node.parts()
        value = self.value(source, scope)
        for part in target.parts():
            self.bind(part, value, scope)

    @handles("global_statement", "nonlocal_statement")
    def _outer(self, node: Node, scope: Scope) -> Any:
        scope.outer_names.update(part.text for part in node.parts())

    @handles("return_statement")
    def _return(self, node: Node, scope: Scope) -> Any:
        scope.returns += [self.value(part, scope) for part in node.parts()]

    @handles("if_statement", "try_statement", "case_clause", "switch_body")
    def _branches(self, node: Node, scope: Scope) -> Any:
        branches = []
        for part in node.parts():
            branches.append(Scope("branch", scope))
            self.value(part, branches[-1])
        for branch in branches:
            scope.merge(branch, node.start)

    @handles("for_statement", "for_in_statement", "while_statement", "do_statement")
    def _loop(self, node: Node, scope: Scope) -> Any:
        sent = len(self.sent)
        self._lap(node, scope)
        # What one lap sets after its request goes out with the next.
        if len(self.sent) > sent and not self._repeating:
            self._repeating = True
            self._lap(node, scope)
            self._repeating = False

    def _lap(self, node: Node, scope: Scope) -> Any:
        target, at = node.field("left"), node.start
        if target is None:
            return self._branches(node, scope)
        source = self.value(node.field("right"), scope)
        # A loop over a list that is known to hold something surely runs.
        inner = scope if isinstance(source, list) and source else Scope("branch", scope)
        self.bind(target, either(at, operations.items(source, at)), inner)
        self.value(node.field("body"), inner)
        self.value(node.field("alternative"), inner)
        if inner is not scope:
            scope.merge(inner, at)
        return None

    @handles("list_comprehension", "generator_expression")
    def _comprehension(self, node: Node, scope: Scope) -> Any:
        inner, at = Scope("branch", scope), node.start
        body, *clauses = node.parts()
        for clause in clauses:
            if target := clause.field("left"):
                source = self.value(clause.field("right"), inner)
                self.bind(target, either(at, operations.items(source, at)), inner)
            else:
                self.value(clause, inner)
        return options(self.value(body, inner))

    @handles(
        "function_definition",
        "function_declaration",
        "generator_function_declaration",
        "function_expression",
        "generator_function",
        "method_definition",
        "arrow_function",
        "lambda",
    )
    def _function(self, node: Node, scope: Scope) -> Any:
        function = Function(node, scope)
        self.functions.append(function)
        if name := node.field("name"):
            if scope.kind == "class":
                scope.member(name.text, node.start).options.append(function)
            elif node.kind != "method_definition":
                scope.names[name.text] = function
        return function

    @handles("class_definition", "class_declaration", "class", "enum_declaration")
    def _class(self, node: Node, scope: Scope) -> Any:
        inner, table = Scope("class", scope), Table(node.start)
        self.value(node.field("body"), inner)
        for key, value in inner.names.items():
            table.put(key, value, Spot(table.at))
        if name := node.field("name"):
            scope.names[name.text] = table
        return table

    @handles("public_field_definition", "field_definition", "enum_assignment")
    def _field(self, node: Node, scope: Scope) -> Any:
        if (name := node.field("name", "property")) and (written := node.field("value")):
            value = scope.names[name.text] = self.value(written, scope)
            scope.member(name.text, node.start).options.append(value)
