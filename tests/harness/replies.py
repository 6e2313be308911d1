"""What a test tells the fake model to say, and how to fail while saying it."""

import asyncio
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field

PHASES = ("headers", "body", "start", "block", "end")


def call(name, input=None, id=None):
    """A tool call. Without `id`, the fake makes one in its vendor's style."""
    return {"type": "tool_use", "id": id, "name": name, "input": input or {}}


def thinking(text="Let me think."):
    """Reasoning, which the Anthropic fake signs."""
    return {"type": "thinking", "thinking": text}


class Reply:
    """Blocks are texts or Anthropic-style dicts, and `usage` overrides counts by those names.

    `events` replaces the whole stream with the wire's own events or chunks, as dicts or as bytes.
    `delta` holds more fields of the message, such as `container` or `stop_sequence`.
    `split` sends the bytes in pieces of that size.
    """

    def __init__(
        self,
        *blocks,
        stop_reason=None,
        usage=None,
        delta=None,
        headers=None,
        events=None,
        fault=None,
        split=None,
        newline="\n",
    ):
        self.blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
        calls = any(block["type"] == "tool_use" for block in self.blocks)
        self.stop_reason = stop_reason or ("tool_use" if calls else "end_turn")
        self.usage = usage or {}
        self.delta = delta or {}
        self.headers = headers or {}
        self.events = events
        self.fault = fault
        self.split = split
        self.newline = newline


@dataclass
class HttpError:
    """In place of a reply. `body` (a dict or bytes) replaces the vendor's usual envelope."""

    status: int
    message: str = "The fake upstream failed as told."
    headers: dict = field(default_factory=dict)
    body: dict | bytes | None = None


@dataclass(kw_only=True)
class Fault:
    """In a plain reply, every phase after "headers" means halfway through the body."""

    at: str = "block"

    def __post_init__(self):
        assert self.at in PHASES, f"at is one of {PHASES}"


@dataclass
class ErrorEvent(Fault):
    """The vendor's in-stream error, and then the end."""

    status: int = 529
    message: str = "Overloaded"


class EarlyEnd(Fault):
    """The HTTP body ends properly, but the reply does not."""


class Reset(Fault):
    """The connection is dropped."""


@dataclass
class Garbage(Fault):
    data: bytes = b"data: {not json\n\n"


@dataclass(kw_only=True)
class Gate(Fault):
    """The reply waits here until the test opens it."""

    def __post_init__(self):
        super().__post_init__()
        self._reached = threading.Event()
        self._opened = Future()
        self._opened.set_running_or_notify_cancel()

    def wait(self, timeout=20):
        assert self._reached.wait(timeout), "no request reached the gate"

    def open(self):
        self._opened.set_result(None)

    async def hold(self):
        self._reached.set()
        await asyncio.wrap_future(self._opened)


class Stall(Gate):
    """Silence until the gateway hangs up."""
