"""A cloud's failures reach the client as Anthropic's, with nothing of the operator's in them."""

import anthropic
import pytest

from tests.clouds.fakes import ACCOUNT, PROJECT, WORKSPACE, on
from tests.harness import (
    EarlyEnd,
    ErrorEvent,
    Garbage,
    HttpError,
    Reply,
    Reset,
    Stall,
    advisor_tool,
    call,
    read_sse,
    user,
)

MODEL = "claude-opus-4-8"
SUBSCRIPTION = "0b1f6471-1bf0-4dda-aec3-cb9272f09590"
PRIVATE = (ACCOUNT, "PayrollRole", PROJECT, SUBSCRIPTION, WORKSPACE)
TELLING = (
    f"User arn:aws:sts::{ACCOUNT}:assumed-role/PayrollRole/i-1 of account {ACCOUNT}, or"
    f" run@{PROJECT}.iam.gserviceaccount.com in projects/{PROJECT}/locations/global, or"
    f" {SUBSCRIPTION} in {WORKSPACE}, may not."
)
BODY = {"model": MODEL, "max_tokens": 64, "messages": [user("Hello.")]}
# The same call, relayed and then run by the engine.
both_paths = pytest.mark.parametrize("tools", [[], [advisor_tool()]], ids=["relay", "engine"])


def post(gateway, **fields):
    headers = {"anthropic-beta": "advisor-tool-2026-03-01"}
    return gateway.http.post("/v1/messages", json={**BODY, **fields}, headers=headers)


def assert_tells_nothing(gateway, response):
    shown = response.text + str(response.headers.items()) + gateway.log
    assert [name for name in PRIVATE if name in shown] == []


@pytest.mark.parametrize(
    ("theirs", "ours", "kind"),
    [
        (400, 400, "invalid_request_error"),
        (403, 403, "permission_error"),
        (404, 404, "not_found_error"),
        (429, 429, "rate_limit_error"),
        (500, 500, "api_error"),
        (503, 529, "overloaded_error"),
    ],
)
def test_an_error_keeps_its_meaning_and_loses_its_names(cloud, gateway, model, theirs, ours, kind):
    model.queue("*", HttpError(theirs, TELLING, headers={"retry-after": "7"}))
    response = post(gateway)
    assert (response.status_code, response.json()["error"]["type"]) == (ours, kind)
    assert response.headers["retry-after"] == "7"
    assert_tells_nothing(gateway, response)


def test_a_good_reply_names_no_organisation(cloud, gateway, stream):
    assert_tells_nothing(gateway, post(gateway, stream=stream))


def test_a_models_rejection_keeps_the_words_that_clients_recover_by(cloud, gateway, model):
    words = "messages.1.content.0: Invalid `signature` in `thinking` block"
    model.queue("*", HttpError(400, words))
    assert post(gateway).json()["error"]["message"] == words


@on("bedrock")
@both_paths
@pytest.mark.parametrize(
    "said",
    [
        "Input is too long for requested model.",
        "The model returned the following errors: prompt is too long: 300000 tokens > 200000",
    ],
)
def test_an_overflow_on_bedrock_is_worded_so_that_clients_compact(
    cloud, gateway, model, tools, said
):
    model.queue("*", HttpError(400, said))
    response = post(gateway, tools=tools)
    assert response.status_code == 400
    assert response.json()["error"]["message"].startswith("prompt is too long")


@on("bedrock")
@pytest.mark.parametrize(
    ("status", "name", "ours"),
    [
        (400, "ServiceQuotaExceededException", 429),
        (408, "ModelTimeoutException", 504),
        (424, "ModelErrorException", 500),
        (429, "ModelNotReadyException", 529),
    ],
)
def test_bedrocks_passing_faults_get_a_status_that_clients_retry(
    cloud, gateway, model, status, name, ours
):
    model.queue("*", HttpError(status, headers={"x-amzn-errortype": name}))
    assert post(gateway).status_code == ours


@on("vertex")
@pytest.mark.parametrize(
    "body",
    [
        b"<html>PayrollRole</html>",
        b"[]",
        {"error": "PayrollRole"},
        {"error": {"code": 400, "message": "PayrollRole", "status": "FAILED_PRECONDITION"}},
    ],
)
def test_a_400_that_is_not_the_models_is_told_in_fixed_words(cloud, gateway, model, body):
    model.queue("*", HttpError(400, body=body))
    response = post(gateway)
    assert response.status_code == 400
    assert_tells_nothing(gateway, response)


@both_paths
def test_an_error_inside_a_stream_is_translated_too(cloud, gateway, model, tools):
    model.queue("*", Reply("One two three.", fault=ErrorEvent(429, TELLING), split=97))
    response = post(gateway, stream=True, tools=tools)
    *_, delta, error = read_sse(response.text)
    assert (delta["type"], error["error"]["type"]) == ("content_block_delta", "rate_limit_error")
    assert_tells_nothing(gateway, response)


@on("bedrock", "vertex")
@both_paths
@pytest.mark.parametrize("fault", [EarlyEnd(), Reset(), Garbage(b"x" * 40)], ids=type)
def test_a_broken_stream_is_an_error_and_a_half_received_call_never_runs(
    cloud, gateway, model, tools, fault
):
    model.queue("*", Reply(call("advisor"), fault=fault))
    with pytest.raises(anthropic.APIStatusError, match="api_error"):
        gateway.ask(model=MODEL, stream=True, tools=tools)
    assert len(model.requests) == 1


@on("bedrock", "vertex")
def test_the_call_to_the_cloud_ends_when_the_client_leaves(cloud, gateway, model):
    model.queue("*", Reply("One two three.", fault=Stall()))
    with gateway.http.stream("POST", "/v1/messages", json={**BODY, "stream": True}) as response:
        next(response.iter_bytes())
    assert model.requests[0].hung_up.wait(5)
