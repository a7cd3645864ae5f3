"""What XGBoost, LightGBM and CatBoost need, and which learners stop early."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import Any

from pytest_mlexp.errors import UsageError
from pytest_mlexp.spec.estimators.components import (
    BOOSTERS,
    defaults_of,
    is_frozen,
    library_of,
)

# The parameters, with their aliases, that make each library watch an evaluation set.
_PATIENCE = {
    "xgboost": ("early_stopping_rounds",),
    "lightgbm": (
        "early_stopping_round",
        "early_stopping_rounds",
        "early_stopping",
        "n_iter_no_change",
    ),
    "catboost": ("early_stopping_rounds", "od_wait", "od_pval", "od_type", "use_best_model"),
}
# These hand their X, y and other arguments of `fit` to their `estimator` as they are.
_PASSING_ON = ("SearchCV", "CalibratedClassifierCV", "ThresholdClassifier", "ThresholdClassifierCV")


@dataclass
class Validated:
    """An estimator that stops early, with the share of the training part that it is to watch."""

    estimator: Any
    share: float

    def __sklearn_tags__(self) -> Any:
        return self.estimator.__sklearn_tags__()


def check_share(share: object) -> None:
    if share is not None and not (isinstance(share, Real) and 0 < float(share) < 1):
        raise UsageError(
            f"validation is a share of the training part, such as 0.15, and not {share!r}."
        )


def with_validation(name: str, estimator: Any, share: float | None) -> Any:
    """Mark an estimator whose last step stops early. Any other is fitted as it is."""
    last = last_step(estimator)
    learner = learner_of(last)
    if (share is None and not _must_watch(learner)) or not _stops_early(learner):
        return estimator
    if learner is not learner_of(last, through_pipelines=False):
        raise UsageError(
            f"{name!r} stops early at the end of a pipeline inside a {type(last).__name__}, where "
            f"no evaluation set can reach it. Make the {type(last).__name__} the pipeline's last "
            "step."
        )
    if share is None:
        raise UsageError(
            f"{name!r} stops early, so it needs an evaluation set. Give validation=0.15 to set "
            "that share of each training part aside for it."
        )
    return Validated(estimator, float(share))


def last_step(estimator: Any) -> Any:
    while is_pipeline(estimator):
        estimator = estimator.steps[-1][1]
    return estimator


def with_last_step(estimator: Any, last: Any) -> Any:
    """Put another last step into a pipeline, or return it in place of any other estimator."""
    if not is_pipeline(estimator):
        return last
    name, inner = estimator.steps[-1]
    estimator.steps[-1] = name, with_last_step(inner, last)
    return estimator


def learner_of(estimator: Any, *, through_pipelines: bool = True) -> Any:
    """Return the learner inside any searches and calibrations, and at the end of any pipelines."""
    while True:
        if through_pipelines and is_pipeline(estimator):
            estimator = last_step(estimator)
        elif type(estimator).__name__.endswith(_PASSING_ON) and hasattr(estimator, "estimator"):
            estimator = estimator.estimator
        else:
            return estimator


def is_pipeline(estimator: Any) -> bool:
    return type(estimator).__name__ == "Pipeline" and hasattr(estimator, "steps")


def _stops_early(learner: Any) -> bool:
    library = library_of(learner)
    if library in BOOSTERS:
        given = learner.get_params()
        callbacks = [type(each).__name__ for each in given.get("callbacks") or ()]
        return any(map(given.get, _PATIENCE[library])) or "EarlyStopping" in callbacks
    if not hasattr(learner, "fit") or is_frozen(learner):
        return False
    takes_one = not defaults_of(learner.fit).keys().isdisjoint(("eval_set", "X_val"))
    return takes_one and (library != "sklearn" or getattr(learner, "early_stopping", None) is True)


def _must_watch(learner: Any) -> bool:
    """Say whether, if it stops early, it fails without an evaluation set. Others just go on."""
    return library_of(learner) in ("xgboost", "lightgbm")
