"""The scripted upstream, through the real gateway."""

import anthropic
import pytest

from secondchair.config.file import read_toml
from secondchair.upstreams.scripted.script import Script
from secondchair.wire.errors import SetupError
from tests.harness import (
    ADVISOR,
    EXECUTOR,
    SEALED_ADVISOR,
    advisor_tool,
    assistant,
    client_tool,
    dump,
    result,
    text_of,
    types,
    user,
)

FAILURES = {
    "too_many_requests": "status = 429",
    "overloaded": "status = 529",
    "model_not_found": "status = 404",
    "prompt_too_long": 'status = 400\ntext = "prompt is too long"',
    "execution_time_exceeded": "delay = 60",
    "unavailable": 'stop_reason = "refusal"',
}
SCRIPT = "".join(
    f'[[rule]]\nmodel = "claude-opus-*"\ncontains = "fail: {code}"\n{how}\n'
    for code, how in FAILURES.items()
)
SCRIPT += """
[[rule]]
model = "claude-opus-*"
contains = "at length"
text = "First,"
stop_reason = "max_tokens"

[[rule]]
model = "claude-opus-*"
text = "Use a heap."

[[rule]]
contains = "twice"
calls = [{ name = "advisor" }, { name = "advisor" }]

[[rule]]
contains = "Weather"
thinking = "A tool will know."
text = "Checking."
calls = [{ name = "lookup", input = { key = "{prompt}", days = [1, 2] } }]
pace = 0.001

[[rule]]
after = "lookup"
text = "{model} read: {result}"

[[rule]]
contains = "remind me"
text = "You were told: {advice}"

[[rule]]
contains = "busy"
status = 529
"""


@pytest.fixture(scope="module")
def gateway(gateways, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    (folder / "heaps.md").write_text("# Heaps\n\nA binary heap pops in logarithmic time.\n")
    config = {
        "upstreams": {"demo": {"kind": "scripted", "script": "script.toml"}},
        "advisor": {"timeout": 1},
        "search": {"provider": "folder", "path": folder},
    }
    gateway = gateways(config, files={"script.toml": SCRIPT})
    gateway.run("index").check_returncode()
    return gateway


def advice(message):
    return [dump(each.content) for each in message.content if each.type == "advisor_tool_result"]


def test_with_no_script_it_consults_once_and_labels_every_text(gateways, stream):
    gateway = gateways({"upstreams": {"demo": {"kind": "scripted"}}})
    message = gateway.ask(tools=[advisor_tool(), client_tool()], stream=stream)
    assert types(message) == ["text", "server_tool_use", "advisor_tool_result", "text"]
    before, _, consulted, after = message.content
    assert all(each.text.startswith("[scripted]") for each in (before, consulted.content, after))
    assert consulted.content.text in after.text


@pytest.mark.parametrize(
    ("version", "called"),
    [("20250305", ["web_search"]), ("20260209", ["code_execution", "web_search"])],
)
def test_where_no_rule_fits_it_searches_once_and_quotes_the_result(gateway, version, called):
    tool = {"type": f"web_search_{version}", "name": "web_search"}
    message = gateway.ask("binary heap", tools=[tool])
    assert [block.name for block in message.content if block.type == "server_tool_use"] == called
    assert "Heaps" in text_of(message)


def test_a_rule_calls_a_tool_and_another_quotes_its_result(gateway, stream):
    question, tools = "weather {result}?", [client_tool()]
    first = gateway.ask(question, tools=tools, stream=stream)
    assert (types(first), first.stop_reason) == (["thinking", "text", "tool_use"], "tool_use")
    assert first.content[2].input == {"key": question, "days": [1, 2]}
    history = [user(question), assistant(first), user(result(first.content[2], "Rain."))]
    assert text_of(gateway.ask(history, tools=tools, stream=stream)) == f"{EXECUTOR} read: Rain."


def test_the_same_request_gets_the_same_reply(gateway):
    first, second = (gateway.ask("Weather?", tools=[client_tool()]) for _ in range(2))
    assert dump(first) == dump(second)


def test_tool_choice_and_the_tools_on_offer_are_obeyed(gateway):
    assert types(gateway.ask("Weather?")) == ["text"]
    tools = [client_tool(), client_tool("other")]
    assert types(gateway.ask("Weather?", tools=tools, tool_choice={"type": "none"})) == ["text"]
    forced = gateway.ask("Weather?", tools=tools, tool_choice={"type": "tool", "name": "other"})
    assert forced.content[-1].name == "other"


def test_advice_is_plain_sealed_or_truncated(gateway):
    plain = gateway.ask(tools=[advisor_tool(ADVISOR)])
    assert advice(plain) == [{"type": "advisor_result", "text": "Use a heap."}]
    sealed = gateway.ask(tools=[advisor_tool(SEALED_ADVISOR)])
    assert advice(sealed)[0]["type"] == "advisor_redacted_result"
    later = gateway.ask([user("Hello."), assistant(sealed), user("Remind me.")])
    assert text_of(later) == "You were told: Use a heap."
    truncated = gateway.ask("Advise at length.", tools=[advisor_tool(max_tokens=1024)])
    assert advice(truncated)[0]["stop_reason"] == "max_tokens"


@pytest.mark.parametrize("code", FAILURES)
def test_a_script_can_cause_each_advisor_failure(gateway, code):
    message = gateway.ask(f"fail: {code}", tools=[advisor_tool()])
    assert advice(message) == [{"type": "advisor_tool_result_error", "error_code": code}]
    assert message.stop_reason == "end_turn"


def test_a_script_can_exceed_max_uses(gateway):
    message = gateway.ask("Ask twice.", tools=[advisor_tool(max_uses=1)])
    assert [each.get("error_code") for each in advice(message)] == [None, "max_uses_exceeded"]


def test_a_script_can_fail_the_executor(gateway, stream):
    with pytest.raises(anthropic.APIStatusError, match="scripted") as caught:
        gateway.ask("Are you busy?", stream=stream)
    assert caught.value.status_code == 529


def test_tokens_are_counted_and_capped_by_the_stated_rule(gateway):
    messages = [{"role": "user", "content": "Hi"}]
    counted = gateway.client.messages.count_tokens(model=EXECUTOR, messages=messages)
    assert counted.input_tokens == len('[null,null,[{"content":"Hi","role":"user"}]]') / 4
    message = gateway.ask(messages, max_tokens=2)
    assert (text_of(message), message.stop_reason) == ("[scripte", "max_tokens")
    assert (message.usage.input_tokens, message.usage.output_tokens) == (counted.input_tokens, 2)
    cut = gateway.ask("Weather?", tools=[client_tool()], max_tokens=8)
    assert (types(cut), cut.stop_reason) == (["thinking", "text"], "max_tokens")


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ('[[rule]]\ntxet = "a"', r"rule\.0\.txet: No such key\. Did you mean text\?"),
        ('[[rules]]\ntext = "a"', "Did you mean rule"),
        ("[[rule]]\nstatus = 200", r"rule\.0\.status"),
        ('[[rule]]\nstatus = 500\ncalls = [{ name = "a" }]', "only fails"),
    ],
)
def test_a_bad_script_is_refused_with_the_key_and_the_fix(tmp_path, script, said):
    (tmp_path / "script.toml").write_text(script)
    with pytest.raises(SetupError, match=said):
        read_toml(tmp_path / "script.toml", Script)
