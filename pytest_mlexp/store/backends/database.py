"""Transactions and run ids, for either kind of database."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING, Any, Protocol

from sqlalchemy import Connection, Engine, func, select
from sqlalchemy.exc import DBAPIError

from pytest_mlexp.errors import StoreError
from pytest_mlexp.store import formats
from pytest_mlexp.store.tables import schema
from pytest_mlexp.store.tables.views import VIEWS

if TYPE_CHECKING:
    from pytest_mlexp.store.backends.spool import Spool

Parameters = Mapping[str, Any] | Sequence[Any] | None
Answer = tuple[list[str], list[tuple[Any, ...]]]

LONG_WAIT = 30.0  # seconds, for work that has nowhere else to go


class Locked(StoreError):
    """Another connection holds a lock that is needed."""


class Refused(Exception):
    """The database rejected a user's statement."""


class RunLease(Protocol):
    """A hold on a run id, which the system lets go when the process dies."""

    @property
    def spool(self) -> Spool | None:
        """Where the run's entries wait while the database is locked, if it can be."""

    def release(self) -> None: ...


class Database(ABC):
    """What SQLite and PostgreSQL share: transactions, the check of the format, and run ids.

    Writers take turns on either kind, so they need no sequences and cannot deadlock. `label` names
    the database in messages, without its password.
    """

    def __init__(self, engine: Engine, label: str) -> None:
        self.engine = engine
        self.label = label
        self.ready = False  # whether it is known to have the current format

    @abstractmethod
    def begin_read(self, connection: Connection) -> None: ...

    @abstractmethod
    def begin_write(self, connection: Connection, wait: float) -> None: ...

    @abstractmethod
    def names(self, connection: Connection) -> set[str]:
        """Return the names of the tables and views that are ours or stand in our way."""

    @abstractmethod
    def check(self, connection: Connection) -> None:
        """Raise StoreError on such damage as a quick look finds."""

    @abstractmethod
    def writable(self) -> bool: ...

    @abstractmethod
    def explain(self, error: BaseException) -> StoreError:
        """Translate an error of the driver."""

    @abstractmethod
    def select(self, connection: Connection, sql: str, parameters: Parameters) -> Answer:
        """Run a user's statement so that it cannot write, or raise Refused."""

    @abstractmethod
    def lease(self, run_id: int) -> RunLease | None:
        """Take hold of a run id, unless a live process has it."""

    def spooled_runs(self) -> set[int]:
        """Return the runs that may have entries waiting outside the database."""
        return set()

    def compact(self) -> None:
        """Give back the space of deleted rows."""
        with self.explaining(), self.engine.connect() as connection:
            connection.exec_driver_sql("VACUUM")

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            raise self.explain(error.orig or error) from None
        except self.engine.dialect.loaded_dbapi.Error as error:
            raise self.explain(error) from None

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Read one snapshot. Until `ready` is true inside the block, there are no tables."""
        with self.explaining(), self.engine.connect() as connection:
            self.begin_read(connection)
            self.ready = self.ready or self._format(connection) == formats.FORMATS[-1]
            yield connection

    def looking_up(self) -> AbstractContextManager[Connection]:
        """Read one snapshot, as `reading` does, for the brief look that each test takes."""
        return self.reading()

    def commit(self, connection: Connection) -> None:
        connection.exec_driver_sql("COMMIT")

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def writing(self, wait: float = LONG_WAIT, *, commit: bool = True) -> Iterator[Connection]:
        """Write one transaction, giving the database the current format if it lacks it."""
        # The pool rolls back whatever was begun and not committed.
        with self.explaining(), self.engine.connect() as connection:
            self.begin_write(connection, wait)
            if not self.ready:
                found = self._format(connection)
                if found is None:
                    formats.create(connection)
                elif found != formats.FORMATS[-1]:
                    formats.migrate(connection)
            yield connection
            if commit:
                self.commit(connection)
                self.ready = True

    def validate(self, *, create: bool) -> None:
        """Refuse what is not a sound results database, before anything is written to it."""
        with self.reading() as connection:
            found = self._format(connection)
            self.check(connection)
        if found is None and not create and not self.spooled_runs():
            raise self.absent()
        if found is None and create:
            with suppress(Locked), self.writing(0.1):  # else the first write creates it
                pass
        elif found is not None and not self.ready:
            self.migrate()

    def migrate(self) -> None:
        """Bring an older database to the current format."""
        with self.writing():
            pass

    def absent(self) -> StoreError:
        return StoreError(
            f"There is no results database at {self.label}. "
            "Run `pytest --mlexp` first, or name another database."
        )

    def damaged(self, detail: object) -> StoreError:
        return StoreError(
            f"{self.label} is damaged or is no database ({detail}). "
            "Restore a copy, or move it away to start a new one."
        )

    def _format(self, connection: Connection) -> str | None:
        names = self.names(connection)
        if not names:
            return None
        if schema.version.name not in names:
            raise StoreError(
                f"{self.label} is not an mlexp database: it holds {', '.join(sorted(names)[:5])}. "
                "It was left as it is; name another database."
            )
        found = formats.stored_format(connection)
        if found is None:
            raise self.damaged("its format is not recorded")
        if found not in formats.FORMATS:
            raise StoreError(
                f"{self.label} was written by a newer version of pytest-mlexp (format {found}; "
                f"this one reads up to {formats.FORMATS[-1]}). "
                "Upgrade pytest-mlexp, or name another database."
            )
        missing = {*schema.metadata.tables, *VIEWS} - names
        if missing and found == formats.FORMATS[-1]:
            raise self.damaged(f"it lacks {', '.join(sorted(missing))}")
        return found

    def reserve(self) -> tuple[int, RunLease]:
        """Take the next run id. This writes nothing to the database, so no reader can delay it."""
        run_id = self._scalar(select(func.max(schema.run.c.id))) or 0
        while True:
            run_id += 1
            lease = self.lease(run_id)
            if lease is None:
                continue
            # A run may have come and gone since the first look.
            if not lease.spool and not self._scalar(select(1).where(schema.run.c.id == run_id)):
                return run_id, lease
            lease.release()

    def _scalar(self, statement: Any) -> Any:
        with self.reading() as connection:
            return connection.scalar(statement) if self.ready else None
