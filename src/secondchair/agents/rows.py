"""Sessions to and from their rows. Everything here blocks."""

from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from secondchair.agents.draft import Draft, Event
from secondchair.agents.fields import not_found, now
from secondchair.agents.paging import fetch_some
from secondchair.agents.state import Session, Thread, Transcript
from secondchair.agents.storage import Cipher
from secondchair.agents.tables import entries, events, sessions, snapshots, threads
from secondchair.wire.codec import Json, encode

_ID: sa.BindParameter[Any] = sa.bindparam("wanted")
_THREAD: sa.BindParameter[str] = sa.bindparam("of_thread")

WITH_AGENTS = sa.select(sessions, snapshots.c.body.label("snapshot")).join(
    snapshots, snapshots.c.session == sessions.c.id
)
_SESSION = WITH_AGENTS.where(sessions.c.id == _ID, sessions.c.owner == sa.bindparam("owner"))
_LOCKED = _SESSION.with_for_update()
# Naming the statuses lets the index skip past consultations, of which there may be thousands.
_LIVE = sa.select(threads).where(
    threads.c.session == _ID, sa.text("status IN ('idle', 'running', 'rescheduling')")
)
_ONE_THREAD = sa.select(threads).where(threads.c.session == _ID, threads.c.id == _THREAD)
_TRANSCRIPT = (
    sa.select(entries.c.position, entries.c.body)
    .where(entries.c.thread == _THREAD, entries.c.position >= sa.bindparam("start"))
    .where(entries.c.position < sa.bindparam("length"))
    .order_by(entries.c.position)
)
_BETWEEN = (
    sa.select(events)
    .where(events.c.thread == _THREAD, events.c.seq > sa.bindparam("after"))
    .where(events.c.seq <= sa.bindparam("upto"))
    .order_by(events.c.seq)
)
_SET_SESSION = sessions.update().where(sessions.c.id == _ID)
_SET_SNAPSHOT = snapshots.update().where(snapshots.c.session == _ID)
_SET_THREAD = threads.update().where(threads.c.id == _ID)
_SET_EVENT = events.update().where(events.c.thread == _THREAD, events.c.seq == _ID)
_ADD_THREAD, _ADD_EVENT, _ADD_ENTRY = threads.insert(), events.insert(), entries.insert()


class Before(NamedTuple):
    """A draft as it was loaded, so that only what has changed is written."""

    agent: Json
    threads: dict[str, bytes]


def open_session(cipher: Cipher, row: sa.Row[Any]) -> tuple[Session, Json]:
    return cipher.open(row.body, row.id, Session), cipher.open(row.snapshot, f"{row.id}/agent")


def open_thread(cipher: Cipher, row: sa.Row[Any]) -> Thread:
    thread: Thread = cipher.open(row.body, row.id, Thread)
    return thread


def open_event(cipher: Cipher, row: sa.Row[Any]) -> Event:
    body = cipher.open(row.body, f"{row.thread}/event/{row.seq}")
    return Event(row.thread, row.seq, body, row.processed_at)


def session(
    cipher: Cipher, session_id: str, connection: sa.Connection, *, lock: bool = False
) -> tuple[Session, Json]:
    wanted = {"wanted": session_id, "owner": cipher.owner}
    row = connection.execute(_LOCKED if lock else _SESSION, wanted).first()
    if row is None:
        raise not_found("session", session_id)
    return open_session(cipher, row)


def thread(cipher: Cipher, session_id: str, thread_id: str, connection: sa.Connection) -> Thread:
    row = connection.execute(_ONE_THREAD, {"wanted": session_id, "of_thread": thread_id}).first()
    if row is None:
        raise not_found("thread", thread_id)
    return open_thread(cipher, row)


def transcript(cipher: Cipher, of: Thread, connection: sa.Connection) -> Transcript:
    span = {"of_thread": of.id, "start": of.start, "length": of.length}
    found = connection.execute(_TRANSCRIPT, span)
    return {position: cipher.open(body, f"{of.id}/entry/{position}") for position, body in found}


def events_between(
    cipher: Cipher, thread_id: str, after: int, upto: int, limit: int, connection: sa.Connection
) -> tuple[list[Event], bool]:
    """The first of them, and whether there are more."""
    query = _BETWEEN.params(of_thread=thread_id, after=after, upto=upto)
    found, more = fetch_some(query, limit, connection)
    return [open_event(cipher, row) for row in found], more


def add_session(cipher: Cipher, new: Session, agent: Json, connection: sa.Connection) -> None:
    """The rows that `save` then fills in."""
    fixed = {"id": new.id, "owner": cipher.owner, "created_at": new.created_at}
    fixed |= {"agent": agent["id"], "agent_version": agent["version"]}
    connection.execute(sessions.insert(), {**fixed, "status": new.status, "seq": 0, "body": ""})
    connection.execute(snapshots.insert(), {"session": new.id, "body": ""})


def load(
    cipher: Cipher, session_id: str, also: Collection[str], connection: sa.Connection
) -> tuple[Draft, Before]:
    """Lock a session until the transaction ends. `also` names threads that may have terminated."""
    stored, agent = session(cipher, session_id, connection, lock=True)
    live = [open_thread(cipher, row) for row in connection.execute(_LIVE, {"wanted": session_id})]
    ended = set(also) - {each.id for each in live}
    live += (thread(cipher, session_id, each, connection) for each in ended)
    live.sort(key=lambda each: each.created_at)
    return Draft(stored, agent, live), Before(agent, {each.id: encode(each) for each in live})


def save(cipher: Cipher, draft: Draft, before: Before, connection: sa.Connection) -> None:
    stored = draft.session
    stored.updated_at = now()
    shown = {"status": stored.status, "seq": stored.seq, "archived_at": stored.archived_at}
    body = cipher.seal(stored, stored.id)
    connection.execute(_SET_SESSION, {"wanted": stored.id, **shown, "body": body})
    if draft.agent is not before.agent:
        body = cipher.seal(draft.agent, f"{stored.id}/agent")
        connection.execute(_SET_SNAPSHOT, {"wanted": stored.id, "body": body})

    added, changed = [], []
    for each in draft.threads.values():
        if encode(each) != before.threads.get(each.id):
            each.updated_at = stored.updated_at
            row = {"status": each.status, "run": each.run, "body": cipher.seal(each, each.id)}
            if each.id in before.threads:
                changed.append({**row, "wanted": each.id})
            else:
                fixed = {"id": each.id, "session": stored.id, "created_at": each.created_at}
                added.append({**row, **fixed})
    # Those that arrived with this change have their time already.
    waited = set(draft.processed) - {event.seq for event in draft.events}
    processed = {"of_thread": stored.primary, "processed_at": stored.updated_at}
    for statement, values in (
        (_ADD_THREAD, added),
        (_SET_THREAD, changed),
        (_ADD_EVENT, [_event_row(cipher, event) for event in draft.events]),
        (_SET_EVENT, [{**processed, "wanted": seq} for seq in waited]),
        (_ADD_ENTRY, [_entry_row(cipher, *entry) for entry in draft.entries]),
    ):
        if values:
            connection.execute(statement, values)


def remove(session_id: str, connection: sa.Connection) -> None:
    its_threads = sa.select(threads.c.id).where(threads.c.session == session_id)
    for table in (events, entries):
        connection.execute(table.delete().where(table.c.thread.in_(its_threads)))
    for column in (threads.c.session, snapshots.c.session, sessions.c.id):
        connection.execute(column.table.delete().where(column == session_id))


def _event_row(cipher: Cipher, event: Event) -> Json:
    return {
        "thread": event.thread,
        "seq": event.seq,
        "type": event.body["type"],
        "processed_at": event.processed_at,
        "body": cipher.seal(event.body, f"{event.thread}/event/{event.seq}"),
    }


def _entry_row(cipher: Cipher, thread_id: str, position: int, message: Json) -> Json:
    body = cipher.seal(message, f"{thread_id}/entry/{position}")
    return {"thread": thread_id, "position": position, "body": body}
