"""The file that a run keeps beside a SQLite database.

Its name reserves the run's id, its lock shows that the run is alive, and it holds the run's
entries while a reader keeps them out of the database. It is a SQLite file too, for the sake of
SQLite's locks and atomic writes.
"""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pytest_mlexp.store.entries import FoldChange, RunEntry, Segment, decode, encode


def error_code(error: BaseException) -> int:
    """Return SQLite's primary result code, or 0 if the error is not SQLite's own."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _experiment(entry: RunEntry) -> str | None:
    return entry.experiment if isinstance(entry, FoldChange) else None


class Spool:
    """Numbered entries, in order. It is true while it holds any."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self._connection = connection
        self._lock = threading.Lock()
        self._filled = self._has_entries()

    @classmethod
    def hold(cls, path: Path) -> Spool | None:
        """Open and lock the file, or return None if a live run or another user has it."""
        if not os.access(path, os.W_OK) and path.exists():
            return None
        connection = sqlite3.connect(path, timeout=0, check_same_thread=False)
        try:
            connection.executescript("""
                PRAGMA synchronous = OFF;
                BEGIN IMMEDIATE;
                PRAGMA locking_mode = EXCLUSIVE;
                PRAGMA busy_timeout = 5000;
                CREATE TABLE IF NOT EXISTS entry
                    (number INTEGER PRIMARY KEY, run, experiment, body);
                CREATE INDEX IF NOT EXISTS entry_experiment ON entry (experiment);
                PRAGMA user_version = 1; -- a write, so that the lock is taken and kept
                COMMIT;
                PRAGMA synchronous = FULL;
            """)
            return cls(path, connection)
        except sqlite3.Error as error:
            connection.close()
            if error_code(error) == sqlite3.SQLITE_BUSY:
                return None
            if path.exists() and not path.stat().st_size:
                path.unlink(missing_ok=True)
            raise

    @property
    def spool(self) -> Spool:
        """A spool is also its run's lease."""
        return self

    def __bool__(self) -> bool:
        return self._filled

    def append(self, segment: Segment) -> None:
        rows = [
            (number, segment.run_key, _experiment(entry), encode(entry))
            for number, entry in enumerate(segment.entries, segment.first)
        ]
        with self._lock, self._connection:
            self._connection.executemany("INSERT OR IGNORE INTO entry VALUES (?, ?, ?, ?)", rows)
            self._filled = True

    def read(self, start: int, limit: int) -> Segment | None:
        """Return up to `limit` entries, numbered `start` or higher."""
        sql = "SELECT run, number, body FROM entry WHERE number >= ? ORDER BY number LIMIT ?"
        with self._lock:
            rows = self._connection.execute(sql, (start, limit)).fetchall()
        return Segment(rows[0][0], rows[0][1], [decode(row[2]) for row in rows]) if rows else None

    def changes(self, experiments: Iterable[str]) -> list[RunEntry]:
        sql = "SELECT body FROM entry WHERE experiment = ? ORDER BY number"
        with self._lock:
            rows = [row for key in experiments for row in self._connection.execute(sql, (key,))]
        return [decode(body) for (body,) in rows]

    def forget(self, end: int) -> None:
        """Drop the entries numbered below `end`, which are now in the database."""
        with self._lock, self._connection:
            self._connection.execute("DELETE FROM entry WHERE number < ?", (end,))
            self._filled = self._has_entries()

    def _has_entries(self) -> bool:
        return bool(self._connection.execute("SELECT 1 FROM entry LIMIT 1").fetchall())

    def release(self) -> None:
        """Unlock the file, and remove it unless entries still wait in it."""
        with self._lock:
            self._connection.close()
            if not self._filled:
                # Windows refuses while another run tries the lock. A later run then removes it.
                with suppress(FileNotFoundError, PermissionError):
                    self.path.unlink()
            self._filled = False
