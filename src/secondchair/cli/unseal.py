"""`secondchair unseal`: read what this gateway sealed in a saved conversation."""

import getpass
import hashlib
import json
import os
import re
import socket
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from secondchair import config as settings
from secondchair.cli import config_option
from secondchair.wire.blocks import ADVISOR, RESULT_TYPES, is_ours
from secondchair.wire.codec import Json
from secondchair.wire.errors import SetupError
from secondchair.wire.record import DEFAULT_TENANT

if TYPE_CHECKING:
    from secondchair.engine.keyring import Keyring

_FOREIGN = "Anthropic sealed it, and only Anthropic can open it."


@click.command("unseal")
@click.argument("file", type=click.File("rb"))
@click.option("--tenant", help="Whose conversation it is. Default: try each tenant.")
@click.option("--reason", default="", help="Why, for the record of this use.")
@click.option("--format", "style", type=click.Choice(["text", "json"]), default="text")
@config_option
def command(
    file: BinaryIO, tenant: str | None, reason: str, style: str, config_file: Path | None
) -> None:
    """Print the sealed advice and search results in FILE. Each use is recorded.

    FILE is JSON or JSON Lines: a request, a reply or a transcript. Exits with 1 if something that
    a secondchair gateway sealed does not open.
    """
    from secondchair.engine.keyring import Keyring
    from secondchair.store import key_table, ledger, tables
    from secondchair.store.entry import sentence

    config, data = settings.load(config_file), file.read()
    sealing = Keyring.load(config, create=False)
    blobs = dict.fromkeys(_sealed(_read(data, getattr(file, "name", "stdin"))))
    with ledger.opened(config) as database:
        keys = key_table.KeyTable(database).all()
        tenants = {DEFAULT_TENANT, *(key.terms.tenant for key in keys)}
        found = [_open(sealing, [tenant] if tenant else sorted(tenants), *each) for each in blobs]
        owners = [each["tenant"] for each in found if "content" in each]
        use = tables.unsealings.insert().values(
            at=time.time(),
            who=sentence(f"{_user()}@{socket.gethostname()}"),
            tenant=sentence(", ".join(sorted(set(owners)))),
            sha256=hashlib.sha256(data).hexdigest(),
            opened=len(owners),
            reason=sentence(reason),
        )
        # Nothing is shown unless this has been committed.
        with database.engine.begin() as connection:
            connection.execute(use)

    if style == "json":
        click.echo(json.dumps(found, indent=2))
    else:
        click.echo("\n\n".join(map(_as_text, found)) or "Nothing in this file is sealed.")
    if any(each.get("error", _FOREIGN) != _FOREIGN for each in found):
        raise SystemExit(1)


def _user() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A container often runs as a number that has no name.
        return str(os.getuid())


def _read(data: bytes, origin: str) -> Any:
    try:
        try:
            return json.loads(data)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            return [json.loads(line) for line in error.doc.split("\n") if line.strip()]
    except (ValueError, RecursionError) as error:
        raise SetupError(
            f"{origin}: this is neither JSON nor JSON Lines ({error}). Save the messages as JSON."
        ) from None


def _sealed(document: Any) -> Iterator[tuple[str, str, str]]:
    """The tool, the call and the blob of each sealed result, wherever in the file it is."""
    stack = [(document, "", "")]
    while stack:
        value, tool, call_id = stack.pop()
        if isinstance(value, dict):
            if (kind := str(value.get("type"))) in RESULT_TYPES:
                tool, call_id = RESULT_TYPES[kind], str(value.get("tool_use_id"))
            blob = value.get("encrypted_content") or value.get("encrypted_stdout")
            if tool and isinstance(blob, str):
                yield tool, call_id, blob
            value = list(value.values())
        if isinstance(value, list):
            stack += [(child, tool, call_id) for child in reversed(value)]


def _open(keyring: Keyring, tenants: Sequence[str], tool: str, call_id: str, blob: str) -> Json:
    from secondchair.engine.sealing import Sealer, SealError

    found: Json = {"tool": tool, "tool_use_id": call_id}
    problem = _FOREIGN
    for tenant in tenants if is_ours(blob) or is_ours(call_id) else ():
        try:
            plain = Sealer(keyring, tenant).open(blob, call_id)
        except SealError as error:
            problem = f"It does not open: {str(error).partition('. ')[0]}."
        else:
            content = {"text": plain.decode()} if tool == ADVISOR else json.loads(plain)
            return found | {"tenant": tenant, "content": content}
    return found | {"error": problem}


def _as_text(found: Json) -> str:
    parts = found.get("content", {"error": found.get("error")}).values()
    lines = [f"== {found['tool']} {found['tool_use_id']}", *(str(each) for each in parts if each)]
    # A web page must not get to drive the reader's terminal.
    return re.sub("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", "\n".join(lines))
