"""A column-by-column view of any form of X."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pytest_mlexp.data.content import content_key

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")


def count_rows(X: Any) -> int:
    return len(X) if isinstance(X, list) else int(X.shape[0])


def is_tabular(X: Any) -> bool:
    """Say whether X has rows and columns, unlike a list of texts or a stack of images."""
    return getattr(X, "ndim", None) == 2


def numeric_columns(X: Any) -> NDArray[np.bool_]:
    """Mark the columns of a tabular X that hold quantities. Booleans and categories do not."""
    if isinstance(X, pd.DataFrame):
        return np.array([dtype.kind in "iuf" for dtype in X.dtypes], dtype=bool)
    if X.dtype == object:
        return np.array([pd.api.types.infer_dtype(column) in _NUMBERS for column in X.T])
    return np.full(X.shape[1], X.dtype.kind in "iuf")


def take_columns(X: Any, indices: NDArray[np.intp]) -> Any:
    return X.take(indices, axis=1) if isinstance(X, pd.DataFrame) else X[:, indices]


def split_columns(X: Any) -> list[Any]:
    """Return the columns of a tabular X, each as a NumPy or pandas array."""
    if isinstance(X, pd.DataFrame):
        return [_values(column) for _, column in X.items()]
    return list((X.toarray() if sparse.issparse(X) else X).T)


def column_at(X: Any, position: int) -> Any:
    """Return a column of an array or DataFrame, without a copy."""
    return _values(X.iloc[:, position]) if isinstance(X, pd.DataFrame) else X[:, position]


def _values(column: pd.Series) -> Any:
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def as_floats(values: Any) -> NDArray[np.float64]:
    """Return numeric data as a float array, with NaN for pandas' missing values."""
    if hasattr(values, "to_numpy"):
        return values.to_numpy(dtype=float, na_value=np.nan)
    if values.dtype == object:
        values = np.where(pd.isna(values), np.nan, values)
    return np.asarray(values, dtype=float)


def spread(total: int, limit: int) -> NDArray[np.intp]:
    """Return at most `limit` evenly spaced indices below `total`."""
    count = min(total, limit)
    return np.arange(count) * total // max(count, 1)


def as_numbers(X: Any) -> NDArray[np.float64]:
    """Return a tabular X with its quantities as they are, and codes for everything else."""
    if sparse.issparse(X):
        X = X.toarray()
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        return X.astype(float, copy=False)
    numeric = numeric_columns(X)
    if numeric.all():
        return as_floats(X)
    columns = zip(split_columns(X), numeric, strict=True)
    return np.array([as_floats(c) if number else encode(c) for c, number in columns], float).T


def encode(values: Any) -> NDArray[np.intp]:
    """Number the distinct values from 0, in order of appearance. All gaps are one value."""
    if isinstance(values, list):
        values = np.fromiter(values, dtype=object, count=len(values))
    try:
        return np.asarray(pd.factorize(values, use_na_sentinel=False)[0])
    except (TypeError, NotImplementedError):  # arrays, lists and dicts cannot be hashed
        return encode([content_key(value) for value in values])
