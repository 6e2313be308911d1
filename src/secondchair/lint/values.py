"""JSON values that remember where they were written, and the parts that no parser can know.

A place is a count of characters from the start of the text.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

Path = tuple[str | int, ...]


class Broken(Exception):
    """A file that cannot be read. The message gives the cause and the fix."""

    def __init__(self, message: str, at: int = 0) -> None:
        super().__init__(message)
        self.at = at


class Spot(Struct, frozen=True, gc=False):
    """Where a member stands. Without `end` it was not written as `key: value`."""

    start: int
    value: int = 0
    end: int = 0
    comma: bool = True
    """Whether a comma, and not a new line, separates it from the next member."""
    factory: bool = False
    """For a type that a function's name gives: `value` is then just inside its `(` or `({`."""


class Unknown(Struct, frozen=True, gc=False):
    """Decided only when the program runs."""

    at: int
    maker: str = ""
    """The function or class that was called to make it."""
    trail: tuple[tuple[str, str], ...] = ()
    """The last few members that were read to reach it: the maker of each one's owner, its name."""


class Absent:
    """One of the options for a member that is set on some paths only."""


ABSENT = Absent()


class Either:
    """Whichever of several values the program reaches. Later assignments may add options."""

    __slots__ = ("at", "options")

    def __init__(self, at: int, *options: Any) -> None:
        self.at = at
        self.options = list(options)


class Table(dict[str, Any]):
    """An object, a mapping or the keywords of a call."""

    __slots__ = ("at", "rest", "spots")

    def __init__(self, at: int) -> None:
        self.at = at
        self.spots: dict[str, Spot] = {}
        self.rest: Unknown | None = None
        """A spread that may hold any of the keys that are missing."""

    def put(self, key: str, value: Any, spot: Spot) -> None:
        self[key] = value
        self.spots[key] = spot

    def copy(self) -> Table:
        copy = Table(self.at)
        copy.update(self)
        copy.spots, copy.rest = dict(self.spots), self.rest
        return copy


def options(value: Any) -> list[Any]:
    """Everything that `value` may turn out to be."""
    if not isinstance(value, Either):
        return [value]
    found, seen, pending = [], set(), [value]
    while pending:
        value = pending.pop()
        if not isinstance(value, Either):
            found.append(value)
        elif value not in seen:
            seen.add(value)
            pending += reversed(value.options or [Unknown(value.at)])
    return found


def either(at: int, choices: Sequence[Any]) -> Any:
    return choices[0] if len(choices) == 1 else Either(at, *choices)


def follow(value: Any, path: Path, at: int = 0) -> Spot:
    """The member at `path`, or else the nearest thing around it whose place is known."""
    spot = Spot(getattr(value, "at", at))
    for step in path:
        if isinstance(value, Table) and isinstance(step, int):
            value = list(value.values())  # tools that are kept by name
        if isinstance(value, Table) and step in value.spots:
            spot, value = value.spots[str(step)], value.get(str(step))
        elif isinstance(value, dict) and step in value:
            spot, value = Spot(spot.start), value[step]
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
            spot = Spot(getattr(value, "at", spot.start))
        else:
            return Spot(spot.start)
    return spot
