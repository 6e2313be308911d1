"""The geometry of the console's drawings, in percent, and its ways of writing numbers."""

import math
import time
from datetime import date
from typing import NamedTuple

from secondchair.catalog import Catalog
from secondchair.store.entry import Entry, Iteration
from secondchair.store.prices import NANO
from secondchair.store.reports import Usage
from secondchair.wire.record import ToolRun

FEWEST_BARS = 7
GRID_LINES = 4


class Bar(NamedTuple):
    label: str
    usage: Usage
    parts: list[tuple[str, float, float]]
    """A role, with the top and the height of its part."""


class Chart(NamedTuple):
    bars: list[Bar]
    ticks: list[str]
    """From the top down."""
    every: int
    """How many bars share a label."""


def spend_chart(days: list[str], by_day: dict[str, Usage]) -> Chart:
    """Days before the first request are left out, so that a new gateway's bars are not slivers."""
    first = min(by_day, default=days[-1])
    days = [day for day in days[:-FEWEST_BARS] if day >= first] + days[-FEWEST_BARS:]
    step = _round_step(max((usage.cost for usage in by_day.values()), default=0) / GRID_LINES)
    bars = []
    for day in days:
        usage, top, parts = by_day.get(day, Usage()), 100.0, []
        for role in ("executor", "advisor", "search"):
            height = 100 * getattr(usage, f"{role}_cost") / (step * GRID_LINES)
            parts.append((role, round(top := top - height, 2), round(height, 2)))
        when = date.fromisoformat(day)
        bars.append(Bar(f"{when:%b} {when.day}", usage, parts))
    places = next(each for each in (0, 2, 3, 4, 5) if step * 10**each % NANO == 0)
    ticks = [f"${step * line / NANO:,.{places}f}" for line in range(GRID_LINES, -1, -1)]
    return Chart(bars, ticks, math.ceil(len(days) / 8))


def _round_step(least: float) -> int:
    least = max(least, NANO / 10_000)
    power = 10 ** math.floor(math.log10(least))
    return next(
        int(power * each) for each in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if power * each >= least
    )


class Step(NamedTuple):
    title: str
    role: str
    left: float
    width: float
    of: Iteration | ToolRun


def timeline(entry: Entry) -> list[Step]:
    # A local search is billed as an iteration, but its run already stands for it here.
    billed = [each for each in entry.iterations if each.upstream]
    # And the advisor's own call stands for a consultation that went well.
    runs = [run for run in entry.runs if (run.tool, run.outcome) != ("advisor", "ok")]
    happenings: list[Iteration | ToolRun] = [*runs, *billed]
    whole = max(entry.seconds, 1e-6, *(each.ended for each in happenings))
    steps, rounds = [], 0
    for each in sorted(happenings, key=lambda each: each.started):
        if isinstance(each, ToolRun):
            title, role = each.tool, "tool"
        elif each.native == "compaction":
            title, role = "Compaction", each.role
        elif each.role == "executor":
            title, role = f"Round {(rounds := rounds + 1)}", each.role
        else:
            title, role = "Consultation" if each.role == "advisor" else "Searches", each.role
        width = max(100 * ((each.ended or whole) - each.started) / whole, 0.6)
        steps.append(Step(title, role, min(100 * each.started / whole, 100 - width), width, each))
    return steps


class Matrix:
    """The models that the catalog can pair, lowest rank first."""

    def __init__(self, catalog: Catalog) -> None:
        ranked = [
            m for m in catalog.models.values() if m.rank is not None and m.status != "retired"
        ]
        ranked.sort(key=lambda model: model.rank or 0)
        self.executors = [model for model in ranked if model.takes_advisor]
        self.advisors = [model for model in ranked if model.advises]


def compact(count: int) -> str:
    for size, letter in ((10**9, "B"), (10**6, "M"), (10**3, "K")):
        if abs(count) >= size * 0.9995:
            return f"{float(f'{count / size:.3g}'):,g}{letter}"
    return str(count)


def duration(seconds: float) -> str:
    return f"{seconds:,.1f} s" if seconds >= 1 else f"{seconds * 1000:.{int(seconds < 0.01)}f} ms"


def moment(at: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(at))
