"""Reading the scores of any series, fitted or derived, from whichever tables hold them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Basis, MetricSpec, Part
from pytest_mlexp.scores.rows import PredictionScorer
from pytest_mlexp.scores.series import ScoreTable, Series
from pytest_mlexp.stats.rounding import Floats, without_dust
from pytest_mlexp.traits import FORMULAS, Form

_ADVICE = {
    Form.COUNTS: "It is 0/0 there, as precision is for a class that is never predicted. Use "
    "another metric, such as f1, or say what 0/0 counts as: make_scorer(..., zero_division=0).",
}


def describe_metric(series: Sequence[Series], name: str | None) -> MetricSpec:
    """Describe a metric by the first series' label for it. All the series must have it."""
    first, *others = dict.fromkeys(term.series.table for one in series for term in one.terms)
    metric = first.metric(next(iter(first.metrics)) if name is None else name)
    for table in others:
        label_in(table, metric)
    return metric


def label_in(table: ScoreTable, metric: MetricSpec) -> str:
    """Return what a table calls a metric, or raise UsageError if it means another by the name."""
    asked = sorted(table.metrics, key=lambda label: label != metric.name)
    for label in asked:
        if table.metric(label).is_same(metric):
            return label
    is_builtin = metric.identity.removeprefix("neg_") in FORMULAS
    label = metric.identity if is_builtin and metric.name not in asked else metric.name
    theirs = table.metric(label)
    if not theirs.is_same(metric):
        raise UsageError(
            f"The metric {label!r} is {_meaning(metric)} in some of these results and "
            f"{_meaning(theirs)} in others, and different metrics cannot be compared. Evaluate "
            "them with the same metric."
        )
    return label


def _meaning(metric: MetricSpec) -> str:
    better = "higher" if metric.greater_is_better else "lower"
    return f"{metric.identity} (better when {better})"


def row_scorer(table: ScoreTable, metric: MetricSpec) -> PredictionScorer:
    """Return the metric as a function of predictions, or raise UsageError if it is none."""
    label = label_in(table, metric)
    scorer = table.refitter_for("predictions").scorer(label)
    if not scorer.methods:
        raise UsageError(
            f"{label!r} is not computed from predictions. One split gives one value of it, "
            "which says nothing of how much it varies. Use cross-validation, such as cv=10."
        )
    return PredictionScorer(scorer)


def basis_of(series: Series, metric: MetricSpec) -> Basis:
    """Say what a series' scores rest on, once they have been read."""
    bases = [
        one.table.column(one, label_in(one.table, metric), part).basis
        for _, one, part in series.terms
    ]
    return Basis(any(each.pooled for each in bases), min(each.support for each in bases))


def read_scores(
    series: Sequence[Series],
    metric: MetricSpec,
    *,
    repeats: float | None = None,
    for_claim: bool = False,
) -> list[Floats]:
    """Return each series' scores, with one request to each table so that fits run together."""
    wanted: dict[tuple[ScoreTable, Part], dict[Series, None]] = defaultdict(dict)
    for one in series:
        for _, fitted, part in one.terms:
            wanted[fitted.table, part][fitted] = None
    scores: dict[tuple[Series, Part], Floats] = {}
    for (table, part), batch in wanted.items():
        read = table.scores([*batch], label_in(table, metric), part, repeats, for_claim=for_claim)
        scores.update(zip([(one, part) for one in batch], read, strict=True))
    return [
        read_pooled(one, metric, repeats)
        if len(one.terms) > 1 and basis_of(one, metric).pooled
        else _add([weight * scores[fitted, part] for weight, fitted, part in one.terms])
        for one in series
    ]


def read_defined(
    series: Sequence[Series],
    metric: MetricSpec,
    *,
    repeats: float | None = None,
    for_claim: bool = False,
) -> dict[Series, Floats]:
    """Read scores, and refuse NaN and infinite ones, which would pass or fail a claim by chance."""
    read = read_scores(series, metric, repeats=repeats, for_claim=for_claim)
    scores = dict(zip(series, read, strict=True))
    for one, values in scores.items():
        _require_defined(one, values, metric)
    return scores


def read_pooled(series: Series, metric: MetricSpec, repeats: float | None = None) -> Floats:
    """Return a series' pooled scores. A mean over folds must not be set against a pooled score."""
    return _add(
        [
            weight * one.table.pooled_scores(one, label_in(one.table, metric), part, repeats)
            for weight, one, part in series.terms
        ]
    )


def _add(arrays: Sequence[Floats]) -> Floats:
    if len(arrays) == 1:
        return arrays[0]
    stacked = np.array(arrays)
    scale = np.abs(stacked).max(where=np.isfinite(stacked), initial=0)
    with np.errstate(invalid="ignore"):
        return without_dust(stacked.sum(axis=0), scale)


def _require_defined(series: Series, scores: Floats, metric: MetricSpec) -> None:
    defined = np.isfinite(scores)
    if defined.all():
        return
    problem = f"{metric.name} is undefined for {series.label} on {series.unit}"
    if series.design.kind == "table":
        raise UsageError(f"{problem}. Fill in that cell, or leave the dataset out.")
    split = series.design.splits[int(defined.argmin())]
    if basis_of(series, metric).pooled:
        raise UsageError(
            f"{problem}, even on all the predictions of repeat {split.repeat}. "
            + _ADVICE.get(metric.traits.form, "Check that the predictions are finite and vary.")
        )
    advice = (
        "Have the function return a finite number in every trial."
        if series.design.kind == "trials"
        else "A test part that lacks a class, or has one row, is the usual cause. Use fewer folds "
        "or another metric."
    )
    raise UsageError(
        f"{problem} in {(~defined).sum()} of {len(scores)} folds (first in repeat {split.repeat}, "
        f"fold {split.fold}). {advice}"
    )
