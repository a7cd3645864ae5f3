"""Writing one run's entries in the background, in order."""

import atexit
import os
import random
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from sqlalchemy import Connection

from pytest_mlexp.errors import StoreError
from pytest_mlexp.records import Run
from pytest_mlexp.store.backends.database import Database, Locked
from pytest_mlexp.store.entries import Finish, FoldChange, RunEntry, Segment, Start
from pytest_mlexp.store.writing import SEGMENT_LENGTH, drain, write_segment

# In seconds.
INTERVAL = 0.2  # between commits
OVERDUE = 0.5  # after which `add` stops to let the entries be written
LOCK_WAIT = 0.02  # a waiting SQLite writer keeps new readers out, so it soon gives up
RETRY = 0.5  # between attempts on a locked database, on average
FINAL_WAIT = 5.0  # at the end of a run, before its entries are left in the spool

_jitter = random.Random()  # the global generator is the experiments'


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class _Waiting:
    """A segment in memory, with its age and its changes to folds, so that lookups can see them."""

    def __init__(self, segment: Segment) -> None:
        self.segment = segment
        self.since = time.monotonic()
        self.changes: defaultdict[str, list[RunEntry]] = defaultdict(list)  # by experiment


class Writer:
    """Writes one run's entries, in the order in which they were added.

    Entries wait in memory for a moment, and a background thread then commits them together. While
    a reader keeps commits out, they go to the spool, and from there to the database later. An
    error in the background is kept, and raised by the next call.
    """

    def __init__(self, database: Database, run: Run) -> None:
        self.run_key = run.key
        self.run_id, self._lease = database.reserve()
        self._database = database
        self._spool = self._lease.spool
        self._segments: list[_Waiting] = []  # in memory, oldest first
        self._open: _Waiting | None = None  # the last of them, while it takes more entries
        self._count = 0
        self._memory = threading.Lock()  # guards the segments
        self._disk = threading.RLock()  # held by whichever thread is writing
        self._error: Exception | None = None
        self._retry_at = 0.0
        self._working = True
        self._postponed: list[Callable[[], None]] = []
        self._process = os.getpid()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._work, name="mlexp-store", daemon=True)
        try:
            self.add([Start(run, _now())])
            self.flush()
        except BaseException:
            self._lease.release()
            raise
        self._thread.start()
        atexit.register(self._flush_at_exit)

    def add(self, entries: Iterable[RunEntry]) -> None:
        self._append(list(entries))
        self._raise_error()
        with self._memory:
            late = self._segments and time.monotonic() - self._segments[0].since > OVERDUE
        if late:
            self._write()

    def _append(self, entries: list[RunEntry]) -> None:
        with self._memory:
            for entry in entries:
                if self._open is None or len(self._open.segment.entries) == SEGMENT_LENGTH:
                    self._open = _Waiting(Segment(self.run_key, self._count, []))
                    self._segments.append(self._open)
                self._open.segment.entries.append(entry)
                self._count += 1
                if isinstance(entry, FoldChange):
                    self._open.changes[entry.experiment].append(entry)

    def changes(self, experiments: Sequence[str]) -> list[RunEntry]:
        """Return the changes to these experiments' folds that the database may lack, in order."""
        # Entries move from memory to the spool to the database, so they are sought in that order.
        with self._memory:
            found = [
                change
                for waiting in self._segments
                for key in experiments
                for change in waiting.changes.get(key, ())
            ]
        if not self._spool:
            return found
        with self._database.explaining():
            return self._spool.changes(experiments) + found

    def flush(self) -> None:
        """Put every entry on disk: in the database unless it is locked."""
        self._raise_error()
        self._write(retry=True)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Read the database with all of this run's entries in it."""
        with self._disk:
            self.flush()
            if not self._spool:
                with self._database.reading() as connection:
                    yield connection
                return
            # A reader prevents commits only, so the entries can be written, read and rolled back.
            with self._database.writing(commit=False) as connection:
                start = 0
                while segment := self._spool.read(start, SEGMENT_LENGTH):
                    write_segment(connection, self.run_id, segment)
                    start = segment.end
                yield connection

    def finish(self, status: str) -> None:
        """Record the end of the run, and give a reader a few seconds to let it in."""
        self._stopped.set()
        if threading.current_thread() is not self._thread:
            self._thread.join()
        self._append([Finish("error" if self._error else status, _now())])
        self._write(retry=True)
        deadline = time.monotonic() + FINAL_WAIT
        while self._spool and time.monotonic() < deadline:
            time.sleep(_jitter.uniform(0, RETRY))
            self._write(retry=True)
        self._raise_error()

    def postpone(self, call: Callable[[], None]) -> bool:
        """Put off a call that has broken into the writer's own work, and say whether it had.

        The garbage collector runs a dropped Lab's finalizer in whichever thread is allocating.
        """
        if threading.current_thread() is not self._thread or not self._working:
            return False
        self._postponed.append(call)
        return True

    @property
    def finished(self) -> bool:
        return self._stopped.is_set()

    @property
    def spooled(self) -> bool:
        return bool(self._spool)

    def release(self) -> None:
        atexit.unregister(self._flush_at_exit)
        self._lease.release()

    def _flush_at_exit(self) -> None:
        if os.getpid() == self._process:
            self._write()

    def _raise_error(self) -> None:
        if self._error is not None:
            raise self._failure(self._error)

    def _failure(self, error: Exception) -> StoreError:
        if isinstance(error, StoreError):
            return StoreError(*error.args)
        failure = StoreError(f"Cannot record results in {self._database.label}: {error!r}")
        failure.__cause__ = error
        return failure

    def _work(self) -> None:
        while not self._postponed and not self._stopped.wait(INTERVAL):
            if self._error is None:
                with suppress(StoreError):  # `_write` keeps it for the next caller
                    self._write()
        self._working = False
        for call in self._postponed:
            call()

    def _write(self, *, retry: bool = False) -> None:
        """Put all that is in memory on disk. With `retry`, try a locked database again at once."""
        with self._disk:
            with self._memory:
                segments = list(self._segments)
                self._open = None
            try:
                self._drain(retry)
                for waiting in segments:
                    self._save(waiting.segment)
                    with self._memory:
                        self._segments.remove(waiting)
            except Exception as error:
                self._error = error
                raise self._failure(error) from error.__cause__

    def _drain(self, retry: bool) -> None:
        if self._spool and (retry or time.monotonic() >= self._retry_at):
            try:
                drain(self._database, self.run_id, self._spool, LOCK_WAIT)
            except Locked:
                self._retry_at = time.monotonic() + _jitter.uniform(0, 2 * RETRY)

    def _save(self, segment: Segment) -> None:
        if not self._spool:  # or else these entries would overtake those
            with suppress(Locked):
                with self._database.writing(LOCK_WAIT) as connection:
                    write_segment(connection, self.run_id, segment)
                return
        assert self._spool is not None
        with self._database.explaining():
            self._spool.append(segment)
