"""Planning a sweep's points, a few at a time, so that its datasets need not all fit in memory."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pytest_mlexp.data.dataset import Dataset
from pytest_mlexp.data.guards.masking import without_cells
from pytest_mlexp.hashing import digest
from pytest_mlexp.records import POINT, Design
from pytest_mlexp.secrecy import scrub
from pytest_mlexp.spec.estimators.algorithm import Algorithm
from pytest_mlexp.spec.estimators.boosters import with_validation
from pytest_mlexp.spec.estimators.unfitted import private_copy
from pytest_mlexp.spec.experiments import Experiment, SplitDataset
from pytest_mlexp.spec.factors.treatment import Treatment
from pytest_mlexp.spec.metrics import Scorer
from pytest_mlexp.spec.plan import Planner
from pytest_mlexp.spec.space import Point
from pytest_mlexp.spec.splits import count_splits, cv_for
from pytest_mlexp.spec.suitability import load_problem

_DATASETS_AT_ONCE = 100
# If this many datasets in a row cannot be planned, the fault is in the call and not in a point.
_FALSE_STARTS = 20
_NO_SPLITS = Design(key=digest("no splits"), kind="kfold", splits=(), rows=0)


def plan_sweep(
    planner: Planner,
    points: Iterable[Point],
    total: int,
    cv: Any,
    scorers: Sequence[Scorer],
    validation: float | None = None,
) -> Iterator[list[Experiment]]:
    """Yield lists of experiments, `total` in all. Those that cannot be planned have an error."""
    planner.check_size(total)
    experiments: list[Experiment] = []
    loaded: dict[Dataset, SplitDataset] = {}
    errors: list[Exception] = []
    planned = False
    for index, group in itertools.groupby(points, lambda point: point.index):
        together = list(group)
        dataset = together[0].dataset
        copies = {
            point.algorithm: private_copy(point.algorithm, point.estimator) for point in together
        }
        table = None
        try:
            problem = load_problem(dataset, planner.settings.seed, copies, scorers)
            table = problem.table
            for factor, _ in together[0].levels:
                factor.check(problem.table, len(problem.y))
            own_cv = cv_for(cv, dataset.name)
            splits = count_splits(own_cv, problem)
            if dataset not in loaded and total * splits <= planner.settings.max_folds:
                loaded[dataset] = planner.data(dataset, problem, own_cv, planner.settings.seed)
            ready = {name: with_validation(name, each, validation) for name, each in copies.items()}
        except Exception as error:
            errors.append(error)
            if not planned and len(errors) >= _FALSE_STARTS:
                raise errors[0] from errors[0].__cause__
            reason = without_cells(scrub(f"{type(error).__name__}: {error}"), table)
            experiments += [
                _failed(planner, point, copies[point.algorithm], reason) for point in together
            ]
            continue
        planner.check_size(total * splits)
        planned, treatment = True, Treatment.of(together[0].levels)
        for point in together:
            algorithm = Algorithm.of(ready[point.algorithm])
            columns = {**point.values, POINT: index}
            experiments.append(
                planner.experiment(
                    point.algorithm, algorithm, columns, treatment, data=loaded[dataset]
                )
            )
        if len(loaded) >= _DATASETS_AT_ONCE:
            yield experiments
            for data in loaded.values():
                data.loaded = None
            experiments, loaded = [], {}
    if not planned:
        raise errors[0]
    if experiments:
        yield experiments


def _failed(planner: Planner, point: Point, estimator: Any, reason: str) -> Experiment:
    columns = {**point.values, POINT: point.index}
    bare = planner.experiment(point.algorithm, Algorithm.of(estimator), columns, design=_NO_SPLITS)
    record = replace(bare.record, key=digest(bare.key, columns), dataset=point.dataset.name)
    return replace(bare, record=record, error=reason)
