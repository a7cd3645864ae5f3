"""Estimates on a slice of the rows, where there may be too few to show their own spread."""

from __future__ import annotations

import math

import numpy as np

from pytest_mlexp.stats.rounding import Floats
from pytest_mlexp.stats.student import Student, mean_of

# One row that each arm alone gets right; for one arm, two right and two wrong rows.
_PSEUDO_DIFFERENCES = (1.0, -1.0)
_PSEUDO_SCORES = (1.0, 1.0, 0.0, 0.0)


def rate_of_rows(scores: Floats, *, is_difference: bool) -> Student:
    """Return the mean of right-or-wrong scores, or of their differences, in repeats x rows.

    Pseudo-rows keep a few rows that agree from looking certain. The variance between rows is
    doubled for what other training rows would change, or raised by less where the repeats show
    that the predictions hardly depend on them.
    """
    repeats, rows = scores.shape
    means = np.append(scores.mean(axis=0), _PSEUDO_DIFFERENCES if is_difference else _PSEUDO_SCORES)
    between = float(means.var())
    within = float(scores.var(axis=0, ddof=1).mean()) if repeats > 1 else math.inf
    variance = (between + min(between, 8 * within)) / len(means)
    return Student(
        float(means.mean()), math.sqrt(variance) if rows > 1 else math.inf, rows - 1 or 1
    )


def with_pseudo_rows(t: Student, rows: float) -> Student:
    """Widen a difference of two rates on so many rows by what the pseudo-rows would add."""
    pseudo = len(_PSEUDO_DIFFERENCES)
    return t._replace(se=math.hypot(t.se, math.sqrt(pseudo) / (rows + pseudo)))


def gap(first: Student, second: Student) -> Student:
    """Return the difference of two independent estimates, with Welch's degrees of freedom."""
    half = mean_of([first, second._replace(estimate=-second.estimate)])
    return Student(2 * half.estimate, 2 * half.se, half.df)
