"""Setting rows of the training part aside, for a learner that stops early to watch."""

from __future__ import annotations

import warnings
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_mlexp.data.table import Rows
from pytest_mlexp.fit.groups import given_groups
from pytest_mlexp.spec.estimators.boosters import is_pipeline
from pytest_mlexp.spec.estimators.components import defaults_of, library_of


def set_aside(
    train: Rows, units: NDArray[Any] | None, share: float, seed: int, *, stratify: bool
) -> tuple[Rows, Rows]:
    """Return the rows to fit on and those to watch. Rows of one unit stay together.

    Every class keeps a row to fit on, and is otherwise divided by the share as nearly as can be.
    """
    rows = len(train.y)
    members = np.arange(rows) if units is None else np.unique(units, return_inverse=True)[1]
    members = np.random.default_rng(seed).permutation(members.max() + 1)[members]
    classes = np.unique(train.y, return_inverse=True)[1] if stratify else np.zeros(rows, int)
    by_class = np.lexsort((members, classes))
    needed = members[by_class[np.unique(classes[by_class], return_index=True)[1]]]
    # The units, class by class and at random within each. Evenly spaced ones are then chosen.
    ordered = members[by_class[np.sort(np.unique(members[by_class], return_index=True)[1])]]
    free = ordered[~np.isin(ordered, needed)]
    if not len(free):
        raise ValueError("The training part has too few rows or groups to set any aside.")
    count = min(max(round(share * len(ordered)), 1), len(free))
    watched = np.isin(members, free[((np.arange(count) + 0.5) * len(free) / count).astype(int)])
    return train.take(np.flatnonzero(~watched)), train.take(np.flatnonzero(watched))


def fit_leading_steps(model: Any, train: Rows, y: Any, watched: Rows) -> tuple[Rows, Any, Rows]:
    """Fit all but a pipeline's last step on `train` alone, and return that step's data."""
    while is_pipeline(model):
        *leading, model = (step for _, step in model.steps if step not in (None, "passthrough"))
        for step in leading:
            if hasattr(step, "fit_resample"):  # the watched rows stay as the test rows will be
                X, y = step.fit_resample(train.X, y)
                train = replace(train, X=X, y=np.asarray(y), groups=None)
                continue
            with given_groups(step, train) as groups:
                if hasattr(step, "fit_transform"):
                    X = step.fit_transform(train.X, y, **groups)
                else:
                    X = step.fit(train.X, y, **groups).transform(train.X)
            train, watched = replace(train, X=X), replace(watched, X=step.transform(watched.X))
    return train, y, watched


def watching(learner: Any, X: Any, y: Any, weights: NDArray[np.float64] | None) -> dict[str, Any]:
    """Return the arguments of `fit` that give a learner its evaluation set."""
    library, accepted = library_of(learner), defaults_of(learner.fit)
    if library == "catboost" and weights is not None:
        given = learner.get_params()
        columns = {name: list(given.get(name) or ()) for name in ("cat_features", "text_features")}
        return {"eval_set": import_module("catboost").Pool(X, y, weight=weights, **columns)}
    arguments: dict[str, Any]
    arguments = {"X_val": X, "y_val": y} if "X_val" in accepted else {"eval_set": [(X, y)]}
    if library == "lightgbm":
        # It numbers the labels of eval_set, but not those of eval_y, which it would have us use.
        # The job puts the filters back.
        warnings.filterwarnings("ignore", "The argument 'eval_set' is deprecated")
    if library == "xgboost" and "verbose" in accepted:
        arguments["verbose"] = False  # or it prints a line a round
    if weights is not None:
        offered = {
            "sample_weight_val": weights,
            "eval_sample_weight": [weights],
            "sample_weight_eval_set": [weights],
        }
        arguments |= {name: value for name, value in offered.items() if name in accepted}
    return arguments
