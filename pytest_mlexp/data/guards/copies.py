"""Rows that are exact copies of one another, where there are too many to be chance."""

from __future__ import annotations

from collections.abc import Hashable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.util import hash_array
from scipy import sparse, special

from pytest_mlexp.data.columns import column_at, encode, is_tabular, split_columns, spread
from pytest_mlexp.data.content import content_key
from pytest_mlexp.data.origin import Hashes, hash_sparse_rows

_EXCESS = 10  # times as many copies as chance would give
_COINCIDENCE = 1e-4
_DEVIATIONS = 4
_COMMON_SHARE = 0.1  # a row that would fill a fold is a common value, such as all zeros
_MAX_PARTS = 64
_MAX_WORDS = 8
_SAMPLED_ROWS = 2000
_MANY_ROWS = 20_000  # beyond which repeats may be put down to chance on the evidence of a sample


def find_copies(X: Any, y: NDArray[Any]) -> NDArray[np.intp] | None:
    """Return a code for each row that its copies share, or None if any copies may be chance.

    Independent draws of a few discrete features repeat, and so will future rows. A split that
    parts those is honest. Repeats far beyond that come from a join, an append or oversampling.
    """
    if isinstance(X, np.ndarray):
        X = X.reshape(len(y), -1)
    if _ruled_out_quickly(X, y):
        return None
    if not is_tabular(X) and all(isinstance(row, str) for row in X):
        # Word by word, since texts from a small vocabulary repeat by chance.
        X = pd.Series(list(X), dtype=object).str.split(" ", n=_MAX_WORDS, expand=True)
    parts = _hash_parts(X, y)
    codes = encode(reduce(np.add, parts))
    common = (np.bincount(codes) > _COMMON_SHARE * len(y))[codes]
    distinct = np.flatnonzero(is_original(codes) & ~common)
    n_rows = len(y) - int(common.sum())
    if n_rows == len(distinct) or len(distinct) < 2:
        return None
    stacked = _looks_stacked(np.bincount(codes)[codes[distinct]])
    if not stacked and not _exceed_chance([part[distinct] for part in parts], n_rows):
        return None
    return encode(np.where(common, -1 - np.arange(len(y)), codes)) if common.any() else codes


def is_original(codes: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Mark the first row that has each code. Codes are numbered in order of appearance."""
    return np.diff(np.maximum.accumulate(codes), prepend=-1) > 0


def _ruled_out_quickly(X: Any, y: NDArray[Any]) -> bool:
    """Settle the usual cases for a small part of what hashing every cell costs."""
    if sparse.issparse(X):
        # Rows with different sums differ. Empty ones repeat by chance.
        sums = X @ np.random.default_rng(0).random(X.shape[1])
        return not _count_repeats(sums[np.diff(X.indptr) > 0])
    if not is_tabular(X):
        return not _count_repeats(np.fromiter(map(hash, map(_hashable, X)), np.int64))
    if len(y) <= _SAMPLED_ROWS and not _count_repeats(_hash_cells(column_at(X, 0), 0)):
        return True
    features = [column_at(X, position) for position in spread(X.shape[1], _MAX_PARTS)]
    targets = list(y.reshape(len(y), -1).T)
    lenient = len(y) > _MANY_ROWS and len(features) == X.shape[1]
    return _hardly_repeat(features + targets, lenient)


def _hashable(row: Any) -> Hashable:
    if isinstance(row, str):
        return row
    if isinstance(row, np.ndarray) and row.dtype != object:
        return row.tobytes()
    return repr(row) if isinstance(row, dict | list | tuple) else content_key(row)


def _hardly_repeat(columns: list[Any], lenient: bool) -> bool:
    """Say whether no row repeats or, if `lenient`, hardly more than independent columns make.

    Only as many columns are read as should tell all rows apart.
    """
    n_rows = len(columns[0])
    some = spread(n_rows, _SAMPLED_ROWS)
    sample = np.array([_hash_cells(column[some], i) for i, column in enumerate(columns)])
    sample = sample[:, np.unique(sample.sum(axis=0), return_index=True)[1]]
    agreement = np.array(list(map(_count_pairs, sample))) / max(1, _pairs_of(sample.shape[1]))
    tolerated = _EXCESS * _pairs_of(n_rows) * agreement.prod() if lenient else 0
    if tolerated >= n_rows:
        return True
    rows, alike = np.zeros(n_rows, np.uint64), _pairs_of(n_rows)
    for position in agreement.argsort().tolist():
        rows += _hash_cells(columns[position], position)
        alike *= max(agreement[position], 1 / _pairs_of(len(some) + 1))
        if alike < 0.01:
            break
    return bool(_count_repeats(rows) <= tolerated)


def _hash_parts(X: Any, y: NDArray[Any]) -> list[Hashes]:
    """Hash each row's target and features, in parts that add up to a hash of the row.

    A part is a column or, in a wide table, the sum of several.
    """
    if sparse.issparse(X):
        width = min(X.shape[1], _MAX_PARTS)
        by_column = X.tocsc()
        features = [hash_sparse_rows(by_column[:, i::width].tocsr()) for i in range(width)]
        # Each part numbers its columns from 0, so equal hashes would mean different cells.
        features = [part * np.uint64(2 * i + 1) for i, part in enumerate(features)]
    else:
        columns = split_columns(X) if is_tabular(X) else [X]
        features = [np.zeros(len(y), np.uint64) for _ in columns[:_MAX_PARTS]]
        for position, column in enumerate(columns):
            features[position % _MAX_PARTS] += _hash_cells(column, position)
    targets = [_hash_cells(target, -1 - i) for i, target in enumerate(y.reshape(len(y), -1).T)]
    return features + targets


def _hash_cells(values: Any, position: int) -> Hashes:
    if isinstance(values, np.ndarray) and values.dtype.kind == "f":
        bits = values.astype(float).view(np.uint64)
    elif isinstance(values, np.ndarray) and values.dtype.kind in "biu":
        bits = values.astype(np.uint64)
    elif isinstance(values, pd.Categorical):
        bits = values.codes.astype(np.uint64)
    else:
        bits = encode(values).astype(np.uint64)
    # Each column has its own hash function, so that swapped cells make another row.
    bits ^= hash_array(np.array([position]))[0]
    return hash_array(bits)


def _looks_stacked(occurrences: NDArray[np.intp]) -> bool:
    """Say whether too many rows occur just k times, as when a table is appended to itself.

    In independent draws from any distribution, the numbers f of rows that occur k - 1, k and
    k + 1 times obey k f(k)² <= (k + 1) f(k - 1) f(k + 1) on average (Cauchy and Schwarz).
    """
    counts = np.bincount(occurrences, minlength=occurrences.max() + 2)
    # The root of a count has a standard deviation of one half.
    least = np.maximum(np.sqrt(counts) - _DEVIATIONS / 2, 0) ** 2
    most = (np.sqrt(counts) + _DEVIATIONS / 2) ** 2
    k = np.arange(2, len(counts) - 1)
    return bool((k * least[k] ** 2 > (k + 1) * most[k - 1] * most[k + 1]).any())


def _exceed_chance(parts: list[Hashes], n_rows: int) -> bool:
    copies, expected = n_rows - len(parts[0]), _expected_copies(parts, n_rows)
    # The incomplete gamma function is the upper tail of a Poisson count.
    return bool(copies >= _EXCESS * expected and special.gammainc(copies, expected) < _COINCIDENCE)


def _expected_copies(parts: list[Hashes], n_rows: int) -> float:
    """Estimate how many of `n_rows` independent draws would repeat, from the distinct rows.

    One estimate takes the columns for independent. Related columns repeat more often than that,
    so the other goes by the pairs of rows that differ in one column alone.
    """
    pairs = _pairs_of(len(parts[0]))
    rows = reduce(np.add, parts)
    some = spread(len(rows), _MANY_ROWS)
    agreement = np.array([_agreement(part[some]) for part in parts])
    near_misses = np.array([_count_pairs(rows - part) for part in parts])
    odds = agreement / np.maximum(1 - agreement, agreement)
    chance = max(agreement.prod(), (near_misses * odds).max() / pairs)
    return float(chance * _pairs_of(n_rows))


def _agreement(values: Hashes) -> float:
    """Estimate the chance that two rows have the same value. It is never zero."""
    return float((_count_pairs(values) + 1) / (_pairs_of(len(values)) + 1))


def _count_repeats(values: NDArray[Any]) -> int:
    ordered = np.sort(values)
    return int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _count_pairs(values: Hashes) -> float:
    """Count the pairs of equal values."""
    ordered = np.sort(values)
    later = ordered[1:][ordered[1:] == ordered[:-1]]  # all but the first of each value
    return float(np.sum(_pairs_of(np.unique(later, return_counts=True)[1] + 1)))


def _pairs_of(count: Any) -> Any:
    return count * (count - 1) / 2
