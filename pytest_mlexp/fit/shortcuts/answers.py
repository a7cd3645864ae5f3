"""Computing once what a scikit-learn model's kinds of prediction have in common.

Some of the methods named here are private. Where one is absent, each kind does its own work.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

# Methods through which the models reach their other predictions.
_SHARED_METHODS = (
    "decision_function",
    "predict_proba",
    "kneighbors",
    "_decision_function",
    "_joint_log_likelihood",
    "_raw_predict",
)


@contextmanager
def answering_once(model: Any, latest: list[Any]) -> Iterator[None]:
    """`latest` holds the copy of the rows that is being predicted from."""
    kind = type(model)
    library = kind.__module__.startswith("sklearn.") and kind.__name__ != "FrozenEstimator"
    methods = {
        name: _remembering(getattr(model, name), latest)
        for name in _SHARED_METHODS
        if library and hasattr(model, name)
    }
    if "_decision_function" in methods and kind.__name__ in ("SVC", "NuSVC"):
        methods["predict"] = partial(_vote, model)
    for name, method in methods.items():
        vars(model)[name] = method
    try:
        yield
    finally:
        for name in methods:
            del vars(model)[name]


def _remembering(method: Callable[..., Any], latest: list[Any]) -> Callable[..., Any]:
    answers: dict[str, Any] = {}

    def call(rows: Any, *args: Any, **options: Any) -> Any:
        if rows is not latest[0]:
            return method(rows, *args, **options)
        question = repr((args, options))
        if question not in answers:
            answers[question] = method(rows, *args, **options)
        return deepcopy(answers[question])  # callers write into what they get

    return call


def _vote(svm: Any, rows: Any) -> Any:
    """Predict as libsvm does, from the margins that it would compute a second time."""
    count = len(svm.classes_)
    # libsvm drops a class whose rows all weigh nothing.
    if svm.break_ties or len(svm.n_support_) != count:
        return type(svm).predict(svm, rows)
    margins = svm._decision_function(rows)
    first_wins = [margins < 0] if count == 2 else margins.T > 0
    votes = np.zeros((count, len(margins)), int)
    for (first, second), won in zip(combinations(range(count), 2), first_wins, strict=True):
        votes[first] += won
        votes[second] += ~won
    return svm.classes_[votes.argmax(axis=0)]
