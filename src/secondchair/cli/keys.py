"""`secondchair keys`: who may use the gateway, and on what terms."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import click

from secondchair import config as settings
from secondchair.cli import config_option
from secondchair.config import Config
from secondchair.config.section import Arrangement
from secondchair.wire.errors import SetupError
from secondchair.wire.record import DEFAULT_TENANT

if TYPE_CHECKING:
    from secondchair.store.key_table import KeyTable

LONGEST_NAME = 100
_LONGEST_WINDOW = 366 * 86_400
# Gateways read the keys five times a second. When a command returns, its change is in force.
_TAKES_EFFECT = 0.5


def _name(context: click.Context, parameter: click.Parameter, value: str) -> str:
    if not (0 < len(value) <= LONGEST_NAME and value.isprintable() and value == value.strip()):
        raise click.BadParameter(
            f"use 1 to {LONGEST_NAME} printable characters, with no space at either end."
        )
    return value


@click.group("keys")
def command() -> None:
    """Add, list and revoke gateway keys. Once there is one, every request needs one."""


@command.command("add")
@click.argument("name", callback=_name)
@click.option(
    "--tenant", default=DEFAULT_TENANT, callback=_name, help="Its keys share sealed blocks."
)
@click.option("--admin", is_flag=True, help="May read /console and /metrics.")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="PATTERN",
    help="An allowed executor, advisor or fallback. Repeatable. Default: all.",
)
@click.option(
    "--retention", type=click.Choice(get_args(Arrangement)), help="Stricter than the gateway's."
)
@click.option("--budget", metavar="DOLLARS[/day|/month]", help="Such as 500/month.")
@click.option(
    "--rate",
    "rates",
    multiple=True,
    metavar="[PATTERN=]LIMIT",
    help="Such as 'claude-opus-*=60/minute', for each model that matches. All that match apply.",
)
@config_option
def add(
    name: str,
    models: tuple[str, ...],
    retention: Arrangement | None,
    budget: str | None,
    rates: tuple[str, ...],
    config_file: Path | None,
    **plain: Any,
) -> None:
    """Make a key and print it. Only its hash is stored."""
    from secondchair.catalog import load_catalog
    from secondchair.policy.rules import ARRANGEMENTS
    from secondchair.policy.targets import Targets
    from secondchair.store.key import Terms

    config = settings.load(config_file)
    if retention and ARRANGEMENTS.index(retention) < ARRANGEMENTS.index(config.retention):
        raise SetupError(
            f"--retention: {retention} is looser than the gateway's {config.retention}, and a key"
            " can only be stricter. Leave it out."
        )
    catalog = load_catalog(config.catalog)
    targets = Targets(config, catalog)

    def canonical(pattern: str) -> str:
        """Requests are judged by the real model, so a limit on another name would miss."""
        if not (pattern.strip() and pattern.isprintable()):
            raise SetupError(f"{pattern!r} names no model. Write a name, or 'claude-opus-*'.")
        pattern = pattern.strip()
        if set(pattern) & set("*?[") and pattern not in config.aliases:
            return pattern
        if target := targets.find(pattern):
            return target.model
        return model.id if (model := catalog.find(pattern)) else pattern

    amount, per = _budget(budget)
    limits = defaultdict(list)
    for listed, limit in map(_rate, rates):
        for each in listed.split(","):
            limits[canonical(each)].append(limit)
    terms = Terms(
        models=tuple(canonical(each) for listed in models for each in listed.split(",")),
        retention=retention,
        budget=amount,
        per=per,
        rates={pattern: ";".join(each) for pattern, each in limits.items()},
        **plain,
    )
    with _key_table(config) as table:
        click.echo(table.add(name, terms))
    click.echo(f"This is the key {name}. It is shown only now.", err=True)
    time.sleep(_TAKES_EFFECT)


def _budget(text: str | None) -> tuple[int | None, Literal["day", "month"]]:
    from secondchair.store.prices import NANO

    if text is None:
        return None, "month"
    dollars, _, per = text.partition("/")
    with suppress(ValueError):
        if 0 <= (amount := float(dollars.removeprefix("$"))) < 1e9 and per in ("", "day", "month"):
            return round(amount * NANO), "day" if per == "day" else "month"
    raise SetupError(f"--budget: {text!r} is not a budget. Write it as 500/month or 20.50/day.")


def _rate(text: str) -> tuple[str, str]:
    from limits import parse_many

    pattern, _, limit = text.rpartition("=")
    if "=" in pattern:
        raise SetupError(f"--rate: {text!r} has more than one `=`. Repeat --rate for each limit.")
    with suppress(ValueError):
        if all(each.get_expiry() <= _LONGEST_WINDOW for each in parse_many(limit)):
            return pattern or "*", limit.strip()
    raise SetupError(
        f"--rate: {text!r} is not a limit for a year or less. Write it as 60/minute or"
        " 'claude-opus-*=1000/day'."
    )


@command.command("list")
@config_option
def list_keys(config_file: Path | None) -> None:
    """Show each key's terms, and what it has spent in its day or month."""
    from secondchair.cli.usage import print_table
    from secondchair.store.prices import dollars

    with _key_table(settings.load(config_file)) as table:
        keys = table.all()
        spent = table.spent(keys)
    if not keys:
        click.echo("There are no keys. Make one with: secondchair keys add NAME")
        return
    rows = [
        [
            key.name,
            key.terms.tenant,
            "revoked" if key.revoked else "admin" if key.terms.admin else "active",
            ", ".join(key.terms.models) or "all",
            key.terms.retention or "default",
            ", ".join(map("=".join, key.terms.rates.items())) or "none",
            "none" if key.terms.budget is None else f"{dollars(key.terms.budget)}/{key.terms.per}",
            dollars(spent[key.name]),
        ]
        for key in keys
    ]
    headings = ["Name", "Tenant", "State", "Models", "Retention", "Rates", "Budget", "Spent"]
    print_table([headings, *rows], words=6)


@command.command("revoke")
@click.argument("name", callback=_name)
@config_option
def revoke(name: str, config_file: Path | None) -> None:
    """Stop a key for good, on every replica. The gateway stays closed after the last one."""
    with _key_table(settings.load(config_file)) as table:
        table.revoke(name)
    time.sleep(_TAKES_EFFECT)
    click.echo(f"{name} is revoked.")


@contextmanager
def _key_table(config: Config) -> Iterator[KeyTable]:
    from secondchair.store import key_table, ledger

    with ledger.opened(config) as database:
        yield key_table.KeyTable(database)
