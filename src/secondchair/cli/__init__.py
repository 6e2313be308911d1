"""The `secondchair` command. Each subcommand is the `command` of one module, imported when run."""

# ruff: noqa: E402
import gc

# Imports make many objects and no garbage, so searching for it would only slow every start.
gc.set_threshold(50_000)

import importlib
from pathlib import Path
from typing import Any

import click

from secondchair import __version__
from secondchair.wire.errors import SetupError

COMMANDS = (
    "serve",
    "demo",
    "doctor",
    "models",
    "check",
    "index",
    "keys",
    "usage",
    "sealing",
    "unseal",
)

config_option = click.option(
    "--config",
    "config_file",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="SECONDCHAIR_CONFIG",
    help="The settings file. Default: ./secondchair.toml, if there is one.",
)


class _CannotRun(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SetupError as error:
            raise _CannotRun(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="secondchair")
def main() -> None:
    """A self-hosted gateway for the Claude Messages API."""
