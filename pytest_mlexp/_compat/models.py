"""Private parts of scikit-learn's models, on which the shortcuts in fitting rest.

A shortcut that does not find what is described here is not taken.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Where a fitted HistGradientBoosting model keeps its trees: a list for each iteration.
BOOSTED_TREES = "_predictors"
# The method of SVC and NuSVC that returns libsvm's margin for each pair of classes.
SVM_MARGINS = "_decision_function"
# The estimators of these modules make an array of a DataFrame before they do anything else.
MODULES_IGNORING_NAMES = (
    "sklearn.decomposition._pca",
    "sklearn.discriminant_analysis",
    "sklearn.ensemble._forest",
    "sklearn.linear_model.",
    "sklearn.naive_bayes",
    "sklearn.neighbors.",
    "sklearn.preprocessing._data",
    "sklearn.svm.",
    "sklearn.tree.",
)


@contextmanager
def overridden(model: object, methods: Mapping[str, object]) -> Iterator[None]:
    """Replace methods on this one object, so that its other methods call the replacements."""
    vars(model).update(methods)
    try:
        yield
    finally:
        for name in methods:
            del vars(model)[name]


def predict_from_margins(svm: Any, X: Any) -> NDArray[Any]:
    """Predict as libsvm does, from the margins that it would compute a second time."""
    count = len(svm.classes_)
    margins = getattr(svm, SVM_MARGINS)(X)
    first_wins = [margins < 0] if count == 2 else margins.T > 0
    votes = np.zeros((count, len(margins)), int)
    for (first, second), won in zip(combinations(range(count), 2), first_wins, strict=True):
        votes[first] += won
        votes[second] += ~won
    return svm.classes_[votes.argmax(axis=0)]


@cache
def margins_are_understood(kind: type, classes: int) -> bool:
    """Try `predict_from_margins` on a tiny problem, against the library's own prediction."""
    X = np.arange(2.0 * classes)[:, None]
    try:
        svm = kind(random_state=0).fit(X, np.arange(len(X)) // 2)
        return np.array_equal(predict_from_margins(svm, X), svm.predict(X))
    except (AttributeError, TypeError, ValueError):
        return False
