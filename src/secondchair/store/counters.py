"""A storage for the `limits` library in the database that workers and replicas already share."""

import time

import sqlalchemy as sa
from limits.storage import Storage

from secondchair.store.database import Database
from secondchair.store.tables import counters

_name, _count, _expires = counters.columns


class Counters(Storage):
    def __init__(self, database: Database) -> None:
        super().__init__()
        self._engine = database.engine
        insert = database.insert(counters)
        new, over = insert.excluded, _expires <= sa.bindparam("now")
        self._increment = insert.on_conflict_do_update(
            index_elements=[_name],
            set_={
                _count: sa.case((over, new["count"]), else_=_count + new["count"]),
                _expires: sa.case((over, new["expires"]), else_=_expires),
            },
        ).returning(_count)

    @property
    def base_exceptions(self) -> type[Exception]:
        return sa.exc.SQLAlchemyError

    def incr(self, key: str, expiry: int, amount: int = 1) -> int:
        now = time.time()
        row = {"name": key, "count": amount, "expires": now + expiry, "now": now}
        with self._engine.begin() as connection:
            return int(connection.execute(self._increment, row).scalar_one())

    def get(self, key: str) -> int:
        return int(self._read(_count, key))

    def get_expiry(self, key: str) -> float:
        return self._read(_expires, key) or time.time()

    def _read(self, column: sa.ColumnElement[float], key: str) -> float:
        query = sa.select(column).where(_name == key, _expires > time.time())
        with self._engine.connect() as connection:
            return connection.scalar(query) or 0

    def check(self) -> bool:
        with self._engine.connect() as connection:
            return bool(connection.scalar(sa.select(1)))

    def reset(self) -> int:
        with self._engine.begin() as connection:
            return connection.execute(counters.delete()).rowcount

    def clear(self, key: str) -> None:
        with self._engine.begin() as connection:
            connection.execute(counters.delete().where(_name == key))
