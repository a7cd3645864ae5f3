"""Ranking several algorithms over several datasets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pytest_mlexp.claims.checks import require_alpha
from pytest_mlexp.errors import UsageError
from pytest_mlexp.scores.pairing import by_origin, pair, require_selected
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.stats import friedman
from pytest_mlexp.stats.rounding import Floats


@dataclass(frozen=True, kw_only=True, eq=False)
class Ranking:
    """Friedman's test with its post-hoc tests. Algorithms are listed best first throughout."""

    metric: str
    alpha: float
    datasets: int  # variants of one dataset count once
    mean_ranks: pd.Series
    chi2: float
    p_chi2: float
    iman_davenport: float | None  # None if every dataset gives the same order
    p_value: float  # Iman and Davenport's, or the exact one where theirs is undefined
    critical_difference: float  # Nemenyi's
    nemenyi: pd.DataFrame  # p-values of all pairs; these decide `groups`
    holm: pd.DataFrame  # p-values of z tests of all pairs, adjusted by Holm's method
    groups: tuple[tuple[str, ...], ...]  # the longest runs that cannot be told apart

    def frame(self) -> pd.DataFrame:
        """Return a row an algorithm, with its p-values against the best and its groups."""
        names = self.mean_ranks.index
        frame = pd.DataFrame(
            {
                "mean_rank": self.mean_ranks,
                "p_nemenyi": self.nemenyi[names[0]],
                "p_holm": self.holm[names[0]],
                "groups": [
                    tuple(number for number, group in enumerate(self.groups, 1) if name in group)
                    for name in names
                ],
            }
        )
        statistics = ("chi2", "p_chi2", "iman_davenport", "p_value", "critical_difference")
        frame.attrs = {name: getattr(self, name) for name in statistics}
        return frame


def rank(results: Selection, metric: str | None = None, alpha: float = 0.05) -> Ranking:
    """Rank the algorithms on each dataset, and test whether their mean ranks differ."""
    require_alpha(alpha)
    record = results.metric(metric)
    means = dataset_table(results, record.name)
    datasets, algorithms = means.shape
    if min(datasets, algorithms) < 2:
        raise UsageError(
            f"A ranking needs two or more algorithms and unrelated datasets, not {algorithms} and "
            f"{datasets}. To compare algorithms on one dataset, use beats()."
        )
    test = friedman.friedman(means if record.greater_is_better else -means)
    index = pd.Index(results.algorithms, name="algorithm")
    ranks = pd.Series(test.mean_ranks, index, name="mean_rank").sort_values(kind="stable")
    critical = friedman.critical_difference(algorithms, datasets, alpha)
    names = list(ranks.index)
    return Ranking(
        metric=record.name,
        alpha=alpha,
        datasets=datasets,
        mean_ranks=ranks,
        chi2=test.chi2,
        p_chi2=test.p_chi2,
        iman_davenport=test.f,
        p_value=test.p_f,
        critical_difference=critical,
        nemenyi=pd.DataFrame(friedman.nemenyi(ranks, datasets), ranks.index, ranks.index),
        holm=pd.DataFrame(friedman.pairwise_holm(ranks, datasets), ranks.index, ranks.index),
        groups=_groups(names, ranks.to_numpy(), critical if test.p_f <= alpha else np.inf),
    )


def dataset_table(results: Selection, metric: str) -> Floats:
    """Return a datasets x algorithms table, without the points at which any algorithm failed."""
    require_selected(results.working, free=["algorithm"])
    scores = results.defined(metric)
    arms = [results.where(algorithm=name).series for name in results.algorithms]
    columns = [[other for _, other in pair(arms[0], arm)] for arm in arms]
    failed = {series.unit for series in results.series if series.error}
    rows = [row for row in zip(*columns, strict=True) if row[0].unit not in failed]
    table = np.array([[scores[series].mean() for series in row] for row in rows])
    variants = by_origin([row[0] for row in rows])
    return np.array([table[group].mean(axis=0) for group in variants]).reshape(-1, len(arms))


def _groups(names: Sequence[str], ranks: Floats, critical: float) -> tuple[tuple[str, ...], ...]:
    ends = ranks.searchsorted(ranks + critical).tolist()
    return tuple(
        tuple(names[start:end]) for start, end in enumerate(ends) if ends.index(end) == start
    )
