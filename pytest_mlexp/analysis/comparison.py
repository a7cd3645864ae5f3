"""The results table of a paper."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from html import escape
from typing import NamedTuple

import numpy as np
import pandas as pd

from pytest_mlexp.analysis.ranking import must_pool
from pytest_mlexp.analysis.typesetting import SIGNS, Figures, Mark, Sheet
from pytest_mlexp.claims.checks import require_alpha
from pytest_mlexp.claims.comparisons import better_by
from pytest_mlexp.claims.evidence.sample import SeriesPair, read_samples
from pytest_mlexp.claims.judging import ClaimSpec, Comparison, judge
from pytest_mlexp.claims.question import TESTS_ACROSS, Options, Question, WithinDataset, ask
from pytest_mlexp.claims.text.html import NO_MATHS
from pytest_mlexp.claims.text.table import formatter
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Level, MetricSpec
from pytest_mlexp.scores.pairing import aligned, require_paired, require_selected, varying
from pytest_mlexp.scores.reading import basis_of, read_pooled, read_scores
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.scores.series import Series, Unit
from pytest_mlexp.stats.friedman import dataset_ranks
from pytest_mlexp.stats.rounding import Floats
from pytest_mlexp.words import counted


class _Place(NamedTuple):
    """What a row of the table stands for."""

    unit: Unit
    levels: tuple[tuple[str, Level], ...]  # of the factors that vary


class _Marking(NamedTuple):
    mark: Mark
    reason: str  # the statistical test, or why none could be made


class _TableCell(NamedTuple):
    series: Series
    mean: float
    deviation: float
    pooled: bool
    best: bool
    marking: _Marking | None

    @property
    def mark(self) -> Mark | None:
        return self.marking.mark if self.marking else None


class ResultsTable:
    """Mean scores with a row a dataset and a column an algorithm, as `Results.compare` gives them.

    Print it, or take `to_latex`, `to_markdown`, `frame` or `summary`.

    Examples
    --------
    >>> print(results.compare(against="mine").to_latex())  # doctest: +SKIP
    """

    def __init__(
        self,
        rows: Mapping[_Place, Mapping[str, _TableCell]],
        results: Selection,
        question: Question,
        against: str | None,
    ) -> None:
        self._rows, self._question, self._against = rows, question, against
        self._algorithms = results.algorithms
        self._failed = len(results.series) - len(results.working)
        self._cells = [cell for row in rows.values() for cell in row.values()]

    def frame(self) -> pd.DataFrame:
        """Return a row for each cell.

        Returns
        -------
        pandas.DataFrame
            The columns are `algorithm`, `dataset`, the factors, `mean`, `deviation`, `folds`,
            `pooled`, `best` and `mark`. A mark is "better" or "worse" than the reference, "tie" or
            "untested". The reference itself has none.
        """
        return pd.DataFrame(
            {
                **cell.series.experiment.columns,
                "mean": cell.mean,
                "deviation": cell.deviation,
                "folds": len(cell.series.design.splits),
                "pooled": cell.pooled,
                "best": cell.best,
                "mark": cell.mark,
            }
            for cell in self._cells
        )

    def summary(self) -> pd.DataFrame:
        """Return the last rows of the table.

        Returns
        -------
        pandas.DataFrame
            A row an algorithm, with its `wins`, `ties` and `losses` against the reference, and its
            `mean_rank`. The ranks are NaN unless every cell has a score.
        """
        marks = Counter((cell.series.experiment.algorithm, cell.mark) for cell in self._cells)
        outcomes: dict[str, Mark] = {"wins": "better", "ties": "tie", "losses": "worse"}
        counts = {
            outcome: [marks[name, mark] for name in self._algorithms]
            for outcome, mark in outcomes.items()
        }
        index = pd.Index(self._algorithms, name="algorithm")
        return pd.DataFrame({**counts, "mean_rank": self._mean_ranks()}, index)

    def to_latex(self, *, digits: int | None = None) -> str:
        """Return the table and its notes as a `tabular` that needs no package.

        Parameters
        ----------
        digits : int, optional
            Decimal places. By default each row gets what its scores need: three for a rate.

        Returns
        -------
        str
        """
        return sheet_of(self, digits).to_latex()

    def to_markdown(self, *, digits: int | None = None) -> str:
        """Return the table and its notes in GitHub's Markdown.

        Parameters
        ----------
        digits : int, optional
            As in `to_latex`.

        Returns
        -------
        str
        """
        return sheet_of(self, digits).to_markdown()

    def __repr__(self) -> str:
        sheet = sheet_of(self)
        lines = [[*map(str, row)] for row in (sheet.headings, *sheet.rows, *sheet.footer)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["   ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join([*table, *sheet.notes])

    def _repr_html_(self) -> str:
        sheet = sheet_of(self)
        notes = escape(" ".join(sheet.notes))
        return f"<div {NO_MATHS}>{sheet.to_html()}<p>{notes}</p></div>"

    def _mean_ranks(self) -> Floats:
        """Rank as `Results.ranking` does, with each level of a factor as a dataset of its own."""
        variants = defaultdict(list)
        for place, row in self._rows.items():
            one = next(iter(row.values())).series
            origin = one.origin if one.experiment.dataset_key else place.unit
            means = [row[name].mean if name in row else math.nan for name in self._algorithms]
            variants[origin, place.levels].append(means)
        table = np.array([np.mean(group, axis=0) for group in variants.values()])
        if not np.isfinite(table).all():
            return np.full(len(self._algorithms), math.nan)
        ranks: Floats = dataset_ranks(self._question.direction * table).mean(axis=0)
        return ranks

    def _footer(self) -> list[list[str | Figures]]:
        summary, lines = self.summary(), list[list[str | Figures]]()
        counts = summary[["wins", "ties", "losses"]].to_numpy()
        if counts.any():
            records = ["/".join(map(str, own)) if own.any() else "" for own in counts]
            lines.append(["wins/ties/losses", *records])
        if min(len(self._rows), len(summary)) > 1 and summary["mean_rank"].notna().all():
            lines.append(["mean rank", *(Figures(f"{x:.2f}") for x in summary["mean_rank"])])
        return lines

    def _notes(self) -> list[str]:
        cells, metric = self._cells, self._question.metric
        what = f"Mean {metric.name}"
        if any(math.isfinite(cell.deviation) for cell in cells):
            what += " ± standard deviation"
        notes = [f"{what}{extent(cell.series for cell in cells)}."]
        if len(self._algorithms) > 1:
            notes.append(f"{'Higher' if metric.greater_is_better else 'Lower'} is better.")
        reasons: dict[bool, dict[str, None]] = {True: {}, False: {}}
        for marking in filter(None, (cell.marking for cell in cells)):
            reasons[marking.mark != "untested"][marking.reason] = None
        if reasons[True]:
            notes.append(
                f"{SIGNS['better']} better and {SIGNS['worse']} worse than {self._against}, "
                f"two-sided at {2 * self._question.alpha:g} in each cell, by: "
                f"{'; '.join(sorted(reasons[True]))}."
            )
        if reasons[False]:
            notes.append(f"{SIGNS['untested']} not tested. {next(iter(reasons[False]))}")
        if any(cell.series.design.is_cut for cell in cells):
            notes.append(
                "Fitting stopped early, so a row has only the folds that its algorithms share; "
                "--mlexp-all-folds completes them."
            )
        if pooled := sum(cell.pooled for cell in cells):
            notes.append(
                f"Pooled in {pooled} of {counted(len(cells), 'cell')}: each repeat's predictions "
                "were scored as one, and the deviation is between repeats."
            )
        if not all(math.isfinite(cell.mean) for cell in cells):
            notes.append("An undefined mean is left empty.")
        if self._failed:
            notes.append(f"Left out: {counted(self._failed, 'failed point')}.")
        return notes


def compare(
    results: Selection,
    against: str | None = None,
    metric: str | None = None,
    alpha: float = 0.05,
    test: WithinDataset | None = None,
) -> ResultsTable:
    """Tabulate the scores, and test each cell against the reference; see `Results.compare`."""
    require_alpha(alpha)
    if test in TESTS_ACROSS:
        raise UsageError(
            f"Each cell is tested on its own dataset, and {test!r} is a test across datasets. "
            "Use ranking() for that."
        )
    if against is not None:
        if not isinstance(against, str):
            raise UsageError(f"`against` is an algorithm's name, not {against!r}.")
        results.where(algorithm=against)
    question = ask([results], Options(metric, alpha / 2, test, "each"), "each")
    rows = _arrange(results)
    results.values(metric)  # all that is missing is fitted together
    markings = {
        place: {
            name: _test_cell(one, row.get(against), question)
            for name, one in row.items()
            if against is not None and name != against
        }
        for place, row in rows.items()
    }
    # The scores are read after the tests, which measure times anew.
    shown = {place: aligned(list(row.values())) for place, row in rows.items()}
    series = [one for row in shown.values() for one in row]
    scores = dict(zip(series, read_scores(series, question.metric), strict=True))
    cells = {place: _row(row, scores, markings[place], question) for place, row in shown.items()}
    return ResultsTable(cells, results, question, against)


def sheet_of(table: ResultsTable, digits: int | None = None) -> Sheet:
    """Lay a table out, for any format. As a method, users would see it."""
    if digits is not None and (not isinstance(digits, int) or digits < 0):
        raise UsageError(f"digits is a number of decimal places, such as 3, not {digits!r}.")
    rows = []
    for (unit, levels), row in table._rows.items():
        label = ", ".join([str(unit), *(f"{name}={level}" for name, level in levels)])
        show = formatter(cell.mean for cell in row.values())
        if digits is not None:
            show = f"{{:.{digits}f}}".format
        cells = [_figures(row.get(name), show) for name in table._algorithms]
        rows.append([label, *cells])
    return Sheet(["dataset", *table._algorithms], rows, table._footer(), table._notes())


def _arrange(results: Selection) -> dict[_Place, dict[str, Series]]:
    mixed = varying(results.working)
    require_selected(results.working, free=mixed)
    rows: dict[_Place, dict[str, Series]] = defaultdict(dict)
    for one in results.working:
        factors = one.experiment.factors
        levels = tuple((name, factors[name]) for name in mixed if name in factors)
        rows[_Place(one.unit, levels)][one.experiment.algorithm] = one
    return rows


def _test_cell(one: Series, reference: Series | None, question: Question) -> _Marking:
    """Judge `beats` in each direction, on all the folds."""
    if reference is None:
        return _Marking("untested", f"The reference has no scores for {one.unit}.")
    one, reference = aligned([one, reference])
    require_paired(one, reference)
    goal = better_by(0, question, strict=True)
    pairs: dict[Mark, SeriesPair] = {
        "better": SeriesPair(one, reference),
        "worse": SeriesPair(reference, one),
    }
    try:
        samples = read_samples(list(pairs.values()), question.metric)
        for mark, pair in pairs.items():
            finding = judge(ClaimSpec([Comparison(mark, [pair], goal)], question), samples)
            if finding.status == "holds":
                return _Marking(mark, finding.method)
    except UsageError as error:
        if question.test:
            raise
        return _Marking("untested", str(error))
    return _Marking("tie", finding.method)


def _row(
    row: Sequence[Series],
    scores: Mapping[Series, Floats],
    markings: Mapping[str, _Marking],
    question: Question,
) -> dict[str, _TableCell]:
    metric = question.metric
    pool = must_pool(row, metric)
    summaries = [_summarise(one, scores[one], metric, pool) for one in row]
    means = np.array([mean for mean, _, _ in summaries])
    defined, ranks = np.isfinite(means), np.full(len(row), math.inf)
    if defined.any():
        ranks[defined] = dataset_ranks([question.direction * means[defined]])[0]
    best = defined & (ranks == ranks.min()) & (defined.sum() > 1)
    cells = {}
    for one, summary, is_best in zip(row, summaries, best.tolist(), strict=True):
        name = one.experiment.algorithm
        cells[name] = _TableCell(one, *summary, is_best, markings.get(name))
    return cells


def _summarise(
    series: Series, values: Floats, metric: MetricSpec, pool: bool
) -> tuple[float, float, bool]:
    """Return the mean, the deviation, and whether they are of pooled scores."""
    pooled = basis_of(series, metric).pooled
    if pool and not pooled:
        with suppress(UsageError):  # stored results have no predictions to pool
            values, pooled = read_pooled(series, metric), True
    mean = float(values.mean())
    if pooled:  # each fold carries its repeat's score
        values = values[[split.fold == 0 for split in series.design.splits]]
    has_spread = len(values) > 1 and math.isfinite(mean)
    return mean, float(values.std(ddof=1)) if has_spread else math.nan, pooled


def _figures(cell: _TableCell | None, show: Callable[[float], str]) -> str | Figures:
    if cell is None or not math.isfinite(cell.mean):
        return ""
    deviation = show(cell.deviation) if math.isfinite(cell.deviation) else ""
    return Figures(show(cell.mean), deviation, cell.best, cell.mark)


def extent(series: Iterable[Series]) -> str:
    """Say how many folds the means rest on. A table of means from elsewhere does not tell."""
    designs = [one.design for one in series if one.design.kind != "table"]
    if not designs:
        return ""
    noun = "trial" if all(design.kind == "trials" for design in designs) else "fold"
    fewest, most = (end(len(design.splits) for design in designs) for end in (min, max))
    return " over " + f"{fewest:,} to " * (fewest < most) + counted(most, noun)
