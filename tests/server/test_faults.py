"""Stalls, vanishing and slow clients, overload, and stopping, against the real process."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import anthropic
import httpx2
import psutil
import pytest

from tests.harness import (
    ADVISOR,
    ADVISOR_BETA,
    EXECUTOR,
    Gate,
    Reply,
    Stall,
    advisor_tool,
    call,
    eventually,
    read_sse,
    text_of,
    user,
)

BODY = {"model": EXECUTOR, "max_tokens": 5, "messages": [user("Hi")]}
ASKS = Reply(call("advisor"))


def connect(gateway, body, *, sent=None):
    """A client that sends its request, or the first `sent` bytes of the body, and reads nothing."""
    data, address = json.dumps(body).encode(), urlsplit(gateway.url)
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(20)
    connection.connect((address.hostname, address.port))
    connection.sendall(
        b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\nx-api-key: k\r\nanthropic-beta: %b\r\n"
        b"Content-Length: %d\r\n\r\n%b" % (ADVISOR_BETA.encode(), len(data), data[:sent])
    )
    return connection


@pytest.fixture
def impatient(gateways, upstream):
    return gateways(
        {
            "upstreams": {"fake": upstream.settings(idle_timeout=0.5)},
            "tools": {"advisor": "local"},
            "server": {"ping_interval": 0.1, "client_timeout": 0.5},
        }
    )


@pytest.mark.parametrize("at", ["headers", "body", "block", "end"])
def test_a_stall_at_any_phase_is_a_timeout(impatient, model, stream, at):
    model.queue(EXECUTOR, Reply("Half of an answer", fault=Stall(at=at)))
    with pytest.raises(anthropic.APIStatusError) as caught:
        impatient.ask(stream=stream)
    assert caught.value.body["error"]["type"] == "timeout_error"
    assert model.requests[0].hung_up.wait(5)


def test_a_silent_model_is_covered_by_pings(impatient, model):
    model.queue(EXECUTOR, Reply("Half of an answer", fault=Stall()))
    events = read_sse(impatient.http.post("/v1/messages", json={**BODY, "stream": True}).text)
    assert [event["type"] for event in events[-3:]] == ["ping", "ping", "error"]


def test_the_total_deadline_holds_apart_from_the_idle_one(start_gateway, fake_anthropic, model):
    gateway = start_gateway({"upstreams": {"fake": fake_anthropic.settings(total_timeout=0.3)}})
    model.queue(EXECUTOR, Reply("Half of an answer", fault=Stall()))
    with pytest.raises(anthropic.APIStatusError, match="did not finish in time"):
        gateway.ask(stream=True)


def test_an_upstream_that_never_connects_is_a_timeout_and_a_closed_one_a_502(start_gateway):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        # The TLS handshake is part of connecting, and this server never answers it.
        url = f"https://127.0.0.1:{silent.getsockname()[1]}"
        settings = {
            "kind": "anthropic",
            "base_url": url,
            "claude_api": True,
            "connect_timeout": 0.2,
        }
        gateway = start_gateway({"upstreams": {"fake": settings}})
        assert "did not connect" in gateway.http.post("/v1/messages", json=BODY).text
    assert gateway.http.post("/v1/messages", json=BODY).status_code == 502


@pytest.mark.parametrize("stalled", [EXECUTOR, ADVISOR])
def test_all_upstream_work_stops_when_the_client_leaves(gateway, model, stream, stalled):
    stall = Stall(at="body")
    model.queue(stalled, Reply("Hm", fault=stall))
    model.queue(EXECUTOR, ASKS)
    with connect(gateway, {**BODY, "tools": [advisor_tool()], "stream": stream}):
        stall.wait()
    assert model.requests[-1].hung_up.wait(5)
    assert model.requests[-1].model == stalled


def test_a_stalled_upload_is_a_408(impatient, model):
    with connect(impatient, BODY, sent=5) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 408")
    assert not model.requests


@pytest.mark.parametrize(
    ("framing", "status"),
    [(b"Content-Length: 100", b"408"), (b"Content-Length: 8\r\nContent-Encoding: gzip", b"400")],
)
def test_a_file_that_stalls_or_is_damaged_is_the_clients_fault(
    gateways, fake_anthropic, framing, status
):
    upstreams = {"claude": fake_anthropic.settings(total_timeout=10)}
    server = {"client_timeout": 0.5}
    gateway = gateways({"allow": ["files"], "upstreams": upstreams, "server": server})
    with socket.create_connection(("127.0.0.1", gateway.http.base_url.port)) as connection:
        connection.sendall(
            b"POST /v1/files HTTP/1.1\r\nHost: a\r\nContent-Type: multipart/form-data\r\n"
            b"%b\r\n\r\nnot gzip" % framing
        )
        assert connection.recv(100).split()[1] == status


def test_a_client_that_stops_reading_costs_no_memory_and_is_dropped(
    start_gateway, fake_anthropic, model
):
    server = {"ping_interval": 0.1, "client_timeout": 1}
    gateway = start_gateway({"upstreams": {"fake": fake_anthropic.settings()}, "server": server})
    gateway.ask(stream=True)
    process = psutil.Process(gateway.pid)
    before = peak = process.memory_info().rss
    model.queue(EXECUTOR, Reply(events=[b": %b\n\n" % (b"x" * 2**16)] * 1600))
    with connect(gateway, {**BODY, "stream": True}):
        eventually(lambda: len(model.requests) == 2)
        for _ in range(200):
            peak = max(peak, process.memory_info().rss)
            if model.requests[-1].hung_up.wait(0.1):
                break
        assert model.requests[-1].hung_up.is_set()
    assert peak - before < 50 * 2**20  # of the 100 MB on offer


def test_excess_requests_are_refused_promptly(start_gateway, fake_anthropic, model):
    limits = {"concurrent_requests": 1}
    gateway = start_gateway({"upstreams": {"fake": fake_anthropic.settings()}, "limits": limits})
    gate = Gate(at="headers")
    model.queue(EXECUTOR, Reply("Slow.", fault=gate))
    with ThreadPoolExecutor() as pool:
        first = pool.submit(gateway.ask)
        gate.wait()
        assert gateway.http.post("/v1/messages", json=BODY).status_code == 529
        assert gateway.http.get("/healthz").status_code == 200
        gate.open()
        assert text_of(first.result()) == "Slow."
    assert text_of(gateway.ask()) == "OK."


def is_ready(client):
    try:
        return client.get("/readyz").status_code == 200
    except httpx2.TransportError:
        return False


@pytest.mark.parametrize("workers", [1, 2])
def test_a_stop_lets_the_turn_finish_while_readiness_fails(
    start_gateway, fake_anthropic, model, workers
):
    gateway = start_gateway(
        {
            "upstreams": {"fake": fake_anthropic.settings()},
            "tools": {"advisor": "local"},
            "server": {"workers": workers},
        }
    )
    gate = Gate()
    model.queue(EXECUTOR, ASKS, "Finished.")
    model.queue(ADVISOR, Reply("Go on.", fault=gate))
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(gateway.ask, tools=[advisor_tool()], stream=True)
        gate.wait()
        assert is_ready(gateway.http)
        gateway.signal()
        eventually(lambda: not is_ready(gateway.http))
        gate.open()
        assert text_of(turn.result()) == "Finished."
    assert gateway.wait() == 0


def test_a_stop_waits_for_an_upload_and_ends_stragglers_with_an_error(
    start_gateway, fake_anthropic, model
):
    server = {"drain_timeout": 2}
    gateway = start_gateway({"upstreams": {"fake": fake_anthropic.settings()}, "server": server})
    stall = Stall()
    model.queue(EXECUTOR, Reply("Half of an answer", fault=stall))
    with ThreadPoolExecutor() as pool, connect(gateway, BODY, sent=5) as uploading:
        straggler = pool.submit(gateway.ask, stream=True)
        stall.wait()
        gateway.signal()
        eventually(lambda: not is_ready(gateway.http))
        uploading.sendall(json.dumps(BODY).encode()[5:])
        assert uploading.recv(100).startswith(b"HTTP/1.1 200")
        with pytest.raises(anthropic.APIStatusError, match="gateway stopped"):
            straggler.result()
    assert gateway.wait() == 0


def workers_of(gateway):
    children = psutil.Process(gateway.pid).children()
    return [
        each
        for each in children
        if each.status() != "zombie" and "spawn_main" in str(each.cmdline())
    ]


def test_a_killed_worker_is_replaced_and_no_new_request_is_lost(start_gateway, fake_anthropic):
    gateway = start_gateway(
        {"upstreams": {"fake": fake_anthropic.settings()}, "server": {"workers": 2}}
    )
    victim, _ = workers_of(gateway)
    victim.kill()
    eventually(lambda: victim not in workers_of(gateway))
    for _ in range(12):
        response = gateway.http.post("/v1/messages", json=BODY, headers={"connection": "close"})
        assert response.status_code == 200
    eventually(lambda: len(workers_of(gateway)) == 2)

    orphans = workers_of(gateway)
    gateway.signal(signal.SIGKILL)
    eventually(lambda: all(not each.is_running() or each.status() == "zombie" for each in orphans))
