"""Reading a small ensemble from a larger one that was fitted with the same seed.

scikit-learn does not promise that the first n members equal a fit of n, so only the classes
listed here are read this way, and a test holds each to it.
"""

from __future__ import annotations

import copy
from typing import Any

_TREES = ("n_estimators", ("estimators_",))
_FAMILIES = {
    "RandomForest": _TREES,
    "ExtraTrees": _TREES,
    "GradientBoosting": _TREES,
    "Bagging": ("n_estimators", ("estimators_", "estimators_features_")),
    "AdaBoost": ("n_estimators", ("estimators_", "estimator_weights_")),
    "HistGradientBoosting": ("max_iter", ("_predictors",)),
}


def _family(estimator: Any) -> tuple[str, tuple[str, ...]] | None:
    kind = type(estimator)
    if not kind.__module__.startswith("sklearn.ensemble."):
        return None
    return _FAMILIES.get(kind.__name__.removesuffix("Classifier").removesuffix("Regressor"))


def size_of(estimator: Any) -> int | None:
    """Return the number of members, if this ensemble can be read from a larger one."""
    family = _family(estimator)
    if family is None or getattr(estimator, "oob_score", False):
        return None
    size = getattr(estimator, family[0])
    whole = hasattr(size, "__index__") and not isinstance(size, bool)
    return int(size) if whole and size >= 1 else None


def resized(ensemble: Any, size: int) -> Any:
    """Return the ensemble with its first `size` members, which it shares with the original."""
    family = _family(ensemble)
    assert family is not None
    smaller = copy.copy(ensemble)
    setattr(smaller, family[0], size)
    for members in family[1]:
        if hasattr(ensemble, members):
            setattr(smaller, members, getattr(ensemble, members)[:size])
    return smaller
