"""Gateway keys. A secret is 256 random bits, so a plain hash of it cannot be searched."""

import hashlib
import secrets
import sqlite3
from contextlib import closing
from typing import Literal

import msgspec
from msgspec import Struct

from secondchair.config import Config
from secondchair.config.section import Arrangement
from secondchair.store.layout import LEDGER_REVISIONS, head, sqlite_file, version_table
from secondchair.wire.record import DEFAULT_TENANT

PREFIX = "sk-sc-"


class Terms(Struct, frozen=True, kw_only=True):
    """What a key may do."""

    tenant: str = DEFAULT_TENANT
    admin: bool = False
    models: tuple[str, ...] = ()
    """Shell-style patterns. With none, any model is allowed."""
    retention: Arrangement | None = None
    budget: int | None = None
    """Nano-dollars for each `per`."""
    per: Literal["day", "month"] = "month"
    rates: dict[str, str] = {}
    """From a pattern to limits such as `60/minute;900/day`, which each model has to itself."""

    def period(self, day: str) -> str:
        return day if self.per == "day" else day[:7]


class Key(Struct, frozen=True):
    name: str
    digest: str
    terms: Terms
    created: float
    revoked: float | None

    @classmethod
    def from_row(
        cls, name: str, digest: str, terms: str, created: float, revoked: float | None
    ) -> Key:
        return cls(name, digest, msgspec.json.decode(terms, type=Terms), created, revoked)


def new_secret() -> str:
    return PREFIX + secrets.token_urlsafe(32)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def peek(config: Config) -> list[Key] | None:
    """The keys, if they can be had without SQLAlchemy: from SQLite, empty or up to date."""
    if config.database_url is not None:
        return None
    try:
        with closing(sqlite3.connect(sqlite_file(config))) as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                return []
            version = connection.execute(f"SELECT * FROM {version_table(LEDGER_REVISIONS)}")
            if version.fetchall() != [(head(LEDGER_REVISIONS),)]:
                return None
            rows = connection.execute(
                "SELECT name, digest, terms, created, revoked FROM gateway_keys"
            )
            return [Key.from_row(*row) for row in rows]
    except sqlite3.Error:
        return None  # The full path meets the same fault, and explains it.
