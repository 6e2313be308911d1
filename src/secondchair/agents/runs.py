"""DBOS, which sees that a working thread's steps are taken, here or by another worker.

From the moment a thread starts work until it next stops, it has one workflow: a run. A run has no
arguments, result or checkpoints. It finds its thread by its own random id, and the thread says what
is left to do, so DBOS's tables hold nothing of any session.

DBOS recovers a dead worker's workflows when told which worker is dead. Each worker therefore counts
heartbeats in a row of its own, and watches the others' counts by its own clock. One that was
wrongly taken for dead sees its runs under another's name, and lets them go.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import sqlalchemy as sa

# DBOS enters this package by a submodule, and so takes the import locks in the opposite order to
# the ledger's thread, which may be importing it at the same moment. Python then fails both.
import sqlalchemy.dialects.postgresql
from dbos import DBOS, DBOSClient, DBOSConfig, DBOSPortableJSONSerializer

from secondchair.agents.storage import Storage
from secondchair.agents.tables import workers
from secondchair.wire.blocks import new_id
from secondchair.wire.errors import ApiError, describe_crash

log = logging.getLogger(__name__)
# Given a handler, DBOS adds none of its own, and its lines go to the gateway's log.
logging.getLogger("dbos").addHandler(logging.NullHandler())

Step = Callable[[], Awaitable[bool]]
"""Does a run's next piece of work, and says whether there is more."""

# DBOS gives a workflow only to workers of the same version. Every release has this same workflow,
# and the state is in our own tables, so that any release can finish what another began.
_NAME, _VERSION, _QUEUE, _WORKFLOW = "secondchair", "1", "threads", "run"
_BEATS_PER_TAKEOVER = 5
_SWEEP = 2000
_PAUSE_AFTER_FAULT = 2.0


class Runs:
    """DBOS is global to a process, and so there can be one of these."""

    def __init__(self, storage: Storage, takeover_after: float) -> None:
        self._storage = storage
        self._takeover_after = takeover_after
        self._worker = new_id("worker_")
        self._heard: dict[str, tuple[int, float]] = {}
        self._steps: set[asyncio.Task[bool]] = set()
        self._driving: dict[str, Step] = {}
        self._stopping = False

    def launch(self, steps_of: Callable[[str], Step], loop: asyncio.AbstractEventLoop) -> None:
        """Blocks. Workflows run on DBOS's own event loop, and their steps on `loop`."""

        @DBOS.workflow(name=_WORKFLOW)
        async def workflow() -> None:
            run = DBOS.workflow_id or ""
            driving = asyncio.run_coroutine_threadsafe(self._drive(run, steps_of(run)), loop)
            await asyncio.wrap_future(driving)

        database = self._storage.database
        url = database.url.render_as_string(hide_password=False)
        serializer = DBOSPortableJSONSerializer()  # The default is pickle.
        config: DBOSConfig = {
            "name": _NAME,
            "application_version": _VERSION,
            "executor_id": self._worker,
            "system_database_url": url,
            "system_database_engine": self._storage.writer if database.is_sqlite else None,
            "serializer": serializer,
            "sys_db_pool_size": 5,
            "max_executor_threads": 4,
            "run_migrations": False,
            "enable_otlp": False,
            "log_level": "ERROR",
        }
        with database.explained():
            self._beat()
            DBOS.migrate(url)
            self._client = DBOSClient(
                system_database_engine=self._storage.writer,
                serializer=serializer,
                application_name=_NAME,
            )
            # DBOS would take a second to notice a queue that is registered after its launch.
            self._client.register_queue(_QUEUE)
            DBOS(config=config)
            DBOS.launch()

    def enqueue(self, connection: sa.Connection, run: str) -> None:
        self._client.enqueue_in_transaction(
            connection,
            {
                "workflow_name": _WORKFLOW,
                "queue_name": _QUEUE,
                "workflow_id": run,
                "app_version": _VERSION,
            },
        )

    def wake(self) -> None:
        if not self._stopping:
            DBOS.wake_queue(_QUEUE)

    def alone(self) -> bool:
        return len(self._heard) == 1

    async def keep_watch(self) -> None:
        """Run for as long as the worker does."""
        while True:
            try:
                await asyncio.to_thread(self._beat)
                if not self._stopping:
                    driving = dict(self._driving)
                    elsewhere = await asyncio.to_thread(self._check_workers)
                    for run in elsewhere & driving.keys():
                        log.info("another worker has taken over %s", run)
                        self._let_go(run, driving[run])
            except Exception as error:
                if not self._stopping:
                    log.warning("agent workers cannot be checked: %s", describe_crash(error))
            await asyncio.sleep(self._takeover_after / _BEATS_PER_TAKEOVER)

    async def drain(self, timeout: float) -> None:
        """Take on no more work, and give the steps under way time to store their results."""
        self._stopping = True
        await asyncio.to_thread(DBOS.destroy)
        if self._steps:
            await asyncio.wait(self._steps, timeout=timeout)
        for step in self._steps:
            step.cancel()
        await asyncio.gather(*self._steps, return_exceptions=True)

    def close(self) -> None:
        """Blocks. With its row gone, this worker's runs are taken over without a wait."""
        DBOS.destroy(destroy_registry=True)
        with suppress(sa.exc.DBAPIError), self._storage.transaction() as connection:
            connection.execute(workers.delete().where(workers.c.id == self._worker))

    async def _drive(self, run: str, step: Step) -> None:
        """DBOS leaves a cancelled workflow to be recovered. A step that has begun outlives it."""
        self._driving[run] = step
        try:
            while not self._stopping and self._driving.get(run) is step:
                task = asyncio.create_task(_outlasting_faults(step, run))
                self._steps.add(task)
                task.add_done_callback(self._steps.remove)
                if not await asyncio.shield(task):
                    return
        finally:
            self._let_go(run, step)
        raise asyncio.CancelledError

    def _let_go(self, run: str, step: Step) -> None:
        """Take no further step of a run, unless DBOS has since handed it to this worker anew."""
        if self._driving.get(run) is step:
            del self._driving[run]

    def _beat(self) -> None:
        with self._storage.transaction() as connection:
            beat = self._storage.database.adding(workers)
            connection.execute(beat, {"id": self._worker, "beats": 1})

    def _check_workers(self) -> set[str]:
        """Recover dead workers' runs and forget finished ones. Returns those that others have."""
        # Runs first: a worker has its row before it has any, so one without a row is gone.
        pending = DBOS.list_workflows(status="PENDING", load_input=False, load_output=False)
        with self._storage.transaction() as connection:
            silent = self._silent(dict(connection.execute(sa.select(workers)).all()))
            if silent:
                connection.execute(workers.delete().where(workers.c.id.in_(silent)))
        alive = self._heard.keys() - silent | {self._worker}
        if dead := {run.executor_id for run in pending if run.executor_id} - alive:
            log.info("taking over the agent sessions of %s", ", ".join(dead))
            DBOS.recover_workflows(list(dead))
            self.wake()
        finished = DBOS.list_workflows(
            status="SUCCESS", limit=_SWEEP, load_input=False, load_output=False
        )
        if finished:
            DBOS.delete_workflows([run.workflow_id for run in finished])
        return {run.workflow_id for run in pending if run.executor_id != self._worker}

    def _silent(self, beats: dict[str, int]) -> set[str]:
        moment, known = time.monotonic(), self._heard
        self._heard = {
            worker: known[worker] if known.get(worker, (0, 0))[0] == count else (count, moment)
            for worker, count in beats.items()
        }
        limit = moment - self._takeover_after
        return {worker for worker, (_, heard) in self._heard.items() if heard < limit}


async def _outlasting_faults(step: Step, run: str) -> bool:
    """DBOS would store an exception, and would end the run with its thread still at work."""
    try:
        return await step()
    except Exception as error:
        cause = error.cause if isinstance(error, ApiError) else describe_crash(error)
        log.error("a step of %s failed, and will be taken again: %s", run, cause)
        await asyncio.sleep(_PAUSE_AFTER_FAULT)
        return True
