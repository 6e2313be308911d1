"""YAML, built from the parser's events: nothing is constructed from a tag, and depth is bounded."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from secondchair.lint.values import Broken, Spot, Table, Unknown
from secondchair.wire.codec import MAX_DEPTH

_STANDARD = "tag:yaml.org,2002:"
_TYPED = {_STANDARD + name for name in ("null", "bool", "int", "float", "binary")}
# What a deployment tool or a shell fills in later.
_PLACEHOLDER = re.compile(r"[\w.:/-]*(\$\{.*\}|\{\{.*\}\})[\w.:/-]*|\$[A-Z_]+")
# Aliases of aliases let a few lines stand for more values than there is time to visit.
_ALIASED_VALUES = 200_000


def parse(text: str) -> list[Any]:
    """Every document in the text."""
    events = yaml.parse(text, yaml.CSafeLoader)
    builder = _Builder(events, _ALIASED_VALUES + len(text))
    try:
        return [
            builder.value(next(events), 0)
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
    except yaml.MarkedYAMLError as error:
        at = error.problem_mark.index if error.problem_mark else 0
        raise Broken(f"This is not valid YAML: {error.problem}. Correct it there.", at) from None
    except yaml.reader.ReaderError as error:
        at = len(text.encode()[: error.position].decode(errors="replace"))
        raise Broken(f"This is not valid YAML: {error.reason}. Correct it there.", at) from None


class _Builder:
    def __init__(self, events: Iterator[Any], room: int) -> None:
        self._events = events
        self._room = room
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._scalars = yaml.SafeLoader("")
        self._end = 0

    def value(self, event: Any, depth: int) -> Any:
        at, self._end = event.start_mark.index, event.end_mark.index
        if depth > MAX_DEPTH:
            raise Broken(f"This is nested more than {MAX_DEPTH} levels deep. Flatten it.", at)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise Broken("This alias has no anchor before it. Define the anchor first.", at)
            value, size = self._anchors[event.anchor]
            self._room -= size
            if self._room < 0:
                raise Broken("Aliases make this file too large to check. Exclude it.", at)
            return value
        room, self._room = self._room, self._room - 1
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, depth + 1) for item in self._children()]
        else:
            value = self._mapping(event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, room - self._room
        return value

    def _children(self) -> Iterator[Any]:
        for event in self._events:
            self._end = event.end_mark.index
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield event

    def _scalar(self, event: Any) -> Any:
        tag = event.tag or self._scalars.resolve(yaml.ScalarNode, event.value, event.implicit)
        if tag in _TYPED:
            try:
                construct = self._scalars.yaml_constructors[tag]
                return construct(self._scalars, yaml.ScalarNode(tag, event.value))
            except ValueError, LookupError:
                return event.value
        if not tag.startswith(_STANDARD) or _PLACEHOLDER.fullmatch(event.value[:200]):
            return Unknown(event.start_mark.index)
        return event.value

    def _mapping(self, start: Any, depth: int) -> Table:
        table, merged = Table(start.start_mark.index), []
        for event in self._children():
            key, first = self.value(event, depth), next(self._events)
            value = self.value(first, depth)
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
            elif isinstance(key, str):
                at = event.start_mark.index, first.start_mark.index
                table.put(key, value, Spot(*at, self._end, comma=bool(start.flow_style)))
        for base in merged:
            if isinstance(base, Unknown):
                table.rest = base
            elif isinstance(base, Table):
                for key in base.keys() - table.keys():
                    table.put(key, base[key], base.spots[key])
        return table
