"""The checks, in order. One that fails stops only those that need it."""

from collections.abc import Sequence
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

from secondchair import config as settings
from secondchair.catalog import load_catalog
from secondchair.cli.doctor import probes, routes
from secondchair.cli.doctor.report import Check, Report
from secondchair.cli.doctor.subjects import choose
from secondchair.config import Config
from secondchair.config.file import DEFAULT_FILE
from secondchair.engine.engine import Engine
from secondchair.engine.keyring import KEYS_FILE, Keyring, new_key
from secondchair.policy.planner import Planner
from secondchair.sandbox.check import check_sandbox
from secondchair.server.loopback import is_loopback
from secondchair.store.key_table import KeyTable
from secondchair.store.ledger import opened
from secondchair.tools import TOOLS
from secondchair.web.access import Web
from secondchair.web.errors import WebError


async def examine(
    report: Report, file: Path | None, models: Sequence[str], advisor: str | None, *, live: bool
) -> None:
    report.heading("Gateway")
    with report.check("settings") as check:
        config = settings.load(file)
        planner = Planner(config, load_catalog(config.catalog))
        subjects = choose(planner, models, advisor)
        origin = file or (DEFAULT_FILE if DEFAULT_FILE.exists() else "No file, so the defaults")
        check.say("ok", f"{origin}; retention is {config.retention}.")
    if not check.passed:
        return
    with report.check("sealing keys") as check:
        _sealing_keys(check, config)
    with report.check("gateway keys") as check:
        _gateway_keys(check, config)
    with report.check("sandbox") as check:
        await check_sandbox(config)
        check.say("ok", "Ran a filter program under the limits.")
    with report.check("search") as check:
        await _search(check, config)

    # Not entered, so that one upstream's failure to open leaves the others to be checked.
    engine = Engine(planner, Keyring([new_key()]), {tool.name: tool for tool in TOOLS})
    async with AsyncExitStack() as stack:
        stack.push_async_exit(engine.__aexit__)
        faults = probes.open_all(engine)
        for name, upstream in config.upstreams.items():
            report.heading(f"Upstream {name}: {planner.catalog.platforms[upstream.platform].title}")
            own = [subject for subject in subjects if subject.target.upstream == name]
            if name in faults:
                report.line("FAIL", "settings", faults[name])
            else:
                await probes.probe(report, engine, name, own, live=live)
            for subject in own:
                columns = (f"With {subject.name}", "Runs", "Why")
                report.table(columns, routes.rows(planner, subject))


def _sealing_keys(check: Check, config: Config) -> None:
    file = config.state_dir / KEYS_FILE
    first_start = not file.exists()
    keyring = Keyring.load(config)
    if first_start and file.exists():
        check.say("ok", f"Made the first, {keyring.active}, in {file}.")
    else:
        check.say("ok", f"{len(keyring.keys)} readable; {keyring.active} is active.")


def _gateway_keys(check: Check, config: Config) -> None:
    with opened(config) as database:
        keys = KeyTable(database).all()
    host = config.server.host
    if in_use := sum(not key.revoked for key in keys):
        check.say("ok", f"{in_use} in use.")
    elif keys:
        check.say("FAIL", "All are revoked, so no client is admitted. Run `secondchair keys add`.")
    elif config.holds_credentials and not is_loopback(host):
        check.say(
            "FAIL",
            f"None, so anyone who can reach {host} could use the upstreams, and `serve` will not"
            " start. Run `secondchair keys add`, or listen on 127.0.0.1.",
        )
    else:
        check.say("ok", f"None, so every client that can reach {host} is admitted.")


async def _search(check: Check, config: Config) -> None:
    async with aclosing(Web(config)) as web:
        if config.search is None:
            check.say("skip", "No provider. Add a [search] table to run searches here.")
            return
        try:
            check.say("ok", f"{await web.check()}.")
        except WebError as error:
            check.say("FAIL", error.cause)
