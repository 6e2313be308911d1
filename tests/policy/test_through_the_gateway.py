import anthropic
import pytest

from tests.harness import (
    ADVISOR,
    EXECUTOR,
    Reply,
    StartFailed,
    advisor_tool,
    call,
    eventually,
    text_of,
    types,
    user,
)
from tests.policy.corpus import body, context, tool


@pytest.fixture
def under(gateways, fake_anthropic):
    upstreams = {"claude": fake_anthropic.settings()}
    remove = ["context_editing", "cache_diagnostics", "server_side_fallback", "task_budget"]
    return lambda name: gateways({"retention": name, "remove": remove, "upstreams": upstreams})


@anthropic.beta_tool
def double(number: int) -> str:
    """Double a number."""
    return str(2 * number)


def test_the_official_tool_runner_finishes_a_job_under_zdr(under, model, stream):
    model.queue(EXECUTOR, *(Reply(call("double", {"number": n})) for n in (21, 42)), "It is 84.")
    statuses = []

    def watch(request, call_next):
        response = call_next(request)
        statuses.append(("thread" in request.json, response.status_code))
        return response

    runner = (
        under("zdr")
        .sdk(middleware=[watch])
        .beta.messages.tool_runner(
            model=EXECUTOR, max_tokens=64, tools=[double], messages=[user("Twice.")], stream=stream
        )
    )
    assert text_of(runner.until_done()) == "It is 84."
    assert statuses == [(True, 400), (False, 200), (False, 200), (False, 200)]
    assert [len(seen.body["messages"]) for seen in model.requests] == [1, 3, 5]


def test_under_hipaa_the_advisor_is_plain_messages_calls(under, model, stream):
    model.queue(EXECUTOR, Reply(call("advisor")), "Done.")
    message = under("hipaa").ask(tools=[advisor_tool()], stream=stream)
    assert types(message) == ["server_tool_use", "advisor_tool_result", "text"]
    assert [seen.model for seen in model.requests] == [EXECUTOR, ADVISOR, EXECUTOR]
    assert not any(b"advisor_20260301" in seen.raw or seen.betas for seen in model.requests)


def test_each_edit_is_named_in_the_response(under, model):
    sent = context("clear_thinking_20251015") | {"tools": [tool("web_search_20260209")]}
    flags = {"anthropic-beta": "context-management-2025-06-27"}
    response = under("hipaa").http.post("/v1/messages", json=sent, headers=flags)
    assert response.headers["secondchair-route"] == "web_search=native"
    changed = "context_editing: removed, dynamic_filtering: pinned to direct"
    assert response.headers["secondchair-changed"] == changed
    (seen,) = model.requests
    assert seen.body == body(tools=[tool("web_search_20260209", allowed_callers=["direct"])])
    assert not seen.betas


def test_a_refused_route_sends_nothing(under, model):
    with pytest.raises(anthropic.BadRequestError, match=r"allow = .*files"):
        under("zdr").client.beta.files.upload(file=("notes.txt", b"private"))
    assert not model.requests


def test_code_in_a_native_reply_is_logged_as_a_breach(start_gateway, fake_anthropic, model, stream):
    gateway = start_gateway({"upstreams": {"claude": fake_anthropic.settings()}})
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
    callers = [{"type": "direct"}, {"type": "code_execution_20260120", "tool_id": "srvtoolu_0"}]
    for caller in callers:
        model.queue(EXECUTOR, Reply(search | {"caller": caller}))
        gateway.ask(tools=[tool("web_search_20250305")], stream=stream)
    eventually(lambda: "is a breach" in gateway.log)
    gateway.stop()
    assert gateway.log.count("is a breach") == 1


def test_an_upstream_that_is_not_covered_stops_start_up(start_gateway, fake_openai):
    with pytest.raises(StartFailed, match=r"upstreams\.local: .* is not covered_by zdr"):
        start_gateway({"upstreams": {"local": fake_openai.settings(covered_by=[])}})


def test_a_web_pages_request_that_is_allowed_is_recorded(start_gateway, fake_anthropic):
    gateway = start_gateway({"allow": ["cors"], "upstreams": {"claude": fake_anthropic.settings()}})
    gateway.ask(extra_headers={"Origin": "https://app.example"})
    gateway.stop()
    assert '"code":"cors","action":"allowed"' in gateway.log


def test_a_removable_feature_is_refused_with_the_setting_that_removes_it(
    gateways, fake_anthropic, model
):
    gateway = gateways({"retention": "hipaa", "upstreams": {"claude": fake_anthropic.settings()}})
    with pytest.raises(anthropic.BadRequestError) as refusal:
        gateway.ask(context_management={"edits": [{"type": "clear_thinking_20251015"}]})
    assert 'remove = ["context_editing"]' in refusal.value.body["error"]["message"]
    assert not model.requests
