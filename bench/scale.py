"""Ten times the usual size: growth in CPU, open streams, a large neighbour, and two workers."""

import argparse
import asyncio
import base64
import json
import os
import random
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from statistics import median, quantiles

import aiohttp
import uvloop

from bench.rig.measure import cpu_per_request, interleaved
from bench.rig.process import Running
from bench.rig.subjects import BareRelay, Mock, Secondchair, Unruly
from bench.rig.table import duration, megabytes, print_table, verdict
from bench.rig.unruly import order
from bench.rig.work import CONSULT, EXECUTOR, OPEN_MODEL, SHORT, Work
from secondchair.engine.keyring import KEYS_VARIABLE, Keyring, written
from secondchair.engine.sealing import Sealer

KEY = bytes(32)
STREAMS = 5000
JAPANESE = "設定を読み込み、誤りがあれば原因と直し方を示します。"


class Keyed(Secondchair):
    def __init__(self, workers=1):
        self.workers = workers

    def config(self, upstream):
        search = f'search = {{provider = "searxng", base_url = "{upstream}", covered_by = ["zdr"]}}'
        return f"server.workers = {self.workers}\n{search}\n{super().config(upstream)}"

    def environment(self):
        return {**super().environment(), KEYS_VARIABLE: written(KEY)}


def _exchange(question, *answer):
    return [{"role": "user", "content": question}, {"role": "assistant", "content": list(answer)}]


def _text(words):
    return {"type": "text", "text": words}


def _server_call(number, name, arguments, content):
    call_id = f"srvtoolu_sc_{number}"
    sealed = partial(Sealer(Keyring([KEY]), "default").seal, call_id=call_id)
    return (
        {"type": "server_tool_use", "id": call_id, "name": name, "input": arguments},
        {"type": f"{name}_tool_result", "tool_use_id": call_id, "content": content(sealed)},
    )


def short_messages(number):
    return _exchange(f"And step {number}?", _text(f"Step {number} is done. " * 5))


def japanese(number):
    return _exchange(JAPANESE * 100, _text(f"{number}{JAPANESE * 10}"))


def image(number):
    data = base64.b64encode(random.Random(number).randbytes(300_000)).decode()
    source = {"type": "base64", "media_type": "image/png", "data": data}
    return _exchange([{"type": "image", "source": source}], _text("I see."))


def sealed_advice(number):
    def advice(sealed):
        return {"type": "advisor_redacted_result", "encrypted_content": sealed(b"Go on. " * 300)}

    return _exchange("Next.", *_server_call(number, "advisor", {}, advice), _text("Done."))


def sealed_search(number):
    def hits(sealed):
        for rank in range(10):
            words = random.Random(number * 10 + rank).choices(range(5000), k=450)
            hit = {"url": f"https://example.com/{number}/{rank}", "title": "A", "page_age": None}
            page = " ".join(f"w{word}{'.' * (word % 12 == 0)}" for word in words)
            blob = sealed(json.dumps({**hit, "content": page}).encode())
            yield {"type": "web_search_result", **hit, "encrypted_content": blob}

    searched = _server_call(number, "web_search", {"query": "q"}, lambda sealed: [*hits(sealed)])
    return _exchange("Look it up.", *searched, _text("Done."))


@dataclass(frozen=True)
class Shaped(Work):
    """The small request, after `count` earlier exchanges of one kind."""

    exchange: object = None
    count: int = 0

    def body(self, model):
        body = json.loads(super().body(model))
        body["messages"][:0] = (each for n in range(self.count) for each in self.exchange(n))
        if self.exchange is sealed_search:
            body["tools"].append({"type": "web_search_20250305", "name": "web_search"})
        return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()


ROUTES = {
    "relay": {},
    "translated": {"model": OPEN_MODEL, "stream": True},
    "advisor round": {"cue": CONSULT, "advisor": True},
}
SHAPES = {
    "4 MB transcript": (lambda tenths: {"size": 400_000 * tenths}, ROUTES),
    "2,000 messages": (lambda tenths: {"exchange": short_messages, "count": 100 * tenths}, ROUTES),
    "4 MB of Japanese": (lambda tenths: {"exchange": japanese, "count": 47 * tenths}, ROUTES),
    "4 MB of images": (lambda tenths: {"exchange": image, "count": tenths}, ROUTES),
    "25 rounds on 400 KB": (
        lambda tenths: {"size": 400_000, "cue": CONSULT * (24 * tenths // 10)},
        ["advisor round"],
    ),
    "100 sealed advices": (
        lambda tenths: {"exchange": sealed_advice, "count": 10 * tenths},
        ["advisor round"],
    ),
    "100 sealed search results": (
        lambda tenths: {"exchange": sealed_search, "count": tenths},
        ["advisor round"],
    ),
}


def growth(seconds):
    table = []
    with (
        Running(Mock()) as mock,
        Running(Keyed(), mock) as ours,
        Running(BareRelay(), mock) as bare,
    ):
        for title, (shape, routes) in SHAPES.items():
            floor = cpu_per_request(bare, Shaped(**shape(10) | {"cue": SHORT}), seconds)
            for route in routes:
                small, large = (
                    cpu_per_request(ours, Shaped(**ROUTES[route] | shape(tenths)), seconds)
                    for tenths in (1, 10)
                )
                table.append(
                    {
                        "Input": title,
                        "Route": route,
                        "CPU": duration(large),
                        "Times one bare relay": f"{large / floor:.1f}",
                        "Times a tenth of it": f"{large / small:.1f}",
                    }
                )
    print_table(table)


def streams(seconds):
    async def hold(running, count, size):
        work = Work(size, order("tag1", "stall", phase=3) + SHORT, stream=True)
        body, connector = work.body(EXECUTOR), aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(
            running.url, headers=work.headers, connector=connector
        ) as session:
            held = []
            for _ in range(count // 100):
                held += await asyncio.gather(
                    *(session.post("/v1/messages", data=body) for _ in range(100))
                )
            assert all(each.status == 200 and not each.content.is_eof() for each in held)
            return running.resident_bytes()

    table = []
    for secure, (count, size) in product((False, True), ((STREAMS, 50_000), (1000, 400_000))):
        sizes = {}
        for subject in (Keyed(), BareRelay()):
            with Running(Unruly(secure=secure)) as upstream, Running(subject, upstream) as running:
                sizes[subject.name] = uvloop.run(hold(running, count, size))
        row = {
            "Work": f"{count:,} open streams of {size // 1000} KB requests",
            "Upstream": "TLS" if secure else "plain",
            **{name: megabytes(resident) for name, resident in sizes.items()},
        }
        if count == STREAMS:
            row["Target"] = verdict("300 MB", sizes[Keyed.name] <= 300e6)
        table.append(row)
    print_table(table)


def _waits(url, work, pause, seconds):
    """How long each request takes, sent one after another."""

    async def repeat(session):
        body, took = work.body(work.model), []
        until = time.perf_counter() + seconds
        while (began := time.perf_counter()) < until:
            async with session.post("/v1/messages", data=body) as response:
                work.check(response.status, await response.read())
            took.append(time.perf_counter() - began)
            await asyncio.sleep(pause)
        return took

    async def connect():
        async with aiohttp.ClientSession(url, headers=work.headers) as session:
            return await repeat(session)

    return uvloop.run(connect())


def neighbours(seconds):
    def waits(running, beside):
        # In a process of its own, since sending a large body holds up a client too.
        with ProcessPoolExecutor(1) as pool:
            other = beside and pool.submit(_waits, running.url, beside, 0.05, 3 * seconds + 2)
            _waits(running.url, Work(), 0.002, 2)  # The price list loads, and the body is made.
            took = _waits(running.url, Work(), 0.002, 3 * seconds)
            assert not other or len(other.result()) > 1
        return median(took), quantiles(took, n=100)[-1]

    large = Work(4_000_000)
    cases = {
        "alone": None,
        "beside 4 MB relays": large,
        "beside 4 MB translations": replace(large, **ROUTES["translated"]),
        "beside 4 MB advisor rounds": replace(large, **ROUTES["advisor round"]),
        "beside 30 MB advisor rounds": replace(large, size=30_000_000, **ROUTES["advisor round"]),
    }
    table = []
    with (
        Running(Mock()) as mock,
        Running(Keyed(), mock) as ours,
        Running(BareRelay(), mock) as bare,
    ):
        for title, beside in cases.items():
            middle, worst = waits(ours, beside)
            _, floor = waits(bare, beside and Work(beside.size))
            table.append(
                {
                    "A 2 KB request": title,
                    "Median": duration(middle),
                    "99th percentile": duration(worst),
                    "Bare relay's": duration(floor),
                    "Ratio": f"{worst / floor:.1f}",
                }
            )
    print_table(table)


def workers(seconds):
    """On work that costs the gateway far more than it costs the client and the mock."""
    work = Shaped(exchange=short_messages, count=1000, model=OPEN_MODEL, stream=True)

    async def rate(running):
        body, until, done = work.body(work.model), time.perf_counter() + 2 * seconds, 0

        async def client():
            nonlocal done
            while time.perf_counter() < until:
                async with session.post("/v1/messages", data=body) as response:
                    work.check(response.status, await response.read())
                done += 1

        async with aiohttp.ClientSession(running.url, headers=work.headers) as session:
            await asyncio.gather(*(client() for _ in range(24)))
        return done / (time.perf_counter() - until + 2 * seconds)

    with Running(Mock()) as mock, Running(Keyed(), mock) as one, Running(Keyed(2), mock) as two:
        rates = interleaved(
            {each: lambda each=each: uvloop.run(rate(each)) for each in (one, two)}, 3
        )
    ratio = rates[two] / rates[one]
    print_table(
        [
            {
                "Requests a second": f"on {os.cpu_count()} cores, shared with the load",
                "One worker": f"{rates[one]:.0f}",
                "Two": f"{rates[two]:.0f}",
                "Ratio": f"{ratio:.2f}",
                "Target": verdict("at least 1.7", ratio >= 1.7),
            }
        ]
    )


def main():
    parts = {part.__name__: part for part in (growth, streams, neighbours, workers)}
    parser = argparse.ArgumentParser(prog="python -m bench.scale", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seconds", type=float, default=1.5, help="of load for each sample")
    options = parser.parse_args()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    for name in options.parts:
        parts[name](options.seconds)
        print()


if __name__ == "__main__":
    main()
