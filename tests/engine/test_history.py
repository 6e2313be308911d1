"""Histories as clients really send them. The strict fake checks the pairing of each one."""

import json

import pytest

from tests.harness import (
    ADVISOR,
    ADVISOR_BETA,
    EXECUTOR,
    SEALED_ADVISOR,
    Reply,
    advisor_tool,
    assistant,
    call,
    client_tool,
    dump,
    only,
    read_sse,
    result,
    signed,
    thinking,
    types,
    user,
)

ASKS = Reply(call("advisor"))
THEIR_CALL = {"type": "server_tool_use", "id": "srvtoolu_01Ab", "name": "advisor", "input": {}}
THEIR_ADVICE = {
    "type": "advisor_tool_result",
    "tool_use_id": "srvtoolu_01Ab",
    "content": {"type": "advisor_redacted_result", "encrypted_content": "EsgCCioIERgC"},
}


def post(gateway, messages, **fields):
    body = {"model": EXECUTOR, "max_tokens": 99, "messages": messages, **fields}
    return gateway.http.post("/v1/messages", json=body, headers={"anthropic-beta": ADVISOR_BETA})


@pytest.fixture
def consulted(gateway, model):
    """A call and its sealed result, as the gateway made them."""
    model.queue(EXECUTOR, ASKS)
    model.queue(SEALED_ADVISOR, "Mind the gap.")
    blocks = dump(gateway.ask(tools=[advisor_tool(SEALED_ADVISOR)]))["content"][:2]
    model.reset()
    return blocks


def test_a_result_whose_call_was_lost_becomes_context(gateway, model, consulted):
    history = [user("Summary."), assistant(consulted[1], "Noted."), user("Go on.")]
    response = post(gateway, history, tools=[advisor_tool()])
    assert "without its call" in response.headers["secondchair-changed"]
    assert "Mind the gap." in model.requests[0].prompt


def test_a_result_split_from_its_call_by_a_reminder_is_paired_by_id(gateway, model, consulted):
    asked, answered = consulted
    history = [
        user("Hi"),
        assistant(asked),
        user("Reminder."),
        assistant(answered, "Ok"),
        user("?"),
    ]
    assert post(gateway, history, tools=[advisor_tool()]).status_code == 200
    prompt = model.requests[0].prompt
    assert prompt.index("Mind the gap.") < prompt.index("Reminder.")


def test_an_abandoned_pause_is_closed_with_an_error(gateway, model, consulted):
    history = [user("Hi"), assistant(consulted[0]), user("Never mind. What time is it?")]
    response = post(gateway, history, tools=[advisor_tool()])
    assert [block["type"] for block in response.json()["content"]] == ["text"]
    assert "abandoned" in response.headers["secondchair-changed"]
    assert "was not run" in model.requests[0].prompt
    assert len(model.requests) == 1


def test_a_pending_call_needs_its_tool(gateway, model, consulted):
    response = post(gateway, [user("Hi"), assistant(consulted[0])])
    assert response.status_code == 400
    assert "must still be declared" in response.text
    assert not model.requests


@pytest.mark.parametrize("change", ["flip", "truncate", "other call", "foreign", "renamed"])
def test_altered_advice_is_a_400_that_names_the_block(gateway, model, consulted, change):
    asked, answered = consulted
    blob = answered["content"]["encrypted_content"]
    if change in ("other call", "renamed"):
        asked["id"] = answered["tool_use_id"] = "srvtoolu_" + (
            "sc_x" if change != "renamed" else "x"
        )
    answered["content"]["encrypted_content"] = {
        "flip": blob[:30] + ("A" if blob[30] != "A" else "B") + blob[31:],
        "truncate": blob[:-4],
        "foreign": "EsgCCioIERgC",
    }.get(change, blob)
    response = post(gateway, [user("Hi"), assistant(asked, answered, "Ok"), user("More.")])
    assert response.status_code == 400
    assert response.json()["error"]["message"].startswith("messages.1.content.1: ")
    assert not model.requests


def test_anthropics_sealed_advice_goes_only_where_it_can_be_opened(gateway, upstream, model):
    history = [user("Hi"), assistant(THEIR_CALL, THEIR_ADVICE, "Ok"), user("More.")]
    response = post(gateway, history, tools=[advisor_tool()])
    assert response.status_code == 200
    sent = model.requests[0]
    if upstream.kind == "anthropic":
        assert sent.body["messages"][1]["content"][:2] == [THEIR_CALL, THEIR_ADVICE]
    else:
        assert b"EsgCCioIERgC" not in sent.raw
        assert "cannot be read here" in sent.prompt
        assert "replaced by a note" in response.headers["secondchair-changed"]


@only("anthropic")
def test_an_abandoned_native_call_is_closed_natively(gateway, model):
    assert (
        post(gateway, [user("Hi"), assistant(THEIR_CALL), user("Never mind.")]).status_code == 200
    )
    closed = model.requests[0].body["messages"][1]["content"][1]
    assert closed["content"] == {"type": "advisor_tool_result_error", "error_code": "unavailable"}


@only("anthropic")
def test_another_vendors_ids_map_the_same_way_each_time(gateway, model):
    foreign = call("lookup", id="functions.lookup:0")
    history = [user("Hi"), assistant(foreign), user(result(foreign))]
    for _ in range(2):
        assert post(gateway, history, tools=[client_tool()]).status_code == 200
    first, second = (seen.body["messages"] for seen in model.requests)
    assert first == second
    assert first[1]["content"][0]["id"].startswith("toolu_")


@only("anthropic")
def test_unsigned_thinking_is_dropped_for_claude(gateway, model):
    unsigned = {**thinking("Guesswork."), "signature": ""}
    response = post(gateway, [user("Hi"), assistant(unsigned, "Ok"), user("More.")])
    assert "without a signature" in response.headers["secondchair-changed"]
    assert model.requests[0].body["messages"][1] == assistant("Ok")


@only("anthropic")
def test_unknown_blocks_fields_and_events_pass_through_in_order(gateway, upstream, model, stream):
    upstream.strict = False
    novel = {"type": "hologram", "depth": [1, 2]}
    marked = {"type": "text", "text": "Hi", "mood": "warm"}
    model.queue(EXECUTOR, Reply("A", novel, call("advisor")), "B")
    history = [user(novel, marked), assistant(marked, novel), user("Go.")]
    response = post(gateway, history, tools=[advisor_tool()], stream=stream)
    assert '{"type":"hologram","depth":[1,2]}' in response.text
    sent = model.requests[-1].body["messages"]
    assert sent[:3] == history
    assert sent[3]["content"][1] == novel


def test_a_system_message_may_have_only_a_setting(gateway, gateways, model):
    setting = {"role": "system", "output_config": {"effort": "low"}}
    history = [user("Hi"), {**setting, "clear_at": "next_user_message"}, assistant("Yes?")]
    history += user("Go on."), setting
    scripted = gateways({"upstreams": {"a": {"kind": "scripted"}}})
    assert [post(each, history).status_code for each in (gateway, scripted)] == [200, 200]
    sent = model.requests[-1].body
    assert sent.get("reasoning_effort") == "low" or sent["messages"] == history


@only("anthropic")
def test_a_system_message_stays_in_place(gateway, model):
    history = [user("Hi"), {"role": "system", "content": "Be terse."}]
    model.queue(EXECUTOR, Reply(thinking(), call("advisor")))
    assert post(gateway, history, tools=[advisor_tool()]).status_code == 200
    assert model.requests[-1].body["messages"][:2] == history
    assert "Be terse." in model.sent_to(ADVISOR)[0].prompt


@only("anthropic")
def test_an_advisor_added_inside_a_message_runs_here_too(gateway, model):
    added = {
        "type": "tool_addition",
        "tool": {"type": "tool_definition", "definition": advisor_tool()},
    }
    model.queue(EXECUTOR, ASKS)
    response = post(gateway, [user("Hi"), {"role": "system", "content": [added]}])
    assert response.json()["content"][1]["content"]["type"] == "advisor_result"
    assert b"advisor_20260301" not in model.requests[0].raw


@only("anthropic")
def test_the_advisor_does_not_see_what_compaction_replaced(gateway, model):
    summary = {"type": "compaction", "content": "We chose Rust."}
    model.queue(EXECUTOR, ASKS)
    post(gateway, [user("Ancient."), assistant(summary, "Ok"), user("Go.")], tools=[advisor_tool()])
    prompt = model.sent_to(ADVISOR)[0].prompt
    assert "We chose Rust." in prompt
    assert "Ancient." not in prompt


@only("anthropic")
def test_a_repeated_upstream_call_id_still_pairs(gateway, model):
    again = Reply(call("advisor", id="toolu_1"))
    model.queue(EXECUTOR, again, again)
    ids = [
        block.id for block in gateway.ask(tools=[advisor_tool()]).content if hasattr(block, "id")
    ]
    assert len(set(ids)) == 2


SEARCHED = [
    {
        "type": "server_tool_use",
        "id": "srvtoolu_01S",
        "name": "web_search",
        "input": {"query": "q"},
    },
    {
        "type": "web_search_tool_result",
        "tool_use_id": "srvtoolu_01S",
        "content": [
            {
                "type": "web_search_result",
                "url": "https://example.com/a",
                "title": "A",
                "encrypted_content": "EqgfCioI",
            }
        ],
    },
]
SEARCH = {"type": "web_search_20250305", "name": "web_search"}


@only("anthropic")
def test_a_native_tool_passes_through_the_engine_intact(gateway, model, stream):
    counted = {"server_tool_use": {"web_search_requests": 1, "web_fetch_requests": 0}}
    model.queue(EXECUTOR, Reply(*SEARCHED, call("advisor"), usage=counted), "Done.")
    message = gateway.ask(tools=[SEARCH, advisor_tool()], stream=stream)
    assert dump(message)["content"][:2] == SEARCHED
    assert message.usage.server_tool_use.web_search_requests == 1
    assert model.requests[-1].body["tools"][0] == SEARCH
    assert model.requests[-1].body["messages"][1]["content"][:2] == SEARCHED
    seen_by_advisor = json.dumps(model.sent_to(ADVISOR)[0].body)
    assert "example.com/a" in seen_by_advisor
    assert "EqgfCioI" not in seen_by_advisor


@only("anthropic")
def test_a_native_max_uses_is_not_renewed_by_our_next_round(gateway, model):
    model.queue(EXECUTOR, Reply(*SEARCHED, call("advisor")), "Done.")
    tools = [{**SEARCH, "max_uses": 1}, advisor_tool()]
    paused = gateway.ask(tools=tools)
    assert (paused.stop_reason, len(model.requests)) == ("pause_turn", 1)
    resumed = gateway.ask([user("Hello."), assistant(paused)], tools=tools)
    assert types(resumed) == ["advisor_tool_result", "text"]


def test_anthropics_pending_call_runs_here_and_stays_ours(gateway, model):
    tools, history = [advisor_tool(SEALED_ADVISOR)], [user("Hi"), assistant(THEIR_CALL)]
    model.queue(SEALED_ADVISOR, "Mind the gap.")
    resumed = gateway.ask(history, tools=tools)
    assert types(resumed) == ["advisor_tool_result", "text"]
    gateway.ask([*history, assistant(resumed), user("More.")], tools=tools)
    assert "Mind the gap." in model.requests[-1].prompt


@only("anthropic")
def test_thinking_bound_to_a_native_tool_is_given_up_when_the_tool_runs_here(gateway, model):
    tools = [advisor_tool()]
    bound = signed({"tools": tools, "messages": [user("Hi")]})
    model.queue(EXECUTOR, Reply(thinking(), call("advisor")), Reply(thinking("So."), "Done."))
    response = post(gateway, [user("Hi"), assistant(bound, "Ok"), user("More.")], tools=tools)
    assert response.json()["content"][-1]["text"] == "Done."
    assert "thinking that the upstream refused" in response.headers["secondchair-changed"]
    assert len(model.take_refusals()) == 1


@only("anthropic")
@pytest.mark.parametrize("written", [["\n\n"], ["Hm.", " "], [" ", "Hm."]])
def test_a_blank_text_block_never_goes_back_upstream(gateway, model, written):
    model.queue(EXECUTOR, Reply(*written, call("advisor")), Reply(*written, call("lookup")))
    tools = [advisor_tool(), client_tool()]
    first = gateway.ask(tools=tools)
    history = [user("Hello."), assistant(first), user(result(first.content[-1]))]
    assert gateway.ask(history, tools=tools).stop_reason == "end_turn"


@only("anthropic")
def test_a_native_result_split_from_its_call_moves_back_to_it(gateway, model):
    history = [user("Hi"), assistant(THEIR_CALL), user("Reminder."), assistant(THEIR_ADVICE, "Ok")]
    assert post(gateway, [*history, user("More.")]).status_code == 200
    assert model.requests[0].body["messages"][1] == assistant(THEIR_CALL, THEIR_ADVICE)


@only("anthropic")
def test_a_lost_calls_result_goes_before_a_system_message(gateway, model, consulted):
    history = [
        user("Hi"),
        {"role": "system", "content": "Be terse."},
        assistant(consulted[1], "Ok"),
    ]
    assert post(gateway, [*history, user("More.")]).status_code == 200
    roles = [message["role"] for message in model.requests[0].body["messages"]]
    assert roles == ["user", "user", "system", "assistant", "user"]


@only("anthropic")
@pytest.mark.parametrize("split", [None, 7])
def test_novel_events_and_closing_fields_pass_and_a_trailer_is_ignored(gateway, model, split):
    opening = {"id": "m", "content": [], "usage": {"input_tokens": 1}}
    closing = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {}}
    events = [
        {"type": "message_start", "message": opening},
        {"type": "novelty", "depth": 1},
        {**closing, "mood": "calm"},
        {"type": "message_stop"},
        b"data: [DONE]\n\n",
    ]
    model.queue(EXECUTOR, Reply(events=events, split=split))
    streamed = read_sse(post(gateway, [user("Hi")], tools=[advisor_tool()], stream=True).text)
    assert (streamed[1], streamed[2]["mood"], streamed[3:]) == (events[1], "calm", [events[3]])
    model.queue(EXECUTOR, Reply("Hi.", delta={"mood": "calm"}))
    assert post(gateway, [user("Hi")], tools=[advisor_tool()]).json()["mood"] == "calm"
