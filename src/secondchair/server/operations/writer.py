"""The worker's link to the database: entries go out, and keys and spend come back."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Container
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from secondchair.config import Config
from secondchair.server.operations.access import Access
from secondchair.server.operations.metrics import Metrics
from secondchair.store.entry import Entry
from secondchair.store.totals import Totals
from secondchair.wire.blocks import new_id
from secondchair.wire.codec import encode

if TYPE_CHECKING:
    from limits.storage import Storage

    from secondchair.store.database import Database

BATCH = 2000
PURGE_INTERVAL = 3600
STALLED = 5
"""Seconds after which a database that has not answered counts as away."""

_SET_ASIDE = "unwritten-"

log = logging.getLogger(__name__)


class Writer:
    """`sync` and `close` block, and belong to one thread."""

    def __init__(self, config: Config, known: Container[str], metrics: Metrics) -> None:
        self._config, self._known, self._metrics = config, known, metrics
        self.queue: deque[tuple[list[Entry], Totals]] = deque()
        self.written = 0
        self.rounds = 0
        self._cost_written: Counter[str] = Counter()
        self._opening = threading.Lock()
        self._database: Database | None = None
        self._revision = -1
        self._purge_at = 0.0
        self._failing = False
        self._answered = time.monotonic()

    @property
    def healthy(self) -> bool:
        return not self._failing and time.monotonic() - self._answered < STALLED

    def database(self) -> Database:
        with self._opening:
            if self._database is None:
                from secondchair.store import database, key_table, ledger, tables

                opened = database.Database(self._config)
                opened.upgrade(tables.SCHEMA)
                self._ledger = ledger.Ledger(opened, self._known)
                self._keys = key_table.KeyTable(opened)
                self._database = opened
        return self._database

    def counters(self) -> Storage:
        from secondchair.store.counters import Counters

        if not self.healthy:
            raise ConnectionError
        return Counters(self.database())

    def sync(self, access: Access) -> None:
        try:
            self.database()
            # Keys come first, so that a full disk does not hold up a revocation.
            if (revision := self._keys.revision()) != self._revision:
                access.replace(self._keys.all())
                self._revision = revision
            self._write()
            if access.budgeted:
                spent = self._keys.spent(list(access.budgeted.values()))
                access.spent_besides = {key: spent[key] - self._cost_written[key] for key in spent}
            if time.time() >= self._purge_at:
                self._write_what_was_set_aside()
                if self._ledger.purge(self._config.ledger.keep_days):
                    self._purge_at = time.time() + PURGE_INTERVAL
        except Exception as error:
            if not self._failing:
                log.error("The database is away (%s). Records wait in memory.", _kind(error))
            self._failing = True
            self._metrics.failures.inc()
        else:
            if self._failing:
                log.info("The database is back.")
            self._failing, self._answered = False, time.monotonic()
        self.rounds += 1

    def _write(self) -> None:
        """What is queued now. More may be added meanwhile, and waits its turn."""
        waiting = len(self.queue)
        while waiting:
            (entries, totals), taken = self.queue[0], 1
            while taken < waiting and len(entries) < BATCH:
                entries, taken = entries + self.queue[taken][0], taken + 1
            self._ledger.write(entries, totals if taken == 1 else None)
            for _ in range(taken):
                for (_, _, key, *_), sums in self.queue.popleft()[1].sums.items():
                    self._cost_written[key] += sums.cost
            waiting -= taken
            self.written += len(entries)
            self._metrics.written.inc(len(entries))
            self._answered = time.monotonic()

    def close(self) -> None:
        """Write what is left or, failing that, set it aside in a file for the next start."""
        if self.queue:
            try:
                self.database()
                self._write()
            except Exception:
                self.set_aside()
        if self._database:
            self._database.close()

    def set_aside(self) -> None:
        entries = [entry for batch, _ in list(self.queue) for entry in batch]
        file = self._config.state_dir / new_id(_SET_ASIDE)
        try:
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            file.touch(mode=0o600)
            file.write_bytes(encode(entries))
            file.rename(file.with_suffix(".json"))
        except OSError as error:
            log.error("%d records could not be kept: %s.", len(entries), error.strerror)
            with suppress(OSError):
                file.unlink()
        else:
            log.warning("%d records are set aside in state_dir for the next start.", len(entries))

    def _write_what_was_set_aside(self) -> None:
        for file in self._config.state_dir.glob(f"{_SET_ASIDE}*.json"):
            try:
                entries = msgspec.json.decode(file.read_bytes(), type=list[Entry])
            except (OSError, ValueError) as error:
                # Another worker may have got there first.
                log.warning("%s was not read (%s).", file.name, _kind(error))
                continue
            for start in range(0, len(entries), BATCH):
                self._ledger.write(entries[start : start + BATCH])
            file.unlink(missing_ok=True)


def _kind(error: Exception) -> str:
    """A driver's message can quote a row, so only its code is told."""
    cause = getattr(error, "orig", error)
    return getattr(cause, "sqlite_errorname", None) or type(cause).__name__
