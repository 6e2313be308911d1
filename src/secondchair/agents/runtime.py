"""One worker's share of Managed Agents: started on first use, stopped with the worker."""

import asyncio

from secondchair.agents import prompt, step
from secondchair.agents.feed import Feed
from secondchair.agents.journal import Journal
from secondchair.agents.runs import Runs
from secondchair.agents.services import Operations, Services
from secondchair.agents.storage import Storage
from secondchair.engine.engine import Engine
from secondchair.store.prices import Prices


class Runtime:
    def __init__(
        self, engine: Engine, operations: Operations, loop: asyncio.AbstractEventLoop
    ) -> None:
        """Blocks, so call it on a thread, and then call `start` on `loop`."""
        config = engine.config
        storage = Storage(config, engine.keyring)
        self._runs = runs = Runs(storage, config.agents.takeover_after)
        feed, prices = Feed(storage), Prices(config)
        prices.load()
        journal = Journal(storage, feed, runs)
        self.services = Services(
            prompt.for_sessions(engine), operations, prices, storage, feed, journal
        )
        self._chores: list[asyncio.Task[None]] = []
        self._drained: asyncio.Task[None] | None = None
        try:
            runs.launch(lambda run: step.Run(self.services, run).step, loop)
        except BaseException:
            self._close()
            raise

    def start(self) -> None:
        chores = self.services.feed.poll(self._runs.alone), self._runs.keep_watch()
        self._chores = [asyncio.create_task(chore) for chore in chores]

    def draining(self) -> None:
        timeout = self.services.engine.config.server.drain_timeout
        self._drained = self._drained or asyncio.create_task(self._runs.drain(timeout))
        self.services.feed.end_streams()

    async def aclose(self) -> None:
        self.draining()
        assert self._drained
        await self._drained
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)
        await asyncio.to_thread(self._close)

    def _close(self) -> None:
        self._runs.close()
        self.services.storage.close()
