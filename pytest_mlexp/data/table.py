"""A dataset's content, loaded and checked, and its rows as learners and scorers get them."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pytest_mlexp.data.content import content_key

TaskKind = Literal["classification", "regression"]

MAX_CLASSES = 20  # integers with more distinct values than this may be a quantity

_IMMUTABLE = frozenset({str, bytes, int, float, bool, type(None), type(pd.NA)})


@dataclass(frozen=True, kw_only=True, eq=False)
class TargetForm:
    """What a pandas `y` has besides its values."""

    index: pd.Index | None  # None where X has one
    names: tuple[Hashable, ...]
    categories: tuple[pd.CategoricalDtype | None, ...]  # of each column
    values_key: str  # the table's key without all this


@dataclass(frozen=True, kw_only=True, eq=False)
class Table:
    """Nameless, so that equal content has one key wherever it came from."""

    key: str  # of everything below but the origin
    origin: str  # equal for copies and variants of one dataset
    X: Any  # an array, DataFrame, Series, sparse matrix (CSR) or list
    y: NDArray[Any]
    groups: NDArray[Any] | None
    sample_weight: NDArray[np.float64] | None
    positive: Any
    task: TaskKind | None  # None where whole numbers could be either; the algorithm then decides
    form: TargetForm | None = None  # None where y was no pandas object

    @property
    def values_key(self) -> str:
        """What records and baselines know the data by, whatever form y was given in."""
        return self.form.values_key if self.form else self.key


class Loaded(NamedTuple):
    """A table and its side columns. They stay apart, because tables are keyed and sent to fits."""

    table: Table
    meta: pd.DataFrame | None = None


@dataclass(frozen=True)
class Rows:
    """The training or test part of a fold, as `Factor.apply` receives and returns it.

    `take` chooses rows, and ``dataclasses.replace(rows, X=...)`` changes their features.
    """

    X: Any
    y: NDArray[Any]
    positions: NDArray[np.intp]  # in the dataset
    groups: NDArray[Any] | None = None
    sample_weight: NDArray[np.float64] | None = None

    def take(self, indices: NDArray[np.intp]) -> Rows:
        """Return a copy of the rows at these indices."""
        return Rows(
            X=None if self.X is None else take_rows(self.X, indices),
            y=self.y[indices],
            positions=self.positions[indices],
            groups=None if self.groups is None else self.groups[indices],
            sample_weight=None if self.sample_weight is None else self.sample_weight[indices],
        )


def take_rows(X: Any, indices: NDArray[np.intp]) -> Any:
    """Return a copy of some rows. Cells that are objects stay shared; see `unshare_cells`."""
    if isinstance(X, list):
        return [X[index] for index in indices]
    if type(X) is np.ndarray and X.flags.c_contiguous:
        return X.take(indices, axis=0)  # quicker than indexing, and with the same memory order
    return X.take(indices) if hasattr(X, "iloc") else X[indices]


def has_mutable_cells(X: Any) -> bool:
    """Say whether X holds objects, such as arrays or dicts, that a copy of X would share."""
    if isinstance(X, pd.DataFrame):
        return any(has_mutable_cells(X.iloc[:, column]) for column in _object_columns(X))
    if isinstance(X, np.ndarray | pd.Series) and X.dtype == object:
        X = np.asarray(X).ravel().tolist()
    return isinstance(X, list) and not _IMMUTABLE.issuperset(map(type, X))


def unshare_cells(X: Any) -> Any:
    """Given a new copy of some rows, return it with copies of the objects in it too."""
    if isinstance(X, list):
        return [_copied_cell(cell) for cell in X]
    if isinstance(X, pd.DataFrame):
        for column in _object_columns(X):
            X.isetitem(column, unshare_cells(X.iloc[:, column]))
        return X
    cells = np.empty_like(X, dtype=object, subok=False)
    np.frompyfunc(_copied_cell, 1, 1)(np.asarray(X), out=cells)
    if isinstance(X, pd.Series):
        return pd.Series(cells, index=X.index, name=X.name, dtype=object)
    return cells


def _object_columns(frame: pd.DataFrame) -> list[int]:
    return [column for column, dtype in enumerate(frame.dtypes.tolist()) if dtype == np.object_]


def _copied_cell(cell: Any) -> Any:
    kind = type(cell)
    if kind in _IMMUTABLE:
        return cell
    if kind in (list, dict):
        items = cell.values() if kind is dict else cell
        if _IMMUTABLE.issuperset(map(type, items)):
            return cell.copy()  # many times as quick
    try:
        return copy.deepcopy(cell)
    except TypeError:  # a step's output may be anything, such as an open file for each row
        return cell


def with_target_form(table: Table, y: Any) -> Table:
    """Return the table with what its array of targets leaves out of the `y` that was given."""
    if isinstance(y, pd.Categorical):
        y = pd.Series(y)
    if not isinstance(y, pd.Series | pd.DataFrame):
        return table
    columns = list(y.items()) if isinstance(y, pd.DataFrame) else [(y.name, y)]
    has_classes = table.task != "regression"
    form = TargetForm(
        index=None if hasattr(table.X, "iloc") else y.index,
        names=tuple(name for name, _ in columns),
        categories=tuple(
            column.dtype if has_classes and column.dtype == "category" else None
            for _, column in columns
        ),
        values_key=table.key,
    )
    categories = [dtype and (dtype.categories, bool(dtype.ordered)) for dtype in form.categories]
    key = content_key((table.key, form.index, form.names, categories))
    return replace(table, key=key, form=form)


def targets_of(table: Table, rows: Rows) -> Any:
    """Return a copy of the rows' targets, in the form that the dataset's were given in."""
    form = table.form
    if form is None:
        return rows.y.copy()
    index = _index_of(table, form, rows)
    columns = [
        pd.Series(values, index=index, name=name, dtype=dtype, copy=True)
        for values, name, dtype in zip(
            rows.y.reshape(len(rows.y), -1).T, form.names, form.categories, strict=True
        )
    ]
    return columns[0] if rows.y.ndim == 1 else pd.concat(columns, axis=1)


def _index_of(table: Table, form: TargetForm, rows: Rows) -> pd.Index | None:
    if hasattr(rows.X, "iloc"):
        return rows.X.index  # rows are matched by position, so pandas must match them likewise
    if len(rows.positions) != len(rows.y):  # a factor has added rows
        return None
    return (table.X.index if form.index is None else form.index).take(rows.positions)


def ordered_classes(table: Table) -> list[Hashable] | None:
    """Return the classes from low to high, unused ones too, if the target is ordered."""
    dtype = table.form.categories[0] if table.form and table.y.ndim == 1 else None
    return dtype.categories.tolist() if dtype and dtype.ordered else None
