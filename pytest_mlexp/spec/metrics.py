"""What the `metrics` argument means: a scorer for each label, with its identity and direction."""

from __future__ import annotations

import difflib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache, partial
from typing import Any, Literal, SupportsFloat, TypeAlias, get_args

import numpy as np
import sklearn
from sklearn.metrics import (
    cohen_kappa_score,
    get_scorer,
    get_scorer_names,
    make_scorer,
    zero_one_loss,
)

from pytest_mlexp._compat.scorers import scorer_parts
from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint import fingerprint
from pytest_mlexp.hashing import digest, unique_key
from pytest_mlexp.records import MetricSpec, Part
from pytest_mlexp.spec.estimators import measures
from pytest_mlexp.spec.estimators.components import defaults_of
from pytest_mlexp.spec.estimators.metadata import score_requests
from pytest_mlexp.spec.problem import Problem
from pytest_mlexp.traits import (
    AVERAGES,
    FORMULAS,
    LATENCIES,
    OWN,
    OWN_TIMER,
    RECALLS_AT_PRECISION,
    TIME_METRICS,
    Form,
)

NEED_POSITIVE = ("f1", "precision", "recall", "jaccard", "average_precision", *RECALLS_AT_PRECISION)
# Raise this when a change gives a fold another score under the same metric.
_SCORING_VERSION = 2
_SHORT_NAMES = {
    "auc": "roc_auc",
    "ece": "calibration_error",
    "kappa": "cohen_kappa",
    "latency": "latency_p95",
    "mae": "mean_absolute_error",
    "mse": "mean_squared_error",
    "rmse": "root_mean_squared_error",
}
_FORMULA_OF_FUNCTION = {"zero_one_loss": "error_rate", "brier_score_loss": "brier_score"}
_OPTIONS_THAT_CHANGE_THE_RANGE = {"normalize", "adjusted"}

ResponseMethod: TypeAlias = Literal["predict", "predict_proba", "decision_function"]
# A scorer of scikit-learn, any other f(model, X, y), or f(y, predicted, meta).
ScoringFunction: TypeAlias = Callable[[Any, Any, Any], SupportsFloat]


@dataclass(frozen=True)
class Metric:
    """A metric with options. Give it in the `metrics` mapping, under its label.

    Parameters
    ----------
    scorer : str or callable
        A scorer's name, a scorer of scikit-learn, or a function ``f(model, X, y)``. With `of`,
        a function ``f(y, predicted, meta)``.
    greater_is_better : bool, optional
        By default, as the scorer has it. With False, a loss is reported as itself, even if its
        scorer negates it.
    pooled : bool
        Whether always to score all of a repeat's predictions at once, and not fold by fold.
    of : {"predict", "predict_proba", "decision_function"}, optional
        Compute the metric from what this method returned, which is stored. `meta` is a DataFrame
        of the rows' side columns.
    timer : bool, optional
        Whether the function measures time, so that it is measured in each run and need not
        reproduce. By default, whether it uses the modules `time` or `timeit`.

    Examples
    --------
    >>> leaves = Metric(lambda model, X, y: model.get_n_leaves(), greater_is_better=False)
    >>> def lost(y, predicted, meta):
    ...     return (meta["amount"] * (y != predicted)).mean()
    >>> loss = Metric(lost, of="predict", greater_is_better=False)
    """

    scorer: str | ScoringFunction
    greater_is_better: bool | None = None
    pooled: bool = False
    _: KW_ONLY
    of: ResponseMethod | None = None
    timer: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Scorer:
    """A metric on one part of a fold. It reads predictions, the fitted model, or the clock."""

    record: MetricSpec
    function: Callable[..., Any] | None = None
    options: Mapping[str, Any] | None = None
    sign: int = 1
    methods: tuple[str, ...] = ()  # the predictions that it can read, the preferred first
    modules: frozenset[str] = frozenset()  # the project code in it
    given: Any = None  # the user's own scorer
    fingerprint_key: str | None = ""
    always_pooled: bool = False
    reads_meta: bool = False  # its function is f(y, predicted, meta)

    @property
    def builtin(self) -> str | None:
        """The formula's name, if this is a named metric with no options of the user's."""
        return (
            self.record.formula if self.given is None and (self.function or self.is_time) else None
        )

    @property
    def is_time(self) -> bool:
        """Whether it is one of the times that every fold records."""
        return self.record.identity in TIME_METRICS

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
    parts = {name: scorer_parts(get_scorer(name)) for name in get_scorer_names()}
    parts["neg_error_rate"] = scorer_parts(make_scorer(zero_one_loss, greater_is_better=False))
    parts["cohen_kappa"] = scorer_parts(make_scorer(cohen_kappa_score))
    parts["neg_calibration_error"] = {
        "function": measures.calibration_error,
        "sign": -1,
        "methods": ("predict_proba",),
        "always_pooled": True,
    }
    for name, percent in RECALLS_AT_PRECISION.items():
        parts[name] = {
            "function": partial(measures.recall_at_precision, precision=percent / 100),
            "methods": ("predict_proba", "decision_function"),
            "always_pooled": True,
        }
    for name in [name for name in parts if name.startswith("neg_")]:
        parts[name.removeprefix("neg_")] = {**parts[name], "sign": 1}
    parts["model_size"] = {"function": measures.model_size}
    for name, percent in LATENCIES.items():
        parts[name] = {"function": partial(measures.latency, percentile=percent)}
    return parts | {name: {} for name in TIME_METRICS}


def builtin_scorer(name: str) -> Scorer:
    return _measured_anew(_builtin_scorer(name))


def _measured_anew(scorer: Scorer) -> Scorer:
    """Give a timer a key that no stored score has, since an earlier time says nothing of today."""
    if scorer.needs_model and scorer.record.traits.form is Form.TIME:
        return replace(scorer, record=replace(scorer.record, key=unique_key()))
    return scorer


@cache
def _builtin_scorer(name: str) -> Scorer:
    known = _builtin_parts()
    if name not in known:
        near = difflib.get_close_matches(_SHORT_NAMES.get(name.lower(), name), known, cutoff=0.5)
        hint = f"Did you mean {' or '.join(map(repr, near))}? " if near else ""
        raise UsageError(
            f"Unknown metric {name!r}. {hint}The names are those of sklearn.metrics."
            "get_scorer_names(), with or without 'neg_', error_rate, cohen_kappa, "
            "calibration_error, recall_at_precision_90 (or another percentage), model_size, "
            f"{', '.join([*LATENCIES, *TIME_METRICS])}."
        )
    record = MetricSpec(
        key=digest("metric", _SCORING_VERSION, name, sklearn.__version__),
        name=name,
        identity=name,
        greater_is_better=f"neg_{name}" not in known and bool(known[name].get("methods")),
    )
    return Scorer(record=record, **known[name])


def _labelled(label: str, given: Any) -> Scorer:
    metric = given if isinstance(given, Metric) else Metric(given)
    stated = metric.greater_is_better
    if metric.of is not None:
        scorer, higher = _from_predictions(label, metric.scorer, metric.of), stated is not False
    elif isinstance(metric.scorer, str):
        # Lower is better, said twice, is still lower.
        scorer = builtin_scorer(metric.scorer)
        if stated is False:
            scorer = builtin_scorer(metric.scorer.removeprefix("neg_"))
        higher = scorer.record.greater_is_better if stated is None else stated
    elif callable(metric.scorer) and not _is_bare_metric(metric.scorer):
        scorer = _given_scorer(metric.scorer, keep_sign=stated is not False)
        is_timer = measures.reads_clock(metric.scorer) if metric.timer is None else metric.timer
        if is_timer and scorer.needs_model:
            identity = OWN_TIMER + scorer.record.identity.removeprefix(OWN)
            scorer = _measured_anew(
                replace(scorer, record=replace(scorer.record, identity=identity))
            )
        higher = stated is not False
    else:
        raise UsageError(
            f"The metric {label!r} must be a scorer or a function f(model, X, y). "
            "Wrap a function of (y_true, y_pred) in sklearn.metrics.make_scorer, or give "
            'Metric(f, of="predict") a function f(y, predicted, meta).'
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
    return replace(scorer, record=record, always_pooled=metric.pooled or scorer.always_pooled)


def _from_predictions(label: str, function: Any, method: str) -> Scorer:
    if method not in get_args(ResponseMethod):
        known = ", ".join(map(repr, get_args(ResponseMethod)))
        raise UsageError(f"The metric {label!r} has of={method!r}. Choose from {known}.")
    try:
        inspect.signature(function).bind("y", "predicted", "meta")
    except TypeError:
        raise UsageError(
            f"The metric {label!r} has of=, so it must be a function f(y, predicted, meta)."
        ) from None
    parts = {"function": function, "methods": (method,), "reads_meta": True}
    return _own_scorer(function, parts, method)


def _given_scorer(given: Any, *, keep_sign: bool) -> Scorer:
    parts = scorer_parts(given)
    if not keep_sign and "sign" in parts:
        parts["sign"] = 1
    if not _unusual_requests(given):
        for name, builtin in _builtin_parts().items():
            if builtin and _same_parts(parts, builtin):
                return builtin_scorer(name)
    return _own_scorer(given, parts, parts.get("sign"))


def _own_scorer(given: Any, parts: dict[str, Any], variant: object) -> Scorer:
    found = fingerprint(given)
    key = digest("metric", _SCORING_VERSION, found.key or unique_key(), variant)
    return Scorer(
        record=MetricSpec(key=key, name="", identity=_identity(given, parts)),
        modules=found.modules,
        given=given,
        fingerprint_key=found.key,
        **parts,
    )


def _unusual_requests(scorer: Any) -> dict[str, Any]:
    # Every metric gets the weights, and from scikit-learn 1.10 on every scorer asks for them.
    return dict(score_requests(scorer).items() - {("sample_weight", True)})


def _same_parts(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    return all(one.get(name) == other.get(name) for name in ("function", "sign", "methods")) and (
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
    requests = sorted(_unusual_requests(given).items())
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
    return inspect.isfunction(function) and (len(names) == 2 or names[:1] in (("y_true",), ("y",)))


def support_of(scorer: Scorer, problem: Problem, rows: Any = slice(None)) -> float:
    """Return the share of some rows that count as evidence for a rate. See `Basis.support`."""
    record, weights = scorer.record, problem.table.sample_weight
    if not record.traits.is_rate:
        return 1.0
    weights = None if weights is None else weights[rows]
    # Kish's effective sample size.
    support = 1.0 if weights is None else float(weights.mean() ** 2 / (weights**2).mean())
    over_rows = record.formula.endswith(("_micro", "_weighted"))
    if problem.codes is None or over_rows or record.traits.form not in (Form.COUNTS, Form.RANKING):
        return support
    counts = np.bincount(problem.codes[rows])
    shares = counts[counts > 0] / counts.sum()
    if record.formula.startswith("roc_auc"):
        # Hanley and McNeil: the variance is about that of a rate on twice the rarer class.
        return support * min(1.0, 2 * float(shares.min()))
    if record.formula in (*NEED_POSITIVE, "fbeta"):
        known = problem.positive is not None and "pos_label" not in (scorer.options or {})
        positives = np.mean(problem.codes[rows] == problem.positive)
        return support * float(positives if known else shares.min())
    # The mean of a rate for each class that these rows have.
    return support * float(len(shares) ** 2 / (1 / shares).sum())
