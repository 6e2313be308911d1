"""The table of keys. A key never changes, except to be revoked, and is never deleted."""

import time

import sqlalchemy as sa

from secondchair.store import tables
from secondchair.store.database import Database
from secondchair.store.key import Key, Terms, digest, new_secret
from secondchair.store.totals import day_of
from secondchair.wire.codec import encode
from secondchair.wire.errors import SetupError

_keys, _spend = tables.keys, tables.spend
_REVISION = sa.select(sa.func.count() + sa.func.count(_keys.c.revoked))
_SPENT = sa.select(_spend).where(
    (_spend.c.period == sa.bindparam("day")) | (_spend.c.period == sa.bindparam("month"))
)


class KeyTable:
    def __init__(self, database: Database) -> None:
        self._engine = database.engine

    def add(self, name: str, terms: Terms) -> str:
        """Returns the secret, which is stored nowhere."""
        secret = new_secret()
        row = {"digest": digest(secret), "terms": encode(terms).decode(), "created": time.time()}
        try:
            with self._engine.begin() as connection:
                connection.execute(_keys.insert().values(name=name, **row))
        except sa.exc.IntegrityError:
            raise SetupError(
                f"There is already a key named {name!r}. The ledger knows a key by its name, so"
                " even a revoked one keeps it. Choose another."
            ) from None
        return secret

    def revoke(self, name: str) -> None:
        revoked = sa.func.coalesce(_keys.c.revoked, time.time())
        with self._engine.begin() as connection:
            update = _keys.update().where(_keys.c.name == name).values(revoked=revoked)
            if not connection.execute(update).rowcount:
                raise SetupError(f"There is no key named {name!r}. Run: secondchair keys list")

    def all(self) -> list[Key]:
        with self._engine.connect() as connection:
            rows = connection.execute(_keys.select().order_by(_keys.c.created))
            return [Key.from_row(*row) for row in rows]

    def revision(self) -> int:
        """A number that grows with every change."""
        with self._engine.connect() as connection:
            return int(connection.execute(_REVISION).scalar_one())

    def spent(self, keys: list[Key]) -> dict[str, int]:
        """Nano-dollars in the present day or month, whichever each key's budget goes by."""
        day = day_of(time.time())
        with self._engine.connect() as connection:
            rows = connection.execute(_SPENT, {"day": day, "month": day[:7]})
            costs = {(period, key): cost for period, key, cost in rows}
        return {key.name: costs.get((key.terms.period(day), key.name), 0) for key in keys}
