"""Estimates on a slice of the rows, where there may be too few to show their own spread."""

from __future__ import annotations

import math
from collections.abc import Sequence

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


def with_common_spread(slices: Sequence[Student], sizes: Sequence[int]) -> list[Student]:
    """Give each slice at least the standard error that as many typical rows would have.

    A loss has rare large values. A slice that happens to lack them looks both good and certain,
    and only the other slices show that it could have had some.
    """
    known = [(t.se, size) for t, size in zip(slices, sizes, strict=True) if math.isfinite(t.se)]
    rows = sum(size for _, size in known)
    variance = sum((se * size) ** 2 for se, size in known) / max(rows, 1)
    return [
        t._replace(se=max(t.se, math.sqrt(variance / size)))
        for t, size in zip(slices, sizes, strict=True)
    ]


def gap(first: Student, second: Student) -> Student:
    """Return the difference of two independent estimates, with Welch's degrees of freedom."""
    half = mean_of([first, second._replace(estimate=-second.estimate)])
    return Student(2 * half.estimate, 2 * half.se, half.df)
