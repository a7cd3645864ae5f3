"""Cells of any type as numbers that are equal where the cells are."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pytest_mlexp.data.columns import as_floats, numeric_columns, split_columns
from pytest_mlexp.data.content import content_key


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
