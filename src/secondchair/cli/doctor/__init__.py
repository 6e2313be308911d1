"""`secondchair doctor`: whether this configuration works, here, against the real services."""

import asyncio
from pathlib import Path

import click

from secondchair.cli import config_option


@click.command("doctor")
@config_option
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME",
    help="A model to check. Repeat it for more. Default: one for each upstream.",
)
@click.option("--advisor", metavar="NAME", help="Default: the lowest valid one that is served.")
@click.option(
    "--live",
    is_flag=True,
    help="Also call each model and its advisor: about five short requests, which cost money.",
)
def command(
    config_file: Path | None, models: tuple[str, ...], advisor: str | None, live: bool
) -> None:
    """Check the settings, keys, sandbox, search provider and upstreams.

    Shows where each tool would run, and how to fix what fails. Only fixed test text is sent: one
    query to the search provider, and a free token count to each upstream. Exits 1 if a check fails.
    """
    from secondchair.cli.doctor.examination import examine
    from secondchair.cli.doctor.report import Report

    report = Report()
    asyncio.run(examine(report, config_file, models, advisor, live=live))
    report.conclude(live=live)
    raise SystemExit(1 if report.failures else 0)
