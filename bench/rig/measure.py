"""CPU per request and time to first token. A wrong reply stops the benchmark."""

import asyncio
import time
from collections import defaultdict
from statistics import median

import aiohttp
import uvloop

CLIENTS = 8
SETTLE = 0.5
"""Seconds allowed for work that a subject puts off, such as writing its ledger."""

_CHECK_EVERY = 16


def interleaved(probes, repeats):
    """The median of each probe. They take turns, so that the machine's drift falls on all alike."""
    samples = defaultdict(list)
    for _ in range(repeats):
        for name, probe in probes.items():
            samples[name].append(probe())
    return {name: median(values) for name, values in samples.items()}


def cpu_per_request(running, work, seconds):
    """Seconds of CPU for each request, with CLIENTS of them in flight."""
    return uvloop.run(_cpu_per_request(running, work, seconds))


async def _cpu_per_request(running, work, seconds):
    headers, body = running.subject.request(work)
    last_word, sent = work.answer.split()[-1].encode(), 0

    async def client(session, until):
        nonlocal sent
        while time.perf_counter() < until:
            async with session.post("/v1/messages", data=body) as response:
                reply = await response.read()
            # Parsing every stream here would starve the subject of requests.
            if sent % _CHECK_EVERY == 0 or response.status != 200 or last_word not in reply:
                work.check(response.status, reply)
            sent += 1

    async def load(session, seconds):
        until = time.perf_counter() + seconds
        await asyncio.gather(*(client(session, until) for _ in range(CLIENTS)))
        await asyncio.sleep(SETTLE)
        return running.cpu_seconds(), sent, int(running.upstream.get("/calls"))

    async with aiohttp.ClientSession(running.url, headers=headers) as session:
        warm = await load(session, seconds / 5)
        done = await load(session, seconds)
    cpu, requests, calls = (after - before for before, after in zip(warm, done, strict=True))
    if calls != requests * work.model_calls:
        raise SystemExit(f"{running.subject.name} made {calls} calls for {requests} of {work}")
    return cpu / requests


def first_token(running, work, seconds):
    """The median seconds from sending a request to reading its first text, one at a time."""
    return uvloop.run(_first_token(running, work, seconds))


async def _first_token(running, work, seconds):
    headers, body = running.subject.request(work)
    waits, until = [], time.perf_counter() + seconds
    async with aiohttp.ClientSession(running.url, headers=headers) as session:
        while len(waits) < 4 or time.perf_counter() < until:
            began, reply = time.perf_counter(), b""
            async with session.post("/v1/messages", data=body) as response:
                while b"text_delta" not in reply and (chunk := await response.content.readany()):
                    reply += chunk
                waits.append(time.perf_counter() - began)
                work.check(response.status, reply + await response.content.read())
    return median(waits[1:])  # The first one opened the connections.
