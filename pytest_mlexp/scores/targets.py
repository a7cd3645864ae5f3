"""What predictions are scored against, as bytes for the database and back."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_mlexp.data.table import Table, TaskKind
from pytest_mlexp.fit.predictions import decode, encode
from pytest_mlexp.hashing import digest
from pytest_mlexp.records import Design, Targets
from pytest_mlexp.scores.rows import FoldPredictions, fold_predictions
from pytest_mlexp.spec.experiments import Experiment
from pytest_mlexp.spec.problem import Problem


def targets_key(experiment: Experiment) -> str | None:
    """Return a key that is equal for experiments with the same test parts."""
    data, treatment = experiment.data, experiment.treatment.fingerprint.key
    if data is None or treatment is None:
        return None
    return digest("targets", data.table_key, data.task, data.seed, experiment.design.key, treatment)


def pack_targets(key: str, experiment: Experiment) -> Targets | None:
    """Return None if a factor changes the test parts' targets, or the labels are odd objects."""
    assert experiment.data is not None
    problem = experiment.data.problem()
    table = problem.table
    y = np.array(problem.y.tolist()) if problem.y.dtype == object else problem.y
    parts = []
    for position in range(len(experiment.design.splits)):
        fold = fold_predictions(experiment, position, "test", {})
        pairs: Any = [(fold.y, y[fold.rows]), (fold.weights, _take(table.sample_weight, fold.rows))]
        if not all(np.array_equal(*pair) for pair in pairs):
            return None
        parts.append(fold.rows.astype(np.min_scalar_type(len(y))))
    if y.dtype == object:
        return None
    positive = -1 if table.positive is None else problem.positive
    arrays: dict[str, Any] = {
        "y": y,
        "weights": table.sample_weight,
        "groups": problem.group_codes,
        "units": experiment.data.splits.groups,
        "facts": np.array([problem.task == "classification", positive, fold.is_treated]),
        "sizes": np.array([len(part) for part in parts]),
        "rows": np.concatenate(parts),
    }
    return Targets(key, encode({name: each for name, each in arrays.items() if each is not None}))


class StoredTargets:
    """A dataset without its features, and the rows of each test part."""

    def __init__(self, record: Targets) -> None:
        self._key, self._arrays = record.key, decode(record.content)
        self._has_classes, self._positive, self._is_treated = self._arrays["facts"].tolist()
        self._parts = np.split(self._arrays["rows"], self._arrays["sizes"].cumsum()[:-1])

    @cached_property
    def problem(self) -> Problem:
        y = self._arrays["y"]
        task: TaskKind = "classification" if self._has_classes else "regression"
        table = Table(
            key=self._key,
            origin=self._key,
            X=None,
            y=y,
            groups=self._arrays.get("groups"),
            sample_weight=self._arrays.get("weights"),
            positive=None if self._positive < 0 else np.unique(y).tolist()[self._positive],
            task=task,
        )
        return Problem(table, task)

    def beside(
        self, design: Design, position: int, values: Mapping[str, NDArray[Any]]
    ) -> FoldPredictions:
        """Put one split's predictions beside the truth."""
        split, rows = design.splits[position], self._parts[position].astype(np.intp)
        return FoldPredictions(
            repeat=split.repeat,
            fold=split.fold,
            rows=rows,
            y=self.problem.y[rows],
            weights=_take(self._arrays.get("weights"), rows),
            groups=_take(self._arrays.get("units"), rows),
            values=values,
            problem=self.problem,
            is_treated=bool(self._is_treated),
        )


def _take(values: NDArray[Any] | None, rows: NDArray[np.intp]) -> Any:
    return None if values is None else values[rows]
