"""The one way in which a session changes."""

import asyncio
from collections.abc import Callable, Collection
from typing import Protocol

import sqlalchemy as sa

from secondchair.agents import rows
from secondchair.agents.draft import Draft
from secondchair.agents.feed import Feed
from secondchair.agents.storage import Storage


class Queue(Protocol):
    def enqueue(self, connection: sa.Connection, run: str) -> None: ...

    def wake(self) -> None: ...


class Journal:
    def __init__(self, storage: Storage, feed: Feed, queue: Queue) -> None:
        self._storage = storage
        self._feed = feed
        self._queue = queue

    async def commit[T](
        self,
        owner: str,
        session: str | Draft,
        change: Callable[[Draft], T],
        also: Collection[str] = (),
    ) -> tuple[T, Draft]:
        """Change a stored session, or store a new one. Events are published once they are safe.

        `change` runs on another thread, with the session locked. If it raises, nothing is stored.
        It sees the live threads, and those named in `also`.
        """
        cipher, loop = self._storage.cipher(owner), asyncio.get_running_loop()

        def transact(connection: sa.Connection) -> tuple[T, Draft, bool]:
            if isinstance(session, Draft):
                draft, before = session, rows.Before({}, {})
                rows.add_session(cipher, draft.session, draft.agent, connection)
            else:
                draft, before = rows.load(cipher, session, also, connection)
            runs = draft.runs()
            result = change(draft)
            draft.settle()
            if not any(thread.working for thread in draft.threads.values()):
                draft.session.sponsor.headers = {}
            rows.save(cipher, draft, before, connection)
            for run in (started := draft.runs() - runs):
                self._queue.enqueue(connection, run)
            return result, draft, bool(started)

        def announce(outcome: tuple[T, Draft, bool]) -> None:
            _, draft, started = outcome
            loop.call_soon_threadsafe(self._feed.publish, draft.session.id, draft.events)
            if started:
                self._queue.wake()

        result, draft, _ = await self._storage.write(transact, announce)
        return result, draft
