"""Checks of what goes into a claim."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

import numpy as np

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import MetricRecord
from pytest_mlexp.scores.combination import basis_of, label_of
from pytest_mlexp.scores.pairing import unit_of
from pytest_mlexp.scores.series import Series
from pytest_mlexp.stats.rounding import Floats
from pytest_mlexp.traits import Form

_ADVICE = {
    Form.COUNTS: "It is 0/0 there, as precision is for a class that is never predicted. Use "
    "another metric, such as f1, or say what 0/0 counts as: make_scorer(..., zero_division=0).",
}


def as_number(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise UsageError(f"{name} must be a finite number, not {value!r}.")
    return float(value)


def as_margin(value: Any, name: str = "margin") -> float:
    margin = as_number(value, name)
    if margin < 0:
        raise UsageError(
            f"{name}={value!r} is negative. Give its size alone: the metric's direction is known."
        )
    return margin


def require_alpha(alpha: Any) -> None:
    if not 0 < as_number(alpha, "alpha") < 0.5:
        raise UsageError(f"alpha is an error rate between 0 and 0.5, such as 0.05, not {alpha!r}.")


def require_defined(series: Series, scores: Floats, metric: MetricRecord) -> None:
    """Refuse NaN and infinite scores, which would pass or fail a comparison by accident."""
    defined = np.isfinite(scores)
    if defined.all():
        return
    problem = f"{metric.name} is undefined for {label_of(series)} on {unit_of(series)}"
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
