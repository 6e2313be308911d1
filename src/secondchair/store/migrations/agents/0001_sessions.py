"""Agents, environments, and sessions with their threads, events and transcripts."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text

revision = "0001"
down_revision = None


def required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def key(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def upgrade() -> None:
    resources = {
        "agents": [required("version", Integer)],
        "agent_environments": [required("body")],
        "agent_sessions": [
            required("agent"),
            required("agent_version", Integer),
            required("status"),
            required("seq", BigInteger),
            required("body"),
        ],
    }
    for name, columns in resources.items():
        times = required("created_at", BigInteger), Column("archived_at", BigInteger)
        op.create_table(name, key("id"), required("owner"), *times, *columns)
        op.create_index(f"{name}_by_owner", name, ["owner", "created_at", "id"])
    op.create_table("agent_versions", key("agent"), key("version", Integer), required("body"))
    op.create_table("agent_snapshots", key("session"), required("body"))
    op.create_table(
        "agent_threads",
        key("id"),
        required("session"),
        required("created_at", BigInteger),
        required("status"),
        Column("run", Text),
        required("body"),
    )
    op.create_index("agent_threads_by_session", "agent_threads", ["session", "status"])
    op.create_index("agent_threads_by_run", "agent_threads", ["run"])
    op.create_table(
        "agent_events",
        key("thread"),
        key("seq", BigInteger),
        required("type"),
        Column("processed_at", BigInteger),
        required("body"),
    )
    op.create_table("agent_transcripts", key("thread"), key("position", Integer), required("body"))
    op.create_table("agent_workers", key("id"), required("beats", BigInteger))
