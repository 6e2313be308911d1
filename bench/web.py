"""Search, fetch and filtering on a usual input and on one ten times its size."""

import argparse
import http.client
import multiprocessing
import random
import re
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from bench.filtering import NEEDLES, prose
from bench.rig.table import duration, megabytes, print_table, verdict
from tests.harness import EXECUTOR, FakeAnthropic, FakeModel, Gateway, Reply, call, user
from tests.web.fakes import FakeSite, FakeTavily, Found, fetch_tool, pdf, search_tool

QUESTION, ANSWER = NEEDLES["English"]
MOST_GROWTH = 12
LONGEST_WAIT = 0.05


class Scenes:
    """Each method sets the fakes up for `size` 1 or 10, and returns a turn.

    A turn is the tools, the user's words, the model's replies, and a text that the response holds.
    """

    def __init__(self, site, provider):
        self.site, self.provider = site, provider

    def _fetch(self, url, answer):
        tool = fetch_tool(citations={"enabled": True})
        return [tool], url, [Reply(call("web_fetch", {"url": url})), answer], "char_location"

    def _results(self, language, count, size):
        self.provider.results = [
            Found(f"https://example.com/{n}", "A page", "", prose(language, size + n))
            for n in range(count)
        ]

    def _page(self, language, size):
        text, stop = prose(language, size // 10) * 10, ". " if language == "English" else "。"
        link = '<a href="/next">more</a>'
        body = "".join(f"<p>{each}{stop}{link}</p>" for each in text.split(stop))
        return self.site.page("/page", f"<p>{NEEDLES[language][1]}</p>{body}")

    def html(self, size):
        """Fetch 0.5 MB of HTML"""
        return self._fetch(self._page("English", 400_000 * size), ANSWER)

    def japanese(self, size):
        """Fetch 0.5 MB of Japanese HTML"""
        return self._fetch(self._page("Japanese", 400_000 * size), NEEDLES["Japanese"][1])

    def document(self, size):
        """Fetch a PDF of 10 pages, 1 MB"""
        data = pdf(*[ANSWER] * 10 * size) + b"%" * 1_000_000 * size
        tools, url, replies, _ = self._fetch(self.site.page("/a", data, "application/pdf"), "Read.")
        return tools, url, replies, "base64"

    def results(self, size, language="English"):
        """Search, 20 results of 10 KB"""
        question, answer = NEEDLES[language]
        self._results(language, 20, 9_900 * size)
        replies = [Reply(call("web_search", {"query": question})), answer]
        return [search_tool()], question, replies, "web_search_result_location"

    def japanese_results(self, size):
        """The same in Japanese"""
        return self.results(size, "Japanese")

    def citations(self, size):
        """Cite 30 sentences from 0.4 MB"""
        text = prose("English", 390_000)
        sentences = random.Random(1).sample(text.split(". "), 30 * size)
        return self._fetch(self.site.page("/cited", text, "text/plain"), ". ".join(sentences))

    def rounds(self, size):
        """5 searches and fetches, 2 to a round"""
        self._results("English", 10, 5_000)
        text = prose("English", 40_000)
        urls = [self.site.page(f"/{n}", text, "text/plain") for n in range(5 * size // 2)]
        calls = [call("web_fetch", {"url": url}) for url in urls]
        calls += [call("web_search", {"query": QUESTION})] * (5 * size - len(urls))
        replies = [Reply(ANSWER, *calls[at : at + 2]) for at in range(0, len(calls), 2)]
        return [search_tool(), fetch_tool()], " ".join(urls), [*replies, ANSWER], "_location"

    def filtered_page(self, size):
        """Filter 0.2 MB of Japanese HTML"""
        question, answer = NEEDLES["Japanese"]
        url = self._page("Japanese", 150_000 * size)
        code = (
            f"import json\npage = json.loads(await web_fetch({{'url': {url!r}}}))\n"
            f"print(*passages(page['content']['source']['data'], {question!r}), sep='\\n')"
        )
        tool = fetch_tool("20260318", citations={"enabled": True})
        return [tool], url, [Reply(call("code_execution", {"code": code})), answer], "char_location"

    def filtered_searches(self, size):
        """Filter 1 search, 10 results of 100 KB"""
        self._results("English", 10, 99_000)
        code = (
            f"import json\nfor _ in range({size}):\n"
            f"    for hit in json.loads(await web_search({{'query': {QUESTION!r}}})):\n"
            "        at = hit['content'].find('The old tower')\n"
            "        print(hit['url'], hit['content'][at : at + 300], sep='\\n')"
        )
        replies = [Reply(call("code_execution", {"code": code})), ANSWER]
        return [search_tool("20260318")], QUESTION, replies, "web_search_result_location"

    def domains(self, size):
        """Search with 100 allowed domains"""
        self._results("English", 10, 1_000)
        allowed = [f"site{n}.example.org" for n in range(100 * size - 1)] + ["example.com"]
        replies = [Reply(call("web_search", {"query": QUESTION})), ANSWER]
        return [search_tool(allowed_domains=allowed)], QUESTION, replies, "_location"


SCENES = [name for name in vars(Scenes) if not name.startswith("_")]


def _ping(url, pipe):
    connection, waits = http.client.HTTPConnection(urlsplit(url).netloc), []
    while not pipe.poll(0.002):
        began = time.perf_counter()
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        waits.append(time.perf_counter() - began)
        if len(waits) == 1:
            pipe.send("ready")
    pipe.send(max(waits))


@contextmanager
def longest_wait(gateway, waits):
    """Timed in another process, since the fakes keep this one busy."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    context.Process(target=_ping, args=(gateway.url, theirs), daemon=True).start()
    ours.recv()
    yield
    ours.send("stop")
    waits.append(ours.recv())


def cpu_seconds(process):
    time.sleep(0.2)  # for the last sandbox to end
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children()))


def peak_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


def ask(gateway, model, turn):
    """Once plain and once streamed."""
    tools, words, replies, expected = turn
    for stream in (False, True):
        model.reset()
        model.queue(EXECUTOR, *replies)
        body = {"model": EXECUTOR, "max_tokens": 99, "messages": [user(words)], "tools": tools}
        reply = gateway.http.post("/v1/messages", json={**body, "stream": stream})
        if expected not in reply.text or "error_code" in reply.text:
            raise SystemExit(f"A wrong reply: {reply.status_code} {reply.text[-600:]}")


def measure(gateway, model, scene, seconds):
    process, cpu, peaks, waits = psutil.Process(gateway.pid), [], [], []
    for size in (1, 10):
        turn = scene(size)
        if size == 1:
            ask(gateway, model, turn)  # loads what is loaded on first use
        before, turns = cpu_seconds(process), 0
        until = time.perf_counter() + seconds
        while time.perf_counter() < until:
            ask(gateway, model, turn)
            turns += 2
        cpu.append((cpu_seconds(process) - before) / turns)
        peaks.append(peak_bytes(process))
    with longest_wait(gateway, waits):
        ask(gateway, model, turn)
    growth = cpu[1] / cpu[0]
    return {
        "Work": scene.__doc__,
        "CPU": duration(cpu[0]),
        "At ten times": duration(cpu[1]),
        "Ratio": f"{growth:.1f}",
        "Peak memory": ", ".join(map(megabytes, peaks)),
        "Longest wait": duration(waits[0]),
        "Target": verdict(
            f"{MOST_GROWTH} times, {duration(LONGEST_WAIT)}",
            growth <= MOST_GROWTH and waits[0] <= LONGEST_WAIT,
        ),
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.web", description=__doc__)
    parser.add_argument("--only", action="append", choices=SCENES)
    parser.add_argument("--seconds", type=float, default=0.6, help="for each figure")
    options = parser.parse_args()
    model, table = FakeModel(), []
    with ExitStack() as stack:
        upstream, site, provider = (
            stack.enter_context(closing(fake))
            for fake in (FakeAnthropic(model), FakeSite(), FakeTavily())
        )
        config = {
            "upstreams": {"fake": upstream.settings()},
            "tools": {"web_search": "local", "web_fetch": "local", "max_rounds": 26},
            "search": provider.settings(max_results=20),
            "fetch": site.settings(),
        }
        for name in options.only or SCENES:
            with Gateway(config) as gateway:
                scene = getattr(Scenes(site, provider), name)
                table.append(measure(gateway, model, scene, options.seconds))
    print_table(table)
    print(
        "\nCPU is for one turn, half of them streamed, with the parsers and sandboxes."
        "\nMemory is the gateway's own. The wait is that of /healthz beside the larger turn."
    )


if __name__ == "__main__":
    main()
