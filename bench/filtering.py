"""What filtering costs beside a direct search, and how fast and how well `passages` selects."""

import argparse
import asyncio
import json
import random
import re
import time
from contextlib import closing
from functools import partial
from itertools import accumulate
from pathlib import Path

import aiohttp
import psutil
import uvloop

from bench.rig.measure import SETTLE, interleaved
from bench.rig.process import Running
from bench.rig.subjects import Secondchair
from bench.rig.table import duration, megabytes, print_table, verdict
from bench.rig.work import EXECUTOR, Work
from secondchair.config import Config
from secondchair.sandbox.pool import Pool
from secondchair.sandbox.session import Sandbox
from secondchair.tools.code_execution.tool import library
from secondchair.web.passages import passages
from tests.harness import (
    UPSTREAM_KEY,
    UPSTREAM_KEY_ENV,
    FakeAnthropic,
    FakeModel,
    Gate,
    Reply,
    call,
)
from tests.sandbox.qa import documents, share_kept
from tests.web.fakes import FakeTavily, Found, search_tool

TURNS, AT_ONCE, MEGABYTE = 100, 200, 1_000_000
NEEDLES = {
    "English": (
        "What is the height of the old tower?",
        "The old tower has a height of 330 metres.",
    ),
    "Japanese": ("古い電波塔の高さは何メートルですか。", "古い電波塔の高さは333メートルである。"),
}
QUESTION, ANSWER = NEEDLES["English"]
PROGRAM = f"""
import json
for hit in json.loads(await web_search({{"query": {QUESTION!r}}}))[:5]:
    print(hit["url"], hit["title"])
    print(*passages(hit["content"], {QUESTION!r}, 600), sep="\\n")
"""
SLICING = f"""
import json
for hit in json.loads(await web_search({{"query": {QUESTION!r}}}))[:5]:
    at = hit["content"].find("tower")
    print(hit["url"], hit["title"], hit["content"][at - 300 : at + 300], sep="\\n")
"""


def prose(language, size):
    """About `size` bytes of made-up words at natural frequencies, around the answer."""
    chance = random.Random(size)
    if language == "English":
        common, letters, gap, stop = "the of and is a in to what", "eeettaaoinshrdlucmw", " ", ". "
    else:
        common, gap, stop = "の は に を た が です か い", "", "。"
        letters = "高電古何波メートルさ" + "".join(map(chr, range(0x5100, 0x5160)))
    longest = 10 if gap else 3
    rare = ("".join(chance.choices(letters, k=chance.randint(2, longest))) for _ in range(5000))
    words = [*common.split(), *rare]
    weights = list(accumulate(1 / rank for rank in range(2, len(words) + 2)))
    sentences = []
    while size > 0:
        chosen = chance.choices(words, cum_weights=weights, k=chance.randint(10, 35))
        sentences.append(gap.join(chosen).capitalize() + stop)
        size -= len(sentences[-1].encode())
    sentences.insert(len(sentences) // 2, NEEDLES[language][1] + gap)
    return "".join(sentences)


class Searching(Secondchair):
    def __init__(self, provider):
        self.provider = provider

    def config(self, upstream):
        settings = (
            f"{key} = {json.dumps(value)}" for key, value in self.provider.settings().items()
        )
        table = "\n".join(["[search]", *settings])
        return super().config(upstream).replace("tools.advisor", "tools.web_search") + table

    def environment(self):
        return {**super().environment(), UPSTREAM_KEY_ENV: UPSTREAM_KEY}


class Turns:
    """Each is a model call, a search with ten results of 5 KB, and a second model call."""

    def __init__(self, model, upstream, provider):
        self.model, self.start = model, partial(Running, Searching(provider), upstream)
        self.gate, self.program = None, PROGRAM
        pages = [prose("English", 5000 + number) for number in range(10)]
        provider.results = [
            Found(f"https://example.com/{number}", "A page", "", page)
            for number, page in enumerate(pages)
        ]
        model.respond(EXECUTOR, self._reply)

    def _reply(self, seen):
        if len(seen.body["messages"]) > 1:
            return Reply("Found." if ANSWER in seen.prompt else "Lost.", fault=self.gate)
        if seen.tool_names == ["code_execution"]:
            return Reply(call("code_execution", {"code": self.program}))
        return Reply(call("web_search", {"query": QUESTION}))

    @staticmethod
    async def _ask(session, version):
        body = {"model": EXECUTOR, "max_tokens": 99, "tools": [search_tool(version)]}
        body["messages"] = [{"role": "user", "content": QUESTION}]
        async with session.post("/v1/messages", json=body) as response:
            if b"Found." not in (reply := await response.read()):
                raise SystemExit(f"A wrong reply: {response.status} {reply[:600]!r}")

    @staticmethod
    def _session(gateway):
        connector = aiohttp.TCPConnector(limit=0)
        return aiohttp.ClientSession(gateway.url, headers=Work().headers, connector=connector)

    async def cpu(self, gateway, version, program=PROGRAM):
        self.program = program
        async with self._session(gateway) as session:
            readings = []
            for count in (5, TURNS):
                for _ in range(count):
                    await self._ask(session, version)
                await asyncio.sleep(SETTLE)
                readings.append(gateway.cpu_seconds())
        return (readings[1] - readings[0]) / TURNS

    async def memory(self, gateway, version):
        """With every turn held in its second model call, where it still has its sandbox."""
        self.gate, expected = Gate(at="headers"), len(self.model.requests) + 2 * AT_ONCE
        async with self._session(gateway) as session:
            turns = asyncio.gather(*(self._ask(session, version) for _ in range(AT_ONCE)))
            while len(self.model.requests) < expected and not turns.done():  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            tree = [gateway.process, *gateway.process.children(recursive=True)]
            # Resident sizes would count the interpreter's one program file 200 times.
            size = sum(each.memory_full_info().pss for each in tree)
            self.gate.open()
            await turns
        self.gate = None
        return size


def row(work, figure, baseline, against, unit, limit=None):
    return {
        "Work": work,
        "Figure": unit(figure),
        "Baseline": f"{unit(baseline)} ({against})",
        "Ratio": f"{figure / baseline:.2f}",
        "Target": verdict(f"under {unit(limit)}", figure < limit) if limit else "",
    }


def turn_rows(repeats):
    model, versions = FakeModel(), ("20260318", "20250305")
    with closing(FakeAnthropic(model)) as upstream, closing(FakeTavily()) as provider:
        turns = Turns(model, upstream, provider)
        with turns.start() as gateway:
            probes = {v: lambda v=v: uvloop.run(turns.cpu(gateway, v)) for v in versions}
            probes = {
                "slicing": lambda: uvloop.run(turns.cpu(gateway, versions[0], SLICING)),
                **probes,
            }
            sliced, filtered, direct = interleaved(probes, repeats).values()
        sizes = []
        for version in versions:
            with turns.start() as gateway:
                sizes.append(uvloop.run(turns.memory(gateway, version)))
    added = filtered - direct
    return [
        row("CPU of a whole filtered turn", filtered, direct, "direct turn", duration),
        row("CPU that filtering adds to it", added, direct, "direct turn", duration, 0.01),
        row(
            "The same, if the code only slices",
            sliced - direct,
            direct,
            "direct turn",
            duration,
            0.01,
        ),
        row(f"Memory, {AT_ONCE} filtered turns at once", *sizes, "direct turns", megabytes, 1e9),
    ]


def timed(function, *arguments):
    began = time.process_time()
    function(*arguments)
    return time.process_time() - began


async def in_sandbox(text, question, answer):
    async def page():
        return text

    pool = Pool(Config())
    sandbox = Sandbox(pool, library())
    await sandbox.run("passages, text = passages, await page()", {"page": page})
    processes = psutil.Process().children()
    began = sum(sum(each.cpu_times()[:2]) for each in processes)
    # Five times, since the system counts CPU in steps of 10 ms.
    outcome = await sandbox.run(f"for _ in range(5): print(passages(text, {question!r}))")
    seconds = (sum(sum(each.cpu_times()[:2]) for each in processes) - began) / 5
    await sandbox.aclose()
    await pool.aclose()
    if answer not in outcome.stdout:
        raise SystemExit(f"passages lost the answer: {outcome}")
    return seconds


def speed_rows(language, repeats):
    text, (question, answer) = prose(language, MEGABYTE), NEEDLES[language]
    probes = {
        "": partial(timed, passages, text, question),
        ", in the sandbox": lambda: uvloop.run(in_sandbox(text, question, answer)),
        None: partial(timed, re.findall, r"\w+", text),
    }
    figures = interleaved(probes, repeats)
    floor = figures.pop(None)
    return [
        row(f"passages, 1 MB of {language}{where}", took, floor, "listing its words", duration, 0.1)
        for where, took in figures.items()
    ]


def quality_row(path):
    articles = list(documents(path))
    kept = share_kept(articles, passages)
    opening = share_kept(articles, lambda text, _, max_chars: [text[:max_chars]])
    return {
        "Work": f"Answers kept in a quarter of {path.name}",
        "Figure": f"{kept:.1%}",
        "Baseline": f"{opening:.1%} (the first quarter)",
        "Ratio": f"{kept / opening:.2f}",
        "Target": verdict("at least 95%", kept >= 0.95),
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.filtering", description=__doc__)
    parser.add_argument("sets", nargs="*", type=Path, help="question sets in SQuAD's format")
    parser.add_argument("--repeats", type=int, default=3, help="samples; the median is shown")
    options = parser.parse_args()
    table = turn_rows(options.repeats)
    for language in NEEDLES:
        table += speed_rows(language, options.repeats)
    print_table([*table, *map(quality_row, options.sets)])
    print(
        "\nCPU and memory (proportional set size) are for the gateway with its sandboxes."
        "\nA turn searches once, gets ten results of 5 KB, and calls passages on five of them."
    )
    if options.sets:
        print("Such questions share words with their passages, which flatters keyword ranking.")


if __name__ == "__main__":
    main()
