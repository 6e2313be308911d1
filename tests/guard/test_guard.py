import json
import subprocess
import sys

import anthropic
import pytest
from anthropic.types.beta import BetaAdvisorToolResultBlock

from secondchair.guard import Guard, RetentionError, advice_text
from tests.harness import CLIENT_KEY, EXECUTOR, Reply, ask, call, text_of, user
from tests.policy.corpus import body, context, tool, with_tools

FILTERED = tool("web_search_20260209")
PINNED = FILTERED | {"allowed_callers": ["direct"]}


@pytest.fixture
def guarded(fake_anthropic):
    def client(*args, asynchronous=False, **options):
        kind, http = anthropic.Anthropic, anthropic.DefaultHttpxClient
        if asynchronous:
            kind, http = anthropic.AsyncAnthropic, anthropic.DefaultAsyncHttpxClient
        return kind(
            base_url=fake_anthropic.url,
            api_key=CLIENT_KEY,
            http_client=http(trust_env=False),
            middleware=[Guard(*args, **options)],
        )

    return client


def test_an_eligible_request_goes_as_it_is(guarded, model, stream):
    assert text_of(ask(guarded(), tools=[PINNED], stream=stream)) == "OK."
    assert model.requests[0].body["tools"] == [PINNED]


def test_it_raises_before_sending(guarded, model, stream):
    with pytest.raises(RetentionError, match="Set allowed_callers") as caught:
        ask(guarded(retention="zdr"), tools=[FILTERED], stream=stream)
    (finding,) = caught.value.findings
    assert (finding.code, finding.path) == ("dynamic_filtering", ("tools", 0, "type"))
    assert not model.requests


async def test_it_guards_the_async_client(guarded, model):
    async with guarded(fix=True, asynchronous=True) as client:
        await client.messages.create(**with_tools(FILTERED))
        with pytest.raises(RetentionError):
            await client.messages.create(**body(model="claude-fable-5"))
    assert [seen.body["tools"] for seen in model.requests] == [[PINNED]]


def test_with_fix_it_pins_filtering_logs_that_and_leaves_the_callers_values(guarded, model, caplog):
    tools = [dict(FILTERED)]
    ask(guarded(fix=True), tools=tools)
    assert (tools, model.requests[0].body["tools"]) == ([FILTERED], [PINNED])
    assert "dynamic_filtering: pinned to direct at tools.0.type" in caplog.text


@pytest.mark.parametrize("others", [[], ["effort-2025-11-24"]])
def test_it_removes_a_feature_with_its_flag_and_reports_that(guarded, model, others):
    edits = []
    client = guarded("hipaa", remove=["context_editing"], on_edit=edits.append)
    betas = ["context-management-2025-06-27", *others]
    client.beta.messages.create(**context("clear_thinking_20251015"), betas=betas)
    assert (model.requests[0].body, model.requests[0].betas) == (body(), others)
    assert [each.code for each in edits] == ["context_editing"]


def test_no_edit_is_reported_for_a_request_that_is_refused_anyway(guarded):
    edits = []
    with pytest.raises(RetentionError):
        ask(guarded(fix=True, on_edit=edits.append), tools=[FILTERED], container="container_1")
    assert not edits


CREATE = {"path": "/v1/messages", "cast_to": object}
HIDDEN = json.dumps(body(container="container_1")).encode()


@pytest.mark.parametrize(
    "send",
    [
        lambda client: client.messages.create(**body(), extra_body={"tools": [FILTERED]}),
        lambda client: client.messages.create(**body(), tools=iter([FILTERED])),
        lambda client: client.messages.count_tokens(model="claude-fable-5", messages=[user("Hi")]),
        lambda client: client.messages.batches.create(requests=[]),
        lambda client: client.beta.files.upload(file=("notes.txt", b"private")),
        lambda client: client.beta.agents.create(name="a", model=EXECUTOR),
        lambda client: client.get("/v1/models/../files", cast_to=object),
        lambda client: client.post(**CREATE, content=HIDDEN),
        lambda client: client.post(**CREATE, content=HIDDEN[:-1] + b',"container":null}'),
        lambda client: client.post(**CREATE, content=iter([HIDDEN])),
        lambda client: client.post(
            f"{client.base_url}/v1/messages", content=HIDDEN, cast_to=object
        ),
        lambda client: client.post(**CREATE, body=body(tools=[{"allowed_callers": "code"}])),
    ],
)
def test_no_way_of_calling_the_sdk_gets_past_it(guarded, model, send):
    with pytest.raises(RetentionError):
        send(guarded())
    assert not model.requests


def test_the_tool_runner_goes_on_without_its_thread(guarded, model, stream):
    @anthropic.beta_tool
    def look() -> str:
        """Look around."""
        return "Nothing."

    model.queue(EXECUTOR, Reply(call("look")), "Done.")
    runner = guarded().beta.messages.tool_runner(**body(), tools=[look], stream=stream)
    assert text_of(runner.until_done()) == "Done."
    assert ["thread" in seen.body for seen in model.requests] == [False, False]


def test_it_imports_none_of_the_gateway():
    code = "import sys, secondchair.guard; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"secondchair.config", "sqlalchemy", "genai_prices"} & {*loaded}


@pytest.mark.parametrize(
    ("content", "shown"),
    [
        ({"type": "advisor_result", "text": "Use a heap."}, "Use a heap."),
        ({"type": "advisor_redacted_result", "encrypted_content": "CIPHER"}, "encrypted"),
        ({"type": "advisor_tool_result_error", "error_code": "overloaded"}, "overloaded"),
    ],
)
def test_advice_becomes_display_text_that_never_shows_ciphertext(content, shown):
    block = {"type": "advisor_tool_result", "tool_use_id": "srvtoolu_1", "content": content}
    typed = BetaAdvisorToolResultBlock.model_validate(block)
    (text,) = {advice_text(each) for each in (block, content, typed, typed.content)}
    assert shown in text
    assert "CIPHER" not in text


def test_advice_in_a_newer_form_is_not_shown_and_another_block_is_an_error():
    assert "CIPHER" not in advice_text({"type": "advisor_signed_result", "text": "CIPHER"})
    with pytest.raises(ValueError, match="not text"):
        advice_text({"type": "text", "text": "Hello."})
