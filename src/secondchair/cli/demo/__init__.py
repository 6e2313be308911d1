"""`secondchair demo`."""

import asyncio
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
lazy import logging

import click
lazy from msgspec.structs import replace

lazy from secondchair.cli.demo.client import Client
lazy from secondchair.cli.demo.scenes import play
lazy from secondchair.config import load
lazy from secondchair.server.process import bind, url_of
lazy from secondchair.server.worker import serving
lazy from secondchair.web.indexing import refresh


@click.command("demo")
@click.option(
    "--console", is_flag=True, help="Stay up afterwards, with the console on this traffic."
)
def command(console: bool) -> None:
    """See the gateway at work. Needs no key and no network."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="secondchair-demo-") as state,
        suppress(KeyboardInterrupt),
    ):
        asyncio.run(_demo(Path(state), stay=console))


async def _demo(state: Path, *, stay: bool) -> None:
    logging.disable(logging.WARNING)
    config = replace(load(Path(__file__).with_name("secondchair.toml")), state_dir=state)
    await refresh(config)
    listener = bind("127.0.0.1", 0)
    url = url_of(listener)
    async with serving(config, listener), Client(url) as client:
        await play(client)
        if stay:
            click.echo(f"\nThe console is at {url}/console. Stop with Ctrl-C.")
            await asyncio.Event().wait()
