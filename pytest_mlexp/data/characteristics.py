"""Cheap descriptions of a dataset, by which stored results can be mined."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pytest_mlexp.data.columns import (
    as_floats,
    is_tabular,
    numeric_columns,
    split_columns,
    spread,
    take_columns,
)
from pytest_mlexp.data.landmarks import FloatMatrix, landmarks
from pytest_mlexp.data.table import Table, take_rows
from pytest_mlexp.records import CHARACTERISTICS

_MAX_ROWS = 300
_MAX_COLUMNS = 64
_MAX_LEVELS = 6  # of a nominal feature, the most frequent
_MAX_CLASSES = 32
_MAX_CELLS = 250_000  # among which missing values are counted


def characteristics(table: Table, task: str) -> dict[str, float | None]:
    """Return a float for each of CHARACTERISTICS, or None where it has no meaning for this data.

    Counts are exact. Correlations and landmarks come from a fixed sample of rows and columns.
    """
    found: dict[str, Any] = {"n_rows": len(table.y)}
    y = table.y if table.y.ndim == 1 else None
    classify = task == "classification"
    if y is not None and classify:
        y = pd.factorize(y)[0]
        found |= _class_balance(y)
    X = table.X
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        X = X.reshape(len(X), -1)
    if is_tabular(X):
        with np.errstate(all="ignore"):
            found |= _describe_features(X, y if classify or table.y.dtype != object else None, task)
    values = {name: float(found.get(name, math.nan)) for name in CHARACTERISTICS}
    return {name: value if math.isfinite(value) else None for name, value in values.items()}


def _class_balance(codes: NDArray[np.intp]) -> dict[str, float]:
    shares = np.bincount(codes) / len(codes)
    return {
        "n_classes": len(shares),
        "minority_share": shares.min(),
        "class_entropy": (shares * np.log2(1 / shares)).sum(),
    }


def _describe_features(X: Any, y: NDArray[Any] | None, task: str) -> dict[str, float]:
    n_rows, n_features = X.shape
    rows = _sampled_rows(n_rows)
    sample = take_rows(X, rows)
    numeric = numeric_columns(sample)
    dtypes = X.dtypes if isinstance(X, pd.DataFrame) else [X.dtype]
    nominal = ~numeric & np.array([dtype.kind in "bOSUT" for dtype in dtypes])
    found = {
        "n_features": n_features,
        "n_numeric": numeric.sum(),
        "n_nominal": nominal.sum(),
        "missing_share": _missing_share(X if n_rows * n_features <= _MAX_CELLS else sample),
    }
    usable = np.flatnonzero(numeric | nominal)
    chosen = usable[spread(len(usable), _MAX_COLUMNS)]
    if len(chosen) < n_features:
        sample = take_columns(sample, chosen)
    if isinstance(sample, np.ndarray) and sample.dtype.kind in "iuf":
        numbers, indicators = _standardise(sample.astype(float)), np.zeros((len(rows), 0))
    else:
        numbers, indicators = _encode(split_columns(sample), numeric[chosen], len(rows))
    if (count := numbers.shape[1]) > 1:
        off_diagonal = np.abs(numbers.T @ numbers).sum() / len(rows) - count
        found["mean_correlation"] = min(max(off_diagonal / (count * (count - 1)), 0.0), 1.0)
    if y is not None and numbers.size + indicators.size:
        found |= _relate_to_target(numbers, indicators, y[rows], task == "classification")
    return found


@lru_cache(maxsize=256)
def _sampled_rows(n_rows: int) -> NDArray[np.intp]:
    return np.random.default_rng(0).choice(n_rows, min(n_rows, _MAX_ROWS), replace=False)


def _missing_share(X: Any) -> float:
    missing = pd.isna(X.data if sparse.issparse(X) else X)
    return np.count_nonzero(missing) / math.prod(X.shape)


def _encode(
    columns: list[Any], numeric: NDArray[np.bool_], n_rows: int
) -> tuple[FloatMatrix, FloatMatrix]:
    """Return the numeric features standardised, and the nominal ones as 0/1 columns."""
    numbers, indicators = [np.zeros(n_rows)], [np.zeros((n_rows, 0))]
    for column, is_numeric in zip(columns, numeric, strict=True):
        if is_numeric:
            numbers.append(as_floats(column))
        elif isinstance(column, pd.Categorical):
            indicators.append(_indicators(column.codes, _MAX_LEVELS))
        elif pd.api.types.infer_dtype(column) in ("string", "boolean"):
            indicators.append(_indicators(pd.factorize(column)[0], _MAX_LEVELS))
    return _standardise(np.column_stack(numbers)), np.hstack(indicators)


def _indicators(codes: NDArray[Any], limit: int) -> FloatMatrix:
    codes = codes.astype(np.intp) + 1  # so that "missing" is a level too
    counts = np.bincount(codes)
    frequent = np.argsort(-counts, kind="stable")[: min(limit, np.count_nonzero(counts))]
    return (codes[:, None] == frequent).astype(float)


def _standardise(matrix: FloatMatrix) -> FloatMatrix:
    """Centre and scale the columns, put gaps at the mean, and drop columns that do not vary."""
    # Measured from its minimum, a constant column is exactly zero, with no rounding error.
    if (known := np.isfinite(matrix)).all():
        centred = matrix - matrix.min(axis=0)
        centred -= centred.mean(axis=0)
    else:
        matrix = np.where(known, matrix - np.where(known, matrix, np.inf).min(axis=0), 0)
        centred = np.where(known, matrix - matrix.sum(axis=0) / known.sum(axis=0), 0)
    scale = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(centred))
    varies = np.isfinite(scale) & (scale > 0)
    return centred / scale if varies.all() else centred[:, varies] / scale[varies]


def _relate_to_target(
    numbers: FloatMatrix, indicators: FloatMatrix, y: NDArray[Any], classify: bool
) -> dict[str, float]:
    targets = _indicators(y, _MAX_CLASSES) if classify else _standardise(as_floats(y)[:, None])
    features = standard = numbers
    if indicators.size:
        features = np.hstack([numbers, indicators])
        standard = np.hstack([numbers, _standardise(indicators)])
    correlations = standard.T @ _standardise(targets) / len(y)
    if not correlations.size:
        return {}
    strongest = min(np.abs(correlations).max(), 1.0)
    return {"target_correlation": strongest, **landmarks(features, targets, classify=classify)}
