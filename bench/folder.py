"""The folder index over 100,000 passages, against SQLite's FTS5 with the same passages and terms.

The documents are made up: words of Zipf's distribution, a tenth of them in Japanese characters.
A query is six words from one document, common ones included, and must find that document.
Building is timed by the clock, and searching by the CPU.
"""

import argparse
import asyncio
import random
import sqlite3
import statistics
import tempfile
import time
from contextlib import aclosing
from itertools import accumulate
from pathlib import Path

from bench.rig.table import duration, print_table, verdict
from secondchair.config.file import parse
from secondchair.web import index
from secondchair.web.access import Web
from secondchair.web.indexing import refresh
from secondchair.web.providers.base import Query

TARGET = 0.010
QUERIES = 200
BASELINE_QUERIES = 40
VOCABULARY = 50_000


class Language:
    def __init__(self, letters, lengths, space, stop):
        self.space, self.stop = space, stop
        self.words = [
            "".join(random.choices(letters, k=random.randint(*lengths))) for _ in range(VOCABULARY)
        ]
        self.weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))

    def document(self):
        """Its text, and a query for it."""
        words = random.choices(self.words, cum_weights=self.weights, k=6000)
        lines = (self.space.join(words[at : at + 15]) for at in range(0, len(words), 15))
        query = self.space.join(words[3000:3006])
        return "".join(line.capitalize() + self.stop for line in lines), query


def write_documents(folder, wanted):
    english = Language("abcdefghijklmnopqrstuvwxyz", (3, 9), " ", ". ")
    japanese = Language([chr(0x4E00 + n) for n in range(2000)], (2, 3), "の", "。")
    passages, queries = [], {"English": [], "Japanese": []}
    while len(passages) < wanted:
        number = sum(map(len, queries.values()))
        name, language = ("Japanese", japanese) if number % 10 == 0 else ("English", english)
        text, query = language.document()
        (folder / f"{number}.txt").write_text(text, encoding="utf-8")
        queries[name].append((query, f"/{number}.txt"))
        passages += (text[start:end] for start, end in index.passage_spans(text))
    return passages, queries


def build_baseline(path, passages):
    database = sqlite3.connect(path)
    database.execute("create virtual table passages using fts5(terms, text unindexed)")
    with database:
        rows = ((index.searchable(text), text) for text in passages)
        database.executemany("insert into passages values (?, ?)", rows)
    return database


def ask_baseline(database, query):
    match = " OR ".join(f'"{term}"' for term in set(index.searchable(query).split()))
    sql = "select text from passages where passages match ? order by rank limit 10"
    return database.execute(sql, [match]).fetchall()


def row(figure, ours, baseline, target=None):
    return {
        "Figure": figure,
        "secondchair": duration(ours),
        "SQLite FTS5": duration(baseline),
        "Ratio": f"{ours / baseline:.3f}",
        "Target": verdict(f"under {duration(target)}", ours < target) if target else "",
    }


async def measure(root, config, passages, queries):
    began = time.perf_counter()
    await refresh(config)
    built = time.perf_counter()
    await refresh(config)
    refreshed = time.perf_counter()
    database = build_baseline(root / "baseline.db", passages)
    baseline = time.perf_counter() - refreshed
    table = [
        row(f"Build, {len(passages):,} passages", built - began, baseline),
        row("Refresh with no change, against that build", refreshed - built, baseline),
    ]
    async with aclosing(Web(config)) as web:
        for language, asked in queries.items():
            ours, theirs, found = [], [], 0
            for query, file in asked[:QUERIES]:
                began = time.process_time()
                hits = await web.search(Query(query), "zdr")
                ours.append(time.process_time() - began)
                found += any(hit.url.endswith(file) for hit in hits)
            for query, _ in asked[:BASELINE_QUERIES]:
                began = time.process_time()
                ask_baseline(database, query)
                theirs.append(time.process_time() - began)
            if found < 0.9 * len(ours):
                raise SystemExit(f"Only {found} of {len(ours)} {language} queries found their file")
            for name, cut in (("median", 9), ("95th percentile", 18)):
                pair = (statistics.quantiles(each, n=20)[cut] for each in (ours, theirs))
                table.append(row(f"{language} search, {name}", *pair, TARGET))
    database.close()
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, default=100_000)
    wanted = parser.parse_args().passages
    random.seed(1)
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        (root / "documents").mkdir()
        passages, queries = write_documents(root / "documents", wanted)
        search = {"provider": "folder", "path": str(root / "documents")}
        config = parse({"state_dir": str(root / "state"), "search": search})
        print_table(asyncio.run(measure(root, config, passages, queries)))


if __name__ == "__main__":
    main()
