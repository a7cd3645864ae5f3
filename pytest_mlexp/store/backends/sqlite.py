"""SQLite, with the rollback journal: a copy of the one file is whole, and network disks work."""

import glob
import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from sqlalchemy import Connection, QueuePool, create_engine

from pytest_mlexp.errors import StoreError
from pytest_mlexp.records import DEFAULT_DATABASE
from pytest_mlexp.store.backends.aggregates import add_aggregates
from pytest_mlexp.store.backends.database import (
    LONG_WAIT,
    Answer,
    Database,
    Locked,
    Parameters,
    Refused,
)
from pytest_mlexp.store.backends.spool import Spool, error_code
from pytest_mlexp.store.tables import schema

FULL_CHECK_BYTES = 4_000_000  # checking every page of a larger file would slow each run down

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_BAD_STATEMENT = (0, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_AUTH, sqlite3.SQLITE_MISMATCH)
_READS = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}


class SQLite(Database):
    """A database in one file.

    A reader in another program can keep every commit out, so each run has a spool beside the
    file to fall back on. With `create=False` a missing file is an error, and is not made.
    """

    def __init__(self, path: Path, *, create: bool) -> None:
        self.path = path.expanduser().resolve()
        engine = create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=QueuePool,
            pool_use_lifo=True,  # the last connection has the pages in its cache
            isolation_level="AUTOCOMMIT",
        )
        super().__init__(engine, str(path))
        self._mode = "rwc" if create else "rw"
        self._kept: Connection | None = None  # for lookups, which cost less than the pool does
        self._copies: tempfile.TemporaryDirectory[str] | None = None
        self._turn = threading.RLock()  # between a lookup and a commit in this process
        if os.path.isdir(self.path):
            raise StoreError(f"{path} is a folder. Name a file, such as {path / 'results.db'}.")
        if create:
            self._make_folder()
            if not self.writable():
                raise self._read_only()
        elif not os.path.exists(self.path):
            raise self.absent()

    def _make_folder(self) -> None:
        folder = self.path.parent
        try:
            if not folder.is_dir():
                folder.mkdir(parents=True, exist_ok=True)
                if folder.name == Path(DEFAULT_DATABASE).parent.name:
                    (folder / ".gitignore").write_text("*\n")
        except OSError as error:
            raise StoreError(
                f"Cannot create the folder of {self.label}: {error.strerror}. "
                "Name a database in a folder that you can write to."
            ) from None

    def _connect(self) -> sqlite3.Connection:
        # `as_uri` would make a network drive's server the URI's host, which SQLite refuses.
        uri = f"file:{quote(os.fsencode(self.path), safe='')}?mode={self._mode}"
        connection = sqlite3.connect(uri, uri=True, timeout=LONG_WAIT, check_same_thread=False)
        # A spill would lock readers out, or be held up by them, long before the commit.
        connection.execute("PRAGMA cache_spill = OFF")
        # For a new file. Large predictions are written faster in fewer, larger pages.
        connection.execute("PRAGMA page_size = 16384")
        add_aggregates(connection)
        return connection

    def migrate(self) -> None:
        if self._mode == "rw" and not self.writable():
            self._read_a_copy()
        super().migrate()

    def _read_a_copy(self) -> None:
        """Turn to a temporary copy, so that a read-only file of an older format can be read."""
        self._copies = tempfile.TemporaryDirectory()
        self.engine.dispose()
        self.path = Path(shutil.copyfile(self.path, Path(self._copies.name, self.path.name)))

    def begin_read(self, connection: Connection) -> None:
        _begin(connection, "DEFERRED", LONG_WAIT)

    def begin_write(self, connection: Connection, wait: float) -> None:
        _begin(connection, "IMMEDIATE", wait)

    @contextmanager
    def looking_up(self) -> Iterator[Connection]:
        if not self.ready:
            with self.reading() as connection:
                yield connection
            return
        with self._turn, self.explaining():
            connection = self._kept = self._kept or self.engine.connect()
            try:
                self.begin_read(connection)
                yield connection
            finally:
                connection.connection.rollback()

    def commit(self, connection: Connection) -> None:
        with self._turn:  # SQLite would have a lookup poll, and so wait far longer than this takes
            super().commit(connection)

    def close(self) -> None:
        if self._kept:
            self._kept.close()
            self._kept = None
        super().close()
        if self._copies:
            self._copies.cleanup()

    def names(self, connection: Connection) -> set[str]:
        sql = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"
        return set(connection.exec_driver_sql(sql).scalars())

    def check(self, connection: Connection) -> None:
        if self.path.stat().st_size <= FULL_CHECK_BYTES:
            finding = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()
            if finding != "ok":
                raise self.damaged(finding.splitlines()[-1])
        elif self.ready:
            for table in schema.metadata.tables:
                connection.exec_driver_sql(f"SELECT * FROM {table} LIMIT 1").all()

    def writable(self) -> bool:
        # The journal goes beside the file, so the folder counts too.
        paths = [self.path.parent, self.path]
        return not self._copies and all(
            os.access(path, os.W_OK) for path in paths if os.path.exists(path)
        )

    def _read_only(self) -> StoreError:
        return StoreError(
            f"Cannot write to {self.label}: the file or its folder is read-only. "
            "Change the permissions, or name another database."
        )

    def explain(self, error: BaseException) -> StoreError:
        code = error_code(error)
        if code == sqlite3.SQLITE_BUSY:
            return Locked(f"{self.label} is locked by another program. Close it and try again.")
        if code in _DAMAGE:
            return self.damaged(error)
        if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_READONLY_DBMOVED:
            return StoreError(f"{self.label} was moved or deleted while in use. Start again.")
        if code == sqlite3.SQLITE_INTERRUPT:
            return StoreError("The query was interrupted.")
        if code == sqlite3.SQLITE_READONLY:
            return self._read_only()
        if code == sqlite3.SQLITE_FULL:
            return StoreError(
                f"Cannot write to {self.label}: the disk is full. What it held is intact. "
                "Free some space, or name a database on another disk."
            )
        return StoreError(f"Cannot use {self.label}: {error}. Check its disk and permissions.")

    def select(self, connection: Connection, sql: str, parameters: Parameters) -> Answer:
        driver = connection.connection.driver_connection
        assert driver is not None
        # The first use of a table function edits the schema, which the authorizer would refuse.
        driver.execute("SELECT 1 FROM json_each('[]'), json_tree('[]')").close()
        driver.set_authorizer(_allow_reads)
        driver.set_progress_handler(lambda: 0, 1_000_000)  # lets Python see a Ctrl-C
        try:
            with closing(driver.execute(sql, parameters or ())) as cursor:
                if cursor.description is None:
                    raise Refused("there is no SELECT statement")
                return [column[0] for column in cursor.description], cursor.fetchall()
        except (sqlite3.Error, OverflowError, ValueError) as error:
            if error_code(error) in _BAD_STATEMENT:
                raise Refused(error) from None
            raise
        finally:
            driver.set_authorizer(None)
            driver.set_progress_handler(None, 0)

    def lease(self, run_id: int) -> Spool | None:
        path = Path(f"{self.path}-run-{run_id}")
        try:
            return Spool.hold(path)
        except sqlite3.Error as error:
            if error_code(error) in _DAMAGE:
                raise StoreError(f"{path} is damaged ({error}). Delete it.") from None
            raise self.explain(error) from None

    def spooled_runs(self) -> set[int]:
        found = set()
        for name in glob.glob(f"{glob.escape(str(self.path))}-run-*[0-9]"):
            number = name.rpartition("-")[2]
            with suppress(FileNotFoundError):
                # An empty file belongs to a run that is just about to lock it.
                if number.isdecimal() and os.path.getsize(name):
                    found.add(int(number))
        return found


def _begin(connection: Connection, kind: str, wait: float) -> None:
    pooled = connection.connection
    if pooled.info.get("wait") != wait:
        pooled.cursor().execute(f"PRAGMA busy_timeout = {round(wait * 1000)}")
        pooled.info["wait"] = wait
    pooled.cursor().execute(f"BEGIN {kind}")


def _allow_reads(action: int, *_: str | None) -> int:
    return sqlite3.SQLITE_OK if action in _READS else sqlite3.SQLITE_DENY
