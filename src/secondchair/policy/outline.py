"""A request cut down to what its plan depends on.

An application sends the same few outlines again and again, so each is decided once. An outline
stays in memory, and therefore holds nothing that a user wrote: a request whose plan depends on such
a thing has none.
"""

from typing import NamedTuple

from secondchair.policy import uses
from secondchair.policy.rules import Rules
from secondchair.registry import SERVER_TOOLS
from secondchair.wire.advisor import ADVISOR_BETA
from secondchair.wire.codec import Json, decode, encode
from secondchair.wire.request import MESSAGES, Request

# Fields that `Draft` reads itself, whatever the rules say of them.
_DECISIVE_FIELDS = frozenset({"container", "fallbacks", "thread"})
_IMPERSONAL_KEYS = frozenset(
    {
        "allowed_callers",
        "cache_control",
        "caching",
        "citations",
        "max_content_tokens",
        "max_tokens",
        "max_uses",
        "model",
        "name",
        "response_inclusion",
        "type",
    }
)
_MOST_BYTES = 4096


class Outline(NamedTuple):
    model: str
    advisor_flag: bool
    tool_fields: bytes
    """As JSON: `tools`, `tool_choice` and `thinking`, if any tool is not plain."""

    def as_request(self) -> Request:
        body = {"model": self.model, **decode(self.tool_fields)}
        return Request(MESSAGES, body, None, (ADVISOR_BETA,) if self.advisor_flag else (), [])


def outline_of(rules: Rules, request: Request) -> Outline | None:
    body = request.body
    if not _DECISIVE_FIELDS.isdisjoint(body):
        return None
    if request.notable and any(path[0] != "tools" for path, _ in request.definitions()):
        return None
    tools = body.get("tools") or ()
    fields = b"{}" if all(map(uses.is_plain, tools)) else _tool_fields(body)
    # The history is judged last, since `Draft` judges it again if there is no outline.
    if not fields or rules.judge_body(request):
        return None
    return Outline(body["model"], ADVISOR_BETA in request.betas, fields)


def _tool_fields(body: Json) -> bytes | None:
    tools = []
    for tool in body["tools"]:
        if uses.is_plain(tool):
            tools.append({"name": tool["name"]} if tool.get("name") in SERVER_TOOLS else {})
        elif _IMPERSONAL_KEYS.issuperset(tool):
            tools.append(tool)
        else:
            return None
    fields: Json = {"tools": tools}
    if choice := body.get("tool_choice"):
        name = choice.get("name") if choice.get("name") in SERVER_TOOLS else None
        fields["tool_choice"] = {"type": choice["type"], "name": name}
    if thinking := body.get("thinking"):
        fields["thinking"] = {"type": thinking["type"]}
    written = encode(fields)
    return written if len(written) <= _MOST_BYTES else None
