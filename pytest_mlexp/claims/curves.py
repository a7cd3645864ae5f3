"""The claims about curves along a factor, or along one dimension of a sweep."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pytest_mlexp.claims.comparisons import better_by, working_pairs
from pytest_mlexp.claims.drawing import settle
from pytest_mlexp.claims.evidence.sample import Sample, SeriesPair, read_samples
from pytest_mlexp.claims.finding import Finding
from pytest_mlexp.claims.judging import Comparison
from pytest_mlexp.claims.question import Options, Question, ask
from pytest_mlexp.claims.text.table import formatter
from pytest_mlexp.claims.text.wording import JudgedClaim, Wording
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import POINT, Level
from pytest_mlexp.scores.combination import combine
from pytest_mlexp.scores.imported import import_scores
from pytest_mlexp.scores.pairing import level_of, levels_of, listing, require_selected, varying
from pytest_mlexp.scores.reading import describe_metric, read_defined
from pytest_mlexp.scores.selection import Selection, shared_filters
from pytest_mlexp.stats.decision import Goal
from pytest_mlexp.stats.rounding import Floats, without_dust
from pytest_mlexp.stats.signed_rank import fewest_datasets


def trend(a: Selection, along: str, options: Options, *, better: bool) -> JudgedClaim:
    """Test the slope of a line through each split's scores, with the levels evenly spaced."""
    question = ask([a], options, "typical")
    goal = better_by(0, question, strict=True)
    goal = goal if better else _opposite(goal)
    predicate = f"{'improves' if better else 'worsens'} along {along}"
    if a.series[0].in_sweep:
        finding = _judge_halves(a, along, goal, question)
        ends = [
            (float(row.sample.a.mean()), float(row.sample.a.mean() - row.sample.mean))
            for row in finding.rows
        ]
        wording = Wording(predicate, headings=["upper", "lower"], ends=ends, row_noun="pair")
        return JudgedClaim([a], finding, question, wording)
    levels = _levels(a, along)
    steps = [_at(a, along, level) for level in levels]
    # Pairing every level with the first also puts their datasets in one order.
    columns = [[pair.b for pair in working_pairs(steps[0], step) if pair.b] for step in steps]
    centred = np.arange(len(levels)) - (len(levels) - 1) / 2
    weights = (centred * (len(levels) - 1) / (centred @ centred)).tolist()
    trends = [
        SeriesPair(combine(curve[0].label, zip(weights, curve, strict=True)), None)
        for curve in zip(*columns, strict=True)
    ]
    finding = settle([Comparison("", trends, goal)], question)
    name = a.name(a.filters)
    pairs = [[SeriesPair(one, None) for one in column] for column in columns]
    samples = _read_curve(pairs, finding, question)
    wording = Wording(
        predicate,
        headings=[f"{along}={levels[-1]}", f"{along}={levels[0]}"],
        ends=[(last.mean, first.mean) for first, last in zip(samples[0], samples[-1], strict=True)],
    )
    means = {name: _means(samples, "a")}
    return JudgedClaim([a], _with_curve(finding, along, levels, means), question, wording)


def overtakes(a: Selection, b: Any, along: str, options: Options) -> JudgedClaim:
    if not isinstance(b, Selection):
        raise UsageError(f"overtakes() compares results with results, not with {b!r}.")
    curves = [arm for arm in (a, b) if along in varying(arm.series)] or [a]
    levels = _levels(curves[0], along)
    if (others := _levels(curves[-1], along)) != levels:
        raise UsageError(
            f"The two sides have different levels of {along}: {listing(levels)} and "
            f"{listing(others)}. Select those that they share with where()."
        )
    question = ask([a, b], options, "typical")
    pairs = [working_pairs(_at(a, along, level), _at(b, along, level)) for level in levels]
    ahead = better_by(0, question, strict=True)
    behind = _opposite(ahead)
    ends = [
        Comparison(f"{along}={levels[0]}", pairs[0], behind),
        Comparison(f"{along}={levels[-1]}", pairs[-1], ahead),
    ]
    finding = settle(ends, question)
    samples = _read_curve(pairs, finding, question)
    shared = shared_filters([a, b])
    names = [a.name(shared), b.name(shared)]
    if names[0] == names[1]:
        names[1] += " (other)"
    means = {names[0]: _means(samples, "a"), names[1]: _means(samples, "b")}
    finding = _with_curve(finding, along, levels, means)
    scale = float(np.abs(list(means.values())).max())
    leads = question.direction * without_dust(means[names[0]] - means[names[1]], scale)
    crossing, note = _crossing(along, levels, leads)
    finding = replace(
        finding, notes=(*finding.notes, note), details={**finding.details, "crossing": crossing}
    )
    wording = Wording(f"overtakes {names[1]} along {along}", headings=names, is_crossing=True)
    return JudgedClaim([a, b], finding, question, wording)


def _opposite(goal: Goal) -> Goal:
    return Goal(-goal.above, -goal.below, strict=True)


def _levels(arm: Selection, along: str) -> list[Level]:
    """Return a factor's levels: numbers in rising order, anything else as it was given."""
    if arm.series[0].in_sweep:
        raise UsageError(
            "The points of a sweep differ in everything at once, so they form no paired curve. "
            f"See effect({along!r}), or evaluate with {along} as a factor."
        )
    factors = [name for name in varying(arm.series) if name != "algorithm"]
    if along not in factors:
        raise UsageError(
            f"These results have no curve along {along!r}, which needs a factor with two or more "
            f"levels. Factors that vary here: {listing(factors) or 'none'}."
        )
    require_selected(arm.series, free=[along])
    levels: list[Any] = levels_of(arm.series, along)
    return sorted(levels) if all(isinstance(level, Real) for level in levels) else levels


def _at(arm: Selection, along: str, level: Level) -> Selection:
    """Select a level. An arm that lacks the factor is the same at every level."""
    if along not in varying(arm.series):
        return arm
    return replace(arm, series=tuple(one for one in arm.series if level_of(one, along) == level))


def _read_curve(
    pairs: Sequence[Sequence[SeriesPair]], finding: Finding, question: Question
) -> list[list[Sample]]:
    """Read every level, on each dataset as far as the verdict itself had to."""
    drawn: dict[Any, float | None] = {}
    for row in sorted(finding.rows, key=lambda row: -len(row.sample.a)):
        drawn[row.sample.pair.a.unit] = row.sample.repeats
    samples: dict[SeriesPair, Sample] = {}
    for count in dict.fromkeys(drawn.values()):
        wanted = [pair for level in pairs for pair in level if drawn[pair.a.unit] == count]
        samples |= read_samples(wanted, question.metric, count)
    return [[samples[pair] for pair in level] for level in pairs]


def _means(samples: Sequence[Sequence[Sample]], side: str) -> Floats:
    return np.array([np.mean([getattr(one, side).mean() for one in level]) for level in samples])


def _with_curve(
    finding: Finding, along: str, levels: Sequence[Level], means: Mapping[str, Floats]
) -> Finding:
    lists = {name: values.tolist() for name, values in means.items()}
    show = formatter([value for values in lists.values() for value in values])
    notes = [
        f"{name} along {along}: "
        + listing((f"{show(mean)} at {at}" for mean, at in zip(values, levels, strict=True)), 12)
        for name, values in lists.items()
    ]
    curve = {"along": along, "levels": list(levels), "means": lists}
    return replace(
        finding, notes=(*finding.notes, *notes), details={**finding.details, "curve": curve}
    )


def _crossing(along: str, levels: Sequence[Any], leads: Floats) -> tuple[Level, str]:
    """Find where the first arm takes the lead for good."""
    if leads[-1] <= 0:
        return None, f"the mean curve is not ahead at {along}={levels[-1]}"
    if not (leads < 0).any():
        return None, "the mean curve is never behind"
    last = int(np.flatnonzero(leads <= 0)[-1])
    before, after = levels[last], levels[last + 1]
    note = f"the mean curves cross between {along}={before} and {after}"
    if not (isinstance(before, int | float) and isinstance(after, int | float)):
        return after, note
    crossing = float(before + (after - before) * leads[last] / (leads[last] - leads[last + 1]))
    return crossing, f"{note}, near {float(f'{crossing:.3g}'):g}"


def _judge_halves(arm: Selection, along: str, goal: Goal, question: Question) -> Finding:
    """Pair each point in the upper half of a dimension with one in the lower half.

    The dimension is drawn independently of all else. If it has no effect, the two points of a
    pair are exchangeable, which is all that the signed-rank test needs.
    """
    require_selected(arm.series)
    points = arm.working
    levels: list[Any] = [one.experiment.factors.get(along) for one in points]
    if along == POINT or not all(isinstance(level, Real) for level in levels):
        raise UsageError(
            f"A trend in a sweep needs a numeric dimension that every point has, and {along!r} is "
            f"none. The first point has {listing(points[0].experiment.factors.keys() - {POINT})}."
        )
    if question.across != "typical":
        raise UsageError('A trend in a sweep speaks of the "typical" point. Leave across= out.')
    metric = question.metric
    scores = list(read_defined(points, metric, for_claim=True).values())
    order = sorted(range(len(points)), key=levels.__getitem__)
    halves = zip(order[: len(order) // 2], order[(len(order) + 1) // 2 :], strict=True)
    rows = {
        f"{along} {levels[low]:.4g} to {levels[high]:.4g} (points "
        f"{points[low].unit.point}, {points[high].unit.point})": [
            scores[high].mean(),
            scores[low].mean(),
        ]
        for low, high in halves
        if levels[low] < levels[high]
    }
    if len(rows) < (needed := fewest_datasets(question.alpha)):
        raise UsageError(
            f"A trend along {along} needs {needed} pairs of points that differ in it, and there "
            f"are {len(rows)}. Raise samples."
        )
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["high", "low"])
    series = import_scores(table, metric.name, metric.greater_is_better)
    question = question._replace(metric=describe_metric(series, None))
    high, low = ([s for s in series if s.experiment.algorithm == side] for side in table.columns)
    finding = settle([Comparison("", list(map(SeriesPair, high, low)), goal)], question)
    note = f"each row pairs a point from the lower half of {along} with one from the upper half"
    return replace(finding, notes=(*finding.notes, note))
