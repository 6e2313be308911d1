"""`/v1/agents`."""

from functools import partial
from typing import Any

import sqlalchemy as sa
from msgspec import Struct

from secondchair.agents import definition
from secondchair.agents.api.request import Request
from secondchair.agents.fields import Version, not_found, now, stamp
from secondchair.agents.paging import Listing, listed, read_page
from secondchair.agents.storage import Cipher
from secondchair.agents.tables import agents, versions
from secondchair.wire.blocks import new_id
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError

_VERSIONS = sa.select(versions, agents.c.id, agents.c.created_at, agents.c.archived_at).join(
    agents, agents.c.id == versions.c.agent
)
_LATEST = versions.c.version == agents.c.version


class _Which(Struct):
    version: Version | None = None


def find(cipher: Cipher, connection: sa.Connection, agent_id: str, version: int | None) -> Json:
    which = _LATEST if version is None else versions.c.version == version
    query = _VERSIONS.where(agents.c.id == agent_id, agents.c.owner == cipher.owner, which)
    if (row := connection.execute(query).first()) is None:
        raise not_found("agent" if version is None else f"version {version} of the agent", agent_id)
    return _open(cipher, row)


async def create(request: Request) -> Json:
    def work(connection: sa.Connection) -> Json:
        row: Json = {"id": new_id("agent_"), "created_at": now(), "archived_at": None}
        connection.execute(agents.insert(), {**row, "owner": request.owner, "version": 0})
        blank = {**definition.BLANK, **row, "created_at": stamp(row["created_at"])}
        return _revise(request, blank, connection)

    return await request.services.storage.write(work)


async def retrieve(request: Request, agent_id: str) -> Json:
    version = request.query(_Which).version
    return await request.services.storage.read(
        lambda it: find(request.cipher, it, agent_id, version)
    )


async def update(request: Request, agent_id: str) -> Json:
    def work(connection: sa.Connection) -> Json:
        connection.execute(sa.select(agents).where(agents.c.id == agent_id).with_for_update())
        stored = find(request.cipher, connection, agent_id, None)
        if stored["archived_at"]:
            raise ApiError(400, "The agent is archived, and so cannot change. Create a new one.")
        return _revise(request, stored, connection)

    return await request.services.storage.write(work)


async def archive(request: Request, agent_id: str) -> Json:
    def work(connection: sa.Connection) -> Json:
        this = agents.c.id == agent_id, agents.c.owner == request.owner
        unarchived = agents.update().where(*this, agents.c.archived_at.is_(None))
        connection.execute(unarchived.values(archived_at=now()))
        return find(request.cipher, connection, agent_id, None)

    return await request.services.storage.write(work)


async def list_all(request: Request) -> Json:
    listing = request.query(Listing)
    query = _VERSIONS.where(_LATEST, *listed(agents, request.owner, listing))
    key = agents.c.created_at, agents.c.id
    show = partial(_open, request.cipher)
    return await request.services.storage.read(partial(read_page, query, key, listing, show))


async def list_versions(request: Request, agent_id: str) -> Json:
    listing = request.query(Listing)

    def work(connection: sa.Connection) -> Json:
        find(request.cipher, connection, agent_id, None)
        query, key = _VERSIONS.where(agents.c.id == agent_id), (versions.c.version, agents.c.id)
        return read_page(query, key, listing, partial(_open, request.cipher), connection)

    return await request.services.storage.read(work)


def _revise(request: Request, stored: Json, connection: sa.Connection) -> Json:
    others = partial(find, request.cipher, connection)
    agent = definition.revise(stored, request.body, others, request.vetting)
    if agent is not stored:
        agent["updated_at"] = stamp(now())
        agent_id, version = agent["id"], agent["version"]
        body = request.cipher.seal(agent, f"{agent_id}/{version}")
        connection.execute(versions.insert(), {"agent": agent_id, "version": version, "body": body})
        connection.execute(agents.update().where(agents.c.id == agent_id).values(version=version))
    return agent


def _open(cipher: Cipher, row: sa.Row[Any]) -> Json:
    agent = cipher.open(row.body, f"{row.id}/{row.version}")
    return {**agent, "archived_at": stamp(row.archived_at)}
