"""One contract for every kind of upstream: each tool, plain and streamed, over two turns.

The model calls a tool and then repeats what it was shown, so its reply proves what reached it. The
fakes bind thinking to its prefix, so a second turn passes only if history is rebuilt exactly.
"""

import json
from typing import NamedTuple

import pytest

from tests.clouds.fakes import CLOUDS, ENV
from tests.harness import (
    UPSTREAM_KEY_ENV,
    FakeAnthropic,
    FakeOpenAI,
    Reply,
    advisor_tool,
    assistant,
    call,
    client_tool,
    result,
    text_of,
    thinking,
    types,
    user,
)
from tests.web.fakes import FakeSearxng, FakeSite, Found

# Both are on every platform.
EXECUTOR, ADVISOR = "claude-sonnet-5", "claude-opus-4-8"
FACT = "330 metres"
NOISE = "The gift shop closes early."
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
FETCH = {"type": "web_fetch_20250910", "name": "web_fetch"}
FILTERED_FETCH = {"type": "web_fetch_20260209", "name": "web_fetch"}
FILTER = """
page = str(await web_fetch({"url": "URL"}))
at = page.find(" metres")
print(page[at - 3 : at + 7])
"""


class Case(NamedTuple):
    tool: dict
    call: str
    input: dict
    blocks: list[str]


CASES = {
    "relay": Case(client_tool(), "lookup", {"key": "tower"}, []),
    "advisor": Case(
        advisor_tool(ADVISOR), "advisor", {}, ["server_tool_use", "advisor_tool_result"]
    ),
    "search": Case(
        SEARCH, "web_search", {"query": "tower"}, ["server_tool_use", "web_search_tool_result"]
    ),
    "fetch": Case(FETCH, "web_fetch", {"url": "URL"}, ["server_tool_use", "web_fetch_tool_result"]),
    "filtering": Case(
        FILTERED_FETCH,
        "code_execution",
        {"code": FILTER},
        ["server_tool_use"] * 2 + ["web_fetch_tool_result", "code_execution_tool_result"],
    ),
}
KINDS = {"anthropic": FakeAnthropic, "compatible": FakeAnthropic, "openai": FakeOpenAI, **CLOUDS}


@pytest.fixture
def page(fakes, model):
    """The address of a page that holds FACT. The search provider and the advisor know it too."""
    url = fakes(FakeSite).page("/tower", f"<title>Tower</title><p>It is {FACT} tall.<p>{NOISE}")
    fakes(FakeSearxng).results = [Found(url, "Tower", f"It is {FACT} tall.")]
    model.respond(ADVISOR, lambda seen: f"Say {FACT}.")
    model.respond(EXECUTOR, lambda seen: Reply(thinking(), f"I was shown: {seen.prompt}"))
    return url


def with_url(case, url):
    return {name: value.replace("URL", url) for name, value in case.input.items()}


def script(url):
    """The same model, as the scripted upstream's rules."""
    rules = [f'model = "{ADVISOR}"\ntext = "Say {FACT}."', 'after = "*"\ntext = "Shown: {result}"']
    for name, case in CASES.items():
        given = ", ".join(f"{key} = {json.dumps(v)}" for key, v in with_url(case, url).items())
        calls = f'[{{ name = "{case.call}", input = {{ {given} }} }}]'
        rules.append(f'contains = "{name}"\ntext = "Let me see."\ncalls = {calls}')
    rules.append('text = "There."')
    return "".join(f"[[rule]]\n{rule}\n" for rule in rules)


@pytest.fixture
def gateway_on(gateways, fakes, page):
    """Gateways that share a sealing key, as replicas do."""

    def gateway_on(kind, tools="local"):
        if kind == "scripted":
            upstream = {"kind": "scripted", "script": "script.toml"}
        elif kind == "compatible":
            own = {"api_key_env": UPSTREAM_KEY_ENV, "covered_by": ["zdr"]}
            upstream = fakes(FakeAnthropic).settings(claude_api=False, **own)
        else:
            upstream = fakes(KINDS[kind]).settings()
        config = {
            "upstreams": {kind: upstream},
            "tools": dict.fromkeys(("advisor", "web_search", "web_fetch"), tools),
            "search": fakes(FakeSearxng).settings(),
            "fetch": fakes(FakeSite).settings(),
        }
        env = {**ENV, "SECONDCHAIR_SEALING_KEYS": "A" * 43 + "="}
        return gateways(config, env=env, files={"script.toml": script(page)})

    return gateway_on


def spoken(message):
    return [kind for kind in types(message) if kind not in ("thinking", "text")]


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("kind", [*KINDS, "scripted"])
def test_a_tool_works_over_two_turns(kind, name, stream, gateway_on, page, model):
    gateway, case = gateway_on(kind), CASES[name]
    common = {"model": EXECUTOR, "tools": [case.tool], "stream": stream}
    model.queue(EXECUTOR, Reply(thinking(), "Let me see.", call(case.call, with_url(case, page))))

    history = [user(f"Use {name} to find the height of the tower at {page}")]
    first = gateway.ask(history, **common)
    history.append(assistant(first))
    if name == "relay":
        assert (first.stop_reason, first.content[-1].input) == ("tool_use", case.input)
        history.append(user(result(first.content[-1], FACT)))
    else:
        assert (first.stop_reason, spoken(first)) == ("end_turn", case.blocks)
        assert FACT in text_of(first)
        # What the model repeated must not be how the fact reaches its next turn.
        history[-1]["content"][-1] = {"type": "text", "text": "There."}
        history.append(user("Once more, please."))

    second = gateway.ask(history, **common)
    assert (second.stop_reason, spoken(second)) == ("end_turn", [])
    # The scripted upstream can repeat only the latest result.
    if kind != "scripted" or name == "relay":
        assert FACT in text_of(second)
    if name == "filtering":
        assert NOISE not in text_of(first) + text_of(second)


def test_a_conversation_goes_on_from_one_upstream_to_the_next(stream, gateway_on, page, model):
    """Each upstream reads the results of all before it, and adds one of its own."""
    tools = [advisor_tool(ADVISOR), SEARCH, FETCH]
    steps = [CASES[name] for name in ("advisor", "search", "fetch")] * 3
    history = []
    for number, (kind, case) in enumerate(zip(KINDS, steps, strict=True), start=1):
        calling = Reply(thinking(), call(case.call, with_url(case, page)))
        model.queue(EXECUTOR, calling, Reply(thinking(), "Noted."))
        history.append(user(f"Look at {page} again."))
        reply = gateway_on(kind).ask(history, model=EXECUTOR, tools=tools, stream=stream)
        history.append(assistant(reply))
        last = model.requests[-1]
        assert (spoken(reply), type(last.upstream)) == (case.blocks, KINDS[kind])
        assert last.prompt.count(FACT) == number


def test_advice_that_anthropic_sealed_becomes_a_note_on_bedrock(gateway_on, model):
    called = {"type": "server_tool_use", "id": "srvtoolu_01", "name": "advisor", "input": {}}
    sealed = {"type": "advisor_redacted_result", "encrypted_content": "QW50aHJvcGlj"}
    advice = {"type": "advisor_tool_result", "tool_use_id": called["id"], "content": sealed}
    history = [user("Plan it."), assistant(called, advice, "Planned."), user("Go on.")]
    response = gateway_on("bedrock").http.post(
        "/v1/messages",
        json={"model": EXECUTOR, "max_tokens": 9, "messages": history, "tools": [advisor_tool()]},
        headers={"anthropic-beta": "advisor-tool-2026-03-01"},
    )
    assert response.status_code == 200
    assert "advisor result replaced by a note" in response.headers["secondchair-changed"]
    assert sealed["encrypted_content"] not in model.requests[0].prompt


@pytest.mark.parametrize(
    ("kind", "tool", "route"),
    [
        ("vertex", SEARCH, "web_search=native"),
        ("vertex", FETCH, "web_fetch=local"),
        ("vertex", advisor_tool(), "advisor=local"),
        ("aws", advisor_tool(), "advisor=native"),
        ("aws", FILTERED_FETCH, "web_fetch=local"),
        ("foundry", FETCH, "web_fetch=native"),
        ("foundry-azure", FILTERED_FETCH, "web_fetch=local"),
    ],
)
def test_a_tool_stays_native_where_the_cloud_has_it(kind, tool, route, gateway_on):
    response = gateway_on(kind, tools="auto").http.post(
        "/v1/messages",
        json={"model": EXECUTOR, "max_tokens": 9, "messages": [user("Hi.")], "tools": [tool]},
        headers={"anthropic-beta": "advisor-tool-2026-03-01"},
    )
    assert (response.status_code, response.headers["secondchair-route"]) == (200, route)
