"""The client's side: writing a request, making a call, reading the reply."""

import json
import re

from anthropic.types.beta import BetaMessage

EXECUTOR = "claude-sonnet-4-6"
ADVISOR = "claude-opus-4-8"
SEALED_ADVISOR = "claude-opus-5"
ADVISOR_BETA = "advisor-tool-2026-03-01"

_LETTERS = {
    "message_start": "M",
    "content_block_start": "[",
    "content_block_delta": ".",
    "content_block_stop": "]",
    "message_delta": "D",
    "message_stop": "S",
}
_DELTAS = {
    "text": {"text_delta", "citations_delta"},
    "thinking": {"thinking_delta", "signature_delta"},
    "compaction": {"compaction_delta"},
    **{kind: {"input_json_delta"} for kind in ("tool_use", "server_tool_use", "mcp_tool_use")},
}


def ask(client, messages="Hello.", *, stream=False, events=None, **params):
    """One call through the SDK; the final message. `messages` may be the user's text alone.

    `model` and `max_tokens` have defaults, and so has `betas` where the advisor appears. A list
    given as `events` receives the events of a streamed call, as dicts.
    """
    if isinstance(messages, str):
        messages = [user(messages)]
    params = {"model": EXECUTOR, "max_tokens": 1024, "messages": messages, **params}
    if re.search("advisor_20260301|advisor_tool_result", repr(params)):
        params.setdefault("betas", [ADVISOR_BETA])
    if not stream:
        return client.beta.messages.create(**params)
    events = [] if events is None else events
    with client.beta.messages.stream(**params) as reply:
        for event in reply:
            if event.type in _LETTERS:
                events.append(event.to_dict(mode="json", warnings=False))
        check_grammar(events)
        final = reply.get_final_message().to_dict(warnings=False)
    for block in final["content"]:
        block.pop("parsed_output", None)
    return BetaMessage.model_validate(final)


def check_grammar(events):
    """One message, of blocks that count up from 0, never overlap and get only their own deltas."""
    letters = "".join(_LETTERS.get(event["type"], "") for event in events)
    assert re.fullmatch(r"M(\[\.*])*DS", letters), f"events out of order: {letters}"
    index, kind = -1, None
    for event in events:
        if event["type"] == "content_block_start":
            index, kind = index + 1, event["content_block"]["type"]
        elif event["type"] == "content_block_delta":
            delta = event["delta"]["type"]
            assert delta in _DELTAS.get(kind, ()), f"{delta} in a {kind} block"
        if event["type"].startswith("content_block"):
            assert event["index"] == index, f"block {index} is numbered {event['index']}"


def read_sse(text):
    """The events of a whole streamed body, pings and errors too."""
    events = []
    for frame in filter(None, text.split("\n\n")):
        name, data = re.fullmatch(r"event: (\w+)\ndata: (.*)", frame).groups()
        events.append(json.loads(data))
        assert events[-1]["type"] == name
    return events


def user(*content):
    return {"role": "user", "content": _blocks(content)}


def assistant(*content):
    """From texts and blocks, or from a message, as a client would send it back."""
    if content and hasattr(content[0], "stop_reason"):
        content = dump(content[0])["content"]
    return {"role": "assistant", "content": _blocks(content)}


def _blocks(content):
    return [{"type": "text", "text": each} if isinstance(each, str) else each for each in content]


def result(call, content="Done.", **fields):
    """The `tool_result` for a call, which is a block or an id."""
    call_id = call if isinstance(call, str) else call["id"] if isinstance(call, dict) else call.id
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}


def advisor_tool(model=ADVISOR, **fields):
    return {"type": "advisor_20260301", "name": "advisor", "model": model, **fields}


def client_tool(name="lookup", **fields):
    schema = {"type": "object", "properties": {"key": {"type": "string"}}}
    return {"name": name, "description": f"The {name} tool.", "input_schema": schema, **fields}


def dump(value):
    """An SDK value as JSON, without its null fields."""
    return value.to_dict(mode="json", exclude_none=True, warnings=False)


def types(message):
    return [block.type for block in message.content]


def text_of(message):
    return "".join(block.text for block in message.content if block.type == "text")
