"""The parts of a request that the gateway reads, with their types.

These only check. What travels is the client's own JSON, unknown fields included.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from secondchair.wire.blocks import CLIENT_CALL_ID, RESULT_TYPES

Name = Annotated[str, Meta(min_length=1)]
Positive = Annotated[int, Meta(ge=1)]
Object = dict[str, Any]


class Typed(Struct, gc=False):
    type: str


class Text(Struct, gc=False):
    type: Literal["text"]
    text: str
    citations: list[Typed] | None = None


class Thinking(Struct):
    thinking: str
    signature: str | None = None


class Call(Struct):
    id: str
    name: str
    input: Object
    caller: Typed | None = None


class Result(Struct):
    tool_use_id: str
    content: str | list[Any] | None = None


class ServerResult(Struct):
    tool_use_id: str
    content: list[Typed] | Typed
    caller: Typed | None = None


class Source(Struct):
    type: str
    data: str = ""
    url: str = ""
    media_type: str = ""
    content: str | list[Any] | None = None


class Media(Struct):
    source: Source
    title: str | None = None
    context: str | None = None


class SearchResult(Struct):
    source: str
    title: str
    content: list[Text]


class Tool(Struct, gc=False):
    type: str | None = None
    name: str | None = None
    description: str | None = None
    allowed_callers: list[str] | None = None


class ChangedTool(Struct):
    type: str
    name: str | None = None
    definition: Tool | None = None


class ToolChange(Struct):
    tool: ChangedTool


class Compaction(Struct):
    content: str | None = None
    tool_changes: list[Any] | None = None


BLOCKS: dict[str, type[Struct]] = {
    "text": Text,
    "thinking": Thinking,
    "tool_use": Call,
    "server_tool_use": Call,
    "tool_result": Result,
    "image": Media,
    "document": Media,
    "search_result": SearchResult,
    "tool_addition": ToolChange,
    "tool_removal": ToolChange,
    "compaction": Compaction,
    **dict.fromkeys(RESULT_TYPES, ServerResult),
}


class Message(Struct):
    role: Literal["user", "assistant", "system"]
    content: str | list[Any]


class Setting(Struct, forbid_unknown_fields=True):
    """The one message that needs no content, such as a change of effort."""

    role: Literal["system"]
    output_config: Object
    clear_at: str | None = None


class _Container(Struct):
    id: str


class _Usage(Struct):
    iterations: list[Object] | None = None
    server_tool_use: dict[str, int] | None = None


class Report(Struct):
    """What the engine reads of an upstream's message, at its start and at its end."""

    usage: _Usage
    container: _Container | None = None


class ToolChoice(Struct):
    type: str
    name: str | None = None


class Head(Struct, gc=False):
    """A body that can be counted."""

    model: Annotated[str, Meta(min_length=1, max_length=2048)]
    messages: Annotated[list[Any], Meta(min_length=1)]
    stream: bool | None = None
    system: str | list[Text] | None = None
    tools: list[Tool] | None = None
    tool_choice: ToolChoice | None = None
    thinking: Typed | None = None
    output_config: Object | None = None
    metadata: Object | None = None
    stop_sequences: list[str] | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None


class CreateHead(Head, kw_only=True, gc=False):
    """A body that can be answered. A `max_tokens` of 0 only fills the prompt cache."""

    max_tokens: Annotated[int, Meta(ge=0)]


# Routine blocks are those that every platform takes as they are and that can hide no feature.
# Most messages hold nothing else, and one pass in C proves it.
ROUTINE_BLOCKS = frozenset({"text", "thinking", "tool_use", "tool_result", "tool_reference"})


class _RoutineText(Struct, tag="text", gc=False):
    text: str
    citations: None = None


class _RoutineThinking(Struct, tag="thinking", gc=False):
    thinking: str
    signature: Name


class _AnyObject(Struct, gc=False):
    """Unlike a dict, it is not copied."""


class _Direct(Struct, gc=False):
    type: Literal["direct"]


class _RoutineCall(Struct, tag="tool_use", gc=False):
    id: Annotated[str, Meta(pattern=CLIENT_CALL_ID)]
    name: str
    input: _AnyObject
    caller: _Direct | None = None


class _RoutineReference(Struct, tag="tool_reference", gc=False):
    pass


class _RoutineResult(Struct, tag="tool_result", gc=False):
    tool_use_id: str
    content: str | list[_RoutineText | _RoutineReference] | None = None


class RoutineMessage(Struct, gc=False):
    role: Literal["user", "assistant", "system"]
    content: str | list[_RoutineText | _RoutineThinking | _RoutineCall | _RoutineResult]
