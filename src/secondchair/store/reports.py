"""Reading the ledger, for `secondchair usage` and the console."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from secondchair.store import tables
from secondchair.store.database import Database
from secondchair.store.entry import Entry
from secondchair.store.prices import dollars
from secondchair.store.totals import Sums

_sums, _requests = tables.sums.c, tables.requests.c
_ENTRY = msgspec.json.Decoder(Entry)


def cost_in_words(cost: int, unpriced: int) -> str:
    if unpriced:
        return f"{dollars(cost)} + unknown" if cost else "unknown"
    return dollars(cost)


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.0%}"


class Usage(Sums):
    """The sums of some groups, and what follows from them."""

    advisor_cost: int = 0
    search_cost: int = 0

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    @property
    def executor_cost(self) -> int:
        return self.cost - self.advisor_cost - self.search_cost

    @property
    def consult_rate(self) -> float | None:
        return self.consulted / self.offered if self.offered else None

    @property
    def advisor_share(self) -> float | None:
        """Unknown while any part of the cost is."""
        return self.advisor_cost / self.cost if self.cost and not self.unpriced else None

    @property
    def cost_in_words(self) -> str:
        return cost_in_words(self.cost, self.unpriced)

    @property
    def caching_in_words(self) -> str:
        """Whether advisor caching pays."""
        verdicts = (
            (self.caching_saved, "saved", "lost"),
            (self.caching_would_save, "would save", "would lose"),
        )
        return ", ".join(
            f"{gain if amount > 0 else loss} {dollars(abs(amount))}"
            for amount, gain, loss in verdicts
            if amount
        )

    @classmethod
    def total(cls, rows: Iterable[Usage]) -> Usage:
        columns = zip(*map(msgspec.structs.astuple, rows), strict=True)
        return cls(*map(sum, columns))


class Reports:
    """Over the UTC days from `since` to `until`, both included."""

    def __init__(self, database: Database, since: str = "", until: str = "9999-12-31") -> None:
        self._engine = database.engine
        self._days = since, until

    def _rows(self, query: sa.Select[*tuple[Any, ...]]) -> Sequence[sa.Row[*tuple[Any, ...]]]:
        with self._engine.connect() as connection:
            return connection.execute(query).all()

    def usage(self, *by: str) -> dict[tuple[str, ...], Usage]:
        """`by` names fields of `Group`."""
        groups = [_sums[name] for name in by]
        amounts = [
            *(_sums[name] for name in Sums.__struct_fields__),
            *(sa.case((_sums.role == role, _sums.cost), else_=0) for role in ("advisor", "search")),
        ]
        query = sa.select(*map(sa.func.sum, amounts), *groups).group_by(*groups).order_by(*groups)
        rows = self._rows(query.where(_sums.day.between(*self._days)))
        return {row[len(amounts) :]: Usage(*map(int, row[: len(amounts)])) for row in rows}

    def events(self, kind: str, limit: int) -> Sequence[sa.Row[*tuple[Any, ...]]]:
        """Rows of name, outcome, reason and times, the most frequent first."""
        events = tables.events.c
        groups = events.name, events.outcome, events.reason
        times = sa.cast(sa.func.sum(events["count"]), sa.BigInteger).label("times")
        query = sa.select(*groups, times).where(
            events.kind == kind, events.day.between(*self._days)
        )
        return self._rows(query.group_by(*groups).order_by(times.desc(), *groups).limit(limit))

    def latest(self, limit: int, shown: str = "", before: str = "") -> list[Entry]:
        """The newest entries of any day. `shown` is a key of `tables.SHOWN`; `before`, an id."""
        where = [tables.SHOWN[shown]] if shown else []
        # Times can be equal, and SQLite may read one a hair off the entry's own.
        for (at,) in self._rows(sa.select(_requests.at).where(_requests.id == before).limit(1)):
            where += [_requests.at <= at, (_requests.at < at) | (_requests.id < before)]
        return self._entries(where, limit)

    def entry(self, id: str) -> Entry | None:
        return next(iter(self._entries([_requests.id == id], 1)), None)

    def _entries(self, where: Sequence[sa.ColumnElement[bool]], limit: int) -> list[Entry]:
        query = sa.select(sa.cast(_requests.entry, sa.Text)).where(*where)
        rows = self._rows(query.order_by(_requests.at.desc(), _requests.id.desc()).limit(limit))
        return [_ENTRY.decode(text) for (text,) in rows]

    def unsealings(self, limit: int) -> Sequence[sa.Row[*tuple[Any, ...]]]:
        table = tables.unsealings
        return self._rows(table.select().order_by(table.c.at.desc()).limit(limit))
