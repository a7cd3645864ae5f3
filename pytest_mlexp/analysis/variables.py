"""What can vary between series: names, factors, parameters and dataset characteristics."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import Enum
from math import isfinite

import numpy as np
from numpy.typing import NDArray

from pytest_mlexp.records import POINT, Level
from pytest_mlexp.scores.pairing import needed_tags
from pytest_mlexp.scores.rows import FoldPredictions
from pytest_mlexp.scores.selection import Selection, values_named
from pytest_mlexp.scores.series import Series
from pytest_mlexp.stats.rounding import Floats


class _Absent(Enum):
    """None is a level (max_depth=None), so a series without the variable needs another mark."""

    ABSENT = "absent"


ABSENT = _Absent.ABSENT
Variable = Sequence[Level | _Absent]


def is_sweep(series: Sequence[Series]) -> bool:
    return any(one.in_sweep for one in series)


def factor_names(series: Sequence[Series]) -> list[str]:
    """Return the factors and sweep dimensions, without a sweep's index."""
    own = (name for one in series for name in one.experiment.own_factors)
    names = dict.fromkeys([*own, *needed_tags(series)])
    return [name for name in names if name != POINT]


def _dataset_names(series: Sequence[Series]) -> list[str]:
    """Return the datasets' names. A sweep's draws go by the dataset or generator behind them."""
    return [one.unit.dataset.removesuffix(f"#{one.unit.point}") for one in series]


def characteristics(series: Sequence[Series]) -> dict[str, Variable]:
    """Return the characteristics that are known for every series and differ between them."""
    rows = [one.characteristics() if one.experiment.dataset_key else {} for one in series]
    columns: dict[str, Variable] = {name: [row.get(name) for row in rows] for name in rows[0]}
    return {name: c for name, c in columns.items() if is_numeric(c) and varies(c)}


def variable(series: Sequence[Series], name: str) -> Variable:
    """Look a name up among the labels, then the parameters, then the characteristics."""
    if name == "dataset":
        return _dataset_names(series)
    found = values_named(series, name)
    return [found.get(one, ABSENT) for one in series]


def varies(column: Variable) -> bool:
    return len(set(column) - {ABSENT}) > 1


def is_numeric(levels: Iterable[object]) -> bool:
    return all(type(x) is not bool and isinstance(x, int | float) and isfinite(x) for x in levels)


def codes_of(levels: Sequence[Hashable]) -> NDArray[np.intp]:
    """Number the distinct levels from 0, in order of appearance."""
    codes = {level: code for code, level in enumerate(dict.fromkeys(levels))}
    return np.array([codes[level] for level in levels])


def between(low: float, high: float) -> float:
    """Return a number with as few digits as can be that is at least `low` and below `high`."""
    middle = (low + high) / 2
    rounded = (float(f"{x:.{digits}g}") for digits in range(1, 18) for x in (middle, low))
    return next(x for x in rounded if low <= x < high)


def defined_scores(results: Selection, metric: str | None) -> list[Floats]:
    """Return each series' scores. An undefined one is an error: no analysis skips it."""
    scores = list(results.defined(metric).values())
    if any(results.pooled(metric)):
        # Folds that carry their repeat's score show nothing of its spread, as one split does not.
        return [values.mean(keepdims=True) for values in scores]
    return scores


def fold_predictions(
    results: Selection, kind: str
) -> Iterator[tuple[Series, list[FoldPredictions]]]:
    """Yield each series with its predictions of one kind."""
    # Reading the scores refuses failed points, and fits any deferred folds in parallel.
    results.values()
    for series in results.working:
        yield series, list(series.predictions([kind]))
