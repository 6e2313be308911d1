"""Finding, anywhere in a document, the requests, agents, tools and replies that are Claude's.

Other vendors' requests look much the same, and a chat export has a model and messages too. So an
object is held to the whole policy only if it is plainly a request; of anything less, only the
fields that the catalog knows are judged.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal
from urllib.parse import urlsplit

from msgspec import Struct

from secondchair.lint.data.bodies import read_body
from secondchair.lint.values import Path, Unknown
from secondchair.policy.checks import AGENTS, BATCHES, Policy
from secondchair.registry import SERVER_TOOLS
from secondchair.wire.codec import Json
from secondchair.wire.request import MESSAGES

_DATED = re.compile(r"[a-z0-9_]+_20\d{6}")
_EVENTS = ("message_start", "content_block_start", "message_delta")
_OPENAI_FIELDS = {"response_format", "max_completion_tokens", "stream_options", "functions"}
_CLAUDE_FIELDS = {"anthropic_version", "mcp_servers", "container", "context_management", "thread"}
# Beside `model`, these tell a call or its settings from a price list or a usage report.
_SETTINGS = {"messages", "max_tokens", "maxTokens", "tools", "system", "prompt", "temperature"}
_SETTINGS |= {"thinking", "instructions", "system_prompt", "anthropic_version", "body"}


class Subject(Struct, frozen=True, gc=False):
    kind: Literal["request", "item", "tool", "block", "model", "reply", "unreadable"]
    """An item is one request of a batch, saved by itself."""
    path: Path
    value: Any
    endpoint: str = MESSAGES
    whole: bool = True
    """Whether all its fields go to the API, so that one we do not know is a finding."""
    sure: bool = True
    """Whether it is known to be Claude's, so that what cannot be resolved is worth a word."""
    recorded: bool = False
    """A record of what was sent must not be fixed."""


class Finder:
    def __init__(self, policy: Policy) -> None:
        self._catalog = policy.catalog

    def within(self, document: Any) -> Iterator[Subject]:
        pending: list[tuple[Path, Any, bool]] = [((), document, False)]
        while pending:
            path, value, recorded = pending.pop()
            if isinstance(value, str | bytes):
                value, recorded = read_body(value), True
            if not isinstance(value, dict | list):
                continue
            if _is_reply(value):
                yield Subject("reply", path, value)
                continue
            if isinstance(value, dict):
                recorded = recorded or "response" in value
                yield from _exchange(path, value)
                if subject := self.recognise(value, path, recorded=recorded):
                    yield subject
                    if subject.kind != "model":
                        continue
            members = value.items() if isinstance(value, dict) else enumerate(value)
            pending += reversed([((*path, key), each, recorded) for key, each in members])

    def recognise(
        self, value: Json, path: Path = (), *, recorded: bool = False, code: bool = False
    ) -> Subject | None:
        """In code, the keywords of any function can look like a request, so none is whole."""
        if self._is_tool(value):
            return Subject("tool", path, value, recorded=recorded)
        if code and self._names_stored_file(value):
            return Subject("block", path, value)
        if _is_item(value):
            return Subject("item", path, value, BATCHES, recorded=recorded)
        if isinstance(items := value.get("requests"), list) and any(map(_is_item, items)):
            return Subject("request", path, value, BATCHES, recorded=recorded)
        model, tools = value.get("model"), _objects(value.get("tools"))
        types = {kind for tool in tools if isinstance(kind := tool.get("type"), str)}
        if model and ("multiagent" in value or any(t.startswith("agent_toolset_") for t in types)):
            return Subject("request", path, value, AGENTS, recorded=recorded)
        claude = self._names_claude(model)
        if _SETTINGS.isdisjoint(value) or not (model or value.keys() & {"modelId", "messages"}):
            return None
        if _CLAUDE_FIELDS.isdisjoint(value) and ("function" in types or _speaks_openai(value)):
            return Subject("model", (*path, "model"), model) if claude else None
        if self._names_claude(value.get("modelId")):
            return Subject("model", (*path, "modelId"), value["modelId"])
        sure = claude or "anthropic_version" in value or any(map(self._is_tool, tools))
        complete = "messages" in value and "max_tokens" in value
        if not (sure or complete):
            return None
        whole = sure and complete and not code
        return Subject("request", path, value, whole=whole, sure=sure, recorded=recorded)

    def _is_tool(self, value: Json) -> bool:
        kind = value.get("type")
        if isinstance(kind, Unknown):
            name = value.get("name")
            return isinstance(name, str) and name in SERVER_TOOLS and "input" not in value
        if kind is None:
            return "allowed_callers" in value and "input_schema" in value
        if not isinstance(kind, str) or "tool_id" in value:  # a block's `caller` has a tool's type
            return False
        if kind == "custom":
            return "allowed_callers" in value
        known = kind in self._catalog.tool_types or _DATED.fullmatch(kind)
        return bool(known and self._catalog.tool_feature(kind))

    def _names_stored_file(self, value: Json) -> bool:
        """Code can put a block in a conversation by ways that cannot be followed."""
        kind, source = value.get("type"), value.get("source")
        if kind in ("image", "document") and isinstance(source, dict):
            return source.get("type") == "file" and "file_id" in source
        return isinstance(kind, str) and kind in self._catalog.blocks and "file_id" in value

    def _names_claude(self, model: object) -> bool:
        return isinstance(model, str) and ("claude" in model or bool(self._catalog.find(model)))


def _objects(value: object) -> list[Json]:
    """The Vercel AI SDK keeps its tools by name."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [item for item in items if isinstance(item, dict)]


def _is_item(value: object) -> bool:
    return isinstance(value, dict) and "custom_id" in value and "params" in value


def _speaks_openai(value: Json) -> bool:
    roles = [message.get("role") for message in _objects(value.get("messages"))]
    foreign = roles[:1] == ["system"] or "tool" in roles or "developer" in roles
    return foreign or not _OPENAI_FIELDS.isdisjoint(value)


def _is_reply(value: Any) -> bool:
    """A message, one event of a stream, or a stream."""
    if isinstance(value, list):
        first = value[0] if value else None
        return isinstance(first, dict) and first.get("type") == "message_start"
    kind = value.get("type")
    return kind in _EVENTS or (kind == "message" and isinstance(value.get("content"), list))


def _exchange(path: Path, value: Json) -> Iterator[Subject]:
    """Of a recorded HTTP exchange: its endpoint, and a reply whose body cannot be read."""
    request, response = value.get("request"), value.get("response")
    if not isinstance(request, dict):
        return
    key = "uri" if "uri" in request else "url"
    try:
        address = urlsplit(str(request.get(key)))
    except ValueError:
        return
    if address.path == MESSAGES:
        body = response.get("body") if isinstance(response, dict) else None
        body = body.get("string") if isinstance(body, dict) else body
        if isinstance(body, bytes) and body and read_body(body) is None:
            yield Subject("unreadable", (*path, "response", "body"), None)
    elif address.hostname == "api.anthropic.com":
        yield Subject("request", (*path, "request", key), None, address.path)
