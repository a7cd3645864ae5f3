"""When the repeats that have not been run can no longer change a verdict."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_mlexp.stats import hidden
from pytest_mlexp.stats.rounding import Floats
from pytest_mlexp.stats.student import Student

# The repeats after which a claim first looks at its scores: 5 and 10 folds of the default design.
FIRST_LOOK = 0.5
EARLY_LOOKS = (FIRST_LOOK, 1)
# The repeats from which on `is_settled` and `drift` apply. It takes two to see how they vary.
FIRST_REPEATS = 2
_LEEWAY_DEVIATIONS = 2.5
_MOST_GROWTH = 2.5  # of a standard error; more is too rare to be worth the folds


def early_level(alpha: float, parts: int = 1) -> float:
    """Return the level that a verdict must reach at an early look, to be one of so many parts'."""
    return alpha / max(50, 2 * parts)


def remaining(drawn: int, planned: int) -> float:
    """Return how far the mean may yet drift, in deviations of one repeat's mean."""
    return math.sqrt(1 / drawn - 1 / planned)


class Leeway(NamedTuple):
    """How much less, and how much more, an estimate's variance may be once all repeats are in."""

    less: float = 0.0
    more: float = 0.0

    def extremes(self, t: Student) -> tuple[Student, Student]:
        """Return the estimate with its least standard error, and with its greatest."""
        least = math.sqrt(max(t.se**2 - self.less, 0.0))
        most = min(math.sqrt(t.se**2 + self.more), _MOST_GROWTH * t.se)
        return t._replace(se=least), t._replace(se=most)


def leeway(scores: Floats, folds: NDArray[np.intp], planned: int) -> Leeway:
    """Return how far `hidden.training_variance` may yet move. A few repeats show little of it."""
    k = int(folds.max()) + 1
    df, full_df = (len(scores) - 1) * (k - 1), (planned - 1) * (k - 1)
    seen, by_chance = hidden.model_variance(scores, folds)
    factor = 1 + _LEEWAY_DEVIATIONS * math.sqrt(2 / df - 2 / full_df)  # as for a chi-square
    now = hidden.clear_excess(seen, by_chance, df)
    least = hidden.clear_excess(seen / factor, by_chance, full_df)
    most = hidden.clear_excess(max(seen, by_chance) * factor, by_chance, full_df)
    return Leeway(max(now - least, 0.0), max(most - now, 0.0))


def is_settled(
    evidence: Student,
    bound: float,
    alpha: float,
    *,
    repeat_deviation: float,
    left: float,
    leeway: Leeway,
) -> bool:
    """Whether t stays clear of both critical values. `left` comes from `remaining`.

    The evidence must carry the standard error of the planned number of folds.
    """
    if not 0 < evidence.se < math.inf:
        return False
    distance, critical = abs(evidence.estimate - bound), evidence.critical(alpha)
    narrow, wide = leeway.extremes(evidence)
    if distance > critical * evidence.se:
        return distance - critical * wide.se > 2 * max(evidence.se, repeat_deviation) * left
    return critical * narrow.se - distance > 2 * max(narrow.se, repeat_deviation) * left


def drift(fold_deviation: float, folds: int, *, repeat_deviation: float, left: float) -> float:
    """Return how far to move one dataset's mean, each way, to try a verdict across datasets."""
    # An unstable learner's repeats differ by more than its folds alone would suggest.
    return max(0.5 * fold_deviation / math.sqrt(folds), repeat_deviation) * left
