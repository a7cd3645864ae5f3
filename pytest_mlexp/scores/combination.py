"""Series derived from others (training scores, differences, trends), and reading any series."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pytest_mlexp.errors import UsageError
from pytest_mlexp.hashing import digest
from pytest_mlexp.records import Basis, MetricRecord, Part
from pytest_mlexp.scores.series import FoldPredictions, Series, Source, WithoutRows
from pytest_mlexp.stats.rounding import Floats, without_dust
from pytest_mlexp.traits import FORMULAS


class Term(NamedTuple):
    weight: float
    series: Series  # never itself a combination
    part: Part


@dataclass(frozen=True, eq=False)
class Combination(WithoutRows):
    """The source of one series that is a weighted sum of others, split by split."""

    label: str
    terms: tuple[Term, ...]

    def lacking(self, what: str) -> UsageError:
        return UsageError(f"{self.label} is a difference: only its arms have {what}.")

    @property
    def _first(self) -> Source:
        return self.terms[0].series.source

    @property
    def metrics(self) -> Sequence[str]:
        return self._first.metrics

    @property
    def stop_early(self) -> bool:
        return any(term.series.source.stop_early for term in self.terms)

    def record(self, claim: Any) -> None:
        self._first.record(claim)

    def metric(self, name: str) -> MetricRecord:
        return describe_metric([term.series for term in self.terms], name)

    def scores(
        self,
        series: Sequence[Series],
        metric: str,
        *,
        part: Part = "test",
        repeats: int | None = None,
        for_claim: bool = False,
    ) -> list[Floats]:
        chosen = series if part == "test" else [on_training_part(one) for one in series]
        return read_scores(chosen, self.metric(metric), repeats=repeats, for_claim=for_claim)

    def predictions(
        self,
        series: Series,
        kinds: Sequence[str] | None = None,
        *,
        part: Part = "test",
        repeats: int | None = None,
    ) -> Iterator[FoldPredictions]:
        if len(self.terms) > 1:
            raise self.lacking("predictions")
        _, own, own_part = self.terms[0]
        return self._first.predictions(own, kinds, part=own_part, repeats=repeats)

    def characteristics(self, series: Series) -> Mapping[str, float | None]:
        return self._first.characteristics(self.terms[0].series)

    def inputs(self, series: Series) -> Mapping[str, str]:
        return _merge([term.series.source.inputs(term.series) for term in self.terms])

    def reseeded(self, series: Sequence[Series], seed: int) -> list[Series]:
        terms = [
            term._replace(series=term.series.source.reseeded([term.series], seed)[0])
            for term in self.terms
        ]
        return [_derive(one, self.label, terms) for one in series]


def terms_of(series: Series, weight: float = 1.0) -> list[Term]:
    """Return the fitted series behind a series, with their weights."""
    if isinstance(series.source, Combination):
        return [term._replace(weight=term.weight * weight) for term in series.source.terms]
    return [Term(weight, series, "test")]


def label_of(series: Series) -> str:
    """Return the algorithm's name, or the expression that the series stands for."""
    source = series.source
    return source.label if isinstance(source, Combination) else series.experiment.algorithm


def combine(label: str, weighted: Iterable[tuple[float, Series]], **experiment: Any) -> Series:
    """Return a weighted sum of paired series, described like the first but for `experiment`."""
    parts = list(weighted)
    first = parts[0][1]
    terms = [term for weight, series in parts if weight for term in terms_of(series, weight)]
    return _derive(replace(first, experiment=replace(first.experiment, **experiment)), label, terms)


def on_training_part(series: Series) -> Series:
    """Return the series that holds the training scores of this one."""
    terms = [term._replace(part="train") for term in terms_of(series)]
    if terms == terms_of(series):
        return series
    return _derive(series, f"{operand(label_of(series))} (train)", terms)


def operand(label: str) -> str:
    """Bracket a label that is itself a difference."""
    return f"({label})" if " - " in label else label


def _derive(like: Series, label: str, terms: Sequence[Term]) -> Series:
    first = terms[0].series
    experiment = replace(
        like.experiment,
        key=digest([(term.weight, term.series.experiment.key, term.part) for term in terms]),
        dataset_key=first.experiment.dataset_key,
        seed=first.experiment.seed,
        ingredients=_merge([term.series.experiment.ingredients for term in terms]),
    )
    return replace(
        like,
        experiment=experiment,
        design=first.design,
        source=Combination(label, tuple(terms)),
        error=next((term.series.error for term in terms if term.series.error), None),
    )


def _merge(ingredients: Sequence[Mapping[str, str]]) -> dict[str, str]:
    return {
        name: " | ".join(dict.fromkeys(one[name] for one in ingredients if name in one))
        for names in ingredients
        for name in names
    }


def describe_metric(series: Sequence[Series], name: str | None) -> MetricRecord:
    """Describe a metric by the first series' label for it. All the series must have it."""
    first, *others = {id(one.source): one.source for one in series}.values()
    metric = first.metric(first.metrics[0] if name is None else name)
    for source in others:
        label_in(source, metric)
    return metric


def label_in(source: Source, metric: MetricRecord) -> str:
    """Return what a source calls a metric, or raise UsageError if it means another by the name."""
    asked = sorted(source.metrics, key=lambda label: label != metric.name)
    for label in asked:
        if source.metric(label).is_same(metric):
            return label
    is_builtin = metric.identity.removeprefix("neg_") in FORMULAS
    label = metric.identity if is_builtin and metric.name not in asked else metric.name
    theirs = source.metric(label)
    if not theirs.is_same(metric):
        raise UsageError(
            f"The metric {label!r} is {_meaning(metric)} in some of these results and "
            f"{_meaning(theirs)} in others, and different metrics cannot be compared. Evaluate "
            "them with the same metric."
        )
    return label


def _meaning(metric: MetricRecord) -> str:
    better = "higher" if metric.greater_is_better else "lower"
    return f"{metric.identity} (better when {better})"


def basis_of(series: Series, metric: MetricRecord) -> Basis:
    """Say what a series' scores rest on, once they have been read."""
    bases = [
        one.source.basis(one, label_in(one.source, metric), part)
        for _, one, part in terms_of(series)
    ]
    return Basis(any(each.pooled for each in bases), min(each.support for each in bases))


def read_scores(
    series: Sequence[Series],
    metric: MetricRecord,
    *,
    repeats: int | None = None,
    for_claim: bool = False,
) -> list[Floats]:
    """Return each series' scores, with one request to each source so that fits run together."""
    sums = [terms_of(one) for one in series]
    wanted: dict[tuple[int, Part], dict[Series, None]] = defaultdict(dict)
    for terms in sums:
        for term in terms:
            wanted[id(term.series.source), term.part][term.series] = None
    scores: dict[tuple[Series, Part], Floats] = {}
    for (_, part), members in wanted.items():
        batch = list(members)
        source = batch[0].source
        read = source.scores(
            batch, label_in(source, metric), part=part, repeats=repeats, for_claim=for_claim
        )
        scores.update(zip([(one, part) for one in batch], read, strict=True))
    return [
        read_pooled(one, metric, repeats)
        if len(terms) > 1 and basis_of(one, metric).pooled
        else _add([term.weight * scores[term[1:]] for term in terms])
        for one, terms in zip(series, sums, strict=True)
    ]


def read_pooled(series: Series, metric: MetricRecord, repeats: int | None = None) -> Floats:
    """Return a series' pooled scores. A mean over folds must not be set against a pooled score."""
    return _add(
        [
            weight
            * one.source.pooled_scores(
                one, label_in(one.source, metric), part=part, repeats=repeats
            )
            for weight, one, part in terms_of(series)
        ]
    )


def _add(arrays: Sequence[Floats]) -> Floats:
    if len(arrays) == 1:
        return arrays[0]
    stacked = np.array(arrays)
    scale = np.abs(stacked).max(where=np.isfinite(stacked), initial=0)
    with np.errstate(invalid="ignore"):
        return without_dust(stacked.sum(axis=0), scale)
