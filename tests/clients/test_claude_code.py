"""Claude Code in print mode, with its own defaults, under the gateway's default `zdr`."""

import json
import re
from functools import partial

import pytest

from secondchair.wire.codec import MAX_DEPTH, encode
from secondchair.wire.skim import skim
from tests.clients.isolated import INSTALLED, run
from tests.harness import Reply, call, thinking
from tests.harness.fake_openai import FakeCompatible
from tests.web.fakes import Found

DEFAULT, MODEL = "claude-opus-5-6", "claude-opus-5-5"


def ask(gateway, home, prompt, *options):
    program = next(INSTALLED.glob("node_modules/@anthropic-ai/claude-code-*/claude"), None)
    command = [program, "-p", prompt, "--output-format", "json", *options]
    done = run(command, gateway, home, env={"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"})
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def claude(gateway, tmp_path):
    return partial(ask, gateway, tmp_path)


def test_a_tool_loop_finishes(claude, model, tmp_path):
    (tmp_path / "notes.txt").write_text("The key is under the mat.")
    read = call("Read", {"file_path": str(tmp_path / "notes.txt")})
    model.queue(MODEL, Reply(thinking(), "Reading.", read), "Under the mat.")
    outcome = claude("Where is the key?", "--model", MODEL, "--allowedTools", "Read")

    assert (outcome["is_error"], outcome["result"]) == (False, "Under the mat.")
    _, second = model.requests  # after any refusal it would have tried again
    assert "The key is under the mat." in second.prompt


def test_web_search_is_run_by_the_gateway(claude, platform, model, search):
    search.results = [Found("https://towers.example/a", "Towers", "The tower is 330 metres tall.")]
    model.queue(
        MODEL,
        Reply(call("ToolSearch", {"query": "select:WebSearch"})),
        Reply(call("WebSearch", {"query": "tower height"})),
        # The side request, in which the gateway runs the tool.
        Reply(call("web_search", {"query": "height of the tower"})),
        "It stands 330 metres high.",
        "330 metres.",
    )
    outcome = claude("How tall is the tower?", "--model", MODEL, "--allowedTools", "WebSearch")

    assert (outcome["is_error"], outcome["result"]) == (False, "330 metres.")
    assert search.queries == ["height of the tower"]
    _, found, _, searched, last = model.requests
    assert "WebSearch" in found.tool_names
    assert "The tower is 330 metres tall." in searched.prompt
    assert "https://towers.example/a" in last.prompt
    assert "It stands 330 metres high." in last.prompt
    # Its conversations are the long ones, so they must be of the kind that is relayed unread.
    assert platform.kind == "openai" or skim(encode({"messages": last.body["messages"]}), MAX_DEPTH)


def test_its_default_model_never_leaves_and_it_moves_to_one_that_may(claude, model, gateway):
    def refusals():
        found = re.search(r'code="model_retention"} (\d+)', gateway.http.get("/metrics").text)
        return int(found[1]) if found else 0

    before = refusals()
    assert claude("Hello.")["result"] == "OK."
    assert [seen.model for seen in model.requests] == [MODEL]
    assert refusals() > before


def test_the_refusal_of_its_default_model_names_one_that_works(claude, model):
    refused = claude("Hello.", "--model", DEFAULT)
    assert refused["is_error"]
    assert f"{DEFAULT} needs 30-day retention" in refused["result"]
    assert f"such as {MODEL}," in refused["result"]
    assert not model.requests


def test_an_open_model_runs_a_tool_loop_under_its_own_name(gateways, fakes, model, tmp_path):
    gateway = gateways({"upstreams": {"local": fakes(FakeCompatible).settings()}})
    (tmp_path / "notes.txt").write_text("The key is under the mat.")
    read = call("Read", {"file_path": str(tmp_path / "notes.txt")})
    model.queue("qwen", Reply(thinking(), read), "Under the mat.")

    assert ask(gateway, tmp_path, "Where?", "--model", "qwen")["result"] == "Under the mat."
    assert "The key is under the mat." in model.requests[-1].prompt


@pytest.mark.parametrize(("remove", "refusals"), [([], 1), (["context_editing"], 0)])
def test_under_hipaa_context_editing_never_goes_out(
    gateways, fake_anthropic, model, tmp_path, remove, refusals
):
    upstreams = {"claude": fake_anthropic.settings()}
    gateway = gateways({"retention": "hipaa", "remove": remove, "upstreams": upstreams})
    assert ask(gateway, tmp_path, "Hello.", "--model", MODEL)["result"] == "OK."
    (sent,) = model.requests
    assert "context_management" not in sent.body
    gateway.stop()
    assert gateway.log.count('"cause":"policy: context_editing"') == refusals
