"""What is stored of a session and its threads, and how a client sees it.

These structs are a stored format. A new field needs a default, and none may change its meaning.
"""

from typing import Literal

from msgspec import Struct, field

from secondchair.agents import roster
from secondchair.agents.fields import now, stamp
from secondchair.wire.blocks import Block
from secondchair.wire.codec import Json

Status = Literal["idle", "running", "rescheduling", "terminated"]
Kind = Literal["primary", "child", "advisor"]
Transcript = dict[int, Json]
"""A thread's entries by position, from its `start` on. Each is a message as Messages has it."""

NANODOLLARS_PER_CENT = 10_000_000


class Spend(Struct):
    counts: Json = field(default_factory=dict)
    """Under the names that `usage` has in responses."""
    nanodollars: int = 0
    unpriced: bool = False


class Clock(Struct):
    """Time spent working."""

    total: int = 0
    since: int | None = None

    def set(self, working: bool) -> None:
        if working != (self.since is not None):
            self.total, self.since = self.read(), now() if working else None

    def read(self) -> int:
        return self.total + (max(0, now() - self.since) if self.since else 0)


class Call(Struct):
    """A tool call of the latest round, until its result is in the transcript."""

    id: str
    name: str
    server: bool
    event: str = ""
    """The event that showed it, or for a consultation the advisor's thread."""
    waits: Literal["confirmation", "result"] | None = None
    result: Block | None = None


class Letter(Struct):
    """Input that the agent has not been shown yet."""

    content: list[Block]
    seq: int | None = None
    """The `user.message` to mark as processed."""
    wakes: bool = True


class Work(Struct):
    """What a thread's next step is. Only the step that names this id may store a result."""

    id: str
    kind: Literal["model", "tools", "wait"]
    until: int = 0
    summarises: int = 0
    """If set, the model is asked not to reply but to summarise the entries before this one."""


class Thread(Struct):
    id: str
    kind: Kind
    agent: str
    """The agent's id, or the advisor's model."""
    created_at: int
    updated_at: int
    archived_at: int | None = None
    status: Status = "idle"
    stop: Json | None = None
    """Why it last went idle, as the fields of that event."""
    run: str | None = None
    """The workflow that drives it while it works."""
    work: Work | None = None
    calls: list[Call] = []
    inbox: list[Letter] = []
    length: int = 0
    """Entries in the transcript."""
    read: int = 0
    """Those that the model has answered."""
    rejected: list[int] = []
    """Those whose images and documents an upstream would not take."""
    unlinked: list[int] = []
    """Each value of `read` at which the earlier images and documents given by URL were left out."""
    too_long: list[int] = []
    """Those whose longest blocks do not fit the model's context, once for each shortening."""
    too_long_proven: int = 0
    """How many of those shortenings have been followed by a reply."""
    start: int = 0
    """The first that the model is still shown. `summary` stands for those before it."""
    summary: str = ""
    thinks_from: int = 0
    """Thinking is signed for the prompt that it followed. Any before this entry is void."""
    rounds: int = 0
    """Model calls since the client, or for a child the coordinator, last said anything."""
    failures: int = 0
    """Model calls in a row that failed."""
    cut_offs: int = 0
    """Replies in a row that ran out of tokens in the middle of a call."""
    spend: Spend = field(default_factory=Spend)
    clock: Clock = field(default_factory=Clock)

    @property
    def working(self) -> bool:
        return self.status in ("running", "rescheduling")

    @property
    def has_input(self) -> bool:
        return any(letter.wakes for letter in self.inbox)

    @property
    def waiting_for(self) -> list[str]:
        return [call.event for call in self.calls if call.waits]

    @property
    def reason(self) -> str | None:
        return self.stop["stop_reason"]["type"] if self.stop and not self.working else None


class Sponsor(Struct):
    """Whose limits and credentials the session's model calls run under."""

    tenant: str
    key: str
    """The gateway key's name, if there are gateway keys."""
    headers: dict[str, str] = {}
    """The client's own Claude credentials. They are erased whenever the session goes idle."""


class Session(Struct):
    id: str
    primary: str
    environment_id: str
    sponsor: Sponsor
    created_at: int
    updated_at: int
    archived_at: int | None = None
    allowed_hosts: list[str] | None = None
    title: str | None = None
    metadata: dict[str, str] = {}
    budget: Json | None = None
    status: Status = "idle"
    stop: Json | None = None
    seq: int = 0
    """The number of its latest event."""
    spend: Spend = field(default_factory=Spend)
    clock: Clock = field(default_factory=Clock)
    thread_time: int = 0
    """Working time summed over threads, up to when each last stopped."""

    @property
    def over_budget(self) -> bool:
        if self.budget is None:
            return False
        cap = int(self.budget["max_list_cost"]["amount"]) * NANODOLLARS_PER_CENT
        return self.spend.unpriced or self.spend.nanodollars >= cap


def agent_of(thread: Thread, agent: Json) -> Json:
    """What a thread runs, given the session's agent."""
    if thread.kind == "advisor":
        return {"type": "advisor", "model": thread.agent}
    if thread.agent == agent["id"]:
        return {key: value for key, value in agent.items() if key != "multiagent"}
    return next(each for each in roster.members_of(agent) if each["id"] == thread.agent)


def show_usage(spend: Spend, clock: Clock) -> Json:
    cents = (spend.nanodollars + NANODOLLARS_PER_CENT // 2) // NANODOLLARS_PER_CENT
    return {
        "input_tokens": 0,
        "output_tokens": 0,
        **spend.counts,
        "active_seconds": clock.read() / 1e6,
        "list_cost": None if spend.unpriced else {"amount": str(cents), "currency": "USD"},
    }


def show_session(session: Session, agent: Json) -> Json:
    return {
        "type": "session",
        "id": session.id,
        "status": session.status,
        "title": session.title,
        "metadata": session.metadata,
        "agent": agent,
        "environment_id": session.environment_id,
        "budget": session.budget,
        "usage": show_usage(session.spend, session.clock),
        "async_tools": {"type": "disabled"},
        "deployment_id": None,
        "outcome_evaluations": [],
        "resources": [],
        "vault_ids": [],
        **_times(session, max(session.thread_time, session.clock.read())),
    }


def show_thread(thread: Thread, session: Session, agent: Json) -> Json:
    has_stopped = thread.stop is not None or thread.status == "terminated"
    return {
        "type": "session_thread",
        "id": thread.id,
        "session_id": session.id,
        "parent_thread_id": None if thread.kind == "primary" else session.primary,
        "agent": agent_of(thread, agent),
        "status": thread.status,
        "usage": show_usage(thread.spend, thread.clock) if has_stopped else None,
        "workflow_run_id": None,
        **_times(thread, thread.clock.read()),
    }


def _times(of: Session | Thread, active: int) -> Json:
    end = of.updated_at if of.status == "terminated" else now()
    return {
        "created_at": stamp(of.created_at),
        "updated_at": stamp(of.updated_at),
        "archived_at": stamp(of.archived_at),
        "stats": {"active_seconds": active / 1e6, "duration_seconds": (end - of.created_at) / 1e6},
    }
