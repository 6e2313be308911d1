"""Agent sessions on one worker and SQLite: many at once, a long one, and some large ones.

An event's delay runs from its `processed_at`, which is set before its transaction commits, to its
arrival here. That is an upper bound on the time from being stored to reaching a stream.
"""

import argparse
import asyncio
import base64
import json
import random
import sqlite3
import time
from contextlib import AsyncExitStack, asynccontextmanager, closing
from datetime import datetime
from functools import partial
from io import BytesIO
from itertools import accumulate
from statistics import median, quantiles

import aiohttp
import uvloop

from bench.rig.measure import SETTLE, cpu_per_request
from bench.rig.process import Running
from bench.rig.subjects import Mock, Secondchair
from bench.rig.table import duration, megabytes, print_table, verdict
from bench.rig.work import ADVISOR, CONSULT, EXECUTOR, SHORT, Work, tokens

DELAY_TARGET = 0.05
GROWTH_TARGET = 1.25
LARGE = 4_000_000


class Neighbour(Secondchair):
    """Another process on the same database, as a second worker or a replica is."""

    def __init__(self, running):
        self.state_dir = running.folder / "state"

    def config(self, upstream):
        return super().config(upstream).replace('"state"', json.dumps(str(self.state_dir)))


@asynccontextmanager
async def connect(running):
    connector = aiohttp.TCPConnector(limit=0)
    headers = Work(advisor=True).headers
    options = {"headers": headers, "raise_for_status": True, "read_bufsize": LARGE}
    async with aiohttp.ClientSession(running.url, connector=connector, **options) as http:
        yield http


async def post(http, path, **body):
    async with http.post(path, json=body) as response:
        return await response.json()


async def new_sessions(http, count):
    roster = {"type": "coordinator", "agents": [{"type": "advisor", "model": ADVISOR}]}
    agent = await post(http, "/v1/agents", name="bench", model=EXECUTOR, multiagent=roster)
    place = await post(http, "/v1/environments", name="bench")
    wanted = {"agent": agent["id"], "environment_id": place["id"]}
    return [(await post(http, "/v1/sessions", **wanted))["id"] for _ in range(count)]


def listen(http, session):
    return http.get(f"/v1/sessions/{session}/events/stream")


def text(words):
    return {"type": "text", "text": words}


async def turn(http, session, stream, words, attached=()):
    """The events of one turn, with when each was `made` and `arrived`."""

    async def read():
        events = []
        while not events or events[-1]["type"] != "session.status_idle":
            line = await stream.content.readline()
            if line.startswith(b"data:") and (event := json.loads(line[5:]))["type"] != "ping":
                made = datetime.fromisoformat(event["processed_at"]).timestamp()
                events.append({**event, "made": made, "arrived": time.time()})
        return events

    message = {"type": "user.message", "content": [*attached, text(words)]}
    sending = post(http, f"/v1/sessions/{session}/events", events=[message])
    events, _ = await asyncio.gather(read(), sending)
    said = [event["content"][0]["text"] for event in events if event["type"] == "agent.message"]
    advised = any(event["type"] == "agent.thread_message_received" for event in events)
    if said != ["".join(tokens(SHORT))] or advised != (words == CONSULT):
        raise SystemExit(f"A turn went wrong: {events}")
    return events


def delay_row(figure, turns):
    delays = [event["arrived"] - event["made"] for events in turns for event in events]
    slow = quantiles(delays, n=100)[-1]
    return {
        "figure": f"{figure}: 99th percentile (median)",
        "measured": f"{duration(slow)} ({duration(median(delays))})",
        "target": verdict(f"under {duration(DELAY_TARGET)}", slow < DELAY_TARGET),
    }


def compared(figure, measured, baseline, name, show=duration, target=None):
    ratio = measured / baseline
    row = {"figure": figure, "measured": show(measured), "baseline": f"{show(baseline)} {name}"}
    row["ratio"] = f"{ratio:.2f}"
    return {**row, "target": verdict(f"at most {target}", ratio <= target)} if target else row


async def many_at_once(running, count, messages_cpu):
    async with connect(running) as http, AsyncExitStack() as stack:
        warm, *sessions = await new_sessions(http, 1 + count)
        async with listen(http, warm) as stream:
            await turn(http, warm, stream, CONSULT)
        streams = [await stack.enter_async_context(listen(http, each)) for each in sessions]
        cpu, began = running.cpu_seconds(), time.perf_counter()
        pairs = zip(sessions, streams, strict=True)
        turns = await asyncio.gather(*(turn(http, *pair, CONSULT) for pair in pairs))
        seconds = time.perf_counter() - began
        await asyncio.sleep(SETTLE)
        cpu, memory = running.cpu_seconds() - cpu, running.resident_bytes()

    edges = sorted(
        edge for each in turns for edge in ((each[0]["made"], 1), (each[-1]["made"], -1))
    )
    most = max(accumulate(change for _, change in edges))
    return [
        {
            "figure": "Sessions running at once, each a turn with a consultation",
            "measured": f"{most}; all done in {duration(seconds)}, in {megabytes(memory)}",
            "target": verdict(str(count), most == count),
        },
        compared("CPU for such a turn", cpu / count, messages_cpu, "through Messages"),
        delay_row("Event delay meanwhile", turns),
    ]


async def across_processes(running, neighbour):
    """The first process runs each turn that it is sent, unless the other's queue gets it first."""
    async with connect(running) as http, connect(neighbour) as other:
        [session] = await new_sessions(http, 1)
        async with listen(other, session) as stream:
            await asyncio.sleep(3)  # Until each has seen the other's heartbeat.
            turns = [await turn(http, session, stream, SHORT) for _ in range(100)]
    return [delay_row("Event delay to another process's stream", turns)]


def stored_bytes(running):
    """Of everything sealed. DBOS's rows are deleted as their runs end."""
    tables = ("events", "transcripts", "threads", "sessions", "snapshots")
    with closing(sqlite3.connect(running.folder / "state" / "secondchair.db")) as database:
        sizes = (f"SELECT total(length(body)) FROM agent_{table}" for table in tables)
        return sum(database.execute(size).fetchone()[0] for size in sizes)


async def one_long_session(running, length, sample=50):
    """Its last turns alternate with the first of a new session, so both meet the same noise."""
    async with connect(running) as http:
        old, new = await new_sessions(http, 2)
        async with listen(http, old) as old_stream, listen(http, new) as new_stream:
            turns = [await turn(http, old, old_stream, SHORT) for _ in range(length - sample)]
            samples = {old: [], new: []}
            for session, stream in [(old, old_stream), (new, new_stream)] * sample:
                size, began = stored_bytes(running), time.time()
                events = await turn(http, session, stream, SHORT)
                # A turn is two transactions: the message, and the reply.
                reply = next(each for each in events if each["type"] == "agent.message")
                storing = events[0]["arrived"] - began + events[-1]["arrived"] - reply["made"]
                whole = events[-1]["arrived"] - began
                samples[session].append((storing, stored_bytes(running) - size, whole))
        pages = await page_times(http, old)
        history = [[text(SHORT)]] * length
        cpu = await turn_against_messages(running, http, old, history, f"{2 * length:,} messages")
    late, early = ([median(each) for each in zip(*samples[it], strict=True)] for it in (old, new))
    at, name = f"at turn {length:,}", "at the start"
    return [
        delay_row("Event delay, one session", turns),
        compared(f"Time to store a turn {at}", late[0], early[0], name, target=GROWTH_TARGET),
        compared("Bytes stored for it", late[1], early[1], name, "{:,.0f}".format, GROWTH_TARGET),
        compared("The whole turn, which sends the model all of it", late[2], early[2], name),
        compared("Its last pages of 100 events", *pages, "the first", target=GROWTH_TARGET),
        cpu,
    ]


async def page_times(http, session):
    """The median seconds for the last ten pages of a session's events, and for the first ten."""

    async def read(page):
        began, query = time.perf_counter(), {"limit": 100, "page": page}
        async with http.get(f"/v1/sessions/{session}/events", params=query) as response:
            body = await response.read()
        return time.perf_counter() - began, json.loads(body)["next_page"]

    pages = [""]
    while following := (await read(pages[-1]))[1]:
        pages.append(following)
    pairs = [
        [(await read(page))[0] for page in pair]
        for pair in zip(pages[-11:-1], pages[:10], strict=False)
    ]
    return [median(times) for times in zip(*pairs, strict=True)]


async def turn_against_messages(running, http, session, history, title, repeats=20):
    """CPU for one more turn. `history` is the content of each user message so far."""
    reply = {"role": "assistant", "content": [text("".join(tokens(SHORT)))]}
    messages = [each for said in history for each in ({"role": "user", "content": said}, reply)]
    body = json.loads(Work(advisor=True, stream=True).body(EXECUTOR))
    body["messages"] = [*messages, {"role": "user", "content": SHORT}]
    data = json.dumps(body, ensure_ascii=False).encode()

    async def through_messages():
        async with http.post("/v1/messages", data=BytesIO(data)) as response:
            Work(stream=True).check(response.status, await response.read())

    async def cpu_of(action):
        before = running.cpu_seconds()
        for _ in range(repeats):
            await action()
        return (running.cpu_seconds() - before) / repeats

    async with listen(http, session) as stream:
        measured = await cpu_of(partial(turn, http, session, stream, SHORT))
    baseline = await cpu_of(through_messages)
    return compared(f"CPU for a turn after {title}", measured, baseline, "through Messages")


async def large_sessions(running, parts=20):
    chance, size = random.Random(0), LARGE // parts

    def japanese():
        return text("".join(chance.choices("移行の計画を立てて、順に確かめる。", k=size // 3)))

    def image():
        data = base64.b64encode(chance.randbytes(size * 3 // 4)).decode()
        source = {"type": "base64", "media_type": "image/png", "data": data}
        return {"type": "image", "source": source}

    rows = []
    async with connect(running) as http:
        for kind, make in {"Japanese": japanese, "images": image}.items():
            [session], blocks = await new_sessions(http, 1), [make() for _ in range(parts)]
            async with listen(http, session) as stream:
                for block in blocks:
                    await turn(http, session, stream, SHORT, [block])
            history = [[block, text(SHORT)] for block in blocks]
            title = f"{megabytes(LARGE)} of {kind}"
            rows.append(await turn_against_messages(running, http, session, history, title))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=200)
    parser.add_argument("--turns", type=int, default=1000)
    options = parser.parse_args()
    with Running(Mock()) as mock, Running(Secondchair(), mock) as running:
        messages_cpu = cpu_per_request(running, Work(cue=CONSULT, advisor=True), 1)
        rows = uvloop.run(many_at_once(running, options.sessions, messages_cpu))
        rows += uvloop.run(one_long_session(running, options.turns))
        rows += uvloop.run(large_sessions(running))
        with Running(Neighbour(running), mock) as neighbour:
            rows += uvloop.run(across_processes(running, neighbour))
    blank = dict.fromkeys(("figure", "measured", "baseline", "ratio", "target"), "")
    print_table([blank | row for row in rows])


if __name__ == "__main__":
    main()
