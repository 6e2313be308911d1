"""Lists, a page at a time. A cursor holds a position, so that new rows shift nothing."""

import operator
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

import msgspec
import sqlalchemy as sa
from msgspec import Meta, Struct, field

from secondchair.agents.fields import EPOCH, Id
from secondchair.wire.codec import Json, decode, encode
from secondchair.wire.errors import invalid

Order = Literal["asc", "desc"]
Limit = Annotated[int, Meta(ge=1, le=1000)]

# One event may hold megabytes of images, and a thousand of those would not fit in memory.
PAGE_BYTES = 4 * 1024 * 1024
_LAZILY = {"stream_results": True, "max_row_buffer": 25}

_Moment = Annotated[datetime, Meta(tz=True)]
_Number = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Listing(Struct):
    """The query parameters that lists share."""

    limit: Limit = 20
    page: str | None = None
    order: Order = "desc"
    include_archived: bool = False
    gt: _Moment | None = field(default=None, name="created_at[gt]")
    gte: _Moment | None = field(default=None, name="created_at[gte]")
    lt: _Moment | None = field(default=None, name="created_at[lt]")
    lte: _Moment | None = field(default=None, name="created_at[lte]")

    def within(self, column: sa.ColumnElement[int]) -> list[sa.ColumnElement[bool]]:
        tests = (operator.gt, operator.ge, operator.lt, operator.le)
        return [
            test(column, (moment - EPOCH) // timedelta(microseconds=1))
            for test, moment in zip(tests, (self.gt, self.gte, self.lt, self.lte), strict=True)
            if moment
        ]


class _Cursor(Struct, array_like=True):
    order: Order
    back: bool
    number: _Number
    id: Id


_CURSORS = msgspec.json.Decoder(_Cursor)


def listed(table: sa.Table, owner: str, listing: Listing) -> list[sa.ColumnElement[bool]]:
    """The conditions on a list of agents, environments or sessions."""
    unarchived = [] if listing.include_archived else [table.c.archived_at.is_(None)]
    return [table.c.owner == owner, *unarchived, *listing.within(table.c.created_at)]


def read_page(
    query: sa.Select[Any],
    key: tuple[sa.ColumnElement[int], sa.ColumnElement[str]],
    listing: Listing,
    show: Callable[[sa.Row[Any]], Json],
    connection: sa.Connection,
) -> Json:
    """One page in the order of `key`, with the cursors of its neighbours."""
    cursor = _read_cursor(listing)
    back = cursor is not None and cursor.back
    ascending = (listing.order == "asc") != back
    if cursor:
        position = sa.tuple_(sa.literal(cursor.number, sa.BigInteger), sa.literal(cursor.id))
        query = query.where(sa.tuple_(*key) > position if ascending else sa.tuple_(*key) < position)
    query = query.order_by(*(column if ascending else column.desc() for column in key))
    rows, more = fetch_some(query, listing.limit, connection)
    rows = rows[::-1] if back else rows

    def beyond(index: int, back: bool) -> str:
        number, name = (rows[index]._mapping[column] for column in key)
        return urlsafe_b64encode(encode(_Cursor(listing.order, back, number, name))).decode()

    has_next, has_previous = (True, more) if back else (more, cursor is not None)
    return {
        "data": [show(row) for row in rows],
        "next_page": beyond(-1, False) if rows and has_next else None,
        "prev_page": beyond(0, True) if rows and has_previous else None,
    }


def fetch_some(
    query: sa.Select[Any], limit: int, connection: sa.Connection
) -> tuple[list[sa.Row[Any]], bool]:
    """Up to `limit` rows, or fewer if they are large, and whether there are more."""
    rows: list[sa.Row[Any]] = []
    size = 0
    with connection.execute(query.limit(limit + 1), execution_options=_LAZILY) as found:
        for row in found:
            if len(rows) == limit or size >= PAGE_BYTES:
                return rows, True
            rows.append(row)
            size += sum(len(column) for column in row if isinstance(column, str))
    return rows, False


def _read_cursor(listing: Listing) -> _Cursor | None:
    if not listing.page:
        return None
    try:
        cursor = decode(urlsafe_b64decode(listing.page), _CURSORS)
    except ValueError:
        raise invalid(["page"], "this is not a cursor. Pass next_page as it came.") from None
    if cursor.order != listing.order:
        raise invalid(["page"], f"this cursor is for order={cursor.order}. Keep that order.")
    return cursor
