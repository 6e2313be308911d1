"""`secondchair usage`: what was spent, and on what."""

import csv
import gc
import json
import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from secondchair import config as settings
from secondchair.cli import config_option
from secondchair.wire.codec import Json

if TYPE_CHECKING:
    from secondchair.store.reports import Usage

GROUPINGS = {
    "day": ("day",),
    "key": ("key",),
    "tenant": ("tenant",),
    "model": ("model",),
    "pair": ("executor", "advisor"),
    "upstream": ("upstream",),
}
_MONEY = ("executor_cost", "advisor_cost", "search_cost", "caching_saved", "caching_would_save")
_DATE = click.DateTime(["%Y-%m-%d"])


@click.command("usage")
@click.option(
    "--by",
    type=click.Choice(list(GROUPINGS)),
    multiple=True,
    default=["model"],
    help="Repeatable. Default: model.",
)
@click.option("--since", type=_DATE, metavar="DATE", help="The first day, in UTC: 2027-01-31.")
@click.option("--until", type=_DATE, metavar="DATE", help="The last day.")
@click.option("--format", "style", type=click.Choice(["table", "json", "csv"]), default="table")
@config_option
def command(
    by: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    style: str,
    config_file: Path | None,
) -> None:
    """Report tokens and costs, with every iteration at its own model's price."""
    # Importing SQLAlchemy is most of a run, and leaves no garbage worth searching for.
    gc.disable()
    from secondchair.store.ledger import opened
    from secondchair.store.reports import Reports, Usage

    gc.freeze()
    gc.enable()
    first, last = (since or datetime.min).date(), (until or datetime.max).date()
    if first > last:
        raise click.UsageError("--since is after --until.")
    fields = list(dict.fromkeys(field for each in by for field in GROUPINGS[each]))
    with opened(settings.load(config_file)) as database:
        groups = Reports(database, first.isoformat(), last.isoformat()).usage(*fields)
    total = Usage.total(groups.values())
    if style == "table":
        _print_report(fields, groups, total)
        return
    rows = [dict(zip(fields, group, strict=True)) | _figures(groups[group]) for group in groups]
    if style == "json":
        click.echo(json.dumps({"rows": rows, "total": _figures(total)}, indent=2))
    else:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow([*fields, *_figures(total)])
        writer.writerows(map(_inert, row.values()) for row in rows)


def _figures(usage: Usage) -> Json:
    """Money is in dollars. `cost` is null if any part has no price; `known_cost` is the rest."""
    from msgspec.structs import asdict

    from secondchair.store.prices import NANO

    return asdict(usage) | {
        **{name: getattr(usage, name) / NANO for name in _MONEY},
        "cost": None if usage.unpriced else usage.cost / NANO,
        "known_cost": usage.cost / NANO,
        "consult_rate": usage.consult_rate,
        "advisor_share": usage.advisor_share,
    }


def _inert(cell: object) -> object:
    """A spreadsheet runs text that begins like a formula, unless an apostrophe comes first."""
    formula = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return f"'{cell}" if formula else cell


def _print_report(fields: list[str], groups: dict[tuple[str, ...], Usage], total: Usage) -> None:
    from secondchair.store.reports import percent

    if not groups:
        click.echo("The ledger has no requests for these days.")
        return

    def cells(usage: Usage) -> list[str]:
        counts = (
            usage.requests,
            usage.input_tokens,
            usage.cache_read_tokens,
            usage.cache_write_tokens,
            usage.output_tokens,
            usage.searches,
        )
        return [
            *(f"{count:,}" for count in counts),
            usage.cost_in_words,
            percent(usage.consult_rate),
            percent(usage.advisor_share),
            usage.caching_in_words or "–",
        ]

    headings = ["Requests", "Input", "Cache read", "Cache write", "Output", "Searches", "Cost"]
    headings += ["Consult rate", "Advisor share", "Advisor caching"]
    rows = [[*(name or "–" for name in group), *cells(usage)] for group, usage in groups.items()]
    last = ["Total", *[""] * (len(fields) - 1), *cells(total)]
    print_table([[*map(str.capitalize, fields), *headings], *rows, last], words=len(fields))
    if total.unpriced:
        click.echo(f"\n{total.unpriced:,} iterations had no usage, or no price under [prices].")


def print_table(rows: Sequence[Sequence[str]], words: int) -> None:
    """The first row is the headings. The first `words` columns align left, and the rest right.

    Not a rich table, which cuts figures short to fit the terminal.
    """
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        line = "  ".join(
            cell + gap if column < words else gap + cell
            for column, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )
        click.secho(line, bold=number == 0 or None)
