"""The one model behind every fake: it gives out replies, and remembers what it was sent."""

import json
import threading
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from tests.harness.replies import Reply


@dataclass(eq=False)
class Seen:
    """One request that reached a fake."""

    upstream: object
    method: str
    path: str
    query: str
    headers: Mapping[str, str]
    raw: bytes = field(repr=False)
    body: dict | None
    model: str | None = None
    usage: dict | None = None
    """What the reply reported, by Anthropic's names."""
    hung_up: threading.Event = field(default_factory=threading.Event)
    """Set if the gateway left before the reply's end. Use `.wait(5)`."""

    @property
    def prompt(self):
        """Every string in the system prompt and the messages, on any wire."""
        return "\n".join(_strings([self.body.get("system"), self.body["messages"]]))

    @property
    def tool_names(self):
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools") or ()]

    @property
    def betas(self):
        return ",".join(self.headers.getall("anthropic-beta", ())).replace(",", " ").split()


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _strings(child)


def tokens(value):
    """The fakes' count: a token for every four characters of JSON."""
    return len(json.dumps(value, ensure_ascii=False)) // 4 + 1


class FakeModel:
    def __init__(self):
        self.reset()

    def reset(self):
        self.requests = []
        self.refusals = []
        self._queues = defaultdict(deque)
        self._functions = {}

    def queue(self, name, *replies):
        self._queues[name].extend(replies)

    def respond(self, name, function):
        """`function(seen)` gives the reply whenever the queue is empty."""
        self._functions[name] = function

    def sent_to(self, name):
        return [seen for seen in self.requests if seen.model == name]

    def take_refusals(self):
        """The messages of the refusals so far, which then no longer fail the test."""
        taken, self.refusals = self.refusals, []
        return taken

    def reply_to(self, seen):
        reply = "OK."
        if queue := self._queues[seen.model] or self._queues["*"]:
            reply = queue.popleft()
        elif function := self._functions.get(seen.model) or self._functions.get("*"):
            reply = function(seen)
        return Reply(reply) if isinstance(reply, str) else reply
