"""Runs Alembic on the connection that `orvanta.store.schema.upgrade` supplies."""

from alembic import context

from orvanta.store import schema, tables

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=tables.metadata,
    version_table=schema.revisions.name,
    render_as_batch=True,
)
context.run_migrations()
