"""Which format a database has, and how it gets the current one."""

from pathlib import Path

from sqlalchemy import Connection, insert, select

from pytest_mlexp.store.tables import schema
from pytest_mlexp.store.tables.views import create_views, drop_views

# The migrations in order, repeated here because importing Alembic costs every run 0.1 s or more.
FORMATS = ("0001", "0002")
MIGRATIONS = Path(__file__).with_name("migrations")


def stored_format(connection: Connection) -> str | None:
    return connection.scalar(select(schema.version.c.version_num))


def create(connection: Connection) -> None:
    """Give an empty database the current format."""
    schema.metadata.create_all(connection, checkfirst=False)
    connection.execute(insert(schema.version).values(version_num=FORMATS[-1]))
    create_views(connection)


def migrate(connection: Connection) -> None:
    """Bring a database to the current format, inside the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    drop_views(connection)
    command.upgrade(config, "head")
    create_views(connection)
