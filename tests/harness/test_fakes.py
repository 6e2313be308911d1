"""The fakes are what every other test trusts, so their strictness is tested too."""

import anthropic
import httpx2
import pytest

from tests.harness import (
    CLIENT_KEY,
    EXECUTOR,
    UPSTREAM_KEY,
    ErrorEvent,
    Reply,
    Stall,
    advisor_tool,
    ask,
    assistant,
    call,
    check_grammar,
    client_tool,
    dump,
    result,
    thinking,
    types,
    user,
)

CALL = call("lookup", id="toolu_1")
MARKER = {"type": "text", "text": "x", "cache_control": {"type": "ephemeral"}}
HIT = {"type": "search_result", "source": "s", "title": "t", "content": user("x")["content"]}
SYSTEM = {"role": "system", "content": "Be brief."}


@pytest.fixture(scope="module")
def client(fake_anthropic):
    with anthropic.Anthropic(
        base_url=fake_anthropic.url,
        api_key=CLIENT_KEY,
        max_retries=0,
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
        _strict_response_validation=True,
    ) as client:
        yield client


def test_a_reply_can_be_sent_back_until_its_prefix_changes(client, model, stream):
    model.queue(EXECUTOR, Reply(thinking(), "Looking.", call("lookup", {"key": "é"}), split=50))
    first = ask(client, "Hi.", tools=[client_tool()], stream=stream)
    assert types(first) == ["thinking", "text", "tool_use"]
    assert dump(first)["content"][1] == {"type": "text", "text": "Looking."}
    assert first.content[2].input == {"key": "é"}
    assert dump(first.usage) == model.requests[0].usage

    history = [{"role": "user", "content": "Hi."}, assistant(first), user(result(first.content[2]))]
    assert ask(client, history, tools=[client_tool()]).stop_reason == "end_turn"
    with pytest.raises(anthropic.BadRequestError):
        ask(client, history, tools=[client_tool()], system="New.")
    assert "signature" in model.take_refusals()[0]


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"extra_body": {"novel": 1}}, "novel"),
        ({"extra_body": {"temperature": 1}}, "temperature"),
        ({"tools": [{"type": "novel_20270101", "name": "novel"}]}, "Input tag"),
        ({"tools": [advisor_tool()], "betas": ["other"]}, "Input tag"),
        ({"messages": [user("a"), assistant(CALL), user("b")]}, "needs one tool_result"),
        ({"messages": [user("a"), assistant(CALL), user("b", result(CALL))]}, "immediately"),
        ({"messages": [user(result(CALL))]}, "no tool_use"),
        ({"messages": [user("a"), assistant(call("f", id="a.b")), user(result("a.b"))]}, "id"),
        ({"messages": [user("a"), assistant("b")]}, "prefill"),
        ({"messages": [user(" ")]}, "whitespace"),
        ({"messages": [SYSTEM, user("a")]}, "must follow"),
        ({"messages": [user("a"), SYSTEM, user("b")]}, "must precede"),
        ({"messages": [user(*[MARKER] * 5)]}, "At most 4"),
        ({"messages": [user("a"), assistant(CALL), user(result(CALL, [HIT, MARKER]))]}, "mix"),
        ({"messages": [user("a"), assistant(thinking(), "b"), user("c")]}, "signature"),
        ({"messages": [user("sc1.abc")]}, "own id or blob"),
        ({"container": "container_sc_1"}, "own id or blob"),
        (
            {"model": "claude-opus-5-5", "tools": [client_tool()], "tool_choice": {"type": "any"}},
            "cannot be forced",
        ),
    ],
)
def test_the_anthropic_fake_refuses(client, model, params, cause):
    with pytest.raises(anthropic.BadRequestError, match=cause):
        ask(client, **params)
    assert len(model.take_refusals()) == 1


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"max_tokens": 5}, "max_tokens"),
        ({"tool_choice": "auto"}, "only allowed"),
        ({"messages": [{"role": "tool", "tool_call_id": "a", "content": ""}]}, "no preceding"),
        ({"messages": [{"role": "assistant", "content": None}]}, "null"),
    ],
)
def test_the_openai_fake_refuses(fake_openai, model, fields, cause):
    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "a"}], **fields}
    key = {"authorization": f"Bearer {UPSTREAM_KEY}"}
    url = f"{fake_openai.url}/v1/chat/completions"
    assert httpx2.post(url, json=body, headers=key, trust_env=False).status_code == 400
    assert cause in model.take_refusals()[0]


def test_a_fault_falls_where_it_is_told(client, model):
    model.queue(EXECUTOR, Reply("Some words.", fault=ErrorEvent(529, at="block")))
    events = []
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        ask(client, stream=True, events=events)
    assert events[-1]["type"] == "content_block_delta"
    with pytest.raises(AssertionError, match="out of order"):
        check_grammar(events)


def test_a_hang_up_is_seen(client, model):
    model.queue(EXECUTOR, Reply("Never.", fault=Stall(at="headers")))
    with pytest.raises(anthropic.APITimeoutError):
        ask(client, timeout=0.3)
    assert model.requests[0].hung_up.wait(5)
