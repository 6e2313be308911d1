"""Alembic's entry point. `database.migrate` supplies the connection and the version table."""

from alembic import context

context.configure(**context.config.attributes, render_as_batch=True)
context.run_migrations()
