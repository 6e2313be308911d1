"""Executor, tools, executor, until the turn ends."""

import asyncio
import re
from contextlib import aclosing

from secondchair.engine.reply import Reply
from secondchair.engine.rounds import next_request
from secondchair.engine.turn import Turn
from secondchair.upstreams.base import Events
from secondchair.wire.blocks import Block, error_code
from secondchair.wire.errors import ApiError

_CALLS_AT_ONCE = 16
_STALE_THINKING = re.compile(r"Invalid `?signature`? in `?thinking")


async def events(turn: Turn) -> Events:
    """The turn as one stream. Raises ApiError if the executor fails; closing it stops all work."""
    plan, history, reply = turn.plan, turn.history, Reply(turn)
    # A paused turn goes on from its last round, so a forced tool choice is already spent.
    resumed = bool(history.turn_exchanges) and plan.request.messages[-1]["role"] == "assistant"
    try:
        await turn.caller.admit_plan(plan)
        if history.pending:
            await turn.verify_caller()
            yield reply.start()
        for number in range(turn.max_rounds):
            if calls := history.pending:
                others = _begin(turn, calls[1:])
                try:
                    yield reply.add(await _run(turn, calls[0]))
                    for task in others:
                        yield reply.add(await task)
                finally:
                    await _stop(others)

            async with aclosing(_round(turn, reply, first=number == 0 and not resumed)) as batches:
                async for batch in batches:
                    yield batch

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


def _begin(turn: Turn, calls: list[Block]) -> list[asyncio.Task[list[Block]]]:
    """These run beside a round's first call, which is usually alone and needs no task."""
    if not calls:
        return []
    room = asyncio.Semaphore(_CALLS_AT_ONCE - 1)

    async def run(call: Block) -> list[Block]:
        async with room:
            return await _run(turn, call)

    return [asyncio.create_task(run(call)) for call in calls]


async def _stop(tasks: list[asyncio.Task[list[Block]]]) -> None:
    if unfinished := [task for task in tasks if task.cancel()]:
        await asyncio.wait(unfinished)


async def _round(turn: Turn, reply: Reply, *, first: bool) -> Events:
    reply.begin_round()
    while True:
        body = next_request(turn, reply.container, first=first)
        executor = turn.ask(turn.plan.executor, "executor", body, turn.plan.request.betas)
        try:
            async with aclosing(executor):
                async for batch in executor:
                    if public := await reply.take(batch):
                        yield public
            return
        except ApiError as error:
            # Thinking is bound to the tools that it saw, and those differ between a platform that
            # ran a tool itself and one that needs a stand-in. No client can see why it is stale.
            stale = error.status == 400 and _STALE_THINKING.search(error.message)
            if not (stale and not turn.record.calls[-1].usage and turn.history.forget_thinking()):
                raise
            turn.record.changed("thinking that the upstream refused removed")


def _native_limit_would_restart(turn: Turn, reply: Reply) -> bool:
    """The upstream counts `max_uses` afresh in each of our rounds.

    Lowering it would change `tools` and void the model's thinking. A pause keeps the limit true
    for this request, which is its scope.
    """
    return bool(reply.native_calls) and any(
        tool.get("name") in reply.native_calls and tool.get("max_uses")
        for _, tool in turn.plan.request.definitions()
    )
