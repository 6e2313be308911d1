"""Each SDK and framework holds a conversation of two turns that uses every tool."""

import json
import shutil
from pathlib import Path

import pytest

from tests.clients.isolated import INSTALLED, run
from tests.filtering.scenes import check_each_prompt_extends_the_last, runs
from tests.harness import (
    ADVISOR,
    EXECUTOR,
    SEALED_ADVISOR,
    Reply,
    advisor_tool,
    call,
    needs,
    thinking,
)
from tests.web.fakes import Found, fetch_tool, search_tool

PROGRAMS = Path(__file__).with_name("programs")
ADVICE = "Trust the operator's own page."
SNIPPET = "The tower is 330 metres tall."
PAGE = "The tower was last painted in 2019."
ANSWERS = [f"{SNIPPET} That is 1083 feet.", PAGE]


def talk(program, job, gateway, home):
    source = (PROGRAMS / program).read_text()
    if program.endswith(".py"):
        command = [INSTALLED / "venv/bin/python", "-"]
    else:
        needs(node := shutil.which("node"), "Node.js")
        # Node looks for packages above the program, which from standard input is in its folder.
        (home / "node_modules").symlink_to(INSTALLED / "node_modules")
        command = [node, "--input-type=module", "-"]
    done = run([*command, json.dumps(job)], gateway, home, stdin=source)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("platform", "direct", "stream"),
    [("bedrock", True, True), ("bedrock", False, False), ("openai", False, True)],
    ids=["bedrock-direct-streamed", "bedrock-filtered-plain", "openai-filtered-streamed"],
    indirect=["platform"],
)
@pytest.mark.parametrize(
    "program",
    [
        "python_sdk.py",
        "typescript_sdk.mjs",
        "pydantic_agent.py",
        "langchain_chat.py",
        "vercel_ai.mjs",
    ],
)
def test_a_second_turn_has_all_that_the_tools_gave_in_the_first(
    program, direct, stream, platform, gateway, model, site, search, tmp_path
):
    url = site.page("/tower", f"<title>Tower</title><p>{PAGE}")
    search.results = [Found(url, "Tower", SNIPPET)]
    advisor = ADVISOR if direct else SEALED_ADVISOR
    calls = {"web_search": {"query": "tower"}, "web_fetch": {"url": url}}
    if direct:
        web = [Reply(call(name, given)) for name, given in calls.items()]
    else:
        web = runs(*(f"print(await {name}({given!r}))" for name, given in calls.items()))
    model.queue(advisor, ADVICE, ADVICE)
    model.queue(EXECUTOR, Reply(thinking("Ask first."), "Let me ask.", call("advisor")), *web)
    model.queue(EXECUTOR, Reply(thinking("Convert."), call("to_feet", {"metres": 330})), ANSWERS[0])
    model.queue(EXECUTOR, Reply(call("advisor")), ANSWERS[1])

    callers = {"allowed_callers": ["direct"]} if direct else {}
    tools = [search_tool("20260209", **callers), fetch_tool("20260209", **callers)]
    job = {
        "model": EXECUTOR,
        "advisor": advisor,
        "tools": [advisor_tool(advisor), *tools],
        "direct": direct,
        "stream": stream,
        "questions": ["How tall is the tower?", "When was it painted?"],
    }
    assert talk(program, job, gateway, tmp_path) == ANSWERS

    sent = model.sent_to(EXECUTOR)
    assert len(sent) == 7
    # pydantic-ai moves reasoning that has no signature into the user's message, as the docs say.
    if (program, platform.kind) != ("pydantic_agent.py", "openai"):
        check_each_prompt_extends_the_last(sent)
    for last in (sent[4], sent[-1], model.sent_to(advisor)[-1]):
        assert all(each in last.prompt for each in (ADVICE, SNIPPET, PAGE, "1083 feet"))
    assert search.queries == ["tower"]
