"""Ranking several algorithms over several datasets."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, get_args

import numpy as np
import pandas as pd

from pytest_mlexp.claims.checks import require_alpha
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import MetricSpec
from pytest_mlexp.scores.pairing import aligned, by_origin, pair, require_selected
from pytest_mlexp.scores.reading import basis_of, read_defined, read_pooled
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.scores.series import Series
from pytest_mlexp.stats import friedman
from pytest_mlexp.stats.rounding import Floats

PostHoc = Literal["wilcoxon", "nemenyi"]
Group = tuple[str, ...]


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
    wilcoxon: pd.DataFrame  # two-sided p-values of all pairs, adjusted by Holm's method
    nemenyi: pd.DataFrame  # p-values of all pairs
    holm: pd.DataFrame  # p-values of z tests of all pairs, adjusted by Holm's method
    wins: pd.DataFrame  # on how many datasets the row has the better score
    # By the chosen test: 1 where the row is better than the column, -1 where worse, or else 0.
    leads: pd.DataFrame

    @property
    def runs(self) -> list[Group]:
        """The longest stretches of the axis of ranks within which no pair differs."""
        ranks, differ = self.mean_ranks.to_numpy(), self.leads.to_numpy() != 0
        # A bar cannot pass between algorithms of equal rank, so it takes all of them or none.
        edges = [*np.unique(ranks, return_index=True)[1].tolist(), len(ranks)]
        runs, reached = [], 0
        for start in edges:
            end = max(edge for edge in edges if not differ[start:edge, start:edge].any())
            if end > max(start, reached):
                runs.append(tuple(self.mean_ranks.index[start:end]))
                reached = end
        return runs

    @property
    def stray_pairs(self) -> list[Group]:
        """The pairs that cannot be told apart, though a run over both would hold some that can."""
        joined = {both for run in self.runs for both in combinations(run, 2)}
        return [
            both
            for both in combinations(self.mean_ranks.index, 2)
            if both not in joined and not self.leads.loc[both]
        ]

    @property
    def groups(self) -> list[Group]:
        """Two algorithms share a group if, and only if, they cannot be told apart."""
        names = list(self.mean_ranks.index)
        groups = [*self.runs, *self.stray_pairs]
        groups += [(name,) for name in names if not any(name in group for group in groups)]
        return sorted(groups, key=lambda group: [names.index(name) for name in group])

    def frame(self) -> pd.DataFrame:
        """Return a row an algorithm, with its p-values against the best and its groups."""
        names, groups = self.mean_ranks.index, self.groups
        frame = pd.DataFrame(
            {
                "mean_rank": self.mean_ranks,
                "p_nemenyi": self.nemenyi[names[0]],
                "p_holm": self.holm[names[0]],
                "groups": [
                    tuple(number for number, group in enumerate(groups, 1) if name in group)
                    for name in names
                ],
                "p_wilcoxon": self.wilcoxon[names[0]],
            }
        )
        statistics = ("chi2", "p_chi2", "iman_davenport", "p_value", "critical_difference")
        frame.attrs = {name: getattr(self, name) for name in statistics}
        return frame


def rank(
    results: Selection, metric: str | None = None, alpha: float = 0.05, test: PostHoc = "wilcoxon"
) -> Ranking:
    """Rank the algorithms on each dataset, and test which of them differ."""
    require_alpha(alpha)
    if test not in get_args(PostHoc):
        raise UsageError(f'A ranking\'s test is "wilcoxon" or "nemenyi", not {test!r}.')
    record = results.metric(metric)
    merits = _dataset_table(results, record) * (1 if record.greater_is_better else -1)
    datasets, algorithms = merits.shape
    if min(datasets, algorithms) < 2:
        raise UsageError(
            f"A ranking needs two or more algorithms and unrelated datasets, not {algorithms} and "
            f"{datasets}. To compare algorithms on one dataset, use beats()."
        )
    overall = friedman.friedman(merits)
    order = np.argsort(overall.mean_ranks, kind="stable")
    index = pd.Index(results.algorithms, name="algorithm")[order]
    ranks, merits = overall.mean_ranks[order], merits[:, order]
    wilcoxon, sides = friedman.pairwise_wilcoxon(merits)
    critical = friedman.critical_difference(algorithms, datasets, alpha)
    if test == "wilcoxon":
        leads = sides * (wilcoxon <= alpha)
    else:  # Nemenyi's test follows only a significant Friedman test.
        gaps = ranks - ranks[:, None]
        leads = np.sign(gaps) * (np.abs(gaps) >= critical) * (overall.p_f <= alpha)
    return Ranking(
        metric=record.name,
        alpha=alpha,
        datasets=datasets,
        mean_ranks=pd.Series(ranks, index, name="mean_rank"),
        chi2=overall.chi2,
        p_chi2=overall.p_chi2,
        iman_davenport=overall.f,
        p_value=overall.p_f,
        critical_difference=critical,
        wilcoxon=pd.DataFrame(wilcoxon, index, index),
        nemenyi=pd.DataFrame(friedman.nemenyi(ranks, datasets), index, index),
        holm=pd.DataFrame(friedman.pairwise_holm(ranks, datasets), index, index),
        wins=pd.DataFrame(friedman.pairwise_wins(merits), index, index),
        leads=pd.DataFrame(leads.astype(int), index, index),
    )


def must_pool(row: Sequence[Series], metric: MetricSpec) -> bool:
    """Whether scores that were read are pooled. If one of a row is, all must be, to be compared."""
    return any(basis_of(one, metric).pooled for one in row)


def _dataset_table(results: Selection, metric: MetricSpec) -> Floats:
    """Return a datasets x algorithms table, without the points at which any algorithm failed."""
    require_selected(results.working, free=["algorithm"])
    results.complete()
    arms = [results.where(algorithm=name).series for name in results.algorithms]
    columns = [[other for _, other in pair(arms[0], arm)] for arm in arms]
    failed = {series.unit for series in results.series if series.error}
    rows = [aligned(row) for row in zip(*columns, strict=True) if row[0].unit not in failed]
    scores = read_defined([one for row in rows for one in row], metric)
    for row in rows:
        if must_pool(row, metric):
            scores.update({one: read_pooled(one, metric) for one in row})
    table = np.array([[scores[series].mean() for series in row] for row in rows])
    variants = by_origin([row[0] for row in rows])
    return np.array([table[group].mean(axis=0) for group in variants]).reshape(-1, len(arms))
