"""The ledger, keys, rate counters and the record of unsealings."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Double, Integer, Text, text

revision = "0001"
down_revision = None

GROUP = ("day", "tenant", "key", "executor", "advisor", "role", "model", "upstream")
SUMS = """
    requests failed offered consulted consultations calls input_tokens output_tokens
    cache_read_tokens cache_write_tokens searches cost unpriced caching_saved caching_would_save
    chars_read chars_kept
"""
EVENT = ("day", "kind", "name", "outcome", "reason")
SHOWN = {
    "consulted": text("consultations IS NOT NULL"),
    "policy": text("decisions IS NOT NULL"),
    "failed": text("status >= 400"),
}


def upgrade() -> None:
    op.create_table(
        "ledger_requests",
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
    op.create_index("ledger_requests_at", "ledger_requests", ["at"])
    for name, where in SHOWN.items():
        index = f"ledger_requests_{name}"
        op.create_index(
            index, "ledger_requests", ["at"], sqlite_where=where, postgresql_where=where
        )
    op.create_table(
        "ledger_sums",
        *(Column(name, Text, primary_key=True) for name in GROUP),
        *(Column(name, BigInteger, nullable=False) for name in SUMS.split()),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "ledger_events",
        *(Column(name, Text, primary_key=True) for name in EVENT),
        Column("count", BigInteger, nullable=False),
    )
    op.create_table(
        "gateway_keys",
        Column("name", Text, primary_key=True),
        Column("digest", Text, nullable=False),
        Column("terms", Text, nullable=False),
        Column("created", Double, nullable=False),
        Column("revoked", Double),
    )
    op.create_table(
        "key_spend",
        Column("period", Text, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("cost", BigInteger, nullable=False),
    )
    op.create_table(
        "rate_counters",
        Column("name", Text, primary_key=True),
        Column("count", BigInteger, nullable=False),
        Column("expires", Double, nullable=False),
    )
    op.create_table(
        "unsealings",
        Column("at", Double, primary_key=True),
        Column("who", Text, primary_key=True),
        Column("tenant", Text, nullable=False),
        Column("sha256", Text, nullable=False),
        Column("opened", Integer, nullable=False),
        Column("reason", Text, nullable=False),
    )
