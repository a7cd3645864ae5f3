"""The scores of an experiment, and everything that can be asked of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd

from pytest_mlexp.analysis.ranking import rank
from pytest_mlexp.claims import comparisons, curves
from pytest_mlexp.claims.checks import require_defined
from pytest_mlexp.claims.gate import gate
from pytest_mlexp.claims.question import Across, Arm, Options
from pytest_mlexp.claims.verdict import Verdict
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import MetricRecord
from pytest_mlexp.results import frames
from pytest_mlexp.results.difference import subtract
from pytest_mlexp.scores.combination import (
    basis_of,
    describe_metric,
    on_training_part,
    read_scores,
)
from pytest_mlexp.scores.imported import ImportedSource
from pytest_mlexp.scores.pairing import levels_of, listing, unit_of, varying
from pytest_mlexp.scores.selection import describe, select
from pytest_mlexp.scores.series import Series
from pytest_mlexp.stats.rounding import Floats

if TYPE_CHECKING:
    from pytest_mlexp.analysis import Plots


class Results:
    """An immutable set of fold scores: select from it, read it, or make a claim about it.

    Claims share these options. `metric` defaults to the first that was asked for. `alpha` is
    the one-sided error rate. `test` names a statistical test in place of the one that the design
    picks. `across` says what a claim means on several datasets: that it is true of the
    "typical" one, of "each", or of their "mean". With `relative=True`, a margin is a share of the
    other arm's mean score on each dataset.
    """

    def __init__(
        self,
        series: Sequence[Series],
        *,
        conditions: Sequence[str] = (),
        leave_out_failed: bool = False,
    ) -> None:
        self._all = tuple(series)
        self._working = tuple(one for one in self._all if one.error is None)
        self._conditions = tuple(dict.fromkeys(conditions))
        self._leave_out_failed = leave_out_failed
        if not self._all:
            raise UsageError("There are no results.")
        if leave_out_failed and not self._working:
            raise UsageError(f"Every one of these points failed. The first: {self._all[0].error}")

    @classmethod
    def from_table(
        cls, frame: pd.DataFrame, *, metric: str = "score", greater_is_better: bool = True
    ) -> Results:
        """Take scores from elsewhere, as a table with a row a dataset and a column an algorithm.

        A table in the layout of `frame()` is read as the folds of a cross-validation.
        """
        return cls(ImportedSource(frame, metric, greater_is_better).series)

    # Selecting

    @property
    def series(self) -> tuple[Series, ...]:
        """One for each algorithm, dataset and level of the factors, but for failed points."""
        return self._working

    @property
    def all_series(self) -> tuple[Series, ...]:
        """The series, with the failed points of a sweep."""
        return self._all

    @property
    def algorithms(self) -> list[str]:
        """The algorithms' names."""
        return list(dict.fromkeys(one.experiment.algorithm for one in self._working))

    @property
    def datasets(self) -> list[str]:
        """The datasets' names."""
        return list(dict.fromkeys(one.experiment.dataset for one in self._working))

    @property
    def failed(self) -> pd.DataFrame:
        """The failed points of a sweep that have not been left out, each with its `error`."""
        failed = self._failed()
        return frames.describe_series(failed).assign(error=[one.error for one in failed])

    def without_failed(self) -> Results:
        """Leave out a sweep's failed points. Verdicts then say how many there were."""
        return Results(self._all, conditions=self._conditions, leave_out_failed=True)

    def __getitem__(self, algorithms: str | Sequence[str]) -> Results:
        """Select an algorithm, or a list of them, by name."""
        wanted = list(algorithms) if isinstance(algorithms, tuple) else algorithms
        return self.where(algorithm=wanted)

    def __iter__(self) -> Iterator[str]:
        return iter(self.algorithms)

    def where(self, /, **conditions: Any) -> Results:
        """Select by algorithm, dataset, factor, algorithm parameter or dataset characteristic.

        A condition is a value, a list of values, an inclusive range `(low, high)` with None for
        an open end, or a function that returns whether to keep a value.
        """
        series: Sequence[Series] = self._all
        for name, wanted in conditions.items():
            series = select(series, name, wanted)
        stated = [describe(*item) for item in conditions.items() if item[0] != "algorithm"]
        return self._with(series, stated)

    @property
    def train(self) -> Results:
        """The scores on the training part of each fold."""
        return self._with([on_training_part(one) for one in self._all])

    def __sub__(self, other: Results) -> Results:
        """Return the paired differences, in the metric's own units."""
        if not isinstance(other, Results):
            return NotImplemented
        series, conditions = subtract(
            Arm(self._all, self._conditions), Arm(other._all, other._conditions)
        )
        accepted = not (self._failed() or other._failed())
        return Results(series, conditions=conditions, leave_out_failed=accepted)

    def _with(self, series: Sequence[Series], conditions: Sequence[str] = ()) -> Results:
        stated = (*self._conditions, *conditions)
        return Results(series, conditions=stated, leave_out_failed=self._leave_out_failed)

    def _failed(self) -> list[Series]:
        return [] if self._leave_out_failed else [one for one in self._all if one.error is not None]

    def _complete(self) -> tuple[Series, ...]:
        if failed := self._failed():
            raise UsageError(
                f"{len(failed)} of these {len(self._all)} points failed, and leaving them out "
                "could bias the answer. See results.failed, and use results.without_failed() to "
                f"go on without them. The first, {failed[0].experiment.algorithm} on "
                f"{unit_of(failed[0])}: {failed[0].error}"
            )
        return self._working

    # Reading

    def metric(self, name: str | None = None) -> MetricRecord:
        """Describe a metric, by default the first that was asked for."""
        return describe_metric(self._all, name)

    def values(self, metric: str | None = None) -> list[Floats]:
        """Return an array of fold scores for each of `series`."""
        return read_scores(self._complete(), self.metric(metric))

    def pooled(self, metric: str | None = None) -> list[bool]:
        """Say for each of `series` whether its folds' predictions were pooled to score them."""
        self.values(metric)
        return self._pooled(metric)

    def _pooled(self, metric: str | None) -> list[bool]:
        record = self.metric(metric)
        return [basis_of(one, record).pooled for one in self._working]

    def frame(self, metrics: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Return a row a score, by default for the metrics that were asked for.

        A pooled score has a row for each repeat, with no `fold`.
        """
        if metrics is None:
            metrics = self._all[0].source.metrics
        names = [metrics] if isinstance(metrics, str) else metrics
        parts = [
            frames.score_frame(self._working, name, self.values(name), self._pooled(name))
            for name in names
        ]
        return pd.concat(parts, ignore_index=True)

    def mean(self, metric: str | None = None) -> float:
        """Return one algorithm's mean of the per-dataset means."""
        self._complete()
        if len(self.algorithms) > 1:
            raise UsageError(
                f"These results hold {len(self.algorithms)} algorithms "
                f"({listing(self.algorithms)}), and a mean over them describes none. Select one, "
                f"as in results[{self.algorithms[0]!r}].mean(), or see results.table()."
            )
        means = defaultdict(list)
        record = self.metric(metric)
        for series, values in zip(self._working, self.values(metric), strict=True):
            require_defined(series, values, record)
            means[unit_of(series)].append(values.mean())
        return float(np.mean([np.mean(values) for values in means.values()]))

    def table(self, metric: str | None = None) -> pd.DataFrame:
        """Return the mean scores, datasets x algorithms. Factors that vary join the index."""
        return frames.mean_table(self._working, self.values(metric))

    def predictions(self) -> pd.DataFrame:
        """Return a row for each prediction that was kept, beside the true value `y`."""
        return frames.prediction_frame(self._complete())

    def ranking(self, metric: str | None = None, *, alpha: float = 0.05) -> pd.DataFrame:
        """Return the algorithms' mean ranks, best first, with p-values against the best.

        Algorithms that share a number in `groups` cannot be told apart. Friedman's statistics
        and the critical difference are in the frame's `attrs`.
        """
        return rank(self, metric, alpha).frame()

    # Claims

    def beats(
        self,
        other: Results | Sequence[Results] | float,
        by: float = 0,
        *,
        relative: bool = False,
        metric: str | None = None,
        alpha: float = 0.05,
        test: str | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim to be better, by more than `by`, than each algorithm in `other`.

        A difference may also beat a number. `across` defaults to "typical".
        """
        rivals = other if isinstance(other, list | tuple) else [other]
        options = Options(metric, alpha, test, across, relative)
        return comparisons.beats(self._arm(), [_rival(one) for one in rivals], by, options)

    def no_worse_than(
        self,
        other: Results | float,
        margin: float,
        *,
        relative: bool = False,
        metric: str | None = None,
        alpha: float = 0.05,
        test: str | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim not to be worse by more than the margin. `across` defaults to "each"."""
        options = Options(metric, alpha, test, across, relative)
        return comparisons.no_worse_than(self._arm(), _rival(other), margin, options)

    def equivalent_to(
        self,
        other: Results | float,
        margin: float,
        *,
        relative: bool = False,
        metric: str | None = None,
        alpha: float = 0.05,
        test: str | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim to differ by less than the margin. `across` defaults to "each"."""
        options = Options(metric, alpha, test, across, relative)
        return comparisons.equivalent_to(self._arm(), _rival(other), margin, options)

    def at_least(
        self,
        bound: float,
        *,
        metric: str | None = None,
        alpha: float = 0.05,
        test: str | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim a floor for the mean value, or a boolean's rate. `across` defaults to "each"."""
        return comparisons.bounded(self._arm(), bound, +1, Options(metric, alpha, test, across))

    def at_most(
        self,
        bound: float,
        *,
        metric: str | None = None,
        alpha: float = 0.05,
        test: str | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim a ceiling for the mean value, or a boolean's rate. `across` defaults to "each"."""
        return comparisons.bounded(self._arm(), bound, -1, Options(metric, alpha, test, across))

    def improves(
        self,
        along: str,
        *,
        metric: str | None = None,
        alpha: float = 0.05,
        test: str | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim a trend for the better over a factor's levels. `across` defaults to "typical"."""
        return curves.trend(self._arm(), along, Options(metric, alpha, test, across), better=True)

    def worsens(
        self,
        along: str,
        *,
        metric: str | None = None,
        alpha: float = 0.05,
        test: str | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim a trend for the worse over a factor's levels. `across` defaults to "typical"."""
        return curves.trend(self._arm(), along, Options(metric, alpha, test, across), better=False)

    def overtakes(
        self,
        other: Results,
        along: str,
        *,
        metric: str | None = None,
        alpha: float = 0.05,
        test: str | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim to be behind at a factor's first level and ahead at its last.

        The verdict's `crossing` says where. `across` defaults to "typical".
        """
        options = Options(metric, alpha, test, across)
        return curves.overtakes(self._arm(), _rival(other), along, options)

    def no_regression(
        self,
        margin: float,
        *,
        strict: bool = False,
        relative: bool = False,
        metric: str | None = None,
        alpha: float = 0.05,
        test: str | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim that no series is worse than its committed baseline by more than the margin.

        Where the interval cannot tell, the mean decides and the verdict is marked as weak.
        With `strict`, such a pass is inconclusive instead.
        """
        options = Options(metric, alpha, test, across, relative)
        return gate.no_regression(self._arm(), margin, strict, options)

    def _arm(self) -> Arm:
        self._complete()
        return Arm(self._all, self._conditions)

    # Analyses

    def effect(
        self, of: str, *, metric: str | None = None, by: str | Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Return the metric along one factor, optionally split by others."""
        return _analysis().effect(self, of, metric=metric, by=by)

    def importance(self, metric: str | None = None, *, interactions: bool = False) -> pd.DataFrame:
        """Return each factor's share of the metric's variance, largest first."""
        return _analysis().importance(self, metric, interactions=interactions)

    def bias_variance(self) -> pd.DataFrame:
        """Split the 0/1 or squared loss into bias and variance."""
        return _analysis().bias_variance(self)

    def margins(self) -> pd.DataFrame:
        """Return a voting ensemble's margin on each row."""
        return _analysis().margins(self)

    def simplest(
        self,
        along: str | None = None,
        *,
        order: Sequence[Any] | None = None,
        metric: str | None = None,
        margin: float | None = None,
        alpha: float = 0.05,
    ) -> Any:
        """Return the simplest candidate that is not measurably worse than the best."""
        return _analysis().simplest(
            self, along, order=order, metric=metric, margin=margin, alpha=alpha
        )

    def rule(self, other: Results, *, metric: str | None = None, depth: int = 2) -> Any:
        """Return a readable rule for when these results beat the other's."""
        return _analysis().rule(self, other, metric=metric, depth=depth)

    @property
    def plot(self) -> Plots:
        """Matplotlib figures of these results."""
        return _analysis().Plots(self)

    def _repr_html_(self) -> str:
        return _analysis().results_html(self)

    def _refuse(self, other: object = None) -> NoReturn:
        raise UsageError(
            "Results are neither true nor false, and have no order. Assert a claim, such as "
            "a.beats(b) or a.at_least(0.9)."
        )

    __bool__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse

    def __repr__(self) -> str:
        # Reads no scores: pytest shows this in failures, where it must not start deferred fits.
        units = dict.fromkeys(str(unit_of(one)) for one in self._all)
        parts = [f"{listing(levels_of(self._all, 'algorithm'))} on {listing(units, 3)}"]
        parts += [
            f"{name}: {listing(levels_of(self._all, name))}"
            for name in varying(self._all)
            if name != "algorithm"
        ]
        parts += self._conditions
        if failed := len(self._all) - len(self._working):
            parts.append(f"{failed} failed{', left out' if self._leave_out_failed else ''}")
        return f"<Results of {'; '.join(parts)}>"


def _rival(other: object) -> Any:
    if isinstance(other, str):
        raise UsageError(f"A claim compares results, not names. Write results[{other!r}].")
    return other._arm() if isinstance(other, Results) else other


def _analysis() -> ModuleType:
    # The analyses build on Results, and most tests never need them.
    from pytest_mlexp import analysis

    return analysis
