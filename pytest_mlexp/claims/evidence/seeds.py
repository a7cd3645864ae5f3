"""The variance that comes from models' seeds, where one split was fitted under several."""

from __future__ import annotations

import math

from pytest_mlexp.stats.rounding import Floats
from pytest_mlexp.stats.student import Student


def from_bootstrap(mixed: Student, by_seed: Floats) -> Student:
    """Return the mean over seeds, given resamples of the rows that took the seeds in turn.

    Those vary as a single seed's score does, and the mean of several varies less.
    """
    of_rows = math.sqrt(max(mixed.se**2 - float(by_seed.var()), 0.0))
    return with_seed_variance(mixed._replace(se=of_rows), by_seed)


def with_seed_variance(of_rows: Student, by_seed: Floats) -> Student:
    """Add the variance of a mean over seeds to that of the test rows, by Welch's rule."""
    seeds = len(by_seed)
    of_seeds = float(by_seed.var(ddof=1)) / seeds
    if math.isinf(of_rows.se) or of_seeds <= (1e-12 * float(abs(by_seed).max())) ** 2:
        return of_rows
    variance = of_rows.se**2 + of_seeds
    df = variance**2 / (of_rows.se**4 / of_rows.df + of_seeds**2 / (seeds - 1))
    return Student(of_rows.estimate, math.sqrt(variance), df)
