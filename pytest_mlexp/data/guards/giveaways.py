"""Guards against features that give the answers away.

Each looks at a few rows of every column first, and at all rows only of the columns that remain.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pytest_mlexp.data.columns import as_numbers, is_tabular, numeric_columns, spread, take_columns
from pytest_mlexp.data.guards.leaks import way_out
from pytest_mlexp.data.table import TaskKind, take_rows
from pytest_mlexp.errors import DataError

_SCREENED_ROWS = 64
_FLOAT32_ERROR = 1e-6
_COINCIDENCE = 1e-6  # a match that is less likely than this is no accident
_MIN_COUNTED_ROWS = 20
_MAX_STRIDE = 20  # a row number still counts as one after most of its rows were filtered out
_MIN_SPARED_CHANGES = 4


def refuse_target_among_features(
    X: Any, y: NDArray[Any], task: TaskKind | None, names: Sequence[Hashable]
) -> None:
    """Refuse a column that holds a target, or its classes under other labels.

    `names` are those of the columns that y was taken from, if any.
    """
    if not is_tabular(X):
        return
    for target in _targets(y):
        relabelled = task != "regression"
        for position, values in _columns_like(X, target, relabelled):
            label = _label(X, position)
            if label in names or not _could_be_chance(values, X.shape[1]):
                raise DataError(
                    f"The column {label!r} holds the target, so a learner could read the answers. "
                    f"{_how_to_drop(X, position)} {way_out('target_in_features')}"
                )


def refuse_row_numbers(X: Any, y: NDArray[Any], task: TaskKind | None) -> None:
    """Refuse a column that counts the rows, if the target is sorted along it."""
    if not is_tabular(X) or len(y) < _MIN_COUNTED_ROWS:
        return
    orders = dict(_counting_columns(X))
    if len(orders) == X.shape[1]:
        return  # with nothing else to learn from, the count is the feature
    for position, order in orders.items():
        if any(_is_sorted(target[order], task) for target in _targets(y)):
            raise DataError(
                f"The column {_label(X, position)!r} numbers the rows, and they are sorted by the "
                "target, so it gives the answers away. "
                f"{_how_to_drop(X, position)} {way_out('row_number')}"
            )


def _targets(y: NDArray[Any]) -> NDArray[Any]:
    return y.reshape(len(y), -1).T


def _screen(X: Any, rows: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the columns that differ between the first two of these rows, and their cells."""
    part = take_rows(X, rows)
    if sparse.issparse(part):
        columns = np.unique((part[:1] != part[1:2]).nonzero()[1])
        return columns, as_numbers(part[:, columns])
    cells = as_numbers(part)
    columns = np.flatnonzero(cells[0] != cells[1])
    return columns, cells[:, columns]


def _column(X: Any, position: int) -> NDArray[np.float64]:
    return as_numbers(take_columns(X, np.array([position])))[:, 0]


def _columns_like(
    X: Any, target: NDArray[Any], relabelled: bool
) -> Iterator[tuple[int, NDArray[np.float64]]]:
    """Yield the position and values of each column that matches the target."""
    unlike_first = int(np.argmax(target != target[0]))
    if not unlike_first:
        return
    rows = np.r_[0, unlike_first, spread(len(target), _SCREENED_ROWS)]
    columns, cells = _screen(X, rows)
    matching = _same_classes if relabelled else _same_quantities
    for position in columns[matching(cells, target[rows])]:
        values = _column(X, position)
        if matching(values[:, None], target)[0]:
            yield int(position), values


def _same_quantities(cells: NDArray[np.float64], target: NDArray[Any]) -> NDArray[np.bool_]:
    target = target[:, None].astype(float)
    tolerance = _FLOAT32_ERROR * np.minimum(np.abs(target), np.ptp(target) * 1000)
    return np.asarray((np.abs(cells - target) <= tolerance).all(axis=0))


def _same_classes(cells: NDArray[np.float64], target: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark the columns that have one value for each class, and another for every other."""
    codes, classes = pd.factorize(target)
    if len(classes) > len(target) / 2 and target.dtype != object:
        # Too few rows share a value to tell a relabelling from any column of distinct numbers.
        return _same_quantities(cells, target)
    labels = np.empty((len(classes), cells.shape[1]))
    labels[codes] = cells
    labels_in_order = np.sort(labels, axis=0)
    distinct = (labels_in_order[1:] != labels_in_order[:-1]).all(axis=0)
    return np.asarray(distinct & (cells == labels[codes]).all(axis=0))


def _could_be_chance(values: NDArray[np.float64], n_columns: int) -> bool:
    """Say whether some column of so few rows might match the target by accident."""
    counts = np.bincount(pd.factorize(values)[0])
    log_orders = math.lgamma(len(values) + 1) - sum(math.lgamma(count + 1) for count in counts)
    return math.log(n_columns) - log_orders > math.log(_COINCIDENCE)


def _counting_columns(X: Any) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Yield the position of each column that counts the rows, and the rows in its order."""
    n_rows = X.shape[0]
    columns, cells = _screen(X, spread(n_rows, _SCREENED_ROWS))
    cells = np.sort(cells, axis=0)
    plausible = (cells == np.round(cells)).all(axis=0) & (cells[1:] > cells[:-1]).all(axis=0)
    for position, some in zip(columns[plausible], cells.T[plausible], strict=True):
        if _steps(some, n_rows) is None or not _holds_numbers(X, position):
            continue
        steps = _steps(_column(X, position), n_rows)
        if steps is not None:
            row_at_step = np.full(steps.max() + 1, -1)
            row_at_step[steps] = np.arange(n_rows)
            order = row_at_step[row_at_step >= 0]
            if len(order) == n_rows:
                yield int(position), order


def _holds_numbers(X: Any, position: int) -> bool:
    return bool(numeric_columns(take_columns(X[:_SCREENED_ROWS], np.array([position])))[0])


def _steps(values: NDArray[np.float64], n_rows: int) -> NDArray[np.int64] | None:
    """Return whole numbers as steps from their least, if they lie as densely as row numbers.

    So many measurements in so narrow a range would not all differ.
    """
    if not (np.abs(values) < 2**53).all() or (values != np.round(values)).any():
        return None
    steps = (values - values.min()).astype(np.int64)
    steps //= np.gcd.reduce(steps)
    stride = min(_MAX_STRIDE, n_rows / _MIN_COUNTED_ROWS + 1)
    return steps if steps.max() < stride * n_rows else None


def _is_sorted(target: NDArray[Any], task: TaskKind | None) -> bool:
    """Say whether quantities only rise or only fall, or classes come in runs."""
    if task != "classification" and target.dtype != object:
        rises, falls = (target[1:] > target[:-1]).any(), (target[1:] < target[:-1]).any()
        if task == "regression" or rises != falls:
            return bool(rises != falls)
    codes = pd.factorize(target)[0]
    changes = np.count_nonzero(codes[1:] != codes[:-1])
    changes_if_shuffled = len(codes) - np.square(np.bincount(codes)).sum() / len(codes)
    return bool(changes <= min(changes_if_shuffled / 2, changes_if_shuffled - _MIN_SPARED_CHANGES))


def _label(X: Any, position: int) -> Hashable:
    return X.columns.tolist()[position] if isinstance(X, pd.DataFrame) else position


def _how_to_drop(X: Any, position: int) -> str:
    if isinstance(X, pd.DataFrame):
        label = _label(X, position)
        return f"Pass X.drop(columns={label!r}), or drop={label!r} for a file."
    return "Leave it out of X (columns count from 0)."
