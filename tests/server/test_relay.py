"""A request that needs nothing from the gateway."""

import gzip
import json

import anthropic
import pytest
from aiohttp import web

from tests.harness import (
    ADVISOR_BETA,
    CLIENT_KEY,
    EXECUTOR,
    UPSTREAM_KEY,
    UPSTREAM_KEY_ENV,
    EarlyEnd,
    ErrorEvent,
    FakeAnthropic,
    Garbage,
    HttpError,
    Reply,
    Reset,
    advisor_tool,
    read_sse,
    text_of,
)

ODDLY_SPACED = (
    b'{ "messages" : [{"content":"caf\\u00e9 1.0","role":"user"}],\n\t"max_tokens":5,'
    b' "model":"claude-sonnet-4-6"%b}'
)
STREAMED = ODDLY_SPACED % b',"stream":true'
EVENTS = [
    b"event: message_start\n"
    b'data: {"type":"message_start","message":{"usage":{"input_tokens":3}}  }\n\n',
    b": a comment\n\n",
    b'event: novelty\ndata: {"type":"novelty"}\n\n',
    b"event: message_delta\n"
    b'data: {"type":"message_delta","delta":{},"usage":{"output_tokens":1}}\n\n',
    b'event: message_stop\ndata: {"type":"message_stop"    }\n\n',
]


@pytest.fixture
def relay(gateways, fake_anthropic):
    return gateways({"upstreams": {"claude": fake_anthropic.settings()}})


def test_a_password_in_the_address_takes_the_authorization_header(
    start_gateway, fake_anthropic, model
):
    settings = fake_anthropic.settings(base_url=fake_anthropic.url.replace("//", "//me:pw@"))
    gateway = start_gateway({"upstreams": {"claude": settings}})
    headers = {"Authorization": "Bearer k2"}
    assert gateway.http.post("/v1/messages", content=STREAMED, headers=headers).status_code == 200
    assert model.requests[0].headers["authorization"] == "Basic bWU6cHc="


@pytest.mark.parametrize("version", ["2023-06-01", "2026-10-21"])
@pytest.mark.parametrize("key", [{"x-api-key": "k1"}, {"authorization": "Bearer k2"}])
def test_body_headers_and_query_go_out_as_they_came(relay, model, version, key):
    headers = {**key, "anthropic-version": version, "anthropic-beta": "novel-2099", "x-app": "cli"}
    model.queue(EXECUTOR, Reply("Hi.", headers={"anthropic-ratelimit-x": "9", "request-id": "r1"}))
    request = relay.http.build_request("POST", "/v1/messages?beta=true", content=ODDLY_SPACED % b"")
    del request.headers["x-api-key"]
    request.headers.update(headers)
    response = relay.http.send(request)

    (seen,) = model.requests
    assert (seen.raw, seen.query) == (ODDLY_SPACED % b"", "beta=true")
    assert {name: seen.headers[name] for name in headers} == headers
    assert (response.headers["anthropic-ratelimit-x"], response.headers["request-id"]) == (
        "9",
        "r1",
    )
    assert "secondchair-changed" not in response.headers


@pytest.mark.parametrize("split", [None, 1, 7])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_stream_comes_back_byte_for_byte_however_it_is_cut(relay, model, split, newline):
    model.queue(EXECUTOR, Reply(events=EVENTS, split=split, newline=newline))
    response = relay.http.post("/v1/messages", content=STREAMED)
    assert response.content == b"".join(EVENTS).replace(b"\n", newline.encode())


@pytest.mark.parametrize("status", [400, 401, 429, 500, 529])
def test_an_error_comes_back_byte_for_byte(relay, model, status):
    body = b'{"type": "error", "error": {"type": "x", "message": "as it was"}, "more": 1}'
    model.queue(EXECUTOR, HttpError(status, body=body, headers={"retry-after": "3"}))
    response = relay.http.post("/v1/messages", content=STREAMED)
    assert (response.status_code, response.content) == (status, body)
    assert response.headers["retry-after"] == "3"


@pytest.mark.parametrize("fault", [EarlyEnd(), Reset(), ErrorEvent(), Garbage(b"data: {half")])
def test_a_broken_stream_ends_in_one_error_and_is_not_retried(relay, model, fault):
    if isinstance(fault, Garbage):
        model.queue(EXECUTOR, Reply(events=[EVENTS[0], fault.data]))
    else:
        model.queue(EXECUTOR, Reply("Half of an answer", fault=fault))
    kinds = [
        event["type"] for event in read_sse(relay.http.post("/v1/messages", content=STREAMED).text)
    ]
    assert kinds[-1] == "error"
    assert (kinds.count("error"), kinds.count("message_start"), kinds.count("message_stop")) == (
        1,
        1,
        0,
    )
    assert len(model.requests) == 1


def test_a_redirect_is_neither_followed_nor_passed_on(relay, fake_openai, model):
    model.queue(EXECUTOR, HttpError(307, headers={"location": fake_openai.url}))
    assert relay.http.post("/v1/messages", content=STREAMED).status_code == 502
    assert len(model.requests) == 1


def test_the_claude_api_runs_its_own_advisor_and_judges_unknown_pairs(relay, model):
    model.queue(EXECUTOR, HttpError(400, "claude-next cannot advise"))
    with pytest.raises(anthropic.BadRequestError, match="claude-next cannot advise") as caught:
        relay.ask(tools=[advisor_tool("claude-next")])
    assert caught.value.response.headers["secondchair-route"] == "advisor=native"
    assert model.requests[0].body["tools"] == [advisor_tool("claude-next")]
    assert model.requests[0].betas == [ADVISOR_BETA]


def test_a_compressed_request_is_checked_and_sent_plain(relay, model):
    packed = gzip.compress(ODDLY_SPACED % b"")
    response = relay.http.post("/v1/messages", content=packed, headers={"content-encoding": "gzip"})
    assert response.status_code == 200
    assert model.requests[0].raw == ODDLY_SPACED % b""


def test_half_a_surrogate_pair_is_mended_both_ways(gateway, upstream, model, stream):
    body = {"model": EXECUTOR, "max_tokens": 5, "stream": stream}
    body["messages"] = [{"role": "user", "content": "a\ud83d b\\ud83d 😀"}]
    response = gateway.http.post("/v1/messages", content=json.dumps(body))
    assert response.status_code == 200
    assert "a\ufffd b\\ud83d 😀" in model.requests[0].prompt
    assert "surrogate" in response.headers["secondchair-changed"]


def test_counting_and_models_are_relayed(relay, model):
    counted = relay.client.messages.count_tokens(
        model=EXECUTOR, messages=[{"role": "user", "content": "Hi"}]
    )
    assert counted.input_tokens > 0
    assert EXECUTOR in [each.id for each in relay.client.models.list()]
    assert [seen.path for seen in model.requests] == ["/v1/messages/count_tokens", "/v1/models"]


def test_other_routes_go_to_the_claude_api(gateways, fake_anthropic, model):
    gateway = gateways(
        {"retention": "standard", "upstreams": {"claude": fake_anthropic.settings()}}
    )
    upload = gateway.http.post(
        "/v1/files?a=b%20c", files={"file": ("a.txt", b"x" * 300_000)}
    ).json()
    assert (upload["method"], upload["path"]) == ("POST", "/v1/files")
    assert "x" * 300_000 in upload["body"]
    assert gateway.http.delete("/v1/files/file_1").json()["method"] == "DELETE"
    assert gateway.http.post("/v1/complete", files={"file": b"{}"}).status_code == 400
    assert {seen.headers["x-api-key"] for seen in model.requests} == {CLIENT_KEY}


def test_a_chunked_body_may_be_empty(gateways, fake_anthropic):
    gateway = gateways(
        {"retention": "standard", "upstreams": {"claude": fake_anthropic.settings()}}
    )
    assert gateway.http.post("/v1/messages/batches/b/cancel", content=iter(())).status_code == 200


class Batches(FakeAnthropic):
    async def route(self, request, seen):
        if seen.path.endswith("/results"):
            return web.json_response({"custom_id": "a", "result": {"type": "expired"}})
        return web.json_response({"id": "b", "results_url": f"{self.url}{seen.path}/results"})


@pytest.mark.parametrize("gateway_key", [False, True])
@pytest.mark.parametrize("variable", [None, UPSTREAM_KEY_ENV])
def test_the_sdk_fetches_a_batchs_results_with_the_upstreams_key(
    start_gateway, fakes, model, gateway_key, variable
):
    upstreams = {"claude": fakes(Batches).settings(api_key_env=variable)}
    gateway = start_gateway({"allow": ["batches"], "upstreams": upstreams})
    key = gateway.run("keys", "add", "a").stdout.strip() if gateway_key else CLIENT_KEY
    client = gateway.sdk(key, default_headers={"x-api-key": CLIENT_KEY})
    client._strict_response_validation = False
    assert [each.custom_id for each in client.messages.batches.results("b")] == ["a"]
    seen = model.requests[-1]
    assert seen.path == "/v1/messages/batches/b/results"
    assert seen.headers["x-api-key"] == (UPSTREAM_KEY if variable else CLIENT_KEY)
    assert "sk-sc-" not in str(seen.headers)
    direct = client.messages.batches.retrieve("b").results_url.startswith("http")
    assert direct == (not gateway_key and not variable)


def test_the_gateway_lists_its_own_models_in_pages(gateways, fake_anthropic, fake_openai):
    upstreams = {
        "own": fake_openai.settings(models=["qwen3"]),
        "claude": fake_anthropic.settings(models=["claude-*"]),
    }
    gateway = gateways({"upstreams": upstreams, "aliases": {"fast": "claude-haiku-4-5"}})
    listed = [each.id for each in gateway.client.models.list(limit=4)]
    assert listed[:2] == ["fast", "qwen3"]
    assert EXECUTOR in listed
    assert len(listed) == len(set(listed)) > 8
    assert gateway.client.models.retrieve("fast").display_name == "Claude Haiku 4.5"
    with pytest.raises(anthropic.NotFoundError):
        gateway.client.models.retrieve("nothing")
    assert text_of(gateway.ask(model="fast")) == "OK."


def test_health_checks(relay):
    assert relay.http.get("/healthz").json() == {"status": "ok"}
    assert relay.http.get("/readyz").json() == {"status": "ready"}
    assert relay.http.get("/nothing").json()["error"]["type"] == "not_found_error"


def test_a_native_consultation_that_failed_is_recorded(
    start_gateway, fake_anthropic, model, stream
):
    gateway = start_gateway({"upstreams": {"claude": fake_anthropic.settings()}})
    asked = {"type": "server_tool_use", "id": "srvtoolu_01", "name": "advisor", "input": {}}
    failed = {"type": "advisor_tool_result_error", "error_code": "overloaded"}
    answered = {"type": "advisor_tool_result", "tool_use_id": "srvtoolu_01", "content": failed}
    model.queue(EXECUTOR, Reply("Hm.", asked, answered, "Alone, then."))
    gateway.ask(tools=[advisor_tool()], stream=stream)
    gateway.stop()
    assert [run["outcome"] for run in json.loads(gateway.log)["runs"]] == ["overloaded"]
