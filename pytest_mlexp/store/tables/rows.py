"""Many rows at a time, in the SQL that both databases share, and the values that go in them.

These go straight to the driver, a few hundred rows to a statement. SQLAlchemy's work on each row
would cost more than the database's, and `executemany` gives up the GIL once a row, which starves
a background writer.
"""

import json
import math
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, TypeVar

import xxhash
from sqlalchemy import Connection, Table

from pytest_mlexp.records import Level
from pytest_mlexp.store.tables import schema

T = TypeVar("T")
SqlRow = tuple[Any, ...]

CHUNK = 500  # rows or keys to a statement


def chunks(items: Sequence[T], size: int = CHUNK) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def marks(count: int, mark: str = "?") -> str:
    return ",".join([mark] * count)


def execute(connection: Connection, sql: str, values: Sequence[Any] = ()) -> list[SqlRow]:
    """Run one of our own statements, with `?` for each value, and return its rows."""
    driver: Any = connection.connection.driver_connection
    if connection.dialect.name == "sqlite":
        cursor = driver.cursor()
    else:
        from psycopg import RawCursor  # its ordinary cursor parses long statements slowly

        cursor, sql = RawCursor(driver), _with_dollars(sql)
    cursor.execute(sql, values)
    return cursor.fetchall() if cursor.description else []


@lru_cache(maxsize=64)
def _with_dollars(sql: str) -> str:
    first, *rest = sql.split("?")
    return first + "".join(f"${number}{text}" for number, text in enumerate(rest, 1))


def execute_in(
    connection: Connection, sql: str, members: Iterable[Any], *values: Any
) -> list[SqlRow]:
    """Run a statement whose `IN ({})` takes the members, with further values after them."""
    found = []
    for chunk in chunks(list(members)):
        found += execute(connection, sql.format(marks(len(chunk))), [*chunk, *values])
    return found


def insert(
    connection: Connection,
    table: Table,
    rows: Sequence[SqlRow],
    *,
    replace: bool = False,
    source: str = "VALUES {}",
) -> None:
    """Insert whole rows with distinct keys. A row that is there already is kept, or replaced."""
    if not rows:
        return
    action = "NOTHING"
    if replace:
        rest = [column.name for column in table.columns if not column.primary_key]
        action = "UPDATE SET " + ",".join(f"{name}=excluded.{name}" for name in rest)
    columns = ",".join(table.columns.keys())
    key = ",".join(table.primary_key.columns.keys())
    sql = f"INSERT INTO {table.name} ({columns}) {source} ON CONFLICT ({key}) DO {action}"
    row = f"({marks(len(table.columns))})"
    for chunk in chunks(rows, min(CHUNK, _most_values(connection) // len(table.columns))):
        execute(connection, sql.format(marks(len(chunk), row)), list(chain.from_iterable(chunk)))


def _most_values(connection: Connection) -> int:
    """Return how many values a statement may have. Before version 3.32, SQLite allows 999."""
    driver = connection.connection.driver_connection
    if isinstance(driver, sqlite3.Connection):
        return driver.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER)
    return 65535


def next_id(connection: Connection, table: Table) -> int:
    return execute(connection, f"SELECT coalesce(max(id), 0) + 1 FROM {table.name}")[0][0]


def key_ids(connection: Connection, keys: Iterable[str]) -> dict[str, int]:
    """Return the ids of those keys that have one."""
    return dict(execute_in(connection, "SELECT key, id FROM mlexp_key WHERE key IN ({})", keys))


def intern(connection: Connection, keys: Iterable[str]) -> dict[str, int]:
    """Return the ids of these keys, giving one to each that is new."""
    distinct = dict.fromkeys(keys)
    ids = key_ids(connection, distinct)
    if new := [key for key in distinct if key not in ids]:
        rows = list(enumerate(new, next_id(connection, schema.key)))
        insert(connection, schema.key, rows)
        ids.update((key, number) for number, key in rows)
    return ids


def short_id(text: str) -> int:
    """Return an id that tells a few texts apart, such as one experiment's splits; 0 for none."""
    # 53 bits survive the floats of JSON and pandas.
    return xxhash.xxh3_64_intdigest(text.encode()) >> 11 if text else 0


def storable(text: str | None) -> str | None:
    """Escape what a database cannot hold: lone surrogates, and NUL on PostgreSQL."""
    return text and text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")


def real(value: float | None) -> float | None:
    """Return a builtin float, or None for NaN. SQLite would keep a NumPy number as bytes."""
    return None if value is None or value != value else float(value)


def levels_json(levels: Mapping[str, Level]) -> str:
    """Return JSON that SQL can read too: it has no words for infinity and NaN."""

    def dump(value: Level) -> str:
        if isinstance(value, float) and not math.isfinite(value):
            return {math.inf: "1e999", -math.inf: "-1e999"}.get(value, "null")
        return json.dumps(storable(value) if isinstance(value, str) else value, ensure_ascii=False)

    return "{" + ", ".join(f"{dump(name)}: {dump(value)}" for name, value in levels.items()) + "}"
