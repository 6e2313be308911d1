"""Each parser that we wrote, as a function of bytes that raises only if it finds a fault.

    python -m tests.fuzz TARGET -max_total_time=60

`SEEDS` start a search. An input that finds a fault goes in test_findings.py.
"""

import asyncio
import json
from contextlib import suppress
from itertools import zip_longest

import msgspec

from secondchair.catalog import load_catalog
from secondchair.config import parse
from secondchair.engine.caller import Caller
from secondchair.engine.engine import Engine
from secondchair.engine.keyring import Keyring
from secondchair.engine.reply import Reply
from secondchair.engine.sealing import Sealer, SealError
from secondchair.policy.planner import Planner
from secondchair.server.tap import Tap
from secondchair.tools import TOOLS
from secondchair.tools.advisor.transcript import transcript
from secondchair.upstreams.base import Call
from secondchair.upstreams.openai.reply import Translator
from secondchair.upstreams.openai.request import chat_request
from secondchair.web.domains import Domains, Rule, host_of, parse_url
from secondchair.wire.blocks import blocks_of
from secondchair.wire.codec import MAX_DEPTH, encode
from secondchair.wire.errors import ApiError
from secondchair.wire.events import read_event, write_events
from secondchair.wire.fold import Fold
from secondchair.wire.record import ModelCall, Record
from secondchair.wire.request import Request
from secondchair.wire.skim import skim
from secondchair.wire.sse import SseParser
from tests.harness.calls import ADVISOR_BETA, advisor_tool, check_grammar, read_sse

LOOP = asyncio.new_event_loop()
KEYRING = Keyring([bytes(32)])
SEALER = Sealer(KEYRING, "default")
# Fixed text, since a fresh blob would differ from run to run.
BLOB = "sc1.ec43e62a.FpeGDBe/5WV8dFGlVglhlF9vDE7kIjqWb8XgR7rgzQ=="
SETTINGS = {
    "upstreams": {
        "own": {"kind": "openai", "models": ["qwen"], "covered_by": ["zdr"]},
        "claude": {"kind": "anthropic"},
    },
    "tools": {"advisor": "local", "web_fetch": "local"},
    "advisor": {"remind_at_turn": 2},
}
ENGINE = Engine(Planner(parse(SETTINGS), load_catalog()), KEYRING, {t.name: t for t in TOOLS})


def _turn(data):
    record, caller = Record("req", "/v1/messages"), Caller()
    plan = ENGINE.plan(Request.read(data, betas=(ADVISOR_BETA,)), caller, record)
    return ENGINE.start(plan, caller, record)


def sse(data):
    """Any split gives the same events."""
    size, stream = (data[0] % 9 + 1, data[1:]) if data else (1, b"")
    parser = SseParser()
    pieces = [stream[at : at + size] for at in range(0, len(stream), size)]
    assert [each for piece in pieces for each in parser.feed(piece)] == SseParser().feed(stream)


def claude_stream(data):
    """What an upstream sends is passed on as a sound stream, or is an API error."""
    turn = _turn(SEEDS["history"][1])
    with suppress(ApiError):
        Tap(turn.record, ModelCall("executor", "m", "u", 0), container_allowed=False).events(data)
    metered = ModelCall("executor", "m", "u", 0)
    turn.record.calls.append(metered)
    with suppress(ApiError):
        reply, events = Reply(turn), [*filter(None, map(read_event, SseParser().feed(data)))]
        metered.count(events)
        public = LOOP.run_until_complete(reply.take(events)) + reply.end()
        write_events(public)
        Fold().add(public)
        transcript(turn.prompt(), turn.history.exchanges)


def openai_stream(data):
    turn = _turn(SEEDS["history"][1])
    translator = Translator(Call(turn.plan.executor, turn.prompt(), turn.record), {})
    with suppress(ApiError):
        translator.feed(SseParser().feed(data))
        events = translator.take() + translator.finish()
        check_grammar(read_sse(write_events(events).decode()))


def history(data):
    """A request is refused, or gives prompts in which each of our calls is answered at once."""
    with suppress(ApiError):
        turn = _turn(data)
        prompt = turn.prompt()
        encode(prompt)
        messages = prompt["messages"]
        for message, following in zip_longest(messages, messages[1:]):
            blocks = blocks_of(message["content"]) if message["role"] == "assistant" else ()
            for block in blocks:
                if block["type"] == "tool_use" and block["id"] in turn.history.exchanges:
                    answers = [each.get("tool_use_id") for each in following["content"]]
                    assert block["id"] in answers
        transcript(prompt, turn.history.exchanges)
        chat_request(Call(turn.plan.executor, prompt, turn.record), False)


def skimmed(data):
    """What is skimmed is routine, and holds just what reading finds, or else is refused."""
    with suppress(ValueError):  # The mutator writes spaces, and skimming takes none.
        data = msgspec.json.format(data, indent=-1)
    try:
        opened = (body := skim(data, MAX_DEPTH)) and Request.of(body, raw=data).opened()
    except ApiError:
        return
    if opened:
        assert not opened.notable
        assert Request.read(data) == opened


def sealed(data):
    """Nothing opens but the blob itself."""
    blob = data.decode(errors="replace")
    with suppress(SealError):
        SEALER.open(blob, "srvtoolu_sc_1")
        assert blob == BLOB


def domains(data):
    """An entry is refused or is a rule, and a host that it blocks it would also allow."""
    entry, _, address = data.decode(errors="replace").partition("\n")
    url = parse_url(address)
    try:
        rule = Rule.parse(entry)
    except ValueError:
        return
    if url is not None:
        allowed = Domains(allowed=(rule,)).admits(url)
        assert allowed != Domains(blocked=(rule,)).admits(url)
        assert not allowed or f".{host_of(url)}".endswith(f".{rule.host}")


TARGETS = {
    each.__name__: each
    for each in (sse, claude_stream, openai_stream, history, skimmed, sealed, domains)
}


def _frames(*events):
    return b"".join(b"data: %b\n\n" % encode(event) for event in events)


def _request(model, *messages):
    tools = [advisor_tool(), {"type": "web_fetch_20260209", "name": "web_fetch"}]
    turns = [{"role": role, "content": content} for role, content in messages]
    return encode({"model": model, "max_tokens": 9, "tools": tools, "messages": turns})


def _pair(name, call_id, arguments, content):
    return [
        {"type": "server_tool_use", "id": call_id, "name": name, "input": arguments},
        {"type": f"{name}_tool_result", "tool_use_id": call_id, "content": content},
    ]


def _block(index, block, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": block}
    yield from ({"type": "content_block_delta", "index": index, "delta": each} for each in deltas)
    yield {"type": "content_block_stop", "index": index}


_PAGE = {"type": "document", "source": {"type": "text", "data": "It is 330 metres tall."}}
_WRITTEN = [
    {"type": "thinking", "thinking": "a", "signature": "s"},
    *_pair(
        "advisor",
        "srvtoolu_sc_1",
        {},
        {"type": "advisor_redacted_result", "encrypted_content": BLOB},
    ),
    *_pair(
        "web_fetch",
        "srvtoolu_sc_2",
        {"url": "u"},
        {"type": "web_fetch_result", "url": "u", "content": _PAGE},
    ),
    *_pair(
        "web_search",
        "srvtoolu_01",
        {"query": "q"},
        [{"type": "web_search_result", "url": "u", "title": "t", "encrypted_content": "E"}],
    ),
    *_pair(
        "code_execution",
        "srvtoolu_sc_3",
        {"code": "1"},
        {"type": "code_execution_result", "stdout": "", "stderr": "", "return_code": 0},
    ),
    {"type": "text", "text": "b", "citations": [{"type": "x", "encrypted_index": "E"}]},
    {"type": "server_tool_use", "id": "srvtoolu_sc_4", "name": "advisor", "input": {}},
    {"type": "tool_use", "id": "a.b", "name": "t", "input": {}},
]
_RESULT = [{"type": "tool_result", "tool_use_id": "a.b", "content": [_PAGE]}]
_ROUTINE = [
    _WRITTEN[0],
    {"type": "text", "text": "b", "citations": None},
    {"type": "tool_use", "id": "a", "name": "t", "input": {"n": 1.5}, "caller": {"type": "direct"}},
]
_ANSWERS = [
    {"type": "tool_result", "tool_use_id": "a", "content": "é\n", "is_error": True},
    {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "c"}]},
]
_CALL = {"index": 0, "id": "c", "function": {"name": "advisor", "arguments": "{}"}}

SEEDS = {
    "sse": [b"\x02event: a\r\ndata: 1\r\n\r\n: c\n\ndata\rdata: 2\r\r"],
    "history": [
        _request("qwen", ("user", "Hi"), ("assistant", _WRITTEN), ("user", _RESULT)),
        _request("claude-sonnet-5", ("user", "Hi"), ("assistant", _WRITTEN), ("user", _RESULT)),
    ],
    "skimmed": [_request("m", ("user", "Hi"), ("assistant", _ROUTINE), ("user", _ANSWERS))],
    "claude_stream": [
        _frames(
            {"type": "message_start", "message": {"usage": {"input_tokens": 1}}},
            *_block(0, {"type": "text", "text": ""}, {"type": "text_delta", "text": "It is 330"}),
            *_block(
                1,
                {"type": "tool_use", "id": "toolu_1", "name": "web_fetch", "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps({"url": "u"})},
            ),
            {
                "type": "message_delta",
                "delta": {"stop_reason": "tool_use"},
                "usage": {"a": {"b": 1}},
            },
            {"type": "message_stop"},
        )
    ],
    "openai_stream": [
        _frames(
            {"choices": [{"delta": {"reasoning": "a", "content": "b"}}]},
            {"choices": [{"delta": {"tool_calls": [_CALL]}, "finish_reason": "stop"}]},
            {"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 1}},
        )
        + b"data: [DONE]\n\n"
    ],
    "sealed": [BLOB.encode()],
    "domains": [
        b"Example.com/a*b\nhttps://docs.example.com./a/../a%2Fb",
        "例え.jp\nhttp://例え.jp:80/".encode(),
    ],
}
