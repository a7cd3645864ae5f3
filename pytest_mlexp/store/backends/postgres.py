"""PostgreSQL, through psycopg 3. Its readers never block a writer, so nothing is spooled."""

import re
from collections.abc import Mapping
from typing import Any

import psycopg
from psycopg.errors import InsufficientPrivilege, InvalidSchemaName
from psycopg.types.numeric import FloatLoader
from psycopg.types.string import TextLoader
from sqlalchemy import URL, Connection, create_engine, event, func, select, text

from pytest_mlexp.errors import StoreError
from pytest_mlexp.secrecy import mask
from pytest_mlexp.store.backends.database import Answer, Database, Parameters, Refused
from pytest_mlexp.store.tables import schema
from pytest_mlexp.store.tables.views import VIEWS

CONNECT_SECONDS = 5
_WRITERS = 0  # the advisory lock that writers take in turn; a live run holds that of its id
_NAMESPACE = func.hashtext(func.concat("mlexp ", func.current_schema()))

# The default search path starts with the schema that is named after the user. Where there is one
# for each, every member of a team would get a database of their own, and never know. So that
# schema is passed over, unless it holds results already.
_SKIP_OWN_SCHEMA = """
    SELECT set_config(
        'search_path', replace(current_setting('search_path'), '"$user"', '""'), false)
    WHERE NOT EXISTS (
        SELECT FROM pg_tables WHERE schemaname = current_user AND tablename = 'mlexp_version')"""
# A run's lock sits in an idle session. The setting is missing before PostgreSQL 14.
_STAY_CONNECTED = """
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'"""

# Strings, quoted names, comments and casts come first, so that nothing in them is a parameter.
_TOKEN = re.compile(
    r"""\b[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|(\$(?:[A-Za-z_]\w*)?\$).*?\1"""
    r"""|--[^\n]*|/\*.*?\*/|::|(?P<mark>:[A-Za-z_]\w*|\?)""",
    re.DOTALL,
)

# The schema leaves this to us, since naming a dialect there would import it for every user.
schema.undefined.dialect_kwargs["postgresql_where"] = text("value IS NULL")


class RunLock:
    """A lease on a run id: an advisory lock, held by a session of its own while the run lasts."""

    spool = None

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def release(self) -> None:
        self._connection.invalidate()  # ends the server's session, and the lock with it
        self._connection.close()


class Postgres(Database):
    """The tables and views in one schema of a PostgreSQL database."""

    def __init__(self, url: URL, label: str) -> None:
        query = {"connect_timeout": str(CONNECT_SECONDS), "client_encoding": "utf8", **url.query}
        engine = create_engine(
            url.set(drivername="postgresql+psycopg", query=query),
            isolation_level="AUTOCOMMIT",
            pool_pre_ping=True,
        )
        event.listen(engine, "connect", lambda driver, _: driver.execute(_SKIP_OWN_SCHEMA))
        super().__init__(engine, label)

    def begin_read(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")

    def begin_write(self, connection: Connection, wait: float) -> None:
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")
        # Or a laptop that falls asleep in its turn would hold up the whole team.
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '5min'")
        connection.execute(select(func.pg_advisory_xact_lock(_NAMESPACE, _WRITERS)))

    def names(self, connection: Connection) -> set[str]:
        found = connection.exec_driver_sql(
            "SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
            "WHERE n.nspname = current_schema()"
        )
        return set(found.scalars()) & {*schema.metadata.tables, *VIEWS}

    def check(self, connection: Connection) -> None:
        """The server looks after its own files."""

    def writable(self) -> bool:
        with self.reading() as connection:
            return bool(connection.scalar(select(func.has_table_privilege("mlexp_run", "UPDATE"))))

    def explain(self, error: BaseException) -> StoreError:
        reason = mask(str(error)).strip().partition("\n")[0]
        advice = "Check the server, the URL and the user's rights."
        if isinstance(error, InsufficientPrivilege | InvalidSchemaName):
            advice = (
                "Ask for the rights that docs/database.md lists under PostgreSQL, or name a schema "
                "of your own by adding ?options=-csearch_path=NAME to the URL."
            )
        return StoreError(f"Cannot use {self.label}: {reason}. {advice}")

    def select(self, connection: Connection, sql: str, parameters: Parameters) -> Answer:
        driver = connection.connection.driver_connection
        assert driver is not None
        # A cursor can be declared for one SELECT only, and the transaction is read-only besides.
        cursor = psycopg.RawServerCursor(driver, "answer")
        for name, loader in (("numeric", FloatLoader), ("json", TextLoader), ("jsonb", TextLoader)):
            cursor.adapters.register_loader(name, loader)  # as SQLite gives them
        try:
            with cursor:
                cursor.execute(*_numbered(sql, parameters))
                return [column.name for column in cursor.description or ()], cursor.fetchall()
        except psycopg.Error as error:
            if driver.broken:
                raise
            raise Refused(error.diag.message_primary or error) from None
        finally:
            connection.invalidate()  # a function may have left settings or locks in the session

    def lease(self, run_id: int) -> RunLock | None:
        with self.explaining():
            connection = self.engine.connect()
            if connection.scalar(select(func.pg_try_advisory_lock(_NAMESPACE, run_id))):
                connection.exec_driver_sql(_STAY_CONNECTED)
                return RunLock(connection)
            connection.close()
            return None

    def compact(self) -> None:
        """Autovacuum reuses the space."""


def _numbered(sql: str, parameters: Parameters) -> tuple[str, list[Any]]:
    """Rewrite `:name`, or `?` where the parameters are a sequence, as `$1`, `$2`, ..."""
    values: list[Any] = []

    def replace(match: re.Match[str]) -> str:
        mark = match["mark"]
        if mark is None or parameters is None:
            return match[0]
        if isinstance(parameters, Mapping):
            if mark == "?":
                return mark
            if mark[1:] not in parameters:
                raise Refused(f"no value was given for {mark}")
            values.append(parameters[mark[1:]])
        elif mark == "?":
            values.append(None)
        else:
            return mark
        return f"${len(values)}"

    sql = _TOKEN.sub(replace, sql)
    return sql, values if isinstance(parameters, Mapping) else list(parameters or ())
