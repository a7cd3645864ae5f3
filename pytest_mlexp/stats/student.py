"""Tests on the mean of fold scores: the corrected resampled t and the 5x2cv tests."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from numpy.typing import ArrayLike
from scipy import special

from pytest_mlexp.stats.rounding import Floats, finite, snap

# With fewer splits than this, equal differences arise by chance.
SPLITS_TO_TRUST_A_CONSTANT = 5


class Student(NamedTuple):
    """An estimate with a t distribution. `se` is 0 for a constant, infinite if unknown."""

    estimate: float
    se: float
    df: float

    def critical(self, alpha: float) -> float:
        return float(special.stdtrit(self.df, 1 - alpha))

    @property
    def stretch(self) -> float:
        """How many times as wide as a normal's its 90% interval is."""
        return self.critical(0.05) / float(special.ndtri(0.95))

    def interval(self, alpha: float) -> tuple[float, float]:
        half = self.critical(alpha) * self.se
        return self.estimate - half, self.estimate + half

    def p_greater(self, bound: float) -> float:
        return self._tail(self.estimate, bound)

    def p_less(self, bound: float) -> float:
        return self._tail(bound, self.estimate)

    def _tail(self, larger: float, smaller: float) -> float:
        if self.se == 0:
            return float(larger < smaller or math.isclose(larger, smaller, rel_tol=1e-11))
        return float(special.stdtr(self.df, (smaller - larger) / self.se))


def resampled_t(
    values: ArrayLike, ratio: float, *, scale: float = 1.0, planned: int | None = None
) -> Student:
    """Return Nadeau and Bengio's corrected t for scores or paired differences.

    `ratio` is test rows over training rows; 0 gives the plain t for independent values.
    `planned` is the number of splits in the whole design, if only some have been drawn.
    """
    sample = finite(values)
    if len(sample) < 2:
        raise ValueError("A t test needs at least two values.")
    n = planned or len(sample)
    mean = float(sample.sum()) / len(sample)
    centred = sample - mean
    deviation = math.sqrt(centred @ centred / (len(sample) - 1))
    if deviation > 1e-12 * scale:
        return Student(mean, deviation * math.sqrt(1 / n + ratio), n - 1)
    constant = float(snap(mean, scale))
    trusted = constant == 0 or len(sample) >= SPLITS_TO_TRUST_A_CONSTANT
    return Student(constant, 0.0 if trusted else math.inf, n - 1)


def half_sampled(estimate: float, halves: Floats) -> Student:
    """Return an estimate whose variance comes from draws x 2 scores on disjoint halves.

    The difference of two halves has twice a half's variance, and a half twice the whole's.
    """
    gaps = finite(halves) @ [1.0, -1.0]
    return Student(estimate, math.sqrt(gaps @ gaps / len(gaps) / 4), len(gaps))


def mean_of(parts: Sequence[Student], *, independent: bool = True) -> Student:
    """Return the mean of estimates. Dependent ones are taken to err together."""
    estimate = math.fsum(part.estimate for part in parts) / len(parts)
    fewest = min(part.df for part in parts)
    if not independent:
        return Student(estimate, math.fsum(part.se for part in parts) / len(parts), fewest)
    total = math.fsum(part.se**2 for part in parts)
    if total in (0, math.inf):
        return Student(estimate, total, fewest)
    welch_df = 1 / math.fsum((part.se**2 / total) ** 2 / part.df for part in parts)
    return Student(estimate, math.sqrt(total) / len(parts), welch_df)


def _five_by_two(values: ArrayLike, scale: float) -> tuple[Floats, float]:
    folds = snap(finite(values), scale).reshape(5, 2)
    return folds, float(folds.var(axis=1, ddof=1).mean())


def five_by_two_t(values: ArrayLike, *, scale: float = 1.0) -> Student:
    """Return Dietterich's 5x2cv t, whose numerator is the first fold alone."""
    folds, variance = _five_by_two(values, scale)
    return Student(float(folds[0, 0]), math.sqrt(variance), 5)


class FiveByTwoF(NamedTuple):
    """Alpaydin's combined F. It has no direction, so the mean supplies one."""

    estimate: float
    spread: float  # the mean square of the ten values about their mean
    variance: float  # within repeats

    def statistic(self, bound: float) -> float:
        mean_square = self.spread + (self.estimate - bound) ** 2
        return mean_square / self.variance if self.variance else math.inf

    def interval(self, alpha: float) -> tuple[float, float]:
        critical = special.fdtri(10, 5, 1 - alpha)
        half = math.sqrt(max(critical * self.variance - self.spread, 0))
        return self.estimate - half, self.estimate + half

    def p_greater(self, bound: float) -> float:
        return self._p(bound) if self.estimate > bound else 1.0

    def p_less(self, bound: float) -> float:
        return self._p(bound) if self.estimate < bound else 1.0

    def _p(self, bound: float) -> float:
        return float(special.fdtrc(10, 5, self.statistic(bound))) if self.variance else 0.0


def five_by_two_f(values: ArrayLike, *, scale: float = 1.0) -> FiveByTwoF:
    """Return Alpaydin's 5x2cv F for five repeats of two folds."""
    folds, variance = _five_by_two(values, scale)
    return FiveByTwoF(float(snap(finite(values).mean(), scale)), float(folds.var()), variance)
