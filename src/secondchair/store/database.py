"""The connection, and schemas kept up to date. Every call here blocks."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from secondchair.config import Config
from secondchair.store.layout import MIGRATIONS, head, sqlite_file, version_table
from secondchair.wire.errors import SetupError

# Without these, libpq waits minutes for a server that has vanished. The URL can override them.
_DEADLINES = {"connect_timeout": "3", "tcp_user_timeout": "10000", "keepalives_idle": "5"}
_MIGRATION_LOCK = 0x5EC0_4DC4


class Schema(NamedTuple):
    """Tables as they are now, and the folder of Alembic revisions that leads to them."""

    metadata: sa.MetaData
    revisions: Path


def database_url(config: Config) -> sa.URL:
    if config.database_url is None:
        return sa.URL.create("sqlite", database=str(sqlite_file(config)))
    try:
        url = sa.make_url(config.database_url)
    except sa.exc.ArgumentError, ValueError:
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise SetupError(
            "database_url: this is not a PostgreSQL address. Write it as"
            " postgresql://USER@HOST/DATABASE, or remove it to use SQLite in state_dir."
        )
    query = {**_DEADLINES, **url.query, "client_encoding": "utf8"}
    return url.set(drivername="postgresql+psycopg", query=query)


class Database:
    def __init__(self, config: Config) -> None:
        self.url = database_url(config)
        self.is_sqlite = config.database_url is None
        try:
            self.engine = sa.create_engine(
                self.url, hide_parameters=True, pool_pre_ping=not self.is_sqlite
            )
        except ImportError:
            raise SetupError(
                'database_url: the PostgreSQL driver is missing. Run: pip install ".[postgres]"'
            ) from None
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _use_wal)

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn a database's failure into a message for the operator."""
        try:
            yield
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            where = f"state_dir: {self.url.database}" if self.is_sqlite else "database_url"
            raise SetupError(f"{where}: {cause}. Check the database and this setting.") from None

    def insert(self, table: sa.Table) -> sqlite.Insert:
        """An INSERT that takes `on_conflict_do_...`, which both dialects spell alike."""
        if self.is_sqlite:
            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)  # type: ignore[return-value]

    def adding(self, table: sa.Table) -> sqlite.Insert:
        """An INSERT that adds to the row with the same primary key, if there is one."""
        insert = self.insert(table)
        sums: Mapping[str, Any] = {
            column.name: column + insert.excluded[column.name]
            for column in table.columns
            if not column.primary_key
        }
        keys: Sequence[sa.Column[Any]] = list(table.primary_key)
        return insert.on_conflict_do_update(index_elements=keys, set_=sums)

    def upgrade(self, schema: Schema) -> None:
        """Bring a schema up to date. Any number of processes may try at once."""
        newest = head(schema.revisions)
        versions = sa.Table(
            version_table(schema.revisions),
            sa.MetaData(),
            sa.Column("version_num", sa.String(32), primary_key=True),
        )

        def current(connection: sa.Connection) -> str | None:
            exists = sa.inspect(connection).has_table(versions.name)
            return connection.scalar(sa.select(versions)) if exists else None

        with self.engine.connect() as connection:
            if current(connection) == newest:
                return
        with self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                _require_unicode(connection)
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            found = current(connection)
            if found is None:
                # An empty database needs no history, which spares a first start Alembic's import.
                schema.metadata.create_all(connection, checkfirst=False)
                versions.create(connection, checkfirst=True)
                connection.execute(versions.insert().values(version_num=newest))
            elif found > newest:
                raise SetupError(
                    f"The database is at {schema.revisions.name} revision {found}, and this"
                    f" secondchair knows only {newest}. Upgrade secondchair."
                )
            elif found < newest:
                migrate(connection, schema.revisions)


def migrate(connection: sa.Connection, revisions: Path) -> None:
    """Run the revisions that the database has not seen."""
    from alembic import command, config

    settings = config.Config(
        attributes={"connection": connection, "version_table": version_table(revisions)}
    )
    settings.set_main_option("path_separator", "newline")
    for name, folder in (("script_location", MIGRATIONS), ("version_locations", revisions)):
        settings.set_main_option(name, str(folder).replace("%", "%%"))
    command.upgrade(settings, "head")


def _require_unicode(connection: sa.Connection) -> None:
    encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise SetupError(
            f"database_url: the database is in {encoding}, which cannot hold every name that a"
            " client may send. Create it with ENCODING 'UTF8'."
        )


def _use_wal(connection: sqlite3.Connection, _: object) -> None:
    """Readers and the writer then never wait for each other."""
    try:
        connection.execute("PRAGMA journal_mode = WAL")
    except sqlite3.OperationalError as error:
        # SQLite does not wait here for another process that is making the same lasting change.
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
