"""The fuzz targets' seeds, and each input that has found a fault."""

import anthropic
import pytest

from tests.fuzz.targets import SEEDS, TARGETS
from tests.harness import EXECUTOR, HttpError, Reply, advisor_tool, call, only, user


@pytest.mark.parametrize("name", TARGETS)
def test_each_target_holds_on_its_seeds(name):
    assert [TARGETS[name](seed) for seed in SEEDS[name]] == [None] * len(SEEDS[name])


@only("anthropic")
@pytest.mark.parametrize(
    "report",
    [
        {"usage": "x"},
        {"usage": {"iterations": 7}},
        {"usage": {"server_tool_use": [7]}},
        {"usage": {}, "container": "x"},
    ],
)
def test_a_malformed_report_is_the_upstreams_fault(gateway, model, stream, report):
    if stream:
        model.queue(EXECUTOR, Reply(events=[{"type": "message_start", "message": report}]))
    else:
        model.queue(
            EXECUTOR, HttpError(200, body={"content": [], "stop_reason": "end_turn", **report})
        )
    with pytest.raises(anthropic.APIStatusError, match="container that is not valid"):
        gateway.ask(tools=[advisor_tool()], stream=stream)


@only("anthropic")
@pytest.mark.parametrize(
    "block",
    [{"type": "tool_use", "id": "toolu_1", "name": "web_fetch", "input": 7}, {"type": None}],
)
def test_a_malformed_block_is_the_upstreams_fault(gateway, model, block):
    model.queue(EXECUTOR, Reply(block))
    with pytest.raises(anthropic.APIStatusError, match="that is not valid"):
        gateway.ask(tools=[{"type": "web_fetch_20250910", "name": "web_fetch"}, advisor_tool()])


def test_a_stray_id_on_another_kind_of_block_is_carried_along(gateway, upstream, model):
    upstream.strict = False
    model.queue(EXECUTOR, Reply(call("advisor")))
    stray = {"type": "text", "text": "Hi", "tool_use_id": {}}
    response = gateway.ask([user(stray)], tools=[advisor_tool()])
    assert response.content[1].content.type == "advisor_result"
