"""Exact tests on counts: a rate, and the difference of two paired rates."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from pytest_mlexp.stats.rounding import Floats

# A beta distribution with a shape of zero is a point mass, which SciPy calls undefined.
_NEARLY_ZERO = 1e-12
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(48)


def binomial_tail(successes: float, trials: float, rate: float = 0.5) -> float:
    """Return the chance of at least this many successes."""
    if successes == 0:
        return 1.0
    return float(special.betainc(successes, trials - successes + 1, min(max(rate, 0), 1)))


class Rate(NamedTuple):
    """The exact binomial test, with Clopper and Pearson's interval. Counts may be fractional."""

    successes: float
    trials: float

    @property
    def estimate(self) -> float:
        return self.successes / self.trials

    def interval(self, alpha: float) -> tuple[float, float]:
        return self._lowest(self.successes, alpha), 1 - self._lowest(self._failures, alpha)

    def p_greater(self, bound: float) -> float:
        return binomial_tail(self.successes, self.trials, bound)

    def p_less(self, bound: float) -> float:
        return binomial_tail(self._failures, self.trials, 1 - bound)

    @property
    def _failures(self) -> float:
        return self.trials - self.successes

    def _lowest(self, count: float, alpha: float) -> float:
        return float(special.betaincinv(count, self.trials - count + 1, alpha)) if count else 0.0


@dataclass(frozen=True)
class PairedRates:
    """McNemar's exact test, extended to any margin by melding two exact intervals.

    The difference of the rates is t * (2b - 1), where t is the share of rows on which the arms
    disagree and b is the first arm's share of those. Each has a Clopper-Pearson confidence
    distribution, and at a margin of zero their product gives McNemar's p-value exactly.
    The counts may be averages over repeats, and so fractional.
    """

    only_a: float
    only_b: float
    rows: float

    @property
    def estimate(self) -> float:
        return (self.only_a - self.only_b) / self.rows

    def interval(self, alpha: float) -> tuple[float, float]:
        return self._lowest(alpha), -self._mirror._lowest(alpha)

    def p_greater(self, bound: float) -> float:
        if bound == 0:
            return self._p_at_zero
        discordant = self.only_a + self.only_b
        concordant = max(self.rows - discordant, _NEARLY_ZERO)
        if bound < 0:
            shares = np.minimum(-bound / self._leads_of_b, 1)
            tails = 1 - special.betainc(discordant + 1, concordant, shares)
            return self._p_at_zero * float(tails @ _WEIGHTS) / 2
        shares = np.minimum(bound / self._leads_of_a, 1)
        tails = special.betainc(max(discordant, _NEARLY_ZERO), concordant + 1, shares)
        return min(self._p_at_zero + (1 - self._p_at_zero) * float(tails @ _WEIGHTS) / 2, 1.0)

    def p_less(self, bound: float) -> float:
        return self._mirror.p_greater(-bound)

    @cached_property
    def _mirror(self) -> PairedRates:
        return PairedRates(self.only_b, self.only_a, self.rows)

    @cached_property
    def _p_at_zero(self) -> float:
        return binomial_tail(self.only_a, self.only_a + self.only_b)

    @cached_property
    def _leads_of_a(self) -> Floats:
        return self._leads(self._p_at_zero, 1)

    @cached_property
    def _leads_of_b(self) -> Floats:
        return self._leads(0, self._p_at_zero)

    def _leads(self, start: float, stop: float) -> Floats:
        """Return |2b - 1| at quadrature nodes between two quantiles of b."""
        quantiles = start + (stop - start) * (_NODES + 1) / 2
        shares = special.betaincinv(max(self.only_a, _NEARLY_ZERO), self.only_b + 1, quantiles)
        return np.maximum(np.abs(2 * shares - 1), _NEARLY_ZERO)

    def _lowest(self, alpha: float) -> float:
        end = -1.0 if self._p_at_zero > alpha else 1.0
        return float(optimize.brentq(lambda x: self.p_greater(x) - alpha, 0, end, xtol=1e-9))
