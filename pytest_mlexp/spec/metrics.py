"""What the `metrics` argument means: a scorer for each label, with its identity and direction."""

from __future__ import annotations

import copy
import difflib
import inspect
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, SupportsFloat, TypeAlias

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer, get_scorer_names, make_scorer, zero_one_loss

from pytest_mlexp.data.table import Rows
from pytest_mlexp.data.targets import targets_of
from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint import fingerprint
from pytest_mlexp.fit import formulas
from pytest_mlexp.hashing import digest, unique_key
from pytest_mlexp.records import MetricRecord, Part
from pytest_mlexp.spec.estimators.metadata import label_order, score_requests, scorer_arguments
from pytest_mlexp.spec.estimators.signatures import defaults_of
from pytest_mlexp.spec.problem import Problem
from pytest_mlexp.traits import AVERAGES, FORMULAS, OWN, TIME_METRICS, Form

NEED_POSITIVE = ("f1", "precision", "recall", "jaccard", "average_precision")
# Raise this when a change gives a fold another score under the same metric.
_SCORING_VERSION = 2
_SHORT_NAMES = {
    "auc": "roc_auc",
    "mae": "mean_absolute_error",
    "mse": "mean_squared_error",
    "rmse": "root_mean_squared_error",
}
_FORMULA_OF_FUNCTION = {"zero_one_loss": "error_rate", "brier_score_loss": "brier_score"}
_OPTIONS_THAT_CHANGE_THE_RANGE = {"normalize", "adjusted"}
_REGRESSION_MODULE = "sklearn.metrics._regression"

# A scorer of scikit-learn, or any other f(model, X, y).
ScoringFunction: TypeAlias = Callable[[Any, Any, Any], SupportsFloat]


@dataclass(frozen=True)
class Metric:
    """A scorer, or a function `f(model, X, y)`, with the direction that counts as better.

    With `greater_is_better=False`, a loss is reported as itself, even if its scorer negates it.

    >>> leaves = Metric(lambda model, X, y: model.get_n_leaves(), greater_is_better=False)
    """

    scorer: Any
    greater_is_better: bool | None = None  # by default, as the scorer has it
    pooled: bool = False  # whether to score all of a repeat's predictions as one, always


@dataclass(frozen=True, kw_only=True)
class Scorer:
    """A metric on one part of a fold. It reads predictions, the fitted model, or the clock."""

    record: MetricRecord
    function: Callable[..., Any] | None = None
    options: Mapping[str, Any] | None = None
    sign: int = 1
    methods: tuple[str, ...] = ()  # the predictions that it can read, the preferred first
    modules: frozenset[str] = frozenset()  # the project code in it
    given: Any = None  # the user's own scorer
    fingerprint_key: str | None = ""
    always_pooled: bool = False

    @property
    def builtin(self) -> str | None:
        """The formula's name, if this is a named metric with no options of the user's."""
        return (
            self.record.formula if self.given is None and (self.function or self.is_time) else None
        )

    @property
    def is_time(self) -> bool:
        return self.record.is_time

    @property
    def needs_model(self) -> bool:
        return not self.methods and not self.is_time

    @property
    def can_pool(self) -> bool:
        """Whether the predictions of several folds may be scored as one."""
        by_fold = self.record.traits.form not in (Form.COUNTS, Form.RESIDUALS)
        return self.methods == ("predict",) and (self.record.is_own or not by_fold)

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
        scorers = [_labelled(name, given) for name, given in metrics.items()]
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
def _builtin_parts() -> dict[str, dict[str, Any]]:
    """Return the parts of each named scorer. A loss is listed both as it is and negated."""
    parts = {name: _opened(get_scorer(name)) for name in get_scorer_names()}
    parts["neg_error_rate"] = _opened(make_scorer(zero_one_loss, greater_is_better=False))
    for name in [name for name in parts if name.startswith("neg_")]:
        parts[name.removeprefix("neg_")] = {**parts[name], "sign": 1}
    return parts | {name: {} for name in TIME_METRICS}


@cache
def builtin_scorer(name: str) -> Scorer:
    known = _builtin_parts()
    if name not in known:
        near = difflib.get_close_matches(_SHORT_NAMES.get(name.lower(), name), known, cutoff=0.5)
        hint = f"Did you mean {' or '.join(map(repr, near))}? " if near else ""
        raise UsageError(
            f"Unknown metric {name!r}. {hint}The names are those of sklearn.metrics."
            f"get_scorer_names(), with or without 'neg_', error_rate and {', '.join(TIME_METRICS)}."
        )
    record = MetricRecord(
        key=digest("metric", _SCORING_VERSION, name, sklearn.__version__),
        name=name,
        identity=name,
        greater_is_better=name not in TIME_METRICS and f"neg_{name}" not in known,
    )
    return Scorer(record=record, **known[name])


def _labelled(label: str, given: Any) -> Scorer:
    metric = given if isinstance(given, Metric) else Metric(given)
    stated = metric.greater_is_better
    if isinstance(metric.scorer, str):
        # Lower is better, said twice, is still lower.
        scorer = builtin_scorer(metric.scorer)
        if stated is False:
            scorer = builtin_scorer(metric.scorer.removeprefix("neg_"))
        higher = scorer.record.greater_is_better if stated is None else stated
    elif callable(metric.scorer) and not _is_bare_metric(metric.scorer):
        scorer = _given_scorer(metric.scorer, keep_sign=stated is not False)
        higher = stated is not False
    else:
        raise UsageError(
            f"The metric {label!r} must be a scorer or a function f(model, X, y). "
            "Wrap a function of (y_true, y_pred) in sklearn.metrics.make_scorer."
        )
    record = replace(scorer.record, name=label, greater_is_better=higher)
    if higher and scorer.sign > 0 and record.traits.is_loss:
        raise UsageError(
            f"The metric {label!r} computes {record.formula}, a loss, but says that higher is "
            "better, so the worse model would win. Write Metric(scorer, greater_is_better=False), "
            "or give make_scorer greater_is_better=False."
        )
    if metric.pooled and not scorer.methods:
        raise UsageError(
            f"The metric {label!r} is not computed from predictions, so it cannot be pooled."
        )
    return replace(scorer, record=record, always_pooled=metric.pooled)


def _given_scorer(given: Any, *, keep_sign: bool) -> Scorer:
    parts = _opened(given)
    if not keep_sign and "sign" in parts:
        parts["sign"] = 1
    if not score_requests(given):
        for name, builtin in _builtin_parts().items():
            if builtin and _same_parts(parts, builtin):
                return builtin_scorer(name)
    found = fingerprint(given)
    key = digest("metric", _SCORING_VERSION, found.key or unique_key(), parts.get("sign"))
    return Scorer(
        record=MetricRecord(key=key, name="", identity=_identity(given, parts)),
        modules=found.modules,
        given=given,
        fingerprint_key=found.key,
        **parts,
    )


def _same_parts(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    return all(one.get(name) == other[name] for name in ("function", "sign", "methods")) and (
        repr(_stated_options(one)) == repr(_stated_options(other))
    )


def _stated_options(parts: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that make a difference, in a fixed order."""
    options = parts.get("options") or {}
    defaults = defaults_of(parts["function"]) if options else {}
    return {
        name: value
        for name, value in sorted(options.items())
        # Without a pos_label, the dataset's positive class is scored, whatever the default is.
        if repr(value) != repr(None if name == "pos_label" else defaults.get(name, ...))
    }


def _identity(given: Any, parts: Mapping[str, Any]) -> str:
    """Name what a scorer computes, in a way that outlasts a new version of a library."""
    function, options = parts["function"], _stated_options(parts)
    requests = sorted(score_requests(given).items())
    ingredients = fingerprint((function, options)).ingredients
    content = {name: text for name, text in ingredients.items() if not name.startswith("package:")}
    details = digest(sorted(content.items()), parts.get("methods"), requests)[:8]
    return f"{'neg_' * (parts.get('sign', 1) < 0)}{_formula(function, options)}#{details}"


def _formula(function: Any, options: Mapping[str, Any]) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    theirs = (getattr(function, "__module__", None) or "").startswith("sklearn.metrics.")
    if theirs and _OPTIONS_THAT_CHANGE_THE_RANGE.isdisjoint(options):
        short = _FORMULA_OF_FUNCTION.get(name, name.removesuffix("_score"))
        average = options.get("average")
        for formula in (f"{short}_{average}" if average in AVERAGES else name, short):
            if formula in FORMULAS:
                return formula
    return f"{OWN}{name}"


def _is_bare_metric(function: Any) -> bool:
    names = tuple(defaults_of(function))
    return inspect.isfunction(function) and (len(names) == 2 or names[:1] == ("y_true",))


def _opened(scorer: Any) -> dict[str, Any]:
    """Take apart what make_scorer made. This is the one use of its private attributes."""
    if type(scorer) is not type(make_scorer(zero_one_loss)):
        return {"function": scorer}
    method = scorer._response_method
    methods = (method,) if isinstance(method, str) else tuple(method)
    if "predict_log_proba" in methods:  # which is never kept, so the scorer asks the model
        unsigned = copy.copy(scorer)
        unsigned._sign = 1
        return {"function": unsigned, "sign": scorer._sign}
    return {
        "function": scorer._score_func,
        "options": scorer._kwargs,
        "sign": scorer._sign,
        "methods": methods,
    }


def check_metric(scorer: Scorer, problem: Problem) -> None:
    """Refuse a known metric that does not fit the problem."""
    name, classes = scorer.builtin, problem.classes
    if scorer.record.formula == "mean_absolute_percentage_error" and (problem.y == 0).any():
        raise UsageError(
            f"{scorer.record.name!r} divides each error by its target, and "
            f"{(problem.y == 0).sum()} targets are 0. Use 'mean_absolute_error'."
        )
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
    if name in NEED_POSITIVE and problem.positive is None:
        if name == "average_precision" and len(classes) > 2:
            return
        averaged = "" if name == "average_precision" else f", or use '{name}_macro'"
        raise UsageError(
            f"{name!r} needs to know which of the classes {classes[:6].tolist()} is the positive "
            f"one. Give the Dataset positive=...{averaged}."
        )


def support_of(scorer: Scorer, problem: Problem) -> float:
    """Return the share of the rows that count as evidence for a rate. See `Basis.support`."""
    record, weights = scorer.record, problem.table.sample_weight
    if not record.traits.is_rate:
        return 1.0
    # Kish's effective sample size.
    support = 1.0 if weights is None else float(weights.mean() ** 2 / (weights**2).mean())
    over_rows = record.formula.endswith(("_micro", "_weighted"))
    if problem.codes is None or over_rows or record.traits.form not in (Form.COUNTS, Form.RANKING):
        return support
    shares = np.bincount(problem.codes) / len(problem.codes)
    if record.formula.startswith("roc_auc"):
        # Hanley and McNeil: the variance is about that of a rate on twice the rarer class.
        return support * min(1.0, 2 * float(shares.min()))
    if record.formula in (*NEED_POSITIVE, "fbeta"):
        known = problem.positive is not None and "pos_label" not in (scorer.options or {})
        return support * float(shares[problem.positive] if known else shares.min())
    # The mean of a rate for each class.
    return support * float(len(shares) ** 2 / (1 / shares).sum())


class Predicted:
    """One kind of prediction, as `predictions.predict` gave it, for several folds."""

    def __init__(
        self, problem: Problem, parts: Sequence[Rows], values: Sequence[NDArray[Any]]
    ) -> None:
        self._problem, self._parts, self._values = problem, parts, values
        self._weights = [part.sample_weight for part in parts if part.sample_weight is not None]

    def score(self, scorer: Scorer) -> list[float]:
        """Score each fold. The score is NaN where the fold's rows cannot define it."""
        scores = self.score_whole(scorer)
        if scorer.record.traits.form is Form.MEAN:
            return scores
        too_thin = self._too_thin(scorer)
        return [math.nan if thin else score for score, thin in zip(scores, too_thin, strict=True)]

    def score_whole(self, scorer: Scorer) -> list[float]:
        """Score each part as all the rows that there are. Only 0/0 is NaN then."""
        problem = self._problem
        table = formulas.FOR_NUMBERS if problem.classes is None else formulas.FOR_CLASSES
        formula = table.get(scorer.builtin or "") if problem.y.ndim == 1 else None
        if formula is None:
            folds = zip(self._parts, self._values, strict=True)
            return [_score_one(scorer, problem, *fold) for fold in folds]
        with np.errstate(all="ignore"):
            return (scorer.sign * formula(self._weighted)).tolist()

    def _too_thin(self, scorer: Scorer) -> Sequence[bool]:
        """Say of each fold whether its score would mean something else than the metric does."""
        traits = scorer.record.traits
        thin = np.array([len(part.y) < 2 for part in self._parts])
        if traits.form is Form.RESIDUALS:
            if traits.high == 1:  # a share of the targets' variation
                thin |= [not np.ptp(part.y * 1.0, axis=0).all() for part in self._parts]
            return thin.tolist()
        if self._problem.classes is not None:
            thin = self._lacks_a_class(scorer)
        if traits.form in (Form.COUNTS, Form.RANKING):
            return thin.tolist()
        can_pool = thin.any() and scorer.can_pool and _is_ratio(scorer, self._problem)
        return (thin & can_pool).tolist()

    def _lacks_a_class(self, scorer: Scorer) -> NDArray[np.bool_]:
        stack = self._weighted
        present = stack.by_class(stack.y, stack.weights) > 0
        if scorer.record.formula.endswith("_micro"):
            return np.zeros(len(present), bool)
        if scorer.builtin == "recall":
            return ~present[:, stack.positive]
        if scorer.builtin in NEED_POSITIVE and self._problem.positive is not None:
            return ~present[:, stack.positive] | (present.sum(axis=1) < 2)
        lacking: NDArray[np.bool_] = present.sum(axis=1) < stack.classes
        if scorer.builtin == "matthews_corrcoef":
            lacking |= (stack.confusion[2] > 0).sum(axis=1) < 2
        return lacking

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


def _is_ratio(scorer: Scorer, problem: Problem) -> bool:
    """Say whether a user's metric is the same on each row twice. A sum must not be pooled."""
    truth = problem.y if problem.codes is None else problem.codes
    rows = np.unique(truth, axis=0, return_index=True)[1][:100]
    # Each of these rows is predicted rightly twice, and wrongly once.
    guesses = truth[np.concatenate([rows, rows, np.roll(rows, 1)])]
    once, twice = (
        _score_one(
            scorer,
            problem,
            problem.rows(np.tile(rows, 3 * times), features=False),
            np.concatenate([guesses] * times),
        )
        for times in (1, 2)
    )
    return math.isclose(once, twice)


def _score_one(scorer: Scorer, problem: Problem, part: Rows, predicted: NDArray[Any]) -> float:
    assert scorer.function is not None
    options = {
        **scorer_arguments(scorer.given, scorer.function, part),
        **label_order(scorer.function, problem.table),
        **(scorer.options or {}),
    }
    y = part.y if scorer.builtin else targets_of(problem.table, part)
    classes, accepted = problem.classes, defaults_of(scorer.function)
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
        elif len(classes) == 2 or (given is not None and scorer.builtin in NEED_POSITIVE):
            label = classes[-1] if options.get("pos_label") is None else options["pos_label"]
            column = int(problem.encode([label])[0])
            predicted = (
                predicted[:, column] if predicted.ndim == 2 else predicted * (2 * column - 1)
            )
            if scorer.builtin and "pos_label" in accepted:
                y, options["pos_label"] = (y == label).astype(int), 1
        if accepted.get("labels", ...) is None and scorer.methods != ("predict",):
            options.setdefault("labels", classes)  # a fold may lack a class
    return _call(scorer, y, predicted, **options)


def _call(scorer: Scorer, *arguments: Any, **options: Any) -> float:
    """Call a metric's function. Where scikit-learn would put 0 for 0/0, the score is NaN."""
    assert scorer.function is not None
    with warnings.catch_warnings(action="error", category=UndefinedMetricWarning):
        warnings.filterwarnings("ignore", "'k' .* greater than")  # it is 1, and well defined
        try:
            return scorer.sign * float(scorer.function(*arguments, **options))
        except UndefinedMetricWarning:
            return math.nan


def score_model(scorer: Scorer, model: Any, part: Rows) -> float:
    assert scorer.function is not None
    arguments = scorer_arguments(scorer.given, scorer.function, part)
    return _call(scorer, model, part.X, part.y, **arguments)
