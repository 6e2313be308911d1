"""Skimming says of a request what reading it says, or says nothing."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from secondchair.wire import skim as skimming
from secondchair.wire.codec import MAX_DEPTH, encode
from secondchair.wire.request import Request, Skimmed
from tests.harness import EXECUTOR

LONG = 'A "long" line, naïve 😀\n' * 1000
FILE = {"type": "document", "source": {"type": "file", "file_id": "file_1"}}
LOADED = {"type": "tool_reference", "tool_name": "read"}
MARKER = {"type": "ephemeral", "ttl": "1h"}


def conversation(content=LONG, arguments=None, **fields):
    asked = [
        {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
        {"citations": None, "text": "Reading.", "type": "text"},
        {"type": "tool_use", "id": "toolu_1", "name": "read", "input": arguments or {"n": 1e9}},
    ]
    answer = {"tool_use_id": "toolu_1", "type": "tool_result", "content": content}
    messages = [
        {"role": "user", "content": "Café?"},
        {"role": "system", "content": "Be quick.", "output_config": {"effort": "low"}},
        {"role": "assistant", "content": asked},
        {"role": "user", "content": [{**answer, "is_error": False, "cache_control": MARKER}]},
    ]
    return encode({"max_tokens": 5, "messages": messages, "model": EXECUTOR, **fields})


def skim(data):
    return skimming.skim(data, MAX_DEPTH)


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


@pytest.mark.parametrize(
    "content", [LONG, [{"type": "text", "text": LONG}, LOADED]], ids=["text", "list"]
)
def test_an_agents_conversation_is_skimmed_and_opens_as_it_reads(content):
    data = conversation(content, system="Be brief.", metadata={"user_id": "u"}, stream=True)
    request = Request.of(skim(data), raw=data)
    assert skimming.is_promising(data)
    assert isinstance(request.messages, Skimmed)
    assert request.opened() == Request.read(data)
    assert json.loads(encode(request.body)) == json.loads(data)


def swapped(old, new):
    data = conversation()
    assert data.count(old) == 1
    return data.replace(old, new)


HIDDEN = b'"content":%b,' % encode([FILE])
UNUSUAL = {
    "a file in a result": conversation([{"type": "text", "text": LONG}, FILE]),
    "a file behind a repeated key": swapped(b'"tool_use_id"', HIDDEN + b'"tool_use_id"'),
    "the same, escaped": swapped(
        b'"tool_use_id"', HIDDEN.replace(b"content", b"c\\u006fntent") + b'"tool_use_id"'
    ),
    "a second type": swapped(b'"is_error"', b'"type":"mcp_tool_result","is_error"'),
    "a second model": swapped(b'"model"', b'"model":"other","model"'),
    "a second list of messages": swapped(b'"max_tokens"', b'"messages":[],"max_tokens"'),
    "a repeated key in an input": swapped(b'{"n":', b'{"n":0,"n":'),
    "a repeated key in a field": swapped(b'"model"', b'"metadata":{"a":1,"a":2},"model"'),
    "a file behind a reference": conversation([{**LOADED, "source": FILE["source"]}]),
    "nested text with no type": conversation([{"text": LONG}]),
    "a call made by code": swapped(b'"name"', b'"caller":{"type":"code_execution"},"name"'),
    "an id that needs mapping": swapped(b'"id":"toolu_1"', b'"id":"call:1"'),
    "an empty id": swapped(b'"id":"toolu_1"', b'"id":""'),
    "an id that ends a line": swapped(b'"id":"toolu_1"', b'"id":"toolu_1\\n"'),
    "thinking with no signature": swapped(b"c2ln", b""),
    "a citation": swapped(b'"citations":null', b'"citations":[{"type":"x"}]'),
    "half a surrogate pair": swapped(b"Reading.", b"\\ud83d"),
    "a field that is new": conversation(novelty=1),
    "one level too deep": conversation(arguments=nested(MAX_DEPTH - 4)),
    "far too deep": swapped(b'{"n":', b'{"m":%b,"n":' % (b"[" * 100_000 + b"]" * 100_000)),
    "cut short": conversation()[:-1],
}


@pytest.mark.parametrize("case", UNUSUAL)
def test_anything_unusual_is_left_to_be_read(case):
    assert skim(UNUSUAL[case]) is None


def test_the_depth_limit_is_that_of_reading():
    data = conversation(arguments=nested(MAX_DEPTH - 5))
    assert Request.of(skim(data), raw=data).opened() == Request.read(data)


def test_a_path_is_held_only_if_skimming_could_pass_it():
    assert skimming.may_hold(["content", "cache_control", "ttl"])
    assert skimming.may_hold(["content", "input", "anything"])
    assert not skimming.may_hold(["content", "cache_control", "scope"])


SHORT = conversation([{"type": "text", "text": "x"}])
FIELDS = [
    *(HIDDEN, b'"content":"x",', b'"type":"text",', b'"type":"image",', b'"text":"y",'),
    *(b'"role":"user",', b'"model":"m",', b'"stream":true,', b'"citations":null,', b" "),
    *(b'"cache_control":{"type":"e"},', b'"caller":null,', b'"is_error":true,', b'"input":{},'),
]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from(FIELDS)), max_size=3))
def test_whatever_is_skimmed_is_routine_when_read(insertions):
    data = SHORT
    for place, field in insertions:
        starts = [at + 1 for at, byte in enumerate(data) if byte == ord("{")]
        at = starts[place % len(starts)]
        data = data[:at] + field + data[at:]
    body = skim(data)
    assert body or insertions
    if body:
        request = Request.read(data)
        assert not request.notable
        assert json.loads(encode(body)) == request.body
