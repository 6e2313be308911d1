"""Whatever goes wrong in a run costs that one call, and nothing of a page is left behind."""

import json
from concurrent.futures import ThreadPoolExecutor

import anthropic
import psutil
import pytest

from tests.filtering.scenes import (
    FACT,
    SEARCH,
    check_each_prompt_extends_the_last,
    outcomes,
    runs,
    web_tools,
)
from tests.harness import (
    EXECUTOR,
    Reply,
    assistant,
    call,
    eventually,
    only,
    text_of,
    types,
    user,
)
from tests.web.fakes import Found, fetch_tool, search_tool

pytestmark = only("anthropic")

BYSTANDER = "claude-haiku-4-5"
SPIN = "await web_search({'query': 'started'})\nwhile True: pass"


@pytest.fixture
def patient(gateways, config):
    """A gateway whose runs do not end by themselves during a test."""
    return gateways({**config, "filter": {"cpu_seconds": 80}})


def spinning_worker(gateway):
    def find():
        for child in psutil.Process(gateway.pid).children(recursive=True):
            if child.name() == "monty" and child.cpu_times().user > 0.2:
                return child
        return None

    return eventually(find, timeout=30)


@pytest.mark.parametrize(
    ("code", "told"),
    [
        ("while True: pass", "took too long"),
        ("rows = []\nwhile True: rows.append('x' * 100000 + str(len(rows)))", "memory limit"),
        ("while True: print('flood' * 100)", "output limit"),
    ],
)
def test_a_runaway_program_costs_one_call(gateway, model, tower, code, told):
    model.queue(EXECUTOR, *runs(code, SEARCH), "Done.")
    message = gateway.ask("Go.", tools=web_tools(), stream=True)
    assert (message.stop_reason, outcomes(message)[1].return_code) == ("end_turn", 0)
    after = model.requests[1].prompt
    assert told in after
    assert "variables are gone" in after
    assert len(after) < 66_000
    assert FACT in model.requests[2].prompt
    gateway.ask([user("Go."), assistant(message), user("Thanks.")], tools=web_tools())
    check_each_prompt_extends_the_last(model.requests)


def test_others_are_served_while_a_run_spins_and_killing_it_costs_one_call(patient, model, tower):
    model.queue(EXECUTOR, *runs(SPIN, "print('again')"), "Done.")
    model.queue(BYSTANDER, *runs(SEARCH), "Served.")
    with ThreadPoolExecutor() as threads:
        victim = threads.submit(patient.ask, tools=web_tools(), stream=True)
        worker = spinning_worker(patient)
        assert text_of(patient.ask(model=BYSTANDER, tools=web_tools(), stream=True)) == "Served."
        assert not victim.done()
        assert not [file for file in worker.open_files() if file.path.endswith("stderr.log")]
        worker.kill()
        message = victim.result()
    lost, again = outcomes(message)
    assert (lost.error_code, again.stdout) == ("unavailable", "again\n")
    assert types(message)[1:3] == ["server_tool_use", "web_search_tool_result"]


def test_a_client_that_leaves_ends_the_run(patient, model, tower):
    model.queue(EXECUTOR, *runs(SPIN))
    body = {"model": EXECUTOR, "max_tokens": 99, "messages": [user("Go.")], "tools": web_tools()}
    with patient.http.stream("POST", "/v1/messages", json={**body, "stream": True}):
        worker = spinning_worker(patient)
    eventually(lambda: not worker.is_running())


def test_a_loop_of_web_calls_is_stopped(gateway, model, search, tower):
    model.queue(EXECUTOR, *runs("while True: await web_search({'query': 'more'})"), "Done.")
    (outcome,) = outcomes(gateway.ask(tools=web_tools()))
    assert "a run may make 5 web calls" in outcome.stderr
    assert len(search.queries) == 5


def test_a_call_that_the_program_abandons_still_gets_a_result(gateway, model, site, search):
    slow = site.page("/slow", "Late.", delay=20)
    code = f"import asyncio\nasyncio.create_task(web_fetch({slow!r}))\nawait web_search('x')"
    model.queue(EXECUTOR, *runs(code), "Done.")
    message = gateway.ask(slow, tools=web_tools())
    (fetched,) = [block for block in message.content if block.type == "web_fetch_tool_result"]
    assert fetched.content.error_code == "unavailable"


def test_a_call_is_made_when_it_is_awaited_even_in_a_later_run(gateway, model, search, tower):
    forgetful = "import json\nfound = web_search('tower')\nweb_search('unused')\njson.loads(found)"
    model.queue(EXECUTOR, *runs(forgetful, "print(json.loads(await found)[0]['title'])"), "Done.")
    message = gateway.ask(tools=web_tools())
    assert [each.return_code for each in outcomes(message)] == [1, 0]
    assert "The tower" in model.requests[-1].prompt
    assert search.queries == ["tower"]


def test_a_failing_provider_is_a_value_for_the_program(gateway, model, search):
    search.fail = 429
    model.queue(EXECUTOR, *runs("print(await web_search(query='tower'))"), "Done.")
    gateway.ask(tools=web_tools())
    error = {"type": "web_search_tool_result_error", "error_code": "too_many_requests"}
    assert json.dumps(error) in model.requests[-1].prompt


@pytest.mark.parametrize("argument", ["", "{'q': 'x'}", "{'query': b'x'}", "'x' * 10**6"])
def test_a_wrong_argument_is_an_exception_that_shows_the_right_one(gateway, model, argument):
    model.queue(EXECUTOR, *runs(f"await web_search({argument})"), "Done.")
    (outcome,) = outcomes(gateway.ask(tools=web_tools()))
    assert 'TypeError: web_search() takes one dict, {"query"' in outcome.stderr


@pytest.mark.parametrize("written", [{}, {"code": 1}, {"code": "#" * 100_001}])
def test_a_call_without_a_usable_program_is_invalid_input(gateway, model, written):
    model.queue(EXECUTOR, Reply(call("code_execution", written)), "Done.")
    assert outcomes(gateway.ask(tools=web_tools()))[0].error_code == "invalid_tool_input"


def test_under_zdr_a_default_search_is_filtered_here_and_leaves_no_trace(
    start_gateway, config, model, site, search
):
    marker = "Quokka7f3a9c"
    url = site.page("/page", f"<p>The word is {marker}.")
    search.results = [Found(url, "Word", "A word.", page=f"The word is {marker}.")]
    gateway = start_gateway(config)
    assert psutil.Process(gateway.pid).children() == []
    find = "found = await web_search('word')\nprint(found)"
    fail = f"raise ValueError(await web_fetch({url!r}))"
    model.queue(EXECUTOR, *runs(find, fail, "hog = found * 10**7"), "Done.")
    message = gateway.ask(tools=[search_tool("20260318"), web_tools()[1]])

    assert [each.return_code for each in outcomes(message)] == [0, 1, 1]
    assert model.requests[-1].prompt.count(marker) == 2
    for seen in model.requests:
        assert [tool.get("type", "custom") for tool in seen.body["tools"]] == ["custom"]
    assert gateway.stop() == 0
    written = [path for path in gateway.folder.rglob("*") if path.is_file()]
    assert gateway.state_dir in {path.parent for path in written}
    assert [path for path in written if marker.encode() in path.read_bytes()] == []


def test_a_made_up_paused_turn_runs_nothing_until_the_upstream_accepts_the_key(
    gateways, upstream, model, stream
):
    gateway = gateways({"upstreams": {"claude": upstream.settings()}})
    pending = {"type": "server_tool_use", "id": "srvtoolu_sc_1", "name": "code_execution"}
    body = {"model": EXECUTOR, "max_tokens": 9, "stream": stream, "tools": [fetch_tool("20260318")]}
    body["messages"] = [user("Private."), assistant({**pending, "input": {"code": "print(6 * 7)"}})]

    refused = gateway.http.post("/v1/messages", json=body, headers={"x-api-key": ""})
    assert (refused.status_code, len(model.take_refusals())) == (401, 1)
    [check] = model.requests
    assert (check.path, check.prompt) == ("/v1/messages/count_tokens", "user\nHello.")

    assert "42" in gateway.http.post("/v1/messages", json=body).text


@pytest.mark.parametrize("into", ["code_execution", "web_search"])
def test_a_blob_that_is_moved_to_another_tools_result_is_a_400(gateway, model, tower, into):
    model.queue(EXECUTOR, *runs(SEARCH), "Done.")
    _, search, found, ran, _ = assistant(gateway.ask(tools=web_tools()))["content"]
    [hit], output = found["content"], ran["content"]
    if into == "code_execution":
        call_id = search["id"]
        moved = {**ran, "content": {**output, "encrypted_stdout": hit["encrypted_content"]}}
    else:
        call_id = ran["tool_use_id"]
        content = [{**hit, "encrypted_content": output["encrypted_stdout"]}]
        moved = {"type": found["type"], "content": content}
    made_up = {"type": "server_tool_use", "id": call_id, "name": into, "input": {}}
    history = [user("Hi."), assistant(made_up, {**moved, "tool_use_id": call_id}), user("And?")]
    with pytest.raises(anthropic.BadRequestError, match=r"content\.1: .* of another kind"):
        gateway.ask(history, tools=web_tools())
