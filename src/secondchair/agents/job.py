"""What a step starts from."""

import sqlalchemy as sa
from msgspec import Struct

from secondchair.agents import rows, tables
from secondchair.agents.draft import Draft
from secondchair.agents.state import Session, Thread, Transcript
from secondchair.agents.storage import Storage
from secondchair.wire.codec import Json

# One statement, so that an interrupt either shows in the thread or falls after the session's `seq`.
_OF_RUN = (
    rows.WITH_AGENTS.add_columns(tables.threads.c.id.label("thread"))
    .add_columns(tables.threads.c.body.label("thread_body"))
    .join(tables.threads, tables.threads.c.session == tables.sessions.c.id)
    .where(tables.threads.c.run == sa.bindparam("run"))
)


class Job(Struct):
    owner: str
    session: Session
    agent: Json
    thread: Thread
    transcript: Transcript

    @classmethod
    def find(cls, storage: Storage, run: str, connection: sa.Connection) -> Job | None:
        """Blocks. None if the run is over."""
        row = connection.execute(_OF_RUN, {"run": run}).first()
        if row is None:
            return None
        cipher = storage.cipher(row.owner)
        session, agent = rows.open_session(cipher, row)
        thread = cipher.open(row.thread_body, row.thread, Thread)
        return cls(row.owner, session, agent, thread, rows.transcript(cipher, thread, connection))

    def after(self, changes: list[Draft]) -> Job | None:
        """The next job, from this one's own commits. None if anyone else wrote to the transcript.

        Reading it all again would make each step cost as much as the whole conversation.
        """
        last = changes[-1]
        thread = last.threads[self.thread.id]
        transcript = {at: entry for at, entry in self.transcript.items() if at >= thread.start}
        for draft in changes:
            transcript |= {at: entry for owner, at, entry in draft.entries if owner == thread.id}
        if len(transcript) != thread.length - thread.start:
            return None
        return Job(self.owner, last.session, last.agent, thread, transcript)
