"""What an OpenAI-compatible server is sent, through the real gateway."""

import json

import pytest

from tests.harness import (
    CLIENT_KEY,
    EXECUTOR,
    HttpError,
    Reply,
    advisor_tool,
    assistant,
    call,
    client_tool,
    result,
    thinking,
    user,
)
from tests.harness.fake_openai import DONE, FakeCompatible, chunk

OPEN_MODEL = "open-model"
PICTURE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
PICTURE_PART = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
PDF = {
    "type": "document",
    "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBE"},
}
CALL = call("lookup", {"b": 1, "a": 2}, id="toolu_1")
CACHED = {"cache_control": {"type": "ephemeral"}}


@pytest.fixture(scope="module")
def gateway(gateways, fakes, fake_openai):
    compatible = fakes(FakeCompatible).settings(
        models=["open-*"], model_ids={OPEN_MODEL: "org/open-model"}
    )
    upstreams = {"compatible": compatible, "openai": fake_openai.settings()}
    return gateways({"retention": "standard", "upstreams": upstreams})


@pytest.fixture
def post(gateway):
    def post(*messages, **fields):
        body = {"model": EXECUTOR, "max_tokens": 100, "messages": messages or [user("Hi.")]}
        return gateway.http.post("/v1/messages", json={**body, **fields})

    return post


@pytest.fixture
def sent(post, model):
    """The upstream's last request, and the changes that the client was told of."""

    def sent(*messages, **fields):
        response = post(*messages, **fields)
        assert response.status_code == 200, response.text
        return model.requests[-1].body, response.headers.get("secondchair-changed", "")

    return sent


def names(body):
    return [tool["function"]["name"] for tool in body.get("tools", ())]


def test_a_plain_request_is_streamed_unstored_and_without_the_clients_key(sent, model):
    body, changed = sent(system="Be brief.", temperature=0, top_p=0.5, stop_sequences=["END"])
    assert body == {
        "model": EXECUTOR,
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "Hi."},
        ],
        "max_completion_tokens": 100,
        "temperature": 0,
        "top_p": 0.5,
        "stop": ["END"],
        "stream": True,
        "stream_options": {"include_usage": True},
        "store": False,
    }
    assert not changed
    assert CLIENT_KEY not in str(model.requests[0].headers)


def test_other_servers_get_their_own_model_id_max_tokens_and_top_k(sent):
    body, _ = sent(model=OPEN_MODEL, top_k=5)
    assert (body["model"], body["max_tokens"], body["top_k"]) == ("org/open-model", 100, 5)
    assert "top_k removed" in sent(top_k=5)[1]


def test_results_follow_their_calls_and_their_images_follow_the_results(sent):
    other = call("lookup", id="toolu_" + "x" * 60)
    body, _ = sent(
        user("Look.", PICTURE),
        assistant("On it.", CALL, other),
        user(result(CALL, user("Seen:", PICTURE)["content"]), result(other, "No.", is_error=True)),
        user("Go on."),
        tools=[client_tool()],
    )
    first, calls, seen, failed, last = body["messages"]
    assert first["content"] == [{"type": "text", "text": "Look."}, PICTURE_PART]
    assert calls["tool_calls"][0]["function"] == {"name": "lookup", "arguments": '{"a":2,"b":1}'}
    assert seen["content"].startswith("Seen:")
    assert failed["content"] == "Error: No."
    assert last["content"][1:] == [PICTURE_PART, {"type": "text", "text": "Go on."}]


def test_results_go_in_the_order_of_their_calls_since_chat_templates_show_no_ids(sent):
    calls = [call("lookup", id=f"toolu_{letter * 60}") for letter in "abc"]
    first, second, third = (result(each, str(n)) for n, each in enumerate(calls))
    body, _ = sent(user("Go."), assistant(*calls), user(third, first), user(second, "Next."))
    assert [message["content"] for message in body["messages"][2:]] == ["0", "1", "2", "Next."]


def test_advice_follows_the_result_of_a_client_call_that_came_first(gateway, model):
    params = {"model": OPEN_MODEL, "tools": [client_tool(), advisor_tool("open-advisor")]}
    model.queue("org/open-model", Reply(call("lookup"), call("advisor")))
    model.queue("open-advisor", "Advice.")
    first = gateway.ask("Go.", **params)
    gateway.ask([user("Go."), assistant(first), user(result(first.content[0], "Found."))], **params)
    answers = model.requests[-1].body["messages"][2:]
    assert [message["content"] for message in answers] == ["Found.", "Advice."]


def test_documents_and_search_results_become_labelled_text(sent):
    source = {"type": "text", "media_type": "text/plain", "data": "The body."}
    document = {"type": "document", "title": "Notes", "source": source}
    passage = user("A passage.")["content"]
    hit = {"type": "search_result", "source": "https://a.test/", "title": "A", "content": passage}
    body, changed = sent(
        user({**document, "citations": {"enabled": True}}),
        assistant(CALL),
        user(result(CALL, [hit])),
    )
    assert body["messages"][0]["content"] == "<document>\ntitle: Notes\n\nThe body.\n\n</document>"
    assert body["messages"][2]["content"] == (
        "<search_result>\nsource: https://a.test/\ntitle: A\n\nA passage.\n\n</search_result>"
    )
    assert "citations turned off" in changed


def test_a_pdf_goes_to_openai_and_elsewhere_both_model_and_client_hear_that_it_did_not(sent):
    body, changed = sent(user(PDF))
    assert body["messages"][0]["content"][1]["file"]["file_data"].endswith("pdf;base64,JVBE")
    assert not changed
    body, changed = sent(user(PDF), model=OPEN_MODEL)
    assert "PDF that was here cannot be shown" in body["messages"][0]["content"]
    assert "PDF replaced by a note" in changed


def test_unknown_blocks_and_fields_are_reported_without_quoting_the_client(sent):
    _, changed = sent(
        user("a", {"type": "hologram"}, {"type": "My\r\nSecret"}),
        assistant({"type": "redacted_thinking", "data": "x"}, "b"),
        user("c"),
        novel_field=1,
    )
    for edit in ("hologram block", "unknown block", "redacted_thinking block", "novel_field"):
        assert edit in changed
    assert "Secret" not in changed


@pytest.mark.parametrize("name", [EXECUTOR, OPEN_MODEL])
def test_a_system_message_keeps_its_place_so_that_each_prompt_extends_the_last(sent, name):
    listed = {"role": "system", "content": [{"type": "text", "text": "Today is Monday.", **CACHED}]}
    first, _ = sent(user("a"), listed, model=name, system="Be brief.")
    written = {"role": "system", "content": "Today is Monday."}
    second, _ = sent(user("a"), written, assistant("b"), user("c"), model=name, system="Be brief.")
    assert "Today is Monday." in first["messages"][-1]["content"]
    assert second["messages"][:-2] == first["messages"]


def test_a_system_message_for_one_turn_is_gone_in_the_next(sent):
    passing = {"role": "system", "content": "Whisper.", "clear_at": "next_user_message"}
    assert "Whisper" in str(sent(user("a"), passing)[0])
    assert "Whisper" not in str(sent(user("a"), passing, assistant("b"), user("c"))[0])


def test_a_summary_replaces_what_came_before_it(sent):
    summary = {"type": "compaction", "content": "So far, so good."}
    body, _ = sent(user("old"), assistant(summary, "b"), user("c"), system="s")
    assert [message["content"] for message in body["messages"]] == [
        "s",
        "<summary>\nSo far, so good.\n</summary>",
        "b",
        "c",
    ]


def test_reasoning_goes_back_to_the_servers_that_read_it(sent):
    history = user("a"), assistant({**thinking("Hm."), "signature": ""}, CALL), user(result(CALL))
    thought = sent(*history, model=OPEN_MODEL)[0]["messages"][1]
    assert thought["reasoning"] == thought["reasoning_content"] == "Hm."
    assert "thinking block removed" in sent(*history)[1]


def test_a_deferred_tool_is_offered_once_it_is_found_or_added_and_until_it_is_removed(sent):
    tools = [client_tool(), *(client_tool(name, defer_loading=True) for name in ("found", "added"))]
    assert names(sent(tools=tools)[0]) == ["lookup"]
    reference = {"type": "tool_reference", "tool_name": "found"}
    history = user("a"), assistant(CALL), user(result(CALL, [reference]))
    assert names(sent(*history, tools=tools)[0]) == ["lookup", "found"]
    changes = [
        {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "added"}},
        {
            "type": "tool_addition",
            "tool": {"type": "tool_definition", "definition": client_tool("x")},
        },
        {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "lookup"}},
    ]
    body, _ = sent(*history, {"role": "system", "content": changes}, tools=tools)
    assert names(body) == ["found", "added", "x"]


@pytest.mark.parametrize(
    ("name", "choice", "expected", "offered"),
    [
        (EXECUTOR, {"type": "any"}, "required", ["a", "b"]),
        (EXECUTOR, {"type": "none"}, "none", ["a", "b"]),
        (
            EXECUTOR,
            {"type": "tool", "name": "b"},
            {"type": "function", "function": {"name": "b"}},
            ["a", "b"],
        ),
        (OPEN_MODEL, {"type": "tool", "name": "b"}, "required", ["b"]),
        (OPEN_MODEL, {"type": "none"}, None, []),
    ],
)
def test_tool_choice_takes_a_form_that_the_server_obeys(sent, name, choice, expected, offered):
    body, _ = sent(model=name, tools=[client_tool("a"), client_tool("b")], tool_choice=choice)
    assert (body.get("tool_choice"), names(body)) == (expected, offered)


def test_a_tools_options_are_carried(sent):
    tool = {"name": "t", "input_schema": {"type": "object"}, "strict": True, "input_examples": [{}]}
    body, _ = sent(tools=[tool], tool_choice={"type": "auto", "disable_parallel_tool_use": True})
    function = body["tools"][0]["function"]
    assert function["strict"] is True
    assert "[{}]" in function["description"]
    assert body["parallel_tool_calls"] is False


def test_a_long_tool_name_is_shortened_for_the_server_alone(gateway, model):
    tools = [client_tool("mcp__" + "long" * 20 + end) for end in "ab"]
    model.respond(EXECUTOR, lambda seen: Reply(call(seen.tool_names[1])))
    first = gateway.ask("a", tools=tools)
    assert first.content[0].name == tools[1]["name"]
    gateway.ask([user("a"), assistant(first), user(result(first.content[0]))], tools=tools)
    seen = model.requests[1]
    assert seen.body["messages"][1]["tool_calls"][0]["function"]["name"] == seen.tool_names[1]


def test_structured_output_becomes_a_strict_response_format(sent):
    schema = {"type": "object", "properties": {}, "additionalProperties": False}
    body, _ = sent(output_config={"format": {"type": "json_schema", "schema": schema}})
    wanted = body["response_format"]["json_schema"]
    assert (wanted["schema"], wanted["strict"]) == (schema, True)


@pytest.mark.parametrize(
    ("fields", "effort"),
    [
        ({"thinking": {"type": "adaptive"}}, None),
        ({"thinking": {"type": "disabled"}}, "none"),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, "low"),
        ({"thinking": {"type": "enabled", "budget_tokens": 32000}}, "high"),
        ({"output_config": {"effort": "medium"}}, "medium"),
        ({"output_config": {"effort": "max"}}, "high"),
    ],
)
def test_thinking_and_effort_become_reasoning_effort(sent, fields, effort):
    assert sent(**fields)[0].get("reasoning_effort") == effort


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"tools": [{"type": "bash_20250124", "name": "bash"}]}, "tools.0.type"),
        ({"tools": [{"name": "t"}]}, "tools.0"),
        ({"tools": [client_tool()], "tool_choice": {"type": "tool", "name": "x"}}, "'x'"),
        ({"tool_choice": {"type": "any"}}, "tool_choice"),
        ({"messages": [user("a"), assistant("b")]}, "prefill"),
        ({"messages": [user("a"), {"role": "system", "content": [PICTURE]}]}, "system message"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"inference_geo": "us"}, "inference_geo"),
        ({"mcp_servers": [{"type": "url", "name": "m", "url": "https://m.test"}]}, "mcp_servers"),
        ({"output_config": {"format": "json"}}, "output_config.format"),
        ({"thinking": {"type": "enabled", "budget_tokens": "x"}}, "thinking.budget_tokens"),
    ],
)
def test_what_cannot_be_carried_is_refused_before_anything_is_sent(post, model, fields, named):
    response = post(**fields)
    assert response.status_code == 400
    assert named in response.json()["error"]["message"]
    assert not model.requests


@pytest.mark.parametrize(
    ("too_high", "no_effort"),
    [
        (
            "max_tokens is too large: 128000. This model supports at most 16384 completion tokens.",
            "Unsupported parameter: 'reasoning_effort' is not supported with this model.",
        ),
        (
            "'max_tokens' or 'max_completion_tokens' is too large: 128000. This model's maximum"
            " context length is 32768 tokens and your request has 120 input tokens.",
            '"llama3" does not support thinking',
        ),
        (
            "You passed 120 input tokens and requested 128000 output tokens. However, the model's"
            " context length is only 32768 tokens.",
            "Unrecognized request argument supplied: reasoning_effort",
        ),
        (
            "Requested token count exceeds the model's maximum context length of 32768 tokens."
            " 120 tokens from the input messages and 128000 tokens for the completion.",
            "Unrecognized request argument supplied: reasoning_effort",
        ),
    ],
)
@pytest.mark.parametrize("name", [EXECUTOR, OPEN_MODEL])
def test_claude_codes_request_works_on_a_small_model_that_does_not_reason(
    sent, model, name, too_high, no_effort
):
    def small_model(seen):
        if {"max_tokens", "max_completion_tokens"} & seen.body.keys():
            return HttpError(400, too_high)
        return HttpError(400, no_effort) if "reasoning_effort" in seen.body else "Hello."

    model.respond("*", small_model)
    body, changed = sent(
        user("Hi."),
        {"role": "system", "content": [{"type": "text", "text": "Skills: none.", **CACHED}]},
        model=name,
        max_tokens=128000,
        stream=True,
        system=[
            {"type": "text", "text": "Attribution."},
            {"type": "text", "text": "Code.", **CACHED},
        ],
        tools=[client_tool("Read"), client_tool("WebSearch", defer_loading=True)],
        thinking={"type": "adaptive", "display": "omitted"},
        output_config={"effort": "medium"},
        context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
        metadata={"user_id": "device-1234"},
    )
    assert len(model.requests) == 3
    assert "device-1234" not in json.dumps(body)
    for edit in ("max_tokens lowered", "effort removed", "context_management removed"):
        assert edit in changed


@pytest.mark.parametrize(
    ("arguments", "written", "stop_reason", "calls"),
    [('{"key":"Par', 100, "max_tokens", 0), ("", 100, "max_tokens", 0), ("{}", 99, "tool_use", 1)],
)
def test_a_call_that_ends_at_the_cap_was_cut_short_whatever_vllm_says(
    post, model, arguments, written, stop_reason, calls
):
    fragment = {"index": 0, "id": "c", "function": {"name": "lookup", "arguments": arguments}}
    usage = chunk(choices=[], usage={"prompt_tokens": 3, "completion_tokens": written})
    model.queue("*", Reply(events=[chunk({"tool_calls": [fragment]}, "tool_calls"), usage, DONE]))
    message = post(model=OPEN_MODEL, tools=[client_tool()]).json()
    assert (message.get("stop_reason"), len(message.get("content", ()))) == (stop_reason, calls)


def test_a_cap_that_is_refused_for_another_reason_is_never_dropped(post, model):
    refusal = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    model.queue("*", HttpError(400, refusal))
    assert post(model=OPEN_MODEL).json()["error"]["message"] == refusal
    assert len(model.requests) == 1


def test_tokens_are_not_guessed(gateway, model):
    body = {"model": EXECUTOR, "messages": [user("Hi.")]}
    response = gateway.http.post("/v1/messages/count_tokens", json=body)
    assert response.status_code == 400
    assert "cannot count tokens" in response.text
    assert not model.requests
