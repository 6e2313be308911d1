"""`next` for a generator expression, which the interpreter makes into a list."""

from typing import Any


def next(iterator: Any, *default: Any) -> Any:
    if isinstance(iterator, list) and iterator:
        return iterator.pop(0)
    for item in iterator:
        return item
    if default:
        return default[0]
    raise StopIteration
