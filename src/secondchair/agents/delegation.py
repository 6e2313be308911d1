"""A coordinator's two tools, and the messages between threads.

`send_to_agent` returns at once, so that threads work side by side even for a model that makes one
call at a time. A child's last words are its report, which wakes the coordinator.
"""

from msgspec import Struct

from secondchair.agents import roster, turns
from secondchair.agents.draft import Draft
from secondchair.agents.state import Call, Letter, Thread
from secondchair.agents.toolset import LIST_AGENTS, SEND_TO_AGENT
from secondchair.wire.blocks import Block, text
from secondchair.wire.codec import Json, convert, encode
from secondchair.wire.errors import ApiError, invalid

MAX_CHILDREN = 25


class _Sending(Struct):
    message: str
    agent: str | None = None
    thread_id: str | None = None


def definitions(agent: Json) -> list[Json]:
    """They are part of every prompt, and so a stored format."""
    names = ", ".join(member["name"] for member in roster.members_of(agent))
    if not names:
        return []
    return [
        {
            "name": LIST_AGENTS,
            "description": "List the agents that you can give work to, with what each is for, and"
            " the threads that you have started, with their status.",
            "input_schema": {"type": "object", "properties": {}},
        },
        {
            "name": SEND_TO_AGENT,
            "description": f"Give work to another agent ({names}). Name an agent to start a new"
            " thread, or give a thread_id to follow up in one that remembers its earlier work. The"
            " agent sees your message and nothing else of this conversation, so include all that it"
            " needs. The call returns at once, and threads work at the same time. Each report"
            " reaches you later as a message: to wait for it, end your turn.",
            "input_schema": {
                "type": "object",
                "properties": {
                    "agent": {"type": "string", "description": "The agent's name or id."},
                    "thread_id": {"type": "string"},
                    "message": {"type": "string"},
                },
                "required": ["message"],
            },
        },
    ]


def run(draft: Draft, call: Call, arguments: Json) -> None:
    try:
        result = _list(draft) if call.name == LIST_AGENTS else _send(draft, arguments)
    except ApiError as error:
        turns.answer(call, [text(error.message)], failed=True)
    else:
        turns.answer(call, [text(encode(result).decode())])


def report(draft: Draft, child: Thread, content: list[Block]) -> None:
    """Pass what a child has to say to the coordinator."""
    show_message(draft, child, draft.primary, content)
    turns.deliver(draft, draft.primary, Letter([_heading(draft, child), *content]))


def note(draft: Draft, child: Thread, words: str) -> None:
    """Leave word of a child for the coordinator's next model call, without causing one."""
    draft.primary.inbox.append(Letter([_heading(draft, child), text(words)], wakes=False))


def show_message(draft: Draft, sender: Thread, receiver: Thread, content: list[Block]) -> None:
    def party(side: str, thread: Thread) -> Json:
        name = None if thread.kind == "primary" else draft.name_of(thread)
        return {f"{side}_session_thread_id": thread.id, f"{side}_agent_name": name}

    draft.emit(sender, "agent.thread_message_sent", content=content, **party("to", receiver))
    draft.emit(receiver, "agent.thread_message_received", content=content, **party("from", sender))


def _heading(draft: Draft, child: Thread) -> Block:
    return text(f"[From the agent {draft.name_of(child)} in thread {child.id}, not from the user]")


def _list(draft: Draft) -> Json:
    members = roster.members_of(draft.agent)
    return {
        "agents": [{key: each[key] for key in ("id", "name", "description")} for each in members],
        "threads": [
            {"thread_id": child.id, "agent": draft.name_of(child), "status": child.status}
            for child in draft.live("child")
        ],
    }


def _send(draft: Draft, arguments: Json) -> Json:
    sending = convert(arguments, _Sending)
    if not sending.message.strip():
        raise invalid(["message"], "it is empty. Say what the agent should do.")
    children = {child.id: child for child in draft.live("child")}
    if not sending.thread_id:
        child = draft.spawn("child", _choose(draft, sending.agent, len(children)))
    elif sending.thread_id in children:
        child = children[sending.thread_id]
    else:
        raise invalid(["thread_id"], f"no such thread is open. {LIST_AGENTS} shows those that are.")
    content, child.rounds = [text(sending.message)], 0
    show_message(draft, draft.primary, child, content)
    turns.deliver(draft, child, Letter(content))
    return {"thread_id": child.id, "status": "sent"}


def _choose(draft: Draft, wanted: str | None, children: int) -> str:
    members = roster.members_of(draft.agent)
    matches: list[str] = [each["id"] for each in members if wanted in (each["id"], each["name"])]
    if len(matches) != 1:
        raise invalid(["agent"], f"this does not name one agent. Use an id from {LIST_AGENTS}.")
    if children >= MAX_CHILDREN:
        limit = f"the session has its limit of {MAX_CHILDREN} threads"
        raise invalid(["agent"], f"{limit}. Give the thread_id of one of them instead.")
    return matches[0]
