import json
import re

import anthropic
import pytest

from tests.agents.talking import (
    CONSULTATION,
    LOOKUP,
    WORKER,
    Talk,
    of_type,
    outline,
    roster,
    said,
    tool_result,
    until,
)
from tests.harness import ADVISOR, EXECUTOR, Gate, HttpError, Reply, Stall, call, eventually

ADVISOR_ENTRY = {"type": "advisor", "model": ADVISOR}


def team(client, *more, **worker):
    member = client.beta.agents.create(name="digger", model=WORKER, system="Dig.", **worker)
    return Talk(client, multiagent=roster(member.id, *more))


def delegate(words="Dig here.", **to):
    return call("send_to_agent", {**(to or {"agent": "digger"}), "message": words})


def test_a_coordinator_delegates_to_threads_that_work_at_the_same_time(gateway, model):
    gates = {"north": Gate(), "south": Gate()}

    def dig(seen):
        side = "north" if "north" in seen.prompt else "south"
        return Reply(f"Gold in the {side}.", fault=gates[side])

    model.queue(EXECUTOR, Reply(delegate("Try north."), delegate("Try south.")), "Waiting.")
    model.respond(WORKER, dig)
    talk = team(gateway.client)
    with talk.listen() as stream:
        talk.send("Find gold, quietly.")
        events = until(stream, "agent.message")
        for gate in gates.values():
            gate.wait()
        assert [thread.status for thread in talk.threads()] == ["idle", "running", "running"]
        assert talk.retrieve().status == "running"
        for gate in gates.values():
            gate.open()
        events += until(stream)

    primary, *children = talk.threads()
    reports = of_type(events, "agent.thread_message_received")
    assert {each.from_session_thread_id for each in reports} == {child.id for child in children}
    assert {each.from_agent_name for each in reports} == {"digger"}
    assert all(f"Gold in the {side}." in model.sent_to(EXECUTOR)[-1].prompt for side in gates)
    assert all("quietly" not in seen.prompt for seen in model.sent_to(WORKER))
    assert not any("Gold" in words for words in said(events))
    assert outline(talk.history(children[0])) == [
        *("agent.thread_message_received", "session.thread_status_running", "agent.message"),
        *("agent.thread_message_sent", "session.thread_status_idle"),
    ]
    spent = sum(thread.usage.input_tokens for thread in (primary, *children))
    assert spent == talk.retrieve().usage.input_tokens


def test_a_follow_up_reaches_a_thread_that_remembers(office, model):
    model.queue(EXECUTOR, Reply(delegate("Dig once.")))
    talk = team(office.client)
    talk.turn("Go.")
    child = talk.threads()[1]
    model.queue(EXECUTOR, Reply(delegate("Dig deeper.", thread_id=child.id)))
    with talk.sessions.threads.events.stream(child.id, session_id=talk.id) as stream:
        talk.turn("More.")
        assert said(until(stream, "session.thread_status_idle")) == ["OK."]
    assert len(talk.threads()) == 2
    assert re.search("(?s)Dig once.*Dig deeper", model.sent_to(WORKER)[-1].prompt)


def test_only_the_primary_thread_has_the_advisor_and_the_roster(office, model):
    model.queue(EXECUTOR, Reply(call("list_agents"), delegate(agent="lead")))
    team(office.client, ADVISOR_ENTRY, {"type": "self"}).turn("Go.")

    assert model.requests[0].tool_names == ["list_agents", "send_to_agent", "advisor"]
    [copy] = [seen for seen in model.requests if "Go." not in seen.prompt]
    assert copy.tool_names == []
    listed = model.requests[-1].body["messages"][2]["content"][0]["content"][0]["text"]
    assert [each["name"] for each in json.loads(listed)["agents"]] == ["digger", "lead"]


def test_a_session_holds_25_children_and_consultations_do_not_count(office, model):
    model.queue(EXECUTOR, Reply(*[delegate() for _ in range(26)]))
    talk = team(office.client, ADVISOR_ENTRY)
    talk.turn("Go.")
    children = talk.threads()[1:]
    assert len(children) == len(model.sent_to(WORKER)) == 25
    assert "limit of 25 threads" in model.sent_to(EXECUTOR)[-1].prompt

    model.queue(EXECUTOR, Reply(call("advisor")))
    assert outline(talk.turn("Ask."))[2:7] == CONSULTATION
    assert talk.sessions.threads.archive(children[0].id, session_id=talk.id).archived_at
    model.queue(EXECUTOR, Reply(delegate()))
    talk.turn("One more.")
    assert len(talk.threads(statuses=["idle"])) == 1 + 25
    assert len(model.sent_to(WORKER)) == 26


def test_a_childs_custom_call_is_shown_on_the_session_and_answered_there(office, model):
    model.queue(EXECUTOR, Reply(delegate()))
    model.queue(WORKER, Reply(call("lookup")), "It is here.")
    talk = team(office.client, tools=[LOOKUP])
    events = talk.turn("Go.")
    [use], child = of_type(events, "agent.custom_tool_use"), talk.threads()[1]
    assert (use.session_thread_id, events[-1].stop_reason.event_ids) == (child.id, [use.id])
    assert of_type(talk.history(child), use.type)[0].session_thread_id is None

    assert talk.turn(tool_result(use))[-1].stop_reason.type == "end_turn"
    assert "It is here." in model.sent_to(EXECUTOR)[-1].prompt


def test_the_coordinator_hears_of_a_child_that_fails(office, model):
    model.queue(EXECUTOR, Reply(delegate()))
    model.queue(WORKER, HttpError(403))
    assert team(office.client).turn("Go.")[-1].stop_reason.type == "end_turn"
    assert "stopped without a report" in model.sent_to(EXECUTOR)[-1].prompt


def test_the_coordinator_hears_of_a_child_that_is_archived_while_the_budget_holds_it(office, model):
    model.queue(EXECUTOR, Reply(delegate(), usage={"input_tokens": 100_000}))
    member = office.client.beta.agents.create(name="digger", model=WORKER)
    budget = {"type": "limit", "max_list_cost": {"amount": "1", "currency": "USD"}}
    talk = Talk(office.client, multiagent=roster(member.id), session={"budget": budget})
    talk.turn("Go.")
    talk.sessions.threads.archive(talk.threads()[1].id, session_id=talk.id)
    talk.sessions.update(talk.id, budget=None)
    talk.settled()
    assert "closed this thread before it reported" in model.requests[-1].prompt


def test_an_interrupt_stops_one_child_or_all(office, model):
    model.queue(EXECUTOR, Reply(delegate(), delegate()))
    model.respond(WORKER, lambda _: Reply("Digging", fault=Stall()))
    talk = team(office.client)
    talk.send("Go.")
    eventually(lambda: len(model.requests) == 4 and talk.threads()[0].status == "idle")
    _, first, _ = talk.threads()
    with pytest.raises(anthropic.BadRequestError, match="interrupt"):
        talk.sessions.threads.archive(first.id, session_id=talk.id)

    talk.send({"type": "user.interrupt", "session_thread_id": first.id})
    assert [thread.status for thread in talk.threads()] == ["idle", "idle", "running"]
    talk.interrupt()
    assert all(seen.hung_up.wait(5) for seen in model.sent_to(WORKER))
    assert len(model.requests) == 4
