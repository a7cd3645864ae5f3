"""The dates in a table's index or columns, and whether they tell when each row was observed."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pytest_mlexp.data.columns import spread

_ISO_DATE = re.compile(r"\d{4}([-/])\d\d(\1\d\d|$)")
_SAMPLED_ROWS = 16
_MIN_DATES = 3
_MIN_NEIGHBOURS = 30
_ALIKE = 0.5  # the targets of neighbours in time differ by under this share of what others do


@dataclass(frozen=True, eq=False)
class Dates:
    where: str  # for messages
    values: NDArray[np.float64]  # on any scale; NaN where a row has no date
    is_index: bool

    def are_timeline(self, y: NDArray[Any]) -> bool:
        """Tell the times of observation from dates that are mere features, such as birthdays."""
        steps = np.diff(self.values[~np.isnan(self.values)])
        if np.count_nonzero(steps) < _MIN_DATES - 1:
            return False
        in_order = (steps >= 0).all() or (steps <= 0).all()
        return bool(self.is_index or in_order or self._neighbours_are_alike(y))

    def _neighbours_are_alike(self, y: NDArray[Any]) -> bool:
        # Shuffling first keeps the order of the table from showing among rows of one date.
        rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(self.values)))
        target = y.reshape(len(y), -1)[rows, 0]
        in_time = target[np.argsort(self.values[rows])]
        enough = np.count_nonzero(target[1:] != target[:-1]) >= _MIN_NEIGHBOURS
        return bool(enough and _unevenness(in_time) < _ALIKE * _unevenness(target))


def _unevenness(target: NDArray[Any]) -> float:
    if target.dtype.kind in "iuf":
        return float(np.abs(np.diff(target.astype(float))).mean())
    return float(np.mean(target[1:] != target[:-1]))


def find_dates(X: Any) -> list[Dates]:
    """Return the dates of a pandas index or, if it has none, of each column."""
    if not isinstance(X, pd.DataFrame | pd.Series):
        return []
    levels = (X.index.get_level_values(level) for level in range(X.index.nlevels))
    found = [
        Dates("the index", values, True) for values in map(_read, levels) if values is not None
    ]
    return found or list(_date_columns(pd.DataFrame(X)))


def _date_columns(frame: pd.DataFrame) -> Iterator[Dates]:
    for position, (name, dtype) in enumerate(frame.dtypes.items()):
        if dtype.kind in "MO" and (values := _read(frame.iloc[:, position])) is not None:
            yield Dates(f"the column {name!r}", values, False)


def _read(column: pd.Series | pd.Index) -> NDArray[np.float64] | None:
    """Return a column's dates as numbers, or None if it holds anything else."""
    if column.dtype.kind not in "MO":
        return None
    cells = column.array
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.to_timestamp()
    if cells.dtype.kind == "M":
        return _as_numbers(pd.DatetimeIndex(cells))
    some = [cell for cell in cells[spread(len(cells), _SAMPLED_ROWS)].dropna()]
    if not some or not all(map(_is_date, some)):
        return None
    codes, distinct = pd.factorize(cells)
    dates = pd.to_datetime(np.asarray(distinct), format="ISO8601", errors="coerce", utc=True)
    # Missing values have the code -1, which picks the last number.
    return np.append(_as_numbers(dates), np.nan)[codes]


def _is_date(cell: Any) -> bool:
    return isinstance(cell, datetime.date) or (
        isinstance(cell, str) and bool(_ISO_DATE.match(cell))
    )


def _as_numbers(dates: pd.DatetimeIndex) -> NDArray[np.float64]:
    return np.where(dates.isna(), np.nan, dates.array.view("i8"))
