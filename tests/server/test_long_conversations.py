"""A conversation that is long enough to be skimmed is served as a short one is."""

import json

import pytest

from secondchair.wire.codec import MAX_DEPTH, encode
from secondchair.wire.skim import is_promising, skim
from tests.clouds.fakes import CLOUDS, ENV
from tests.harness import EXECUTOR, Reply, assistant, call, client_tool, only, result, user

LONG = 'A "long" line, naïve 😀\n' * 1000
SEARCH = {"type": "web_search_20260209", "name": "web_search"}
FETCH = {"type": "web_fetch_20250910", "name": "web_fetch"}


def conversation(*tools, content=LONG, **marks):
    asked = assistant("Reading.", {"type": "tool_use", "id": "c", "name": "lookup", "input": {}})
    messages = [user("Hi"), asked, user(result("c", content, **marks))]
    tools = [client_tool(), *tools]
    return {"model": EXECUTOR, "max_tokens": 50, "tools": tools, "messages": messages}


def post(gateway, body, **headers):
    data = body if isinstance(body, bytes) else encode(body)
    assert is_promising(data)
    assert skim(data, MAX_DEPTH)
    return gateway.http.post("/v1/messages", content=data, headers=headers)


def test_it_reaches_each_upstream_whole(gateway, upstream, model):
    assert post(gateway, conversation()).status_code == 200
    (seen,) = model.requests
    assert LONG in seen.prompt
    assert upstream.kind == "openai" or seen.raw == encode(conversation())


@pytest.mark.parametrize("cloud", CLOUDS)
def test_it_reaches_each_cloud_whole(gateways, fakes, model, cloud):
    config = {"retention": "standard", "upstreams": {"cloud": fakes(CLOUDS[cloud]).settings()}}
    body = {**conversation(), "model": "claude-opus-4-8"}
    assert post(gateways(config, env=ENV), body).status_code == 200
    assert model.requests[0].body["messages"] == conversation()["messages"]


def test_a_field_that_a_cloud_loses_is_removed_from_it(start_gateway, fakes, model):
    facts = '[dialects.beta_fields]\n"long-cache" = ["messages.content.cache_control.ttl"]'
    config = {"retention": "standard", "catalog": ["facts.toml"]}
    config["upstreams"] = {"cloud": fakes(CLOUDS["vertex"]).settings()}
    gateway = start_gateway(config, env=ENV, files={"facts.toml": facts})
    body = conversation(cache_control={"type": "ephemeral", "ttl": "1h"})
    response = post(gateway, body, **{"anthropic-beta": "long-cache"})
    assert "removed messages.content.cache_control.ttl" in response.headers["secondchair-changed"]
    (answer,) = model.requests[0].body["messages"][-1]["content"]
    assert answer == result("c", LONG, cache_control={"type": "ephemeral"})


def test_the_policy_edits_it(gateways, fake_anthropic, model):
    gateway = gateways({"upstreams": {"claude": fake_anthropic.settings()}})
    assert post(gateway, conversation(SEARCH)).status_code == 200
    assert model.requests[0].body == conversation({**SEARCH, "allowed_callers": ["direct"]})


@only("anthropic")
def test_the_policy_refuses_a_file_in_it(gateway, model):
    file = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}
    body = conversation(content=[{"type": "text", "text": LONG}, file])
    response = gateway.http.post("/v1/messages", content=encode(body))
    assert "messages.2.content.0.content.1.source" in response.json()["error"]["message"]
    assert not model.requests


def test_a_tool_runs_here_on_it(gateways, fake_anthropic, model):
    config = {"upstreams": {"claude": fake_anthropic.settings()}, "tools": {"web_fetch": "local"}}
    model.queue(EXECUTOR, Reply(call("web_fetch", {"url": "no url"})), "Done.")
    response = post(gateways(config), conversation(FETCH))
    assert response.json()["content"][-1]["text"] == "Done."
    assert model.requests[1].body["messages"][:3] == conversation()["messages"]


@pytest.mark.parametrize(
    ("text", "named"), [(b'"\xff"', "not valid JSON"), (b"7", "messages.1.content.0.text")]
)
def test_a_fault_in_its_text_is_named_once_that_is_read(
    gateways, fake_anthropic, model, text, named
):
    config = {"upstreams": {"claude": fake_anthropic.settings()}, "tools": {"web_fetch": "local"}}
    response = post(gateways(config), encode(conversation(FETCH)).replace(b'"Reading."', text))
    assert response.status_code == 400
    assert named in json.loads(response.content)["error"]["message"]
    assert not model.requests
