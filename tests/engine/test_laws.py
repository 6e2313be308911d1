"""The laws of the design, over generated conversations.

Each conversation alternates between two gateways that share nothing but their sealing keys, with a
different one active on each, as in the middle of a rotation. The strict fake checks every pairing
and every thinking signature along the way.
"""

import itertools
import json
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from secondchair.engine.keyring import KEYS_VARIABLE
from secondchair.wire.blocks import from_code
from tests.filtering.scenes import FACT, SEARCH, run
from tests.harness import (
    ADVISOR,
    ADVISOR_BETA,
    EXECUTOR,
    SEALED_ADVISOR,
    HttpError,
    Reply,
    advisor_tool,
    call,
    check_grammar,
    client_tool,
    read_sse,
    result,
    thinking,
    user,
)
from tests.harness.anthropic_rules import prefix
from tests.harness.folding import fold
from tests.web.fakes import FakeSite, FakeTavily, Found, fetch_tool, search_tool

KEYS = ("A" * 43 + "=", "B" * 42 + "A=")
MARKER = "zq7marker"
WEB_TOOLS = ("web_search", "web_fetch", "code_execution")
EITHER = ["direct", "code_execution_20260120"]
CITATION = {
    "type": "char_location",
    "cited_text": "Hello",
    "document_index": 0,
    "document_title": None,
    "start_char_index": 0,
    "end_char_index": 5,
}

words = st.text('aé語😀 \n"\\<', min_size=1, max_size=6).map(lambda text: f"w{text} {MARKER}")
said = st.one_of(
    words,
    st.just(f"I looked. {FACT} That is all."),
    words.map(lambda text: {"type": "text", "text": text, "citations": [CITATION]}),
)
calls = st.sampled_from(
    [
        call("advisor"),
        call("advisor", {"why": 1.0}),
        call("lookup", {"key": "k"}),
        call("web_search", {"query": "tower", "depth": 2}),
        call("web_search", {"query": "nothing"}),
        call("web_fetch", {"url": "/tower"}),
        call("web_fetch", {"url": "http://unseen.example/"}),
        run(SEARCH),
        run("print(hits[0]['title'])"),
    ]
)
rounds = st.builds(
    lambda thinks, texts, made: [*[thinking()] * thinks, *texts, *made] or ["Nothing."],
    st.booleans(),
    st.lists(said, max_size=2),
    st.lists(calls, max_size=3),
).filter(lambda blocks: blocks != [thinking()])
advice = st.one_of(words, st.sampled_from([HttpError(500), HttpError(404), Reply(thinking())]))
requests = st.fixed_dictionaries(
    {"advisor": st.sampled_from([ADVISOR, SEALED_ADVISOR]), "abandons": st.booleans()}
)
HABITS = ("reorders", "adds_nulls", "drops_citations", "merges", "sets_effort")
clients = st.fixed_dictionaries({habit: st.booleans() for habit in HABITS})


def as_sent_back(block, client):
    if client["drops_citations"]:
        block = {key: value for key, value in block.items() if key != "citations"}
    if client["adds_nulls"]:
        optional = {"text": "citations", "server_tool_use": "caller", "tool_use": "caller"}
        block = {**dict.fromkeys(filter(None, [optional.get(block["type"])])), **block}
    return json.loads(json.dumps(block, sort_keys=client["reorders"]))


@pytest.fixture
def replicas(gateways, upstream, fakes):
    site, search = fakes(FakeSite), fakes(FakeTavily)
    page = f"Visit us. {FACT} {MARKER}"
    found = [Found(site.page("/tower", page, "text/plain"), "The tower", page)]
    search.results = lambda query: [] if query == "nothing" else found
    config = {
        "upstreams": {"fake": upstream.settings()},
        "tools": {"advisor": "local", "max_rounds": 2},
        "search": search.settings(),
        "fetch": site.settings(),
    }
    pair = [gateways(config, env={KEYS_VARIABLE: ",".join(keys)}) for keys in (KEYS, KEYS[::-1])]
    yield pair

    for gateway in pair:
        # A tool that crashes only answers `unavailable`, which breaks no law.
        assert "crashed" not in gateway.log
        # 6: nothing that was said is at rest.
        for file in filter(Path.is_file, gateway.folder.rglob("*")):
            assert MARKER.encode() not in file.read_bytes(), file


def converse(replicas, model, script, answer, steps, client, max_uses, web, *, stream):
    """Returns the replies. The fake model's `requests` holds what went upstream."""
    model.reset()
    model.queue(EXECUTOR, *(Reply(*blocks, usage={"input_tokens": 9}) for blocks in script))
    model.respond(EXECUTOR, lambda seen: Reply("The end.", usage={"input_tokens": 9}))
    model.respond("*", lambda seen: _metered(answer))
    history, replies = [user(f"Hello, {MARKER}.")], []
    if client["sets_effort"]:
        history.append({"role": "system", "output_config": {"effort": "low"}})
    for gateway, step in zip(itertools.cycle(replicas), steps):
        tools = [client_tool(), advisor_tool(step["advisor"], max_uses=max_uses)]
        if web:
            shared = {"allowed_callers": EITHER, "max_uses": max_uses, "response_inclusion": web}
            cited = {"citations": {"enabled": True}}
            tools += search_tool("20260318", **shared), fetch_tool("20260318", **shared, **cited)
        body = {"model": EXECUTOR, "max_tokens": 99, "system": "Help.", "tools": tools}
        response = gateway.http.post(
            "/v1/messages",
            json={**body, "messages": history, "stream": stream},
            headers={"anthropic-beta": ADVISOR_BETA},
        )
        assert response.status_code == 200, response.text
        if stream:
            check_grammar(events := read_sse(response.text))
        replies.append(message := fold(events) if stream else response.json())

        content = [as_sent_back(block, client) for block in message["content"]]
        if client["merges"] and history[-1]["role"] == "assistant":
            content = history.pop()["content"] + content
        history.append({"role": "assistant", "content": content})
        results = [result(each) for each in message["content"] if each["type"] == "tool_use"]
        moves_on = step["abandons"] or message["stop_reason"] == "end_turn"
        if following := [*results, *["Next."] * moves_on]:
            history.append(user(*following))
    return replies


def _metered(reply):
    if isinstance(reply, HttpError):
        return reply
    return Reply(*getattr(reply, "blocks", [reply]), usage={"input_tokens": 7})


def without_chance(replies):
    """Ids and ciphertext differ from run to run."""
    random = re.compile(r"(.*_)?id|encrypted_.*|signature|.*_at").fullmatch
    return json.loads(
        json.dumps(replies),
        object_pairs_hook=lambda pairs: {
            key: "*" if random(key) else value for key, value in pairs
        },
    )


def flat(seen):
    if seen.upstream.kind == "anthropic":
        return prefix(seen.body)
    parts = [
        [{**message, "content": None}, part]
        for message in seen.body["messages"]
        for part in (
            message["content"] if isinstance(message["content"], list) else [message["content"]]
        )
    ]
    return [seen.body.get("tools"), *parts]


def assert_each_extends_the_last(prompts):
    for earlier, later in itertools.pairwise(prompts):
        assert later[: len(earlier)] == earlier


@settings(max_examples=50, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(rounds, min_size=1, max_size=8),
    advice,
    st.lists(requests, min_size=2, max_size=6),
    clients,
    st.sampled_from([None, 1, 2]),
    st.sampled_from([None, "full", "excluded"]),
)
def test_the_laws_hold(replicas, fakes, model, script, answer, steps, client, max_uses, web):
    script = json.loads(json.dumps(script).replace('"/tower"', f'"{fakes(FakeSite).url}/tower"'))
    conversation = (model, script, answer, steps, client, max_uses, web)
    plain = converse(replicas, *conversation, stream=False)

    # 2 and 3: whichever replica builds it, each prompt extends the last.
    assert_each_extends_the_last([flat(seen) for seen in model.sent_to(EXECUTOR)])
    if model.requests[0].upstream.kind == "anthropic":
        consultations = [seen for seen in model.requests if seen.model != EXECUTOR]
        assert_each_extends_the_last([flat(seen) for seen in consultations])
    assert not model.take_refusals()

    # 4 and 5: the upstream sees each declared tool, as a custom one.
    for seen in model.sent_to(EXECUTOR):
        assert seen.tool_names == ["lookup", "advisor", *(WEB_TOOLS if web else ())]
        assert {tool.get("type") for tool in seen.body["tools"]} <= {None, "function"}

    # 1: a plain reply is the stream, folded.
    streamed = converse(replicas[::-1], *conversation, stream=True)
    assert without_chance(streamed) == without_chance(plain)
    assert not model.take_refusals()

    # Each call has at most one result, and results come in the order of their calls.
    blocks = [block for message in plain for block in message["content"] if not from_code(block)]
    asked = [block["id"] for block in blocks if block["type"] == "server_tool_use"]
    answered = [block["tool_use_id"] for block in blocks if block["type"].endswith("_tool_result")]
    assert answered == [call_id for call_id in asked if call_id in answered]
