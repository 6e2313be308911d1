"""Streams from servers that imitate the Claude API, in a turn that runs here."""

import anthropic
import pytest

from tests.harness import EXECUTOR, Reply, advisor_tool, client_tool, dump, types


@pytest.fixture
def gateway(gateways, fake_anthropic):
    fake_anthropic.strict = False
    settings = fake_anthropic.settings(claude_api=False, covered_by=["zdr"])
    return gateways({"upstreams": {"llama": settings}})


def start(index, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def delta(index, kind, **fields):
    return {"type": "content_block_delta", "index": index, "delta": {"type": kind, **fields}}


def as_llama_cpp(*events, **options):
    """Every block stays open until the reply ends."""
    opening = {"id": "m", "type": "message", "role": "assistant", "model": EXECUTOR, "content": []}
    usage = {"input_tokens": 1, "output_tokens": 1}
    indexes = [event["index"] for event in events if "content_block" in event]
    events = [
        {"type": "message_start", "message": {**opening, "usage": usage}},
        *events,
        *({"type": "content_block_stop", "index": index} for index in indexes),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage},
        {"type": "message_stop"},
    ]
    return Reply(events=events, **options)


@pytest.mark.parametrize("split", [None, 50])
def test_blocks_that_are_left_open_end_where_the_next_begins(gateway, model, split):
    reply = as_llama_cpp(
        start(0, type="thinking", thinking=""),
        delta(0, "thinking_delta", thinking="考える。"),
        start(1, type="text", text=""),
        delta(1, "text_delta", text="Let me ask."),
        start(2, type="tool_use", id="a", name="advisor"),
        start(3, type="tool_use", id="b", name="lookup"),
        delta(3, "input_json_delta", partial_json='{"key":"k"}'),
        delta(0, "signature_delta", signature=""),
        split=split,
    )
    model.queue(EXECUTOR, reply)
    message = gateway.ask(tools=[advisor_tool(), client_tool()], stream=True)
    assert types(message) == ["thinking", "text", "server_tool_use", "tool_use"]
    thought, said, _, called = dump(message)["content"]
    assert thought == {"type": "thinking", "thinking": "考える。", "signature": ""}
    assert (said["text"], called["input"]) == ("Let me ask.", {"key": "k"})


def test_more_of_a_block_that_has_ended_is_an_error_and_not_lost(gateway, model):
    reply = as_llama_cpp(
        start(0, type="tool_use", id="a", name="lookup"),
        start(1, type="tool_use", id="b", name="lookup"),
        delta(0, "input_json_delta", partial_json='{"key":"k"}'),
    )
    model.queue(EXECUTOR, reply)
    with pytest.raises(anthropic.APIStatusError, match="out of order"):
        gateway.ask(tools=[advisor_tool(), client_tool()], stream=True)
