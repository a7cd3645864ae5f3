"""Alembic's entry point. `formats.migrate` supplies the connection and the transaction."""

from alembic import context

from pytest_mlexp.store.tables import schema

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=schema.metadata,
    version_table=schema.version.name,
)
context.run_migrations()
