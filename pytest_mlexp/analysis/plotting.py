"""The figures of Results and of claims."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

import numpy as np
import pandas as pd

from pytest_mlexp import plots
from pytest_mlexp.analysis.effect import effect
from pytest_mlexp.analysis.importance import importance
from pytest_mlexp.analysis.margins import margins_by_series
from pytest_mlexp.analysis.ranking import PostHoc, Ranking, rank
from pytest_mlexp.analysis.variables import factor_names
from pytest_mlexp.claims.comparisons import beats, working_pairs
from pytest_mlexp.claims.question import Options
from pytest_mlexp.claims.text.wording import as_record
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Claim, ClaimRow
from pytest_mlexp.scores.pairing import level_of, listing, require_selected, varying
from pytest_mlexp.scores.reading import read_defined
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.scores.series import Series

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class _HasSelection(Protocol):
    _selection: Selection


# Results imports this module, so it is named here by a type variable.
_R = TypeVar("_R", bound=_HasSelection)


class Plots(Generic[_R]):
    """The figures of some results, as `Results.plot` gives them.

    Each is a Matplotlib Figure that pyplot does not know of. A notebook shows it, and its
    `savefig` writes it to a file. With `ax`, a method draws there and returns the axes' figure.

    Examples
    --------
    >>> results[["forest", "tree"]].plot.scatter().savefig("scatter.pdf")  # doctest: +SKIP
    """

    def __init__(self, results: _R) -> None:
        self._results = results._selection

    def scatter(
        self, other: _R | None = None, *, metric: str | None = None, ax: Axes | None = None
    ) -> Figure:
        """Plot one arm against the other, a point a dataset. Accuracy is shown as error.

        Parameters
        ----------
        other : Results, optional
            The other arm. Leave it out if these results hold exactly two algorithms.
        metric : str, optional
            By default the first that was asked for.
        ax : matplotlib.axes.Axes, optional
            Axes to draw into, in place of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        a, b = self._arms(other)
        record = a.metric(metric)
        pairs = [(x, y) for x, y in working_pairs(a, b) if y]
        scores = read_defined([one for both in pairs for one in both], record)
        return _scatter(
            [(str(x.unit), scores[x].mean(), scores[y].mean()) for x, y in pairs],
            [arm.working[0].label for arm in (a, b)],
            record.name,
            record.greater_is_better,
            record.identity,
            ax,
        )

    def differences(
        self,
        other: _R | None = None,
        *,
        metric: str | None = None,
        alpha: float = 0.05,
        ax: Axes | None = None,
    ) -> Figure:
        """Plot each dataset's difference, with the interval that a claim would give it.

        Parameters
        ----------
        other : Results, optional
            The other arm. Leave it out if these results hold exactly two algorithms.
        metric : str, optional
            By default the first that was asked for.
        alpha : float, default=0.05
            The error rate, as in `Results.beats`.
        ax : matplotlib.axes.Axes, optional
            Axes to draw into, in place of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        a, b = self._arms(other)
        untestable = a.working[0].design.kind == "table"
        options = Options(metric, alpha, None, None if untestable else "each")
        claim = as_record(beats(a, [b], 0, options))
        return claim_differences(claim, claim.rows, ax)

    def critical_difference(
        self,
        metric: str | None = None,
        *,
        alpha: float = 0.05,
        test: PostHoc = "wilcoxon",
        ax: Axes | None = None,
    ) -> Figure:
        """Plot the mean ranks of `Results.ranking`, with bars over those that are not told apart.

        Parameters
        ----------
        metric : str, optional
            By default the first that was asked for.
        alpha : float, default=0.05
            The error rate, as in `Results.ranking`.
        test : {"wilcoxon", "nemenyi"}, default="wilcoxon"
            What tells two algorithms apart, as in `Results.ranking`.
        ax : matplotlib.axes.Axes, optional
            Axes to draw into, in place of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return ranking_diagram(rank(self._results, metric, alpha, test), ax)

    def pairwise(
        self,
        metric: str | None = None,
        *,
        alpha: float = 0.05,
        test: PostHoc = "wilcoxon",
        ax: Axes | None = None,
    ) -> Figure:
        """Plot on how many datasets each row beats each column, coloured where they differ.

        Parameters
        ----------
        metric : str, optional
            By default the first that was asked for.
        alpha : float, default=0.05
            The error rate, as in `Results.ranking`.
        test : {"wilcoxon", "nemenyi"}, default="wilcoxon"
            What tells two algorithms apart, as in `Results.ranking`.
        ax : matplotlib.axes.Axes, optional
            Axes to draw into, in place of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return ranking_matrix(rank(self._results, metric, alpha, test), ax)

    def curve(
        self,
        along: str | None = None,
        *,
        metric: str | None = None,
        by: str | Sequence[str] | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """Plot `Results.effect`: the mean score along a factor, with its interval.

        Parameters
        ----------
        along : str, optional
            The factor. Leave it out if there is only one.
        metric : str, optional
            By default the first that was asked for.
        by : str or sequence of str, optional
            What gets a line of its own. By default each algorithm does.
        ax : matplotlib.axes.Axes, optional
            Axes to draw into, in place of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        results = self._results
        if along is None:
            along = self._only_factor()
        if by is None:
            by = ["algorithm"] if len(results.algorithms) > 1 and along != "algorithm" else []
        frame = effect(results, along, metric, by)
        return plots.curve(_lines(frame), along=along, metric=results.metric(metric).name, ax=ax)

    def importance(
        self, metric: str | None = None, *, interactions: bool = True, ax: Axes | None = None
    ) -> Figure:
        """Plot `Results.importance`: each factor's share of the variance.

        Parameters
        ----------
        metric : str, optional
            By default the first that was asked for.
        interactions : bool, default=True
            Whether to show the pairs of factors that explain at least 1% of the variance.
        ax : matplotlib.axes.Axes, optional
            Axes to draw into, in place of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        frame = importance(self._results, metric, interactions=interactions)
        is_pair = frame.index.str.contains(" x ") & (frame["share"] == frame["total"])
        frame = frame[~is_pair | (frame["share"] >= 0.01)]
        return plots.importance(
            list(frame.index),
            *(frame[column].tolist() for column in ("share", "low", "high")),
            unexplained=frame["unexplained"].iloc[0],
            metric=self._results.metric(metric).name,
            ax=ax,
        )

    def tradeoff(self, x: str, y: str | None = None, *, ax: Axes | None = None) -> Figure:
        """Plot one metric against another, with a point for each algorithm and level of a factor.

        A point is the mean over the datasets. A line joins those that no other betters in both.

        Parameters
        ----------
        x : str
            The metric across, such as "fit_time".
        y : str, optional
            The metric upwards. By default the first that was asked for.
        ax : matplotlib.axes.Axes, optional
            Axes to draw into, in place of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        metrics = [self._results.metric(name) for name in (x, y)]
        candidates = _candidates(self._results)
        scores = [self._results.defined(metric.name) for metric in metrics]
        points = {
            name: [float(np.mean([read[one].mean() for one in series])) for read in scores]
            for name, series in candidates.items()
        }
        return plots.tradeoff(
            points,
            metrics=[metric.name for metric in metrics],
            greater_is_better=[metric.greater_is_better for metric in metrics],
            ax=ax,
        )

    def margins(self, *, ax: Axes | None = None) -> Figure:
        """Plot the cumulative distribution of `Results.margins`, with a line for each experiment.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Axes to draw into, in place of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        series = self._results.working
        several = len({one.unit for one in series}) > 1
        factors = varying(series)
        lines = {
            _name(one, factors) + f", {one.unit}" * several: values
            for one, values in margins_by_series(self._results).items()
        }
        return plots.margins(lines, ax=ax)

    def _arms(self, other: _R | None) -> tuple[Selection, Selection]:
        names = self._results.algorithms
        if other is not None:
            return self._results.complete(), other._selection.complete()
        if len(names) != 2:
            raise UsageError(
                f"This plot compares two algorithms, and these results have {listing(names)}. "
                'Choose them, as in results[["a", "b"]].plot, or pass the other results.'
            )
        a, b = (self._results.where(algorithm=name).complete() for name in names)
        return a, b

    def _only_factor(self) -> str:
        series = self._results.series
        names = [name for name in varying(series) if name != "algorithm"] or factor_names(series)
        if len(names) != 1:
            raise UsageError(f"Say along which factor to plot. Here: {listing(names) or 'none'}.")
        return names[0]


def claim_scatter(claim: Claim) -> Figure:
    """Plot the rows of a claim that has two arms."""
    points = [(row.label, row.a, row.b) for row in claim.rows if row.b is not None]
    return _scatter(
        points, claim.arms, claim.metric, claim.greater_is_better, claim.details.get("identity")
    )


def claim_differences(claim: Claim, rows: Sequence[ClaimRow], ax: Axes | None = None) -> Figure:
    """Plot the differences in some rows of a claim that has two arms."""
    return plots.differences(
        [row.label for row in rows],
        [row.difference for row in rows],
        [row.low for row in rows],
        [row.high for row in rows],
        arms=claim.arms,
        metric=claim.metric,
        greater_is_better=claim.greater_is_better,
        ax=ax,
    )


def claim_curve(claim: Claim) -> Figure:
    """Plot the mean curves of a claim along a factor."""
    curve = claim.details["curve"]
    lines = {name: plots.Line(curve["levels"], means) for name, means in curve["means"].items()}
    return plots.curve(lines, along=curve["along"], metric=claim.metric)


def ranking_diagram(ranking: Ranking, ax: Axes | None = None) -> Figure:
    names, ranks = list(ranking.mean_ranks.index), ranking.mean_ranks.tolist()
    return plots.critical_difference(names, ranks, ranking.runs, ranking.stray_pairs, ax=ax)


def ranking_matrix(ranking: Ranking, ax: Axes | None = None) -> Figure:
    wins, leads = (table.to_numpy().tolist() for table in (ranking.wins, ranking.leads))
    return plots.pairwise(list(ranking.mean_ranks.index), wins, leads, ax=ax)


def _name(series: Series, factors: Sequence[str]) -> str:
    """Name a series by its algorithm and its levels of these factors."""
    own = [name for name in factors if name in series.experiment.factors]
    return ", ".join([series.label, *(_level_name(name, level_of(series, name)) for name in own)])


def _candidates(results: Selection) -> dict[str, list[Series]]:
    """Group the series by algorithm and levels. All the groups must cover the same datasets."""
    factors = varying(results.working)
    require_selected(results.working, free=factors)
    failed = {one.unit for one in results.complete().series if one.error}
    groups = defaultdict(list)
    for one in results.working:
        if one.unit not in failed:
            groups[_name(one, factors)].append(one)
    if len({frozenset(one.unit for one in group) for group in groups.values()}) != 1:
        raise UsageError(
            f"Means over different datasets cannot be compared, and {listing(groups)} were not "
            "all scored on the same ones. Select those that they share with where()."
        )
    return groups


def _scatter(
    points: Sequence[tuple[str, float, float]],
    arms: Sequence[str],
    metric: str,
    greater: bool,
    identity: str | None,
    ax: Axes | None = None,
) -> Figure:
    labels, a, b = zip(*points, strict=True)
    if identity in ("accuracy", "table:accuracy"):
        metric, greater, a, b = "error rate", False, *(tuple(1 - x for x in v) for v in (a, b))
    return plots.scatter(labels, a, b, arms=arms, metric=metric, greater_is_better=greater, ax=ax)


def _lines(frame: pd.DataFrame) -> dict[str, plots.Line]:
    points = defaultdict(list)
    for key, row in zip(frame.index, frame.to_dict("records"), strict=True):
        level, *others = key if frame.index.nlevels > 1 else (key,)
        name = ", ".join(map(_level_name, frame.index.names[1:], others))
        points[name].append((row.get("centre", level), row["mean"], row["low"], row["high"]))
    return {name: plots.Line(*zip(*rows, strict=True)) for name, rows in points.items()}


def _level_name(variable: str, level: Any) -> str:
    if isinstance(level, pd.Interval):
        return f"{variable} {level.left:g} to {level.right:g}"
    return str(level) if variable in ("algorithm", "dataset") else f"{variable}={level}"
