"""The real process, and what reaches its database."""

import asyncio
import json
import time
from collections import Counter

import aiohttp
import anthropic
import pytest
from prometheus_client.parser import text_string_to_metric_families

from secondchair.store.reports import Reports
from tests.harness import (
    ADVISOR,
    ADVISOR_BETA,
    EXECUTOR,
    ErrorEvent,
    HttpError,
    Reply,
    Stall,
    StartFailed,
    advisor_tool,
    ask,
    call,
    eventually,
    user,
)
from tests.operations.postgres import free_port
from tests.operations.records import add_key, database_of, rows

REQUESTS = 10_000
MIX = ["plain"] * 8 + ["streamed"] * 5 + ["native", "advised", "unadvised"]
MIX += ["refused", "failed", "cut", "aborted"]
COUNTS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_input_tokens": "cache_read_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
}
PRIMES = dict(zip(COUNTS, (997, 89, 53, 7), strict=True))


class Meter:
    """Answers as each prompt asks, and keeps its own count of the tokens that it reports."""

    def __init__(self):
        self.served = Counter()

    def count(self, model, number, **fixed):
        usage = {name: number % prime + 1 for name, prime in PRIMES.items()}
        usage |= fixed
        self.served.update({(model, COUNTS[name]): usage[name] for name in COUNTS})
        return usage

    def __call__(self, seen):
        number = int(seen.prompt.partition("#")[2].split()[0].strip("#"))
        kind = MIX[number % len(MIX)]
        if kind == "failed" or (kind, seen.model) == ("unadvised", ADVISOR):
            return HttpError(400)
        if kind in ("cut", "aborted"):
            # A stream that never ends has reported only the one token of its start.
            usage = self.count(seen.model, number, output_tokens=1)
            return Reply("Text.", usage=usage, fault=ErrorEvent() if kind == "cut" else Stall())
        usage = self.count(seen.model, number)
        if kind == "native":
            advice = {
                "type": "advisor_message",
                "model": ADVISOR,
                **self.count(ADVISOR, number + 1),
            }
            usage["iterations"] = [{"type": "message", **usage}, advice]
        consults = "advised" in kind and seen.model != ADVISOR and len(seen.body["messages"]) == 1
        return Reply(call("advisor") if consults else "Text.", usage=usage)


async def send(session, number):
    kind = MIX[number % len(MIX)]
    body = {"model": EXECUTOR, "max_tokens": 64, "messages": [user(f"#{number}# ")]}
    body["stream"] = kind in ("streamed", "cut", "aborted") or number % 3 == 0
    if "advised" in kind:
        body["tools"] = [advisor_tool()]
    if kind == "refused":
        body["tools"] = [{"type": "code_execution_20250825", "name": "code_execution"}]
    async with session.post("/v1/messages", json=body) as reply:
        assert reply.status == (400 if kind in ("refused", "failed") else 200)
        await (reply.content.readuntil(b"text_delta") if kind == "aborted" else reply.read())


async def test_the_totals_equal_what_was_served_over_ten_thousand_mixed_requests(
    start, storage, model, fake_anthropic
):
    fake_anthropic.strict = False
    meter, numbers = Meter(), iter(range(REQUESTS))
    model.respond("*", meter)
    key = add_key(storage, "load")
    gateway = start(**storage, tools={"advisor": "local"}, server={"workers": 2})
    headers = {"x-api-key": key, "anthropic-version": "2023-06-01", "anthropic-beta": ADVISOR_BETA}

    async def client():
        for number in numbers:
            await send(session, number)

    async with aiohttp.ClientSession(gateway.url, headers=headers) as session:
        await asyncio.gather(*(client() for _ in range(32)))

    def metered():
        counts = Counter()
        for family in text_string_to_metric_families(gateway.http.get("/metrics").text):
            for name, labels, value, *_ in family.samples:
                if name == "secondchair_tokens_total":
                    counts[labels["model"], f"{labels['type']}_tokens"] += value
        return counts

    eventually(lambda: metered() == meter.served)
    assert gateway.stop() == 0

    with database_of(gateway) as database:
        by_model = Reports(database).usage("model")
        entries = Reports(database).latest(2 * REQUESTS)
    summed, itemised = Counter(), Counter()
    for name in COUNTS.values():
        summed.update({(of, name): getattr(usage, name) for (of,), usage in by_model.items()})
        for each in (each for entry in entries for each in entry.iterations):
            itemised[each.model, name] += getattr(each, name)
    assert +summed == +itemised == meter.served
    assert sum(usage.cost for usage in by_model.values()) == sum(entry.cost for entry in entries)
    assert Counter(entry.status for entry in entries) == {200: 8000, 400: 1000, 499: 500, 529: 500}
    assert sum(usage.consultations for usage in by_model.values()) == 1500
    assert len(gateway.log.splitlines()) == REQUESTS


def test_a_clean_stop_loses_nothing_and_a_kill_less_than_a_second(start):
    gateway = start()
    gateway.ask()
    gateway.restart()
    with database_of(gateway) as database:
        assert rows(database) == 1
        gateway.ask()
        eventually(lambda: rows(database) == 2)
        gateway.ask()
        time.sleep(1)
        gateway.kill()
        assert rows(database) == 3


def is_ready(gateway):
    return gateway.http.get("/readyz").status_code == 200


def fill_the_buffer(gateway, model):
    gateway.ask()
    eventually(lambda: not is_ready(gateway))
    gateway.ask()
    gateway.ask()
    sent = len(model.requests)
    with pytest.raises(anthropic.APIStatusError, match="serves nothing unrecorded") as raised:
        gateway.ask()
    assert (raised.value.status_code, len(model.requests)) == (529, sent)


def test_records_wait_for_a_restarted_database_and_outlast_a_stop_without_it(
    start, model, postgres, postgres_url
):
    gateway = start(database_url=postgres_url, ledger={"buffer": 3})
    postgres.stop()
    try:
        fill_the_buffer(gateway, model)
    finally:
        postgres.start()
    eventually(lambda: is_ready(gateway))

    postgres.stop()
    try:
        gateway.ask()
        assert gateway.stop() == 0
    finally:
        postgres.start()
    gateway.start()
    with database_of(gateway) as database:
        eventually(lambda: rows(database) == 4)
    eventually(lambda: not list(gateway.state_dir.glob("unwritten-*")))


def test_records_wait_while_the_disk_is_full(start_gateway, fake_anthropic, model, disk):
    config = {"upstreams": {"claude": fake_anthropic.settings()}, "ledger": {"buffer": 3}}
    gateway = start_gateway({**config, "state_dir": disk.path}, wrapper=disk.enter)

    def recorded():
        usage = json.loads(gateway.run("usage", "--format", "json").stdout)
        return sum(row["requests"] for row in usage["rows"])

    gateway.ask()
    eventually(lambda: recorded() == 1)
    disk.fill()
    fill_the_buffer(gateway, model)
    assert "SQLITE_FULL" in gateway.log
    disk.free()
    eventually(lambda: is_ready(gateway))
    assert recorded() == 4

    disk.fill()
    gateway.ask()
    assert gateway.stop() == 0
    assert "1 records could not be kept: No space left on device" in gateway.log
    disk.free()
    gateway.start()
    gateway.ask()
    eventually(lambda: recorded() == 5)


def test_a_gateway_that_cannot_tell_whether_there_are_keys_does_not_start(start, tmp_path):
    with pytest.raises(StartFailed, match=r"database_url: connection failed") as raised:
        start(database_url=f"postgresql://me:hunter2@127.0.0.1:{free_port()}/none")
    assert "hunter2" not in str(raised.value)
    (tmp_path / "secondchair.db").write_bytes(b"damaged" * 1000)
    with pytest.raises(StartFailed, match="not a database"):
        start(state_dir=str(tmp_path))


def test_a_database_that_hangs_holds_up_no_request_and_no_log_line(start, tmp_path):
    key = add_key({"state_dir": str(tmp_path)}, "app")
    gateway = start(state_dir=str(tmp_path))
    with database_of(gateway) as database:
        with database.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            for count in (1, 2):
                ask(gateway.sdk(key))
                eventually(lambda count=count: gateway.log.count('"key":"app"') == count)
        eventually(lambda: rows(database) == 2)
