"""`secondchair serve`."""

from pathlib import Path
from typing import get_args

import click
from msgspec.structs import replace

from secondchair import config as settings
from secondchair.cli import config_option
from secondchair.config.section import Arrangement


@click.command("serve")
@config_option
@click.option("--host", help="The address to listen on. Default: 127.0.0.1.")
@click.option("--port", type=click.IntRange(0, 65535), help="Default: 8787; 0 takes a free one.")
@click.option("--retention", type=click.Choice(get_args(Arrangement)), help="Default: zdr.")
def command(
    config_file: Path | None, host: str | None, port: int | None, retention: Arrangement | None
) -> None:
    """Run the gateway."""
    from secondchair.server.process import serve

    config = settings.load(config_file)
    server = config.server
    server = replace(server, host=host or server.host, port=server.port if port is None else port)
    config = replace(config, server=server, retention=retention or config.retention)
    serve(config, lambda url: click.echo(f"secondchair listening on {url}"))
