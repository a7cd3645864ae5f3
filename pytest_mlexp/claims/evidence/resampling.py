"""The bootstrap: a metric's spread over resampled rows, or groups of rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pytest_mlexp.hashing import derive_seed
from pytest_mlexp.scores.rows import FoldPredictions, PredictionScorer
from pytest_mlexp.stats.rounding import Floats, snap
from pytest_mlexp.stats.student import Student

# Resampling the rows leaves out how the models would differ on other training rows.
POOLED_INFLATION = 1.2

_MOST_DRAWS, _FEWEST_DRAWS = 400, 50
_ROWS_IN_ALL_DRAWS = 5_000_000
_ROWS_AT_ONCE = 100_000


class Resampled(NamedTuple):
    """One arm's score on each resample."""

    scores: Floats
    units: int  # how many rows, or groups, were resampled


def draws_for(rows: int) -> int:
    """Return how many resamples to take. Many rows get fewer, and a wider t to make up for it."""
    return min(max(_ROWS_IN_ALL_DRAWS // rows, _FEWEST_DRAWS), _MOST_DRAWS)


def resample(scorer: PredictionScorer, repeats: Sequence[FoldPredictions], draws: int) -> Resampled:
    """Score resamples that take the repeats in turn."""
    units = [each.rows if each.groups is None else each.groups for each in repeats]
    names = np.unique(np.concatenate(units))
    members = [names.searchsorted(each) for each in units]
    # Seeding by the rows gives arms with the same rows the same resamples.
    rng = np.random.default_rng(derive_seed(0, "bootstrap", len(names), int(names.sum())))
    scores = np.empty(draws)
    step = max(_ROWS_AT_ONCE // len(members[0]), 1) * len(repeats)
    for start in range(0, draws, step):
        stop, samples = min(start + step, draws), []
        for draw in range(start, stop):
            times = np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))
            own = members[draw % len(repeats)]
            samples.append(np.arange(len(own)).repeat(times[own]))
        for turn, fold in enumerate(repeats[: stop - start]):
            scores[start + turn : stop : len(repeats)] = scorer.each(
                fold, samples[turn :: len(repeats)]
            )
    return Resampled(scores, len(names))


def student(estimate: float, arms: Sequence[tuple[float, Resampled]], scale: float) -> Student:
    """Return an estimate with the spread of a weighted sum of arms.

    Where many resamples leave the metric undefined, the standard error is unknown.
    """
    draws = np.sum([weight * arm.scores for weight, arm in arms], axis=0)
    defined, n = draws[np.isfinite(draws)], min(arm.units for _, arm in arms)
    if n < 2 or len(defined) < 0.9 * len(draws):
        return Student(estimate, math.inf, max(n - 1, 1))
    deviation = float(snap(defined.std(ddof=1), scale))
    df = min(n, len(draws)) - 1 if len(draws) < _MOST_DRAWS else n - 1
    return Student(estimate, deviation * math.sqrt(n / (n - 1)), df)
