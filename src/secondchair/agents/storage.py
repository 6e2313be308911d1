"""The database, reached from the event loop, and the sealing of what goes into it."""

import asyncio
import json
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import msgspec
import sqlalchemy as sa

from secondchair.agents.tables import SCHEMA
from secondchair.config import Config
from secondchair.engine.keyring import Keyring
from secondchair.engine.sealing import Sealer, SealError
from secondchair.store.database import Database
from secondchair.wire.codec import encode
from secondchair.wire.errors import ApiError

# A sealed body is this byte and then JSON.
_FORMAT = b"1"
# A replica that vanishes inside a transaction would otherwise hold its session's lock for hours.
_LET_GO = "SET LOCAL idle_in_transaction_session_timeout = '10s'"


class Cipher:
    """Binds each body to its owner and its row, so that it opens nowhere else."""

    def __init__(self, keyring: Keyring, owner: str) -> None:
        self.owner = owner
        self._sealer = Sealer(keyring, owner)

    def seal(self, value: object, row: str) -> str:
        return self._sealer.seal(_FORMAT + encode(value), row)

    def open(self, body: str, row: str, shape: Any = Any) -> Any:
        try:
            plain = self._sealer.open(body, row)
        except SealError:
            cause, fix = "does not open with the sealing keys", "Restore the key that sealed it"
        else:
            if plain.startswith(_FORMAT):
                return _decode(memoryview(plain)[1:], shape)
            cause, fix = "is in a newer format", "Upgrade secondchair"
        raise ApiError(500, f"A stored record {cause}. {fix}.", cause=f"a stored record {cause}")


class Storage:
    def __init__(self, config: Config, keyring: Keyring) -> None:
        """Blocks while it brings the tables up to date."""
        self.database = database = Database(config)
        with database.explained():
            database.upgrade(SCHEMA)
        self._keyring = keyring
        self.writer = database.engine
        if database.is_sqlite:
            # SQLite has one writer at a time, and the others sleep and try again. Sharing one
            # connection, with DBOS too, makes that a queue.
            self.writer = sa.create_engine(
                database.url, pool_size=1, max_overflow=0, pool_timeout=None, hide_parameters=True
            )
            sa.event.listen(self.writer, "connect", _prepare_sqlite)
        self._readers = ThreadPoolExecutor(2 if database.is_sqlite else 4, "agents-read")
        self._writers = ThreadPoolExecutor(1 if database.is_sqlite else 4, "agents-write")

    def cipher(self, owner: str) -> Cipher:
        return Cipher(self._keyring, owner)

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        with self.writer.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.database.is_sqlite else _LET_GO)
            yield connection

    async def read[T](self, work: Callable[[sa.Connection], T]) -> T:
        def run() -> T:
            with self.database.engine.connect() as connection:
                return work(connection)

        return await _explained(self._readers, run)

    async def write[T](
        self, work: Callable[[sa.Connection], T], then: Callable[[T], object] | None = None
    ) -> T:
        """One transaction. `then` follows its commit, even if the caller has stopped waiting."""

        def run() -> T:
            with self.transaction() as connection:
                result = work(connection)
            if then:
                then(result)
            return result

        return await _explained(self._writers, run)

    def close(self) -> None:
        self._readers.shutdown()
        self._writers.shutdown()
        self.writer.dispose()
        self.database.close()


def _decode(data: memoryview, shape: Any) -> Any:
    try:
        return msgspec.json.decode(data, type=shape)
    except msgspec.ValidationError:
        # It cannot read the longest negative number that a request may hold and that it writes.
        return msgspec.convert(json.loads(bytes(data)), shape)


async def _explained[T](threads: ThreadPoolExecutor, run: Callable[[], T]) -> T:
    try:
        return await asyncio.get_running_loop().run_in_executor(threads, run)
    except sa.exc.OperationalError, sa.exc.InternalError:
        message = "The gateway cannot use its database. Try again shortly."
        raise ApiError(503, message, cause="the database is unavailable") from None


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # The first three are what DBOS sets on connections of its own.
    connection.isolation_level = "IMMEDIATE"
    for setting in ("busy_timeout = 30000", "foreign_keys = ON", "secure_delete = ON"):
        connection.execute(f"PRAGMA {setting}")
