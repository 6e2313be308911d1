"""Everywhere that a request can use a feature or name a model, by default or outright."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from msgspec import Struct

from secondchair.catalog import Catalog, Feature, family
from secondchair.policy.finding import JsonPath
from secondchair.wire.blocks import ADVISOR, RESULT_TYPES, is_ours
from secondchair.wire.codec import Json, convert
from secondchair.wire.request import Located
from secondchair.wire.shapes import Name, Typed

DIRECT = ["direct"]
CODE_CALLER = "code_execution_20260120"

# Servers differ in how they read dot segments, empty ones, `;` and a second layer of escapes, so
# the route that we judged might not be the one that answers.
_PLAIN_PATH = re.compile(r"(/(?!\.+(/|$))[\w.:@~+=,\[\]-]+)+", re.ASCII)

Named = tuple[JsonPath, str]


class Use(Struct, frozen=True, gc=False):
    path: JsonPath
    name: str
    """The field, type or endpoint that gave it away."""
    feature: Feature | None
    unknown: str = ""
    """Without a feature: `tool`, `field` or `endpoint`."""


class _Context(Struct):
    edits: list[Typed] | None = None


class _Fallback(Struct):
    model: Name


def callers(catalog: Catalog, tool: Json) -> list[str]:
    """Who may call a tool. A web tool newer than the catalog is taken to filter, like the last."""
    stated: list[str] | None = tool.get("allowed_callers")
    if stated is not None:
        return stated
    feature = catalog.tool_feature(tool.get("type") or "custom")
    if feature and feature.direct_tools and tool["type"] not in feature.direct_tools:
        return [CODE_CALLER]
    return DIRECT


def special_tools(definitions: Iterable[Located]) -> list[Located]:
    """All but the client's plain tools, which no rule is about."""
    return [
        (path, tool)
        for path, tool in definitions
        if "allowed_callers" in tool or tool.get("type") not in (None, "custom")
    ]


def in_tool(catalog: Catalog, path: JsonPath, tool: Json) -> Iterator[Use]:
    kind = tool.get("type") or "custom"
    feature = catalog.tool_feature(kind)
    if kind not in catalog.tool_types:
        yield Use((*path, "type"), kind, None, "tool")
    if feature:
        yield Use((*path, "type"), kind, feature)
    if callers(catalog, tool) != DIRECT:
        code = "dynamic_filtering" if feature and feature.direct_tools else None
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
    elif isinstance(value, dict):
        for inner, setting in value.items():
            if setting and (feature := catalog.fields.get(f"{name}.{inner}")):
                yield Use((name, inner), f"{name}.{inner}", feature)


def is_our_container(value: object) -> bool:
    if isinstance(value, dict):
        return is_ours(value.get("id")) and not any(v for k, v in value.items() if k != "id")
    return is_ours(value)


def in_blocks(catalog: Catalog, notable: list[Located]) -> Iterator[Use]:
    # Blocks that wire/ does not open, such as a fetch result or a newer type, are opened here.
    listed = {path for path, _ in notable}
    for path, block in notable:
        yield from _in_block(catalog, path, block, listed)


def _in_block(
    catalog: Catalog, path: JsonPath, block: Json, listed: set[JsonPath]
) -> Iterator[Use]:
    kind = block.get("type")
    if kind == "file" and path[-1] == "source":
        yield Use(path, "", catalog.features["files"])
    elif isinstance(kind, str) and kind in catalog.blocks:
        yield Use(path, kind, catalog.blocks[kind])
    for key in ("source", "content"):
        inner = block.get(key)
        if isinstance(inner, dict):
            yield from _in_block(catalog, (*path, key), inner, listed)
        elif isinstance(inner, list) and (*path, key, 0) not in listed:
            for index, each in enumerate(inner):
                if isinstance(each, dict):
                    yield from _in_block(catalog, (*path, key, index), each, listed)


def tools_in_history(notable: list[Located]) -> tuple[set[str], set[str]]:
    """The server tools whose blocks a gateway made, and those whose blocks a platform made."""
    ours: set[str] = set()
    theirs: set[str] = set()
    for _, block in notable:
        if block["type"] == "server_tool_use":
            (ours if is_ours(block["id"]) else theirs).add(block["name"])
        elif name := RESULT_TYPES.get(block["type"]):
            (ours if is_ours(block["tool_use_id"]) else theirs).add(name)
    return ours, theirs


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


def fallback_models(body: Json) -> list[Named]:
    """With `"default"`, the server chooses, and the name is empty."""
    fallbacks = body.get("fallbacks")
    if fallbacks == "default":
        return [(("fallbacks",), "")]
    entries = convert(fallbacks, list[_Fallback], ("fallbacks",)) if fallbacks else ()
    return [(("fallbacks", index, "model"), each.model) for index, each in enumerate(entries)]


def advisor_models(tools: Iterable[Located]) -> list[Named]:
    return [
        ((*path, "model"), convert(tool["model"], Name, (*path, "model")))
        for path, tool in tools
        if family(tool.get("type") or "") == ADVISOR and "model" in tool
    ]


class _AgentModel(Struct):
    id: Name


class _Member(Struct):
    type: str = ""
    model: str | _AgentModel | None = None


class _Multiagent(Struct):
    agents: list[str | _Member] | None = None
    advisor: _Member | None = None


class _Agent(Struct):
    model: str | _AgentModel | None = None
    multiagent: _Multiagent | None = None


def agent_models(definition: Json) -> tuple[list[Named], list[Named]]:
    """An agent's executor and its advisors, in either form of `multiagent`."""
    at: JsonPath = ()
    if isinstance(definition.get("agent"), dict):  # A session that overrides its agent's.
        at, definition = ("agent",), definition["agent"]
    agent = convert(definition, _Agent, at)
    team = agent.multiagent or _Multiagent()
    advisors = _named((*at, "multiagent", "advisor", "model"), (team.advisor or _Member()).model)
    for index, member in enumerate(team.agents or ()):
        if isinstance(member, _Member) and member.type == ADVISOR:
            advisors += _named((*at, "multiagent", "agents", index, "model"), member.model)
    return _named((*at, "model"), agent.model), advisors


def _named(path: JsonPath, model: str | _AgentModel | None) -> list[Named]:
    if isinstance(model, _AgentModel):
        return [((*path, "id"), model.id)]
    return [(path, model)] if model else []
