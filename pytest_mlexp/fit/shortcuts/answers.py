"""Computing once what the response methods of a model have in common.

Nearest neighbours and SVMs spend most of their time in predicting. So do forests that are read from
a larger one. For other models the saving is too small to measure.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import deepcopy
from functools import partial
from typing import Any

from pytest_mlexp._compat.models import (
    SVM_MARGINS,
    margins_are_understood,
    overridden,
    predict_from_margins,
)
from pytest_mlexp.spec.estimators.components import is_sklearn


def answering_once(model: Any, latest: list[Any]) -> AbstractContextManager[None]:
    """Inside the block, the model remembers its costly step for the rows in `latest[0]`.

    Each method is given a new copy of the same rows, which the caller puts there first.
    """
    methods: dict[str, Callable[..., Any]] = {}
    name = type(model).__name__ if is_sklearn(model) else ""
    if name == "KNeighborsClassifier":
        methods["kneighbors"] = _remembering(model.kneighbors, latest)
    elif name in ("RandomForestClassifier", "ExtraTreesClassifier"):
        methods["predict_proba"] = _remembering(model.predict_proba, latest)
    elif name in ("SVC", "NuSVC") and _votes_by_margins(model):
        methods[SVM_MARGINS] = _remembering(getattr(model, SVM_MARGINS), latest)
        methods["predict"] = partial(predict_from_margins, model)
    return overridden(model, methods)


def _votes_by_margins(svm: Any) -> bool:
    classes = len(svm.classes_)
    # libsvm drops a class whose rows all weigh nothing.
    plain = not svm.break_ties and len(svm.n_support_) == classes
    return plain and margins_are_understood(type(svm), min(classes, 3))  # type: ignore[arg-type]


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
