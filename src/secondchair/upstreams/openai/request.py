"""A Messages body as a chat request. What cannot be carried is refused or reported."""

from msgspec import Struct

from secondchair.upstreams.base import Call
from secondchair.upstreams.openai.messages import Conversation, reportable
from secondchair.upstreams.openai.tools import Toolbox
from secondchair.wire.codec import Json, convert
from secondchair.wire.errors import invalid

# The servers cache prompts by themselves, so a cache marker loses nothing.
_TRANSLATED = frozenset(
    ("model", "messages", "system", "tools", "tool_choice", "max_tokens", "stream", "thinking")
) | {"output_config", "cache_control"}
_RENAMED = {"temperature": "temperature", "top_p": "top_p", "stop_sequences": "stop"}
# To go on without one of these would break a promise to the caller.
_REFUSED = frozenset({"container", "inference_geo", "mcp_servers", "thread"})

_EFFORTS = ("low", "medium", "high")
_BUDGETS = {4096: "low", 16384: "medium"}


class _Format(Struct):
    schema: Json


class _Output(Struct):
    effort: str | None = None
    format: _Format | None = None


class _Thinking(Struct):
    type: str = "adaptive"
    budget_tokens: int = 0


def chat_request(call: Call, is_openai: bool) -> tuple[Json, dict[str, str]]:
    """The request, and the tool's name for each of its functions."""
    body = call.body
    if not body["max_tokens"]:
        raise invalid(["max_tokens"], "this upstream cannot only fill its cache. Use 1 or more.")
    toolbox = Toolbox(body.get("tools") or [])
    messages = Conversation(body, toolbox, call.record, is_openai).messages
    if not messages or messages[-1]["role"] == "assistant":
        raise invalid(
            ["messages"],
            "this upstream does not support assistant message prefill. End with a user message.",
        )
    request = {
        "model": call.target.upstream_id,
        "messages": messages,
        "stream": True,
        "stream_options": {"include_usage": True},
        # OpenAI's reasoning models refuse the second name, and Ollama ignores the first.
        "max_completion_tokens" if is_openai else "max_tokens": body["max_tokens"],
        **toolbox.fields(body.get("tool_choice") or {}, is_openai),
        **_output(call),
        **_other_fields(call, is_openai),
    }
    if is_openai:
        request["store"] = False
    elif (body.get("tool_choice") or {}).get("type") == "tool" and len(toolbox.names()) > 1:
        call.record.changed("only the forced tool offered")
    return request, toolbox.names()


def _other_fields(call: Call, is_openai: bool) -> Json:
    fields: Json = {}
    for name, value in call.body.items():
        if name in _TRANSLATED or value in (None, []):
            continue
        if name in _REFUSED and (name, value) != ("inference_geo", "global"):
            raise invalid([name], "an OpenAI-compatible upstream cannot honour this. Remove it.")
        if name in _RENAMED or (name == "top_k" and not is_openai):
            fields[_RENAMED.get(name, name)] = value
        else:
            call.record.changed(f"{reportable(name)} removed")
    return fields


def _output(call: Call) -> Json:
    asked = {key: value for key, value in (call.body.get("output_config") or {}).items() if value}
    for name in asked.keys() - _Output.__struct_fields__:
        call.record.changed(f"{reportable(name)} removed")
    output = convert(asked, _Output, ["output_config"])
    fields: Json = {}
    if output.format:
        schema = {"name": "reply", "schema": output.format.schema, "strict": True}
        fields["response_format"] = {"type": "json_schema", "json_schema": schema}
    if effort := _effort(call, output.effort):
        fields["reasoning_effort"] = effort
    return fields


def _effort(call: Call, effort: str | None) -> str | None:
    thinking = convert(call.body.get("thinking") or {}, _Thinking, ["thinking"])
    if thinking.type == "disabled":
        return "none"
    for index, message in enumerate(call.body["messages"]):
        if later := message.get("output_config"):
            effort = convert(later, _Output, ["messages", index, "output_config"]).effort or effort
    if effort and effort not in _EFFORTS:  # Only these three are known to every reasoning model.
        call.record.changed("effort lowered to high")
        return "high"
    if not effort and thinking.type == "enabled":
        return next(
            (each for top, each in _BUDGETS.items() if thinking.budget_tokens < top), "high"
        )
    return effort
