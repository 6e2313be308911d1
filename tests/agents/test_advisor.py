import json

import anthropic
import pytest

from tests.agents.talking import (
    CONSULTATION,
    IDLE,
    RUNNING,
    Talk,
    advised_by,
    of_type,
    outline,
    roster,
    said,
    settings,
    until,
)
from tests.harness import (
    ADVISOR,
    EXECUTOR,
    SEALED_ADVISOR,
    Gate,
    HttpError,
    Reply,
    Stall,
    advisor_tool,
    call,
    dump,
    eventually,
    thinking,
)

FAILED = [CONSULTATION[step] for step in (0, 1, 4)]
FORMS = {
    "roster": lambda model: roster({"type": "advisor", "model": model}),
    "switches": advised_by,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_consultation_is_a_thread_of_its_own(gateway, model, form):
    model.queue(EXECUTOR, Reply(call("advisor")), "A heap it is.")
    model.queue(ADVISOR, "Use a heap.")
    talk = Talk(gateway.client, multiagent=FORMS[form](ADVISOR))
    events = talk.turn("Sort this.")

    assert outline(events) == ["user.message", RUNNING, *CONSULTATION, "agent.message", IDLE]
    assert events[-1].stop_reason.type == "end_turn"
    assert said(events) == ["A heap it is."]
    assert "Use a heap." in model.requests[-1].prompt
    assert talk.history() == events

    primary, consultation = talk.threads()
    [advice] = of_type(events, "agent.thread_message_received")
    assert (advice.from_agent_name, advice.content[0].text) == ("anthropic.advisor", "Use a heap.")
    assert advice.from_session_thread_id == consultation.id
    assert dump(consultation.agent) == {"type": "advisor", "model": ADVISOR}
    assert (consultation.parent_thread_id, consultation.status) == (primary.id, "terminated")
    [sent] = of_type(talk.history(consultation), "agent.thread_message_sent")
    assert (sent.content, sent.to_session_thread_id) == (advice.content, primary.id)


def test_usage_is_counted_for_each_thread_and_for_the_session(gateway, model):
    def using(tokens):
        return {"input_tokens": tokens, "output_tokens": tokens // 10}

    model.queue(EXECUTOR, Reply(call("advisor"), usage=using(10_000)))
    model.queue(EXECUTOR, Reply("Done.", usage=using(20_000)))
    model.queue(ADVISOR, Reply("Go on.", usage=using(40_000)))
    talk = Talk(gateway.client, multiagent=advised_by())
    events = talk.turn("Go.")

    spans = of_type(events, "span.model_request_end")
    assert [span.model_usage.input_tokens for span in spans] == [10_000, 20_000]
    assert [thread.usage.input_tokens for thread in talk.threads()] == [30_000, 40_000]
    total = talk.retrieve().usage
    assert (total.input_tokens, total.output_tokens) == (70_000, 7_000)
    assert dump(events[-2].usage) == dump(total)


def test_consultations_that_overlap_each_pay_for_their_own_call(office, model):
    gate = Gate(at="headers")
    model.queue(EXECUTOR, Reply(call("advisor"), call("advisor")))
    model.queue(ADVISOR, Reply("Slow.", usage={"input_tokens": 100}, fault=gate))
    model.queue(ADVISOR, Reply("Quick.", usage={"input_tokens": 7}))
    talk = Talk(office.client, multiagent=advised_by())
    talk.send("Go.")
    eventually(lambda: len(model.requests) == 3)
    gate.open()

    advice = of_type(talk.settled(), "agent.thread_message_received")
    paid = {thread.id: thread.usage.input_tokens for thread in talk.threads()}
    shares = {each.content[0].text: paid[each.from_session_thread_id] for each in advice}
    assert shares == {"Slow.": 100, "Quick.": 7}


def test_encrypted_advice_is_redacted_everywhere_but_in_the_agents_prompt(gateway, model):
    model.queue(EXECUTOR, Reply(call("advisor")), "Done.")
    model.queue(SEALED_ADVISOR, "Secret counsel.")
    talk = Talk(gateway.client, multiagent=advised_by(SEALED_ADVISOR))
    events = talk.turn("Go.", event_deltas=["agent.message", "agent.thinking"])
    talk.turn("And again.")

    threads = talk.threads()
    stored = [event for thread in threads for event in talk.history(thread)]
    messages = [e for e in (*events, *stored) if e.type.startswith("agent.thread_message")]
    assert [dump(each)["content"] for each in messages] == [[{"type": "redacted"}]] * 3
    surfaces = json.dumps([dump(each) for each in (*events, *stored, *threads, talk.retrieve())])
    assert "counsel" not in surfaces
    assert "sc1." not in surfaces
    assert all("Secret counsel." in seen.prompt for seen in model.sent_to(EXECUTOR)[1:])


def test_the_turn_survives_a_failed_consultation(gateway, model):
    model.queue(EXECUTOR, Reply(call("advisor")), "On my own, then.")
    model.queue(ADVISOR, HttpError(500))
    events = Talk(gateway.client, multiagent=advised_by()).turn("Go.")

    assert outline(events) == ["user.message", RUNNING, *FAILED, "agent.message", IDLE]
    assert said(events) == ["On my own, then."]


@pytest.mark.parametrize("named", [True, False], ids=["the advisor's thread", "the session"])
def test_an_interrupt_ends_a_consultation(office, model, named):
    stall = Stall()
    model.queue(EXECUTOR, Reply(call("advisor")), "On my own, then.")
    model.queue(ADVISOR, Reply("Never heard.", usage={"input_tokens": 100}, fault=stall))
    talk = Talk(office.client, multiagent=advised_by())
    with talk.listen() as stream:
        talk.send("Go.")
        thread = until(stream, "session.thread_status_running")[-1].session_thread_id
    stall.wait()
    events = talk.interrupt(thread if named else None)

    rest = ["agent.message"] if named else []
    assert outline(events) == ["user.interrupt", *CONSULTATION[3:], *rest, IDLE]
    assert events[-1].stop_reason.type == "end_turn"
    assert model.sent_to(ADVISOR)[0].hung_up.wait(5)
    assert said(talk.turn("Next."))
    assert len(model.sent_to(ADVISOR)) == 1
    eventually(lambda: talk.threads()[1].usage.input_tokens == 100)
    assert sum(t.usage.input_tokens for t in talk.threads()) == talk.retrieve().usage.input_tokens


def test_an_advisor_that_is_no_longer_allowed_fails_only_its_consultation(
    start_gateway, fake_anthropic, model
):
    retained = "claude-fable-5"
    gateway = start_gateway(settings(fake_anthropic, retention="standard"))
    model.queue(EXECUTOR, *[Reply(thinking("Hm."), call("advisor")), "Done."] * 2)
    talk = Talk(gateway.client, multiagent=advised_by(retained))
    talk.turn("First.")
    gateway.restart(settings(fake_anthropic, retention="zdr"))
    talk.client = gateway.client

    assert outline(talk.turn("Second."))[3:] == [*FAILED, "agent.message", IDLE]
    assert len(model.sent_to(retained)) == 1
    assert model.requests[-1].body["tools"] == model.requests[0].body["tools"]
    assert "crashed" not in gateway.log


def test_a_session_and_a_messages_request_make_the_same_advisor_call(in_front_of, model):
    gateway = in_front_of("bedrock")
    for _ in range(2):
        model.queue(EXECUTOR, Reply("Let me ask.", call("advisor", id="toolu_1")), "Done.")
    Talk(gateway.client, system="Be brief.", multiagent=advised_by()).turn("Sort this.")
    tools = [advisor_tool(caching={"type": "ephemeral"})]
    gateway.ask("Sort this.", system="Be brief.", tools=tools)

    from_session, from_messages = model.sent_to(ADVISOR)
    assert "Sort this." in from_session.prompt
    assert b"cache_control" in from_session.raw
    assert from_session.raw == from_messages.raw


def test_each_prompt_extends_the_last_so_that_thinking_and_the_cache_hold(office, model):
    model.queue(EXECUTOR, Reply(thinking("Hm."), call("advisor")), Reply(thinking("So."), "One."))
    talk = Talk(office.client, multiagent=advised_by())
    assert len(of_type(talk.turn("First."), "agent.thinking")) == 2
    talk.turn("Second.")

    prompts = [seen.body["messages"] for seen in model.sent_to(EXECUTOR)]
    assert [each[-1]["content"][-1].pop("cache_control") for each in prompts]
    assert [prompts[2][: len(each)] for each in prompts] == prompts
    assert [len(each) for each in prompts] == [1, 3, 5]


@pytest.mark.parametrize("form", FORMS)
def test_a_bad_pair_is_refused_when_saved_and_when_a_session_is_created(office, form):
    beta, multiagent = office.client.beta, FORMS[form](ADVISOR)
    both = f"(?=.*{ADVISOR})(?=.*{SEALED_ADVISOR})"
    with pytest.raises(anthropic.BadRequestError, match=both):
        beta.agents.create(name="a", model=SEALED_ADVISOR, multiagent=multiagent)
    agent = beta.agents.create(name="a", model=EXECUTOR, multiagent=multiagent)
    with pytest.raises(anthropic.BadRequestError, match=both):
        beta.agents.update(agent.id, model=SEALED_ADVISOR)
    stronger = {"type": "agent_with_overrides", "id": agent.id, "model": SEALED_ADVISOR}
    with pytest.raises(anthropic.BadRequestError, match=both):
        beta.sessions.create(agent=stronger, environment_id=beta.environments.create(name="e").id)
