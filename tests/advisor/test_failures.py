"""The advisor may fail, and the turn goes on. The executor may not."""

import anthropic
import pytest

from tests.harness import (
    ADVISOR,
    EXECUTOR,
    SEALED_ADVISOR,
    EarlyEnd,
    ErrorEvent,
    Garbage,
    HttpError,
    Reply,
    Reset,
    Stall,
    advisor_tool,
    assistant,
    call,
    client_tool,
    only,
    result,
    text_of,
    thinking,
    types,
    user,
)

ASKS = Reply(call("advisor"))
NOW = {"retry-after": "0"}

FAILURES = {
    "limited": ([HttpError(429, headers=NOW)] * 2, "too_many_requests"),
    "limited for long": ([HttpError(429, headers={"retry-after": "30"})], "too_many_requests"),
    "overloaded": ([HttpError(529, headers=NOW), HttpError(503, headers=NOW)], "overloaded"),
    "too long": ([HttpError(400, "prompt is too long: 9 tokens > 8 maximum")], "prompt_too_long"),
    "too large": ([HttpError(413)], "prompt_too_long"),
    "timed out": ([HttpError(504)], "execution_time_exceeded"),
    "unknown model": ([HttpError(404)], "model_not_found"),
    "broken": ([HttpError(500)], "unavailable"),
    "unauthorised": ([HttpError(401)], "unavailable"),
    "empty": ([Reply(thinking())], "unavailable"),
    "refusal": ([Reply("I cannot", stop_reason="refusal")], "unavailable"),
    "cut short": ([Reply("Half of it", fault=EarlyEnd())], "unavailable"),
    "reset": ([Reply("Half of it", fault=Reset())], "unavailable"),
    "garbage": ([Reply("Half of it", fault=Garbage())], "unavailable"),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failed_consultation_is_an_error_result(gateway, model, stream, failure):
    replies, code = FAILURES[failure]
    model.queue(EXECUTOR, ASKS, "Done alone.")
    model.queue(ADVISOR, *replies)
    message = gateway.ask(tools=[advisor_tool()], stream=stream)
    assert message.content[1].content.error_code == code
    assert text_of(message) == "Done alone."
    assert len(model.sent_to(ADVISOR)) == len(replies)
    assert "Half of it" not in model.requests[-1].prompt


def test_an_advisor_that_is_limited_once_is_tried_again(gateway, model):
    model.queue(EXECUTOR, ASKS)
    model.queue(ADVISOR, HttpError(429), "Second time lucky.")
    message = gateway.ask(tools=[advisor_tool()])
    assert message.content[1].content.text == "Second time lucky."
    assert [i.type for i in message.usage.iterations].count("advisor_message") == 1


@pytest.fixture
def controlled(gateways, fake_anthropic):
    controls = {"timeout": 3, "fallbacks": [SEALED_ADVISOR], "remind_at_turn": 2}
    return gateways({"upstreams": {"fake": fake_anthropic.settings()}, "advisor": controls})


def test_a_slow_advisor_is_cut_off(controlled, model):
    model.queue(EXECUTOR, ASKS)
    for advisor in (ADVISOR, SEALED_ADVISOR):
        model.queue(advisor, Reply("Hm", fault=Stall()))
    message = controlled.ask(tools=[advisor_tool()])
    assert message.content[1].content.error_code == "execution_time_exceeded"
    assert model.sent_to(ADVISOR)[0].hung_up.wait(5)


def test_a_fallback_advises_when_the_first_is_down_and_usage_says_so(controlled, model, stream):
    model.queue(EXECUTOR, ASKS)
    model.queue(ADVISOR, HttpError(500))
    message = controlled.ask(tools=[advisor_tool()], stream=stream)
    assert message.content[1].content.type == "advisor_redacted_result"
    assert [i.model for i in message.usage.iterations] == [None, SEALED_ADVISOR, None]


def test_a_fallback_is_not_tried_for_a_fault_of_the_request(controlled, model):
    model.queue(EXECUTOR, ASKS)
    model.queue(ADVISOR, HttpError(400))
    assert controlled.ask(tools=[advisor_tool()]).content[1].content.error_code == "unavailable"
    assert not model.sent_to(SEALED_ADVISOR)


@pytest.mark.parametrize("consults_first", [False, True])
def test_the_reminder_comes_once_and_then_stays_in_place(controlled, model, consults_first):
    tools, history = [advisor_tool(), client_tool()], [user("Go.")]
    model.queue(EXECUTOR, *[ASKS] * consults_first)
    model.respond(EXECUTOR, lambda seen: Reply(thinking(), call("lookup")))
    for _ in range(4):
        message = controlled.ask(history, tools=tools)
        history += assistant(message), user(result(message.content[-1]))
    counts = [seen.prompt.count("Reminder:") for seen in model.sent_to(EXECUTOR)]
    assert counts == ([0] * 5 if consults_first else [0, 1, 1, 1])


def test_an_executor_over_its_limit_fails_the_request(gateway, model, stream):
    model.queue(EXECUTOR, HttpError(429, headers={"retry-after": "7"}))
    with pytest.raises(anthropic.RateLimitError) as caught:
        gateway.ask(tools=[advisor_tool()], stream=stream)
    assert caught.value.response.headers["retry-after"] == "7"


def test_an_executor_that_fails_in_a_later_round_ends_with_an_error(gateway, model, stream):
    model.queue(EXECUTOR, ASKS, HttpError(429))
    with pytest.raises(anthropic.APIStatusError) as caught:
        gateway.ask(tools=[advisor_tool()], stream=stream)
    assert caught.value.status_code == (200 if stream else 429)
    assert caught.value.body["error"]["type"] == "rate_limit_error"


@pytest.mark.parametrize("fault", [EarlyEnd, Reset, Garbage, ErrorEvent])
@pytest.mark.parametrize("at", ["body", "block", "end"])
def test_a_half_received_round_is_an_error_and_its_call_never_runs(
    gateway, model, stream, fault, at
):
    model.queue(EXECUTOR, Reply(call("advisor", {"a": "b"}), fault=fault(at=at)))
    with pytest.raises(anthropic.APIStatusError):
        gateway.ask(tools=[advisor_tool()], stream=stream)
    assert len(model.requests) == 1


@only("anthropic")
def test_a_call_in_a_round_that_hit_max_tokens_never_runs(gateway, model):
    model.queue(EXECUTOR, Reply(call("advisor"), stop_reason="max_tokens"))
    message = gateway.ask(tools=[advisor_tool()])
    assert (types(message), message.stop_reason) == (["server_tool_use"], "max_tokens")
    assert len(model.requests) == 1


def test_a_hung_advisor_leaves_time_for_its_fallback(controlled, model):
    model.queue(EXECUTOR, ASKS)
    model.queue(ADVISOR, Reply("Hm", fault=Stall(at="headers")))
    message = controlled.ask(tools=[advisor_tool()])
    assert message.content[1].content.type == "advisor_redacted_result"


def test_the_reminder_waits_while_a_native_call_does(controlled, model):
    search = {"type": "web_search_20250305", "name": "web_search"}
    waiting = {"type": "server_tool_use", "id": "srvtoolu_01", "name": "web_search", "input": {}}
    history = [user("Go."), assistant(waiting, call("lookup", id="c")), user(result("c"))]
    controlled.ask(history, tools=[search, advisor_tool(), client_tool()])
    assert "Reminder:" not in model.requests[0].prompt


def test_a_resumed_turn_keeps_the_status_of_the_executors_refusal(gateway, model, stream):
    pending = {"type": "server_tool_use", "id": "srvtoolu_sc_1", "name": "advisor", "input": {}}
    model.queue(EXECUTOR, HttpError(429))
    with pytest.raises(anthropic.RateLimitError):
        gateway.ask([user("Go."), assistant(pending)], tools=[advisor_tool()], stream=stream)


def test_an_imitation_of_claude_reports_an_overflow_in_claudes_words(
    gateways, fake_anthropic, model
):
    fake_anthropic.strict = False
    settings = fake_anthropic.settings(claude_api=False, covered_by=["zdr"])
    gateway = gateways({"upstreams": {"llama": settings}})
    overflow = {"error": {"message": "too many tokens", "type": "exceed_context_size_error"}}
    model.queue(EXECUTOR, HttpError(400, body=overflow), HttpError(400, "as it was"))
    for expected in ("prompt is too long", "as it was"):
        with pytest.raises(anthropic.BadRequestError, match=expected):
            gateway.ask()
