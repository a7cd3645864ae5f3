"""Predictions beside the true values: for a fold, joined for a repeat, and scored on any rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_mlexp.data.table import Rows
from pytest_mlexp.fit.scoring import Predicted
from pytest_mlexp.randomness import globals_restored
from pytest_mlexp.records import Part
from pytest_mlexp.spec.experiments import Experiment
from pytest_mlexp.spec.metrics import Scorer
from pytest_mlexp.spec.problem import Problem
from pytest_mlexp.stats.rounding import Floats

_BY_ROW = ("rows", "y", "weights", "groups")


@dataclass(frozen=True, kw_only=True)
class FoldPredictions:
    """What one fold predicted for one part, beside the truth."""

    repeat: int
    fold: int
    rows: NDArray[np.intp]  # positions in the dataset
    y: NDArray[Any]
    weights: NDArray[np.float64] | None
    groups: NDArray[Any] | None  # a code for each row's group, or for its set of copies
    values: Mapping[str, NDArray[Any]]  # by kind; columns follow `classes`
    problem: Problem
    folds: NDArray[np.intp] | None = None  # each row's, where several folds are joined
    is_treated: bool = False  # whether a factor changed its data

    @property
    def classes(self) -> NDArray[Any] | None:
        """The dataset's, sorted; None for regression."""
        return self.problem.classes

    def take(self, positions: NDArray[np.intp]) -> FoldPredictions:
        """Return the predictions for the rows at these positions."""
        columns = {name: getattr(self, name) for name in (*_BY_ROW, "folds")}
        taken: Any = {n: array[positions] for n, array in columns.items() if array is not None}
        values = {kind: array[positions] for kind, array in self.values.items()}
        return replace(self, values=values, **taken)


def fold_predictions(
    experiment: Experiment,
    position: int,
    part: Part,
    stored: Mapping[str, tuple[str, NDArray[Any]]],
) -> FoldPredictions:
    """Put stored arrays, each under the name that was asked for, beside the truth."""
    data, treatment = experiment.data, experiment.treatment
    assert data is not None
    problem, split, clusters = (
        data.problem(),
        experiment.design.splits[position],
        data.splits.groups,
    )
    if treatment.levels:
        with globals_restored():
            parts = treatment.parts(problem, data.splits, position, data.seed, features=False)
        rows = parts[part == "test"]
    else:
        rows = problem.rows(data.splits.indices(position)[part == "test"], features=False)
    return FoldPredictions(
        repeat=split.repeat,
        fold=split.fold,
        rows=rows.positions,
        y=rows.y,
        weights=rows.sample_weight,
        groups=None if clusters is None else clusters[rows.positions],
        values={name: readable(name, *kept, problem) for name, kept in stored.items()},
        problem=problem,
        is_treated=any(not np.array_equal(level, 0) for _, level in treatment.levels),
    )


def readable(name: str, kind: str, values: NDArray[Any], problem: Problem) -> NDArray[Any]:
    if problem.classes is None:
        return values
    if name == "predict":
        return problem.classes[values]
    if name == "votes" and kind.endswith("decision_function"):
        # AdaBoost adds a member's weight to the class it chose, and takes it evenly from the rest.
        if values.ndim == 1:
            values = np.column_stack([-values, values]) / 2
        present = values > np.finfo(values.dtype).min
        classes = present.sum(axis=1, keepdims=True)
        return np.where(present, (values * present * (classes - 1) + 1) / classes, 0)
    return values


def join(folds: Iterable[FoldPredictions]) -> FoldPredictions:
    """Return the predictions of several folds as those of one, in the order of the rows."""
    parts = list(folds)
    order = np.argsort(np.concatenate([part.rows for part in parts]), kind="stable")

    def joined(arrays: list[Any]) -> Any:
        return None if arrays[0] is None else np.concatenate(arrays)[order]

    columns = {name: joined([getattr(part, name) for part in parts]) for name in _BY_ROW}
    values = {kind: joined([part.values[kind] for part in parts]) for kind in parts[0].values}
    own = joined([np.full(len(part.rows), part.fold) for part in parts])
    return replace(parts[0], values=values, folds=own, **columns)


@dataclass(frozen=True)
class PredictionScorer:
    """A metric that can be computed again on any sample of a fold's rows."""

    scorer: Scorer

    @property
    def kind(self) -> str:
        """The response methods that it reads, as `Refitter.by_repeat` takes them."""
        return " or ".join(self.scorer.methods)

    @property
    def can_pool(self) -> bool:
        """Whether it is pooled where a fold cannot define it."""
        return self.scorer.can_pool or self.scorer.always_pooled

    def whole(self, fold: FoldPredictions) -> float:
        return float(self.each(fold, [np.arange(len(fold.rows))])[0])

    def each(self, fold: FoldPredictions, samples: Sequence[NDArray[np.intp]]) -> Floats:
        """Score several samples of the fold's rows. Each is positions, which may repeat."""
        problem, predicted = fold.problem, fold.values[self.kind]
        if self.kind == "predict" and problem.classes is not None:
            predicted = problem.encode(predicted)
        groups = problem.table.groups
        rows = Rows(
            X=None,
            y=fold.y,
            positions=fold.rows,
            groups=None if groups is None else groups[fold.rows],
            sample_weight=fold.weights,
        )
        parts, values = [rows.take(own) for own in samples], [predicted[own] for own in samples]
        return np.array(Predicted(problem, parts, values).score_whole(self.scorer))
