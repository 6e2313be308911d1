"""One piece of a thread's work: a call of the executor, the tools that it asked for, or a pause.

A step is a Messages request, cut short. The engine runs pending tools and then the executor, so a
step for tools stops reading after the last result, and a step for the executor allows one round.
"""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from functools import partial

from msgspec.structs import replace

from secondchair.agents import compaction, conversation, outcomes, prompt, rows, turns, web_tools
from secondchair.agents.draft import Draft
from secondchair.agents.feed import Watch
from secondchair.agents.fields import now
from secondchair.agents.job import Job
from secondchair.agents.metering import Meter
from secondchair.agents.previews import Previews
from secondchair.agents.services import Services
from secondchair.agents.state import Spend, Thread, agent_of
from secondchair.engine import loop
from secondchair.engine.caller import Caller
from secondchair.engine.history import upstream_id
from secondchair.engine.turn import Turn
from secondchair.policy.plan import Target
from secondchair.tools.advisor.tool import Advisor
from secondchair.wire.blocks import ADVISOR, Block, blocks_of, error_code, text
from secondchair.wire.errors import TOO_LONG, ApiError, describe_crash
from secondchair.wire.events import BlockStart
from secondchair.wire.fold import Fold
from secondchair.wire.record import Record, ToolRun, new_request_id

log = logging.getLogger(__name__)

ENDPOINT = "/v1/sessions/step"

_PAUSE_FOR_DATABASE = 1.0

Outcome = Callable[[Draft, Thread], None]


class Run:
    """A thread's steps, from when it starts work until it next stops."""

    def __init__(self, services: Services, run_id: str) -> None:
        self._services = services
        self._find = partial(Job.find, services.storage, run_id)
        self._next: Job | None = None

    async def step(self) -> bool:
        """Do the next piece of work. Returns whether there may be more."""
        job, self._next = self._next, None
        job = job or await self._services.storage.read(self._find)
        if job is None:
            return False
        changes = await _Step(self._services, job).take()
        if not changes:
            return True
        if job.thread.run not in changes[-1].runs():
            return False
        # With its work unchanged, the step was interrupted after its last commit.
        if changes[-1].threads[job.thread.id].work != job.thread.work:
            self._next = job.after(changes)
        return True


class _Step:
    def __init__(self, services: Services, job: Job) -> None:
        assert job.thread.work
        self._services = services
        self._settings = services.engine.config.agents
        self._job = job
        self._work = job.thread.work
        self._record = Record(new_request_id(), ENDPOINT, tenant=job.session.sponsor.tenant)
        self._meter = Meter(self._record, services.prices, job.thread)
        self._owed: list[tuple[str, Spend]] = []
        self._storing = asyncio.Lock()
        self._changes: list[Draft] = []
        cut = self._work.summarises or job.thread.length
        self._entries = {at: entry for at, entry in job.transcript.items() if at < cut}

    async def take(self) -> list[Draft]:
        """Returns what it has committed."""
        if self._work.kind == "wait":
            await self._unless_interrupted(self._wait())
            return self._changes
        try:
            await self._unless_interrupted(self._call())
        finally:
            self._record.seconds = self._record.now()
            self._services.operations.finish(self._record)
        self._owed += self._meter.take()
        if self._owed:
            await self._store()  # A call that was interrupted is billed all the same.
        return self._changes

    async def _wait(self) -> None:
        await asyncio.sleep((self._work.until - now()) / 1e6)
        await self._store(turns.advance)

    async def _call(self) -> None:
        record = self._record
        try:
            turn = await self._start()
            await (self._ask(turn) if self._work.kind == "model" else self._run_tools(turn))
            record.status = 200
        except ApiError as error:
            record.status, record.cause = error.status, error.cause
            await self._store(self._failure(error))
        except Exception as error:
            # Taking the step again would pay for the model's reply over and over.
            log.error("%s crashed: %s", record.id, describe_crash(error))
            record.status, record.cause = 500, type(error).__name__
            message = f"The gateway failed. Its log has the place, under {record.id}."
            await self._store(partial(outcomes.crashed, message))

    def _failure(self, error: ApiError) -> Outcome:
        entries, thread = self._entries, self._job.thread
        if self._work.kind == "model" and compaction.is_overflow(error, entries, thread):
            return partial(outcomes.overflowed, error, compaction.remedy(entries, thread))
        media = conversation.unread_media(entries, thread)
        if error.status == 400 and not media and conversation.has_earlier_links(entries, thread):
            return partial(outcomes.links_failed, error)
        return partial(outcomes.failed, error, media, self._settings.retry_waits)

    async def _start(self) -> Turn:
        job, engine, operations = self._job, self._services.engine, self._services.operations
        operations.accepting()
        caller = await operations.resume(job.session.sponsor.key, job.session.sponsor.headers)
        self._record.key = caller.key
        if self._work.kind == "tools":
            caller = _sparing_the_executor(caller)
        agent = job.agent if job.thread.kind == "primary" else agent_of(job.thread, job.agent)
        summarising = bool(self._work.summarises)
        if summarising:
            room = prompt.max_tokens(engine, agent)
            messages = compaction.asking_for_summary(self._entries, job.thread, room)
        else:
            messages = conversation.messages(self._entries, job.thread)
        request = prompt.request(engine, agent, job.agent, messages, may_call=not summarising)
        plan = prompt.plan_step(engine, request, caller, self._record)
        tools = web_tools.bounded(engine, plan, agent, job.agent, job.session.allowed_hosts)
        tools |= {} if plan.advisors else {ADVISOR: _BarredAdvisor}
        return engine.start(plan, caller, self._record, max_rounds=1, tools=tools)

    async def _ask(self, turn: Turn) -> None:
        job, whole = self._job, Fold()
        previews = Previews(partial(self._services.feed.preview, job.session.id, job.thread.id))
        async with aclosing(loop.events(turn)) as stream:
            async for events in stream:
                whole.add(events)
                if not self._work.summarises:
                    previews.add(events)
        reason = whole.message["stop_reason"]
        if self._work.summarises:
            # OpenAI-style servers say `max_tokens` for a full context too.
            if reason in outcomes.OUT_OF_TOKENS:
                raise ApiError(400, f"{TOO_LONG} for its summary to be finished", cause=TOO_LONG)
            await self._store(partial(outcomes.summarised, whole.message))
            return
        ran_out = reason == "model_context_window_exceeded"
        if ran_out and compaction.remedy(self._entries, job.thread).summarise_before:
            raise ApiError(400, f"{TOO_LONG} to leave room for the reply", cause=TOO_LONG)
        asked_twice = len(self._record.calls) > 1
        reply = outcomes.Round(whole.message, previews.event_ids, previews.last_opened, asked_twice)
        await self._store(partial(outcomes.replied, reply, self._settings.max_rounds))

    async def _run_tools(self, turn: Turn) -> None:
        async with aclosing(loop.events(turn)) as stream:
            async for events in stream:
                for block in (e.content_block for e in events if isinstance(e, BlockStart)):
                    failed = error_code(block) is not None
                    result = outcomes.Result(block, _shown(turn, block), failed)
                    if not await self._store(partial(outcomes.ran, result)):
                        return

    async def _store(self, outcome: Outcome | None = None) -> bool:
        """Charge for what has been used. Returns whether there is more of this work to do."""

        def change(draft: Draft) -> bool:
            for payer, spend in self._owed:
                draft.charge(draft.threads[payer], spend)
            # Work that was interrupted, or that another worker finished first, has no outcome.
            thread = draft.threads.get(self._job.thread.id)
            if outcome is None or thread is None or thread.work != self._work:
                return False
            outcome(draft, thread)
            return thread.work == self._work

        async with self._storing:
            self._owed += self._meter.take()
            more, self._owed = await self._commit(change), []
        return more

    async def _commit(self, change: Callable[[Draft], bool]) -> bool:
        """What has been paid for waits here for as long as the database is away."""
        job, commit = self._job, self._services.journal.commit
        payers = [payer for payer, _ in self._owed]
        while True:
            try:
                more, draft = await commit(job.owner, job.session.id, change, payers)
            except ApiError as error:
                if error.status == 404:
                    return False
                log.warning("%s waits to be stored: %s", self._record.id, error.cause)
                await asyncio.sleep(_PAUSE_FOR_DATABASE)
            else:
                self._changes.append(draft)
                return more

    async def _unless_interrupted(self, doing: Coroutine[None, None, None]) -> None:
        """An interrupt has already changed the session. All that is left is to stop."""
        job = self._job
        place = job.owner, job.session.id, job.thread.id, job.session.seq
        with self._services.feed.watch(*place) as watch:
            work = asyncio.create_task(doing)
            watcher = asyncio.create_task(self._stop_if_replaced(watch, work))
            try:
                await asyncio.wait([work])
            finally:
                for task in (work, watcher):
                    task.cancel()
                await asyncio.wait([work, watcher])
        if not work.cancelled():
            work.result()

    async def _stop_if_replaced(self, watch: Watch, work: asyncio.Task[None]) -> None:
        job, storage = self._job, self._services.storage
        current = partial(rows.thread, storage.cipher(job.owner), job.session.id, job.thread.id)
        interrupted = False
        while not watch.ended:
            try:
                if interrupted and (await storage.read(current)).work != self._work:
                    break
                interrupted = False
                await watch.wait()
                interrupted = any(each["type"] == "user.interrupt" for each in await watch.take())
            except ApiError as error:
                if error.status == 404:
                    break
                await asyncio.sleep(_PAUSE_FOR_DATABASE)
        # Cancelled in the middle of a commit, it could not tell whether it had been charged.
        async with self._storing:
            work.cancel()


class _BarredAdvisor(Advisor):
    async def run(self, call: Block, run: ToolRun) -> list[Block]:
        run.cause = "the policy refuses the advisor"
        return [self.error(call, "unavailable")]


def _sparing_the_executor(caller: Caller) -> Caller:
    """The engine admits the executor before anything else, but this step will not call it."""
    asked = False

    async def admit(target: Target) -> None:
        nonlocal asked
        if asked:
            await caller.admit(target)
        asked = True

    return replace(caller, admit=admit)


def _shown(turn: Turn, result: Block) -> list[Block]:
    """Clients see what the model reads, unless it is advice that only the model may."""
    content = result["content"]
    if code := error_code(result):
        return [text(f"The call failed: {code}.")]
    if isinstance(content, dict) and content["type"] == "advisor_redacted_result":
        return [{"type": "redacted"}]
    answers, call_id = turn.history.messages[-1]["content"], upstream_id(result["tool_use_id"])
    return blocks_of(next(each["content"] for each in answers if each["tool_use_id"] == call_id))
