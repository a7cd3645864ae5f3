"""From the forms in which features, targets, groups and weights are given to checked arrays."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pytest_mlexp.data.columns import count_rows
from pytest_mlexp.data.describe import preview
from pytest_mlexp.errors import DataError

_NUMBER_TYPES = {
    "boolean": bool,
    "integer": np.int64,
    "floating": float,
    "mixed-integer-float": float,
    "decimal": float,
}


def require_unique_columns(names: Iterable[Any]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"Duplicate column names: {preview(repeated)}. Give each its own name.")


def from_polars(value: Any) -> Any:
    polars = sys.modules.get("polars")
    if polars is None or not isinstance(value, polars.DataFrame | polars.Series):
        return value
    try:
        return value.to_pandas()
    except ImportError:
        raise DataError("polars data needs pyarrow. Run `pip install pyarrow`.") from None


def check_features(X: Any) -> Any:
    if isinstance(X, list | tuple):
        X = _from_sequence(X)
    elif sparse.issparse(X):
        X = X.tocsr()
    elif isinstance(X, np.ma.MaskedArray):
        raise DataError("X is a masked array, whose mask learners ignore. Pass X.filled(np.nan).")
    elif isinstance(X, np.ndarray) and X.ndim:
        X = np.asarray(X)
    elif isinstance(X, pd.DataFrame):
        if not X.columns.is_unique:
            require_unique_columns(X.columns)
    elif not isinstance(X, pd.Series):
        raise DataError(
            f"X is a {type(X).__name__}. Pass a NumPy array, a pandas or polars DataFrame "
            "or Series, a sparse matrix or a list, or use Dataset.from_file for a path."
        )
    if not count_rows(X):
        raise DataError("There are no rows.")
    if 0 in getattr(X, "shape", ()):
        raise DataError("There are no feature columns besides the target.")
    return X


def _from_sequence(rows: Any) -> Any:
    """Make an array of a table of numbers, and leave texts, dicts and ragged rows as a list."""
    if all(isinstance(row, list | tuple | np.ndarray) and len(row) == len(rows[0]) for row in rows):
        try:
            array = np.asarray(rows)
        except ValueError:  # ragged at a deeper level
            return list(rows)
        if array.dtype.kind in "biuf":
            return array
    return list(rows)


def check_target(y: Any, n_rows: int) -> NDArray[Any]:
    array = _check_array("y", y.toarray() if sparse.issparse(y) else y, n_rows)
    if array.ndim > 2 or not array.size:
        raise DataError(f"y has shape {array.shape}. Pass one target, or a column for each.")
    if array.dtype.kind not in "biufO":
        raise DataError(f"y has type {array.dtype}. Convert it to numbers or class names.")
    if array.dtype.kind == "f" and np.isinf(array).any():
        raise DataError("y has infinite values. Remove those rows.")
    return array[:, 0] if array.shape[1:] == (1,) else array


def check_vector(name: str, values: Any, n_rows: int) -> NDArray[Any]:
    array = _check_array(name, values, n_rows)
    if array.ndim != 1:
        raise DataError(f"{name} has shape {array.shape}. Pass one value for each row.")
    return array


def _check_array(name: str, values: Any, n_rows: int) -> NDArray[Any]:
    """Return a copy with a value for each row: all numbers, or all strings as objects."""
    # Left to itself, NumPy would turn [1, "a"] into strings.
    array = np.array(values, dtype=object if isinstance(values, list | tuple) else None)
    if not array.ndim:
        raise DataError(
            f"{name} must hold a value for each row, but it is {values!r:.60}. For a column of a "
            "DataFrame, pass the column itself, not its name."
        )
    if len(array) != n_rows:
        raise DataError(f"X has {n_rows} rows but {name} has {len(array)}. They must be equal.")
    if array.dtype.kind in "SUT":
        array = np.array(array.astype(str) if array.dtype.kind == "S" else array, dtype=object)
    if (missing := pd.isna(array)).any():
        rows = np.unique(np.nonzero(missing)[0])
        option = " (for a file, pass drop_missing_target=True)" if name == "y" else ""
        raise DataError(
            f"{name} is missing in {len(rows)} of {n_rows} rows (counting from 0: "
            f"{preview(rows.tolist(), 5)}). Remove those rows{option} or fill them in. If a CSV "
            "file has a label such as NA, pass missing= without it."
        )
    if array.dtype != object:
        return array
    kind = pd.api.types.infer_dtype(array.ravel())
    if kind in _NUMBER_TYPES:
        return _as_number_type(name, array, _NUMBER_TYPES[kind])
    types = sorted({type(value).__name__ for value in array.flat})
    if kind != "string" and (name != "groups" or len(types) > 1):
        raise DataError(
            f"{name} holds values of type {' and '.join(types)}. Make them all numbers or all "
            "strings."
        )
    return array


def _as_number_type(name: str, array: NDArray[Any], number_type: type) -> NDArray[Any]:
    try:
        return array.astype(number_type)
    except OverflowError:
        if name == "groups":  # hashes, which floats would merge
            return array
        raise DataError(
            f"{name} holds integers beyond 63 bits. Make them strings if they are labels, or "
            "floats if they are quantities."
        ) from None


def check_meta(meta: Any, n_rows: int) -> pd.DataFrame | None:
    """Return a copy of the side columns, with the rows' positions as its index."""
    if meta is None:
        return None
    if isinstance(meta, pd.Series) and meta.name is not None:
        meta = meta.to_frame()
    if not isinstance(meta, pd.DataFrame | Mapping):
        raise DataError(
            f"meta is a {type(meta).__name__}. Pass the columns themselves, with their names: "
            'meta=frame[["region"]] or meta={"region": values}.'
        )
    require_unique_columns(meta.keys())
    columns = {}
    for name, values in meta.items():
        if np.ndim(values) != 1 or len(values) != n_rows:
            raise DataError(
                f"X has {n_rows} rows but the side column {name!r} has shape {np.shape(values)}. "
                "Pass one value for each row."
            )
        columns[name] = pd.Series(from_polars(values), copy=True).reset_index(drop=True)
    return pd.DataFrame(columns, index=pd.RangeIndex(n_rows))


def check_weights(values: Any, n_rows: int) -> NDArray[np.float64] | None:
    if values is None:
        return None
    weights = check_vector("sample_weight", values, n_rows)
    if weights.dtype.kind not in "biuf":
        raise DataError(f"sample_weight must hold numbers, not values such as {weights[0]!r}.")
    if not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
        raise DataError(
            "sample_weight must be finite, never negative and not all zero, but it runs from "
            f"{weights.min()} to {weights.max()}."
        )
    return weights.astype(float)
