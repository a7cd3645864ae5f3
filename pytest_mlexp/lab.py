"""The Lab, where experiments are asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pytest_mlexp.claims.context import running_test
from pytest_mlexp.data.dataset import Dataset
from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint import set_root
from pytest_mlexp.fit.keeping import Keep, keepers_of
from pytest_mlexp.hashing import unique_key
from pytest_mlexp.records import DEFAULT_DATABASE
from pytest_mlexp.results.live import CallOptions, LiveRefitter
from pytest_mlexp.results.results import Results
from pytest_mlexp.schedule.messages import Call
from pytest_mlexp.session import ScriptSession, Session
from pytest_mlexp.spec.aliases import CrossValidation, Estimator, Estimators, Metrics, Model
from pytest_mlexp.spec.arguments import (
    default_name,
    listed_datasets,
    named_algorithms,
    named_datasets,
)
from pytest_mlexp.spec.estimators.boosters import check_share
from pytest_mlexp.spec.experiments import Experiment
from pytest_mlexp.spec.factors import Factor
from pytest_mlexp.spec.metrics import resolve_metrics
from pytest_mlexp.spec.plan import Planner
from pytest_mlexp.spec.settings import MAX_FOLDS, Settings, check_timeout, check_whole
from pytest_mlexp.spec.space import Space, sample_points
from pytest_mlexp.spec.splits import check_cv
from pytest_mlexp.spec.sweeps import plan_sweep
from pytest_mlexp.spec.trials import plan_grid, plan_points

if TYPE_CHECKING:
    import pandas as pd


class Lab:
    """Runs experiments, and keeps every outcome in a results database.

    In a test, take the `mlexp` fixture. In a script or a notebook, make one:

    >>> with Lab(db="results.db", seed=0) as lab:  # doctest: +SKIP
    ...     results = lab.evaluate(GaussianNB(), Dataset.from_sklearn("wine"))

    Parameters
    ----------
    db : str or path, default=".mlexp/results.db"
        The SQLite file, or the URL of a PostgreSQL database. The pytest plugin passes its
        session instead, which has all the settings below.
    seed : int, default=0
        The root seed, from which every split and every model's seed is derived.
    fresh : bool, default=False
        Refit folds that earlier runs stored, and raise if a refit differs.
    stop_early : bool, default=False
        Fit further repeats only while a claim is unsettled.
    timeout : float, optional
        A hard limit for each fold, in seconds.
    threads : int, default=1
        The threads that each fit may use. Changing it can change scores.
    max_folds : int, default=5_000_000
        Refuse a call that asks for more folds than this.
    workers : int, default=1
        The number of processes that fit at once.
    dask : str, optional
        The address of a Dask scheduler to fit on, such as ``"tcp://host:8786"``.
    store_targets : bool, default=False
        Store the datasets' targets too, so that `results` can compute any built-in metric.
    """

    def __init__(
        self,
        db: str | PathLike[str] | Session = DEFAULT_DATABASE,
        seed: int = 0,
        *,
        fresh: bool = False,
        stop_early: bool = False,
        timeout: float | None = None,
        threads: int = 1,
        max_folds: int = MAX_FOLDS,
        workers: int = 1,
        dask: str | None = None,
        store_targets: bool = False,
    ) -> None:
        if isinstance(db, Session):
            self._session = db
            return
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
            store_targets=store_targets,
        )
        root = Path.cwd()
        if running_test() is None:
            set_root(root)
        self._session = ScriptSession(settings, db if isinstance(db, str) else Path(db), root)

    @property
    def seed(self) -> int:
        """The root seed."""
        return self._session.resolver.settings.seed

    def evaluate(
        self,
        algorithms: Estimators,
        datasets: Dataset | Iterable[Dataset],
        *,
        cv: CrossValidation = None,
        metrics: Metrics | None = None,
        factors: Factor | Iterable[Factor] = (),
        score_train: bool = False,
        timeout: float | None = None,
        seeds: int | None = None,
        validation: float | None = None,
        stop_early: bool | None = None,
        keep: Keep | None = None,
    ) -> Results:
        """Fit and score each algorithm on the same splits of each dataset.

        Parameters
        ----------
        algorithms : estimator, or mapping of names to estimators
            Each fold fits its own copy, so these stay as they are.
        datasets : Dataset, or iterable of them
            The data to split.
        cv : int, splitter, or iterable of (train, test) positions, optional
            An int is a number of folds. The default is 10 repeats of 10 folds or, under pytest,
            as many of those as the claims need. A mapping gives each dataset its own, by name.
        metrics : list of scorer names, or mapping of names to scorers, optional
            The default is accuracy for classes, and r2 for numbers.
        factors : Factor, or iterable of them, optional
            What to cross the experiment with, such as ``[LabelNoise([0, 0.2])]``.
        score_train : bool, default=False
            Score the training part too, for ``results.train``.
        timeout : float, optional
            A hard limit for each fold, in seconds. The default is the Lab's.
        seeds : int, optional
            Fit each split under this many seeds, which replace the algorithms' fixed ones.
            Intervals then include the variance between seeds.
        validation : float, optional
            The share of each training part to set aside for learners that stop early.
        stop_early : bool, optional
            False fits every fold now. True fits a few, and the rest only as they are needed. By
            default that is done under pytest, if no `cv` is given.
        keep : mapping of names to functions, optional
            Each is called with every fitted model. ``results.kept()`` has what they return.

        Returns
        -------
        Results
            The scores, on which claims such as ``beats`` are made.

        Raises
        ------
        FoldError
            If a fold raises, crashes or passes the time limit.
        """
        if seeds is not None:
            check_whole("seeds", seeds, 2)
            seeds, stop_early = int(seeds), False  # every split is to be fitted under every seed
        check_share(validation)
        stopping = self._session.resolver.settings.stopping(stop_early, default_cv=cv is None)
        options = self._options("evaluate", metrics, timeout, score_train)
        options = replace(options, stopping=stopping, keepers=keepers_of(keep))
        estimators, data = _named(algorithms), list(named_datasets(datasets).values())
        crossed = [factors] if isinstance(factors, Factor) else list(factors)
        cv, scorers = check_cv(cv), options.scorers
        with self._session.fitting() as planner:
            experiments = planner.cross(
                estimators, data, cv, crossed, scorers, seeds=seeds, validation=validation
            )
            return Results(LiveRefitter(self._session.resolver, options).run(experiments))

    def score(
        self,
        models: Model | Mapping[str, Model],
        datasets: Dataset | Iterable[Dataset],
        *,
        metrics: Metrics | None = None,
    ) -> Results:
        """Score models that are fitted already, on all rows of each dataset.

        Parameters
        ----------
        models : model, or mapping of names to models
            They are neither copied nor fitted. Only ``predict`` and its like are called.
        datasets : Dataset, or iterable of them
            Test sets, on which the models were not fitted.
        metrics : list of scorer names, or mapping of names to scorers, optional
            As for `evaluate`.

        Returns
        -------
        Results
            One score for each model and dataset. Claims take their intervals from the rows.

        Examples
        --------
        >>> results = lab.score({"new": new, "old": old}, last_month)  # doctest: +SKIP
        >>> assert results["new"].beats(results["old"])  # doctest: +SKIP
        """
        options = self._options("score", metrics, None)
        named, data = _named(models), list(named_datasets(datasets).values())
        with self._session.fitting() as planner:
            experiments = planner.scoring(named, data, options.scorers)
            series = LiveRefitter(self._session.resolver, options).run(experiments)
            for algorithm in {experiment.algorithm for experiment in experiments}:
                algorithm.accept_state()
        return Results(series)

    def sweep(
        self,
        algorithms: Estimator | Space | Mapping[str, Estimator | Space],
        datasets: Dataset | Space | Iterable[Dataset | Space] | None = None,
        *,
        samples: int,
        cv: CrossValidation = None,
        metrics: Metrics | None = None,
        timeout: float | None = None,
        validation: float | None = None,
        repeats: int | None = None,
        lower_is_better: str | Iterable[str] = (),
    ) -> Results:
        """Evaluate `samples` random points of algorithm x dataset space.

        Each point is one dataset, with one configuration of each algorithm. Without datasets,
        it is one set of arguments for a plain function, which is called as `trials` would.

        Parameters
        ----------
        algorithms : estimator or Space, or mapping of names to them
            A Space gives the settings to draw at each point.
        datasets : Dataset or Space, or iterable of them
            A Space of a generating function gives a new dataset at each point.
        samples : int
            The number of points. Raising it keeps the earlier points.
        cv, metrics, timeout, validation
            As for `evaluate`.
        repeats, lower_is_better
            For a function, as for `trials`. By default it is called once at each point.

        Returns
        -------
        Results
            The scores. A point that fails raises nothing, and is listed in ``results.failed``.
        """
        options = self._options("sweep", metrics, timeout)
        if datasets is None:
            if any(given is not None for given in (cv, metrics, validation)):
                raise UsageError(
                    "validation, cv and metrics need datasets. A function returns its metrics."
                )
            each = 1 if repeats is None else repeats

            def plan_calls(planner: Planner) -> list[list[Experiment]]:
                return [plan_points(planner, algorithms, samples, each)]

            with self._session.fitting() as planner:
                [calls] = plan_calls(planner)
                return self._call(calls, replace(options, replan=plan_calls), lower_is_better)
        if repeats is not None or lower_is_better:
            raise UsageError("repeats and lower_is_better are for a function. Give cv or metrics.")
        check_share(validation)
        cv = check_cv(cv)
        spaces, data, scorers = _named(algorithms), listed_datasets(datasets), options.scorers

        def plan(planner: Planner) -> Iterable[list[Experiment]]:
            points = sample_points(spaces, data, samples, planner.settings.seed)
            return plan_sweep(planner, points, samples * len(spaces), cv, scorers, validation)

        source = LiveRefitter(self._session.resolver, replace(options, replan=plan))
        with self._session.fitting() as planner:
            series = [one for experiments in plan(planner) for one in source.run(experiments)]
        return Results(series)

    def trials(
        self,
        function: Callable[..., Mapping[str, object]],
        *,
        repeats: int,
        lower_is_better: str | Iterable[str] = (),
        **grid: object,
    ) -> Results:
        """Call ``function(rng, **point)`` `repeats` times at each point of a grid.

        Parameters
        ----------
        function : callable
            Returns a dict of numbers or booleans, which become the metrics. `rng` is a NumPy
            Generator, and a repeat's starts the same at every point.
        repeats : int
            The number of calls at each point.
        lower_is_better : str, or iterable of them, optional
            The metrics for which a lower value is the better one.
        **grid
            The function's arguments. A list, range or array is an axis of the grid, and so is a
            mapping of names to values. Any other value, a tuple included, is fixed.

        Returns
        -------
        Results
            What the calls returned, with each axis as a factor.
        """
        with self._session.fitting() as planner:
            calls = plan_grid(planner, function, repeats, grid)
            return self._call(calls, self._options("trials", None, None), lower_is_better)

    def _call(
        self, calls: list[Experiment], options: CallOptions, lower_is_better: str | Iterable[str]
    ) -> Results:
        lower = [lower_is_better] if isinstance(lower_is_better, str) else lower_is_better
        options = replace(options, of_function=True, lower_is_better=frozenset(lower))
        return Results(LiveRefitter(self._session.resolver, options).run(calls))

    def query(
        self, sql: str, parameters: Mapping[str, object] | Sequence[object] | None = None
    ) -> pd.DataFrame:
        """Run read-only SQL on the results database.

        Parameters
        ----------
        sql : str
            One SELECT statement.
        parameters : mapping or sequence, optional
            A mapping fills the statement's ``:name`` marks, and a sequence its ``?`` marks.

        Returns
        -------
        pandas.DataFrame
            The rows that it selects.
        """
        import pandas as pd

        with self._session.reading() as link:
            columns, rows = link.ask(Call("query", (sql, parameters)))
        return pd.DataFrame(rows, columns=columns)

    def results(
        self, run: int | Iterable[int] | Literal["all"] | None = None, *, test: str | None = None
    ) -> Results:
        """Return what recorded runs used, without fitting anything.

        Parameters
        ----------
        run : int, list of int, or "all", optional
            The runs' numbers. The default is the newest. Several are joined as by `Results.concat`.
        test : str, optional
            Keep only the tests whose ids contain this.

        Returns
        -------
        Results
            The stored scores.
        """
        from pytest_mlexp.results.stored import load_results

        with self._session.reading() as link:
            link.ask(Call("flush", ()))
            return load_results(self._session.store(), run, test=test)

    def report(self, path: str | Path, run: int | None = None, *, appendix: bool = False) -> None:
        """Write a recorded run's report or appendix, as ``mlexp report`` does.

        Parameters
        ----------
        path : str or pathlib.Path
            A report ends in .html, .md or .json. A .tex file is a paper's appendix.
        run : int, optional
            The run's number. The default is the newest.
        appendix : bool, default=False
            Whether a .md file is to hold the appendix.
        """
        from pytest_mlexp.report import write_report

        with self._session.reading() as link:
            link.ask(Call("flush", ()))
            write_report(self._session.store(), run, path, appendix=appendix)

    def close(self) -> None:
        """Finish the run. It also ends when the Lab and its results are dropped, or at exit."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._session.close(error)

    def _options(
        self,
        call: Literal["evaluate", "score", "sweep", "trials"],
        metrics: Metrics | None,
        timeout: float | None,
        score_train: bool = False,
    ) -> CallOptions:
        check_timeout(timeout)
        test = running_test()
        return CallOptions(
            call=call,
            scorers=() if metrics is None else tuple(resolve_metrics(metrics)),
            parts=("test", "train") if score_train else ("test",),
            timeout=timeout or self._session.resolver.settings.timeout,
            case=test.case if test and call == "evaluate" else None,
        )


def _named(algorithms: object) -> dict[str, Any]:
    test = running_test()
    name = test.algorithm_names.get(id(algorithms)) if test else None
    if isinstance(algorithms, Space):
        name = name or default_name(algorithms.base)
    return named_algorithms(algorithms, name)
