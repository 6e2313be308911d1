"""The cost of a key with limits and of the ledger, and reports over a million records."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from bench.gateway import CPU_ROWS, FLOOR, relayed
from bench.rig.measure import cpu_per_request, interleaved
from bench.rig.process import Running
from bench.rig.subjects import Mock, Secondchair
from bench.rig.table import duration, print_table, verdict
from bench.rig.work import OPEN_MODEL
from secondchair.config import parse
from secondchair.store.entry import enter
from secondchair.store.ledger import Ledger, opened
from secondchair.store.prices import NANO
from secondchair.store.totals import DAY
from secondchair.wire.record import new_request_id
from tests.operations.records import MODELS, PRICES, add_key, traffic

DAYS, KEYS, BATCH = 90, 50, 2000
TARGET = 1


class Keyed(Secondchair):
    """Every check that a key can ask for, with limits too high to reach."""

    name = "with a key"

    def command(self, port, upstream, folder):
        self.key = add_key(
            {"state_dir": str(folder / "state")},
            "bench",
            models=("*",),
            budget=10**8 * NANO,
            rates={"*": "100000000/hour"},
        )
        return super().command(port, upstream, folder)

    def config(self, upstream):
        return f'{super().config(upstream)}\n[prices."{OPEN_MODEL}"]\ninput = 1\noutput = 1'

    def request(self, work):
        headers, body = super().request(work)
        return {**headers, "Authorization": f"Bearer {self.key}"}, body


class Filled(Secondchair):
    def __init__(self, file):
        self.file = file

    def config(self, upstream):
        return self.file.read_text()


def with_a_key(options):
    keyed, table = Keyed(), []
    with Running(Mock()) as mock, ExitStack() as stack:
        running = {each: stack.enter_context(Running(each, mock)) for each in (keyed, FLOOR)}
        for row in CPU_ROWS.values():
            works = {keyed: row.work, FLOOR: relayed(row.work)}
            probes = {
                each: partial(cpu_per_request, running[each], works[each], options.seconds)
                for each in running
            }
            ours, floor = interleaved(probes, options.repeats).values()
            table.append(
                {
                    "CPU per request": row.title,
                    keyed.name: duration(ours),
                    FLOOR.name: duration(floor),
                    "Ratio": f"{ours / floor:.2f}",
                    "Target": verdict(f"at most {row.over_relay}", ours / floor <= row.over_relay),
                }
            )
    print_table(table)


def fill(config, records):
    """One batch of varied traffic, written again and again under new ids and times."""
    keys = [f"key-{number}" for number in range(KEYS)]
    batch, now = [enter(each, PRICES) for each in traffic(BATCH, 0, keys)], time.time()
    with opened(config) as database:
        ledger = Ledger(database, MODELS)
        for start in range(0, records, BATCH):
            times = (now - DAYS * DAY * (1 - n / records) for n in range(start, start + BATCH))
            entries = zip(batch, times, strict=True)
            ledger.write([replace(entry, id=new_request_id(), at=at) for entry, at in entries])


def timed(action):
    began = time.perf_counter()
    if not action():
        raise SystemExit(f"{action} gave no report")
    return time.perf_counter() - began


def reports(options, folder):
    ledgers = {"small": BATCH, "large": options.records}
    figures = {}
    for name, records in ledgers.items():
        file = folder / f"{name}.toml"
        file.write_text(f"state_dir = '{folder / name}'")
        fill(parse({"state_dir": str(folder / name)}), records)
        command = [sys.executable, "-m", "secondchair", "usage", "--config", file, "--by"]
        with Running(Filled(file)) as gateway:
            actions = {
                f"usage --by {by}": partial(subprocess.check_output, [*command, by])
                for by in ("day", "key", "model", "pair")
            }
            for page in ("", "?days=90", "/requests?show=failed", "/retention", "/pairs"):
                actions[f"/console{page}"] = partial(gateway.get, f"/console{page}")
            probes = {title: partial(timed, action) for title, action in actions.items()}
            figures[name] = interleaved(probes, options.repeats)
    print_table(
        [
            {
                "Report": title,
                f"{options.records:,} records": duration(large),
                f"{BATCH:,} records": duration(figures["small"][title]),
                "Ratio": f"{large / figures['small'][title]:.1f}",
                "Target": verdict(f"under {TARGET} s", large < TARGET),
            }
            for title, large in figures["large"].items()
        ]
    )
    print(f"\nSQLite, with {KEYS} keys over {DAYS} days. The command's times include its start.")


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.ledger", description=__doc__)
    parser.add_argument("--only", choices=["key", "reports"])
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, default=1.5, help="of load for each sample")
    parser.add_argument("--repeats", type=int, default=3, help="samples; the median is shown")
    options = parser.parse_args()
    if options.only != "reports":
        with_a_key(options)
        print()
    if options.only != "key":
        with tempfile.TemporaryDirectory(prefix="bench-") as folder:
            reports(options, Path(folder))


if __name__ == "__main__":
    main()
