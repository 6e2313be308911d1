"""The gateway's CPU per request, first token, start and memory, beside a bare relay and peers."""

import argparse
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import median

from bench.rig.measure import CLIENTS, cpu_per_request, first_token, interleaved
from bench.rig.process import Running, leave_the_network
from bench.rig.subjects import BareRelay, KeyedSecondchair, LiteLLM, Mock, Portkey
from bench.rig.table import duration, megabytes, print_table, verdict
from bench.rig.work import CONSULT, EXECUTOR, GAP, LONG, OPEN_MODEL, PACED, PAUSE, SHORT, SLOW, Work

OURS, FLOOR, PEERS = KeyedSecondchair(), BareRelay(), [LiteLLM(), Portkey()]


@dataclass(frozen=True)
class Row:
    title: str
    work: Work | None = None
    over_relay: float | None = None
    """The target: at most this many times as much."""
    under: dict[str, float] = field(default_factory=dict)
    """The targets: at least this many times less than each peer."""


LARGE = 400_000
STREAM = Work(cue=LONG, stream=True)
TRANSLATED = replace(STREAM, model=OPEN_MODEL)
ADVISED = Work(cue=CONSULT, advisor=True)
CPU_ROWS = {
    "relay": Row("Relay, 2 KB", Work(), 2, {"LiteLLM": 30, "Portkey": 4}),
    "relay-large": Row("Relay, 400 KB", Work(LARGE), 1.6, {"LiteLLM": 25, "Portkey": 4}),
    "stream": Row("Relay, 500-event stream", STREAM, 1.5, {"LiteLLM": 30}),
    "translated": Row("The same, from OpenAI", TRANSLATED, 4, {"LiteLLM": 100}),
    "paced": Row("Relay, an event at a time", replace(STREAM, cue=PACED)),
    "paced-translated": Row("The same, from OpenAI", replace(TRANSLATED, cue=PACED)),
    "advisor": Row("Advisor round, 2 KB", ADVISED, 6, {"LiteLLM": 20}),
    "advisor-large": Row("Advisor round, 400 KB", replace(ADVISED, size=LARGE), 6, {"LiteLLM": 10}),
}
FIRST_TOKEN = Row("Added to first token, tools on", Work(cue=SLOW, stream=True, advisor=True))
FIRST_TOKEN_TARGET = 0.005
START, MEMORY = Row("Start", under={"LiteLLM": 10}), Row("Idle memory", under={"LiteLLM": 4})
ROWS = [*CPU_ROWS, "first-token", "start"]


def relayed(work):
    """What the bare relay is asked instead: one plain call of the same size."""
    cue = SHORT if work.cue == CONSULT else work.cue
    return replace(work, cue=cue, model=EXECUTOR, advisor=False)


def report(row, figures, unit=duration):
    ours, floor = figures[OURS], figures[FLOOR]
    cells = {"Work": row.title, OURS.name: unit(ours), FLOOR.name: unit(floor)}
    if row is FIRST_TOKEN:
        target = f"under {duration(FIRST_TOKEN_TARGET)}"
        cells["Target"] = verdict(target, ours < FIRST_TOKEN_TARGET)
    else:
        cells["Ratio"] = f"{ours / floor:.2f}"
    if row.over_relay:
        cells["Target"] = verdict(f"at most {row.over_relay}", ours / floor <= row.over_relay)
    for peer in (peer for peer in PEERS if peer in figures):
        cells[peer.name] = unit(figures[peer])
        cells[f"{peer.name} / ours"] = f"{figures[peer] / ours:.1f}"
        if target := row.under.get(peer.name):
            met = figures[peer] / ours >= target
            cells[f"{peer.name} target"] = verdict(f"at least {target}", met)
    return cells


def under_load(name, running, mock, options):
    row = CPU_ROWS.get(name, FIRST_TOKEN)
    measure = first_token if row is FIRST_TOKEN else cpu_per_request
    probes = {
        subject: partial(
            measure, process, relayed(row.work) if subject is FLOOR else row.work, options.seconds
        )
        for subject, process in running.items()
        if subject.serves(row.work)
    }
    if row is FIRST_TOKEN:
        probes[None] = partial(first_token, mock, row.work, options.seconds)
    figures = interleaved(probes, options.repeats)
    direct = figures.pop(None, 0)
    return report(row, {subject: figure - direct for subject, figure in figures.items()})


def at_rest(subjects, mock, repeats):
    sizes = {subject: [] for subject in subjects}

    def start(subject):
        with Running(subject, mock) as process:
            time.sleep(1)
            sizes[subject].append(process.resident_bytes())
            return process.start_seconds

    starts = interleaved({subject: partial(start, subject) for subject in subjects}, repeats)
    memory = {subject: median(samples) for subject, samples in sizes.items()}
    return [report(START, starts), report(MEMORY, memory, megabytes)]


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.gateway", description=__doc__)
    parser.add_argument(
        "--rows", nargs="+", choices=ROWS, default=ROWS, metavar="ROW", help=str(ROWS)
    )
    parser.add_argument("--no-peers", action="store_true", help="only ours and the bare relay")
    parser.add_argument("--tls", action="store_true", help="CPU with a TLS upstream, and no peers")
    parser.add_argument("--seconds", type=float, default=1.5, help="of load for each sample")
    parser.add_argument("--repeats", type=int, default=5, help="samples; the median is shown")
    options = parser.parse_args()
    if options.tls:
        options.no_peers, options.rows = True, [row for row in options.rows if row in CPU_ROWS]

    subjects = [OURS, FLOOR, *([] if options.no_peers else PEERS)]
    if not options.no_peers:
        for peer in PEERS:
            peer.install()
        leave_the_network()

    table = []
    with Running(Mock(secure=options.tls)) as mock:
        if loaded := [name for name in options.rows if name != "start"]:
            with ExitStack() as stack:
                running = {each: stack.enter_context(Running(each, mock)) for each in subjects}
                for name in loaded:
                    print(f"Measuring {name}", file=sys.stderr)
                    table.append(under_load(name, running, mock, options))
        if "start" in options.rows:
            table += at_rest(subjects, mock, options.repeats)
    print_table(table)
    print(
        f"\nCPU is per request, for the whole process tree, with {CLIENTS} requests in flight."
        "\nsecondchair checks key, budget, rate and policy, and writes its ledger and log."
        "\nThe mock sends a stream in one burst, an HTTP chunk to an event,"
        f" or else an event every {duration(GAP)}."
        "\nFor the first token it pauses"
        f" {duration(PAUSE)} after that token.\nFor the translated and advisor rows, the bare"
        " relay makes one untranslated call of the same size."
    )


if __name__ == "__main__":
    main()
