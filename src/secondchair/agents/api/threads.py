"""A session's threads and their events. The session's own events are its primary thread's."""

from collections.abc import AsyncGenerator
from functools import partial
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from msgspec import Meta, Struct, field

from secondchair.agents import delegation, inputs, rows, turns
from secondchair.agents.api.request import Request
from secondchair.agents.draft import Draft, Event
from secondchair.agents.fields import Params
from secondchair.agents.paging import Limit, Listing, Order, read_page
from secondchair.agents.state import Session, Status, Thread, show_thread
from secondchair.agents.tables import events, threads
from secondchair.wire import sse
from secondchair.wire.codec import Json, convert, encode
from secondchair.wire.errors import ApiError
from secondchair.wire.events import PING


class _Sending(Params):
    events: Annotated[list[Json], Meta(min_length=1, max_length=1000)]


class _InOrder(Listing):
    limit: Limit = 1000
    order: Order = "asc"
    statuses: list[Status] = field(default_factory=list)
    types: list[Annotated[str, Meta(pattern=r"^[a-z_.]+\Z")]] = field(default_factory=list)


class _Streaming(Struct):
    event_deltas: list[Literal["agent.message", "agent.thinking"]]


async def send(request: Request, session_id: str) -> Json:
    sent = convert(request.body, _Sending).events
    inputs.check(sent, "events")
    # A thread that has terminated is not in the draft, and interrupting it does nothing.
    for named in {each.get("session_thread_id") for each in sent} - {None}:
        await request.services.storage.read(partial(_find, request, session_id, named))

    def change(draft: Draft) -> list[Event]:
        # An interrupt asks for no work, so whatever goes on keeps the terms that it had.
        if any(each["type"] != "user.interrupt" for each in sent):
            request.sponsor_steps(draft)
        return inputs.receive(draft, sent)

    echoes, _ = await request.services.journal.commit(request.owner, session_id, change)
    return {"data": [echo.show() for echo in echoes]}


async def list_events(request: Request, session_id: str, thread_id: str | None = None) -> Json:
    listing = request.query(_InOrder)

    def show(row: sa.Row[Any]) -> Json:
        return rows.open_event(request.cipher, row).show()

    def work(connection: sa.Connection) -> Json:
        thread, _, _ = _find(request, session_id, thread_id, connection)
        query = sa.select(events).where(events.c.thread == thread.id)
        query = query.where(*listing.within(events.c.processed_at))
        if listing.types:
            query = query.where(events.c.type.in_(listing.types))
        return read_page(query, (events.c.seq, events.c.thread), listing, show, connection)

    return await request.services.storage.read(work)


async def stream(
    request: Request, session_id: str, thread_id: str | None = None
) -> AsyncGenerator[bytes]:
    """Events from now on. The first write sends the headers, which a client waits for."""
    services, previews = request.services, request.query(_Streaming).event_deltas
    thread, session, _ = await services.storage.read(partial(_find, request, session_id, thread_id))
    watching = services.feed.watch(request.owner, session_id, thread.id, session.seq, previews)
    with watching as watch, services.feed.for_client(watch):
        yield PING
        while not watch.done:
            await watch.wait()
            if batch := await watch.take():
                # A stream has no end of its own, and must not outlast its key.
                await services.operations.resume(request.caller.key, request.caller.headers)
                yield b"".join(sse.frame(event["type"], encode(event)) for event in batch)


async def retrieve(request: Request, session_id: str, thread_id: str) -> Json:
    found = await request.services.storage.read(partial(_find, request, session_id, thread_id))
    return show_thread(*found)


async def archive(request: Request, session_id: str, thread_id: str) -> Json:
    def change(draft: Draft) -> None:
        if (thread := draft.threads.get(thread_id)) is None:
            return
        if thread.kind == "primary":
            raise ApiError(400, "The primary thread is the session's own. Archive the session.")
        if thread.working:
            raise ApiError(400, "A running thread cannot be archived. Send user.interrupt first.")
        if thread.calls or thread.reason == "budget_reached":
            delegation.note(draft, thread, "The user closed this thread before it reported.")
        turns.archive(draft, thread)

    await request.services.journal.commit(request.owner, session_id, change)
    return await retrieve(request, session_id, thread_id)


async def list_all(request: Request, session_id: str) -> Json:
    listing = request.query(_InOrder)

    def work(connection: sa.Connection) -> Json:
        session, agent = rows.session(request.cipher, session_id, connection)
        query = sa.select(threads).where(threads.c.session == session_id)
        if listing.statuses:
            query = query.where(threads.c.status.in_(listing.statuses))

        def show(row: sa.Row[Any]) -> Json:
            return show_thread(rows.open_thread(request.cipher, row), session, agent)

        return read_page(query, (threads.c.created_at, threads.c.id), listing, show, connection)

    return await request.services.storage.read(work)


def _find(
    request: Request, session_id: str, thread_id: str | None, connection: sa.Connection
) -> tuple[Thread, Session, Json]:
    session, agent = rows.session(request.cipher, session_id, connection)
    thread = rows.thread(request.cipher, session_id, thread_id or session.primary, connection)
    return thread, session, agent
