"""Intervals for one algorithm's score, which is skewed near the end of its range.

Each starts from a t estimate, and is never much narrower than that estimate's own interval.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from scipy import special

from pytest_mlexp.stats.counts import Rate
from pytest_mlexp.stats.student import Student


def _normal_se(t: Student) -> float:
    """Return the standard error at which a normal 90% interval is as wide as the t's."""
    return t.se * t.stretch


class Share(NamedTuple):
    """A score between `low` and `high` that varies as a share of `rows` rows does, or more.

    Stratified folds all have the dataset's class shares, so they hide the luck in those, and
    folds without a mistake do not vary at all. The interval is therefore Clopper and Pearson's,
    on as many rows as would give the t's standard error, and never on more than there are (Korn
    and Graubard, 1998).
    """

    t: Student
    low: float
    high: float
    rows: float
    groups: int = 0  # 0 where the rows are independent

    @property
    def estimate(self) -> float:
        return self.t.estimate

    def interval(self, alpha: float) -> tuple[float, float]:
        low, high = self._rate.interval(alpha)
        return self.low + low * self._width, self.low + high * self._width

    def p_greater(self, bound: float) -> float:
        return self._rate.p_greater(self._scaled(bound))

    def p_less(self, bound: float) -> float:
        return self._rate.p_less(self._scaled(bound))

    def as_student(self) -> Student:
        """Return an estimate that can be averaged with others, after Agresti and Coull."""
        successes, trials = self._rate
        share = (successes + 1) / (trials + 2)
        least = self._width * math.sqrt(share * (1 - share) / (self._most_trials + 2))
        return self.t._replace(se=max(self.t.se, least))

    @property
    def _width(self) -> float:
        return self.high - self.low

    def _scaled(self, value: float) -> float:
        return min(max((value - self.low) / self._width, 0.0), 1.0)

    @property
    def _most_trials(self) -> float:
        share = self._scaled(self.estimate)
        # With under one group's worth of mistakes, the data cannot show how they cluster.
        if self.groups and min(share, 1 - share) * self.groups < 1:
            return min(self.rows, self.groups)
        return self.rows

    @property
    def _rate(self) -> Rate:
        share, trials = self._scaled(self.estimate), self._most_trials
        if 0 < share < 1 and (se := _normal_se(self.t) / self._width):
            trials = max(min(trials, share * (1 - share) / se**2), 1e-6)
        return Rate(share * trials, trials)


class Loss(NamedTuple):
    """A score whose range has one end, `best`, as a squared error or an R² has.

    A sample that lacks the rare large errors has both a small mean and a small spread. So on the
    far side, the standard error is taken to grow with the true loss, as a variance's does.
    """

    t: Student
    best: float
    side: int  # 1 if the score lies above `best`, and -1 if below

    @property
    def estimate(self) -> float:
        return self.t.estimate

    def interval(self, alpha: float) -> tuple[float, float]:
        low, high = self.t.interval(alpha)
        quantile = float(special.gammaincinv(self._shape, alpha))
        far = self.best + self.side * (
            self._loss * self._shape / quantile if quantile else math.inf
        )
        return (max(low, self.best), far) if self.side > 0 else (far, min(high, self.best))

    def p_greater(self, bound: float) -> float:
        return self.t.p_greater(bound) if self.side > 0 else self._p_within(bound)

    def p_less(self, bound: float) -> float:
        return self._p_within(bound) if self.side > 0 else self.t.p_less(bound)

    def _p_within(self, bound: float) -> float:
        ceiling = self.side * (bound - self.best)
        if ceiling <= 0:
            return 1.0
        return float(special.gammainc(self._shape, self._shape * self._loss / ceiling))

    @property
    def _loss(self) -> float:
        return self.side * (self.estimate - self.best)

    @property
    def _shape(self) -> float:
        return (self._loss / _normal_se(self.t)) ** 2


def one_arm(
    t: Student, low: float, high: float, rows: float, groups: int
) -> Share | Loss | Student:
    """Return the evidence for a score with this range, from its t estimate."""
    if math.isfinite(high - low):
        return Share(t, low, high, rows, groups)
    best, side = (low, 1) if math.isfinite(low) else (high, -1)
    if math.isfinite(best) and 0 < t.se < math.inf and side * (t.estimate - best) > 0:
        return Loss(t, best, side)
    return t
