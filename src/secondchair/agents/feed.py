"""Stored events on their way to whoever is listening.

A change made by this worker is handed over as soon as it is committed. One made elsewhere is found
by asking the database for the latest event number of each watched session. Either way a watch
holds a position, so one that falls behind costs no memory: it reads on from the database.
"""

import asyncio
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import sqlalchemy as sa

from secondchair.agents import rows, tables
from secondchair.agents.draft import Event
from secondchair.agents.fields import now, stamp
from secondchair.agents.storage import Storage
from secondchair.wire.blocks import new_id
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError

_POLL_SECONDS = 0.015
# A worker that knows of no other looks only in case one has just joined.
_POLL_SECONDS_ALONE = 0.25
_BACKLOG = 200
_SESSIONS = tables.sessions.c
_HEADS = sa.select(_SESSIONS.id, _SESSIONS.seq).where(
    _SESSIONS.id.in_(sa.bindparam("ids", expanding=True))
)


class Watch:
    """One thread's events, from a position on."""

    def __init__(
        self, storage: Storage, owner: str, thread: str, seq: int, previews: Collection[str]
    ) -> None:
        self.thread = thread
        self.ended = False
        self._storage = storage
        self._between = partial(rows.events_between, storage.cipher(owner), thread)
        self._seq = self._head = seq
        self._ready: list[Json] = []
        self._changed = asyncio.Event()
        self._previews = previews
        self._previewing: str | None = None

    @property
    def done(self) -> bool:
        return self.ended and not self._ready

    async def wait(self) -> None:
        """Until `take` may have something."""
        if not (self._ready or self._head > self._seq or self.ended):
            self._changed.clear()
            await self._changed.wait()

    async def take(self) -> list[Json]:
        if self._ready or self._head <= self._seq:
            ready, self._ready = self._ready, []
            return ready
        head = self._head
        events, more = await self._storage.read(partial(self._between, self._seq, head, _BACKLOG))
        self._seq = events[-1].seq if more else head
        return [event.show() for event in events]

    def offer(self, events: list[Event]) -> None:
        """All the events of one change, whichever threads they are on."""
        if self._keeping_up() and events[0].seq == self._seq + 1:
            mine = [event for event in events if event.thread == self.thread]
            if any(event.body["type"] == "span.model_request_end" for event in mine):
                self._previewing = None
            self._ready += [event.show() for event in mine]
            self._seq = self._head = events[-1].seq
            self._changed.set()
        else:
            self.reach(events[-1].seq)

    def reach(self, head: int) -> None:
        if head > self._head:
            self._head, self._previewing = head, None
            self._changed.set()

    def preview(self, event: Json) -> None:
        """Once a piece is shed, so is the rest: what a client gets is a prefix."""
        if not self._keeping_up():
            self._previewing = None
        elif (started := event.get("event")) and started["type"] in self._previews:
            self._previewing = started["id"]
        if self._previewing == (event.get("event_id") or event["event"]["id"]):
            self._ready.append(event)
            self._changed.set()

    def end(self, *last: Json) -> None:
        if not self.ended:
            self._ready += last
            self.ended = True
            self._changed.set()

    def _keeping_up(self) -> bool:
        return not self.ended and self._head == self._seq and len(self._ready) < _BACKLOG


class Feed:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._watches: dict[str, set[Watch]] = {}
        self._watched = asyncio.Event()
        self._streams: set[Watch] = set()
        self._closed = False

    @contextmanager
    def watch(
        self, owner: str, session: str, thread: str, seq: int, previews: Collection[str] = ()
    ) -> Iterator[Watch]:
        watch = Watch(self._storage, owner, thread, seq, previews)
        watches = self._watches.setdefault(session, set())
        watches.add(watch)
        self._watched.set()
        try:
            yield watch
        finally:
            watches.remove(watch)
            if not watches:
                del self._watches[session]

    @contextmanager
    def for_client(self, watch: Watch) -> Iterator[None]:
        """Mark a watch as one to end when the worker stops, so that its client goes elsewhere."""
        self._streams.add(watch)
        if self._closed:
            watch.end()
        try:
            yield
        finally:
            self._streams.remove(watch)
        if self._closed:
            # A stream that merely ended would look to its reader like a turn that had.
            message = "The gateway is stopping, and the session goes on. Open the stream again."
            raise ApiError(529, message, cause="stopping")

    def end_streams(self) -> None:
        self._closed = True
        for watch in self._streams:
            watch.end()

    def publish(self, session: str, events: list[Event]) -> None:
        for watch in self._watches.get(session, ()) if events else ():
            watch.offer(events)

    def preview(self, session: str, thread: str, event: Json) -> None:
        for watch in self._watches.get(session, ()):
            if watch.thread == thread:
                watch.preview(event)

    def deleted(self, session: str) -> None:
        last = {"type": "session.deleted", "id": new_id("sevt_"), "processed_at": stamp(now())}
        for watch in self._watches.get(session, ()):
            watch.end(last)

    async def poll(self, alone: Callable[[], bool]) -> None:
        """Run for as long as the worker does."""
        while True:
            if not self._watches:
                self._watched.clear()
                await self._watched.wait()
            await asyncio.sleep(_POLL_SECONDS_ALONE if alone() else _POLL_SECONDS)
            sessions = list(self._watches)
            # While the database is away nothing is stored either, so streams just stay quiet.
            with suppress(ApiError):
                heads = await self._storage.read(partial(_heads, sessions))
                for session in sessions:
                    if session not in heads:
                        self.deleted(session)
                        continue
                    for watch in self._watches.get(session, ()):
                        watch.reach(heads[session])


def _heads(sessions: list[str], connection: sa.Connection) -> dict[str, int]:
    return dict(connection.execute(_HEADS, {"ids": sessions}).all())
