"""Everywhere that a request can use a feature, by default or outright."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from secondchair.catalog import Catalog, Feature, family
from secondchair.policy.finding import JsonPath
from secondchair.registry import SERVER_TOOLS
from secondchair.wire.blocks import RESULT_TYPES, is_ours
from secondchair.wire.codec import Json, convert
from secondchair.wire.request import Located
from secondchair.wire.shapes import Typed

DIRECT = ["direct"]
CODE_CALLER = "code_execution_20260120"

# Servers differ in how they read dot segments, empty ones, `;` and a second layer of escapes, so
# the route that we judged might not be the one that answers.
_PLAIN_PATH = re.compile(r"(/(?!\.+(/|$))[\w.:@~+=,\[\]-]+)+", re.ASCII)


class Use(Struct, frozen=True, gc=False):
    path: JsonPath
    name: str
    """The field, type or endpoint that gave it away."""
    feature: Feature | None
    unknown: str = ""
    """Without a feature: `tool`, `field` or `endpoint`."""


class Earlier(Struct, frozen=True, gc=False):
    """The server tools that have blocks in a history, by who made the blocks."""

    ran_here: frozenset[str] = frozenset()
    ran_natively: frozenset[str] = frozenset()

    def has(self, tool: str) -> bool:
        return tool in self.ran_here or tool in self.ran_natively


class _Context(Struct):
    edits: list[Typed] | None = None


def callers(catalog: Catalog, tool: Json) -> list[str]:
    """Who may call a tool. A web tool newer than the catalog is taken to filter, like the last."""
    stated: list[str] | None = tool.get("allowed_callers")
    if stated is not None:
        return stated
    feature = catalog.tool_feature(tool.get("type") or "custom")
    if feature and feature.filters and tool["type"] not in feature.direct_tools:
        return [CODE_CALLER]
    return DIRECT


def is_plain(tool: Json) -> bool:
    """Whether it is the client's own tool, called directly. No rule is about those."""
    return "allowed_callers" not in tool and tool.get("type") in (None, "custom")


def special_tools(definitions: Iterable[Located]) -> list[Located]:
    return [(path, tool) for path, tool in definitions if not is_plain(tool)]


def in_tool(catalog: Catalog, path: JsonPath, tool: Json) -> Iterator[Use]:
    kind = tool.get("type") or "custom"
    feature = catalog.tool_feature(kind)
    if kind not in catalog.tool_types:
        yield Use((*path, "type"), kind, None, "tool")
    if feature:
        yield Use((*path, "type"), kind, feature)
    if callers(catalog, tool) != DIRECT:
        code = "dynamic_filtering" if feature and feature.filters else None
        field = "type" if tool.get("allowed_callers") is None else "allowed_callers"
        yield Use((*path, field), "", catalog.features[code or "programmatic_tool_calling"])


def in_field(catalog: Catalog, name: str, value: Any) -> Iterator[Use]:
    if value is None or value == [] or (name == "container" and is_our_container(value)):
        return
    yield Use((name,), name, catalog.fields.get(name), "field")
    if name == "context_management":
        for index, edit in enumerate(convert(value, _Context, (name,)).edits or ()):
            feature = catalog.context_edits.get(family(edit.type))
            yield Use((name, "edits", index), edit.type, feature, "field")
    elif name == "fallbacks" and isinstance(value, list):
        for index, fallback in enumerate(value):
            # Each may have settings of its own, in place of the request's.
            for field, setting in fallback.items() if isinstance(fallback, dict) else ():
                yield from _inside(catalog, (name, index, field), setting)
    else:
        yield from _inside(catalog, (name,), value)


def _inside(catalog: Catalog, path: JsonPath, value: object) -> Iterator[Use]:
    for inner, setting in value.items() if isinstance(value, dict) else ():
        if setting and (feature := catalog.fields.get(name := f"{path[-1]}.{inner}")):
            yield Use((*path, inner), name, feature)


def is_our_container(value: object) -> bool:
    if isinstance(value, dict):
        return is_ours(value.get("id")) and not any(v for k, v in value.items() if k != "id")
    return is_ours(value)


def in_blocks(catalog: Catalog, notable: list[Located]) -> list[Use]:
    found = []
    listed = {path for path, _ in notable}
    # Blocks that wire/ does not open, such as a fetch result or a newer type, are opened here.
    pending = notable[::-1]
    while pending:
        path, block = pending.pop()
        kind = block.get("type")
        if kind == "file" and path[-1] == "source":
            found.append(Use(path, "", catalog.features["files"]))
        elif isinstance(kind, str) and kind in catalog.blocks:
            found.append(Use(path, kind, catalog.blocks[kind]))
        for key in ("content", "source"):
            if (inner := block.get(key)) is None:
                continue
            if isinstance(inner, dict):
                pending.append(((*path, key), inner))
            elif isinstance(inner, list) and (*path, key, 0) not in listed:
                members = [((*path, key, index), each) for index, each in enumerate(inner)]
                pending += [member for member in members[::-1] if isinstance(member[1], dict)]
    return found


def tools_in_history(notable: list[Located]) -> Earlier:
    ours: set[str] = set()
    theirs: set[str] = set()
    for _, block in notable:
        if block["type"] == "server_tool_use" and block["name"] in SERVER_TOOLS:
            (ours if is_ours(block["id"]) else theirs).add(block["name"])
        elif name := RESULT_TYPES.get(block["type"]):
            (ours if is_ours(block["tool_use_id"]) else theirs).add(name)
    return Earlier(frozenset(ours), frozenset(theirs))


def plain_path(path: str) -> str | None:
    """A URL's path as the catalog would write it, if it can be read in only one way."""
    written = path.partition("?")[0]
    decoded = unquote(written)
    plain = _PLAIN_PATH.fullmatch(decoded) and decoded.count("/") == written.count("/")
    return decoded.lower() if plain else None


def in_endpoint(catalog: Catalog, endpoint: str) -> Use:
    """The most specific row. /v1/messages alone does not speak for what lies below it."""
    segments = endpoint.split("/")
    for length in range(len(segments), 2, -1):
        prefix = "/".join(segments[:length])
        feature = catalog.endpoints.get(prefix)
        if feature and (prefix == endpoint or feature.id not in ("messages", "token_counting")):
            return Use((), prefix, feature)
    known_root = "/".join(segments[:3]) in catalog.endpoints
    return Use((), endpoint if known_root else "/".join(segments[:3]), None, "endpoint")
