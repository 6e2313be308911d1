"""Real exchanges with the Claude API, taken apart into their model calls and played again."""

import json

import pytest
import yaml

from tests.harness import SHARED, Reply, call, needs, read_sse
from tests.harness.folding import fold

RECORDINGS = SHARED / "data" / "recordings"


def recorded_reply(response):
    if "parsed_body" in response:
        return response["parsed_body"], None
    events = [event for event in read_sse(response["body"]["string"]) if event["type"] != "ping"]
    return fold(events), events


def play(model, request, message):
    """Queue each recorded iteration as a reply of its own."""
    total = message["usage"]
    usages = [dict(each) for each in total["iterations"]]
    usages[0]["output_tokens_details"] = total["output_tokens_details"]
    labels = {key: total[key] for key in ("service_tier", "inference_geo")}

    def queue(name, blocks):
        usage = {key: value for key, value in usages.pop(0).items() if key not in ("type", "model")}
        model.queue(name, Reply(*blocks, usage=usage | labels, delta={"stop_details": None}))

    written = []
    for block in message["content"]:
        if block["type"] == "server_tool_use":
            written.append(call("advisor"))
        elif block["type"] == "advisor_tool_result":
            queue(request["model"], written)
            queue(request["tools"][0]["model"], [block["content"].get("text", "Sealed advice.")])
            written = []
        else:
            written.append(block)
    queue(request["model"], written)


def comparable(value):
    """Without what is random: ids and ciphertext."""
    if isinstance(value, list):
        return [comparable(each) for each in value]
    if isinstance(value, dict):
        random = ("id", "tool_use_id", "encrypted_content")
        return {key: "*" if key in random else comparable(each) for key, each in value.items()}
    return value


def order(events):
    """Each event's kind and block. How text is cut into deltas does not count."""
    steps = [
        (each["type"], each.get("index"), each.get("delta", {}).get("type")) for each in events
    ]
    return list(dict.fromkeys(step for step in steps if step[0] != "ping"))


@pytest.mark.parametrize("variant", ["", "_stream", "_redacted", "_message_replay"])
def test_a_recording_comes_out_the_same(gateways, fake_anthropic, model, variant):
    needs(RECORDINGS.is_dir(), "the recorded exchanges are not beside this checkout")
    settings = {"upstreams": {"claude": fake_anthropic.settings()}, "tools": {"advisor": "local"}}
    gateway = gateways({"retention": "standard", **settings})
    file = RECORDINGS / f"pydantic-4fda3898-test_anthropic_advisor_tool{variant}.yaml"
    previous = None
    for exchange in yaml.safe_load(file.read_text())["interactions"]:
        request = exchange["request"]["parsed_body"]
        expected, expected_events = recorded_reply(exchange["response"])
        if previous:
            request["messages"][1]["content"] = previous["content"]
        play(model, request, expected)
        response = gateway.http.post(
            "/v1/messages?beta=true",
            content=json.dumps(request),
            headers={"anthropic-beta": "advisor-tool-2026-03-01"},
        )
        assert response.status_code == 200, response.text
        if expected_events:
            events = read_sse(response.text)
            assert order(events) == order(expected_events)
            previous = fold(events)
        else:
            previous = response.json()
        assert comparable(previous) == comparable(expected)
