"""What becomes of a finished request. The event loop only hands it over.

    finish -> clerk's thread: price, add up, metrics, log, spans -> writer's thread: database

They are two threads so that logs and metrics go on while the database hangs.
"""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import Callable, Container
from typing import TYPE_CHECKING

from secondchair.config import Config
from secondchair.server.operations import logs
from secondchair.server.operations.access import Access
from secondchair.server.operations.metrics import Metrics
from secondchair.server.operations.writer import BATCH, STALLED, Writer
from secondchair.store.entry import Entry, enter
from secondchair.store.key import Key
from secondchair.store.prices import Prices
from secondchair.store.totals import Totals
from secondchair.wire.errors import SetupError
from secondchair.wire.record import Record

if TYPE_CHECKING:
    from secondchair.server.operations.spans import Spans

TICK = 0.2
FULL = "the ledger's buffer is full"

log = logging.getLogger(__name__)


class Books:
    def __init__(self, config: Config, keys: list[Key], known: Container[str]) -> None:
        self._config, self._known = config, known
        self._prices = Prices(config)
        self._spans = _open_spans(config)
        self.metrics = Metrics(known)
        self.writer = Writer(config, known, self.metrics)
        self.access = Access(keys, self._prices, self.writer.counters, self.catch_up)
        self._finished: deque[Record | Entry] = deque()
        self._taken = 0
        self.in_use = False
        self._settling = threading.Lock()
        self._stop, self._settled, self._last = (threading.Event() for _ in range(3))
        self._clerk = threading.Thread(target=self._keep_settling, name="clerk", daemon=True)
        self._scribe = threading.Thread(target=self._keep_writing, name="writer", daemon=True)
        self._clerk.start()
        self._scribe.start()

    @property
    def full(self) -> bool:
        return self._taken - self.writer.written >= self._config.ledger.buffer

    def finish(self, record: Record) -> None:
        if record.cause == FULL:
            if len(self._finished) < self._config.ledger.buffer:
                self._finished.append(record)
            return
        self._taken += 1
        if record.key in self.access.budgeted and self._prices.loaded:
            # The key's very next request must see this one's cost.
            entry = self._enter(record)
            self.access.spent_here[entry.key] += entry.cost
            self._finished.append(entry)
        else:
            self._finished.append(record)

    async def catch_up(self) -> None:
        """Wait for the keys to be read anew. The round under way may have begun too early."""
        wanted = self.writer.rounds + 2
        await self._wait_for(lambda: self.writer.rounds >= wanted)

    async def flush(self) -> None:
        """Wait for what has finished by now to be written."""
        wanted = self._taken
        await asyncio.to_thread(self.settle)
        self._settled.set()
        await self._wait_for(lambda: self.writer.written >= wanted)

    async def _wait_for(self, done: Callable[[], bool]) -> None:
        while self.writer.healthy and not done():  # noqa: ASYNC110 (it is a thread that acts)
            await asyncio.sleep(0.02)

    def settle(self) -> None:
        """Blocks."""
        with self._settling:
            while waiting := min(len(self._finished), BATCH):
                finished = (self._finished.popleft() for _ in range(waiting))
                entries = [
                    each if isinstance(each, Entry) else self._enter(each) for each in finished
                ]
                totals = Totals(entries, self._known)
                served = [entry for entry in entries if entry.cause != FULL]
                if len(served) == len(entries):
                    self.writer.queue.append((entries, totals))
                elif served:
                    self.writer.queue.append((served, Totals(served, self._known)))
                self._report(entries, totals)

    def _enter(self, record: Record) -> Entry:
        try:
            return enter(record, self._prices)
        except Exception:
            log.exception("%s could not be priced.", record.id)
            bare = Record(record.id, "", record.at, tenant=record.tenant, key=record.key)
            bare.status, bare.cause = record.status, "its record could not be read"
            return enter(bare, self._prices)

    def _report(self, entries: list[Entry], totals: Totals) -> None:
        try:
            self.metrics.count(entries, totals)
            if self._config.telemetry.log_requests:
                logs.log_requests(entries)
            if any(event.outcome == "breach" for event in totals.events):
                logs.log_breaches(entries)
            if self._spans:
                self._spans.send(entries)
        except Exception:
            log.exception("Telemetry failed for %d requests.", len(entries))

    def _keep_settling(self) -> None:
        while not self._stop.wait(TICK):
            if self.in_use and not self._prices.loaded:
                self._prices.load()  # While the first request is still with its model.
            self.settle()
            self._settled.set()

    def _keep_writing(self) -> None:
        while not self._last.is_set():
            self._settled.wait(2 * TICK)
            self._settled.clear()
            if not self._last.is_set():
                self.writer.sync(self.access)
        self.writer.close()

    def close(self) -> None:
        """Blocks until every record is in the database or set aside."""
        self._stop.set()
        self.settle()
        self._last.set()
        self._settled.set()
        self._scribe.join(2 * STALLED)
        if self._scribe.is_alive():
            self.writer.set_aside()
        if self._spans:
            self._spans.close()


def _open_spans(config: Config) -> Spans | None:
    if config.telemetry.otlp_endpoint is None:
        return None
    try:
        from secondchair.server.operations.spans import Spans
    except ImportError:
        raise SetupError(
            'telemetry.otlp_endpoint: OpenTelemetry is missing. Run: pip install ".[otel]"'
        ) from None
    return Spans(config, config.telemetry.otlp_endpoint)
