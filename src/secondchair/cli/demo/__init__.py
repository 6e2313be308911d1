"""`secondchair demo`."""

import asyncio
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

import click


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
    import logging

    from msgspec.structs import replace

    from secondchair.cli.demo.client import Client
    from secondchair.cli.demo.scenes import play
    from secondchair.config import load
    from secondchair.server.process import bind, url_of
    from secondchair.server.worker import serving
    from secondchair.web.indexing import refresh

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
