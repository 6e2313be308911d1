"""A client's side of a session, through the official SDK."""

import base64
import sqlite3
from contextlib import closing

from tests.harness import ADVISOR, EXECUTOR, client_tool, eventually

WORKER = "claude-haiku-4-5"
LOOKUP = {"type": "custom", **client_tool("lookup")}
CONSULTATION = [
    "session.thread_created",
    "session.thread_status_running",
    "agent.thread_message_received",
    "session.thread_status_idle",
    "session.thread_status_terminated",
]
RUNNING, IDLE = "session.status_running", "session.status_idle"
MAX_ROUNDS = 6
SEALING_KEY = {"SECONDCHAIR_SEALING_KEYS": base64.b64encode(bytes(32)).decode()}


def settings(upstream, **more):
    agents = {"retry_waits": [0.01, 0.01], "takeover_after": 1, "max_rounds": MAX_ROUNDS}
    return {"upstreams": {"fake": upstream.settings()}, "agents": agents, **more}


def advised_by(model=ADVISOR):
    return {"type": "multiagent_20261001", "advisor": {"type": "enabled", "model": model}}


def roster(*entries):
    return {"type": "coordinator", "agents": list(entries)}


def toolset(*configs, **defaults):
    return {"type": "agent_toolset_20260401", "configs": list(configs), "default_config": defaults}


def message(words):
    return {"type": "user.message", "content": [{"type": "text", "text": words}]}


def tool_result(use, words="Found it."):
    content = [{"type": "text", "text": words}]
    return {"type": "user.custom_tool_result", "custom_tool_use_id": use.id, "content": content}


def confirmation(use, result, **fields):
    return {"type": "user.tool_confirmation", "tool_use_id": use.id, "result": result, **fields}


def outline(events):
    """The events' types, without those that only meter."""
    return [e.type for e in events if not e.type.startswith(("span.", "session.usage"))]


def of_type(events, kind):
    return [event for event in events if event.type == kind]


def said(events):
    return ["".join(b.text for b in e.content) for e in of_type(events, "agent.message")]


def query(gateway, sql, *values):
    with closing(sqlite3.connect(gateway.state_dir / "secondchair.db", timeout=20)) as database:
        return database.execute(sql, values).fetchall()


class Talk:
    """A new agent, environment and session. Other keywords are the agent's."""

    def __init__(self, client, *, environment=None, session=None, **agent):
        self.client = client
        self.agent = client.beta.agents.create(**{"name": "lead", "model": EXECUTOR, **agent})
        place = client.beta.environments.create(name="here", config=environment)
        self.id = self.sessions.create(
            agent=self.agent.id, environment_id=place.id, **(session or {})
        ).id

    @property
    def sessions(self):
        return self.client.beta.sessions

    def send(self, *events):
        events = [message(each) if isinstance(each, str) else each for each in events]
        return self.sessions.events.send(self.id, events=events).data

    def listen(self, **options):
        return self.sessions.events.stream(self.id, **options)

    def turn(self, *events, **options):
        """Send, and return what the stream shows until the session is idle."""
        with self.listen(**options) as stream:
            self.send(*events)
            return until(stream)

    def interrupt(self, thread=None):
        return self.turn({"type": "user.interrupt", "session_thread_id": thread})

    def history(self, thread=None, **options):
        if thread is None:
            return list(self.sessions.events.list(self.id, **options))
        return list(self.sessions.threads.events.list(thread.id, session_id=self.id))

    def threads(self, **options):
        return list(self.sessions.threads.list(self.id, **options))

    def retrieve(self):
        return self.sessions.retrieve(self.id)

    def settled(self):
        eventually(lambda: self.retrieve().status == "idle")
        return self.history()


def until(stream, kind=IDLE):
    events = []
    # Not a loop over the stream itself, since leaving such a loop closes it.
    while not events or events[-1].type != kind:
        events.append(next(stream))
    return events
