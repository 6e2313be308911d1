import json
import logging

import anthropic
import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from secondchair.server.operations import logs
from secondchair.server.operations.metrics import MAX_UNKNOWN_MODELS, Metrics
from secondchair.store.entry import enter
from secondchair.store.totals import Totals
from tests.harness import (
    ADVISOR,
    EXECUTOR,
    UPSTREAM_KEY_ENV,
    ErrorEvent,
    FakeModel,
    FakeUpstream,
    Garbage,
    HttpError,
    Reply,
    advisor_tool,
    ask,
    call,
)
from tests.operations.records import MODELS, PRICES, add_key, model_call, record

MARKER = "zebrafinch"


class Collector(FakeUpstream):
    """An OTLP collector, and the one page of a web site."""

    def __init__(self):
        super().__init__(FakeModel())

    async def route(self, request, seen):
        if seen.path == "/v1/traces":
            return web.Response(content_type="application/x-protobuf")
        if seen.path == "/search":
            hit = {"url": f"{self.url}/{MARKER}", "title": MARKER, "content": f"Hit {MARKER}."}
            return web.json_response({"results": [hit]})
        return web.Response(text=f"Page {MARKER}.", status=200 if MARKER in seen.path else 404)

    @property
    def exports(self):
        return [seen.raw for seen in self.model.requests if seen.path == "/v1/traces"]

    def spans(self):
        for export in self.exports:
            for resource in ExportTraceServiceRequest.FromString(export).resource_spans:
                yield from (span for scope in resource.scope_spans for span in scope.spans)


@pytest.fixture
def collector():
    collector = Collector()
    yield collector
    collector.close()


def test_content_reaches_no_log_metric_span_or_file(start, collector, model, fake_anthropic):
    gateway = start(
        upstreams={"claude": fake_anthropic.settings(api_key_env=UPSTREAM_KEY_ENV)},
        tools={"advisor": "local", "web_search": "local", "web_fetch": "local"},
        search={"provider": "searxng", "base_url": collector.url, "covered_by": ["zdr"]},
        fetch={"allow_networks": ["127.0.0.1/32"]},
        telemetry={"otlp_endpoint": collector.url},
    )
    page, direct = f"{collector.url}/{MARKER}", {"allowed_callers": ["direct"]}
    tools = [
        advisor_tool(),
        {"type": "web_search_20260209", "name": "web_search", **direct},
        {"type": "web_fetch_20260209", "name": "web_fetch", **direct},
    ]
    model.queue(
        EXECUTOR,
        Reply(MARKER, call("advisor")),
        Reply(call("web_search", {"query": MARKER}), call("web_fetch", {"url": page})),
        Reply(call("advisor")),
        Reply(f"Answer {MARKER}.", usage={"service_tier": "standard", "echo": MARKER}),
    )
    model.queue(ADVISOR, f"Advice {MARKER}.", HttpError(400, f"Cannot read {MARKER}."))
    gateway.ask(f"Read {page}", system=MARKER, tools=tools, metadata={"user_id": MARKER})
    for source in ("Advice", "Hit", "Page"):
        assert f"{source} {MARKER}." in model.requests[-1].prompt

    for declared in ([], tools):
        for failure in (
            HttpError(400, MARKER),
            HttpError(502, body=MARKER.encode()),
            Reply(MARKER, fault=ErrorEvent(message=MARKER)),
            Reply(MARKER, fault=Garbage(f"event: message_delta\ndata: {MARKER}\n\n".encode())),
        ):
            model.queue(EXECUTOR, failure)
            with pytest.raises((anthropic.APIError, ValueError)):
                gateway.ask(MARKER, tools=declared, stream=True)
    assert gateway.http.post(f"/v1/messages?q={MARKER}", content=MARKER).status_code == 400
    metrics = gateway.http.get("/metrics").text
    assert gateway.stop() == 0

    files = [file for file in gateway.folder.rglob("*") if file.is_file()]
    assert {"secondchair.db", "stderr.log"} <= {file.name for file in files}
    for kept in (metrics.encode(), *collector.exports, *(file.read_bytes() for file in files)):
        assert MARKER.encode() not in kept

    lines = [json.loads(line) for line in gateway.log.splitlines()]
    first, *others = [line for line in lines if "id" in line]
    assert len(others) == 9
    assert [(run["tool"], run["outcome"], run["cause"]) for run in first["runs"]] == [
        ("advisor", "ok", ""),
        ("web_search", "ok", ""),
        ("web_fetch", "ok", ""),
        ("advisor", "unavailable", "400 invalid_request_error"),
    ]
    assert 'secondchair_tool_runs_total{outcome="unavailable",tool="advisor"} 1.0' in metrics

    root, *spans = collector.spans()
    advice = next(span for span in spans if span.name == f"chat {ADVISOR}")
    attributes = {each.key: each.value for each in advice.attributes}
    assert advice.parent_span_id == root.span_id
    assert root.start_time_unix_nano <= advice.start_time_unix_nano <= root.end_time_unix_nano
    served = model.sent_to(ADVISOR)[0].usage
    assert attributes["gen_ai.usage.input_tokens"].int_value == served["input_tokens"]
    assert "execute_tool web_search" in {span.name for span in spans}


def test_a_logged_exception_gives_its_type_and_place_but_not_its_message():
    try:
        raise KeyError(MARKER)
    except KeyError as error:
        failure = KeyError, error, error.__traceback__
    made = logging.LogRecord(
        "asyncio", 40, "", 0, f"In %s f({MARKER})\n{MARKER}", (MARKER,), failure
    )
    line = logs.Lines().format(made)
    assert MARKER not in line
    assert json.loads(line)["exception"] == "KeyError"
    assert "test_telemetry.py" in json.loads(line)["stack"][0]


def test_made_up_models_do_not_multiply_the_metrics():
    names = [*(f'made "up"\n{n}' for n in range(500)), EXECUTOR]
    entries = [enter(record(model_call(n, input_tokens=1), model=n), PRICES) for n in names]
    metrics = Metrics(MODELS)
    metrics.count(entries, Totals(entries, MODELS))
    text = metrics.text().decode()
    assert text.count("\nsecondchair_requests_total") == MAX_UNKNOWN_MODELS + 2
    assert f'secondchair_requests_total{{model="{EXECUTOR}"' in text


def test_with_keys_the_metrics_are_for_this_machine_or_an_admin(start, tmp_path):
    storage = {"state_dir": str(tmp_path)}
    admin, other = add_key(storage, "boss", admin=True), add_key(storage, "payroll", tenant="hr")
    gateway = start(**storage)
    ask(gateway.sdk(other))

    def scrape(key):
        headers = {
            "x-api-key": "",
            "Authorization": f"Bearer {key}",
            "X-Forwarded-For": "192.0.2.1",
        }
        return gateway.http.get("/metrics", headers=headers)

    assert (scrape(admin).status_code, scrape(other).status_code) == (200, 401)
    text = gateway.http.get("/metrics").text
    assert "secondchair_cost_dollars_total{" in text
    assert "payroll" not in text
