"""`secondchair models`: who may advise whom."""

import difflib
from collections.abc import Iterable
from pathlib import Path

import click
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from secondchair.catalog import Catalog, Model, load_catalog
from secondchair.cli import config_option
from secondchair.config import load
from secondchair.policy.targets import Targets


@click.command()
@click.argument("executor", required=False)
@config_option
def command(executor: str | None, config_file: Path | None) -> None:
    """Show the valid advisors for EXECUTOR, or every model in the catalog."""
    config = load(config_file)
    catalog = load_catalog(config.catalog)
    if executor is None:
        _print(sorted(catalog.models.values(), key=lambda each: (each.rank is None, each.rank)))
        click.echo("An advisor ranks no lower than its executor.")
        click.echo("For one executor's advisors: secondchair models EXECUTOR")
        return
    target = Targets(config, catalog).find(executor)
    model = target.facts if target else catalog.find(executor)
    if model is None:
        raise click.BadParameter(_unknown(executor, catalog), param_hint="EXECUTOR")
    if model.rank is None:
        click.echo(f"The catalog has no pairs for {model.id}, so the gateway refuses none.")
    elif advisors := catalog.advisors_for(model):
        click.echo(f"Valid advisors for {model.id}:")
        _print(advisors)
    else:
        click.echo(f"{model.id} takes no advisor.")
    if model.needs_retention:
        click.echo(f"{model.id} itself needs 30-day retention.")
    click.echo(f"Source: {catalog.cite(model.source)}")


def _print(models: Iterable[Model]) -> None:
    table = Table(
        Column("Model", no_wrap=True),
        Column("Rank", justify="right"),
        "Advice",
        "Retention",
        "Status",
        box=box.SIMPLE_HEAD,
    )
    for model in models:
        advice = {"plain": "readable", "sealed": "encrypted", None: "unknown"}[model.advice]
        table.add_row(
            Text(model.id),
            "unknown" if model.rank is None else str(model.rank),
            advice if model.advises else "cannot advise",
            "needs 30 days" if model.needs_retention else "",
            "" if model.status == "active" else model.status,
        )
    Console().print(table)


def _unknown(name: str, catalog: Catalog) -> str:
    close = difflib.get_close_matches(name, catalog.models, n=1)
    hint = f"Did you mean {close[0]}?" if close else "`secondchair models` lists those it knows."
    return f"The catalog does not know {name}, so the gateway refuses no advisor for it. {hint}"
