"""A dataset's content, loaded and checked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Task = Literal["classification", "regression"]

MAX_CLASSES = 20  # integers with more distinct values than this may be a quantity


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
    task: Task | None  # None where whole numbers could be either; the algorithm then decides


@dataclass(frozen=True, kw_only=True)
class Rows:
    """The training or test part of a fold."""

    X: Any
    y: NDArray[Any]
    positions: NDArray[np.intp]  # in the dataset
    groups: NDArray[Any] | None = None
    sample_weight: NDArray[np.float64] | None = None

    def without_features(self) -> Rows:
        return Rows(
            X=None,
            y=self.y,
            positions=self.positions,
            groups=self.groups,
            sample_weight=self.sample_weight,
        )

    def take(self, indices: NDArray[np.intp]) -> Rows:
        """Return a copy of the rows at these indices."""
        return Rows(
            X=take_rows(self.X, indices),
            y=self.y[indices],
            positions=self.positions[indices],
            groups=None if self.groups is None else self.groups[indices],
            sample_weight=None if self.sample_weight is None else self.sample_weight[indices],
        )


def take_rows(X: Any, indices: NDArray[np.intp]) -> Any:
    """Return a copy of some rows, which a learner is free to overwrite."""
    if isinstance(X, list):
        return [X[index] for index in indices]
    if type(X) is np.ndarray and X.flags.c_contiguous:
        return X.take(indices, axis=0)  # quicker than indexing, and with the same memory order
    return X.take(indices) if hasattr(X, "iloc") else X[indices]
