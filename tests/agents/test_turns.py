import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import anthropic
import pytest

from tests.agents.talking import (
    CONSULTATION,
    IDLE,
    LOOKUP,
    MAX_ROUNDS,
    RUNNING,
    Talk,
    advised_by,
    confirmation,
    message,
    of_type,
    outline,
    said,
    tool_result,
    until,
)
from tests.harness import (
    ADVISOR,
    CLIENT_KEY,
    EXECUTOR,
    ErrorEvent,
    Gate,
    HttpError,
    Reply,
    Stall,
    call,
    dump,
    thinking,
)

USE = "agent.custom_tool_use"
PIXEL = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
HIT = {
    "type": "search_result",
    "source": "https://a.example/",
    "title": "Tower",
    "content": [{"type": "text", "text": "330 metres."}],
    "citations": {"enabled": True},
}


def linked(name):
    return {"type": "image", "source": {"type": "url", "url": f"https://example.com/{name}"}}


def test_a_message_gets_an_answer_and_the_next_turn_remembers_it(gateway, model):
    model.queue(EXECUTOR, "Hello, Ada.", "Ada.")
    talk = Talk(gateway.client, system="Be kind.")
    events = talk.turn("I am Ada.")

    assert [event.type for event in events] == [
        *("user.message", RUNNING, "span.model_request_start", "agent.message"),
        *("span.model_request_end", "session.usage", IDLE),
    ]
    assert events == sorted(events, key=lambda event: event.processed_at)
    assert said(talk.turn("Who am I?")) == ["Ada."]
    for words in ("Be kind.", "I am Ada.", "Hello, Ada.", "Who am I?"):
        assert words in model.requests[-1].prompt


def test_a_session_can_start_with_its_first_message(office):
    talk = Talk(office.client, session={"initial_events": [message("Begin.")]})
    assert said(talk.settled()) == ["OK."]


def test_custom_tools_wait_for_every_result(gateway, model):
    model.queue(EXECUTOR, Reply(call("lookup", {"key": "a"}), call("lookup", {"key": "b"})), "Sum.")
    talk = Talk(gateway.client, tools=[LOOKUP])
    events = talk.turn("Look up both.")
    first, second = of_type(events, USE)
    assert (first.name, first.input, first.evaluated_permission) == (
        "lookup",
        {"key": "a"},
        "allow",
    )
    assert events[-1].stop_reason.event_ids == [first.id, second.id]

    with pytest.raises(anthropic.BadRequestError, match=first.id):
        talk.send("Never mind.")
    assert talk.turn(tool_result(second, "Two."))[-1].stop_reason.event_ids == [first.id]
    with pytest.raises(anthropic.BadRequestError, match="custom_tool_use_id"):
        talk.send(tool_result(second))

    events = talk.turn(tool_result(first, "One."))
    assert outline(events) == ["user.custom_tool_result", RUNNING, "agent.message", IDLE]
    prompt = model.requests[-1].prompt
    assert prompt.index("One.") < prompt.index("Two.")


@pytest.mark.parametrize("policy", ["always_ask", "auto"])
def test_a_call_that_needs_confirmation_runs_only_once_it_is_allowed(office, model, policy):
    model.queue(EXECUTOR, Reply(call("lookup"), call("lookup")), "Done.")
    talk = Talk(office.client, tools=[{**LOOKUP, "permission_policy": {"type": policy}}])
    allowed, denied = of_type(talk.turn("Go."), USE)
    assert (allowed.evaluated_permission, allowed.evaluation.type) == ("ask", policy)

    with pytest.raises(anthropic.BadRequestError, match="waits for a confirmation"):
        talk.send(tool_result(allowed))
    talk.send(
        confirmation(allowed, "allow"), confirmation(denied, "deny", deny_message="Too dear.")
    )
    assert said(talk.turn(tool_result(allowed))) == ["Done."]
    results = model.requests[-1].body["messages"][-1]["content"]
    assert [each["is_error"] for each in results] == [False, True]
    assert "Too dear." in results[1]["content"][0]["text"]


@pytest.mark.parametrize(
    ("fields", "read"),
    [
        ({"content": [HIT, {"type": "text", "text": "One more."}]}, "330 metres."),
        ({"content": [HIT, {**HIT, "citations": {"enabled": False}}]}, "https://a.example/"),
        ({"content": [], "is_error": True}, "The call failed."),
    ],
    ids=["a search result and text", "two citation settings", "an empty error"],
)
def test_a_result_that_messages_would_refuse_reaches_the_model(office, model, fields, read):
    model.queue(EXECUTOR, Reply(call("lookup")))
    talk = Talk(office.client, tools=[LOOKUP])
    [use] = of_type(talk.turn("Go."), USE)
    assert said(talk.turn({**tool_result(use), **fields})) == ["OK."]
    assert read in model.requests[-1].prompt


def test_a_consultation_beside_a_custom_call_follows_its_result(gateway, model):
    model.queue(EXECUTOR, Reply(call("advisor"), call("lookup")), "Done.")
    talk = Talk(gateway.client, tools=[LOOKUP], multiagent=advised_by())
    [use] = of_type(talk.turn("Go."), USE)
    assert not model.sent_to(ADVISOR)
    assert outline(talk.turn(tool_result(use)))[2:] == [*CONSULTATION, "agent.message", IDLE]


def test_one_refused_event_undoes_the_others_of_its_request(office):
    talk = Talk(office.client)
    stray = {"type": "user.custom_tool_result", "custom_tool_use_id": "sevt_none"}
    with pytest.raises(anthropic.BadRequestError, match=r"events\.1"):
        talk.send("Hello.", stray)
    assert talk.history() == []


def test_a_message_sent_during_a_turn_is_queued_and_then_read(office, model):
    gate = Gate()
    model.queue(EXECUTOR, Reply("First.", fault=gate), "Second.")
    talk = Talk(office.client)
    talk.send("One.")
    gate.wait()
    [queued] = talk.send("Two.")
    assert queued.processed_at is None
    assert talk.history()[-1] == queued
    gate.open()

    events = talk.settled()
    assert said(events) == ["First.", "Second."]
    assert all(event.processed_at for event in events)


@pytest.mark.parametrize("batch", [["Hello."] * 51, ["x" * 17_000_000]], ids=["count", "size"])
def test_the_queue_is_bounded(office, model, batch):
    stall = Stall()
    model.queue(EXECUTOR, Reply("A long story", fault=stall))
    talk = Talk(office.client)
    talk.send("Tell all.")
    stall.wait()
    talk.send(*batch)
    with pytest.raises(anthropic.RateLimitError, match="100 messages and 32 MB"):
        talk.send(*batch)
    talk.send({"type": "user.interrupt"})
    talk.sessions.delete(talk.id)


def test_clients_that_send_at_once_lose_and_double_nothing(office, model):
    model.queue(EXECUTOR, Reply(call("lookup")))
    talk = Talk(office.client, tools=[LOOKUP])
    [use] = of_type(talk.turn("Go."), USE)
    words = [f"<{number}>" for number in range(16)]

    def answer_and_say(each):
        with suppress(anthropic.BadRequestError):
            talk.send(tool_result(use))
        talk.send(each)

    with ThreadPoolExecutor(8) as clients:
        list(clients.map(answer_and_say, words))
    events = talk.settled()
    assert len(of_type(events, "user.custom_tool_result")) == 1
    assert {model.requests[-1].prompt.count(each) for each in ("Found it.", *words)} == {1}
    assert len(of_type(events, "span.model_request_end")) == len(model.requests)
    assert all(event.processed_at for event in events)


def test_deleting_just_after_an_interrupt_still_stops_the_model(office, model):
    stall = Stall()
    model.queue(EXECUTOR, Reply("A long story", fault=stall))
    talk = Talk(office.client)
    talk.send("Tell all.")
    stall.wait()
    talk.send({"type": "user.interrupt"})
    talk.sessions.delete(talk.id)
    assert model.requests[0].hung_up.wait(5)


def test_an_interrupt_stops_the_model_and_the_next_message_redirects_it(office, model):
    stall = Stall()
    model.queue(EXECUTOR, Reply("A long story", fault=stall), "Short.")
    talk = Talk(office.client)
    talk.send("Tell all.")
    stall.wait()
    with talk.listen() as stream:
        talk.send({"type": "user.interrupt"}, "Be short.")
        stopped, redirected = until(stream), until(stream)

    assert outline(stopped) == ["user.interrupt", IDLE]
    assert of_type(stopped, "span.model_request_end")[0].is_error
    assert model.requests[0].hung_up.wait(5)
    assert said(redirected) == ["Short."]


def test_a_message_that_is_interrupted_in_its_own_request_still_ends_idle(office, model):
    events = Talk(office.client).turn("Go.", {"type": "user.interrupt"})
    assert outline(events) == ["user.message", RUNNING, "user.interrupt", IDLE]
    assert model.requests == []


def test_an_interrupt_closes_the_calls_that_wait(office, model):
    model.queue(EXECUTOR, Reply(call("lookup"), call("advisor")))
    talk = Talk(office.client, tools=[LOOKUP], multiagent=advised_by())
    [use] = of_type(talk.turn("Go."), USE)
    events = talk.interrupt()

    [closed] = of_type(events, "user.custom_tool_result")
    assert (closed.custom_tool_use_id, closed.is_error) == (use.id, True)
    assert events[-1].stop_reason.type == "end_turn"
    assert said(talk.turn("Something else.")) == ["OK."]
    assert not model.sent_to(ADVISOR)


def test_a_passing_failure_is_retried_and_nothing_of_it_is_kept(office, model):
    model.queue(EXECUTOR, HttpError(429), Reply("Half a thought", fault=ErrorEvent()), "Whole.")
    events = Talk(office.client).turn("Go.")

    errors = [event.error for event in of_type(events, "session.error")]
    assert [(each.type, each.retry_status.type) for each in errors] == [
        ("model_rate_limited_error", "retrying"),
        ("model_overloaded_error", "retrying"),
    ]
    assert len(of_type(events, "session.status_rescheduled")) == 2
    assert said(events) == ["Whole."]


@pytest.mark.parametrize(("status", "tries"), [(529, 3), (401, 1)])
def test_a_lasting_failure_ends_the_turn_but_not_the_session(office, model, status, tries):
    model.queue(EXECUTOR, *[HttpError(status)] * tries)
    talk = Talk(office.client)
    events = talk.turn("First.")
    assert of_type(events, "session.error")[-1].error.retry_status.type == "exhausted"
    assert events[-1].stop_reason.type == "retries_exhausted"
    assert said(talk.turn("Again.")) == ["OK."]
    assert "First." in model.requests[-1].prompt


def test_the_usage_before_idle_includes_calls_that_failed(office, model):
    cut_off = Reply("Half", usage={"input_tokens": 100}, fault=ErrorEvent(400))
    model.queue(EXECUTOR, cut_off)
    assert Talk(office.client).turn("Go.")[-2].usage.input_tokens == 100


def test_an_image_that_the_upstream_refuses_does_not_spoil_the_session(office, model):
    model.respond(EXECUTOR, lambda seen: HttpError(400) if b"AAAA" in seen.raw else "No image.")
    talk = Talk(office.client)
    events = talk.turn({"type": "user.message", "content": [PIXEL]})
    assert [e.error.type for e in of_type(events, "session.error")] == ["media_rejected_error"]
    assert said(events) == said(talk.turn("Next.")) == ["No image."]


def test_an_image_is_kept_if_leaving_it_out_did_not_help(office, model):
    model.queue(EXECUTOR, HttpError(400), HttpError(400))
    talk = Talk(office.client)
    talk.turn({"type": "user.message", "content": [PIXEL]})
    talk.turn("Try again.")
    assert [b"AAAA" in seen.raw for seen in model.requests] == [True, False, True]


def test_an_earlier_image_whose_url_has_expired_does_not_spoil_the_session(office, model):
    model.queue(EXECUTOR, Reply(thinking(), call("lookup")))
    talk = Talk(office.client, tools=[LOOKUP])
    [use] = of_type(talk.turn({"type": "user.message", "content": [linked("old"), PIXEL]}), USE)
    talk.turn({**tool_result(use), "content": [linked("older")]})

    model.respond(EXECUTOR, lambda seen: HttpError(400) if b"/old" in seen.raw else "OK.")
    events = talk.turn({"type": "user.message", "content": [linked("new")]})
    assert {e.error.type for e in of_type(events, "session.error")} == {"media_rejected_error"}
    assert said(events) == ["OK."]

    model.queue(EXECUTOR, HttpError(401))
    talk.turn("Next.")
    assert outline(talk.turn("Again.")) == ["user.message", RUNNING, "agent.message", IDLE]
    assert all(kept in model.requests[-1].raw for kept in (b"/new", b"AAAA"))


def test_an_earlier_image_is_kept_if_leaving_it_out_did_not_help(office, model):
    model.queue(EXECUTOR, "OK.", HttpError(400), HttpError(400))
    talk = Talk(office.client)
    talk.turn({"type": "user.message", "content": [linked("old")]})
    assert talk.turn("Next.")[-1].stop_reason.type == "retries_exhausted"
    talk.turn("Try again.")
    assert [b"/old" in seen.raw for seen in model.requests] == [True, True, False, True]


def test_a_passage_that_would_be_listed_without_its_type_is_refused(office, model):
    model.queue(EXECUTOR, Reply(call("lookup")))
    talk = Talk(office.client, tools=[LOOKUP])
    [use] = of_type(talk.turn("Go."), USE)
    found = {"source": "s", "title": "t", "citations": {"enabled": False}}
    content = [{"type": "search_result", "content": [{"text": "Here."}], **found}]
    with pytest.raises(anthropic.BadRequestError, match=r"content\.0\.type: Field required"):
        talk.send({**tool_result(use), "content": content})


def test_thinking_that_the_upstream_no_longer_accepts_is_left_out(office, model):
    void = HttpError(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    model.queue(EXECUTOR, Reply(thinking("Hm."), "One."), void, Reply(thinking("So."), "Two."))
    talk = Talk(office.client)
    talk.turn("First.")
    assert said(talk.turn("Second.")) == ["Two."]
    talk.turn("Third.")
    assert [words in model.requests[-1].prompt for words in ("Hm.", "So.")] == [False, True]


def test_a_reply_that_cannot_be_stored_is_not_asked_for_again(office, model):
    odd = {"type": "web_fetch_tool_result", "tool_use_id": "srvtoolu_1", "content": {"type": "new"}}
    use = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_fetch", "input": {}}
    model.queue(EXECUTOR, Reply(use, odd))
    assert Talk(office.client).turn("Go.")[-1].stop_reason.type == "retries_exhausted"
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (Reply("No.", stop_reason="refusal"), "refusal"),
        (Reply("I will", stop_reason="max_tokens"), "end_turn"),
        (Reply(stop_reason="end_turn"), "end_turn"),
    ],
    ids=["refused", "cut short", "empty"],
)
def test_an_odd_reply_leaves_a_conversation_that_can_go_on(office, model, reply, reason):
    model.queue(EXECUTOR, reply)
    talk = Talk(office.client, tools=[LOOKUP])
    events = talk.turn("Go.")
    assert (events[-1].stop_reason.type, of_type(events, USE)) == (reason, [])
    assert said(talk.turn("Again.")) == ["OK."]


def test_a_call_that_is_cut_short_is_asked_for_again_but_not_for_ever(gateway, model):
    cut_short = Reply("I will", call("lookup", {"key": "a"}), stop_reason="max_tokens")
    model.queue(EXECUTOR, cut_short, Reply(call("lookup", {"key": "b"})), *[cut_short] * 3)
    talk = Talk(gateway.client, tools=[LOOKUP])
    [use] = of_type(talk.turn("Go."), USE)
    assert use.input == {"key": "b"}
    assert "none of its tool calls ran" in model.requests[-1].prompt

    events = talk.turn(tool_result(use))
    [failure] = of_type(events, "session.error")
    assert (failure.error.type, of_type(events, USE)) == ("tool_use_limit_reached_error", [])
    assert said(talk.turn("Again.")) == ["OK."]


def test_a_call_that_the_upstream_marks_incomplete_is_asked_for_again(office, model):
    use, usage = {"type": "tool_use", "id": "toolu_1", "name": "lookup", "input": {}}, {}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": EXECUTOR}
    events = [
        {"type": "message_start", "message": {**head, "content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": use},
        {"type": "content_block_stop", "index": 0, "incomplete": True},
        {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": usage},
        {"type": "message_stop"},
    ]
    body = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events)
    headers = {"content-type": "text/event-stream"}
    model.queue(EXECUTOR, HttpError(200, headers=headers, body=body.encode()))
    assert said(Talk(office.client, tools=[LOOKUP]).turn("Go.")) == ["OK."]
    assert "none of its tool calls ran" in model.requests[-1].prompt


def test_an_agent_that_never_stops_calling_is_stopped(office, model):
    model.respond(EXECUTOR, lambda _: Reply(call("no_such_tool")))
    events = Talk(office.client).turn("Go.")
    assert of_type(events, "session.error")[0].error.type == "tool_use_limit_reached_error"
    assert len(model.requests) == MAX_ROUNDS


def test_a_budget_pauses_the_session_until_it_is_raised(office, model):
    def budget(cents):
        return {"type": "limit", "max_list_cost": {"amount": str(cents), "currency": "USD"}}

    model.queue(EXECUTOR, Reply(call("advisor"), usage={"input_tokens": 100_000}), "Done.")
    talk = Talk(office.client, multiagent=advised_by(), session={"budget": budget(10)})
    events = talk.turn("Go.")
    assert events[-1].stop_reason.type == "budget_reached"
    assert (events[-2].usage.list_cost.amount, len(model.requests)) == ("30", 1)

    with pytest.raises(anthropic.BadRequestError, match="at its budget"):
        talk.send("More.")
    with pytest.raises(anthropic.BadRequestError, match="must be greater"):
        talk.sessions.update(talk.id, budget=budget(20))
    talk.sessions.update(talk.id, budget=budget(500))
    assert said(talk.settled()) == ["Done."]


def test_previews_add_up_to_the_message_that_follows(office, model):
    model.queue(EXECUTOR, Reply("One, two, three.", " Four."))
    talk = Talk(office.client)
    events = talk.turn("Count.", event_deltas=["agent.message"])

    [start], [whole] = of_type(events, "event_start"), of_type(events, "agent.message")
    pieces = of_type(events, "event_delta")
    assert {piece.event_id for piece in pieces} == {start.event.id} == {whole.id}
    assert "".join(piece.delta.content.text for piece in pieces) == whole.content[0].text
    assert said(events) == ["One, two, three. Four."]
    assert model.requests[0].body["stream"] is True
    assert talk.history() == [event for event in events if not event.type.startswith("event_")]


def test_a_burst_of_events_reaches_a_stream_whole_and_in_order(office):
    talk = Talk(office.client)
    with talk.listen() as stream:
        sent = [echo for _ in range(3) for echo in talk.send(*[{"type": "user.interrupt"}] * 300)]
        talk.send("Done?")
        assert [dump(event) for event in until(stream)[:900]] == [dump(echo) for echo in sent]


async def test_the_sdks_tool_runner_serves_a_session(office, model):
    @anthropic.beta_async_tool
    async def lookup(key: str) -> str:
        """Look a key up."""
        return f"The value of {key}."

    model.queue(EXECUTOR, Reply(call("lookup", {"key": "a"})), "Done.")
    talk = Talk(office.client, tools=[LOOKUP], session={"initial_events": [message("Go.")]})
    http = anthropic.DefaultAsyncHttpxClient(trust_env=False)
    async with anthropic.AsyncAnthropic(
        base_url=office.url, api_key=CLIENT_KEY, http_client=http
    ) as client:
        runner = client.beta.sessions.events.tool_runner(talk.id, tools=[lookup], max_idle=0.1)
        assert len([each async for each in runner]) == 1
    assert said(talk.settled()) == ["Done."]
    assert "The value of a." in model.requests[-1].prompt
