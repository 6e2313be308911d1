"""What happened to one request: the only input of the ledger, logs, metrics and spans.

Nothing here may hold content. A cause is `ApiError.cause` or other fixed words.
"""

import random
import time
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field

from secondchair.wire.codec import Json
from secondchair.wire.events import Event, MessageDelta, MessageStart
from secondchair.wire.usage import restate

DEFAULT_TENANT = "default"
_MOST_CHANGES = 100

Role = Literal["executor", "advisor"]


def new_request_id() -> str:
    """Ids sort by time, which keeps the ledger's index writes together."""
    return f"req_sc_{time.time_ns():016x}{random.getrandbits(32):08x}"


class ModelCall(Struct, gc=False):
    """One request to an upstream. Times are seconds since the record began."""

    role: Role
    model: str
    """The catalog's id where the model is known, else the name as sent."""
    upstream: str
    started: float
    ended: float = 0.0
    usage: Json = field(default_factory=dict)
    """As reported so far, so an aborted call counts too. Native tools add `iterations`."""
    cause: str = ""

    def count(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, MessageDelta):
                restate(self.usage, event.usage)
            elif isinstance(event, MessageStart):
                restate(self.usage, event.message.get("usage"))


class ToolRun(Struct, gc=False):
    """One call of a tool that ran here."""

    tool: str
    started: float
    ended: float = 0.0
    outcome: str = "aborted"
    """`ok`, `aborted`, or the in-band error code."""
    cause: str = ""
    chars_read: int = 0
    """For a filter run: what its web calls returned."""
    chars_kept: int = 0
    """For a filter run: what it passed on to the model."""


class Decision(Struct, gc=False):
    """A policy finding, and what the gateway did about it."""

    code: str
    action: str
    """`refused`, `edited`, `allowed` or `breach`."""
    reason: str


class Record(Struct, gc=False):
    id: str
    endpoint: str
    at: float = field(default_factory=time.time)
    clock: float = field(default_factory=time.perf_counter)
    tenant: str = DEFAULT_TENANT
    key: str = ""
    """The gateway key's name; empty while there are no keys."""
    retention: str = ""
    model: str = ""
    upstream: str = ""
    advisor: str = ""
    """The advisor's model, if the request declared the tool."""
    advised: float = 0.0
    """The share of the request that an earlier consultation has read already."""
    size: int = 0
    """Of the body, in bytes."""
    stream: bool = False
    route: dict[str, str] = field(default_factory=dict)
    decisions: list[Decision] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    calls: list[ModelCall] = field(default_factory=list)
    runs: list[ToolRun] = field(default_factory=list)
    status: int = 499
    """The HTTP status, that of an error event, or 499 if the client left first."""
    cause: str = ""
    first_byte: float = 0.0
    seconds: float = 0.0

    def now(self) -> float:
        return time.perf_counter() - self.clock

    def changed(self, change: str) -> None:
        """Name an edit for `secondchair-changed`, once, in a few fixed words."""
        if len(self.changes) < _MOST_CHANGES and change not in self.changes:
            self.changes.append(change)

    def decided(self, decision: Decision) -> None:
        if decision not in self.decisions:
            self.decisions.append(decision)
