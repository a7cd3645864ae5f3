"""A table read as a classification or a regression problem."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pytest_mlexp.data.table import (
    Rows,
    Table,
    TaskKind,
    has_mutable_cells,
    take_rows,
    unshare_cells,
)
from pytest_mlexp.hashing import digest


@dataclass(frozen=True, kw_only=True, eq=False)
class _TableWithClasses(Table):
    classes: NDArray[Any]
    plain_key: str

    @property
    def values_key(self) -> str:
        return self.plain_key


def with_classes(table: Table, classes: tuple[Any, ...]) -> Table:
    """Return a table that has these classes, even those of which it has no row."""
    given = {**vars(table), "key": digest(table.key, repr(classes))}
    return _TableWithClasses(**given, classes=np.unique(classes), plain_key=table.values_key)


class Problem:
    """A table and its task, with what all folds need to know of the targets, found once."""

    def __init__(self, table: Table, task: TaskKind, meta: pd.DataFrame | None = None) -> None:
        self.table = table
        self.task = task
        self._meta = meta

    @cached_property
    def meta(self) -> pd.DataFrame:
        """The side columns, by the rows' positions. They never travel to a worker."""
        return pd.DataFrame(index=range(len(self.table.y))) if self._meta is None else self._meta

    @cached_property
    def y(self) -> NDArray[Any]:
        y = self.table.y
        # Every fit sorts the labels several times, and does so far faster on a string dtype.
        if y.dtype == object and all(type(label) is str for label in y.flat):
            return y.astype(str)
        return y

    @cached_property
    def classes(self) -> NDArray[Any] | None:
        """The sorted labels; None for regression and for several outputs."""
        if isinstance(self.table, _TableWithClasses):
            return self.table.classes
        return np.unique(self.y) if self.task == "classification" and self.y.ndim == 1 else None

    @cached_property
    def codes(self) -> NDArray[np.intp] | None:
        return None if self.classes is None else self.encode(self.y)

    @cached_property
    def group_codes(self) -> NDArray[np.intp] | None:
        groups = self.table.groups
        return None if groups is None else np.unique(groups, return_inverse=True)[1]

    @cached_property
    def positive(self) -> int | None:
        """The code of the positive class: the given one or, as in scikit-learn, the label 1."""
        if self.classes is None:
            return None
        labels = self.classes.tolist()
        if self.table.positive is not None:
            return labels.index(self.table.positive)
        return labels.index(1) if len(labels) == 2 and 1 in labels else None

    @cached_property
    def _has_mutable_cells(self) -> bool:
        return has_mutable_cells(self.table.X)

    def encode(self, labels: Any) -> NDArray[np.intp]:
        """Return the position of each label in `classes`."""
        assert self.classes is not None
        labels = np.asarray(labels)
        if self.classes.dtype.kind == "U":
            labels = labels.astype(str, copy=False)
        codes = self.classes.searchsorted(labels)
        strangers = self.classes.take(codes, mode="clip") != labels
        if np.count_nonzero(strangers):
            raise ValueError(
                f"{labels[strangers].tolist()[0]!r} is none of the dataset's classes. A classifier "
                "must predict the labels that it was fitted on."
            )
        return codes

    def rows(self, indices: NDArray[np.intp], *, features: bool = True) -> Rows:
        """Return a private copy of some rows."""
        table = self.table
        X = take_rows(table.X, indices) if features else None
        return Rows(
            X=unshare_cells(X) if features and self._has_mutable_cells else X,
            y=take_rows(self.y, indices),
            positions=indices,
            groups=None if table.groups is None else table.groups[indices],
            sample_weight=None if table.sample_weight is None else table.sample_weight[indices],
        )
