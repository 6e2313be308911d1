"""Whatever the models and the client do, the upstream gets prompts that it accepts."""

import random
from collections import Counter
from contextlib import suppress

import anthropic
import pytest

from tests.agents.talking import (
    IDLE,
    LOOKUP,
    WORKER,
    Talk,
    confirmation,
    of_type,
    roster,
    said,
    tool_result,
    toolset,
)
from tests.harness import ADVISOR, HttpError, Reply, Stall, call, eventually

ASK = {"type": "always_ask"}
TOOLS = [
    LOOKUP,
    {**LOOKUP, "name": "pay", "permission_policy": ASK},
    toolset({"name": "web_fetch", "permission_policy": ASK}),
]
ARGUMENTS = {
    "send_to_agent": {"agent": "digger", "message": "Dig."},
    "web_search": {"query": "tower"},
    "web_fetch": {"url": "not a URL"},
}
STEPS = 40


def any_reply(choose, seen):
    names = choose.choices(seen.tool_names, k=choose.randrange(4)) if seen.tool_names else []
    blocks = ["Words.", *(call(name, ARGUMENTS.get(name)) for name in names)]
    faults = [Reply(*blocks, fault=Stall()), HttpError(choose.choice([400, 500]))]
    faults += [HttpError(413), HttpError(413), Reply(*blocks, stop_reason="max_tokens")]
    return choose.choice([Reply(*blocks)] * 8 + faults)


def any_event(choose, talk):
    events = talk.history()
    uses = [event for event in events if event.type.endswith("tool_use")][-4:]
    threads = [
        None,
        *(event.session_thread_id for event in of_type(events, "session.thread_created")[-2:]),
    ]
    answers = [confirmation(use, verdict) for use in uses for verdict in ("allow", "deny")]
    answers += map(tool_result, uses)
    interrupt = {"type": "user.interrupt", "session_thread_id": choose.choice(threads)}
    return (
        [*choose.sample(answers, len(answers)), "More."] if choose.random() < 0.8 else [interrupt]
    )


@pytest.mark.parametrize("seed", [1])
def test_every_call_is_closed_and_the_session_can_go_on(gateway, model, seed):
    models, client = random.Random(seed), random.Random(seed)
    model.respond("*", lambda seen: any_reply(models, seen))
    member = gateway.client.beta.agents.create(name="digger", model=WORKER, tools=TOOLS)
    team = roster(member.id, {"type": "advisor", "model": ADVISOR})
    talk = Talk(gateway.client, tools=TOOLS, multiagent=team)
    for _ in range(STEPS):
        for event in any_event(client, talk):
            with suppress(anthropic.BadRequestError):
                talk.send(event)
                break
    talk.send({"type": "user.interrupt"})
    model.respond("*", lambda _: "The end.")
    assert said(talk.turn("Finish.")) == ["The end."]

    for thread in talk.threads():
        events = talk.history(thread)
        own = [e for e in events if getattr(e, "session_thread_id", None) is None]
        counts = Counter(event.type for event in own)
        assert thread.status == ("terminated" if thread.agent.type == "advisor" else "idle")
        assert counts["span.model_request_start"] == counts["span.model_request_end"]
        assert counts["agent.custom_tool_use"] == counts["user.custom_tool_result"]
        results = Counter(event.tool_use_id for event in of_type(own, "agent.tool_result"))
        assert results == Counter(event.id for event in of_type(own, "agent.tool_use"))
    assert talk.history()[-1].type == IDLE

    def adds_up():
        threads = sum(thread.usage.input_tokens for thread in talk.threads())
        return threads == talk.retrieve().usage.input_tokens

    eventually(adds_up)
