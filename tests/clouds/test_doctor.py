"""`secondchair doctor`, against the fakes."""

import re

import pytest
from click.testing import CliRunner

from secondchair.cli import main
from tests.clouds.fakes import ACCOUNT, ENV, FakeBedrock, FakeVertex, on
from tests.harness import (
    CLIENT_KEY,
    UPSTREAM_KEY,
    UPSTREAM_KEY_ENV,
    HttpError,
    Reply,
    call,
)
from tests.harness.gateway import to_toml
from tests.web.fakes import FakeSearxng, Found

EXECUTOR, ADVISOR = "claude-sonnet-5", "claude-opus-4-8"
LIVE = ("--live", "--model", EXECUTOR, "--advisor", ADVISOR)


@pytest.fixture
def doctor(tmp_path):
    """Returns the exit status, and the lines with their spacing evened out."""

    def doctor(config, *args, env=()):
        file = tmp_path / "secondchair.toml"
        file.write_text(to_toml({"state_dir": "state", **config}))
        unset = dict.fromkeys(("ANTHROPIC_API_KEY", "AWS_PROFILE", "SECONDCHAIR_SEALING_KEYS"))
        env = {**unset, **ENV, UPSTREAM_KEY_ENV: UPSTREAM_KEY, "COLUMNS": "400", **dict(env)}
        arguments = ["doctor", "--config", str(file), *args]
        run = CliRunner().invoke(main, arguments, env=env, catch_exceptions=False)
        return run.exit_code, re.sub(r"\s+", " ", run.output)

    return doctor


def paid(model):
    return [seen for seen in model.requests if "count" not in seen.path]


def test_a_cloud_is_checked_without_a_paid_call(cloud, doctor, model):
    status, output = doctor({"upstreams": {"cloud": cloud.settings()}})
    assert status == 0, output
    for check in ("settings", "sealing keys", "gateway keys", "sandbox", "credentials"):
        assert f"ok {check} " in output
    assert re.search(r"ok connection Counted \d+ tokens for claude-", output)
    assert (len(model.requests), paid(model)) == (1, [])


@on("vertex")
def test_it_shows_where_each_tool_would_run_and_why(cloud, doctor, fakes):
    search = fakes(FakeSearxng)
    search.results = [Found("https://example.com/", "Example", "An example.")]
    _, output = doctor({"upstreams": {"cloud": cloud.settings()}, "search": search.settings()})
    assert "ok search searxng answered with 1 result" in output
    assert "advisor local The platform has none." in output
    assert "web_search native The platform offers it." in output
    assert "web_search, filtered local The platform does not filter" in output


def test_it_says_what_retention_costs_on_the_claude_api(fake_anthropic, doctor, model):
    status, output = doctor({"upstreams": {"claude": fake_anthropic.settings()}})
    assert "web_fetch, filtered local The platform's filtering is outside zdr." in output
    assert re.search(r"web_search, filtered native Without filtering\. .*\[search] table", output)
    assert "To test one, set ANTHROPIC_API_KEY." in output
    assert (status, model.requests) == (0, [])


def test_the_operators_own_key_goes_only_to_the_claude_api(fake_anthropic, fakes, doctor, model):
    bedrock = fakes(FakeBedrock).settings(models=["claude-opus-*"])
    upstreams = {"bedrock": bedrock, "claude": fake_anthropic.settings()}
    status, _ = doctor({"upstreams": upstreams}, env={"ANTHROPIC_API_KEY": CLIENT_KEY})
    keys = [seen.headers.get("x-api-key") for seen in model.requests]
    assert (status, keys) == (0, [None, CLIENT_KEY])


@on("bedrock")
def test_live_runs_a_message_and_two_turns_with_the_advisor(cloud, doctor, model):
    model.queue(EXECUTOR, "ready", Reply(call("advisor")), "done", "ready")
    status, output = doctor({"upstreams": {"cloud": cloud.settings()}}, *LIVE)
    assert status == 0, output
    assert f"ok advisor {ADVISOR} advised, and a second turn was accepted." in output
    assert [seen.model for seen in paid(model)] == [EXECUTOR] * 2 + [ADVISOR] + [EXECUTOR] * 2


@on("bedrock")
def test_an_advisor_that_fails_in_band_fails_the_check(cloud, doctor, model):
    model.queue(EXECUTOR, "ready", Reply(call("advisor")))
    model.queue(ADVISOR, HttpError(403))
    status, output = doctor({"upstreams": {"cloud": cloud.settings()}}, *LIVE)
    assert status == 1
    assert f"FAIL advisor The advisor {ADVISOR} gave " in output


@on("bedrock")
def test_the_operator_is_shown_the_clouds_own_words(cloud, doctor, model):
    model.queue(EXECUTOR, HttpError(403, f"[bold]{ACCOUNT} may not invoke this model."))
    status, output = doctor({"upstreams": {"cloud": cloud.settings()}}, *LIVE)
    assert status == 1
    assert f"[bold]{ACCOUNT} may not invoke this model. Check the address" in output


def test_an_upstream_that_cannot_count_is_left_to_live(fake_openai, doctor, model):
    config = {"upstreams": {"local": fake_openai.settings(models=["qwen"])}}
    status, output = doctor(config)
    assert (status, model.requests) == (0, [])
    assert "only --live can test it" in output
    assert "ok message qwen streamed a reply" in doctor(config, "--live")[1]


def test_each_failure_has_its_fix_and_the_other_checks_still_run(fakes, doctor, model):
    search = fakes(FakeSearxng)
    search.formats = ["html"]
    config = {
        "server": {"host": "0.0.0.0"},
        "search": search.settings(),
        "upstreams": {
            "keyless": fakes(FakeVertex).settings(api_key_env="UNSET_KEY", models=["*haiku*"]),
            "unknown": fakes(FakeBedrock).settings(profile="made-up", models=["*opus*"]),
            "good": fakes(FakeVertex).settings(),
        },
    }
    no_files = {"AWS_CONFIG_FILE": "absent", "AWS_SHARED_CREDENTIALS_FILE": "absent"}
    status, output = doctor(config, env=no_files)
    assert (status, output.endswith("4 checks failed. ")) == (1, True), output
    for fix in ("secondchair keys add", "add json to search.formats", "UNSET_KEY", "aws sso login"):
        assert fix in output
    assert "ok connection" in output


def test_settings_that_do_not_load_are_a_failed_check(doctor):
    status, output = doctor({"retension": "zdr"})
    assert status == 1
    assert "Did you mean retention?" in output
