"""What a thread does next.

    idle --input--> model --calls--> waiting for the client --answers--> tools --> model --> idle

A thread whose calls need nothing from the client goes straight on. Whenever it works it has one
piece of `Work`, and whoever ends that piece calls `advance` or `halt` in the same change.
"""

from secondchair.agents.draft import Draft, stopped
from secondchair.agents.fields import now
from secondchair.agents.roster import advisor_of
from secondchair.agents.state import Call, Letter, Thread, Work
from secondchair.wire import usage
from secondchair.wire.blocks import ADVISOR, Block, new_id, text
from secondchair.wire.codec import Json

INTERRUPTED = "The call was interrupted before it finished."


def deliver(draft: Draft, thread: Thread, letter: Letter) -> None:
    """Queue input. A thread that is at work reads it before its next model call."""
    thread.inbox.append(letter)
    wake(draft, thread)


def wake(draft: Draft, thread: Thread) -> None:
    if thread.has_input and not thread.working:
        advance(draft, thread)


def advance(draft: Draft, thread: Thread, summarise_before: int = 0) -> None:
    """Give a thread its next piece of work, or leave it idle if it cannot have any yet."""
    if thread.waiting_for:
        draft.set_status(thread, "idle", stopped("requires_action", event_ids=thread.waiting_for))
        return
    _write_results(draft, thread)
    consulting = thread.kind == "primary" and draft.live("advisor")
    if draft.session.over_budget and not consulting:
        draft.set_status(thread, "idle", stopped("budget_reached"))
        return
    draft.set_status(thread, "running")
    if thread.calls:
        thread.work = Work(new_id("work_"), "tools")
        for call in thread.calls:
            if call.name == ADVISOR and not call.event:
                consultation = draft.spawn("advisor", advisor_of(draft.agent) or "")
                draft.set_status(consultation, "running")
                call.event = consultation.id
        return
    for letter in thread.inbox:
        draft.write(thread, "user", letter.content)
        if letter.seq is not None:
            draft.processed.append(letter.seq)
    thread.inbox = []
    span = draft.emit(thread, "span.model_request_start")
    thread.work = Work(span.body["id"], "model", summarises=summarise_before)


def halt(draft: Draft, thread: Thread, stop: Json, why: str = INTERRUPTED) -> None:
    """End the turn, leaving a transcript in which every call has its result."""
    fail_span(draft, thread)
    for call in thread.calls:
        if call.result is None:
            fail_call(draft, thread, call, why)
    _write_results(draft, thread)
    thread.failures = 0
    for letter in thread.inbox:
        letter.wakes = False
    draft.set_status(thread, "idle", stop)


def archive(draft: Draft, thread: Thread) -> None:
    if thread.calls:
        halt(draft, thread, stopped("end_turn"))
    thread.archived_at = now()
    draft.set_status(thread, "terminated")


def end_span(draft: Draft, thread: Thread, counts: Json, *, failed: bool) -> None:
    assert thread.work
    draft.emit(
        thread,
        "span.model_request_end",
        model_request_start_id=thread.work.id,
        model_usage={key: counts.get(key) or 0 for key in usage.COUNTS},
        is_error=failed,
    )
    thread.work = None


def fail_span(draft: Draft, thread: Thread) -> None:
    """Close the span of the model call under way, if there is one."""
    if thread.work and thread.work.kind == "model":
        end_span(draft, thread, {}, failed=True)


def answer(call: Call, content: list[Block], *, failed: bool = False) -> None:
    """Settle a call that the model knows as a client's tool."""
    call.waits = None
    call.result = {"type": "tool_result", "tool_use_id": call.id, "is_error": failed}
    if content:
        call.result["content"] = content


def fail_call(
    draft: Draft, thread: Thread, call: Call, why: str, code: str = "unavailable"
) -> None:
    """Close a call that will not run, and show that."""
    shown = {"content": [text(why)], "is_error": True}
    if not call.server:
        answer(call, [text(why)], failed=True)
        if call.event:
            draft.publish(thread, "user.custom_tool_result", custom_tool_use_id=call.event, **shown)
        return
    kind = f"{call.name}_tool_result"
    error = {"type": f"{kind}_error", "error_code": code}
    call.waits, call.result = None, {"type": kind, "tool_use_id": call.id, "content": error}
    if call.name != ADVISOR:
        draft.emit(thread, "agent.tool_result", tool_use_id=call.event, **shown)
    elif consultation := draft.threads.get(call.event):
        end_consultation(draft, consultation)


def end_consultation(draft: Draft, consultation: Thread) -> None:
    draft.set_status(consultation, "idle", stopped("end_turn"))
    draft.set_status(consultation, "terminated")


def _write_results(draft: Draft, thread: Thread) -> None:
    """In a round with both kinds of call, the client's results come first, as in Messages."""
    for role, server in (("user", False), ("assistant", True)):
        results = [call.result for call in thread.calls if call.result and call.server == server]
        draft.write(thread, role, results)
    thread.calls = [call for call in thread.calls if call.result is None]
