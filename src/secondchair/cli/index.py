"""`secondchair index`."""

import asyncio
from pathlib import Path

import click

from secondchair.cli import config_option
from secondchair.config.file import load


@click.command("index")
@config_option
def command(config_file: Path | None) -> None:
    """Build or refresh the index of the folder that [search] names.

    Only new and changed files are read. A running gateway uses the result at once.
    """
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from secondchair.web.indexing import refresh

    config, console = load(config_file), Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Indexing", total=None)
        summary = asyncio.run(
            refresh(config, lambda done, total: bar.update(task, completed=done, total=total))
        )
    for name, why in summary.skipped.items():
        click.echo(f"Skipped {name!r}: {why}.", err=True)
    click.echo(
        f"{summary.added} added, {summary.updated} updated, {summary.removed} removed,"
        f" {summary.unchanged} unchanged, {len(summary.skipped)} skipped."
    )
    if summary.other_types:
        click.echo(
            f"Files left out for not being text, Markdown, HTML or PDF: {summary.other_types}."
        )
