"""Bad input is a 4xx that names the field. It is never a 500, and never goes upstream."""

import copy
import gzip
import json
import socket
from urllib.parse import urlsplit

import psutil
import pytest

from tests.harness import (
    ADVISOR_BETA,
    EXECUTOR,
    SEALED_ADVISOR,
    Reply,
    advisor_tool,
    assistant,
    call,
    client_tool,
    dump,
    only,
    result,
    thinking,
    user,
)

GOOD = {"model": EXECUTOR, "max_tokens": 5, "messages": [user("Hi")]}


def nested(depth):
    deep = b'{"a":' * depth + b"1" + b"}" * depth
    history = [user("Hi"), assistant(call("lookup", {"x": 0}, id="c")), user(result("c"))]
    return json.dumps({**GOOD, "messages": history}).encode().replace(b'{"x": 0}', deep)


PENDING = [
    {"type": "server_tool_use", "id": f"srvtoolu_sc_{n}", "name": "web_fetch", "input": {}}
    for n in range(257)
]
BAD = {
    "empty": (b"", "not valid JSON"),
    "cut short": (b'{"model": "a", ', "line 1 column"),
    "not UTF-8": (b'{"model": "\xff"}', "not valid JSON"),
    "not a number": (b'{"max_tokens": NaN}', "not valid JSON"),
    "a list": (b"[]", "JSON object"),
    "repeated key": (b'{"model": "a", "mod\\u0065l": "b"}', 'duplicate key "model"'),
    "repeated key, deep": (nested(220).replace(b":1}", b':1,"a":2}'), "duplicate key"),
    "deep": (nested(300), "nested more than 256"),
    "very deep": (b"[" * 1_000_000, "nested more than 256"),
    "no model": ({"max_tokens": 5, "messages": [user("Hi")]}, "model: Field required"),
    "no max_tokens": ({"model": EXECUTOR, "messages": [user("Hi")]}, "max_tokens: Field required"),
    "no messages": ({**GOOD, "messages": []}, "messages: "),
    "max_tokens": ({**GOOD, "max_tokens": "5"}, "max_tokens: Expected `int`"),
    "stream": ({**GOOD, "stream": "yes"}, "stream: "),
    "role": ({**GOOD, "messages": [{"role": "robot", "content": "Hi"}]}, "messages.0.role: "),
    "no content": ({**GOOD, "messages": [{"role": "system"}]}, "0.content: Field required"),
    "block": ({**GOOD, "messages": [user("Hi", 7)]}, "messages.0.content.1: "),
    "text": ({**GOOD, "messages": [user({"type": "text", "text": 7})]}, "content.0.text: "),
    "nested": ({**GOOD, "messages": [user(result("c", [{}]))]}, "content.0.content.0.type: "),
    "too many pending calls": ({**GOOD, "messages": [user("Hi"), assistant(*PENDING)]}, "over 256"),
    "tools": ({**GOOD, "tools": [7]}, "tools.0: "),
}


@only("anthropic")
@pytest.mark.parametrize("case", BAD)
def test_bad_input_is_named(gateway, model, case):
    body, named = BAD[case]
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = gateway.http.post("/v1/messages", content=content)
    envelope = response.json()
    assert (response.status_code, envelope["type"]) == (400, "error")
    assert envelope["error"]["type"] == "invalid_request_error"
    assert named in envelope["error"]["message"]
    assert envelope["request_id"] == response.headers["request-id"]
    assert not model.requests


def test_two_hundred_levels_inside_a_tool_input_are_served(gateway, model):
    body = nested(200)[:-1] + b',"tools":' + json.dumps([advisor_tool()]).encode() + b"}"
    model.queue(EXECUTOR, Reply(call("advisor")))
    response = gateway.http.post(
        "/v1/messages", content=body, headers={"anthropic-beta": ADVISOR_BETA}
    )
    assert response.json()["content"][1]["content"]["type"] == "advisor_result"


def raw(gateway, data):
    address = urlsplit(gateway.url)
    with socket.create_connection((address.hostname, address.port), timeout=10) as connection:
        connection.sendall(data)
        return connection.recv(65536)


HEAD = b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nx-api-key: k\r\n"


@only("anthropic")
def test_too_large_a_body_is_refused_before_it_is_read(gateway):
    assert raw(gateway, HEAD + b"Content-Length: 33554433\r\n\r\n").startswith(b"HTTP/1.1 413")


@only("anthropic")
def test_the_limit_holds_for_chunked_and_compressed_bodies(start_gateway, upstream, model):
    gateway = start_gateway({"upstreams": {"fake": upstream.settings()}})
    process = psutil.Process(gateway.pid)
    if hasattr(process, "rlimit"):  # Far too little for the bomb.
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 100 * 2**20,) * 2)
    chunked = gateway.http.post("/v1/messages", content=(b" " * 2**20 for _ in range(33)))
    bomb = gzip.compress(b" " * 2**28, 1)
    packed = gateway.http.post("/v1/messages", content=bomb, headers={"content-encoding": "gzip"})
    assert [each.json()["error"]["type"] for each in (chunked, packed)] == ["request_too_large"] * 2
    assert not model.requests


@only("anthropic")
def test_a_client_that_waits_for_100_continue_gets_it(gateway):
    reply = raw(gateway, HEAD + b"Expect: 100-continue\r\nContent-Length: 9\r\n\r\n")
    assert reply.startswith(b"HTTP/1.1 100")


@pytest.mark.parametrize("name", [b"x-note", b"anthropic-beta", b"anthropic-version", b"origin"])
def test_a_header_that_is_not_utf8_is_no_500(gateway, model, name):
    body = json.dumps(GOOD).encode()
    reply = raw(
        gateway, HEAD + b"%b: \xff\r\nContent-Length: %d\r\n\r\n%b" % (name, len(body), body)
    )
    model.take_refusals()
    assert int(reply.split()[1]) < 500


def places(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def test_no_wrong_value_anywhere_in_a_request_is_a_500(gateway, upstream, model):
    tools = [advisor_tool(SEALED_ADVISOR, caching={"type": "ephemeral"}), client_tool()]
    model.queue(
        EXECUTOR, Reply(thinking(), call("advisor")), Reply(call("advisor"), call("lookup"))
    )
    written = dump(gateway.ask(tools=tools))["content"]
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    page = {
        "type": "document",
        "source": {"type": "content", "content": [{"type": "text", "text": "a"}]},
    }
    found = {
        "type": "search_result",
        "source": "s",
        "title": "t",
        "content": [{"type": "text", "text": "a"}],
    }
    added = {
        "type": "tool_addition",
        "tool": {"type": "tool_definition", "definition": client_tool("b")},
    }
    good = {
        **GOOD,
        "system": [{"type": "text", "text": "Be brief."}],
        "tools": tools,
        "tool_choice": {"type": "auto"},
        "output_config": {"effort": "low"},
        "messages": [
            user("Hello.", page, found),
            {"role": "system", "content": [added]},
            assistant({"type": "compaction", "content": None, "tool_changes": [added]}, *written),
            user(result(written[-1], [image])),
        ],
    }
    upstream.strict = False
    crashes = []
    for *parents, key in places(good):
        for wrong in (None, 7, "x", [], [7], {}, {"type": "x"}, KeyError):
            holder = body = copy.deepcopy(good)
            for step in parents:
                holder = holder[step]
            if wrong is KeyError:
                del holder[key]
            else:
                holder[key] = wrong
            response = gateway.http.post(
                "/v1/messages", json=body, headers={"anthropic-beta": ADVISOR_BETA}
            )
            if response.status_code == 500 and "gateway failed" in response.text:
                crashes.append((*parents, key, wrong))
    assert not crashes, gateway.log[-2000:]
    assert "crashed" not in gateway.log
