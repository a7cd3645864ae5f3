"""The results database as the rest of the package sees it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from sqlalchemy import Connection

from pytest_mlexp.errors import StoreError, UsageError
from pytest_mlexp.records import (
    AlgorithmRecord,
    Claim,
    DatasetRecord,
    ExperimentRecord,
    Failure,
    Fold,
    Record,
    Run,
    Targets,
    Use,
)
from pytest_mlexp.store.backends.database import Answer, Parameters, Refused
from pytest_mlexp.store.backends.location import connect
from pytest_mlexp.store.recovery import recover, waiting_note
from pytest_mlexp.store.tables import catalogue, history
from pytest_mlexp.store.tables.folds import Blobs, read_folds, read_predictions, with_changes
from pytest_mlexp.store.tables.history import PastClaim, RunRow
from pytest_mlexp.store.tables.rows import execute
from pytest_mlexp.store.tables.uses import read_predecessors, read_uses
from pytest_mlexp.store.tables.views import VIEWS
from pytest_mlexp.store.writer import Writer

_AGGREGATE = re.compile(
    r"\b(avg|sum|total|min|max|median|variance|stddev)\s*\([^)]*\b(value|mean)\b", re.IGNORECASE
)
_LAST_RUN_ID = 2**31 - 1


class Store:
    """A results database: a SQLite file's path or a PostgreSQL URL.

    Opening it checks it, marks dead runs as killed and brings in what they left waiting. With
    `create=False` it must exist, and may be read-only. Every failure is a StoreError.
    """

    def __init__(self, location: str | Path, *, create: bool = True) -> None:
        self.database = connect(location, create=create)
        self.label = self.database.label  # free of passwords
        self.notes: list[str] = []  # what the user should be told
        self._writer: Writer | None = None
        try:
            self.database.validate(create=create)
            self.notes += recover(self.database)
        except BaseException:
            self.database.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start_run(self, run: Run) -> int:
        """Begin a run and return its id."""
        if self._writer is not None and not self._writer.finished:
            raise StoreError(f"Run {self._writer.run_id} has not finished.")
        self._release()
        if not -(2**63) <= run.seed < 2**63:
            raise UsageError(f"The seed {run.seed} is too large to record. Use one below 2**63.")
        self._writer = Writer(self.database, run)
        return self._writer.run_id

    def add(self, records: Iterable[Record]) -> None:
        """Have records written within a moment. This waits only if the writer has fallen behind.

        The records must not be changed afterwards. An earlier write's error is raised here.
        """
        self._running().add(records)

    def flush(self) -> None:
        """Return once every record is on disk: in the database, or beside it while it is locked."""
        if self._writer is not None:
            self._writer.flush()

    def finish_run(self, status: str) -> None:
        """Write the remaining records and the run's status."""
        writer = self._running()
        if writer.postpone(lambda: self.finish_run(status)):
            return
        try:
            writer.finish(status)
        except BaseException:
            self._release()
            raise
        if writer.spooled:
            # The writer stays until `close`, so that a report can still read the whole run.
            self._note(waiting_note(self.database, writer.run_id, "locked by a reader"))
        else:
            self._release()

    def close(self) -> None:
        """Let go of the database. A run that has not finished is recorded as interrupted."""
        if self._writer is not None and self._writer.postpone(self.close):
            return
        try:
            if self._writer is not None and not self._writer.finished:
                self.finish_run("interrupted")
        finally:
            self._release()
            self.database.close()

    def _running(self) -> Writer:
        if self._writer is None or self._writer.finished:
            raise StoreError(f"No run is being recorded in {self.label}.")
        return self._writer

    def _release(self) -> None:
        if self._writer is not None:
            self._writer.release()
            self._writer = None

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def folds(self, experiments: Sequence[str], *, predictions: bool = False) -> list[Fold]:
        """Return these experiments' folds, with all their scores, written yet or not."""
        writer = self._writer
        changes = writer.changes(experiments) if writer else []
        folds = []
        with self.database.looking_up() as connection:
            if self.database.ready:
                folds = read_folds(connection, experiments, predictions=predictions)
        if writer is None or not changes:
            return folds
        folds = with_changes(folds, changes, writer.run_key)
        if predictions:
            return folds
        return [f if f.predictions is None else f._replace(predictions=None) for f in folds]

    def predictions(self, experiment: str, splits: Sequence[str]) -> Blobs:
        """Return an experiment's predictions on some splits, written yet or not."""
        changes = self._writer.changes([experiment]) if self._writer else []
        with self.database.looking_up() as connection:
            blobs = read_predictions(connection, experiment, splits) if self.database.ready else {}
        wanted = set(splits)
        return blobs | {
            (fold.split.key, fold.inputs): fold.predictions
            for fold in changes
            if isinstance(fold, Fold) and fold.split.key in wanted
        }

    def predecessor(self, experiment: ExperimentRecord) -> ExperimentRecord | None:
        """Return the most similar other experiment that earlier runs used under the same names.

        The last one may come from another branch, with changes that this one did not make.
        """
        before = self._writer.run_id if self._writer else _LAST_RUN_ID
        with self.database.looking_up() as connection:
            found = read_predecessors(connection, experiment, before) if self.database.ready else []

        def distance(other: ExperimentRecord) -> int:
            differing = experiment.ingredients.items() ^ other.ingredients.items()
            return len({name for name, _ in differing}) + (other.seed != experiment.seed)

        return min(found, key=distance, default=None)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Read one snapshot, which includes every record added so far."""
        if self._writer is not None:
            with self._writer.reading() as connection:
                yield connection
            return
        with self.database.reading() as connection:
            if self.database.ready:
                yield connection
                return
        # A reader of the empty file has kept the tables from being committed.
        with self.database.writing(commit=False) as connection:
            yield connection

    def query(self, sql: str, parameters: Parameters = None) -> Answer:
        """Run one SELECT, and return the names of its columns and its rows.

        `:name` takes its value from a mapping, and `?` from a sequence.
        """
        if isinstance(parameters, Mapping):
            parameters = {name: _builtin(value) for name, value in parameters.items()}
        elif isinstance(parameters, list | tuple):
            parameters = [_builtin(value) for value in parameters]
        elif parameters is not None:
            raise UsageError(f"Give the parameters as a mapping or a list, not {parameters!r}.")
        try:
            with self.reading() as connection:
                if _AGGREGATE.search(sql) and "undefined" not in sql.lower():
                    self._note_undefined(connection)
                return self.database.select(connection, sql, parameters)
        except Refused as refusal:
            raise UsageError(self._refusal(sql, refusal)) from None

    def _note_undefined(self, connection: Connection) -> None:
        sql = (
            "SELECT name FROM mlexp_metric WHERE id IN "
            "(SELECT metric_id FROM mlexp_score WHERE value IS NULL) "
            "UNION SELECT metric FROM mlexp_series WHERE undefined > 0"
        )
        if names := sorted(name for (name,) in execute(connection, sql)):
            self._note(
                f"Some stored scores of {', '.join(names)} are undefined, and SQL's aggregates "
                "skip them. Select sum(undefined) too, to see whether your query met any."
            )

    def _refusal(self, sql: str, refusal: Refused) -> str:
        lines = [
            f"Cannot run the query: {str(refusal).rstrip('.')}.",
            f"A query is one SELECT statement over the views {', '.join(VIEWS)}.",
        ]
        with self.reading() as connection:
            for view in sorted(set(re.findall(r"\w+", sql.lower())) & set(VIEWS)):
                with connection.exec_driver_sql(f"SELECT * FROM {view} LIMIT 0") as result:
                    lines.append(f"  {view}({', '.join(result.keys())})")
        return "\n".join(lines)

    def run_ids(self) -> list[int]:
        """Return the ids of all runs, lowest first."""
        with self.reading() as connection:
            return history.read_run_ids(connection)

    def run(self, run_id: int | None = None) -> RunRow:
        """Return a run, by default the newest, or raise UsageError."""
        ids = self.run_ids()
        if not ids:
            raise UsageError(f"{self.label} has no runs yet. Run `pytest --mlexp` first.")
        if run_id is not None and run_id not in ids:
            raise UsageError(f"{self.label} has no run {run_id}. `mlexp runs` lists its runs.")
        with self.reading() as connection:
            return history.read_run(connection, ids[-1] if run_id is None else int(run_id))

    def last_scored_run(self, test: str | None = None) -> int | None:
        """Return the newest run that used scores, in a test whose node id contains `test`."""
        with self.reading() as connection:
            for run_id in reversed(history.read_run_ids(connection)):
                sql = "SELECT DISTINCT test FROM mlexp_use WHERE run_id = ?"
                tests = [name or "" for (name,) in execute(connection, sql, (run_id,))]
                if any((test or "") in name for name in tests):
                    return run_id
        return None

    def claims(self, run_id: int) -> list[Claim]:
        """Return a run's claims in the order in which they were made."""
        with self.reading() as connection:
            return history.read_claims(connection, run_id)

    def claim_history(self) -> list[PastClaim]:
        """Return the outcome of every claim in every run, oldest first."""
        with self.reading() as connection:
            return history.read_claim_history(connection)

    def failures(self, run_id: int) -> list[Failure]:
        with self.reading() as connection:
            return history.read_failures(connection, run_id)

    def uses(self, run_id: int) -> list[Use]:
        """Return the scores that a run used, in order, each use at its full length."""
        with self.reading() as connection:
            return read_uses(connection, run_id)

    def algorithms(self, keys: Iterable[str]) -> dict[str, AlgorithmRecord]:
        """Return those of the algorithms that are recorded, by key."""
        with self.reading() as connection:
            return catalogue.read_algorithms(connection, keys)

    def datasets(self, keys: Iterable[str]) -> dict[str, DatasetRecord]:
        """Return those of the datasets that are recorded, with their characteristics, by key."""
        with self.reading() as connection:
            return catalogue.read_datasets(connection, keys)

    def targets(self, keys: Iterable[str]) -> dict[str, Targets]:
        """Return those of the targets that are stored, by key."""
        with self.reading() as connection:
            return catalogue.read_targets(connection, keys)


def _builtin(value: object) -> object:
    # SQLite takes a NumPy integer, such as an id from a DataFrame, for bytes that match nothing.
    return value.item() if hasattr(value, "item") else value
