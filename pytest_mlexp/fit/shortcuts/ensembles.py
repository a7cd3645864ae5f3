"""Reading a small ensemble from a larger one that was fitted with the same seed.

No library promises that the first n members equal a fit of n, so only the classes listed here and
in `boosters` are read this way, and a test holds each to it.
"""

from __future__ import annotations

import copy
from typing import Any

from pytest_mlexp._compat.models import BOOSTED_TREES
from pytest_mlexp.fit.shortcuts import boosters
from pytest_mlexp.spec.estimators.components import is_sklearn

# By class: the parameter that sets the size, and the fitted attributes with an item a member.
_TREES = ("n_estimators", ("estimators_",))
_FAMILIES = {
    "RandomForest": _TREES,
    "ExtraTrees": _TREES,
    "GradientBoosting": _TREES,
    "Bagging": ("n_estimators", ("estimators_", "estimators_features_")),
    "AdaBoost": ("n_estimators", ("estimators_", "estimator_weights_")),
    "HistGradientBoosting": ("max_iter", (BOOSTED_TREES,)),
}


def _size_parameter(ensemble: Any) -> str:
    return _FAMILIES[_stem(ensemble)][0] if is_sklearn(ensemble) else "n_estimators"


def _stem(estimator: Any) -> str:
    return type(estimator).__name__.removesuffix("Classifier").removesuffix("Regressor")


def size_of(estimator: Any) -> int | None:
    """Return the number of members, if this ensemble can be read from a larger one."""
    listed = is_sklearn(estimator) and _stem(estimator) in _FAMILIES
    if not (listed or boosters.can_be_cut(estimator)) or getattr(estimator, "oob_score", False):
        return None
    size: Any = getattr(estimator, _size_parameter(estimator), None)
    whole = hasattr(size, "__index__") and not isinstance(size, bool)
    return int(size) if whole and size >= 1 else None


def without_size(estimator: Any) -> Any:
    """Return a copy of an unfitted ensemble that is the same whatever its size was."""
    plain = copy.copy(estimator)
    setattr(plain, _size_parameter(estimator), 1)
    return plain


def first_members(fitted: Any, size: int) -> Any | None:
    """Return the ensemble of the first `size` members, which it shares with the original.

    It is None if the members are not where they are expected. The small ensemble must then be
    fitted by itself, since a copy would go on predicting with all of them.
    """
    if not is_sklearn(fitted):
        return boosters.first_rounds(fitted, size)
    parameter, attributes = _FAMILIES[_stem(fitted)]
    if not vars(fitted).keys() >= set(attributes):
        return None
    smaller = copy.copy(fitted)
    setattr(smaller, parameter, size)
    for name in attributes:
        setattr(smaller, name, getattr(fitted, name)[:size])
    return smaller
