"""What the two languages do with objects, lists and strings, on values that may be unknown."""

from itertools import product
from typing import Any

from secondchair.lint.values import ABSENT, Either, Spot, Table, Unknown, either, options

# Only names are ever joined to any purpose. The bounds keep `s += s` in a loop of lines harmless.
_LONGEST_NAME = 200
_MOST_JOINS = 64
_LONGEST_TRAIL = 6


def items(value: Any, at: int) -> list[Any]:
    """Each item of each list that `value` may be, once."""
    found: list[Any] = []
    for option in options(value):
        if isinstance(option, list):
            found += option
        elif option and option is not ABSENT:
            found.append(option if isinstance(option, Unknown) else Unknown(at))
    return distinct(found)


def distinct(values: list[Any]) -> list[Any]:
    return list({id(value): value for value in values}.values())


def member(value: Any, key: Any, at: int) -> Any:
    found: list[Any] = []
    for option in options(value):
        if isinstance(option, list) and not isinstance(key, str):
            known = isinstance(key, int) and key < len(option)
            found += [option[key]] if known else option
        elif isinstance(option, Table) and not isinstance(key, str):
            found += [*option.values(), *([option.rest] if option.rest else [])]
        elif isinstance(option, Table) and key in option:
            found.append(option[key])
        elif isinstance(option, str) and key == "value":
            found.append(option)  # of an enum
        elif isinstance(option, Unknown) and isinstance(key, str):
            found.append(Unknown(at, "", (*option.trail, (option.maker, key))[-_LONGEST_TRAIL:]))
        elif option is not None and option is not ABSENT:
            found.append(Unknown(at))
    return either(at, distinct(found))


def spread(table: Table, value: Any, at: int) -> None:
    """`{**table, **value}`, in place."""
    sources = options(value)
    tables = [source for source in sources if isinstance(source, Table)]
    unknown = next((each for each in sources if isinstance(each, Unknown)), None)
    if unknown := unknown or next((each.rest for each in tables if each.rest), None):
        table.rest = unknown
        # The type stays, since it is what shows that the doubt is about a tool.
        for key in table.keys() - {"type"}:
            table[key] = Either(at, table[key], unknown)
    for key, spot in {key: each.spots[key] for each in tables for key in each}.items():
        old = table.get(key, ABSENT)
        new = [each.get(key, old) if isinstance(each, Table) else old for each in sources]
        table.put(key, either(at, new), spot)


def store(table: Table, key: Any, value: Any, at: int, *, surely: bool) -> None:
    """`table[key] = value`."""
    if not isinstance(key, str):
        spread(table, Unknown(at), at)
    else:
        table.put(key, value if surely else Either(at, table.get(key, ABSENT), value), Spot(at))


def join(left: Any, right: Any, at: int) -> Any:
    """`left + right`, for two lists or two strings."""
    lefts, rights = options(left), options(right)
    if any(isinstance(option, list) for option in lefts + rights):
        return distinct(items(left, at) + items(right, at))
    if len(lefts) * len(rights) > _MOST_JOINS:
        return Unknown(at)
    return either(at, [_join_text(*pair, at) for pair in product(lefts, rights)])


def _join_text(left: Any, right: Any, at: int) -> Any:
    if isinstance(left, str | int) and isinstance(right, str | int):
        text = f"{left}{right}"
        if len(text) <= _LONGEST_NAME:
            return text
    return Unknown(at)
