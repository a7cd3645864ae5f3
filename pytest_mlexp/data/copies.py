"""Rows that are exact copies of one another, where there are too many to be chance."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.util import hash_array
from scipy import sparse, special

from pytest_mlexp.data.columns import is_tabular, split_columns, spread, take_columns
from pytest_mlexp.data.encoding import encode
from pytest_mlexp.data.origin import Hashes, hash_sparse_rows
from pytest_mlexp.data.table import take_rows

_EXCESS = 10  # times as many copies as chance would give
_COINCIDENCE = 1e-4
_COMMON_SHARE = 0.1  # a row that would fill a fold is a common value, such as all zeros
_MAX_PARTS = 64
_SAMPLED_ROWS = 2000


def find_copies(X: Any, y: NDArray[Any]) -> NDArray[np.intp] | None:
    """Return a code for each row that its copies share, or None if any copies may be chance.

    Independent draws of a few discrete features repeat, and so will future rows. A split that
    parts those is honest. Repeats far beyond that come from a join, an append or oversampling.
    """
    if isinstance(X, np.ndarray):
        X = X.reshape(len(y), -1)
    if _has_a_distinct_column(X) or _repeats_by_chance(X, y):
        return None
    parts = _hash_parts(X, y)
    rows = sum(parts[1:], parts[0])
    if not _count_repeats(rows):
        return None
    codes = encode(rows)
    common = (np.bincount(codes) > _COMMON_SHARE * len(y))[codes]
    distinct = np.flatnonzero(~pd.Index(codes).duplicated() & ~common)
    n_rows = len(y) - np.count_nonzero(common)
    copies = n_rows - len(distinct)
    if not copies or len(distinct) < 2:
        return None
    expected = _expected_copies([part[distinct] for part in parts], n_rows)
    # The incomplete gamma function is the upper tail of a Poisson count.
    if copies < _EXCESS * expected or special.gammainc(copies, expected) > _COINCIDENCE:
        return None
    return encode(np.where(common, -1 - np.arange(len(y)), codes))


def _has_a_distinct_column(X: Any) -> bool:
    """Settle the usual case from one column of measurements."""
    if not is_tabular(X) or sparse.issparse(X):
        return False
    some = take_rows(X, spread(X.shape[0], _SAMPLED_ROWS))
    for position in spread(X.shape[1], _MAX_PARTS):
        [sample] = split_columns(take_columns(some, np.array([position])))
        if sample.dtype == np.float64 and not _count_repeats(sample):
            column = X.iloc[:, position] if isinstance(X, pd.DataFrame) else X[:, position]
            return not _count_repeats(np.asarray(column).view(np.uint64))
    return False


def _repeats_by_chance(X: Any, y: NDArray[Any]) -> bool:
    """Settle from a sample a large table with so few possible rows that most must repeat."""
    if len(y) <= _SAMPLED_ROWS:
        return False
    rows = np.random.default_rng(0).choice(len(y), _SAMPLED_ROWS, replace=False)
    parts = _hash_parts(take_rows(X, rows), y[rows])
    agreement = np.prod([_count_pairs(part) / _pairs_of(len(rows)) for part in parts])
    return len(parts) > 2 and bool(agreement * len(y) / 2 > 1 / _EXCESS)


def _hash_parts(X: Any, y: NDArray[Any]) -> list[Hashes]:
    """Hash each row's target and features, in parts that add up to a hash of the row.

    A part is a column or, in a wide table, the sum of several.
    """
    if sparse.issparse(X):
        width = min(X.shape[1], _MAX_PARTS)
        by_column = X.tocsc()
        features = [hash_sparse_rows(by_column[:, i::width].tocsr()) for i in range(width)]
    else:
        columns = split_columns(X) if is_tabular(X) else [X]
        features = [np.zeros(len(y), np.uint64) for _ in columns[:_MAX_PARTS]]
        for position, column in enumerate(columns):
            features[position % _MAX_PARTS] += _hash_cells(column, position)
    targets = [_hash_cells(target, -1 - i) for i, target in enumerate(y.reshape(len(y), -1).T)]
    salts = hash_array(np.arange(1, len(features) + 1)) | np.uint64(1)
    return [part * salt for part, salt in zip(features, salts, strict=True)] + targets


def _hash_cells(values: Any, position: int) -> Hashes:
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        bits = values.astype(float).view(np.uint64)
    elif isinstance(values, np.ndarray) and values.dtype.kind in "biu":
        bits = values.astype(np.uint64)
    else:
        bits = encode(values).astype(np.uint64)
    # Each column has its own hash function, so that swapped cells make another row.
    bits ^= hash_array(np.array([position]))[0]
    return hash_array(bits)


def _expected_copies(parts: list[Hashes], n_rows: int) -> float:
    """Estimate how many of `n_rows` independent draws would repeat, from the distinct rows.

    One estimate takes the columns for independent. Related columns repeat more often than that,
    so the other goes by the pairs of rows that differ in one column alone.
    """
    pairs = _pairs_of(len(parts[0]))
    rows = sum(parts[1:], parts[0])
    agreement = np.array([min(1, (_count_pairs(part) + 1) / pairs) for part in parts])
    near_misses = np.array([_count_pairs(rows - part) for part in parts])
    odds = agreement / np.maximum(1 - agreement, agreement)
    chance = max(agreement.prod(), (near_misses * odds).max() / pairs)
    return float(chance * _pairs_of(n_rows))


def _count_repeats(values: NDArray[Any]) -> int:
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _count_pairs(values: Hashes) -> float:
    """Count the pairs of equal values."""
    return float(np.sum(_pairs_of(np.unique(values, return_counts=True)[1])))


def _pairs_of(count: Any) -> Any:
    return count * (count - 1) / 2
