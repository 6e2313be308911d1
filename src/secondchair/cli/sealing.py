"""`secondchair sealing`: making and rotating the keys that seal advice and search results."""

import os
from pathlib import Path

import click

from secondchair import config as settings
from secondchair.cli import config_option
from secondchair.engine.keyring import (
    KEYS_FILE,
    KEYS_VARIABLE,
    Keyring,
    key_id,
    new_key,
    write_keys,
    written,
)
from secondchair.wire.errors import SetupError


@click.group("sealing")
def command() -> None:
    """Make and rotate sealing keys.

    To rotate: `add` a key and restart every gateway, so that all can open what it seals. Then
    `activate` it and restart them again. Old keys stay, because clients' histories need them.
    """


@command.command("new")
def new() -> None:
    """Print a fresh key, for SECONDCHAIR_SEALING_KEYS."""
    click.echo(written(new_key()))


@command.command("list")
@config_option
def list_keys(config_file: Path | None) -> None:
    """Show the id of each key."""
    keyring = Keyring.load(settings.load(config_file), create=False)
    for name in keyring.keys:
        click.echo(f"{name}  {'active' if name == keyring.active else 'readable'}")


@command.command("add")
@config_option
def add(config_file: Path | None) -> None:
    """Add a key that opens content but does not seal it yet."""
    file, keyring = _editable(config_file)
    key = new_key()
    write_keys(file, [*keyring.keys.values(), key], replace=True)
    click.echo(f"Added {key_id(key)}. Restart every gateway, and then run:")
    click.echo(f"  secondchair sealing activate {key_id(key)}")


@command.command("activate")
@click.argument("name", metavar="ID")
@config_option
def activate(name: str, config_file: Path | None) -> None:
    """Seal with this key from the next start on."""
    file, keyring = _editable(config_file)
    keys = dict(keyring.keys)
    if name not in keys:
        raise SetupError(f"{file} has no key {name}. Its keys are: {', '.join(keys)}.")
    write_keys(file, [keys.pop(name), *keys.values()], replace=True)
    click.echo(f"{name} seals from the next start on.")


def _editable(config_file: Path | None) -> tuple[Path, Keyring]:
    if os.environ.get(KEYS_VARIABLE):
        raise SetupError(
            f"The keys come from {KEYS_VARIABLE}, so change them there: append one from"
            " `secondchair sealing new`, and later move it to the front."
        )
    config = settings.load(config_file)
    return config.state_dir / KEYS_FILE, Keyring.load(config)
