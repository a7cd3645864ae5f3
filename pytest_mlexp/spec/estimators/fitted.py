"""Models that are fitted already, and are scored as they are."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils.validation import check_is_fitted

from pytest_mlexp.data.describe import preview
from pytest_mlexp.errors import UsageError
from pytest_mlexp.spec.estimators.boosters import last_step
from pytest_mlexp.spec.estimators.components import is_catboost, is_frozen, library_of
from pytest_mlexp.spec.problem import Problem


def frozen(name: str, model: Any) -> FrozenEstimator:
    """Return the model itself, in a wrapper that keeps it from being copied or fitted."""
    if isinstance(model, type) or not hasattr(model, "predict"):
        raise UsageError(
            f"{name!r} is no model: it needs predict(X). Give a fitted model, such as "
            "joblib.load(path), or a mapping of names to them."
        )
    if _is_unfitted(model):
        raise UsageError(
            f"{name!r} is not fitted, and score fits nothing. Fit it first, or use evaluate to "
            "fit it on each split."
        )
    return model if is_frozen(model) else FrozenEstimator(model)


def _is_unfitted(model: Any) -> bool:
    """Only a library's estimator is sure to show whether it is fitted."""
    model = last_step(model)
    if is_catboost(model):
        return not model.is_fitted()
    if library_of(model) not in ("sklearn", "lightgbm", "xgboost"):
        return False
    try:
        check_is_fitted(model)
    except NotFittedError:
        return True
    return False


def wider_classes(name: str, model: Any, dataset: str, problem: Problem) -> tuple[Any, ...]:
    """Return the model's classes if the test set lacks some of them, and otherwise none."""
    known = getattr(model, "classes_", None)
    if problem.classes is None or known is None:
        return ()
    theirs, ours = np.asarray(known).tolist(), problem.classes.tolist()
    if set(theirs) <= set(ours):
        return ()
    if not set(ours) <= set(theirs):
        raise UsageError(
            f"{name!r} predicts the classes {preview(theirs)}, but those of {dataset!r} are "
            f"{preview(ours)}. Give the Dataset the labels that the model was fitted on."
        )
    return tuple(theirs)
