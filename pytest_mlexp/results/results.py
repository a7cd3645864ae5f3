"""The scores of an experiment, and everything that can be asked of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from html import escape
from typing import Any, NoReturn

import pandas as pd

from pytest_mlexp.analysis.bias_variance import bias_variance
from pytest_mlexp.analysis.comparison import ResultsTable, compare, extent
from pytest_mlexp.analysis.effect import effect
from pytest_mlexp.analysis.importance import importance
from pytest_mlexp.analysis.margins import margins
from pytest_mlexp.analysis.plotting import Plots
from pytest_mlexp.analysis.ranking import PostHoc, rank
from pytest_mlexp.analysis.rule import Rule, rule
from pytest_mlexp.analysis.simplest import simplest
from pytest_mlexp.claims import comparisons, curves
from pytest_mlexp.claims.context import running_test
from pytest_mlexp.claims.gate import gate
from pytest_mlexp.claims.question import Across, Options, StatisticalTest, WithinDataset
from pytest_mlexp.claims.slices.explanation import explain
from pytest_mlexp.claims.text.html import MAX_ROWS, NO_MATHS
from pytest_mlexp.claims.verdict import Verdict
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Level, MetricSpec
from pytest_mlexp.results import frames
from pytest_mlexp.results.announcing import announce
from pytest_mlexp.results.difference import subtract
from pytest_mlexp.results.slices import Slices
from pytest_mlexp.scores.combination import on_training_part
from pytest_mlexp.scores.imported import import_scores
from pytest_mlexp.scores.joining import join_selections
from pytest_mlexp.scores.pairing import aligned, levels_of, listing, varying
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.scores.series import Series
from pytest_mlexp.scores.slicing import Bins, Slicing
from pytest_mlexp.stats.rounding import Floats


class Results:
    """An immutable set of fold scores: select from it, read it, or make a claim about it.

    `Lab.evaluate`, `Lab.sweep`, `Lab.trials`, `Lab.results` and `from_table` make one.

    - Select with ``results["name"]``, `where` and `train`. ``a - b`` gives paired differences,
      and `by` gives slices of the rows.
    - Read with `mean`, `table`, `frame`, `compare`, `ranking` and `predictions`.
    - Claim with `beats`, `no_worse_than`, `equivalent_to`, `at_least`, `at_most`, `improves`,
      `worsens`, `overtakes` and `no_regression`. Each returns a `Verdict` to assert.
    - Analyse with `explain`, `effect`, `importance`, `bias_variance`, `margins`, `simplest`,
      `rule` and `plot`.

    Examples
    --------
    >>> results = lab.evaluate({"forest": forest, "tree": tree}, wine)  # doctest: +SKIP
    >>> assert results["forest"].beats(results["tree"])  # doctest: +SKIP
    """

    def __init__(self, series: Sequence[Series] | Selection) -> None:
        self._selection = series if isinstance(series, Selection) else Selection(tuple(series))

    @classmethod
    def from_table(
        cls, frame: pd.DataFrame, *, metric: str = "score", greater_is_better: bool = True
    ) -> Results:
        """Take scores that were measured elsewhere.

        Parameters
        ----------
        frame : pandas.DataFrame
            A row a dataset and a column an algorithm. A table in the layout of `frame` is read as
            the folds of a cross-validation.
        metric : str, default="score"
            What to call the scores, or which to take if the table has several metrics.
        greater_is_better : bool, default=True
            False for a loss.

        Returns
        -------
        Results
            They have scores alone, and no predictions.
        """
        return cls(import_scores(frame, metric, greater_is_better))

    @classmethod
    def concat(cls, results: Iterable[Results]) -> Results:
        """Join the results of several calls or runs.

        An experiment that is in several of them counts once. Where one name stands for several
        algorithms, they become "tree v1", "tree v2" and so on. Sweeps' points are numbered anew.

        Parameters
        ----------
        results : iterable of Results
            Oldest first, since versions are numbered in this order.

        Returns
        -------
        Results
            Where nothing else tells two experiments apart, they have the column `root_seed`,
            `data_version` or `splits_version`.

        Examples
        --------
        >>> both = Results.concat([before, after])  # doctest: +SKIP
        >>> assert both["tree v2"].beats(both["tree v1"])  # doctest: +SKIP
        """
        given = list(results) if isinstance(results, Iterable) else []
        if not given or not all(isinstance(each, Results) for each in given):
            raise UsageError("Results.concat takes a list of Results, as in concat([a, b]).")
        return cls(join_selections([each._selection for each in given]))

    # Selecting

    @property
    def series(self) -> tuple[Series, ...]:
        """What each array of `values` belongs to: an algorithm, a dataset and factor levels."""
        return self._selection.working

    @property
    def algorithms(self) -> list[str]:
        """The algorithms' names."""
        return self._selection.algorithms

    @property
    def datasets(self) -> list[str]:
        """The datasets' names."""
        return list(dict.fromkeys(one.experiment.dataset for one in self.series))

    @property
    def failed(self) -> pd.DataFrame:
        """The failed points of a sweep that have not been left out, each with its `error`."""
        failed = self._selection.failed
        return frames.describe_series(failed).assign(error=[one.error for one in failed])

    def without_failed(self) -> Results:
        """Leave out a sweep's failed points.

        Returns
        -------
        Results
            Their verdicts say how many points were left out.
        """
        return Results(replace(self._selection, leave_out_failed=True))

    def __getitem__(self, algorithms: str | Sequence[str]) -> Results:
        """Select an algorithm, or a list of them, by name."""
        wanted = list(algorithms) if isinstance(algorithms, tuple) else algorithms
        return self.where(algorithm=wanted)

    def __iter__(self) -> Iterator[str]:
        return iter(self.algorithms)

    def where(self, /, **filters: object) -> Results:
        """Select by algorithm, dataset, factor, algorithm parameter or dataset characteristic.

        Parameters
        ----------
        **filters
            For each name: a value, a list of values, an inclusive range ``(low, high)`` with None
            for an open end, or a function that says whether to keep a value.

        Returns
        -------
        Results
            Those that pass every filter. A value that matches nothing is an error.

        Examples
        --------
        >>> results.where(dataset=["iris", "wine"], n_rows=(100, None))  # doctest: +SKIP
        """
        return Results(self._selection.where(**filters))

    def by(self, column: str | int | Sequence[str | int], bins: Bins = None) -> Slices[Results]:
        """Return the same results slice by slice, from the stored predictions.

        Parameters
        ----------
        column : str, int, or list of them
            A side column (see `meta` in `Dataset`), a feature, or the target. An array's features
            go by position, and a target without a name is "target". Several columns give a slice
            for each combination of their values.
        bins : int or sequence, optional
            For numbers or dates: how many bins of about equal size, or the values at which to cut.
            By default each value is a slice, but a continuous column is cut into quarters.

        Returns
        -------
        Slices
            Read their `table`, or make a claim that must hold on each.

        Examples
        --------
        >>> assert results.by("amount", bins=[1000, 5000]).at_least(0.8)  # doctest: +SKIP
        """
        columns = tuple(column) if isinstance(column, list | tuple) else (column,)
        return Slices(self, Slicing(columns, bins))

    @property
    def train(self) -> Results:
        """The scores on the training part of each fold."""
        series = tuple(map(on_training_part, self._selection.series))
        return Results(replace(self._selection, series=series))

    def __sub__(self, other: Results) -> Results:
        """Return the paired differences, in the metric's own units."""
        if not isinstance(other, Results):
            return NotImplemented
        return Results(subtract(self._selection, other._selection))

    # Reading

    def metric(self, name: str | None = None) -> MetricSpec:
        """Describe a metric.

        Parameters
        ----------
        name : str, optional
            By default the first that was asked for.

        Returns
        -------
        MetricSpec
            It has the `name`, and `greater_is_better`.
        """
        return self._selection.metric(name)

    def values(self, metric: str | None = None) -> list[Floats]:
        """Return the fold scores as arrays.

        Parameters
        ----------
        metric : str, optional
            By default the first that was asked for.

        Returns
        -------
        list of numpy.ndarray
            One for each of `series`, with a score a split. An undefined score is NaN.
        """
        return self._selection.values(metric)

    def pooled(self, metric: str | None = None) -> list[bool]:
        """Say where each repeat's predictions were scored as one, and not fold by fold.

        Parameters
        ----------
        metric : str, optional
            By default the first that was asked for.

        Returns
        -------
        list of bool
            One for each of `series`.
        """
        self.values(metric)
        return self._selection.pooled(metric)

    def frame(self, metrics: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Return a row a score.

        Parameters
        ----------
        metrics : str or sequence of str, optional
            By default all that were asked for.

        Returns
        -------
        pandas.DataFrame
            The columns are `algorithm`, `dataset`, `repeat`, `fold`, `metric`, `value` and the
            factors. A pooled score has a row for each repeat, with no `fold`.
        """
        if metrics is None:
            metrics = list(self._selection.series[0].table.metrics)
        names = [metrics] if isinstance(metrics, str) else metrics
        parts = [
            frames.score_frame(self.series, name, self.values(name), self._selection.pooled(name))
            for name in names
        ]
        return pd.concat(parts, ignore_index=True)

    def mean(self, metric: str | None = None) -> float:
        """Return one algorithm's mean score. Results of several algorithms are an error.

        Parameters
        ----------
        metric : str, optional
            By default the first that was asked for.

        Returns
        -------
        float
            The mean of the datasets' means.
        """
        return self._selection.mean(metric)

    def table(self, metric: str | None = None) -> pd.DataFrame:
        """Return the mean scores.

        Parameters
        ----------
        metric : str, optional
            By default the first that was asked for.

        Returns
        -------
        pandas.DataFrame
            A row a dataset and a column an algorithm. Factors that vary join the index.
        """
        return frames.mean_table(self.series, self.values(metric))

    def predictions(self) -> pd.DataFrame:
        """Return a row for each prediction that was kept.

        Returns
        -------
        pandas.DataFrame
            Each has its `repeat`, its `fold`, its `row` in the dataset and the true value `y`.
        """
        return frames.prediction_frame(self._arm().working)

    def kept(self) -> pd.DataFrame:
        """Return what the functions of ``evaluate(keep=...)`` took from each fitted model.

        Returns
        -------
        pandas.DataFrame
            A row a fold, and a column for each function. Arrays have become lists.
        """
        self.values()  # fits any deferred folds in parallel
        return frames.kept_frame(self.series)

    def compare(
        self,
        against: str | None = None,
        *,
        metric: str | None = None,
        alpha: float = 0.05,
        test: WithinDataset | None = None,
    ) -> ResultsTable:
        """Make a paper's table: means and deviations, marks, wins and losses, and mean ranks.

        Parameters
        ----------
        against : str, optional
            The algorithm that each other is tested against. Without it there are no marks.
        metric : str, optional
            By default the first that was asked for.
        alpha : float, default=0.05
            Each cell's two-sided error rate. A mark is `beats` at half of it, on all the folds.
        test : str, optional
            A test within one dataset, such as "5x2cv_f", in place of the one that the design picks.

        Returns
        -------
        ResultsTable
            It has `frame`, `summary`, `to_latex` and `to_markdown`.

        Examples
        --------
        >>> print(results.compare(against="mine").to_latex())  # doctest: +SKIP
        """
        return compare(self._selection, against, metric, alpha, test)

    def ranking(
        self, metric: str | None = None, *, alpha: float = 0.05, test: PostHoc = "wilcoxon"
    ) -> pd.DataFrame:
        """Rank the algorithms over the datasets, and test which of them differ.

        Parameters
        ----------
        metric : str, optional
            By default the first that was asked for.
        alpha : float, default=0.05
            The error rate at which algorithms are told apart.
        test : {"wilcoxon", "nemenyi"}, default="wilcoxon"
            What decides `groups`: the claims' test on each pair, two-sided and with Holm's
            adjustment, or Nemenyi's critical difference after Friedman's test.

        Returns
        -------
        pandas.DataFrame
            A row an algorithm, best first, with its `mean_rank` and p-values against the best.
            Algorithms that share a number in `groups` cannot be told apart. Friedman's statistics
            and the critical difference are in the frame's `attrs`.
        """
        return rank(self._selection, metric, alpha, test).frame()

    # Claims

    def beats(
        self,
        other: Results | Sequence[Results] | float,
        by: float = 0,
        *,
        relative: bool = False,
        metric: str | None = None,
        alpha: float = 0.05,
        test: StatisticalTest | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim to be better than each algorithm in `other`.

        Parameters
        ----------
        other : Results, sequence of Results, or float
            Scored on the same splits. Only a difference, ``a - b``, may beat a number.
        by : float, default=0
            The lead to exceed, in the metric's units.
        relative : bool, default=False
            Whether the margin is a share of the other arm's mean score on each dataset.
        metric : str, optional
            By default the first that was asked for.
        alpha : float, default=0.05
            The one-sided error rate.
        test : str, optional
            A statistical test, such as "5x2cv_f" or "sign", in place of the one that the design
            picks.
        across : {"typical", "each", "mean"}, optional
            What the claim means on several datasets: that it is true of the typical one (the
            default here), of each, or of their mean.

        Returns
        -------
        Verdict
            Assert it.

        Examples
        --------
        >>> assert results["forest"].beats(results["tree"], by=0.01)  # doctest: +SKIP
        """
        rivals = [
            self._rival(one) for one in (other if isinstance(other, list | tuple) else [other])
        ]
        options = Options(metric, alpha, test, across, relative)
        return announce(comparisons.beats(self._arm(), rivals, by, options))

    def no_worse_than(
        self,
        other: Results | float,
        margin: float,
        *,
        relative: bool = False,
        metric: str | None = None,
        alpha: float = 0.05,
        test: StatisticalTest | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim not to be worse by more than a margin.

        Parameters
        ----------
        other : Results or float
            One algorithm, scored on the same splits, or a number.
        margin : float
            The largest loss to accept, in the metric's units.
        relative, metric, alpha, test, across
            As in `beats`. `across` defaults to "each".

        Returns
        -------
        Verdict
            Assert it.

        Examples
        --------
        >>> assert results["small"].no_worse_than(results["large"], margin=0.01)  # doctest: +SKIP
        """
        options = Options(metric, alpha, test, across, relative)
        return announce(comparisons.no_worse_than(self._arm(), self._rival(other), margin, options))

    def equivalent_to(
        self,
        other: Results | float,
        margin: float,
        *,
        relative: bool = False,
        metric: str | None = None,
        alpha: float = 0.05,
        test: StatisticalTest | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim to differ by less than a margin, in either direction.

        Parameters
        ----------
        other : Results or float
            One algorithm, scored on the same splits, or a number.
        margin : float
            The largest difference to accept, in the metric's units.
        relative, metric, alpha, test, across
            As in `beats`. `across` defaults to "each".

        Returns
        -------
        Verdict
            Assert it.
        """
        options = Options(metric, alpha, test, across, relative)
        return announce(comparisons.equivalent_to(self._arm(), self._rival(other), margin, options))

    def at_least(
        self,
        bound: float,
        *,
        metric: str | None = None,
        alpha: float = 0.05,
        test: StatisticalTest | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim a floor for the mean value, or for a boolean's rate.

        Parameters
        ----------
        bound : float
            In the metric's own units, whichever direction is better.
        metric, alpha, test, across
            As in `beats`. `across` defaults to "each".

        Returns
        -------
        Verdict
            Assert it.
        """
        options = Options(metric, alpha, test, across)
        return announce(comparisons.bounded(self._arm(), bound, +1, options))

    def at_most(
        self,
        bound: float,
        *,
        metric: str | None = None,
        alpha: float = 0.05,
        test: StatisticalTest | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim a ceiling for the mean value, or for a boolean's rate.

        Parameters
        ----------
        bound : float
            In the metric's own units, whichever direction is better.
        metric, alpha, test, across
            As in `beats`. `across` defaults to "each".

        Returns
        -------
        Verdict
            Assert it.
        """
        options = Options(metric, alpha, test, across)
        return announce(comparisons.bounded(self._arm(), bound, -1, options))

    def improves(
        self,
        along: str,
        *,
        metric: str | None = None,
        alpha: float = 0.05,
        test: StatisticalTest | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim a trend for the better over a factor's levels.

        Parameters
        ----------
        along : str
            A factor with two or more levels, or a numeric dimension of a sweep. Numbers are taken
            in rising order, and other levels as they were given.
        metric, alpha, test, across
            As in `beats`. `across` defaults to "typical".

        Returns
        -------
        Verdict
            Assert it.
        """
        options = Options(metric, alpha, test, across)
        return announce(curves.trend(self._arm(), along, options, better=True))

    def worsens(
        self,
        along: str,
        *,
        metric: str | None = None,
        alpha: float = 0.05,
        test: StatisticalTest | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim a trend for the worse over a factor's levels.

        Parameters
        ----------
        along : str
            A factor with two or more levels, or a numeric dimension of a sweep. Numbers are taken
            in rising order, and other levels as they were given.
        metric, alpha, test, across
            As in `beats`. `across` defaults to "typical".

        Returns
        -------
        Verdict
            Assert it.
        """
        options = Options(metric, alpha, test, across)
        return announce(curves.trend(self._arm(), along, options, better=False))

    def overtakes(
        self,
        other: Results,
        along: str,
        *,
        metric: str | None = None,
        alpha: float = 0.05,
        test: StatisticalTest | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim to be behind at a factor's first level and ahead at its last.

        Parameters
        ----------
        other : Results
            One algorithm, scored on the same splits.
        along : str
            A factor with two or more levels. Numbers are taken in rising order, and other levels as
            they were given.
        metric, alpha, test, across
            As in `beats`. `across` defaults to "typical".

        Returns
        -------
        Verdict
            Assert it. Its `crossing` says where the mean curves cross.
        """
        options = Options(metric, alpha, test, across)
        return announce(curves.overtakes(self._arm(), self._rival(other), along, options))

    def no_regression(
        self,
        margin: float | Mapping[str, float],
        *,
        strict: bool = False,
        relative: bool = False,
        metric: str | None = None,
        alpha: float = 0.05,
        test: StatisticalTest | None = None,
        across: Across | None = None,
    ) -> Verdict:
        """Claim that nothing has got worse by more than a margin.

        It needs a running test. With ``--mlexp-base REF`` it compares with that git revision's
        model, fitted on today's data. Otherwise it compares with the committed baseline file,
        which ``--mlexp-update-baseline`` records.

        Parameters
        ----------
        margin : float, or mapping of metrics to floats
            The largest drop to accept, in the metric's units. A mapping gates several metrics.
        strict : bool, default=False
            Where the interval cannot tell, the mean decides, and a pass is marked as weak. With
            `strict`, such a pass is inconclusive instead.
        relative, metric, alpha, test, across
            As in `beats`. `across` can only be "each".

        Returns
        -------
        Verdict
            Assert it.
        """
        options = Options(metric, alpha, test, across, relative)
        return announce(*gate.no_regression(self._arm(), margin, strict, options, running_test()))

    def _arm(self) -> Selection:
        whole = self._selection.complete()
        return replace(whole, series=tuple(aligned(whole.series)))

    def _rival(self, other: object) -> Any:
        if isinstance(other, str):
            raise UsageError(f"A claim compares results, not names. Write results[{other!r}].")
        if isinstance(other, Slices):
            raise UsageError('Slice the first side, as in a.by("region").beats(b).')
        return other._arm() if isinstance(other, Results) else other

    # Analyses

    def explain(self, other: Results, *, metric: str | None = None) -> pd.DataFrame:
        """Find the slices on which these results lose most to the other.

        It searches the side columns, the target and the features. Among so many slices some lose
        by chance, so take them as leads, and test one with `by` on other rows.

        Parameters
        ----------
        other : Results
            One algorithm, scored on the same splits.
        metric : str, optional
            By default the first that was asked for.

        Returns
        -------
        pandas.DataFrame
            A row for each slice that loses, led by those that most clearly lose more than all rows
            do. The columns are `dataset`, `slice`, `rows`, the scores `a` and `b`, their
            `difference`, and `changed`: the positions in the dataset of the slice's rows that got
            worse, the worst first.

        Examples
        --------
        >>> results["new"].explain(results["old"]).head(3)  # doctest: +SKIP
        """
        if not isinstance(other, Results):
            raise UsageError(
                'explain() compares results, as in results["a"].explain(results["b"]).'
            )
        return explain(self._arm(), other._arm(), metric)

    def effect(
        self, of: str, *, metric: str | None = None, by: str | Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Return the mean of the metric at each level of a factor, parameter or characteristic.

        Parameters
        ----------
        of : str
            The variable. A continuous one is cut into bins of equal counts, labelled by intervals.
        metric : str, optional
            By default the first that was asked for.
        by : str or sequence of str, optional
            More variables to split by. Experiments that lack one of the variables are left out.

        Returns
        -------
        pandas.DataFrame
            The index is `of`, followed by `by`. The columns are `mean`, its 90% interval `low` and
            `high`, and the counts `experiments` and `folds`. If `of` was cut into bins, `centre`
            holds its mean in each.
        """
        return effect(self._selection, of, metric, by)

    def importance(self, metric: str | None = None, *, interactions: bool = False) -> pd.DataFrame:
        """Return each factor's share of the variance between experiments, largest first.

        From ten datasets on, characteristics that predict a dataset's effect take their part of
        its share, and "dataset" keeps the rest.

        Parameters
        ----------
        metric : str, optional
            By default the first that was asked for.
        interactions : bool, default=False
            Whether pairs of factors that explain anything get rows, named "a x b".

        Returns
        -------
        pandas.DataFrame
            `share` is the main effect, with its 90% interval `low` and `high`, and `total` adds the
            factor's pairwise interactions. `unexplained` is what no factor or pair accounts for,
            the same in every row.
        """
        return importance(self._selection, metric, interactions=interactions)

    def bias_variance(self) -> pd.DataFrame:
        """Split each experiment's loss into bias and variance.

        The loss is 0/1 for classifiers (Kohavi and Wolpert's decomposition) and squared for
        regressors. Both terms are corrected for the number of predictions, so more repeats make
        them steadier but neither larger nor smaller.

        Returns
        -------
        pandas.DataFrame
            `bias` and `variance` add up to `loss`. `bias` is the squared bias plus the noise in the
            labels, which one label an example cannot tell apart. `examples` counts those that were
            predicted at least twice, which alone are used, and `predictions` is the mean number for
            each.
        """
        return bias_variance(self._selection)

    def margins(self) -> pd.DataFrame:
        """Return a voting ensemble's margin on each example in each fold.

        A margin is the true class's share of the vote less the largest share of any other class.
        It lies between -1 and 1, and is positive where the vote is right. ``results.train`` gives
        the training margins.

        Returns
        -------
        pandas.DataFrame
            The columns are `algorithm`, `dataset`, the factors, `repeat`, `fold`, `row` and
            `margin`.
        """
        return margins(self._selection)

    def simplest(
        self,
        along: str | None = None,
        *,
        order: Sequence[Level] | None = None,
        metric: str | None = None,
        margin: float | None = None,
        alpha: float = 0.05,
    ) -> Level:
        """Return the simplest candidate that is not measurably worse than the best mean.

        Parameters
        ----------
        along : str, optional
            A factor, or "algorithm". Leave it out if only one thing varies.
        order : sequence, optional
            The candidates, simplest first. By default numbers ascend, and anything else is taken as
            it was declared.
        metric : str, optional
            By default the first that was asked for.
        margin : float, optional
            Without it, a candidate will do unless the best is shown to beat it. With it, the
            candidate must be shown to be no worse by more than that.
        alpha : float, default=0.05
            The one-sided error rate of each comparison.

        Returns
        -------
        bool, int, float, str or None
            The factor's level, or the algorithm's name.
        """
        return simplest(self._selection, along, order, metric, margin, alpha)

    def rule(self, other: Results, *, metric: str | None = None, depth: int = 2) -> Rule:
        """Find the factors and data characteristics under which these results beat the other.

        A case is a dataset at one level of each factor, or a sweep's point. It is a win if the
        mean score is better, so a tie is none.

        Parameters
        ----------
        other : Results
            The same cases, for another algorithm.
        metric : str, optional
            By default the first that was asked for.
        depth : int, default=2
            The most levels that the rule's decision tree may have.

        Returns
        -------
        Rule
            Print it.
        """
        return rule(self._selection, other._selection, metric=metric, depth=depth)

    @property
    def plot(self) -> Plots[Results]:
        """Matplotlib figures of these results, as in ``results.plot.curve()``."""
        return Plots(self)

    def _overview(self) -> tuple[str, pd.DataFrame]:
        if self._selection.failed:
            return "Failed points; without_failed() leaves them out", self.failed
        return f"Mean {self.metric().name}{extent(self.series)}", self.table()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Show the means in a terminal's IPython."""
        title, frame = self._overview()
        table = frame.to_string(max_rows=MAX_ROWS, max_cols=MAX_ROWS, float_format="{:.4g}".format)
        printer.text(f"{repr(self)[1:-1]}\n{title}\n{table}")

    def _repr_html_(self) -> str:
        title, frame = self._overview()
        table = frame.to_html(max_rows=MAX_ROWS, max_cols=MAX_ROWS, float_format="{:.4g}".format)
        summary = escape(repr(self)[1:-1])
        return f"<div {NO_MATHS}><p><b>{summary}</b><br>{escape(title)}</p>{table}</div>"

    def _refuse(self, other: object = None) -> NoReturn:
        raise UsageError(
            "Results are neither true nor false, and have no order. Assert a claim, such as "
            "a.beats(b) or a.at_least(0.9)."
        )

    __bool__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse

    def __repr__(self) -> str:
        # Reads no scores: pytest shows this in failures, where it must not start deferred fits.
        series, left_out = self._selection.series, self._selection.leave_out_failed
        units = dict.fromkeys(str(one.unit) for one in series)
        parts = [f"{listing(levels_of(series, 'algorithm'))} on {listing(units, 3)}"]
        parts += [
            f"{name}: {listing(levels_of(series, name))}"
            for name in varying(series)
            if name != "algorithm"
        ]
        parts += self._selection.filters
        if failed := len(series) - len(self.series):
            parts.append(f"{failed} failed{', left out' if left_out else ''}")
        return f"<Results of {'; '.join(parts)}>"


def selection_of(results: Results) -> Selection:
    """Return what a Results holds, for the reports. As a method, users would see it."""
    return results._selection
