"""When the repeats that have not been run can no longer change a verdict."""

from __future__ import annotations

import math

from pytest_mlexp.stats.student import Student

# The repeats after which a claim first looks at its scores: 5 and 10 folds of the default design.
FIRST_LOOK = 0.5
EARLY_LOOKS = (FIRST_LOOK, 1)
# The repeats from which on `is_settled` and `drift` apply. It takes two to see how they vary.
FIRST_REPEATS = 2


def early_level(alpha: float, parts: int = 1) -> float:
    """Return the level that a verdict must reach at an early look, to be one of so many parts'."""
    return alpha / max(50, 2 * parts)


def remaining(drawn: int, planned: int) -> float:
    """Return how far the mean may yet drift, in deviations of one repeat's mean."""
    return math.sqrt(1 / drawn - 1 / planned)


def is_settled(
    evidence: Student, bound: float, alpha: float, *, repeat_deviation: float, left: float
) -> bool:
    """Whether t is clear of both critical values. `left` comes from `remaining`.

    The evidence must carry the standard error of the planned number of folds.
    """
    if not 0 < evidence.se < math.inf:
        return False
    t = (evidence.estimate - bound) / evidence.se
    drift = 2 * max(1, repeat_deviation / evidence.se) * left
    return abs(abs(t) - evidence.critical(alpha)) > drift


def drift(fold_deviation: float, folds: int, *, repeat_deviation: float, left: float) -> float:
    """Return how far to move one dataset's mean, each way, to try a verdict across datasets."""
    # An unstable learner's repeats differ by more than its folds alone would suggest.
    return max(0.5 * fold_deviation / math.sqrt(folds), repeat_deviation) * left
