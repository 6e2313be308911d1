"""What the end of a step does to its session."""

from collections.abc import Sequence
from itertools import islice, takewhile

from msgspec import Struct
from multidict import CIMultiDict

from secondchair.agents import delegation, toolset, turns
from secondchair.agents.compaction import Remedy
from secondchair.agents.draft import Draft, stopped
from secondchair.agents.fields import now
from secondchair.agents.roster import members_of
from secondchair.agents.state import Call, Letter, Thread, Work, agent_of
from secondchair.wire.blocks import ADVISOR, RESULT_TYPES, Block, is_ours, new_id, text, text_of
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError

_CALLS = ("tool_use", "server_tool_use")
_REQUEST_FAILED = "model_request_failed_error"
_TOOL_LIMIT = "tool_use_limit_reached_error"
_ERROR_TYPES = {
    402: "billing_error",
    429: "model_rate_limited_error",
    503: "model_overloaded_error",
    529: "model_overloaded_error",
}
_EVALUATIONS: dict[str, Json] = {
    "always_allow": {"type": "always_allow"},
    "always_ask": {"type": "always_ask"},
    # Nothing here judges a call, and a call that has not been judged is one to ask about.
    "auto": {
        "type": "auto",
        "evaluated_permission": {"type": "ask", "reason_code": "indeterminate"},
    },
}
_REFUSALS = (
    "cyber",
    "bio",
    "frontier_llm",
    "reasoning_extraction",
    "general_harms",
    "cryptanalysis",
)
_LONGEST_WAIT = 600
OUT_OF_TOKENS = ("max_tokens", "model_context_window_exceeded")
_MOST_CUT_OFFS = 3
_CUT_OFF = text(
    "[Your reply ran out of tokens, so none of its tool calls ran. Make fewer or shorter calls.]"
)


class Round(Struct):
    """One reply of the executor."""

    message: Json
    event_ids: dict[int, str]
    """For each block that opens an `agent.message` or is thinking, the id that previews gave it."""
    last_opened: str
    """The type of the last block begun, which an upstream may leave out if it was cut short."""
    forgot_thinking: bool
    """The upstream refused the earlier thinking, and the engine asked again without it."""


class Result(Struct):
    """A server tool's result, and what clients may see of it."""

    block: Block
    shown: list[Block]
    failed: bool


def replied(reply: Round, max_rounds: int, draft: Draft, thread: Thread) -> None:
    message = reply.message
    reason = message["stop_reason"]
    content = _usable(message["content"], reason)
    _show(draft, thread, content, reply.event_ids)
    turns.end_span(draft, thread, message["usage"], failed=False)
    if reply.forgot_thinking:
        thread.thinks_from = thread.length
    kept = [block for block in content if block.get("text") != ""]
    draft.write(thread, "assistant", [] if reason == "refusal" else kept)
    thread.read, thread.failures = thread.length, 0
    thread.too_long_proven = len(thread.too_long)
    thread.rounds += 1
    had_call = content != message["content"] or reply.last_opened in _CALLS
    call_cut_off = had_call and reason in OUT_OF_TOKENS
    thread.cut_offs = thread.cut_offs + 1 if call_cut_off else 0
    if call_cut_off:
        thread.inbox.append(Letter([_CUT_OFF], wakes=False))
    goes_on = thread.calls or reason == "pause_turn" or call_cut_off

    if reason == "refusal":
        details = message.get("stop_details") or {}
        category = details.get("category") if details.get("category") in _REFUSALS else None
        shown = {"type": "refusal", "category": category, "explanation": details.get("explanation")}
        _stop(draft, thread, stopped("refusal", shown), "The model refused to go on.")
    elif thread.cut_offs >= _MOST_CUT_OFFS:
        thread.cut_offs = 0
        limit = f"{_MOST_CUT_OFFS} replies in a row ran out of tokens in the middle of a tool call."
        _give_up(draft, thread, _TOOL_LIMIT, f"{limit} Raise agents.max_tokens, or ask for less.")
    elif goes_on and thread.rounds >= max_rounds:
        limit = f"The agent made {max_rounds} model calls, which is agents.max_rounds, unprompted."
        _give_up(draft, thread, _TOOL_LIMIT, f"{limit} Send a message to go on.")
    elif goes_on:
        arguments = {block["id"]: block["input"] for block in content if block["type"] in _CALLS}
        for call in thread.calls:
            if not (call.server or call.waits or call.result):
                delegation.run(draft, call, arguments[call.id])
        turns.advance(draft, thread)
    else:
        if thread.kind == "child":
            said = text_of(content)
            delegation.report(draft, thread, [text(said if said.strip() else "(No report.)")])
        if thread.has_input:
            turns.advance(draft, thread)
        else:
            turns.halt(draft, thread, stopped("end_turn"))


def ran(result: Result, draft: Draft, thread: Thread) -> None:
    call = next((call for call in thread.calls if call.id == result.block["tool_use_id"]), None)
    if call is None:
        return  # A worker that was wrongly taken for dead has stored it.
    thread.calls.remove(call)
    draft.write(thread, "assistant", [result.block])
    if call.name != ADVISOR:
        shown = {"content": result.shown, "is_error": result.failed}
        draft.emit(thread, "agent.tool_result", tool_use_id=call.event, **shown)
    else:
        consultation = draft.threads[call.event]
        if result.failed:
            draft.set_status(consultation, "terminated")
        else:
            delegation.show_message(draft, consultation, thread, result.shown)
            turns.end_consultation(draft, consultation)
    if not thread.calls:
        turns.advance(draft, thread)


def failed(
    error: ApiError, media: list[int], waits: Sequence[float], draft: Draft, thread: Thread
) -> None:
    """`media` lists the unanswered entries of the transcript that hold images or documents."""
    turns.fail_span(draft, thread)
    kind = _ERROR_TYPES.get(error.status, _REQUEST_FAILED)
    asked = error.retry_after or 0
    may_pass = error.status in (408, 409, 429) or error.status >= 500
    hopeless = asked > _LONGEST_WAIT or CIMultiDict(error.headers).get("x-should-retry") == "false"

    if error.status in (400, 413) and media:
        # The transcript only grows, so one bad image would otherwise fail every later turn.
        thread.rejected += media
        words = f"The agent goes on without the latest images and documents. {error.message}"
        _show_error(draft, thread, "media_rejected_error", words, "retrying")
        turns.advance(draft, thread)
    elif may_pass and not hopeless and thread.failures < len(waits):
        _show_error(draft, thread, kind, error.message, "retrying")
        until = now() + int(max(asked, waits[thread.failures]) * 1e6)
        thread.failures += 1
        draft.set_status(thread, "rescheduling")
        thread.work = Work(new_id("work_"), "wait", until)
    else:
        _give_up(draft, thread, kind, error.message)


def links_failed(error: ApiError, draft: Draft, thread: Thread) -> None:
    """An upstream downloads every URL again for each call, so one that expires fails them all."""
    turns.fail_span(draft, thread)
    _restore_media(thread)
    thread.unlinked.append(thread.read)
    thread.thinks_from = thread.length
    words = "The agent goes on without the earlier images and documents that were given by URL."
    _show_error(draft, thread, "media_rejected_error", f"{words} {error.message}", "retrying")
    turns.advance(draft, thread)


def overflowed(error: ApiError, remedy: Remedy, draft: Draft, thread: Thread) -> None:
    turns.fail_span(draft, thread)
    if remedy.summarise_before:
        turns.advance(draft, thread, summarise_before=remedy.summarise_before)
    elif remedy.shorten is not None:
        thread.too_long.append(remedy.shorten)
        thread.thinks_from = thread.length
        words = "The agent goes on without a message or tool result that does not fit its context."
        _show_error(draft, thread, _REQUEST_FAILED, f"{words} {error.message}", "retrying")
        turns.advance(draft, thread)
    else:
        words = (
            "The prompt does not fit the model's context, even when compacted. Shorten the agent's"
            " system prompt or tools, or adjust agents.max_tokens."
        )
        _give_up(draft, thread, _REQUEST_FAILED, f"{words} {error.message}")


def summarised(message: Json, draft: Draft, thread: Thread) -> None:
    assert thread.work
    cut, summary = thread.work.summarises, text_of(message["content"]).strip()
    turns.end_span(draft, thread, message["usage"], failed=False)
    if not summary or message["stop_reason"] != "end_turn":
        words = "The context is full, and the model wrote no summary. Send a message to try again."
        _give_up(draft, thread, _REQUEST_FAILED, words)
        return
    thread.start, thread.summary = cut, summary
    thread.thinks_from, thread.failures = thread.length, 0
    draft.emit(thread, "agent.thread_context_compacted")
    turns.advance(draft, thread)


def crashed(message: str, draft: Draft, thread: Thread) -> None:
    _give_up(draft, thread, "unknown_error", message)


def _usable(content: list[Block], stop_reason: str) -> list[Block]:
    """A reply that was cut off may hold half a call, so none of its open calls runs."""
    if stop_reason in ("tool_use", "pause_turn", "end_turn"):
        return content
    answered = {block.get("tool_use_id") for block in content}
    # An empty block keeps the others in their places.
    return [
        text("") if each["type"] in _CALLS and each["id"] not in answered else each
        for each in content
    ]


def _show(draft: Draft, thread: Thread, content: list[Block], ids: dict[int, str]) -> None:
    """Emit a reply's events, and note its calls."""
    agent = agent_of(thread, draft.agent)
    tools = {tool["name"]: tool for tool in toolset.enabled(agent)}
    delegates = thread.kind == "primary" and members_of(draft.agent)
    for index, block in enumerate(content):
        kind, name = block["type"], block.get("name", "")
        if kind == "text":
            texts = takewhile(lambda each: each["type"] == "text", islice(content, index, None))
            if index in ids and (said := text_of(list(texts))):
                draft.emit(thread, "agent.message", id=ids[index], content=[text(said)])
        elif index in ids:
            draft.emit(thread, "agent.thinking", id=ids[index])
        elif kind == "server_tool_use" and not is_ours(block["id"]):
            shown = {"name": name, "input": block["input"], "evaluated_permission": "allow"}
            draft.emit(thread, "agent.tool_use", id=_native_event(block["id"]), **shown)
        elif kind in RESULT_TYPES:
            event = _native_event(block["tool_use_id"])
            draft.emit(thread, "agent.tool_result", tool_use_id=event, **_native_result(block))
        elif kind in _CALLS:
            call = Call(block["id"], name, server=kind == "server_tool_use")
            thread.calls.append(call)
            if name in tools:
                _offer(draft, thread, call, block["input"], toolset.permission(tools[name]))
            elif not (call.server or (delegates and name in toolset.DELEGATION)):
                # Without the name: a URL in a tool's result is one that the model may fetch.
                turns.answer(call, [text("There is no such tool.")], failed=True)


def _offer(draft: Draft, thread: Thread, call: Call, arguments: Json, policy: str) -> None:
    asks = policy != "always_allow"
    call.waits = "confirmation" if asks else None if call.server else "result"
    event = (draft.publish if call.waits else draft.emit)(
        thread,
        "agent.tool_use" if call.server else "agent.custom_tool_use",
        name=call.name,
        input=arguments,
        evaluated_permission="ask" if asks else "allow",
        evaluation=_EVALUATIONS[policy],
    )
    call.event = event.body["id"]


def _native_event(call_id: str) -> str:
    """The platform may give the result in a later reply, so the id must follow from the call's."""
    return f"sevt_{call_id}"


def _native_result(block: Block) -> Json:
    content = block["content"]
    if isinstance(content, list):
        hits = [text(f"{hit.get('title', '')}\n{hit.get('url', '')}") for hit in content]
        return {"content": hits, "is_error": False}
    if code := content.get("error_code"):
        return {"content": [text(code)], "is_error": True}
    return {"content": [content["content"]], "is_error": False}


def _show_error(draft: Draft, thread: Thread, kind: str, message: str, retry: str) -> None:
    error = {"type": kind, "message": message, "retry_status": {"type": retry}}
    draft.emit(thread, "session.error", error=error)


def _give_up(draft: Draft, thread: Thread, kind: str, message: str) -> None:
    # What has been left out since the last reply has not helped, so it may not have been at fault.
    _restore_media(thread)
    del thread.too_long[thread.too_long_proven :]
    _show_error(draft, thread, kind, message, "exhausted")
    _stop(draft, thread, stopped("retries_exhausted"), message)


def _restore_media(thread: Thread) -> None:
    thread.rejected = [position for position in thread.rejected if position < thread.read]
    thread.unlinked = [position for position in thread.unlinked if position < thread.read]


def _stop(draft: Draft, thread: Thread, stop: Json, why: str) -> None:
    if thread.kind == "child":
        delegation.report(draft, thread, [text(f"This thread stopped without a report. {why}")])
    turns.halt(draft, thread, stop, "The call did not run, because the turn was stopped.")
