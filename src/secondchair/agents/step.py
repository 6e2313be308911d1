"""One piece of a thread's work: a call of the executor, the tools that it asked for, or a pause.

A step is a Messages request, cut short. The engine runs pending tools and then the executor, so a
step for tools stops reading after the last result, and a step for the executor allows one round.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from functools import partial
from typing import Protocol

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import replace

from secondchair.agents import outcomes, prompt, rows, tables, turns
from secondchair.agents.draft import Draft
from secondchair.agents.feed import Feed, Watch
from secondchair.agents.fields import now
from secondchair.agents.log import Log
from secondchair.agents.metering import Meter
from secondchair.agents.previews import Previews
from secondchair.agents.state import Session, Thread, agent_of
from secondchair.agents.storage import Storage
from secondchair.engine import loop
from secondchair.engine.caller import Caller
from secondchair.engine.engine import Engine
from secondchair.engine.history import upstream_id
from secondchair.engine.turn import Turn
from secondchair.policy.plan import Target
from secondchair.store.prices import Prices
from secondchair.wire.blocks import RESULT_TYPES, Block, blocks_of, error_code, text
from secondchair.wire.codec import Json
from secondchair.wire.errors import ApiError, describe_crash
from secondchair.wire.events import BlockStart
from secondchair.wire.fold import Fold
from secondchair.wire.record import Record, new_request_id

log = logging.getLogger(__name__)

ENDPOINT = "/v1/sessions/step"

_OF_RUN = (
    sa.select(tables.threads, tables.sessions.c.owner)
    .join(tables.sessions, tables.sessions.c.id == tables.threads.c.session)
    .where(tables.threads.c.run == sa.bindparam("wanted"))
)

Outcome = Callable[[Draft, Thread], None]


class Operations(Protocol):
    """What a step needs of the gateway's keys and ledger."""

    def resume(self, key: str, headers: Mapping[str, str], /) -> Awaitable[Caller]: ...

    def accepting(self) -> None: ...

    def finish(self, record: Record, /) -> None: ...


class Services(Struct, frozen=True):
    engine: Engine
    operations: Operations
    prices: Prices
    storage: Storage
    feed: Feed
    log: Log


class _Job(Struct):
    owner: str
    session: Session
    agent: Json
    thread: Thread
    transcript: list[Json]


async def take(services: Services, run: str) -> bool:
    """Do a run's next piece of work. Returns whether it may have more."""
    job = await services.storage.read(partial(_find, services.storage, run))
    return job is not None and await _Step(services, job).take()


def _find(storage: Storage, run: str, connection: sa.Connection) -> _Job | None:
    found = connection.execute(_OF_RUN, {"wanted": run}).first()
    if found is None:
        return None
    cipher = storage.cipher(found.owner)
    # The session before its thread, so that an interrupt falls after its position or shows here.
    session, agent = rows.session(cipher, found.session, connection)
    thread = rows.thread(cipher, found.session, found.id, connection)
    if thread.run != run:
        return None
    return _Job(found.owner, session, agent, thread, rows.transcript(cipher, thread, connection))


class _Step:
    def __init__(self, services: Services, job: _Job) -> None:
        assert job.thread.work
        self._services = services
        self._job = job
        self._work = job.thread.work
        self._record = Record(new_request_id(), ENDPOINT, tenant=job.session.sponsor.tenant)
        self._meter = Meter(self._record, services.prices)
        self._goes_on = True

    async def take(self) -> bool:
        job, record = self._job, self._record
        if self._work.kind == "wait":
            await self._unless_interrupted(self._wait())
            return self._goes_on
        try:
            await self._unless_interrupted(self._call())
        finally:
            record.seconds = record.now()
            self._services.operations.finish(record)
        if self._meter.owes():
            spend = self._meter.take()
            payer = job.thread.id if self._work.kind == "model" else ""
            with suppress(ApiError):
                await self._commit(lambda draft: draft.charge(draft.threads.get(payer), spend))
        return self._goes_on

    async def _unless_interrupted(self, results: AsyncGenerator[Outcome]) -> None:
        """Store each outcome. An interrupt has already changed the session: we only stop."""
        job = self._job

        async def store_all() -> None:
            async with aclosing(results):
                async for outcome in results:
                    if not await self._commit(partial(self._apply, outcome)):
                        return

        place = job.owner, job.session.id, job.thread.id, job.session.seq
        with self._services.feed.watch(*place) as watch:
            work = asyncio.create_task(store_all())
            stopper = asyncio.create_task(self._stop_if_replaced(watch, work))
            try:
                await asyncio.wait([work])
            finally:
                for task in (work, stopper):
                    task.cancel()
                await asyncio.wait([work, stopper])
        if not work.cancelled():
            work.result()

    async def _stop_if_replaced(self, watch: Watch, work: asyncio.Task[None]) -> None:
        job, storage = self._job, self._services.storage
        current = partial(rows.thread, storage.cipher(job.owner), job.session.id, job.thread.id)
        with suppress(ApiError):
            while not watch.ended:
                await watch.wait()
                interrupted = any(each["type"] == "user.interrupt" for each in await watch.take())
                if interrupted and (await storage.read(current)).work != self._work:
                    break
            work.cancel()

    async def _commit(self, change: Callable[[Draft], bool | None]) -> bool | None:
        return (await self._services.log.commit(self._job.owner, self._job.session.id, change))[0]

    def _apply(self, outcome: Outcome, draft: Draft) -> bool:
        """Work that was interrupted, or that another worker finished first, stores nothing."""
        thread = draft.threads.get(self._job.thread.id)
        if thread is None or thread.work != self._work:
            return False
        outcome(draft, thread)
        self._goes_on = thread.run == self._job.thread.run
        return thread.work == self._work

    async def _wait(self) -> AsyncGenerator[Outcome]:
        await asyncio.sleep((self._work.until - now()) / 1e6)
        yield turns.advance

    async def _call(self) -> AsyncGenerator[Outcome]:
        record = self._record
        try:
            turn = await self._start()
            if self._work.kind == "model":
                reply = await self._ask(turn)
                record.status = 200
                yield partial(self._replied, reply)
            else:
                async with aclosing(loop.events(turn)) as stream:
                    async for events in stream:
                        for event in events:
                            if isinstance(event, BlockStart):
                                record.status = 200
                                yield partial(self._ran, _result(turn, event.content_block))
        except ApiError as error:
            record.status, record.cause = error.status, error.cause
            yield partial(self._failed, error)
        except Exception as error:
            log.error("%s crashed: %s", record.id, describe_crash(error))
            record.status, record.cause = 500, type(error).__name__
            crashed = f"The gateway failed. Its log has the place, under {record.id}."
            yield partial(self._failed, ApiError(500, crashed))

    async def _start(self) -> Turn:
        job, engine, operations = self._job, self._services.engine, self._services.operations
        operations.accepting()
        caller = await operations.resume(job.session.sponsor.key, job.session.sponsor.headers)
        self._record.key = caller.key
        if self._work.kind == "tools":
            caller = _sparing_the_executor(caller)
        agent = job.agent if job.thread.kind == "primary" else agent_of(job.thread, job.agent)
        messages = prompt.conversation(job.transcript, job.thread.rejected)
        plan = engine.plan(prompt.request(engine, agent, job.agent, messages), caller, self._record)
        tools = prompt.bounded_tools(engine, plan, agent, job.agent, job.session.allowed_hosts)
        return engine.start(plan, caller, self._record, max_rounds=1, tools=tools)

    async def _ask(self, turn: Turn) -> outcomes.Round:
        job, whole = self._job, Fold()
        previews = Previews(partial(self._services.feed.preview, job.session.id, job.thread.id))
        async with aclosing(loop.events(turn)) as stream:
            async for events in stream:
                whole.add(events)
                previews.add(events)
        return outcomes.Round(whole.message, previews.event_ids)

    def _replied(self, reply: outcomes.Round, draft: Draft, thread: Thread) -> None:
        draft.charge(thread, self._meter.take())
        outcomes.replied(draft, thread, reply, self._services.engine.config.agents.max_rounds)

    def _ran(self, result: outcomes.Result, draft: Draft, thread: Thread) -> None:
        outcomes.ran(draft, thread, result, self._meter.take(RESULT_TYPES[result.block["type"]]))

    def _failed(self, error: ApiError, draft: Draft, thread: Thread) -> None:
        unread = list(enumerate(self._job.transcript))[thread.read :]
        media = [position for position, entry in unread if prompt.has_media(entry)]
        draft.charge(thread, self._meter.take())
        outcomes.failed(
            draft, thread, error, media, self._services.engine.config.agents.retry_waits
        )


def _sparing_the_executor(caller: Caller) -> Caller:
    """The engine admits the executor before anything else, but this step will not call it."""
    asked = False

    async def admit(target: Target) -> None:
        nonlocal asked
        if asked:
            await caller.admit(target)
        asked = True

    return replace(caller, admit=admit)


def _result(turn: Turn, block: Block) -> outcomes.Result:
    if code := error_code(block):
        return outcomes.Result(block, [text(f"The call failed: {code}.")], failed=True)
    if isinstance(block["content"], dict) and block["content"]["type"] == "advisor_redacted_result":
        return outcomes.Result(block, [{"type": "redacted"}], failed=False)
    call_id = upstream_id(block["tool_use_id"])
    answers = turn.history.messages[-1]["content"]
    read = next(each for each in answers if each.get("tool_use_id") == call_id)
    return outcomes.Result(block, blocks_of(read["content"]), failed=False)
