"""The metric along one variable."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from pytest_mlexp.analysis.noise import LEVEL, FoldScores, variance_of_mean
from pytest_mlexp.analysis.variables import (
    ABSENT,
    Variable,
    between,
    defined_scores,
    factor_names,
    is_numeric,
    is_sweep,
    variable,
)
from pytest_mlexp.errors import UsageError
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.scores.series import Series

MAX_BINS = 8
BY_BINS = 3


def effect(
    results: Selection, of: str, metric: str | None, by: str | Sequence[str] | None
) -> pd.DataFrame:
    """Return the mean of the metric at each level of a variable; see `Results.effect`."""
    names = [of, *([by] if isinstance(by, str) else by or ())]
    if len(set(names)) < len(names):
        raise UsageError(f"effect() needs different variables in `of` and `by`, not {names}.")
    series, scores = results.working, defined_scores(results, metric)
    columns = [variable(series, name) for name in names]
    cells, binned = _cells(series, names, columns)
    rows = []
    for members in cells.values():
        row = _summary([series[i] for i in members], [scores[i] for i in members])
        if binned:
            row["centre"] = float(np.array([columns[0][i] for i in members]).mean())
        rows.append(row)
    levels = [
        _index(level, name) for level, name in zip(zip(*cells, strict=True), names, strict=True)
    ]
    return pd.DataFrame(rows, index=pd.MultiIndex.from_arrays(levels) if by else levels[0])


def _cells(
    series: Sequence[Series], names: Sequence[str], columns: Sequence[Variable]
) -> tuple[dict[tuple[Any, ...], list[int]], bool]:
    """Group the series' positions by level, in order, and say whether the first was binned."""
    kept = [i for i, levels in enumerate(zip(*columns, strict=True)) if ABSENT not in levels]
    if not kept:
        raise UsageError(f"No experiment has all of {', '.join(names)}. Ask for them one by one.")
    designed = [] if is_sweep(series) else factor_names(series)
    bins = int(np.clip(np.sqrt(len(kept) / len(names)) / 1.5, 2, MAX_BINS))
    keys = []
    for position, (name, column) in enumerate(zip(names, columns, strict=True)):
        levels = [column[i] for i in kept]
        if name not in designed and is_numeric(levels) and len(set(levels)) > MAX_BINS:
            levels = _bin(np.array(levels), min(bins, BY_BINS) if position else bins)
        keys.append(levels)
    cells = defaultdict(list)
    for index, key in zip(kept, zip(*keys, strict=True), strict=True):
        cells[key].append(index)
    ranks = [{level: rank for rank, level in enumerate(_in_order(levels))} for levels in keys]
    order = sorted(cells, key=lambda key: [r[level] for r, level in zip(ranks, key, strict=True)])
    return {key: cells[key] for key in order}, isinstance(keys[0][0], pd.Interval)


def _in_order(levels: Sequence[Any]) -> list[Any]:
    """Numbers and bins ascend; other levels follow them, as they were declared."""
    distinct = list(dict.fromkeys(levels))
    ordered = [x for x in distinct if isinstance(x, pd.Interval) or is_numeric([x])]
    return sorted(ordered) + [x for x in distinct if x not in ordered]


def _bin(values: NDArray[Any], count: int) -> list[Any]:
    """Return each value's bin. The edges are short numbers that lie between the values."""
    distinct = np.unique(values)
    step = np.diff(distinct).mean()
    fence = np.concatenate([[distinct[0] - step], distinct, [distinct[-1] + step]])
    tops = np.quantile(values, np.arange(1, count + 1) / count, method="lower")
    edges = [between(*fence[i : i + 2]) for i in (0, *np.unique(fence.searchsorted(tops)))]
    return list(pd.IntervalIndex.from_breaks(edges)[np.searchsorted(edges, values) - 1])


def _index(levels: Sequence[Any], name: str) -> pd.Index:
    # Left to itself, pandas turns the level None into NaN.
    return pd.Index(list(levels), name=name, dtype=object if None in levels else None)


def _summary(series: Sequence[Series], scores: FoldScores) -> dict[str, float]:
    means = np.array([values.mean() for values in scores])
    variance, freedom = (_across_points if is_sweep(series) else variance_of_mean)(series, scores)
    half_width = stdtrit(freedom, (1 + LEVEL) / 2) * np.sqrt(variance) if freedom else np.nan
    return {
        "mean": means.mean(),
        "low": means.mean() - half_width,
        "high": means.mean() + half_width,
        "experiments": len(series),
        "folds": sum(len(one.design.splits) for one in series),
    }


def _across_points(series: Sequence[Series], scores: FoldScores) -> tuple[float, int]:
    """Treat a sweep's points as a sample, plus the fold noise of datasets that they share."""
    points, origins = defaultdict(list), defaultdict(list)
    for index, one in enumerate(series):
        points[one.unit.point].append(scores[index].mean())
        origins[one.origin].append(index)
    if len(points) < 2:
        return np.nan, 0
    mean = np.mean([values.mean() for values in scores])
    sums = np.array([sum(means) - len(means) * mean for means in points.values()])
    variance = (sums**2).sum() / len(series) ** 2 * len(points) / (len(points) - 1)
    for members in origins.values():
        if len({series[i].unit.point for i in members}) > 1:
            shared, _ = variance_of_mean([series[i] for i in members], [scores[i] for i in members])
            variance += np.nan_to_num(shared) * (len(members) / len(series)) ** 2
    return float(variance), len(points) - 1
