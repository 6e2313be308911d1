"""The events that a client sends, and what each does to its session."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from secondchair.agents import delegation, turns
from secondchair.agents.draft import Draft, Event, stopped
from secondchair.agents.fields import Id, Params, not_offered
from secondchair.agents.state import Call, Letter, Thread
from secondchair.wire.blocks import Block, text
from secondchair.wire.codec import Json, convert, encode
from secondchair.wire.errors import ApiError, Path, invalid
from secondchair.wire.shapes import Typed

MAX_QUEUED = 100
# The queue is part of its thread's row, which every change writes again.
MAX_QUEUED_BYTES = 32 * 1024 * 1024

_NOT_OFFERED = {
    "user.define_outcome": "outcomes",
    "user.tool_result": "shell and file tools",
    "system.message": "system messages within a session",
}


class _Text(Params, tag="text"):
    text: str


class _Base64(Params, tag="base64"):
    data: str
    media_type: str


class _Plain(Params, tag="text"):
    data: str
    media_type: Literal["text/plain"]


class _Url(Params, tag="url"):
    url: str


class _Image(Params, tag="image"):
    source: _Base64 | _Url


class _Document(Params, tag="document"):
    source: _Base64 | _Plain | _Url
    context: str | None = None
    title: str | None = None


class _Citations(Params):
    enabled: bool


class _Passage(Params):
    # Outside a union a tag may be left out, and the event is listed as it was sent.
    type: Literal["text"]
    text: str


class _SearchResult(Params, tag="search_result"):
    citations: _Citations
    content: list[_Passage]
    source: str
    title: str


class _Message(Params, tag="user.message"):
    content: Annotated[list[_Text | _Image | _Document], Meta(min_length=1)]


class _Interrupt(Params, tag="user.interrupt"):
    session_thread_id: Id | None = None


class _Confirmation(Params, tag="user.tool_confirmation"):
    tool_use_id: str
    result: Literal["allow", "deny"]
    deny_message: str | None = None
    session_thread_id: Id | None = None


class _Result(Params, tag="user.custom_tool_result"):
    custom_tool_use_id: str
    content: list[_Text | _Image | _Document | _SearchResult] | None = None
    is_error: bool | None = None
    session_thread_id: Id | None = None


def check(events: list[Json], field: str) -> None:
    """Refuse what no session could take."""
    shape: Any = _Message | _Interrupt | _Confirmation | _Result
    for index, event in enumerate(events):
        path = (field, index)
        if feature := _NOT_OFFERED.get(convert(event, Typed, path).type):
            raise not_offered(path, feature, "Send a user.message instead.")
        sent = convert(event, shape, path)
        if isinstance(sent, _Message) and not _said(event):
            raise invalid([*path, "content"], "the message is blank. Send some text.")
        if isinstance(sent, _Confirmation) and sent.result == "allow" and sent.deny_message:
            raise invalid([*path, "deny_message"], "only a denial can have one. Leave it out.")


def receive(draft: Draft, events: list[Json]) -> list[Event]:
    """Apply checked events in order. One that is refused undoes them all."""
    if draft.session.archived_at:
        raise ApiError(400, "The session is archived and takes no events. Create a new one.")
    handlers = {
        "user.message": _message,
        "user.interrupt": _interrupt,
        "user.tool_confirmation": _confirmation,
        "user.custom_tool_result": _result,
    }
    echoes = [handlers[each["type"]](draft, each, ("events", i)) for i, each in enumerate(events)]
    draft.primary.rounds = 0
    # Only now, so that the model is shown all the messages of one request together.
    turns.wake(draft, draft.primary)
    queued = {letter.seq for letter in draft.primary.inbox}
    for echo in (waiting := [echo for echo in echoes if echo.seq in queued]):
        echo.processed_at = None
    if waiting and draft.primary.working:
        _check_queue(draft.primary.inbox)
    return echoes


def _check_queue(inbox: list[Letter]) -> None:
    if len(inbox) > MAX_QUEUED or len(encode(inbox)) > MAX_QUEUED_BYTES:
        limit = f"{MAX_QUEUED} messages and {MAX_QUEUED_BYTES >> 20} MB"
        raise ApiError(429, f"At most {limit} can be queued. Wait for the agent to read them.")


def _said(event: Json) -> list[Block]:
    """What the model is shown. An upstream that refused it would refuse every later turn too.

    They refuse blank text, and search results that have other blocks beside them or that differ in
    their citation settings. Agents' messages show no citations, so plain text loses nothing.
    """
    blocks = map(_search_result_as_text, event.get("content") or ())
    return [block for block in blocks if block["type"] != "text" or block["text"].strip()]


def _search_result_as_text(block: Block) -> Block:
    if block["type"] != "search_result":
        return block
    passages = (each["text"] for each in block["content"])
    return text("\n".join([block["title"], block["source"], *passages]))


def _fields(event: Json) -> Json:
    return {key: value for key, value in event.items() if key not in ("type", "session_thread_id")}


def _message(draft: Draft, event: Json, path: Path) -> Event:
    if waiting := [each for thread in draft.live() for each in thread.waiting_for]:
        fix = "Answer them, or send user.interrupt, first"
        raise invalid(path, f"the agent is waiting on the calls {', '.join(waiting)}. {fix}.")
    if draft.session.over_budget:
        allowed = "user.tool_confirmation, user.custom_tool_result and user.interrupt"
        raise invalid(path, f"the session is at its budget and takes only {allowed}. Raise it.")
    echo = draft.emit(draft.primary, event["type"], **_fields(event))
    draft.primary.inbox.append(Letter(_said(event), echo.seq))
    return echo


def _interrupt(draft: Draft, event: Json, path: Path) -> Event:
    # A message earlier in this request begins a turn, whose end its client will wait for.
    turns.wake(draft, draft.primary)
    named = event.get("session_thread_id")
    echo = draft.emit(draft.primary, event["type"], session_thread_id=named)
    for thread in draft.live():
        if named not in (None, thread.id) or not (thread.working or thread.waiting_for):
            continue
        if thread.kind != "advisor":
            if thread.kind == "child":
                draft.emit(thread, event["type"], **echo.body)
                delegation.note(draft, thread, "The user stopped this thread before it reported.")
            turns.halt(draft, thread, stopped("end_turn"))
        elif named:
            call = next(call for call in draft.primary.calls if call.event == named)
            turns.fail_call(draft, draft.primary, call, turns.INTERRUPTED)
            turns.advance(draft, draft.primary)
    for letter in draft.primary.inbox if named in (None, draft.primary.id) else ():
        letter.wakes = False
    draft.settle()
    return echo


def _confirmation(draft: Draft, event: Json, path: Path) -> Event:
    thread, call = _waiting(draft, event, "tool_use_id", "confirmation", path)
    echo = draft.publish(thread, event["type"], **_fields(event))
    if event["result"] == "allow":
        call.waits = None if call.server else "result"
    else:
        why = f"The user denied this {call.name} call. {event.get('deny_message') or ''}".strip()
        turns.fail_call(draft, thread, call, why)
        if call.server:
            # The result of a server tool has room for an error code only.
            thread.inbox.append(Letter([text(why)], wakes=False))
    turns.advance(draft, thread)
    return echo


def _result(draft: Draft, event: Json, path: Path) -> Event:
    thread, call = _waiting(draft, event, "custom_tool_use_id", "result", path)
    echo = draft.publish(thread, event["type"], **_fields(event))
    failed = bool(event.get("is_error"))
    # The Claude API refuses an error that says nothing.
    content = _said(event) or ([text("The call failed.")] if failed else [])
    turns.answer(call, content, failed=failed)
    turns.advance(draft, thread)
    return echo


def _waiting(draft: Draft, event: Json, key: str, waits: str, path: Path) -> tuple[Thread, Call]:
    for thread in draft.live():
        for call in thread.calls:
            if call.event == event[key] and call.waits == waits:
                thread.rounds = 0
                return thread, call
            if call.event == event[key] and call.waits:
                raise invalid([*path, key], f"this call waits for a {call.waits}. Send that.")
    raise invalid([*path, key], f"no call with this id waits for a {waits}. It may be over.")
