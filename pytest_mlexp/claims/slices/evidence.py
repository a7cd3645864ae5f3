"""From the predictions on each slice to an estimate with an interval."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pytest_mlexp.claims.evidence import resampling
from pytest_mlexp.claims.evidence.rows import ROW_SCORES
from pytest_mlexp.claims.evidence.sample import SeriesPair
from pytest_mlexp.claims.evidence.seeds import from_bootstrap, with_seed_variance
from pytest_mlexp.records import MetricSpec
from pytest_mlexp.scores.rows import FoldPredictions
from pytest_mlexp.scores.sliced import ArmPredictions, TermPredictions
from pytest_mlexp.scores.slicing import Partition, Slicing
from pytest_mlexp.spec.metrics import support_of
from pytest_mlexp.stats.bounds import Loss, Share, one_arm
from pytest_mlexp.stats.rounding import Floats, without_dust
from pytest_mlexp.stats.slices import rate_of_rows, with_common_spread, with_pseudo_rows
from pytest_mlexp.stats.student import Student

SliceEstimate = Student | Share | Loss


class SliceSample(NamedTuple):
    """What one slice says. Its evidence is None where the metric is undefined on it."""

    name: str
    rows: int
    a: float
    b: float | None
    evidence: SliceEstimate | None


class SliceSamples(NamedTuple):
    """All the slices of one pair on one dataset."""

    slices: Sequence[SliceSample]
    small: Sequence[str]  # see Partition.small
    method: str


def measure_slices(pair: SeriesPair, metric: MetricSpec, slicing: Slicing) -> SliceSamples:
    """Estimate one arm's score, or the difference of two, on each slice."""
    a, *others = (ArmPredictions.read(one, metric) for one in pair if one is not None)
    slices = a.cut(slicing, *others)
    terms = [*a.terms, *(t._replace(weight=-t.weight) for arm in others for t in arm.terms)]
    if slices.follows_groups:  # a claim about one group is about its rows
        terms = [t._replace(repeats=[replace(f, groups=None) for f in t.repeats]) for t in terms]
    own = a.score(slices)
    theirs = others[0].score(slices) if others else np.zeros_like(own)
    values = without_dust(own - theirs, np.nanmax(np.abs(own), initial=0)).T
    design = pair.a.design
    # In a cross-validation each fold has its own seed, so the rows' scores show their effect.
    by_seed = design.kind == "holdout" and design.seeds > 1
    estimates: Iterator[SliceEstimate]
    if _are_identical(terms):
        method, estimates = "identical predictions", (Student(0.0, 0.0, 1) for _ in values)
    elif metric.identity in ("accuracy", "error_rate") and _have_plain_rows(terms):
        method, estimates = "t on the rows' scores", _by_row_scores(terms, metric, slices, by_seed)
    else:
        method = "bootstrap over the rows"
        estimates = _by_bootstrap(terms, metric, slices, values, by_seed)
    samples = [
        SliceSample(name, rows, x, y if others else None, None if math.isnan(x - y) else estimate)
        for name, rows, x, y, estimate in zip(
            slices.names,
            slices.sizes,
            own.mean(axis=0).tolist(),
            theirs.mean(axis=0).tolist(),
            estimates,
            strict=True,
        )
    ]
    return SliceSamples(samples, slices.small, method)


def _are_identical(terms: Sequence[TermPredictions]) -> bool:
    """Whether two arms predict the same for every row, of every slice."""
    if len(terms) != 2 or terms[0].weight != -terms[1].weight:
        return False
    first, second = (
        [array for f in term.repeats for array in (f.rows, f.y, f.values[term.scorer.kind])]
        for term in terms
    )
    return len(first) == len(second) and all(map(np.array_equal, first, second))


def _have_plain_rows(terms: Sequence[TermPredictions]) -> bool:
    """Whether every repeat of every arm tests the same rows, once each, independent and equal."""
    first = terms[0].repeats[0]
    is_plain = first.weights is None and first.groups is None and first.y.ndim == 1
    is_alike = all(
        len(term.repeats) == len(terms[0].repeats)
        and np.array_equal(term.repeats[0].rows, first.rows)
        for term in terms
    )
    return is_plain and is_alike and len(terms) <= 2 and bool(np.diff(first.rows).all())


def _by_row_scores(
    terms: Sequence[TermPredictions], metric: MetricSpec, slices: Partition, by_seed: bool
) -> Iterator[Student]:
    row_scores = ROW_SCORES[metric.identity]
    scores = np.sum([[t.weight * row_scores(fold) for fold in t.repeats] for t in terms], axis=0)
    for positions in slices.split(terms[0].repeats[0].rows):
        t = rate_of_rows(scores[:, positions], is_difference=len(terms) > 1)
        yield with_seed_variance(t, scores[:, positions].mean(axis=1)) if by_seed else t


class _Bootstrapped(NamedTuple):
    t: Student
    support: float  # see `_support`
    groups: int  # 0 where the rows are independent


def _by_bootstrap(
    terms: Sequence[TermPredictions],
    metric: MetricSpec,
    slices: Partition,
    values: Floats,
    by_seed: bool,
) -> Iterator[SliceEstimate]:
    draws, traits = resampling.draws_for(sum(slices.sizes)), metric.traits
    # The repeats of a term have the same rows, or it would have just one.
    splits = [slices.split(term.repeats[0].rows) for term in terms]
    found = []
    for by_repeat, *positions in zip(values, *splits, strict=True):
        parts = [
            term._replace(repeats=[fold.take(own) for fold in term.repeats])
            for term, own in zip(terms, positions, strict=True)
        ]
        found.append(_bootstrap(parts, metric, float(by_repeat.mean()), draws))
    estimates = [each.t for each in found]
    if not traits.is_rate:
        estimates = with_common_spread(estimates, slices.sizes)
    for t, (_, support, groups), by_repeat in zip(estimates, found, values, strict=True):
        own = from_bootstrap(t, by_repeat) if by_seed else t
        if len(terms) == 1:
            yield one_arm(own, traits.low, traits.high, support, groups)
        else:
            yield with_pseudo_rows(own, support) if traits.is_rate else own


def _bootstrap(
    parts: Sequence[TermPredictions], metric: MetricSpec, value: float, draws: int
) -> _Bootstrapped:
    """Resample one slice, given each term's predictions on it."""
    if math.isnan(value):
        return _Bootstrapped(Student(value, math.inf, 1), 0, 0)
    arms = [(part.weight, resampling.resample(part.scorer, part.repeats, draws)) for part in parts]
    t = resampling.student(value, arms, scale=abs(value))
    return _Bootstrapped(
        t._replace(se=resampling.POOLED_INFLATION * t.se),
        support=min(_support(part, metric) for part in parts),
        groups=0 if parts[0].repeats[0].groups is None else arms[0][1].units,
    )


def _support(part: TermPredictions, metric: MetricSpec) -> float:
    """Return how many of a slice's rows count as evidence: for recall, the positive ones."""
    fold = part.repeats[0]
    rows = np.unique(fold.rows)
    support = len(rows) * support_of(part.scorer.scorer, fold.problem, rows)
    if metric.formula == "precision":
        support = min(support, float(np.mean([_predicted_positives(f) for f in part.repeats])))
    return max(support, 1.0)


def _predicted_positives(fold: FoldPredictions) -> int:
    problem = fold.problem
    assert problem.classes is not None
    counts = np.bincount(problem.encode(fold.values["predict"]), minlength=len(problem.classes))
    return int(counts.min() if problem.positive is None else counts[problem.positive])
