"""A session while it is being changed: its state, and all that the change will store."""

from typing import Any

from msgspec import Struct

from secondchair.agents.fields import now, stamp
from secondchair.agents.roster import ADVISOR_NAME
from secondchair.agents.state import Kind, Session, Spend, Status, Thread, agent_of, show_usage
from secondchair.wire import usage
from secondchair.wire.blocks import Block, new_id
from secondchair.wire.codec import Json

_STATUS_EVENTS = {"rescheduling": "rescheduled"}


class Event(Struct, gc=False):
    """An event on one thread's stream. One that two streams show is stored for each."""

    thread: str
    seq: int
    body: Json
    processed_at: int | None

    def show(self) -> Json:
        return {**self.body, "processed_at": stamp(self.processed_at)}


def stopped(reason: str, details: Json | None = None, **fields: Any) -> Json:
    return {"stop_reason": {"type": reason, **fields}, "stop_details": details}


class Draft:
    def __init__(self, session: Session, agent: Json, threads: list[Thread]) -> None:
        self.session = session
        self.agent = agent
        self.threads = {thread.id: thread for thread in threads}
        """Those that have not terminated, and any that the change asked for by name."""
        self.events: list[Event] = []
        self.entries: list[tuple[str, int, Json]] = []
        """Additions to transcripts: the thread, the position, and a message as Messages has it."""
        self.processed: list[int] = []
        """Queued messages that the agent has now been shown."""

    @property
    def primary(self) -> Thread:
        return self.threads[self.session.primary]

    def live(self, kind: Kind | None = None) -> list[Thread]:
        threads = self.threads.values()
        return [t for t in threads if t.status != "terminated" and kind in (None, t.kind)]

    def runs(self) -> set[str]:
        return {thread.run for thread in self.threads.values() if thread.run}

    def name_of(self, thread: Thread) -> str:
        name: str = agent_of(thread, self.agent).get("name", ADVISOR_NAME)
        return name

    def emit(self, thread: Thread, kind: str, **fields: Any) -> Event:
        self.session.seq += 1
        body = {"type": kind, "id": new_id("sevt_"), **fields}
        self.events.append(Event(thread.id, self.session.seq, body, now()))
        return self.events[-1]

    def publish(self, thread: Thread, kind: str, **fields: Any) -> Event:
        """Emit on a thread and, saying where it came from, on the session's stream as well."""
        event = self.emit(thread, kind, **fields)
        if thread.kind == "primary":
            return event
        return self.emit(self.primary, kind, **{**event.body, "session_thread_id": thread.id})

    def write(self, thread: Thread, role: str, content: list[Block]) -> None:
        if content:
            self.entries.append((thread.id, thread.length, {"role": role, "content": content}))
            thread.length += 1

    def charge(self, thread: Thread, spend: Spend) -> None:
        for total in (self.session.spend, thread.spend):
            usage.add(total.counts, spend.counts)
            total.nanodollars += spend.nanodollars
            total.unpriced |= spend.unpriced

    def spawn(self, kind: Kind, agent: str) -> Thread:
        thread = Thread(new_id("sthr_"), kind, agent, now(), now())
        self.threads[thread.id] = thread
        named = {"session_thread_id": thread.id, "agent_name": self.name_of(thread)}
        self.emit(self.primary, "session.thread_created", **named)
        return thread

    def set_status(self, thread: Thread, status: Status, stop: Json | None = None) -> None:
        """Move a thread. A session starts with its first thread, and stops in `settle`."""
        if (thread.status, thread.stop) == (status, stop or thread.stop):
            return
        thread.status, thread.stop = status, stop or thread.stop
        worked = thread.clock.total
        thread.clock.set(thread.working)
        self.session.thread_time += thread.clock.total - worked
        if not thread.working:
            thread.run = thread.work = None
        elif thread.kind != "advisor":
            thread.run = thread.run or new_id("run_")
        if status == "running":
            self._set_session_status("running")
        if thread.kind != "primary":
            kind = "session.thread_status_" + _STATUS_EVENTS.get(status, status)
            named = {"session_thread_id": thread.id, "agent_name": self.name_of(thread)}
            self.publish(thread, kind, **named, **(stop or {}))

    def settle(self) -> None:
        """Give the session the status that its threads add up to."""
        threads = self.live()
        statuses = {thread.status for thread in threads}
        if not threads:
            self._set_session_status("terminated")
        elif "running" in statuses:
            self._set_session_status("running")
        elif "rescheduling" in statuses:
            self._set_session_status("rescheduling")
        elif waiting := [event for thread in threads for event in thread.waiting_for]:
            self._set_session_status("idle", stopped("requires_action", event_ids=waiting))
        elif self.session.over_budget:
            self._set_session_status("idle", stopped("budget_reached"))
        else:
            self._set_session_status("idle", self.primary.stop)

    def _set_session_status(self, status: Status, stop: Json | None = None) -> None:
        session = self.session
        if (session.status, session.stop) == (status, stop):
            return
        session.status, session.stop = status, stop
        session.clock.set(status in ("running", "rescheduling"))
        if status == "idle":
            snapshot = show_usage(session.spend, session.clock)
            self.emit(self.primary, "session.usage", usage=snapshot, budget=session.budget)
        kind = "session.status_" + _STATUS_EVENTS.get(status, status)
        self.emit(self.primary, kind, **(stop or {}))
