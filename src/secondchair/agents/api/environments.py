"""`/v1/environments`."""

from functools import partial
from typing import Any

import sqlalchemy as sa

from secondchair.agents import environment
from secondchair.agents.api.request import Request
from secondchair.agents.fields import not_found, now, stamp
from secondchair.agents.paging import Listing, listed, read_page
from secondchair.agents.storage import Cipher
from secondchair.agents.tables import environments as table
from secondchair.wire.blocks import new_id
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError


def find(cipher: Cipher, env_id: str, connection: sa.Connection, *, lock: bool = False) -> Json:
    query = sa.select(table).where(table.c.id == env_id, table.c.owner == cipher.owner)
    if (row := connection.execute(query.with_for_update() if lock else query).first()) is None:
        raise not_found("environment", env_id)
    return _open(cipher, row)


async def create(request: Request) -> Json:
    def work(connection: sa.Connection) -> Json:
        env_id = new_id("env_")
        row = {"id": env_id, "owner": request.owner, "created_at": now(), "body": ""}
        connection.execute(table.insert(), row)
        return _revise(request, env_id, environment.BLANK, connection)

    return await request.services.storage.write(work)


async def retrieve(request: Request, env_id: str) -> Json:
    return await request.services.storage.read(partial(find, request.cipher, env_id))


async def update(request: Request, env_id: str) -> Json:
    def work(connection: sa.Connection) -> Json:
        stored = find(request.cipher, env_id, connection, lock=True)
        if stored["archived_at"]:
            raise ApiError(
                400, "The environment is archived, and so cannot change. Create another."
            )
        return _revise(request, env_id, stored, connection)

    return await request.services.storage.write(work)


async def archive(request: Request, env_id: str) -> Json:
    def work(connection: sa.Connection) -> Json:
        if not find(request.cipher, env_id, connection)["archived_at"]:
            connection.execute(table.update().where(table.c.id == env_id).values(archived_at=now()))
        return find(request.cipher, env_id, connection)

    return await request.services.storage.write(work)


async def delete(request: Request, env_id: str) -> Json:
    def work(connection: sa.Connection) -> Json:
        find(request.cipher, env_id, connection)
        connection.execute(table.delete().where(table.c.id == env_id))
        return {"type": "environment_deleted", "id": env_id, "environment_id": env_id}

    return await request.services.storage.write(work)


async def list_all(request: Request) -> Json:
    listing = request.query(Listing)
    query = sa.select(table).where(*listed(table, request.owner, listing))
    key, show = (table.c.created_at, table.c.id), partial(_open, request.cipher)
    return await request.services.storage.read(partial(read_page, query, key, listing, show))


def _revise(request: Request, env_id: str, stored: Json, connection: sa.Connection) -> Json:
    revised = {**environment.revise(stored, request.body), "updated_at": stamp(now())}
    body = request.cipher.seal(revised, env_id)
    connection.execute(table.update().where(table.c.id == env_id).values(body=body))
    return find(request.cipher, env_id, connection)


def _open(cipher: Cipher, row: sa.Row[Any]) -> Json:
    times = {"created_at": stamp(row.created_at), "archived_at": stamp(row.archived_at)}
    return {**cipher.open(row.body, row.id), "type": "environment", "id": row.id, **times}
