"""Writing the ledger. An entry, its day's sums and its key's spend go in together or not at all."""

import time
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager

import sqlalchemy as sa
from msgspec.structs import asdict

from secondchair.config import Config
from secondchair.store import tables
from secondchair.store.database import Database
from secondchair.store.entry import Entry
from secondchair.store.totals import DAY, Bounded, Event, Group, Totals, day_of
from secondchair.wire.codec import encode

PURGE_ROWS = 5000
REASONS_A_DAY = 500


@contextmanager
def opened(config: Config) -> Iterator[Database]:
    """The database for the length of a command, up to date and with its failures explained."""
    database = Database(config)
    try:
        with database.explained():
            database.upgrade(tables.SCHEMA)
            yield database
    finally:
        database.close()


class Ledger:
    def __init__(self, database: Database, known: Container[str]) -> None:
        self._engine = database.engine
        self._known = known
        self._insert = _insert_from_json(database)
        self._add = {
            table: database.adding(table) for table in (tables.sums, tables.events, tables.spend)
        }
        self._day, self._reason = "", Bounded(REASONS_A_DAY)

    def write(self, entries: Sequence[Entry], totals: Totals | None = None) -> None:
        """An entry that is already there counts once, so a write in doubt can be repeated."""
        with self._engine.connect() as connection:
            batch = encode(entries).decode()
            added = connection.execute(self._insert, {"batch": batch}).rowcount
            if added == len(entries):
                self._add_up(connection, totals or Totals(entries, self._known))
                connection.commit()
                return
        if added:
            for entry in entries:
                self.write([entry])

    def _add_up(self, connection: sa.Connection, totals: Totals) -> None:
        spent: Counter[tuple[str, str]] = Counter()
        groups = [(Group(*group), sums) for group, sums in sorted(totals.sums.items())]
        for group, sums in groups:
            if group.key and sums.cost:
                spent[group.day, group.key] += sums.cost
                spent[group.day[:7], group.key] += sums.cost
        events: Counter[Event] = Counter()
        for event, count in totals.events.items():
            if event.day > self._day:
                self._day, self._reason = event.day, Bounded(REASONS_A_DAY)
            events[event._replace(reason=self._reason(event.reason))] += count
        # Every writer locks rows in the same order, so none can deadlock.
        rows = {
            tables.sums: [group._asdict() | asdict(sums) for group, sums in groups],
            tables.events: [each._asdict() | {"count": events[each]} for each in sorted(events)],
            tables.spend: [
                {"period": period, "key": key, "cost": cost}
                for (period, key), cost in sorted(spent.items())
            ],
        }
        for table, values in rows.items():
            if values:
                connection.execute(self._add[table], values)

    def purge(self, keep_days: int) -> bool:
        """Delete some of what is past keeping, few enough to hold no one up. True if it was all."""
        now, requests = time.time(), tables.requests
        before = (now // DAY - keep_days) * DAY
        oldest = sa.select(requests.c.at).where(requests.c.at < before).order_by(requests.c.at)
        with self._engine.begin() as connection:
            last = connection.scalar(oldest.offset(PURGE_ROWS).limit(1))
            if last is not None:
                connection.execute(requests.delete().where(requests.c.at <= last))
                return False
            connection.execute(requests.delete().where(requests.c.at < before))
            for table in (tables.sums, tables.events):
                connection.execute(table.delete().where(table.c.day < day_of(before)))
            last_month = day_of(now - 31 * DAY)[:7]
            connection.execute(tables.spend.delete().where(tables.spend.c.period < last_month))
            connection.execute(tables.counters.delete().where(tables.counters.c.expires < now))
        return True


def _insert_from_json(database: Database) -> sa.Executable:
    """The database takes the batch apart. Row by row, Python would spend several times as long."""
    batch = sa.bindparam("batch", type_=sa.Text)
    if database.is_sqlite:
        entry = sa.func.json_each(batch).table_valued("value").c.value
    else:
        entry = sa.func.json_array_elements(sa.cast(batch, sa.JSON)).table_valued("value").c.value

    def take(column: sa.Column[object]) -> sa.ColumnElement[object]:
        if column.name == "entry":
            return entry
        return sa.cast(sa.type_coerce(entry, sa.JSON)[column.name].as_string(), column.type)

    columns = list(tables.requests.columns)
    # Without a WHERE, SQLite reads the ON of ON CONFLICT as that of a join.
    rows = sa.select(*map(take, columns)).where(sa.true())
    insert = database.insert(tables.requests).from_select(columns, rows).on_conflict_do_nothing()
    return insert.execution_options(preserve_rowcount=True)
