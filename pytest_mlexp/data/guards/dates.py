"""The dates in a table's index or columns, and whether they tell when each row was observed."""

from __future__ import annotations

import datetime
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from pytest_mlexp.data.columns import spread
from pytest_mlexp.data.table import Table

_ISO_DATE = re.compile(r"\d{4}([-/])\d\d(\1\d\d|$)")
_YEAR_LAST = re.compile(r"\d\d?([-/.])\d\d?\1\d{4}\b")
_SAMPLED_ROWS = 16
_UNREADABLE = 0.1  # a format that fails on this share of the values is the wrong one
_MIN_DATES = 3
_MIN_NEIGHBOURS = 30
_MAX_NEIGHBOURS = 10_000
_ALIKE = 0.5  # the targets of neighbours in time differ by under this share of what others do


@dataclass(frozen=True, eq=False)
class Dates:
    """One reading of a column or an index as each row's date."""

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
        # In random order, so that the table's own order does not show among rows of one date.
        rows = np.random.default_rng(0).choice(len(y), min(len(y), _MAX_NEIGHBOURS), replace=False)
        rows = rows[~np.isnan(self.values[rows])]
        target = y.reshape(len(y), -1)[rows, 0]
        in_time = target[np.argsort(self.values[rows])]
        enough = np.count_nonzero(target[1:] != target[:-1]) >= _MIN_NEIGHBOURS
        return bool(enough and _unevenness(in_time) < _ALIKE * _unevenness(target))


def _unevenness(target: NDArray[Any]) -> float:
    if target.dtype.kind in "iuf":
        return float(np.abs(np.diff(target.astype(float))).mean())
    return float(np.mean(target[1:] != target[:-1]))


def find_dates(table: Table) -> list[Dates]:
    """Return the dates of the rows' pandas index or, if it has none, of each column."""
    X = table.X
    if not isinstance(X, pd.DataFrame | pd.Series):
        if table.form is None:
            return []
        X = pd.DataFrame(index=table.form.index)
    levels = (X.index.get_level_values(level) for level in range(X.index.nlevels))
    found = [Dates("the index", values, True) for level in levels for values in _readings(level)]
    return found or list(_date_columns(pd.DataFrame(X)))


def _date_columns(frame: pd.DataFrame) -> Iterator[Dates]:
    for position, (name, dtype) in enumerate(frame.dtypes.items()):
        if dtype.kind in "MO":
            for values in _readings(frame.iloc[:, position]):
                yield Dates(f"the column {name!r}", values, False)


def _readings(column: pd.Series | pd.Index) -> Iterator[NDArray[np.float64]]:
    """Yield a column's dates as numbers: twice if days and months could be swapped."""
    cells = column.array
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.to_timestamp()
    if cells.dtype.kind == "M":
        yield _as_numbers(pd.to_datetime(pd.Index(cells)))
    elif cells.dtype.kind == "O":
        for form in _formats(list(cells[spread(len(cells), _SAMPLED_ROWS)].dropna())):
            codes, distinct = cells.factorize()
            dates = pd.to_datetime(np.asarray(distinct), format=form, errors="coerce", utc=True)
            if dates.isna().mean() < _UNREADABLE:
                # Missing values have the code -1, which picks the last number.
                yield np.append(_as_numbers(dates), np.nan)[codes]


def _formats(cells: list[Any]) -> list[str]:
    """Return the formats in which all these cells might be dates."""
    if not cells or not all(isinstance(cell, str | datetime.date) for cell in cells):
        return []
    if all(_ISO_DATE.match(str(cell)) for cell in cells):
        return ["ISO8601"]
    if not all(_YEAR_LAST.match(str(cell)) for cell in cells):
        return []
    with warnings.catch_warnings(action="ignore"):  # that a date fits only the other order
        guesses = {guess_datetime_format(cells[0], dayfirst=first) for first in (True, False)}
    return sorted(filter(None, guesses))


def _as_numbers(dates: pd.DatetimeIndex) -> NDArray[np.float64]:
    return np.where(dates.isna(), np.nan, dates.array.view("i8"))
