"""The schema. Every `body` is sealed; the other columns hold ids, states, counts and times."""

from typing import Any

import sqlalchemy as sa

from secondchair.store.database import Schema
from secondchair.store.layout import MIGRATIONS

metadata = sa.MetaData()
SCHEMA = Schema(metadata, MIGRATIONS / "agents")


def _required(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _key(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _resource(name: str, *columns: sa.Column[Any]) -> sa.Table:
    return sa.Table(
        name,
        metadata,
        _key("id"),
        _required("owner"),
        _required("created_at", sa.BigInteger),
        sa.Column("archived_at", sa.BigInteger),
        *columns,
        sa.Index(f"{name}_by_owner", "owner", "created_at", "id"),
    )


agents = _resource("agents", _required("version", sa.Integer))
versions = sa.Table(
    "agent_versions", metadata, _key("agent"), _key("version", sa.Integer), _required("body")
)
environments = _resource("agent_environments", _required("body"))
sessions = _resource(
    "agent_sessions",
    _required("agent"),
    _required("agent_version", sa.Integer),
    _required("status"),
    _required("seq", sa.BigInteger),
    _required("body"),
)
# Apart from its session, whose row is written again at every step.
snapshots = sa.Table("agent_snapshots", metadata, _key("session"), _required("body"))
threads = sa.Table(
    "agent_threads",
    metadata,
    _key("id"),
    _required("session"),
    _required("created_at", sa.BigInteger),
    _required("status"),
    sa.Column("run", sa.Text),
    _required("body"),
    sa.Index("agent_threads_by_session", "session", "status"),
    sa.Index("agent_threads_by_run", "run"),
)
events = sa.Table(
    "agent_events",
    metadata,
    _key("thread"),
    _key("seq", sa.BigInteger),
    _required("type"),
    sa.Column("processed_at", sa.BigInteger),
    _required("body"),
)
entries = sa.Table(
    "agent_transcripts", metadata, _key("thread"), _key("position", sa.Integer), _required("body")
)
workers = sa.Table("agent_workers", metadata, _key("id"), _required("beats", sa.BigInteger))
