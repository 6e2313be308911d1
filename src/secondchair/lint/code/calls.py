"""Calls: those that send a request, those that build a tool, and the languages' own."""

import re
from typing import Any

from secondchair.lint.code import operations, sdk
from secondchair.lint.code.expressions import ATTRIBUTES, SELF, handles
from secondchair.lint.code.scope import Scope
from secondchair.lint.code.statements import Function, Statements
from secondchair.lint.code.syntax import Node
from secondchair.lint.values import ABSENT, Either, Spot, Table, Unknown, either, options

_KEYWORDS = ("keyword_argument", "dictionary_splat")
# These call their first argument with the others.
_RELAYS = ("partial", "functools.partial", "to_thread", "asyncio.to_thread")
# These give back their last argument, or a copy of it.
_COPIES = {"cast", "list", "tuple", "sorted", "copy", "deepcopy", "freeze", "structuredClone"}
# A variable of the environment, or a setting, with a default.
_LOOKUPS = {"get", "getenv"}


class Program(Statements):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text

    @handles("call", "call_expression", "new_expression")
    def _call(self, node: Node, scope: Scope) -> Any:
        callee, listed = node.field("function", "constructor") or node, node.field("arguments")
        at = node.start
        nodes = listed.parts() if listed and listed.kind.startswith("argument") else [listed]
        if nodes and nodes[0] and callee.text in _RELAYS:
            callee, nodes = nodes[0], nodes[1:]
        named = [each for each in nodes if each and each.kind in _KEYWORDS]
        arguments = self.items([each for each in nodes if each and each not in named], scope)
        keywords = self.members(Table(at), named, scope)

        names, receiver = list[str](), callee
        while receiver.kind in ATTRIBUTES:
            receiver, *_, last = receiver.parts()
            names.insert(0, last.text)
        names.insert(0, receiver.text if receiver.kind == "identifier" else "")
        name = names[-1]

        if route := sdk.route(names):
            client = callee
            for _ in range(route.depth):
                client = client.parts()[0]
            if self._send(route, self.value(client, scope), arguments, keywords, scope):
                return Unknown(at)
        for address in options(arguments[0] if arguments else keywords.get("url")):
            if endpoint := sdk.posted_to(name, address):
                self.sent.append((endpoint, Table(at)))
        if callee.kind in ATTRIBUTES and (written := callee.parts()[0]).text not in SELF:
            owner = self.value(written, scope)
            target = operations.member(owner, name, at)
            if any(isinstance(option, Table | list) for option in options(owner)):
                result = self._method(owner, name, arguments, keywords, scope)
                if result is not None:
                    return result
        else:
            target = self.value(callee, scope)
        for aliased, maker in () if route else sdk.aliases(target):
            if self._send(aliased, Unknown(at, maker), arguments, keywords, scope):
                return Unknown(at)

        if name in _COPIES and arguments:
            return self._copy(arguments[-1], scope)
        if name in _LOOKUPS:
            return Either(at, Unknown(at), *arguments[1:2])
        if name in ("dict", "frozendict") or names == ["Object", "assign"]:
            if name == "assign" and arguments:
                for source in arguments[1:]:
                    self._method(arguments[0], "update", [source], keywords, scope)
            return self.merged([*arguments, keywords], at, scope)
        if made := sdk.make(name, self._request(arguments, keywords), arguments, self.text):
            if listed and sdk.is_factory(name):
                made[0].spots["type"] = self._opening(at, listed)
            self.keep(made[0], at, scope)
            return made[1]
        if keywords:
            # Whatever takes these may add others, and might not take one more.
            keywords.rest = keywords.rest or (Unknown(at) if "type" in keywords else None)
            self.keep(keywords, at, scope)
        if all(isinstance(option, Function) for option in options(target)):
            return either(at, [self.enter(function) for function in options(target)])
        return Unknown(at, name)

    @handles("decorated_definition")
    def _decorated(self, node: Node, scope: Scope) -> Any:
        *decorators, definition = node.parts()
        values = [self.value(decorator.parts()[0], scope) for decorator in decorators]
        self.value(definition, scope)
        if (name := definition.field("name")) and isinstance(values[0], Table):
            scope.names[name.text] = values[0]

    def _request(self, arguments: list[Any], keywords: Table) -> Table:
        """Python's keywords, or the object that JavaScript passes first."""
        if keywords or keywords.rest or not arguments:
            return keywords
        table = Table(keywords.at)
        operations.spread(table, arguments[0], table.at)
        return table

    def _send(
        self, route: sdk.Route, client: Any, arguments: list[Any], keywords: Table, scope: Scope
    ) -> bool:
        body = self._request(arguments, keywords)
        if not sdk.is_claude(route, client, body, self.text):
            return False
        items = operations.items(body.get("requests"), body.at)
        for judged_here in (*options(arguments[0] if arguments else None), *items):
            self.written.pop(id(judged_here), None)
        if "extra_body" in body:
            self.spread(body, body.pop("extra_body"), body.at)
        self.sent.append((route.endpoint, sdk.wire_body(route, body)))
        # A later change to a tool comes too late for this request.
        for tool in operations.items(body.get("tools"), body.at):
            self.homes.pop(id(tool), None)
        return True

    def _method(
        self, owner: Any, name: str, arguments: list[Any], keywords: Table, scope: Scope
    ) -> Any:
        """A method of an object or a list. None if it is not one that the languages have."""
        at, first = keywords.at, arguments[0] if arguments else ABSENT
        lists = [option for option in options(owner) if isinstance(option, list)]
        match name:
            case "append" | "push" | "unshift" | "add" | "insert" | "extend":
                added = operations.items(first, at) if name == "extend" else arguments
                added = added[1:] if name == "insert" else added
                for each in lists:
                    each[:] = operations.distinct(each + added)
            case "update":
                changes = self.merged([first, keywords], at, scope)
                del self.written[id(changes)]
                if changes.rest:
                    self.store(owner, changes.rest, changes.rest, at, scope)
                for key, value in changes.items():
                    self.store(owner, key, value, at, scope)
            case "setdefault" | "get" | "pop" if not lists:
                value = Either(at, operations.member(owner, first, at), *arguments[1:2])
                if name != "get":
                    self.store(owner, first, ABSENT if name == "pop" else arguments[-1], at, scope)
                return value
            case "copy" | "slice" | "filter":
                return self._copy(owner, scope)
            case "concat":
                return operations.join(owner, first if isinstance(first, list) else arguments, at)
            case "map" if isinstance(first, Function):
                return options(self.enter(first, either(at, operations.items(owner, at))))
            case _:
                return None
        return ABSENT

    def _copy(self, value: Any, scope: Scope) -> Any:
        if isinstance(value, Table):
            return self.merged([value], value.at, scope)
        return list(value) if isinstance(value, list) else value

    def _opening(self, at: int, listed: Node) -> Spot:
        if opening := re.match(r"\((?=\s*\))|\(\s*\{", listed.text):
            return Spot(at, listed.start + opening.end(), factory=True)
        return Spot(at)
