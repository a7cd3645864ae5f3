"""A series' scores on slices of its rows, from the predictions that its folds stored."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import MetricSpec
from pytest_mlexp.scores.reading import label_in, read_scores
from pytest_mlexp.scores.rows import FoldPredictions, PredictionScorer, join
from pytest_mlexp.scores.series import Series, Term
from pytest_mlexp.scores.slicing import FEWEST_ROWS, Partition, Positions, Slicing, partition
from pytest_mlexp.spec.problem import Problem
from pytest_mlexp.stats.rounding import Floats, without_dust


class TermPredictions(NamedTuple):
    """What one fitted series predicted in each repeat, with its weight in an arm."""

    weight: float
    scorer: PredictionScorer
    repeats: Sequence[FoldPredictions]

    def score(self, slices: Partition) -> Floats:
        """Return the scores, repeats x slices. An undefined one is NaN."""
        scores = np.full((len(self.repeats), len(slices.names)), np.nan)
        for own, fold in zip(scores, self.repeats, strict=True):
            parts = slices.split(fold.rows)
            present = [code for code, part in enumerate(parts) if len(part)]
            own[present] = self.scorer.each(fold, [parts[code] for code in present])
        return np.where(np.isfinite(scores), scores, np.nan)


@dataclass(frozen=True)
class ArmPredictions:
    """The predictions behind one series, fitted or derived, under one metric."""

    series: Series
    terms: Sequence[TermPredictions]

    @classmethod
    def read(
        cls,
        series: Series,
        metric: MetricSpec,
        repeats: float | None = None,
        kind: str | None = None,
    ) -> ArmPredictions:
        """Read all repeats or the first few: what the metric scores, or another `kind`."""
        scorers = [_scorer(term.series, metric) for term in series.terms]
        read_scores([series], metric, repeats=repeats, for_claim=True)
        terms = zip(series.terms, scorers, strict=True)
        return cls(
            series, [_read(term, scorer, kind or scorer.kind, repeats) for term, scorer in terms]
        )

    @property
    def problem(self) -> Problem:
        return self.terms[0].repeats[0].problem

    @cached_property
    def tested(self) -> Positions:
        """The rows of the dataset that were ever predicted."""
        seen = np.zeros(len(self.problem.y), bool)
        for term in self.terms:
            for fold in term.repeats:
                seen[fold.rows] = True
        return np.flatnonzero(seen)

    def cut(self, slicing: Slicing, *others: ArmPredictions) -> Partition:
        """Slice the rows that this arm, or one that it is compared with, predicted."""
        dataset = str(self.series.unit)
        tested = self.tested_with(*others)
        columns = slicing.find(self.problem, dataset)
        slices = partition(columns, slicing.bins, tested, self.problem.group_codes)
        if slices.small and len(slices.names) == 1:
            raise UsageError(
                f"No slice of {dataset!r} by {slicing} has {FEWEST_ROWS} test rows, and smaller "
                "ones go together. Use a column with fewer values, fewer bins, or more rows."
            )
        return slices

    def tested_with(self, *others: ArmPredictions) -> Positions:
        return np.unique(np.concatenate([arm.tested for arm in (self, *others)]))

    def first(self, repeats: int) -> ArmPredictions:
        terms = [term._replace(repeats=term.repeats[:repeats]) for term in self.terms]
        return ArmPredictions(self.series, terms)

    def score(self, slices: Partition) -> Floats:
        """Return the scores, repeats x slices. An undefined one is NaN."""
        scores = np.array(np.broadcast_arrays(*(t.weight * t.score(slices) for t in self.terms)))
        return without_dust(scores.sum(axis=0), np.nanmax(np.abs(scores), initial=0))


def problem_of(series: Series) -> Problem:
    """Return the data behind a series, or raise UsageError if it has none."""
    fitted = series.terms[0].series
    if series.design.kind == "trials":
        raise UsageError("Trials have no rows to slice. Select some of them with where().")
    data = fitted.table.refitter_for("predictions to slice").experiment(fitted).data
    assert data is not None
    return data.problem()


def _scorer(series: Series, metric: MetricSpec) -> PredictionScorer:
    table = series.table
    scorer = table.refitter_for("predictions to slice").scorer(label_in(table, metric))
    if not scorer.methods:
        raise UsageError(
            f"{metric.name!r} is not computed from predictions, so it has no value on a slice. "
            "Name another with metric=."
        )
    return PredictionScorer(scorer)


def _read(
    term: Term, scorer: PredictionScorer, kind: str, repeats: float | None
) -> TermPredictions:
    refitter = term.series.table.refitter_for("predictions to slice")
    folds = refitter.by_repeat(term.series, kind, term.part, repeats)
    if not all(np.array_equal(fold.rows, folds[0].rows) for fold in folds):
        # Random splits test other rows each time, and one of them alone has few of a slice's.
        folds = [join(folds)]
    return TermPredictions(term.weight, scorer, folds)
