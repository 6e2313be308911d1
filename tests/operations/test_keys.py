import json
import os

import anthropic
import pytest
from click.testing import CliRunner

from secondchair.cli import main
from secondchair.store.prices import NANO
from secondchair.store.reports import Reports
from tests.harness import (
    ADVISOR,
    CLIENT_KEY,
    EXECUTOR,
    SEALED_ADVISOR,
    UPSTREAM_KEY_ENV,
    Gateway,
    Reply,
    advisor_tool,
    ask,
    assistant,
    call,
    dump,
    eventually,
    user,
)
from tests.operations.records import add_key, database_of, fails


@pytest.fixture(scope="module")
def gateway(fake_anthropic):
    upstreams = {"claude": fake_anthropic.settings(api_key_env=UPSTREAM_KEY_ENV)}
    with Gateway({"retention": "standard", "upstreams": upstreams}) as gateway:
        yield gateway


@pytest.fixture
def client(gateway, request):
    def make(suffix="", **terms):
        storage = {"state_dir": str(gateway.state_dir)}
        return gateway.sdk(add_key(storage, request.node.name + suffix, **terms))

    return make


def run(gateway, *arguments):
    return CliRunner().invoke(main, [*arguments, "--config", str(gateway.config_file)])


def test_the_first_key_closes_the_gateway_and_revoking_the_last_does_not_open_it(start):
    gateway = start()
    gateway.ask()
    secret = run(gateway, "keys", "add", "only").stdout.strip()
    ask(gateway.sdk(secret))
    with pytest.raises(anthropic.AuthenticationError, match="needs one of its own keys"):
        gateway.ask()
    assert run(gateway, "keys", "revoke", "only").exit_code == 0
    eventually(lambda: fails(gateway.sdk(secret), anthropic.AuthenticationError))
    assert fails(gateway.client, anthropic.AuthenticationError)
    gateway.restart()
    for key in (secret, CLIENT_KEY):
        assert fails(gateway.sdk(key), anthropic.AuthenticationError)
    assert "revoked" in run(gateway, "keys", "list").stdout
    kept = b"".join(file.read_bytes() for file in gateway.folder.rglob("*") if file.is_file())
    assert secret.encode() not in kept


def test_a_gateway_key_never_goes_upstream(start, fake_anthropic, model):
    gateway = start(upstreams={"claude": fake_anthropic.settings()})
    with pytest.raises(anthropic.AuthenticationError, match="unknown or revoked"):
        ask(gateway.sdk("sk-sc-from-some-other-gateway"))
    secret = add_key({"state_dir": str(gateway.state_dir)}, "own")
    for key, token in ((CLIENT_KEY, secret), (secret, CLIENT_KEY)):
        ask(gateway.client, extra_headers={"X-Api-Key": key, "Authorization": f"Bearer {token}"})
    assert len(model.requests) == 2
    for seen in model.requests:
        assert CLIENT_KEY in str(seen.headers)
        assert secret not in str(seen.headers)


def test_a_key_allows_only_its_models_even_as_the_advisor(client, model):
    limited = client(models=("claude-sonnet-*",))
    ask(limited)
    for params in ({"model": ADVISOR}, {"tools": [advisor_tool()]}):
        with pytest.raises(anthropic.PermissionDeniedError, match="may not use the model"):
            ask(limited, **params)
    assert len(model.requests) == 1


def test_a_key_can_be_stricter_than_the_gateway(client):
    tools = [{"type": "code_execution_20250825", "name": "code_execution"}]
    ask(client("loose"), tools=tools)
    with pytest.raises(anthropic.BadRequestError, match=r"(?i)zdr|zero data"):
        ask(client("strict", retention="zdr"), tools=tools)


def test_the_advisor_draws_on_the_bucket_of_direct_calls(client, model):
    limited = client(rates={"claude-opus-*": "2/hour"})
    model.queue(EXECUTOR, Reply(call("advisor")), Reply(call("advisor")), "Done.")
    ask(limited, model=ADVISOR)
    blocks = dump(ask(limited, tools=[advisor_tool()]))["content"]
    results = [block["content"] for block in blocks if block["type"] == "advisor_tool_result"]
    assert [each.get("error_code") for each in results] == [None, "too_many_requests"]
    with pytest.raises(anthropic.RateLimitError) as raised:
        ask(limited, model=ADVISOR)
    assert 3500 < int(raised.value.response.headers["retry-after"]) <= 3600
    assert len(model.sent_to(ADVISOR)) == 2


@pytest.mark.parametrize(
    "rates",
    [
        ("2/hour", "100/day"),
        ("100/hour", "claude-sonnet-*=2/day"),
        ("2/hour", "claude-*=2 per hour"),
    ],
)
def test_every_rate_limit_that_matches_applies_once(gateway, request, rates):
    options = [f"--rate={rate}" for rate in rates]
    limited = gateway.sdk(run(gateway, "keys", "add", request.node.name, *options).stdout.strip())
    assert [fails(limited, anthropic.RateLimitError) for _ in range(3)] == [False, False, True]


def test_a_rate_limit_lifts_when_its_window_ends(client):
    limited = client(rates={"*": "1/second"})
    eventually(lambda: fails(limited, anthropic.RateLimitError))
    eventually(lambda: not fails(limited, anthropic.RateLimitError))


def test_a_budget_stops_the_very_next_request_and_counts_each_cost_once(gateway, client, model):
    limited = client(budget=7 * NANO)
    model.respond(EXECUTOR, lambda seen: Reply("$3.", usage={"input_tokens": 10**6}))
    ask(limited)
    ask(limited)
    with database_of(gateway) as database:
        eventually(lambda: sum(e.cost for e in Reports(database).latest(2)) > 6 * NANO)
    ask(limited)
    with pytest.raises(anthropic.RateLimitError, match=r"spent its \$7.00 for the month"):
        ask(limited)
    gateway.restart()
    with pytest.raises(anthropic.RateLimitError):
        ask(gateway.sdk(limited.api_key))


def test_a_key_with_a_budget_cannot_use_a_model_that_has_no_price(client, model):
    limited = client(budget=NANO)
    for params in ({"model": "claude-opus-9"}, {"tools": [advisor_tool("claude-opus-9")]}):
        with pytest.raises(anthropic.PermissionDeniedError, match="has no price"):
            ask(limited, **params)
    assert not model.requests


def sealed_conversation(client, model, advice):
    model.queue(EXECUTOR, Reply(call("advisor")), "Done.")
    model.queue(SEALED_ADVISOR, advice)
    reply = ask(client, tools=[advisor_tool(SEALED_ADVISOR)])
    return [user("Hello."), assistant(reply), user("Go on.")]


LOCAL_ADVISOR = {"rates": {SEALED_ADVISOR: "99/second"}}


def test_one_tenant_cannot_replay_the_sealed_blocks_of_another(client, model):
    history = sealed_conversation(client("a", tenant="red", **LOCAL_ADVISOR), model, "A secret.")
    tools = [advisor_tool(SEALED_ADVISOR)]
    ask(client("b", tenant="red"), history, tools=tools)
    assert "A secret." in model.requests[-1].prompt
    with pytest.raises(anthropic.BadRequestError, match="another call or tenant"):
        ask(client("c", tenant="blue"), history, tools=tools)


def test_unseal_opens_only_our_blobs_and_is_recorded(gateway, client, model, tmp_path):
    history = sealed_conversation(client(tenant="green", **LOCAL_ADVISOR), model, "助言\x1b[2J.")
    theirs = {"type": "advisor_redacted_result", "encrypted_content": "EqQBCkYI"}
    block = {"type": "advisor_tool_result", "tool_use_id": "srvtoolu_01", "content": theirs}
    history.append(assistant(block))
    file = tmp_path / "saved.json"

    file.write_text(json.dumps({"messages": history}, indent=1), "utf-8-sig", newline="\r\n")
    shown = run(gateway, "unseal", str(file), "--reason", "Audit 12")
    assert shown.exit_code == 0
    assert "助言\ufffd[2J." in shown.stdout
    assert "only Anthropic can open it" in shown.stdout

    file.write_text("\n".join(map(json.dumps, history)), "utf-16", newline="\r\n")
    ours, _ = json.loads(run(gateway, "unseal", str(file), "--format", "json").stdout)
    assert (ours["tenant"], ours["content"]) == ("green", {"text": "助言\x1b[2J."})

    wrong = run(gateway, "unseal", str(file), "--tenant", "red")
    assert (wrong.exit_code, "助言" in wrong.stdout) == (1, False)
    with database_of(gateway) as database:
        uses = [(row.opened, row.tenant, row.reason) for row in Reports(database).unsealings(3)]
    assert uses == [(0, "", ""), (1, "green", ""), (1, "green", "Audit 12")]


def test_unseal_works_for_a_user_with_no_name_and_shows_any_id(gateway, tmp_path, monkeypatch):
    monkeypatch.setattr("getpass.getuser", lambda: {}["uid not found"])
    block = {"type": "advisor_tool_result", "tool_use_id": "\ud83d", "encrypted_content": "x"}
    (file := tmp_path / "saved.json").write_text(json.dumps(block))
    assert run(gateway, "unseal", str(file)).stdout.startswith("== advisor \ufffd")
    with database_of(gateway) as database:
        assert Reports(database).unsealings(1)[0].who.startswith(f"{os.getuid()}@")


@pytest.mark.parametrize("pattern", ["prod", "fast", f"{ADVISOR}, {EXECUTOR}"])
def test_a_rate_limit_holds_under_any_name_for_its_model(start, fake_anthropic, pattern):
    upstream = fake_anthropic.settings(model_ids={EXECUTOR: "prod"}, api_key_env=UPSTREAM_KEY_ENV)
    gateway = start(upstreams={"claude": upstream}, aliases={"fast": "prod"})
    added = run(gateway, "keys", "add", "a", "--rate", f"{pattern}=1/hour")
    client = gateway.sdk(added.stdout.strip())
    ask(client, "Hello.")
    with pytest.raises(anthropic.RateLimitError):
        ask(client, "Hello.", model="prod")


def test_the_command_stores_the_terms_under_the_names_that_requests_are_judged_by(gateway):
    terms = ["--model", f"us.anthropic.{EXECUTOR}", "--rate", "claude-haiku-4-5-20251001=9/minute"]
    assert run(gateway, "keys", "add", "full", "--budget", "$2.5/day", *terms).exit_code == 0
    (line,) = [x for x in run(gateway, "keys", "list").stdout.splitlines() if x.startswith("full")]
    expected = f"full default active {EXECUTOR} default claude-haiku-4-5=9/minute $2.50/day $0.00"
    assert line.split() == expected.split()
    assert "already a key" in run(gateway, "keys", "add", "full").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["add", "a\nb"], "printable"),
        (["add", "a", "--budget", "nan"], "not a budget"),
        (["add", "a", "--budget", "5/week"], "not a budget"),
        (["add", "a", "--rate", "lots"], "not a limit"),
        (["add", "a", "--rate", "a=1/minute,b=2/minute"], "Repeat --rate"),
        (["add", "a", "--rate", f"1/{'9' * 400} days"], "a year or less"),
        (["add", "a", "--model", "claude-*,"], "names no model"),
        (["add", "a", "--model", "\udcff"], "names no model"),
        (["revoke", "\udcff"], "printable"),
        (["add", "a", "--retention", "standard"], "can only be stricter"),
        (["revoke", "nobody"], "no key named"),
    ],
)
def test_a_mistake_in_a_command_is_explained(arguments, message, tmp_path):
    file = tmp_path / "secondchair.toml"
    file.write_text('state_dir = "."')
    result = CliRunner().invoke(main, ["keys", *arguments, "--config", str(file)])
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
