"""The Lab, where experiments are asked for."""

from __future__ import annotations

import sys
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pytest_mlexp.claims.context import running_test
from pytest_mlexp.data.dataset import Dataset
from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint import set_root
from pytest_mlexp.hashing import unique_key
from pytest_mlexp.randomness import globals_restored
from pytest_mlexp.records import DEFAULT_DATABASE
from pytest_mlexp.results.live import CallOptions, LiveRefitter
from pytest_mlexp.results.results import Results
from pytest_mlexp.reuse.resolve import Engine
from pytest_mlexp.schedule import messages
from pytest_mlexp.schedule.progress import Progress
from pytest_mlexp.schedule.provenance import describe_run
from pytest_mlexp.schedule.recorder import Journal
from pytest_mlexp.schedule.scheduler import Board, DirectLink
from pytest_mlexp.schedule.submit import Poster
from pytest_mlexp.schedule.transport import Parcels
from pytest_mlexp.schedule.workers.executors import BoardExecutor, Executor
from pytest_mlexp.schedule.workers.forks import ForkExecutor
from pytest_mlexp.spec.arguments import (
    default_name,
    listed_datasets,
    named_algorithms,
    named_datasets,
)
from pytest_mlexp.spec.factors import Factor
from pytest_mlexp.spec.metrics import resolve_metrics
from pytest_mlexp.spec.plan import Planner
from pytest_mlexp.spec.settings import (
    MAX_FOLDS,
    Settings,
    check_timeout,
    check_whole,
)
from pytest_mlexp.spec.space import Space, sample_points
from pytest_mlexp.spec.splits import check_cv
from pytest_mlexp.spec.sweeps import plan_sweep

if TYPE_CHECKING:
    import pandas as pd


class Lab:
    """Runs experiments, and keeps every outcome in a results database.

    In a test, take the `mlexp` fixture. In a script or a notebook, make one:

    >>> with Lab(db="results.db", seed=0) as lab:  # doctest: +SKIP
    ...     results = lab.evaluate(GaussianNB(), Dataset.from_sklearn("wine"))

    `workers` is the number of processes that fit at once. The other keywords mean what the pytest
    options of the same names do.
    """

    def __init__(
        self,
        db: str | PathLike[str] = DEFAULT_DATABASE,
        seed: int = 0,
        *,
        fresh: bool = False,
        stop_early: bool = False,
        timeout: float | None = None,
        threads: int = 1,
        max_folds: int = MAX_FOLDS,
        workers: int = 1,
        dask: str | None = None,
    ) -> None:
        from pytest_mlexp.store import Store

        check_whole("The seed", seed, 0)
        settings = Settings(
            run=unique_key(),
            seed=int(seed),
            fresh=fresh,
            stop_early=stop_early,
            timeout=timeout,
            threads=threads,
            max_folds=max_folds,
            workers=workers,
            dask=dask,
        )
        root = Path.cwd()
        if running_test() is None:
            set_root(root)
        journal = Journal(
            Store(db if isinstance(db, str) else Path(db)), lambda: describe_run(settings, root)
        )
        board = Board(journal, {})
        self._attach(settings, DirectLink(board), lambda: journal.store, None)
        self._board: Board | None = board
        self._finalizer: weakref.finalize[Any, Any] = weakref.finalize(
            self._engine, _close, journal, self._engine.executor
        )

    @classmethod
    def _of_session(
        cls,
        settings: Settings,
        link: messages.Link,
        root: Path,
        store: Callable[[], Any],
        parcels: Parcels | None,
        _: object = None,
    ) -> Self:
        """Make the Lab of a pytest run, whose plugin owns the board and the database."""
        set_root(root)
        lab = cls.__new__(cls)
        lab._attach(settings, link, store, parcels)
        lab._board = None
        lab._finalizer = weakref.finalize(lab._engine, lab._engine.executor.close)
        return lab

    def _attach(
        self,
        settings: Settings,
        link: messages.Link,
        store: Callable[[], Any],
        parcels: Parcels | None,
    ) -> None:
        executor: Executor = BoardExecutor(link)
        if settings.dask:
            from pytest_mlexp.schedule.workers.dask import DaskExecutor

            executor = DaskExecutor(link, settings.dask)
        elif settings.workers > 1:
            executor = ForkExecutor(link, settings.workers)
        self._engine = Engine(
            settings, link, Planner(settings), executor, Poster(settings, link, parcels)
        )
        self._store = store

    @property
    def seed(self) -> int:
        """The root seed."""
        return self._engine.settings.seed

    def evaluate(
        self,
        algorithms: Any,
        datasets: Dataset | Iterable[Dataset],
        *,
        cv: Any = None,
        metrics: Sequence[str] | Mapping[str, Any] | None = None,
        factors: Factor | Iterable[Factor] = (),
        score_train: bool = False,
        timeout: float | None = None,
    ) -> Results:
        """Fit and score each algorithm on the same splits of each dataset.

        Parameters
        ----------
        algorithms : an estimator, or a mapping of names to estimators
        datasets : a Dataset, or several
        cv : a number of folds, a splitter, or a list of index pairs; by default 10 x 10 folds
        metrics : scorer names, or a mapping of names to scorers; by default accuracy or r2
        factors : conditions to cross the experiment with, such as ``[LabelNoise([0, 0.2])]``
        score_train : whether to score the training part too, for ``results.train``
        timeout : a hard limit for each fold, in seconds
        """
        request = self._request("evaluate", metrics, timeout, score_train)
        estimators, data = _named(algorithms), list(named_datasets(datasets).values())
        crossed = [factors] if isinstance(factors, Factor) else list(factors)
        with self._working():
            experiments = self._engine.planner.cross(
                estimators, data, check_cv(cv), crossed, request.scorers
            )
            return Results(LiveRefitter(self._engine, request).run(experiments))

    def sweep(
        self,
        algorithms: Any,
        datasets: Dataset | Space | Iterable[Dataset | Space],
        *,
        samples: int,
        cv: Any = None,
        metrics: Sequence[str] | Mapping[str, Any] | None = None,
        timeout: float | None = None,
    ) -> Results:
        """Evaluate `samples` random points of algorithm x dataset space.

        Each point is one dataset, with one configuration of each algorithm. Raising `samples`
        keeps the earlier points. A point that fails is recorded in ``results.failed``.
        """
        request, cv = self._request("sweep", metrics, timeout), check_cv(cv)
        spaces = _named(algorithms)
        points = sample_points(spaces, listed_datasets(datasets), samples, self.seed)
        source, series = LiveRefitter(self._engine, request), []
        with self._working():
            planned = plan_sweep(
                self._engine.planner, points, samples * len(spaces), cv, request.scorers
            )
            for experiments in planned:
                series += source.run(experiments)
        return Results(series)

    def trials(
        self,
        function: Callable[..., Mapping[str, Any]],
        *,
        repeats: int,
        lower_is_better: str | Iterable[str] = (),
        **grid: Any,
    ) -> Results:
        """Call ``function(rng, **point)`` `repeats` times at each point of a grid.

        It returns a dict of numbers or booleans, which become the metrics; higher is better
        except for those in `lower_is_better`. A repeat's `rng` starts the same at every point.
        A list, range or array in `grid` is an axis, and so is a mapping of names to values; any
        other value, a tuple included, is fixed.
        """
        check_whole("repeats", repeats, 1)
        if not callable(function):
            raise UsageError(f"trials needs a function(rng, **point), not {function!r}.")
        lower = [lower_is_better] if isinstance(lower_is_better, str) else lower_is_better
        request = CallOptions(
            call="trials", timeout=self._engine.settings.timeout, lower_is_better=frozenset(lower)
        )
        name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        with self._working():
            experiments = self._engine.planner.trials(name, function, int(repeats), grid)
            return Results(LiveRefitter(self._engine, request).run(experiments))

    def query(self, sql: str, parameters: Any = None) -> pd.DataFrame:
        """Run read-only SQL on the results database. `parameters` fill its ``:name`` marks."""
        import pandas as pd

        with self._engine.lock:
            columns, rows = self._engine.link.ask(messages.Call("query", (sql, parameters)))
        if self._board:
            _warn(self._board.journal)
        return pd.DataFrame(rows, columns=columns)

    def results(self, run: int | None = None, *, test: str | None = None) -> Results:
        """Return what a recorded run used, by default the newest, without fitting anything.

        `test` keeps the tests whose ids contain it.
        """
        from pytest_mlexp.results.stored import load_results

        with self._engine.lock:
            self._engine.link.ask(messages.Call("flush", ()))
            return load_results(self._store(), run, test=test)

    def close(self) -> None:
        """Finish the run. It also ends when the Lab and its results are dropped, or at exit."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if kind and self._board:
            self._board.journal.finish("error" if issubclass(kind, Exception) else "interrupted")
        self.close()

    def _request(
        self, call: Any, metrics: Any, timeout: float | None, score_train: bool = False
    ) -> CallOptions:
        check_timeout(timeout)
        test = running_test()
        return CallOptions(
            call=call,
            scorers=() if metrics is None else tuple(resolve_metrics(metrics)),
            parts=("test", "train") if score_train else ("test",),
            timeout=timeout or self._engine.settings.timeout,
            has_siblings=call == "evaluate" and test is not None and test.has_siblings,
        )

    @contextmanager
    def _working(self) -> Iterator[None]:
        if not self._finalizer.alive:
            raise UsageError("This Lab is closed. Make a new one.")
        board = self._board
        progress = Progress(board, sys.stderr) if board and sys.stderr.isatty() else None
        try:
            with self._engine.lock, globals_restored(covering=True):
                yield
        finally:
            if progress:
                progress.stop()
            if board:
                board.journal.store.flush()
                _warn(board.journal)


def _close(journal: Journal, executor: Executor) -> None:
    try:
        executor.close()
        journal.finish("finished")
        _warn(journal)
    finally:
        journal.store.close()


def _warn(journal: Journal) -> None:
    """Say what a pytest run would have said in its summary."""
    for note in journal.take_notes():
        warnings.warn(note, stacklevel=3)


def _named(algorithms: Any) -> dict[str, Any]:
    test = running_test()
    name = test.algorithm_names.get(id(algorithms)) if test else None
    if isinstance(algorithms, Space):
        name = name or default_name(algorithms.base)
    return named_algorithms(algorithms, name)
