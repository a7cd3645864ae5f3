"""Checks of what goes into a claim, such as a bound that the metric's range alone decides."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import MetricSpec
from pytest_mlexp.scores.series import Series
from pytest_mlexp.stats.decision import Goal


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


def range_of(series: Series, metric: MetricSpec) -> tuple[float, float]:
    """Return the least and the greatest value that a series, perhaps a difference, can have."""
    traits = metric.traits
    ends = [sorted((t.weight * traits.low, t.weight * traits.high)) for t in series.terms]
    return sum(low for low, _ in ends), sum(high for _, high in ends)


def check_bound(series: Series, metric: MetricSpec, goal: Goal, call: str) -> None:
    """Check a claim about a number. `call` is how it was written, with {} for the number."""
    low, high = range_of(series, metric)
    fault = _fault(goal, low, high)
    if fault is None:
        return
    number = goal.reference
    if metric.is_negated and len(series.terms) == 1 and number > 0:
        loss = metric.formula if "#" not in metric.identity else None
        as_loss = f"metric={loss!r}" if loss else "Metric(scorer, greater_is_better=False)"
        hint = (
            f"Its scorer negates the loss. Write at_least({-number:g}), or at_most({number:g}) "
            f"with {as_loss}."
        )
    elif metric.traits.is_loss and not metric.is_negated and number < 0:
        hint = f"The loss is not negated here. Write at_most({-number:g})."
    elif goal.margin >= high - low and goal.margin > 1:
        hint = f"For {goal.margin:g} points, write margin={goal.margin / 100:g}."
    elif 1 < abs(number) <= 100 and high <= 1:
        hint = f"For {number:g}%, write {call.format(f'{number / 100:g}')}."
    else:
        hint = "Give a bound inside that range."
    raise UsageError(
        f"{call.format(f'{number:g}')} {fault}: {metric.name} lies between {low:g} and {high:g} "
        f"here. {hint}"
    )


def check_margin(series: Series, metric: MetricSpec, goal: Goal, *, relative: bool) -> None:
    """Check a claim about the difference of two arms, of which `series` is one."""
    low, high = range_of(series, metric)
    if relative:
        # As a share of the other arm, a score cannot go further than to an end of its range at 0.
        limits = (-1.0 if low == 0 else -math.inf, 1.0 if high == 0 else math.inf)
    else:
        limits = (low - high, high - low)
    if fault := _fault(goal, *limits):
        name, size = "by" if goal.strict else "margin", goal.margin
        unit = "%" if relative else " points"
        raise UsageError(
            f"{name}={size:g} {fault}: {metric.name} lies between {low:g} and {high:g} here. For "
            f"{size:g}{unit}, write {name}={size / 100:g}."
        )


def _fault(goal: Goal, low: float, high: float) -> str | None:
    on_a_bound = goal.strict and not {low, high}.isdisjoint(goal.bounds)
    if goal.low <= low and goal.high >= high:
        return None if on_a_bound else "cannot fail"
    if goal.low >= high or goal.high <= low:
        return "cannot hold" if on_a_bound or goal.low > high or goal.high < low else None
    return None
