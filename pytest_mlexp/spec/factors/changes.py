"""The changes that the built-in factors make to arrays, sparse matrices and DataFrames."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse

from pytest_mlexp.data.columns import (
    as_floats,
    numeric_columns,
    take_columns,
)
from pytest_mlexp.data.describe import preview
from pytest_mlexp.data.table import MAX_CLASSES, Rows
from pytest_mlexp.errors import UsageError


def cannot_hold_nan(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biu"


def looks_like_classes(y: NDArray[Any]) -> bool:
    if y.ndim > 1 or (y.dtype.kind == "f" and (y != np.round(y)).any()):
        return False
    return y.dtype.kind not in "iuf" or len(pd.unique(y)) <= max(MAX_CLASSES, math.sqrt(len(y)))


def stratified_order(y: NDArray[Any], rng: Generator) -> NDArray[np.intp]:
    """Shuffle the rows so that every prefix is a stratified sample."""
    shuffled = rng.permutation(len(y))
    if not looks_like_classes(y):
        return shuffled
    codes = pd.factorize(y[shuffled])[0]
    sizes = np.bincount(codes)
    ranks = np.empty(len(y))
    ranks[np.argsort(codes, kind="stable")] = np.concatenate([np.arange(size) for size in sizes])
    # A class's rows are spaced evenly along the order, except that its first comes at once.
    places = np.where(ranks == 0, 0, (ranks + 0.5) / sizes[codes])
    return shuffled[np.argsort(places, kind="stable")]


def column_deviations(X: Any) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the numeric columns and their standard deviations, ignoring missing values."""
    columns = np.flatnonzero(numeric_columns(X))
    values = as_floats(take_columns(X, columns))
    known = np.isfinite(values)
    counts = np.maximum(known.sum(axis=0), 1)
    centred = values - values.sum(axis=0, where=known) / counts
    return columns, np.sqrt((centred**2).sum(axis=0, where=known) / counts)


def add_to_columns(X: Any, columns: NDArray[np.intp], amounts: NDArray[np.float64]) -> Any:
    """Return X with amounts added to some columns. Integers become floats."""
    values = as_floats(take_columns(X, columns)) + amounts
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)
        for column, changed in zip(columns, values.T, strict=True):
            X.isetitem(column, changed)
    else:
        X = X.astype(X.dtype if X.dtype.kind in "fO" else float)
        X[:, columns] = values
    return X


def append_columns(rows: Rows, extra: Any, prefix: str) -> Rows:
    X, count = rows.X, extra.shape[1]
    if not count:
        return rows
    if sparse.issparse(X):
        return replace(rows, X=sparse.hstack([X, type(X)(extra)], format="csr"))
    if not isinstance(X, pd.DataFrame):
        # NumPy would turn numbers that join an array of strings into strings.
        dtype = {"f": X.dtype, "U": object, "S": object}.get(X.dtype.kind)
        return replace(rows, X=np.hstack([X, extra], dtype=dtype))
    # scikit-learn refuses a frame whose names are partly strings.
    numbered = X.columns.dtype.kind in "iu"
    names = [X.columns.max() + 1 + i if numbered else f"{prefix}_{i}" for i in range(count)]
    if taken := [name for name in names if name in X.columns]:
        raise UsageError(f"Cannot add {prefix} features: rename the columns {preview(taken)}.")
    extra = pd.DataFrame(extra).set_axis(names, axis=1).set_axis(X.index)
    return replace(rows, X=pd.concat([X, extra], axis=1))
