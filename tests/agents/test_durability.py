"""A session outlives its client, its worker and its replica."""

import itertools
import re
import signal
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import anthropic
import pytest

from tests.agents.talking import (
    CONSULTATION,
    IDLE,
    LOOKUP,
    RUNNING,
    SEALING_KEY,
    WORKER,
    Talk,
    advised_by,
    of_type,
    outline,
    query,
    roster,
    said,
    settings,
    tool_result,
    until,
)
from tests.harness import ADVISOR, EXECUTOR, Gate, Reply, Stall, call, eventually

# The model calls of the turn under test, by the reply that each gives.
STEPS = ("Asking.", "Advice.", "Looking.", "Finished.")
WHOLE_TURN = [
    *("user.message", RUNNING, "agent.message", *CONSULTATION, "agent.message"),
    *("agent.custom_tool_use", IDLE, "user.custom_tool_result", RUNNING, "agent.message", IDLE),
]


class Script:
    """Plays that turn for any number of sessions, each known by its first message."""

    def __init__(self, model):
        self.calls = Counter()
        self.faults = {}
        model.respond("*", self._reply)

    def _reply(self, seen):
        name = seen.prompt.partition("<<")[2].partition(">>")[0]
        step = 1 if seen.model == ADVISOR else 0
        if seen.model == EXECUTOR and "Advice." in seen.prompt:
            step = 3 if "Found it." in seen.prompt else 2
        self.calls[name, step] += 1
        calls = {0: [call("advisor")], 2: [call("lookup")]}.get(step, [])
        return Reply(STEPS[step], *calls, fault=self.faults.pop((name, step), None))

    def counts(self, name):
        return [self.calls[name, step] for step in range(len(STEPS))]


def answer(talk):
    events = talk.settled()
    if events[-1].stop_reason.type == "requires_action":
        talk.send(tool_result(of_type(events, "agent.custom_tool_use")[0]))


def finish(talk, client):
    talk.client = client
    answer(talk)
    events = talk.settled()
    assert outline(events) == WHOLE_TURN
    assert len({event.id for event in events}) == len(events)
    starts, ends = (of_type(events, f"span.model_request_{side}") for side in ("start", "end"))
    assert [end.model_request_start_id for end in ends] == [start.id for start in starts]
    assert (len(starts), len(talk.threads())) == (3, 2)
    return events


def new_talk(gateway):
    return Talk(gateway.client, tools=[LOOKUP], multiagent=advised_by())


def held_at_each_step(gateway, script):
    """A session stalled early and one stalled late in each model call, and one left idle."""
    talks = {}
    for step, phase in itertools.product(range(len(STEPS)), ("headers", "end")):
        name = f"{step} {phase}"
        script.faults[name, step] = stall = Stall(at=phase)
        talks[name] = talk = new_talk(gateway)
        talk.send(f"<<{name}>>")
        if step == 3:
            answer(talk)
        stall.wait()
    talks["waiting"] = new_talk(gateway)
    talks["waiting"].turn("<<waiting>>")
    return talks


def finish_all(talks, before, script, client):
    for name, talk in talks.items():
        assert finish(talk, client)[: len(before[name])] == before[name]
        # Only the call that was cut off is made again.
        assert script.counts(name) == [1 + name.startswith(str(step)) for step in range(len(STEPS))]


def test_killed_at_each_step_the_gateway_finishes_unasked(start_gateway, fake_anthropic, model):
    gateway, script = start_gateway(settings(fake_anthropic)), Script(model)
    talks = held_at_each_step(gateway, script)
    before = {name: talk.history() for name, talk in talks.items()}
    gateway.kill()
    gateway.start()

    eventually(lambda: not query(gateway, "SELECT 1 FROM agent_threads WHERE run > ''"), 30)
    finish_all(talks, before, script, gateway.client)


def test_killed_in_full_flow_it_repeats_no_call_that_was_stored(
    start_gateway, fake_anthropic, model
):
    gateway, script = start_gateway(settings(fake_anthropic)), Script(model)
    talks, gate = {str(number): new_talk(gateway) for number in range(20)}, Gate(at="headers")
    for name, talk in talks.items():
        script.faults[name, 0] = gate
        talk.send(f"<<{name}>>")
    eventually(lambda: len(model.requests) == len(talks))
    gate.open()
    eventually(lambda: len(model.requests) >= 2.2 * len(talks))
    gateway.kill()

    results = """SELECT count(*) FROM agent_events JOIN agent_threads ON thread = id WHERE
        session = ? AND type IN ('span.model_request_end', 'agent.thread_message_received')"""
    stored = {name: query(gateway, results, talk.id)[0][0] for name, talk in talks.items()}
    assert 0 < sum(stored.values()) < 3 * len(talks)
    gateway.start()
    for name, talk in talks.items():
        finish(talk, gateway.client)
        assert script.counts(name)[: stored[name]] == [1] * stored[name]


def test_a_stop_lets_the_step_under_way_finish_and_hands_on_the_rest(
    start_gateway, fake_anthropic, model
):
    gateway = start_gateway({**settings(fake_anthropic), "agents": {"takeover_after": 600}})
    member, gate = gateway.client.beta.agents.create(name="digger", model=WORKER), Gate()
    sending = call("send_to_agent", {"agent": "digger", "message": "Dig."})
    model.queue(EXECUTOR, Reply(sending, fault=gate))
    talk = Talk(gateway.client, multiagent=roster(member.id))
    with talk.listen() as stream:
        talk.send("Go.")
        gate.wait()
        gateway.signal()
        with pytest.raises(anthropic.APIStatusError, match="Open the stream again"):
            until(stream)
    gate.open()
    assert (gateway.wait(), len(model.requests)) == (0, 1)

    gateway.start()
    talk.client = gateway.client
    assert len(of_type(talk.settled(), "agent.thread_message_received")) == 1
    assert len(model.sent_to(WORKER)) == 1
    assert "error" not in gateway.log.lower()


def test_any_worker_takes_a_sessions_events_and_streams_it(start_gateway, fake_anthropic, model):
    gateway = start_gateway(settings(fake_anthropic, server={"workers": 2}))
    talk = Talk(gateway.client)
    with talk.listen() as stream:
        for _ in range(8):
            with gateway.sdk() as talk.client:  # A new connection may reach either worker.
                talk.send("Hello.")
            assert said(until(stream)) == ["OK."]
    assert len(model.requests) == 8


@pytest.fixture
def replicas(start_gateway, fake_anthropic, postgres_url):
    config = settings(fake_anthropic, database_url=postgres_url)
    return lambda: start_gateway(config, env=SEALING_KEY)


def test_on_postgresql_the_surviving_replica_finishes(replicas, model):
    doomed, script = replicas(), Script(model)
    talks = held_at_each_step(doomed, script)
    before = {name: talk.history() for name, talk in talks.items()}
    survivor = replicas()
    doomed.kill()

    # The survivor has had no request at all.
    eventually(lambda: sum(count == 2 for count in script.calls.values()) == 8, 30)
    finish_all(talks, before, script, survivor.client)


def test_replicas_share_streams_and_interrupts_and_a_frozen_one_stores_nothing_twice(
    replicas, model
):
    gate, stall = Gate(), Stall()
    model.queue(EXECUTOR, Reply("Too late.", fault=gate), "Once.", Reply("Cut off.", fault=stall))
    first = replicas()
    talk = Talk(first.client)
    talk.send("Go.")
    gate.wait()
    second = replicas()
    talk.client = second.client
    with talk.listen() as stream:
        first.signal(signal.SIGSTOP)
        assert said(until(stream)) == ["Once."]
        gate.open()
        first.signal(signal.SIGCONT)

        talk.client = first.client
        talk.send("Again.")
        stall.wait()
        talk.client = second.client
        talk.send({"type": "user.interrupt"})
        assert outline(until(stream)) == ["user.message", RUNNING, "user.interrupt", IDLE]
    assert model.requests[-1].hung_up.wait(5)
    assert said(talk.history()) == ["Once."]


def test_a_replica_that_was_taken_for_dead_leaves_the_rest_of_the_turn_alone(replicas, model):
    frozen, taken_over = Gate(), Gate()
    model.queue(EXECUTOR, Reply(call("unknown"), fault=frozen), Reply(call("unknown")))
    model.queue(EXECUTOR, Reply("Once.", fault=taken_over))
    first = replicas()
    talk = Talk(first.client)
    talk.send("Go.")
    frozen.wait()
    replicas()
    first.signal(signal.SIGSTOP)
    taken_over.wait()
    first.signal(signal.SIGCONT)
    eventually(lambda: "another worker has taken over" in first.log)
    frozen.open()
    eventually(lambda: first.log.count('"/v1/sessions/step"') == 1)
    taken_over.open()
    assert (said(talk.settled()), len(model.requests)) == (["Once."], 3)


def test_a_reply_waits_for_a_database_that_is_away(replicas, postgres, model):
    gate = Gate()
    model.queue(EXECUTOR, Reply("Paid for once.", fault=gate))
    gateway = replicas()
    talk = Talk(gateway.client)
    with talk.listen() as stream:
        talk.send("Go.")
        gate.wait()
        postgres.stop()
        try:
            gate.open()
            eventually(lambda: "waits to be stored" in gateway.log)
            assert gateway.http.get(f"/v1/sessions/{talk.id}").status_code == 503
        finally:
            postgres.start()
        assert said(until(stream)) == ["Paid for once."]
    assert len(model.requests) == 1
    assert said(talk.turn("And now?")) == ["OK."]


def restored(gateway, sample):
    with closing(sqlite3.connect(gateway.state_dir / "secondchair.db")) as database:
        database.executescript(Path(__file__).with_name(sample).read_text())
    talk = Talk(gateway.client)
    talk.id = list(talk.sessions.list())[-1].id
    return talk


def test_a_stored_session_that_was_compacted_goes_on(start_gateway, fake_anthropic, model):
    talk = restored(start_gateway(settings(fake_anthropic), env=SEALING_KEY), "format_2.sql")
    assert said(talk.turn("And now?")) == ["OK."]
    [seen] = model.requests
    assert re.search("(?s)In short: <0> <1>.*<3> long.*And now", seen.prompt)
    assert "<0> long" not in seen.prompt
    assert of_type(talk.history(), "user.message")[0].content[0].text.startswith("<0> long")


def test_a_session_stored_by_the_first_release_goes_on(start_gateway, fake_anthropic, model):
    """format_1.sql holds a session that has had redacted advice and waits on a custom call."""
    gateway = start_gateway(settings(fake_anthropic), env=SEALING_KEY)
    talk = restored(gateway, "format_1.sql")
    old = talk.retrieve()

    assert gateway.client.beta.agents.retrieve(old.agent.id).system == "Be exact."
    assert gateway.client.beta.environments.retrieve(old.environment_id).name == "here"
    finish(talk, gateway.client)
    [seen] = model.requests
    assert re.search("(?s)Be exact.*Begin.*Asking.*Advice.*Looking.*Found it", seen.prompt)
