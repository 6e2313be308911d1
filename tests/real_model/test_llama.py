"""A real model behind the real gateway. It is tiny: this proves the plumbing, not the advice."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

import anthropic
import httpx2
import pytest

from tests.harness import (
    ROOT,
    advisor_tool,
    assistant,
    eventually,
    needs,
    text_of,
    types,
    user,
)

FOLDER = ROOT / ".cache" / "llama"
SERVER = shutil.which("llama-server", path=FOLDER / "env" / "bin") or shutil.which("llama-server")
CONTEXT = 2048
PARAMS = {"model": "smollm2", "max_tokens": 40, "tools": [advisor_tool("smollm2-advisor")]}


def example(number, question, advice, answer):
    """A finished advisor turn. The model calls tools only once it has seen that done."""
    call = {"type": "server_tool_use", "id": f"srvtoolu_{number}", "name": "advisor", "input": {}}
    content = {"type": "advisor_result", "text": advice}
    result = {"type": "advisor_tool_result", "tool_use_id": call["id"], "content": content}
    return [user(question), assistant(call, result, answer)]


HISTORY = [
    *example(
        1, "Ask the advisor: how do I sort a list?", "Use sorted().", "Call sorted() on the list."
    ),
    *example(
        2, "Ask the advisor: how do I read a file?", "Use open().", "Call open() and read from it."
    ),
    user("Ask the advisor: how do I reverse a string?"),
]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    needs(SERVER and (FOLDER / "model.gguf").exists(), "llama.cpp: run make test-real-model")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = {
        "--model": FOLDER / "model.gguf",
        "--chat-template-file": Path(__file__).with_name("template.jinja"),
        "--host": "127.0.0.1",
        "--port": port,
        "--ctx-size": CONTEXT,
        "--parallel": 1,
        "--threads": 1,
        "--temp": 0,
    }
    command = [SERVER, "--jinja", "--offline", *(str(x) for pair in options.items() for x in pair)]
    home, url = tmp_path_factory.mktemp("llama"), f"http://127.0.0.1:{port}"

    def ready():
        assert process.poll() is None, (home / "log").read_text()
        try:
            return httpx2.get(f"{url}/health", trust_env=False).is_success
        except httpx2.TransportError:
            return False

    env = {"PATH": os.defpath, "HOME": str(home)}
    with (
        (home / "log").open("wb") as log,
        subprocess.Popen(command, env=env, stdout=log, stderr=log) as process,
    ):
        try:
            eventually(ready, timeout=60)
            yield url
        finally:
            process.kill()


@pytest.fixture(scope="module")
def gateway(gateways, llama):
    upstream = {"kind": "openai", "base_url": f"{llama}/v1", "covered_by": ["zdr"]}
    return gateways({"upstreams": {"llama": upstream}, "advisor": {"default_max_tokens": 12}})


def test_a_real_model_consults_a_real_advisor_and_answers(gateway, stream):
    message = gateway.ask(HISTORY, stream=stream, **PARAMS)
    assert types(message) == ["server_tool_use", "advisor_tool_result", "text"]
    assert message.content[1].content.type == "advisor_result"
    assert message.content[1].content.text.strip()
    assert text_of(message).strip()

    first, consulted, second = message.usage.iterations
    assert (first.type, consulted.type, second.type) == ("message", "advisor_message", "message")
    assert all(each.output_tokens > 0 for each in (first, consulted, second))
    assert message.usage.output_tokens == first.output_tokens + second.output_tokens
    # The server found the first round's whole prompt at the start of the second's.
    assert second.cache_read_input_tokens >= first.input_tokens + first.cache_read_input_tokens


def test_a_named_tool_choice_is_obeyed(gateway):
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("advisor", "other")]
    call = {"type": "tool_use", "id": "toolu_1", "name": "advisor", "input": {}}
    answered = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "Yes."}
    history = [user("Ask."), assistant(call), user(answered), assistant("Yes."), user("Ask.")]
    choice = {"type": "tool", "name": "other", "disable_parallel_tool_use": True}
    message = gateway.ask(history, **{**PARAMS, "tools": tools}, tool_choice=choice)
    assert (message.content[-1].name, message.stop_reason) == ("other", "tool_use")


def test_structured_output_follows_its_schema(gateway):
    schema = {"type": "object", "properties": {"ok": {"const": True}}, "required": ["ok"]}
    wanted = {"format": {"type": "json_schema", "schema": schema | {"additionalProperties": False}}}
    message = gateway.ask("Is water wet?", model="smollm2", max_tokens=40, output_config=wanted)
    assert "".join(text_of(message).split()) == '{"ok":true}'


def test_a_real_context_overflow_gets_anthropics_wording(gateway):
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        gateway.ask("word " * 2 * CONTEXT, model="smollm2")
