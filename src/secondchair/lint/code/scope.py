"""What each name may hold at a point in a program."""

from typing import Any, Literal

from secondchair.lint.values import Either, Unknown

Kind = Literal["function", "class", "branch"]


class Scope:
    """A module or function, a class body, or a branch that may not be taken."""

    def __init__(self, kind: Kind, parent: Scope | None = None) -> None:
        self.kind = kind
        self.parent = parent
        self.names: dict[str, Any] = {}
        self.outer_names: set[str] = parent.outer_names if parent and kind == "branch" else set()
        """Those declared `global` or `nonlocal`."""
        self.returns: list[Any] = parent.returns if parent and kind == "branch" else []
        self.members: dict[str, Either] = parent.members if parent and kind != "class" else {}
        """What `self` or `this` holds, across the methods of the class."""

    def read(self, name: str, at: int) -> Any:
        holder, outer = self._holder(name)
        if holder is None:
            return Unknown(at)
        return holder._shared(name, at) if outer else holder.names[name]

    def assign(self, name: str, value: Any, at: int) -> None:
        """Set a name that an enclosing function may own. Nobody knows when this one runs."""
        holder, outer = self._holder(name)
        if holder and outer:
            holder._shared(name, at).options.append(value)
        else:
            self.names[name] = value

    def member(self, name: str, at: int) -> Either:
        return self.members.setdefault(name, Either(at))

    def merge(self, branch: Scope, at: int) -> None:
        for name, value in branch.names.items():
            holder, outer = self._holder(name)
            known = holder and not outer
            self.names[name] = Either(at, self.read(name, at), value) if known else value

    def _holder(self, name: str) -> tuple[Scope | None, bool]:
        """The scope that has the name, and whether it lies outside this function."""
        scope: Scope | None = self
        outer = False
        while scope and (name not in scope.names or (outer and scope.kind == "class")):
            outer = outer or scope.kind == "function"
            scope = scope.parent
        return scope, outer

    def _shared(self, name: str, at: int) -> Either:
        value = self.names[name]
        if not isinstance(value, Either):
            value = self.names[name] = Either(at, value)
        return value
