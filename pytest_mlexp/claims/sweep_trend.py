"""A trend along one dimension of a sweep, whose points differ in everything at once."""

from __future__ import annotations

from dataclasses import replace
from numbers import Real
from typing import Any

import pandas as pd

from pytest_mlexp.claims.drawing import settle
from pytest_mlexp.claims.evidence.sample import SeriesPair
from pytest_mlexp.claims.finding import Finding
from pytest_mlexp.claims.judging import Comparison
from pytest_mlexp.claims.question import Question
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import POINT
from pytest_mlexp.scores.imported import import_scores
from pytest_mlexp.scores.pairing import listing, require_selected
from pytest_mlexp.scores.reading import describe_metric, read_defined
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.stats.decision import Goal
from pytest_mlexp.stats.signed_rank import fewest_datasets


def judge_halves(arm: Selection, along: str, goal: Goal, question: Question) -> Finding:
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
