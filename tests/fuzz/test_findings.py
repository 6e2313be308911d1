"""The fuzz targets' seeds, and each input that has found a fault."""

import anthropic
import pytest

from tests.fuzz.targets import SEEDS, TARGETS
from tests.harness import EXECUTOR, HttpError, Reply, advisor_tool, only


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
def test_a_call_whose_input_is_no_object_is_the_upstreams_fault(gateway, model):
    call = {"type": "tool_use", "id": "toolu_1", "name": "web_fetch", "input": 7}
    model.queue(EXECUTOR, Reply(call))
    with pytest.raises(anthropic.APIStatusError, match="stream event that is not valid"):
        gateway.ask(tools=[{"type": "web_fetch_20250910", "name": "web_fetch"}, advisor_tool()])
