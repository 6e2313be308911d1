"""`/v1/environments`."""

from functools import partial
from typing import Any

import sqlalchemy as sa

from secondchair.agents import environment
from secondchair.agents.api.asking import Asking
from secondchair.agents.fields import not_found, now, stamp
from secondchair.agents.paging import Listing, listed, read_page
from secondchair.agents.storage import Cipher
from secondchair.agents.tables import environments as table
from secondchair.wire.blocks import new_id
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError


def find(cipher: Cipher, name: str, connection: sa.Connection, *, lock: bool = False) -> Json:
    query = sa.select(table).where(table.c.id == name, table.c.owner == cipher.owner)
    if (row := connection.execute(query.with_for_update() if lock else query).first()) is None:
        raise not_found("environment", name)
    return _open(cipher, row)


async def create(asking: Asking) -> Json:
    def work(connection: sa.Connection) -> Json:
        name = new_id("env_")
        row = {"id": name, "owner": asking.owner, "created_at": now(), "body": ""}
        connection.execute(table.insert(), row)
        return _revise(asking, name, environment.BLANK, connection)

    return await asking.services.storage.write(work)


async def retrieve(asking: Asking, name: str) -> Json:
    return await asking.services.storage.read(partial(find, asking.cipher, name))


async def update(asking: Asking, name: str) -> Json:
    def work(connection: sa.Connection) -> Json:
        stored = find(asking.cipher, name, connection, lock=True)
        if stored["archived_at"]:
            raise ApiError(
                400, "The environment is archived, and so cannot change. Create another."
            )
        return _revise(asking, name, stored, connection)

    return await asking.services.storage.write(work)


async def archive(asking: Asking, name: str) -> Json:
    def work(connection: sa.Connection) -> Json:
        if not find(asking.cipher, name, connection)["archived_at"]:
            connection.execute(table.update().where(table.c.id == name).values(archived_at=now()))
        return find(asking.cipher, name, connection)

    return await asking.services.storage.write(work)


async def delete(asking: Asking, name: str) -> Json:
    def work(connection: sa.Connection) -> Json:
        find(asking.cipher, name, connection)
        connection.execute(table.delete().where(table.c.id == name))
        return {"type": "environment_deleted", "id": name, "environment_id": name}

    return await asking.services.storage.write(work)


async def list_all(asking: Asking) -> Json:
    listing = asking.query(Listing)
    query = sa.select(table).where(*listed(table, asking.owner, listing))
    key, show = (table.c.created_at, table.c.id), partial(_open, asking.cipher)
    return await asking.services.storage.read(partial(read_page, query, key, listing, show))


def _revise(asking: Asking, name: str, stored: Json, connection: sa.Connection) -> Json:
    revised = {**environment.revise(stored, asking.body), "updated_at": stamp(now())}
    body = asking.cipher.seal(revised, name)
    connection.execute(table.update().where(table.c.id == name).values(body=body))
    return find(asking.cipher, name, connection)


def _open(cipher: Cipher, row: sa.Row[Any]) -> Json:
    times = {"created_at": stamp(row.created_at), "archived_at": stamp(row.archived_at)}
    return {**cipher.open(row.body, row.id), "type": "environment", "id": row.id, **times}
