"""`secondchair usage` and the console over a large ledger, on SQLite and PostgreSQL."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from bench.rig.measure import interleaved
from bench.rig.process import Running
from bench.rig.subjects import Secondchair
from bench.rig.table import duration, print_table, verdict
from secondchair.config import parse
from secondchair.engine.keyring import KEYS_VARIABLE, new_key, written
from secondchair.store.entry import enter
from secondchair.store.ledger import Ledger, opened
from secondchair.store.totals import DAY
from secondchair.wire.record import new_request_id
from tests.operations.postgres import Postgres, find_programs
from tests.operations.records import MODELS, PRICES, traffic

DAYS, KEYS, BATCH = 90, 50, 2000
TARGET = 1


class Filled(Secondchair):
    def __init__(self, file):
        self.file = file

    def config(self, upstream):
        return self.file.read_text()

    def environment(self):
        return {**super().environment(), KEYS_VARIABLE: written(new_key())}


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


def reports(options, folder, storage):
    """`storage` gives the settings that choose a new, empty database."""
    figures = {}
    for records in (BATCH, options.records):
        settings = {"state_dir": str(folder / str(records)), **storage()}
        file = folder / f"{records}.toml"
        file.write_text("\n".join(f"{name} = '{value}'" for name, value in settings.items()))
        fill(parse(settings), records)
        command = [sys.executable, "-m", "secondchair", "usage", "--config", file, "--by"]
        with Running(Filled(file)) as gateway:
            actions = {
                f"usage --by {by}": partial(subprocess.check_output, [*command, by])
                for by in ("day", "key", "model", "pair")
            }
            for page in ("", "?days=90", "/requests?show=failed", "/retention", "/pairs"):
                actions[f"/console{page}"] = partial(gateway.get, f"/console{page}")
            probes = {title: partial(timed, action) for title, action in actions.items()}
            figures[records] = interleaved(probes, options.repeats)
    return [
        {
            "Report": title,
            f"{options.records:,} records": duration(large),
            f"{BATCH:,} records": duration(figures[BATCH][title]),
            "Ratio": f"{large / figures[BATCH][title]:.1f}",
            "Target": verdict(f"under {TARGET} s", large < TARGET),
        }
        for title, large in figures[options.records].items()
    ]


@contextmanager
def sqlite():
    yield dict


@contextmanager
def postgresql():
    server = Postgres(find_programs() or sys.exit("Install PostgreSQL, or use --only SQLite."))
    server.start()
    try:
        yield lambda: {"database_url": server.new_database()}
    finally:
        server.remove()


def main():
    databases = {"SQLite": sqlite, "PostgreSQL": postgresql}
    parser = argparse.ArgumentParser(prog="python -m bench.ledger", description=__doc__)
    parser.add_argument("--only", choices=databases)
    parser.add_argument("--records", type=int, default=400_000)
    parser.add_argument("--repeats", type=int, default=3, help="samples; the median is shown")
    options = parser.parse_args()
    table = []
    for name in [options.only] if options.only else databases:
        with tempfile.TemporaryDirectory(prefix="bench-") as folder, databases[name]() as storage:
            table += [{"Database": name, **row} for row in reports(options, Path(folder), storage)]
    print_table(table)
    print(f"\n{KEYS} keys over {DAYS} days. The command's times include its start.")


if __name__ == "__main__":
    main()
