"""Checking that a schema's revisions lead to its tables."""

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from secondchair.store.database import migrate
from secondchair.store.layout import version_table


def differences(database, schema):
    """Run every revision on an empty database, and compare the result with the metadata."""
    with database.engine.begin() as connection:
        migrate(connection, schema.revisions)
        options = {"version_table": version_table(schema.revisions)}
        context = MigrationContext.configure(connection, opts=options)
        return compare_metadata(context, schema.metadata)
