"""The tables as they are now. A change here needs a revision in `migrations/ledger`.

Times are Unix seconds, days are UTC dates as text, and money is in nano-dollars.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    event,
    literal_column,
)

from secondchair.store.database import Schema
from secondchair.store.layout import LEDGER_REVISIONS
from secondchair.store.totals import Event, Group, Sums

metadata = MetaData()
SCHEMA = Schema(metadata, LEDGER_REVISIONS)

requests = Table(
    "ledger_requests",
    metadata,
    Column("id", Text, primary_key=True),
    Column("at", Double, primary_key=True),
    Column("key", Text, nullable=False),
    Column("model", Text, nullable=False),
    Column("status", Integer, nullable=False),
    Column("cost", BigInteger, nullable=False),
    Column("consultations", Integer),
    Column("decisions", Text),
    Column("entry", JSON, nullable=False),
)
Index("ledger_requests_at", requests.c.at)

SHOWN = {
    "consulted": requests.c.consultations.is_not(None),
    "policy": requests.c.decisions.is_not(None),
    "failed": requests.c.status >= literal_column("400"),
}
"""The requests worth finding among millions. Each kind has an index that holds only those."""
_PARTIAL = {Index(f"ledger_requests_{name}", requests.c.at): where for name, where in SHOWN.items()}


@event.listens_for(requests, "before_create")
def _narrow_indexes(table: Table, connection: Connection, **_: object) -> None:
    """`postgresql_where=` would load that dialect, two megabytes, under SQLite as well."""
    for index, where in _PARTIAL.items():
        index.dialect_options[connection.dialect.name]["where"] = where


sums = Table(
    "ledger_sums",
    metadata,
    *(Column(name, Text, primary_key=True) for name in Group._fields),
    *(Column(name, BigInteger, nullable=False) for name in Sums.__struct_fields__),
    sqlite_with_rowid=False,
)

events = Table(
    "ledger_events",
    metadata,
    *(Column(name, Text, primary_key=True) for name in Event._fields),
    Column("count", BigInteger, nullable=False),
)

keys = Table(
    "gateway_keys",
    metadata,
    Column("name", Text, primary_key=True),
    Column("digest", Text, nullable=False),
    Column("terms", Text, nullable=False),
    Column("created", Double, nullable=False),
    Column("revoked", Double),
)

spend = Table(
    "key_spend",
    metadata,
    Column("period", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("cost", BigInteger, nullable=False),
)

counters = Table(
    "rate_counters",
    metadata,
    Column("name", Text, primary_key=True),
    Column("count", BigInteger, nullable=False),
    Column("expires", Double, nullable=False),
)

unsealings = Table(
    "unsealings",
    metadata,
    Column("at", Double, primary_key=True),
    Column("who", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("opened", Integer, nullable=False),
    Column("reason", Text, nullable=False),
)
