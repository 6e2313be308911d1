"""Executor, tools, executor, until the turn ends."""

import asyncio
from contextlib import aclosing

from secondchair.engine.reply import Reply
from secondchair.engine.turn import Turn
from secondchair.upstreams.base import Events
from secondchair.wire.blocks import Block, error_code
from secondchair.wire.codec import Json

_STUBBORN_CALLS = 3


async def events(turn: Turn) -> Events:
    """The turn as one stream. Raises ApiError if the executor fails; closing it stops all work."""
    plan, history, reply = turn.plan, turn.history, Reply(turn)
    # A paused turn goes on from its last round, so a forced tool choice is already spent.
    resumed = bool(history.turn_exchanges) and plan.request.messages[-1]["role"] == "assistant"
    try:
        await turn.caller.admit(plan.executor)
        if history.pending:
            yield reply.start()
        for number in range(turn.max_rounds):
            if calls := history.pending:
                tasks = [asyncio.create_task(_run(turn, call)) for call in calls]
                try:
                    for task in tasks:
                        yield reply.add(await task)
                finally:
                    await _stop(tasks)

            body = _next_round(turn, reply, first=number == 0 and not resumed)
            reply.begin_round()
            executor = turn.ask(plan.executor, "executor", body, plan.request.betas)
            async with aclosing(executor):
                async for batch in executor:
                    if public := reply.take(batch):
                        yield public

            # Beside a client's call, ours wait for the next request.
            if reply.stop_reason != "tool_use" or history.awaits_client or not history.pending:
                yield reply.end()
                return
            if _native_limit_would_restart(turn, reply):
                break
        yield reply.end("pause_turn")
    finally:
        for tool in turn.tools.values():
            await tool.aclose()


async def _run(turn: Turn, call: Block) -> list[Block]:
    tool = turn.tools[call["name"]]
    with turn.running(tool.name) as run:
        blocks = await tool.run(call, run)
        run.outcome = error_code(blocks[-1]) or "ok"
        return blocks
    return [tool.error(call, "unavailable")]


async def _stop(tasks: list[asyncio.Task[list[Block]]]) -> None:
    if unfinished := [task for task in tasks if task.cancel()]:
        await asyncio.wait(unfinished)


def _next_round(turn: Turn, reply: Reply, *, first: bool) -> Json:
    body = turn.prompt()
    if first:
        return body
    choice = body.get("tool_choice") or {}
    if _only_exhausted_tools_remain(turn):
        body["tool_choice"] = {"type": "none"}
    elif choice.get("type") in ("any", "tool"):
        body["tool_choice"] = {**choice, "type": "auto"}
        body["tool_choice"].pop("name", None)
    if reply.container:
        # A native container must outlive our rounds, as it would outlive the upstream's own.
        asked = body.get("container")
        kept = asked if isinstance(asked, dict) else {}
        body["container"] = {**kept, "id": reply.container["id"]} if kept else reply.container["id"]
    return body


def _only_exhausted_tools_remain(turn: Turn) -> bool:
    """An executor that keeps calling past `max_uses`, with nothing else to call, must answer."""
    last = turn.record.runs[-_STUBBORN_CALLS:]
    return (
        len(last) == _STUBBORN_CALLS
        and all(run.outcome == "max_uses_exceeded" for run in last)
        and {run.tool for run in last} == {tool.get("name") for tool in turn.history.tools}
    )


def _native_limit_would_restart(turn: Turn, reply: Reply) -> bool:
    """The upstream counts `max_uses` afresh in each of our rounds.

    Lowering it would change `tools` and void the model's thinking. A pause keeps the limit true
    for this request, which is its scope.
    """
    return bool(reply.native_calls) and any(
        tool.get("name") in reply.native_calls and tool.get("max_uses")
        for _, tool in turn.plan.request.definitions()
    )
