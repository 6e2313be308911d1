"""`secondchair check`."""

import gc
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from secondchair.catalog import load_catalog
from secondchair.cli import config_option
from secondchair.lint import formats
from secondchair.lint.checker import Checker, Report
from secondchair.policy.checks import Policy
from secondchair.policy.rules import ARRANGEMENTS


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path())
@click.option("--retention", type=click.Choice(ARRANGEMENTS), help="Default: zdr.")
@click.option("--platform", default="anthropic", metavar="KIND", help="Where the requests go.")
@click.option("--format", "form", type=click.Choice(["text", "json", "sarif"]), default="text")
@click.option("--fix", is_flag=True, help="Add allowed_callers where it is missing.")
@click.option("--exclude", multiple=True, metavar="PATTERN", help="As a line of .gitignore.")
@config_option
def command(
    paths: tuple[str, ...],
    retention: str | None,
    platform: str,
    form: str,
    fix: bool,
    exclude: tuple[str, ...],
    config_file: Path | None,
) -> None:
    """Find what your retention terms do not cover, in code and saved requests.

    Exits 0 when clean, 1 on findings, and 2 if something could not be read.
    """
    # Otherwise the imported modules are searched for garbage at exit.
    gc.freeze()
    policy = _policy(config_file, retention, platform)
    checker, counts = Checker(policy, exclude=exclude, fix=fix), Counter[str]()

    def reports() -> Iterator[Report]:
        for report in checker.check(paths):
            counts["unreadable" if report.code == "broken_file" else report.severity] += 1
            yield report

    # A pipe on Windows, for one, cannot take every file name.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if form == "sarif":
        sys.stdout.writelines(formats.as_sarif(reports(), policy.catalog))
    else:
        sys.stdout.writelines((formats.as_json if form == "json" else formats.as_text)(reports()))
    sys.stdout.flush()
    tally = {
        "findings": counts["error"],
        "unverified": counts["warning"],
        "unreadable": counts["unreadable"],
        "fixed": checker.fixed,
    }
    verdict = ", ".join(f"{name}: {count}" for name, count in tally.items() if count) or "clean"
    files = f"{checker.files} file{'' if checker.files == 1 else 's'}"
    click.echo(f"{files} under {policy.retention}; {verdict}.", err=True)
    sys.exit(2 if counts["unreadable"] else 1 if counts["error"] or counts["warning"] else 0)


def _policy(file: Path | None, retention: str | None, platform: str) -> Policy:
    # Importing the settings is slow, so it waits until there are some.
    if file is None and not Path("secondchair.toml").exists():
        return Policy(retention or "zdr", platform=platform)
    from secondchair.config import load

    config = load(file)
    catalog = load_catalog(config.catalog)
    return Policy(
        retention or config.retention, platform=platform, allow=config.allow, catalog=catalog
    )
