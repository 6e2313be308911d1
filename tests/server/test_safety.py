"""Whose key goes where, and who may reach a gateway that has keys of its own."""

import pytest

from tests.harness import (
    ADVISOR,
    CLIENT_KEY,
    EXECUTOR,
    UPSTREAM_KEY,
    UPSTREAM_KEY_ENV,
    Reply,
    StartFailed,
    advisor_tool,
    call,
    user,
)

BODY = {"model": EXECUTOR, "max_tokens": 5, "messages": [user("Hi")]}


@pytest.fixture
def keyed(fake_anthropic):
    return {"upstreams": {"claude": fake_anthropic.settings(api_key_env=UPSTREAM_KEY_ENV)}}


def test_a_clients_key_goes_only_to_the_claude_api(gateways, fake_anthropic, fake_openai, model):
    fake_anthropic.strict = False
    upstreams = {
        "imitation": fake_anthropic.settings(
            claude_api=False, covered_by=["zdr"], models=["llama"]
        ),
        "own": fake_openai.settings(models=["qwen3"]),
        "claude": fake_anthropic.settings(),
    }
    gateway = gateways({"upstreams": upstreams})
    for name in ("llama", "qwen3"):
        model.queue(name, Reply(call("advisor")))
        gateway.ask(model=name, tools=[advisor_tool()], extra_headers={"cookie": CLIENT_KEY})
    gateway.ask(model="llama")
    shown = {seen.model for seen in model.requests if CLIENT_KEY in str([*seen.headers.values()])}
    assert shown == {ADVISOR}


def test_the_gateways_own_key_replaces_the_clients(gateways, keyed, model):
    gateways(keyed).ask(extra_headers={"x-api-key": CLIENT_KEY})
    headers = model.requests[0].headers
    assert headers["x-api-key"] == UPSTREAM_KEY
    assert "authorization" not in headers


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://example.com"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"host": "rebound.example"},
        {"host": "127.0.0.1.example"},
        {"host": "rebound.example", "origin": "http://rebound.example"},
    ],
)
def test_web_pages_cannot_spend_the_gateways_credentials(gateways, keyed, model, headers):
    gateway = gateways({**keyed, "retention": "standard"})
    assert gateway.http.post("/v1/messages", json=BODY, headers=headers).status_code == 403
    assert gateway.http.get("/v1/files", headers=headers).status_code == 403
    assert not model.requests


def test_a_gateway_without_credentials_can_stand_behind_a_proxy(gateways, fake_anthropic):
    gateway = gateways({"upstreams": {"claude": fake_anthropic.settings()}})
    response = gateway.http.post("/v1/messages", json=BODY, headers={"host": "llm.example"})
    assert response.status_code == 200


@pytest.mark.parametrize("workers", [1, 2])
def test_credentials_keep_the_gateway_on_loopback(start_gateway, keyed, workers):
    with pytest.raises(StartFailed, match=r"server\.host.*secondchair keys add"):
        start_gateway({**keyed, "server": {"host": "0.0.0.0", "workers": workers}})


def test_a_mistyped_host_stops_the_start(start_gateway):
    with pytest.raises(StartFailed, match="Cannot listen on"):
        start_gateway({"upstreams": {"a": {"kind": "scripted"}}, "server": {"host": "127.0..1"}})


def test_a_missing_key_stops_the_start(start_gateway, keyed):
    with pytest.raises(
        StartFailed, match=f"upstreams.claude.api_key_env.*{UPSTREAM_KEY_ENV}"
    ) as caught:
        start_gateway(keyed, env={UPSTREAM_KEY_ENV: ""})
    assert "Unclosed" not in str(caught.value)
