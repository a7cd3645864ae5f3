"""Comparing several algorithms over several datasets by their ranks (Demšar, 2006)."""

from __future__ import annotations

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special, stats

from pytest_mlexp.stats.decision import holm
from pytest_mlexp.stats.rounding import Floats, finite, snap
from pytest_mlexp.stats.signed_rank import SignedRank, mid_ranks


class Friedman(NamedTuple):
    mean_ranks: Floats
    chi2: float
    p_chi2: float
    f: float | None  # Iman and Davenport's; undefined if every dataset gives the same order
    p_f: float


def dataset_ranks(scores: ArrayLike) -> Floats:
    """Rank each row of a table in which higher is better. Ties share their mean rank."""
    table = finite(scores)
    table = snap(table, np.abs(table).max(axis=1, keepdims=True))
    return np.array([mid_ranks(-row) for row in table])


def friedman(scores: ArrayLike) -> Friedman:
    """Test a datasets x algorithms table in which higher is better. Rank 1 is the best."""
    table = dataset_ranks(scores)
    n, k = table.shape
    ranks = table.mean(axis=0)
    # Demšar's form, which has no correction for ties.
    chi2 = float(12 * n / (k * (k + 1)) * ((ranks - (k + 1) / 2) ** 2).sum())
    p_chi2 = float(special.chdtrc(k - 1, chi2))
    if math.isclose(chi2, n * (k - 1)):
        return Friedman(ranks, chi2, p_chi2, None, math.exp((1 - n) * math.lgamma(k + 1)))
    f = (n - 1) * chi2 / (n * (k - 1) - chi2)
    return Friedman(ranks, chi2, p_chi2, f, float(special.fdtrc(k - 1, (k - 1) * (n - 1), f)))


def rank_error(algorithms: int, datasets: int) -> float:
    """Return the standard error of a difference of two mean ranks."""
    return math.sqrt(algorithms * (algorithms + 1) / (6 * datasets))


def critical_difference(algorithms: int, datasets: int, alpha: float) -> float:
    """Return the least difference of mean ranks that Nemenyi's test calls significant."""
    critical = stats.studentized_range.ppf(1 - alpha, algorithms, np.inf) / math.sqrt(2)
    return float(critical * rank_error(algorithms, datasets))


def pairwise_z(mean_ranks: ArrayLike, datasets: int) -> Floats:
    """Return the distance between each two mean ranks, in standard errors."""
    ranks = finite(mean_ranks)
    return np.abs(ranks[:, None] - ranks) / rank_error(len(ranks), datasets)


def nemenyi(mean_ranks: ArrayLike, datasets: int) -> Floats:
    """Return the matrix of Nemenyi's p-values."""
    z = pairwise_z(mean_ranks, datasets)
    pairs = np.triu_indices(len(z), 1)
    return _matrix(stats.studentized_range.sf(z[pairs] * math.sqrt(2), len(z), np.inf), len(z))


def pairwise_holm(mean_ranks: ArrayLike, datasets: int) -> Floats:
    """Return the matrix of two-sided z tests of all pairs, adjusted by Holm's method."""
    z = pairwise_z(mean_ranks, datasets)
    return _matrix(holm(2 * special.ndtr(-z[np.triu_indices(len(z), 1)])), len(z))


def pairwise_wilcoxon(scores: ArrayLike) -> tuple[Floats, Floats]:
    """Test each two columns of a table by Wilcoxon's signed ranks (Benavoli et al., 2016).

    Return the matrix of two-sided p-values, adjusted by Holm's method, and that of the sides on
    which the evidence lies: 1 for the row's algorithm, -1 for the column's.
    """
    columns = finite(scores).T
    sides, p_values = np.zeros((len(columns), len(columns))), []
    for (row, a), (column, b) in combinations(enumerate(columns), 2):
        test = SignedRank(a - b, np.maximum(np.abs(a), np.abs(b)))
        greater, less = test.p_greater(0), test.p_less(0)
        sides[row, column] = np.sign(less - greater)
        p_values.append(min(2 * min(greater, less), 1.0))
    return _matrix(holm(p_values), len(columns)), sides - sides.T


def pairwise_wins(scores: ArrayLike) -> NDArray[np.int64]:
    """Return on how many datasets each algorithm has a higher score than each other."""
    ranks = dataset_ranks(scores)
    wins: NDArray[np.int64] = (ranks[:, :, None] < ranks[:, None, :]).sum(axis=0)
    return wins


def _matrix(upper: ArrayLike, size: int) -> Floats:
    matrix = np.ones((size, size))
    rows, columns = np.triu_indices(size, 1)
    matrix[rows, columns] = matrix[columns, rows] = upper
    return matrix
