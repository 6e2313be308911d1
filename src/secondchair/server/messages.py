"""`/v1/messages` and its token count: plan, then relay or run."""

from contextlib import aclosing

from aiohttp import web

from secondchair.engine import loop
from secondchair.engine.engine import Engine
from secondchair.engine.pacing import give_way
from secondchair.engine.turn import Turn
from secondchair.server.relay import relay_message, relay_other
from secondchair.server.tap import Tap
from secondchair.server.visit import Visit
from secondchair.upstreams.base import Call, MessagesUpstream
from secondchair.wire.advisor import ADVISOR_BETA
from secondchair.wire.errors import ApiError
from secondchair.wire.events import write_events
from secondchair.wire.fold import Fold
from secondchair.wire.record import ModelCall
from secondchair.wire.request import COUNT_TOKENS, Request
from secondchair.wire.skim import is_promising, skim


async def messages(visit: Visit, engine: Engine) -> web.StreamResponse:
    caller, record, query = visit.caller, visit.record, visit.http.rel_url.raw_query_string
    plan = engine.plan(_request(visit, engine, await visit.read()), caller, record)
    request, upstream = plan.request, engine.upstreams[plan.executor.upstream]

    relays = isinstance(upstream, MessagesUpstream) and not plan.local
    if request.notable or not relays:
        await give_way(record)
        turn = engine.start(plan, caller, record, query=query)
        if turn.history.rewritten or not relays:
            return await _run(visit, turn)
        del turn

    assert isinstance(upstream, MessagesUpstream)
    call = Call(
        plan.executor,
        request.body,
        record,
        caller.headers,
        request.betas,
        request.raw,
        request.endpoint,
        query,
    )
    if request.endpoint == COUNT_TOKENS:
        return await relay_other(visit, await upstream.send(call))

    await caller.admit_plan(plan)
    metered = ModelCall("executor", plan.executor.model, plan.executor.upstream, record.now())
    record.calls.append(metered)
    tap = Tap(record, metered, container_allowed=plan.container_allowed)
    try:
        sending = upstream.send(call)
        # A reply can take minutes, and needs nothing of the request any more.
        del plan, request, call
        return await relay_message(visit, await sending, tap)
    except ApiError as error:
        record.cause = error.cause
        raise
    finally:
        metered.ended, metered.cause = record.now(), record.cause


def _request(visit: Visit, engine: Engine, data: bytes) -> Request:
    endpoint, betas, depth = visit.http.path, visit.betas, visit.config.limits.json_depth
    visit.record.size = len(data)
    # A turn that runs here reads every message anyway, and one with an advisor most likely will.
    likely_relayed = engine.can_relay and ADVISOR_BETA not in betas
    if likely_relayed and is_promising(data) and (body := skim(data, depth)):
        return Request.of(body, endpoint=endpoint, betas=betas, raw=data)
    request = Request.read(data, endpoint=endpoint, betas=betas, max_depth=depth)
    if request.raw is not data:
        visit.record.changed("half surrogate pairs replaced")
    return request


async def _run(visit: Visit, turn: Turn) -> web.StreamResponse:
    request = turn.plan.request
    if request.endpoint == COUNT_TOKENS:
        return visit.reply(await turn.count_tokens())
    async with aclosing(loop.events(turn)) as stream:
        if request.stream:
            outlet = visit.stream(lambda: turn.reply_headers or {})
            async for events in stream:
                # A resumed turn opens with results, before the executor has accepted or refused it.
                write = outlet.offer if turn.reply_headers is None else outlet.write
                await write(write_events(events))
            return visit.end_stream()
        whole = Fold()
        async for events in stream:
            whole.add(events)
        return visit.reply(whole.message, turn.reply_headers)
