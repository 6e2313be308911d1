"""The real gateway process, the official SDK in front of it, and strict fake upstreams behind it.

    from tests.harness import ADVISOR, EXECUTOR, Reply, advisor_tool, call, types

    def test_the_executor_reads_the_advice(gateway, model, stream):
        model.queue(EXECUTOR, Reply("Let me ask.", call("advisor")), "Done.")
        model.queue(ADVISOR, "Use a heap.")
        message = gateway.ask("Sort this.", tools=[advisor_tool()], stream=stream)
        assert types(message) == ["text", "server_tool_use", "advisor_tool_result", "text"]
        assert "Use a heap." in model.requests[-1].prompt

Fixtures (tests/conftest.py)

    model           the one FakeModel behind every fake; emptied, with the fakes, for each test
    fake_anthropic  a strict Claude API.  `.settings(**more)` is its `[upstreams.NAME]` table
    fake_openai     a strict OpenAI chat completions server
    fakes           `fakes(Class, name="")`: the shared instance of any FakeUpstream subclass
    upstream        each of the two in turn.  For one: `@only("openai")` on the test
    site, search    a web site and a SearXNG; see tests/web/fakes.py
    disk            a file system to fill: `start_gateway(..., wrapper=disk.enter)`; see disk.py
    stream          False, then True
    gateway         a shared Gateway in front of `upstream`, with the advisor run locally
    gateways        `gateways(config, env=, files=, args=)`: a Gateway shared by all tests that
                    give the same arguments. Never stop it. Its log and state are shared too
    start_gateway   the same arguments, for a private Gateway that ends with the test

    gateways({"retention": "standard", "upstreams": {"claude": fake_anthropic.settings()}})

Gateway (gateway.py): `url`, `pid`, `state_dir`, `folder`, `log`, `client` (the SDK, validating
strictly), `http` (httpx2, with the key and version headers), `ask`, `stop`, `kill`, `restart`.
`ask` makes one call and returns the final message; a streamed one has its grammar checked.

Replies (replies.py). A model with nothing queued answers "OK.".

    model.queue(name, "text", Reply(...), HttpError(429, headers={"retry-after": "1"}))
    model.respond(name, lambda seen: Reply(...))     once the queue is empty; "*" is any model
    Reply(thinking("Hm."), "text", call("a", {"x": 1}), call("b"), {"type": "any raw block"},
          stop_reason="max_tokens", usage={"input_tokens": 5}, headers={...},
          split=1, newline="\\r\\n", fault=ErrorEvent(529, at="block"))
    faults: ErrorEvent, EarlyEnd, Reset, Garbage, Stall, Gate (`.wait()` until reached, `.open()`)
    at:     "headers" (none sent yet), "body" (headers only), "start" (after message_start),
            "block" (after the first delta), "end" (after the last block)

What was received (model.py): `model.requests` and `model.sent_to(name)` list `Seen` values, with
`path`, `query`, `headers`, `raw`, `body`, `model`, `prompt`, `tool_names`, `usage`, `hung_up`.

A fake refuses what the real service refuses (anthropic_rules.py, openai_rules.py), and a refusal
fails the test, even if the gateway hid it, unless the test claims it with `model.take_refusals()`.
For one test, set `fake.strict = False`, or on the Anthropic fake `native_tools` (a set of names),
`extra_fields` and `binds_thinking`. `signed(body, text)` makes thinking for a written history.

A new wire format subclasses FakeUpstream or FakeAnthropic; see fake.py.
"""

from tests.harness.anthropic_rules import signed
from tests.harness.calls import (
    ADVISOR,
    ADVISOR_BETA,
    EXECUTOR,
    SEALED_ADVISOR,
    advisor_tool,
    ask,
    assistant,
    check_grammar,
    client_tool,
    dump,
    read_sse,
    result,
    text_of,
    types,
    user,
)
from tests.harness.environment import ROOT, SHARED, eventually, needs, only
from tests.harness.fake import FakeUpstream, Refused
from tests.harness.fake_anthropic import FakeAnthropic
from tests.harness.fake_openai import FakeOpenAI
from tests.harness.gateway import CLIENT_KEY, UPSTREAM_KEY, UPSTREAM_KEY_ENV, Gateway, StartFailed
from tests.harness.model import FakeModel, Seen
from tests.harness.replies import (
    EarlyEnd,
    ErrorEvent,
    Garbage,
    Gate,
    HttpError,
    Reply,
    Reset,
    Stall,
    call,
    thinking,
)

__all__ = [
    "ADVISOR",
    "ADVISOR_BETA",
    "CLIENT_KEY",
    "EXECUTOR",
    "ROOT",
    "SEALED_ADVISOR",
    "SHARED",
    "UPSTREAM_KEY",
    "UPSTREAM_KEY_ENV",
    "EarlyEnd",
    "ErrorEvent",
    "FakeAnthropic",
    "FakeModel",
    "FakeOpenAI",
    "FakeUpstream",
    "Garbage",
    "Gate",
    "Gateway",
    "HttpError",
    "Refused",
    "Reply",
    "Reset",
    "Seen",
    "Stall",
    "StartFailed",
    "advisor_tool",
    "ask",
    "assistant",
    "call",
    "check_grammar",
    "client_tool",
    "dump",
    "eventually",
    "needs",
    "only",
    "read_sse",
    "result",
    "signed",
    "text_of",
    "thinking",
    "types",
    "user",
]
