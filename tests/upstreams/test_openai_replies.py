"""What a client gets for what an OpenAI-compatible server sends."""

import re

import anthropic
import pytest

from tests.harness import (
    EXECUTOR,
    EarlyEnd,
    ErrorEvent,
    Garbage,
    Gate,
    HttpError,
    Reply,
    Reset,
    Stall,
    advisor_tool,
    call,
    client_tool,
    dump,
    only,
    text_of,
    thinking,
    types,
    user,
)
from tests.harness.fake_openai import DONE, chunk

pytestmark = only("openai")

BODY = {"model": EXECUTOR, "max_tokens": 100, "messages": [user("Hi.")]}


def chunks(*deltas, finish="stop", **choice):
    last = chunk({}, finish)
    last["choices"][0].update(choice)
    usage = chunk(choices=[], usage={"prompt_tokens": 3, "completion_tokens": 2})
    return Reply(events=[*map(chunk, deltas), last, usage, DONE])


def part(index=None, id=None, name=None, arguments=None):
    function = {"name": name, "arguments": arguments}
    return {"tool_calls": [{"index": index, "id": id, "function": function}]}


@pytest.mark.parametrize(("split", "newline"), [(None, "\n"), (7, "\r\n"), (61, "\r")])
def test_reasoning_text_and_calls_arrive_however_the_bytes_do(
    gateway, model, stream, split, newline
):
    blocks = thinking("Hmm, 考える."), "Café 🙂.", call("lookup", {"key": "é"}), call("lookup")
    model.queue(EXECUTOR, Reply(*blocks, split=split, newline=newline))
    message = gateway.ask(tools=[client_tool()], stream=stream)
    thought, said, first, second = dump(message)["content"]
    assert thought == {"type": "thinking", "thinking": "Hmm, 考える.", "signature": ""}
    assert said == {"type": "text", "text": "Café 🙂."}
    assert (first["input"], second["input"]) == ({"key": "é"}, {})
    assert (message.model, message.stop_reason) == (EXECUTOR, "tool_use")


def test_text_is_passed_on_before_the_reply_ends(gateway, model):
    gate = Gate(at="block")
    model.queue(EXECUTOR, Reply("One two three", fault=gate))
    with gateway.client.messages.stream(**BODY) as reply:
        pieces = iter(reply.text_stream)
        assert next(pieces) == "One t"
        gate.open()
        assert list(pieces) == ["wo three"]  # Two chunks in one read make one delta.


def test_both_names_for_reasoning_are_read_once_unless_thinking_is_disabled(gateway, model):
    deltas = {"reasoning": "a"}, {"reasoning": "b", "reasoning_content": "b"}, {"content": "c"}
    model.respond(EXECUTOR, lambda seen: chunks(*deltas))
    assert gateway.ask().content[0].thinking == "ab"
    assert types(gateway.ask(thinking={"type": "disabled"})) == ["text"]


A, B = ("a", {"x": 1}), ("b", {"y": 2})
WHOLE_A, WHOLE_B = {"name": "a", "arguments": '{"x":1}'}, {"name": "b", "arguments": '{"y":2}'}
CALL_STREAMS = {
    "interleaved": [
        part(0, "1", "a", '{"x"'),
        part(1, "2", "b", '{"y"'),
        part(0, arguments=":1}"),
        part(1, arguments=":2}"),
    ],
    "odd indexes": [part(7, "1", **WHOLE_A), part(-1, "2", **WHOLE_B)],
    "one index": [part(0, "1", **WHOLE_A), part(0, "2", "b"), part(0, arguments='{"y":2}')],
    "one id": [part(0, "same", **WHOLE_A), part(1, "same", **WHOLE_B)],
    "no indexes": [part(id="f.a:0", name="a"), part(arguments='{"x":1}'), part(id="2", **WHOLE_B)],
    "no ids or indexes": [part(**WHOLE_A), part(**WHOLE_B)],
    "repeated heads": [
        part(0, "1", "a", '{"x"'),
        part(0, "1", "a", ":1}"),
        part(1, "2", **WHOLE_B),
    ],
    "late name": [part(0, "1"), part(0, **WHOLE_A), part(1, "2", **WHOLE_B)],
    "object arguments": [part(0, "1", "a", {"x": 1}), part(1, "2", "b", {"y": 2})],
    "blank lines": [{"content": "\n\n"}, part(0, **WHOLE_A), {"content": "\n"}, part(1, **WHOLE_B)],
}


@pytest.mark.parametrize("deltas", CALL_STREAMS.values(), ids=CALL_STREAMS)
def test_each_call_is_one_block_with_its_own_id_even_if_the_server_says_stop(
    gateway, model, deltas
):
    model.queue(EXECUTOR, chunks(*deltas))
    message = gateway.ask(stream=True)
    assert [(block.name, block.input) for block in message.content] == [A, B]
    ids = {block.id for block in message.content}
    assert len(ids) == 2
    assert all(re.fullmatch(r"toolu_\w+", each) for each in ids)
    assert message.stop_reason == "tool_use"


@pytest.mark.parametrize("arguments", [None, "", " ", "null"])
def test_no_arguments_are_an_empty_object(gateway, model, arguments):
    model.queue(EXECUTOR, chunks(part(0, "1", "a", arguments), finish="tool_calls"))
    assert gateway.ask().content[0].input == {}


@pytest.mark.parametrize("arguments", [None, '{"y":'])
def test_a_call_that_max_tokens_cut_short_is_left_out(gateway, model, stream, arguments):
    model.queue(EXECUTOR, chunks(part(0, **WHOLE_A), part(1, "2", "b", arguments), finish="length"))
    message = gateway.ask(stream=stream)
    assert ([block.name for block in message.content], message.stop_reason) == (["a"], "max_tokens")


@pytest.mark.parametrize(
    ("reply", "ending"),
    [
        (chunks({"content": "a"}, finish="length"), ("max_tokens", None)),
        (chunks({"content": "a"}, finish="content_filter"), ("refusal", None)),
        (chunks({"refusal": "a"}), ("refusal", None)),
        (chunks({"content": "a"}, stop_reason="END"), ("stop_sequence", "END")),
        (chunks({"content": "a"}, stop_reason=128009), ("end_turn", None)),
    ],
)
def test_stop_reasons(gateway, model, reply, ending):
    model.queue(EXECUTOR, reply)
    message = gateway.ask(stop_sequences=["END"])
    assert (text_of(message), message.stop_reason, message.stop_sequence) == ("a", *ending)


def test_cached_tokens_are_not_counted_twice(gateway, model, stream):
    usage = {
        "prompt_tokens": 100,
        "completion_tokens": 30,
        "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 15},
        "completion_tokens_details": {"reasoning_tokens": 20},
    }
    model.queue(EXECUTOR, Reply(events=[chunk({"content": "a"}, "stop", usage=usage), DONE]))
    assert dump(gateway.ask(stream=stream).usage) == {
        "input_tokens": 25,
        "cache_read_input_tokens": 60,
        "cache_creation_input_tokens": 15,
        "output_tokens": 30,
        "output_tokens_details": {"thinking_tokens": 20},
    }


def test_missing_usage_and_an_ignored_tool_choice_are_reported(gateway, model):
    model.queue(EXECUTOR, Reply(events=[chunk({"content": "a"}, "stop")]))
    body = {**BODY, "tools": [client_tool()], "tool_choice": {"type": "any"}}
    changed = gateway.http.post("/v1/messages", json=body).headers["secondchair-changed"]
    assert "usage not reported" in changed
    assert "tool_choice ignored" in changed


def test_half_a_surrogate_pair_becomes_a_replacement_character(gateway, model):
    half = b'data: {"choices": [{"delta": {"content": "a\\ud83d"}}]}\n\n'
    model.queue(
        EXECUTOR, Reply(events=[half, *chunks(part(0, "1", "a", r'{"x":"\udc00"}')).events])
    )
    said, called = gateway.ask().content
    assert (said.text, called.input) == ("a\ufffd", {"x": "\ufffd"})


BROKEN = {
    "early end": Reply("Some words.", fault=EarlyEnd(at="end")),
    "reset": Reply("Some words.", fault=Reset()),
    "garbage": Reply("Some words.", fault=Garbage()),
    "error": Reply("Some words.", fault=ErrorEvent(500, "It broke.")),
    "done without a reason": Reply(events=[chunk({"content": "a"}), DONE]),
    "aborted": chunks({"content": "a"}, finish="abort"),
    "half a call": Reply(call("advisor"), fault=EarlyEnd()),
    "broken arguments": chunks(part(0, "1", "advisor", '{"x":'), finish="tool_calls"),
    "no call after all": chunks({"content": "a"}, finish="tool_calls"),
    "not a stream": Reply(events=[b'{"choices": []}']),
}


@pytest.mark.parametrize("reply", BROKEN.values(), ids=BROKEN)
def test_a_broken_stream_is_an_error_and_runs_no_tool(gateway, model, stream, reply):
    model.queue(EXECUTOR, reply)
    events = []
    with pytest.raises(anthropic.APIStatusError) as caught:
        gateway.ask(tools=[advisor_tool()], stream=stream, events=events)
    assert caught.value.body["error"]["type"] == "api_error"
    assert "message_delta" not in [event["type"] for event in events]
    assert len(model.requests) == 1


def test_text_that_came_before_a_fault_is_delivered(gateway, model):
    model.queue(EXECUTOR, Reply(events=[chunk({"content": "Kept."}), {"error": {"code": 503}}]))
    events = []
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        gateway.ask(stream=True, events=events)
    assert events[-1]["delta"]["text"] == "Kept."


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, {"error": {"message": "Too many.", "code": "context_length_exceeded"}}),
        (400, {"error": {"code": 400, "message": "Over.", "type": "exceed_context_size_error"}}),
        (400, {"object": "error", "message": "This model's maximum context length is 8 tokens."}),
        (400, {"error": {"message": "However, the model's context length is only 8 tokens"}}),
        (400, {"message": "The decoder prompt (length 9) is longer than the maximum model length"}),
        (500, {"error": "the prompt is longer than the context length currently available"}),
    ],
)
def test_context_overflow_gets_the_wording_on_which_clients_compact(gateway, model, status, body):
    model.queue(EXECUTOR, HttpError(status, body=body))
    with pytest.raises(anthropic.BadRequestError) as caught:
        gateway.ask(stream=True)
    assert caught.value.body["error"]["message"].startswith("prompt is too long")


@pytest.mark.parametrize(
    ("error", "status", "kind", "said"),
    [
        (HttpError(404, "No model."), 404, "not_found_error", "No model."),
        (HttpError(503, "Loading."), 529, "overloaded_error", "Loading."),
        (HttpError(422, body={"detail": "Bad."}), 400, "invalid_request_error", "Bad."),
        (HttpError(502, body=b"<html>"), 502, "api_error", "no reason"),
        (HttpError(401, "Incorrect key: sk-ab**yz"), 401, "authentication_error", "api_key_env"),
        (HttpError(429, body={"error": {"code": "insufficient_quota"}}), 402, "billing_error", ""),
    ],
)
def test_errors_come_in_anthropics_envelope(gateway, model, error, status, kind, said):
    model.queue(EXECUTOR, error)
    response = gateway.http.post("/v1/messages", json=BODY)
    assert (response.status_code, response.json()["error"]["type"]) == (status, kind)
    assert said in response.json()["error"]["message"]
    assert "sk-ab" not in response.text


def test_a_rate_limit_keeps_its_retry_after_and_its_text_stays_out_of_the_log(gateway, model):
    model.queue(EXECUTOR, HttpError(429, "Slow down, canary.", headers={"retry-after": "7"}))
    with pytest.raises(anthropic.RateLimitError, match="canary") as caught:
        gateway.ask()
    assert caught.value.response.headers["retry-after"] == "7"
    assert "canary" not in gateway.log


def test_the_server_is_hung_up_on_when_the_client_leaves(gateway, model):
    model.queue(EXECUTOR, Reply("Never finished.", fault=Stall()))
    with gateway.client.messages.stream(**BODY) as reply:
        next(iter(reply.text_stream))
    assert model.requests[0].hung_up.wait(5)


def served(model, *fragments):
    model.queue(EXECUTOR, chunks(*({"tool_calls": [each]} for each in fragments)))


@pytest.mark.parametrize("head", [{"index": 0}, {"index": 0, "id": "c"}, {"id": ""}, {}])
@pytest.mark.parametrize(("names", "arguments"), [("ab", ""), ("ab", "{}"), ("aa", '{"key":"k"}')])
def test_calls_that_only_their_content_tells_apart_stay_apart(
    gateway, model, head, names, arguments
):
    served(model, *({**head, "function": {"name": name, "arguments": arguments}} for name in names))
    message = gateway.ask(tools=[client_tool("a"), client_tool("b")])
    assert [block.name for block in message.content] == list(names)


def test_whatever_is_passed_to_the_advisor_is_ignored(gateway, model):
    served(model, {"index": 0, "id": "c", "function": {"name": "advisor", "arguments": '""'}})
    assert gateway.ask(tools=[advisor_tool()]).content[1].content.type == "advisor_result"


def test_connections_to_llama_cpp_are_not_used_again(start_gateway, upstream, model):
    is_vendors = "claude_api" if upstream.kind == "anthropic" else "openai_api"
    settings = upstream.settings(covered_by=["zdr"], **{is_vendors: False})
    upstream.strict = False
    gateway = start_gateway({"upstreams": {"fake": settings}})
    model.queue(EXECUTOR, "A", Reply("B", headers={"Server": "llama.cpp"}))
    assert [text_of(gateway.ask()) for _ in range(3)] == ["A", "B", "OK."]
    assert [seen.headers.get("connection") for seen in model.requests] == ["close", None, "close"]
