"""From what a user or a reader supplies to a checked Table."""

from __future__ import annotations

import itertools
import sys
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pytest_mlexp.data.cache import CACHE
from pytest_mlexp.data.columns import count_rows
from pytest_mlexp.data.content import content_key
from pytest_mlexp.data.guards.giveaways import refuse_row_numbers, refuse_target_among_features
from pytest_mlexp.data.guards.leaks import Leak, way_out
from pytest_mlexp.data.origin import find_origin
from pytest_mlexp.data.table import MAX_CLASSES, Table, Task
from pytest_mlexp.data.targets import with_target_form
from pytest_mlexp.errors import DataError

_BY_ROW = ("X", "y", "groups", "sample_weight")
_NUMBER_TYPES = {
    "boolean": bool,
    "integer": np.int64,
    "floating": float,
    "mixed-integer-float": float,
    "decimal": float,
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Content:
    """A dataset as it was supplied, before any check."""

    X: Any
    y: Any
    groups: Any = None
    sample_weight: Any = None
    positive: Any = None
    task: Task | None = None
    whole: Any = None  # X before columns were taken out of it
    origin: str | None = None  # if it was derived from another dataset
    allow: frozenset[Leak] = frozenset()


def make_table(content: Content) -> Table:
    """Check and hash a dataset. X is shared with the content; the small arrays are copies."""
    given = {name: _from_polars(getattr(content, name)) for name in _BY_ROW}
    content = replace(content, **given)
    X = _check_features(content.X)
    n_rows = count_rows(X)
    y = _check_target(content.y, n_rows)
    task = _find_task(content, y)
    positive = _check_positive(content.positive, y, task)
    groups = None if content.groups is None else _check_vector("groups", content.groups, n_rows)
    weights = _check_weights(content.sample_weight, n_rows)
    key = content_key((X, y, groups, weights, positive, task))
    if "index_mismatch" not in content.allow:
        _refuse_mismatched_indexes(given)
    if not content.origin:  # else its original was checked
        _refuse_giveaways(content, key, X, y, task)
    if content.origin:
        origin = content.origin
    elif content.whole is not None:
        origin = find_origin(content.whole, y)
    else:
        origin = CACHE.remember(("origin", key), lambda: find_origin(X, y))
    table = Table(
        key=key,
        origin=origin,
        X=X,
        y=y,
        groups=groups,
        sample_weight=weights,
        positive=positive,
        task=task,
    )
    return with_target_form(table, content.y)


def require_unique_columns(names: Iterable[Any]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"Duplicate column names: {preview(repeated)}. Give each its own name.")


def preview(values: Iterable[Any], limit: int = 12) -> str:
    """List some values for a message."""
    shown = [repr(value) for value in values]
    return ", ".join(shown[:limit]) + (f", ... ({len(shown)} in all)" if shown[limit:] else "")


def _from_polars(value: Any) -> Any:
    polars = sys.modules.get("polars")
    if polars is None or not isinstance(value, polars.DataFrame | polars.Series):
        return value
    try:
        return value.to_pandas()
    except ImportError:
        raise DataError("polars data needs pyarrow. Run `pip install pyarrow`.") from None


def _check_features(X: Any) -> Any:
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


def _check_target(y: Any, n_rows: int) -> NDArray[Any]:
    array = _check_array("y", y.toarray() if sparse.issparse(y) else y, n_rows)
    if array.ndim > 2 or not array.size:
        raise DataError(f"y has shape {array.shape}. Pass one target, or a column for each.")
    if array.dtype.kind not in "biufO":
        raise DataError(f"y has type {array.dtype}. Convert it to numbers or class names.")
    if array.dtype.kind == "f" and np.isinf(array).any():
        raise DataError("y has infinite values. Remove those rows.")
    return array[:, 0] if array.shape[1:] == (1,) else array


def _refuse_giveaways(
    content: Content, key: str, X: Any, y: NDArray[Any], task: Task | None
) -> None:
    if "target_in_features" not in content.allow:
        names = _target_names(content.y)
        CACHE.remember(
            ("target", key, names), lambda: refuse_target_among_features(X, y, task, names)
        )
    if "row_number" not in content.allow:
        CACHE.remember(("row number", key), lambda: refuse_row_numbers(X, y, task))


def _target_names(y: Any) -> tuple[Hashable, ...]:
    if isinstance(y, pd.DataFrame):
        return tuple(y.columns)
    return (y.name,) if isinstance(y, pd.Series) else ()


def _refuse_mismatched_indexes(given: dict[str, Any]) -> None:
    """Rows are matched by position, which is wrong where their labels say otherwise."""
    indexes = [(n, v.index) for n, v in given.items() if isinstance(v, pd.DataFrame | pd.Series)]
    for (first, index), (second, other) in itertools.combinations(indexes, 2):
        if _disagree(index, other):
            raise DataError(
                f"The index of {second} disagrees with that of {first}, and rows are matched by "
                f"position. Pass {second}.loc[{first}.index] to match them by label, or "
                f"{second}.to_numpy() if the positions are right. {way_out('index_mismatch')}"
            )


def _disagree(index: pd.Index, other: pd.Index) -> bool:
    if index.nlevels != other.nlevels or index.equals(other):
        return False
    shared = index.isin(other)
    positions = pd.RangeIndex(len(index))
    if index.equals(positions) or other.equals(positions):
        # A Series made from an array has no labels of its own, unless the other has just these.
        return bool(shared.all() and other.isin(index).all())
    return bool(shared.any())


def _check_vector(name: str, values: Any, n_rows: int) -> NDArray[Any]:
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


def _check_weights(values: Any, n_rows: int) -> NDArray[np.float64] | None:
    if values is None:
        return None
    weights = _check_vector("sample_weight", values, n_rows)
    if weights.dtype.kind not in "biuf":
        raise DataError(f"sample_weight must hold numbers, not values such as {weights[0]!r}.")
    if not np.isfinite(weights).all() or weights.min() < 0 or not weights.any():
        raise DataError(
            "sample_weight must be finite, never negative and not all zero, but it runs from "
            f"{weights.min()} to {weights.max()}."
        )
    return weights.astype(float)


def _find_task(content: Content, y: NDArray[Any]) -> Task | None:
    fractional = y.dtype.kind == "f" and bool((y != np.round(y)).any())
    if content.origin:
        return content.task  # a few rows of a quantity must not pass for classes
    if content.task is not None:
        _check_task(content.task, y, fractional)
        return content.task
    if fractional:
        return "regression"
    categorical = isinstance(getattr(content.y, "dtype", None), pd.CategoricalDtype)
    if categorical or y.dtype.kind in "bO" or content.positive is not None:
        return "classification"
    if y.dtype.kind in "iu":
        narrow = int(y.max()) - int(y.min()) < MAX_CLASSES  # which spares counting them
        return "classification" if narrow or len(pd.unique(y.ravel())) <= MAX_CLASSES else None
    return None


def _check_task(task: Task, y: NDArray[Any], fractional: bool) -> None:
    if task not in get_args(Task):
        raise DataError(f"task must be 'classification' or 'regression', not {task!r}.")
    if task == "regression" and y.dtype == object:
        raise DataError(f"task='regression' needs numbers, but y holds {y.flat[0]!r}.")
    if task == "classification" and fractional:
        raise DataError(
            "task='classification' needs class labels, but y holds fractions. Turn them into "
            "strings or whole numbers."
        )


def _check_positive(positive: Any, y: NDArray[Any], task: Task | None) -> Any:
    """Return the positive class as the builtin value that y holds."""
    if positive is None:
        return None
    if task == "regression":
        raise DataError(f"positive={positive!r} names a class, but this is a regression problem.")
    classes = sorted(pd.unique(y.ravel()).tolist())
    if not np.isscalar(positive) or positive not in classes:
        raise DataError(f"positive={positive!r} is none of the classes: {preview(classes)}.")
    label = classes[classes.index(positive)]
    return str(label) if isinstance(label, str) else label
