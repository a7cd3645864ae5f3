"""How far the mean scores of a set of series could be from their expected values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pytest_mlexp.claims.evidence.sample import layout_of
from pytest_mlexp.records import Design
from pytest_mlexp.scores.series import Series

FoldScores = Sequence[NDArray[np.float64]]

LEVEL = 0.9  # of every interval, as for a claim at the default alpha


def variance_of_mean(series: Sequence[Series], scores: FoldScores) -> tuple[float, int]:
    """Return the variance of the mean of the series' means, and its degrees of freedom.

    The variance is NaN if any series has a single score.
    """
    errors: dict[str, float] = defaultdict(float)
    freedom: dict[str, int] = {}
    for members in _paired(series):
        first = series[members[0]]
        total = np.sum([scores[index] for index in members], axis=0) / len(series)
        # Variants of a dataset that were split differently count as perfectly correlated.
        errors[first.origin] += float(np.linalg.norm(_deviations(first.design, total)))
        freedom[first.origin] = len(total) - 1
    return sum(error**2 for error in errors.values()), min(freedom.values())


def draw_errors(
    series: Sequence[Series], scores: FoldScores, draws: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Simulate errors of the series' means, draws x series, correlated as their folds are."""
    errors = np.empty((draws, len(series)))
    for members in _paired(series):
        folds = np.column_stack([scores[index] for index in members])
        deviations = _deviations(series[members[0]].design, folds)
        errors[:, members] = rng.standard_normal((draws, len(folds))) @ deviations
    return errors


def _paired(series: Sequence[Series]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, one in enumerate(series):
        groups[one.origin, one.design.key].append(index)
    return list(groups.values())


def _deviations(design: Design, folds: NDArray[np.float64]) -> NDArray[np.float64]:
    """Scale deviations from the mean so that their squares sum to the mean's variance."""
    count = len(folds)
    if count < 2:
        return np.full(folds.shape, np.nan)
    overlap = 0.0
    if design.kind != "trials":
        overlap = layout_of(design).ratio
    return (folds - folds.mean(axis=0)) * np.sqrt((1 / count + overlap) / (count - 1))
