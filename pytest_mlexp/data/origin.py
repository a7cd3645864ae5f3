"""A key that copies and simple variants of a dataset share."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.util import hash_array
from scipy import sparse

from pytest_mlexp.data.columns import (
    as_floats,
    is_tabular,
    numeric_columns,
    split_columns,
    spread,
    take_columns,
)
from pytest_mlexp.data.content import content_key
from pytest_mlexp.hashing import digest

Hashes = NDArray[np.uint64]

# A larger table is told by some of its columns. A mistake then joins two datasets, which
# weakens a claim; it never passes a false one.
_MAX_CELLS = 100_000
_MIN_COLUMNS = 4
_MAX_COLUMNS = 256


def find_origin(X: Any, y: NDArray[Any]) -> str:
    """Return a key of the set of rows, each feature reduced to its ranks.

    It ignores the order of rows, the names and container of the columns, and any increasing
    transformation of a feature. Independent draws differ even if their targets are equal.
    """
    rows = _combine([_hash_features(X, len(y)), *map(_hash_target, y.reshape(len(y), -1).T)])
    return digest("origin", len(y), int(rows.sum()))


def _combine(columns: Any) -> Hashes:
    return hash_array(_weights(len(columns)) @ np.asarray(columns))


@cache
def _weights(count: int) -> Hashes:
    return hash_array(np.arange(1, count + 1)) | np.uint64(1)


def _hash_target(y: NDArray[Any]) -> Hashes:
    if y.dtype.kind == "f" and (y != np.round(y)).any():
        return hash_array(y.astype(float))
    return pd.factorize(y, sort=True)[0].astype(np.uint64)


def _hash_features(X: Any, n_rows: int) -> Hashes:
    if isinstance(X, np.ndarray):
        X = X.reshape(n_rows, -1)
    if not is_tabular(X):
        return _hash_objects(X)
    limit = min(max(_MIN_COLUMNS, _MAX_CELLS // n_rows), _MAX_COLUMNS)
    if X.shape[1] > limit:
        if sparse.issparse(X):
            return hash_sparse_rows(X)
        X = take_columns(X, spread(X.shape[1], limit))
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X.shape[1] > 1:
        return _combine(_ranks(X.T.astype(float, order="C")))
    # The ranks of a lone feature are the same in every draw.
    hash_numbers = _ranks if X.shape[1] > 1 else hash_array
    return _combine(
        [
            hash_numbers(as_floats(column)) if numeric else _hash_objects(column)
            for column, numeric in zip(split_columns(X), numeric_columns(X), strict=True)
        ]
    )


def _ranks(values: NDArray[np.float64]) -> Hashes:
    """Rank along the last axis. Equal values share a rank, and so do missing ones."""
    order = values.argsort()
    if values.ndim > 1:  # as positions in the flat array, which are quicker to follow
        order += np.arange(len(values))[:, None] * values.shape[1]
    ordered = values.take(order)
    rises = np.zeros(values.shape, dtype=np.uint64)
    rises[..., 1:] = (ordered[..., 1:] != ordered[..., :-1]) & ~np.isnan(ordered[..., :-1])
    ranks = np.empty_like(rises)
    ranks.ravel()[order] = rises.cumsum(axis=-1)
    return ranks


def _hash_objects(values: Any) -> Hashes:
    if not isinstance(values, list) and values.dtype.kind in "mM":
        return hash_array(pd.Index(values).array.view("i8"))
    objects = pd.Series(values, dtype=object)
    try:
        codes, distinct = pd.factorize(objects.to_numpy())
    except TypeError:  # lists and dicts cannot be hashed
        codes, distinct = np.arange(len(objects)), objects
    keys = [item if isinstance(item, str) else content_key(item) for item in distinct]
    # Missing values have the code -1, which picks the last key.
    return hash_array(np.array([*keys, "missing value"], dtype=object), categorize=False)[codes]


def hash_sparse_rows(X: Any) -> Hashes:
    cells = _combine([X.indices.astype(np.uint64), hash_array(X.data.astype(float))])
    totals = np.concatenate([np.zeros(1, np.uint64), cells.cumsum()])
    return np.diff(totals[X.indptr])
