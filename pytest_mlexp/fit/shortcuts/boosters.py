"""Predicting with the first rounds of a LightGBM or XGBoost model, where that equals a shorter fit.

It does not for DART, which reweighs earlier trees, nor with early stopping or a callback.
"""

from __future__ import annotations

import copy
from functools import partial
from typing import Any

from pytest_mlexp.spec.estimators.components import defaults_of

_LIGHTGBM = ("lightgbm.sklearn.LGBMClassifier", "lightgbm.sklearn.LGBMRegressor")
_XGBOOST = ("xgboost.sklearn.XGBClassifier", "xgboost.sklearn.XGBRegressor")
# LightGBM takes any keyword, with many aliases for the rounds and for stopping. These are harmless.
_LIGHTGBM_KEYWORDS = frozenset(
    """bagging_fraction bagging_freq bagging_seed cat_l2 cat_smooth deterministic extra_trees
    feature_fraction feature_fraction_bynode force_col_wise force_row_wise is_unbalance lambda_l1
    lambda_l2 max_bin metric min_data_in_bin min_data_in_leaf min_gain_to_split monotone_constraints
    num_threads path_smooth scale_pos_weight seed verbose verbosity""".split()  # noqa: SIM905
)


def _class_of(estimator: Any) -> str:
    return f"{type(estimator).__module__}.{type(estimator).__name__}"


def can_be_cut(estimator: Any) -> bool:
    """Say whether it is a booster whose first rounds do not depend on how many follow."""
    if _class_of(estimator) in _LIGHTGBM:
        keywords = estimator.get_params(deep=False).keys() - defaults_of(type(estimator)).keys()
        return estimator.boosting_type == "gbdt" and keywords <= _LIGHTGBM_KEYWORDS
    if _class_of(estimator) in _XGBOOST:
        steering = ("early_stopping_rounds", "callbacks", "kwargs")
        is_steered = any(getattr(estimator, name, None) for name in steering)
        return estimator.booster in (None, "gbtree") and not is_steered
    return False


def first_rounds(fitted: Any, size: int) -> Any | None:
    """Return a model that predicts with the first `size` rounds, or None if none can be read."""
    if _class_of(fitted) in _XGBOOST:
        limit: dict[str, Any] = {"iteration_range": (0, size)}
    elif fitted.booster_.current_iteration() == fitted.n_estimators:
        limit = {"num_iteration": size}
    else:  # LightGBM drops a round that finds no split, so its trees no longer count the rounds
        return None
    smaller = copy.copy(fitted)
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(fitted, method):
            setattr(smaller, method, partial(getattr(fitted, method), **limit))
    return smaller
