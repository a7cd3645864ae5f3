"""A fold's data on its way through a pipeline's leading steps."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn

from pytest_mlexp import randomness
from pytest_mlexp._compat.models import MODULES_IGNORING_NAMES
from pytest_mlexp.data.table import Rows, has_mutable_cells, unshare_cells
from pytest_mlexp.fit import clock
from pytest_mlexp.fit.groups import given_groups
from pytest_mlexp.fit.job import Caught, drain
from pytest_mlexp.fit.templates import is_flat
from pytest_mlexp.records import Part

_NO_TIME = clock.Seconds()


class Stage(NamedTuple):
    """A fold's data after some leading steps, with what it took to get there."""

    X: Any  # what the next step is fitted on
    inputs: Mapping[Part, Any]  # what it predicts from
    steps: tuple[Any, ...] = ()
    state: randomness.GlobalState | None = None  # of the global generators; None before any step
    fit_time: clock.Seconds = _NO_TIME
    predict_time: float = 0.0
    warnings: tuple[warnings.WarningMessage, ...] = ()

    def private(self) -> Stage:
        """Return a copy whose data a step with copy=False is free to overwrite."""
        return self._replace(
            X=copied(self.X), inputs={part: copied(X) for part, X in self.inputs.items()}
        )

    def as_arrays(self) -> Stage:
        """Return the stage with the values of its DataFrames, if those are all numbers."""
        if not all(map(is_numeric_frame, (self.X, *self.inputs.values()))):
            return self
        inputs = {part: X.to_numpy() for part, X in self.inputs.items()}
        return self._replace(X=self.X.to_numpy(), inputs=inputs)


def copied(X: Any) -> Any:
    # copy.copy keeps an array's memory order, on which the last bits of a fit can depend.
    X = X.copy() if hasattr(X, "iloc") or hasattr(X, "tocsr") else copy.copy(X)
    return unshare_cells(X) if has_mutable_cells(X) else X


def transform(step: Any, stage: Stage, y: Any, train: Rows, caught: Caught) -> Stage:
    """Fit a leading step as a pipeline would, and return the stage after it."""
    with given_groups(step, train) as arguments:
        started = clock.now()
        if hasattr(step, "fit_transform"):
            X = step.fit_transform(stage.X, y, **arguments)
        else:
            X = step.fit(stage.X, y, **arguments).transform(stage.X)
    fit_time, state = clock.since(started), randomness.global_state()
    fitted = clock.wall()
    inputs: dict[Part, Any] = {"test": step.transform(stage.inputs["test"])}
    predict_time = clock.wall() - fitted
    if "train" in stage.inputs:  # not X: fit_transform may cross-fit, as TargetEncoder does
        inputs["train"] = step.transform(stage.inputs["train"])
    randomness.set_global_state(state)  # a pipeline would not have transformed the test part yet
    return Stage(
        X,
        inputs,
        (*stage.steps, step),
        state,
        stage.fit_time.plus(fit_time),
        stage.predict_time + predict_time,
        (*stage.warnings, *drain(caught)),
    )


class SharedStages:
    """The stages of one split from which a chain has still to start.

    A stage's key is that of the steps which made it, or "" before any step. `users` counts, for
    each key, the chains that have yet to pass through it.
    """

    def __init__(self, first: Stage, users: Mapping[str, int]) -> None:
        self._stages = {"": first}
        self._users = dict(users)

    def enter(self, keys: Sequence[str]) -> tuple[int, Stage]:
        """Start a chain. Return how many of its steps have been fitted, and the stage there."""
        for index, key in enumerate(keys):
            self._users[key] -= 1
            if key in self._stages:
                depth = index
        return depth, self._stages[keys[depth]]

    def take(self, keys: Sequence[str], index: int, stage: Stage) -> Stage:
        """Return a stage for a step to overwrite: a copy, if a later chain branches off here."""
        following = self._users[keys[index + 1]] if index + 1 < len(keys) else 0
        if self._users[keys[index]] > following:
            self._stages[keys[index]] = stage
            return stage.private()
        self._stages.pop(keys[index], None)
        return stage


def ignores_names(step: Any) -> bool:
    """Say whether a step does the same on a numeric DataFrame as on its values.

    scikit-learn inspects each column on each call, which takes longer than many a fit. Only the
    estimators of some listed modules get the array, and a test holds each to the same predictions.
    One that moves to another module gets the DataFrame.
    """
    return (
        type(step).__module__.startswith(MODULES_IGNORING_NAMES)
        and is_flat(step)
        and sklearn.get_config()["transform_output"] == "default"
    )


def is_numeric_frame(X: Any) -> bool:
    return type(X) is pd.DataFrame and all(
        isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(X.dtypes.tolist())
    )
