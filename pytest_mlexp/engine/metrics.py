"""What the `metrics` argument means, and scoring predictions by it."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer, zero_one_loss

from pytest_mlexp.data.table import Rows
from pytest_mlexp.engine import formulas
from pytest_mlexp.engine.problem import Problem
from pytest_mlexp.engine.signatures import defaults_of, takes_weights
from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint import fingerprint
from pytest_mlexp.hashing import digest, unique_key
from pytest_mlexp.records import TIME_METRICS, MetricRecord, Part

_NEED_POSITIVE = ("f1", "precision", "recall", "jaccard", "average_precision")
_SHORT_NAMES = {
    "auc": "roc_auc",
    "mae": "mean_absolute_error",
    "mse": "mean_squared_error",
    "rmse": "root_mean_squared_error",
}
_REGRESSION_MODULE = "sklearn.metrics._regression"


@dataclass(frozen=True)
class Metric:
    """A scorer, or a function `f(model, X, y)`, with the direction that counts as better.

    >>> leaves = Metric(lambda model, X, y: model.get_n_leaves(), greater_is_better=False)
    """

    scorer: Any
    greater_is_better: bool | None = None  # by default, as the scorer has it


@dataclass(frozen=True, kw_only=True)
class Scorer:
    """A metric on one part of a fold. It reads predictions, the fitted model, or the clock."""

    record: MetricRecord
    builtin: str | None = None  # its name in scikit-learn, less any "neg_", or among ours
    function: Callable[..., Any] | None = None
    options: Mapping[str, Any] | None = None
    sign: int = 1
    methods: tuple[str, ...] = ()  # the predictions that it can read, the preferred first
    modules: frozenset[str] = frozenset()  # the project code in it
    given: Any = None  # the user's own scorer
    fingerprint_key: str | None = ""

    @property
    def is_time(self) -> bool:
        return self.builtin in TIME_METRICS

    @property
    def needs_model(self) -> bool:
        return not self.methods and not self.is_time

    def on(self, part: Part) -> Scorer:
        """Return this test-part scorer for the given part."""
        if part == "test":
            return self
        return replace(
            self, record=replace(self.record, key=digest(self.record.key, part), part=part)
        )


def resolve_metrics(metrics: Any) -> list[Scorer]:
    if isinstance(metrics, str):
        metrics = [metrics]
    if isinstance(metrics, Mapping) and all(isinstance(name, str) for name in metrics):
        scorers = [_scorer(name, given) for name, given in metrics.items()]
    elif isinstance(metrics, Sequence) and all(isinstance(name, str) for name in metrics):
        scorers = [builtin_scorer(name) for name in dict.fromkeys(metrics)]
    else:
        raise UsageError(
            f"metrics={metrics!r} is not understood. Give a list of scorer names, such as "
            "['accuracy', 'roc_auc'], or a mapping of names to scorers or f(model, X, y)."
        )
    if not scorers:
        raise UsageError("metrics is empty. Name a metric, or leave it out for accuracy or r2.")
    return scorers


@cache
def builtin_scorer(name: str) -> Scorer:
    key = digest("metric", name, sklearn.__version__)
    theirs = get_scorer_names()
    losses = [each.removeprefix("neg_") for each in theirs if each.startswith("neg_")]
    ours = ["error_rate", *TIME_METRICS, *losses]
    record = MetricRecord(key=key, name=name, greater_is_better=name not in ours)
    if name in TIME_METRICS:
        return Scorer(record=record, builtin=name)
    if name == "error_rate":
        return Scorer(record=record, builtin=name, **_opened(make_scorer(zero_one_loss)))
    if name in losses:
        return replace(builtin_scorer(f"neg_{name}"), record=record, sign=1)
    if name not in theirs:
        near = difflib.get_close_matches(
            _SHORT_NAMES.get(name.lower(), name), [*theirs, *ours], cutoff=0.5
        )
        hint = f"Did you mean {' or '.join(map(repr, near))}? " if near else ""
        raise UsageError(
            f"Unknown metric {name!r}. {hint}The names are those of sklearn.metrics."
            f"get_scorer_names(), with or without 'neg_', error_rate and {', '.join(TIME_METRICS)}."
        )
    return Scorer(record=record, builtin=name.removeprefix("neg_"), **_opened(get_scorer(name)))


def _scorer(name: str, given: Any) -> Scorer:
    metric = given if isinstance(given, Metric) else None
    function = metric.scorer if metric else given
    if isinstance(function, str) and (name not in TIME_METRICS or name == function):
        scorer = builtin_scorer(function)
    elif name in (*TIME_METRICS, "error_rate"):
        raise UsageError(f"{name!r} is the name of a built-in metric. Give yours another.")
    elif not callable(function) or _is_bare_metric(function):
        raise UsageError(
            f"The metric {name!r} must be a scorer or a function f(model, X, y). "
            "Wrap a function of (y_true, y_pred) in sklearn.metrics.make_scorer."
        )
    else:
        found = fingerprint(function)
        key = digest("metric", found.key or unique_key())
        scorer = Scorer(
            record=MetricRecord(key=key, name=name),
            modules=found.modules,
            given=function,
            fingerprint_key=found.key,
            **_opened(function),
        )
    stated = metric.greater_is_better if metric else None
    better = scorer.record.greater_is_better if stated is None else stated
    return replace(scorer, record=replace(scorer.record, name=name, greater_is_better=better))


def _is_bare_metric(function: Any) -> bool:
    names = tuple(defaults_of(function))
    return inspect.isfunction(function) and (len(names) == 2 or names[:1] == ("y_true",))


def _opened(scorer: Any) -> dict[str, Any]:
    """Take apart what make_scorer made. This is the one use of its private attributes."""
    if type(scorer) is not type(make_scorer(zero_one_loss)):
        return {"function": scorer}
    method = scorer._response_method
    methods = (method,) if isinstance(method, str) else tuple(method)
    if "predict_log_proba" in methods:
        return {"function": scorer}
    return {
        "function": scorer._score_func,
        "options": scorer._kwargs,
        "sign": scorer._sign,
        "methods": methods,
    }


def check_metric(scorer: Scorer, problem: Problem) -> None:
    """Refuse a built-in metric that does not fit the problem."""
    name, classes = scorer.builtin, problem.classes
    if name is None or scorer.is_time:
        return
    for_numbers = getattr(scorer.function, "__module__", "") == _REGRESSION_MODULE
    if problem.task == "regression" and not for_numbers:
        raise UsageError(f"{name!r} is a metric for classes, and this is regression. Try 'r2'.")
    if classes is None:
        return
    if for_numbers and classes.dtype.kind not in "biuf":
        raise UsageError(f"{name!r} is a metric for numbers, and these are class labels.")
    if len(classes) > 2 and name == "roc_auc":
        raise UsageError(f"'roc_auc' needs two classes, not {len(classes)}. Use 'roc_auc_ovr'.")
    if name in _NEED_POSITIVE and problem.positive is None:
        if name == "average_precision" and len(classes) > 2:
            return
        averaged = "" if name == "average_precision" else f", or use '{name}_macro'"
        raise UsageError(
            f"{name!r} needs to know which of the classes {classes[:6].tolist()} is the positive "
            f"one. Give the Dataset positive=...{averaged}."
        )


class Predicted:
    """One kind of prediction, as `predictions.predict` gave it, for several folds."""

    def __init__(
        self, problem: Problem, parts: Sequence[Rows], values: Sequence[NDArray[Any]]
    ) -> None:
        self._problem, self._parts, self._values = problem, parts, values
        self._weights = [part.sample_weight for part in parts if part.sample_weight is not None]

    def score(self, scorer: Scorer) -> list[float]:
        problem = self._problem
        table = formulas.FOR_NUMBERS if problem.classes is None else formulas.FOR_CLASSES
        formula = table.get(scorer.builtin or "") if problem.y.ndim == 1 else None
        if formula is None:
            folds = zip(self._parts, self._values, strict=True)
            return [_score_one(scorer, problem, *fold) for fold in folds]
        with np.errstate(all="ignore"):
            return (scorer.sign * formula(self._weighted)).tolist()

    def counts(self) -> Sequence[tuple[int, int, int, int] | None]:
        """Count true and false positives and negatives.

        Without a positive class, that is the second of two; of more, each in turn, summed.
        """
        if self._problem.classes is None:
            return [None] * len(self._parts)
        stack = self._stack(None) if self._weights else self._weighted
        sizes = stack.sizes.tolist()
        if self._problem.positive is not None or stack.classes == 2:
            columns = [each[:, stack.positive].tolist() for each in stack.confusion]
            cells = sizes
        else:
            columns = [stack.confusion[0].sum(axis=1).tolist(), sizes, sizes]
            cells = [size * stack.classes for size in sizes]
        return [
            (int(hit), int(said - hit), int(size - true - said + hit), int(true - hit))
            for hit, true, said, size in zip(*columns, cells, strict=True)
        ]

    @cached_property
    def _weighted(self) -> formulas.Stack:
        return self._stack(self._weights or None)

    def _stack(self, weights: Sequence[NDArray[np.float64]] | None) -> formulas.Stack:
        problem = self._problem
        stack = formulas.Stack([part.y for part in self._parts], self._values, weights)
        if problem.classes is not None:
            stack.y, stack.classes = problem.encode(stack.y), len(problem.classes)
            stack.positive = 1 if problem.positive is None else problem.positive
        return stack


def _score_one(scorer: Scorer, problem: Problem, part: Rows, predicted: NDArray[Any]) -> float:
    assert scorer.function is not None
    options, y, classes = dict(scorer.options or {}), part.y, problem.classes
    accepted = defaults_of(scorer.function)
    if part.sample_weight is not None and takes_weights(scorer.function):
        options.setdefault("sample_weight", part.sample_weight)
    if classes is not None:
        given = problem.table.positive
        if accepted.get("pos_label") not in (None, 1, inspect.Parameter.empty):
            options.setdefault("pos_label", accepted["pos_label"])  # the function's own choice
        elif "pos_label" in accepted and problem.positive is not None:
            options.setdefault("pos_label", classes[problem.positive])
        if predicted.dtype.kind != "f":
            predicted = classes[predicted]
            if given is not None and "likelihood_ratio" in (scorer.builtin or ""):
                y, predicted = y == given, predicted == given
        elif len(classes) == 2 or (given is not None and scorer.builtin in _NEED_POSITIVE):
            label = classes[-1] if options.get("pos_label") is None else options["pos_label"]
            column = int(problem.encode([label])[0])
            predicted = (
                predicted[:, column] if predicted.ndim == 2 else predicted * (2 * column - 1)
            )
            if scorer.builtin and "pos_label" in accepted:
                y, options["pos_label"] = (y == label).astype(int), 1
        if accepted.get("labels", ...) is None and scorer.methods != ("predict",):
            options.setdefault("labels", classes)  # a fold may lack a class
    return scorer.sign * float(scorer.function(y, predicted, **options))


def score_model(scorer: Scorer, model: Any, part: Rows) -> float:
    assert scorer.function is not None
    weighted = part.sample_weight is not None and takes_weights(scorer.function)
    weights = {"sample_weight": part.sample_weight} if weighted else {}
    return float(scorer.function(model, part.X, part.y, **weights))
