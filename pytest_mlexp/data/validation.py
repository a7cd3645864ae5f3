"""From what a user or a reader supplies to a checked Table."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pytest_mlexp.data.cache import CACHE
from pytest_mlexp.data.columns import count_rows
from pytest_mlexp.data.content import content_key
from pytest_mlexp.data.conversion import (
    check_features,
    check_meta,
    check_target,
    check_vector,
    check_weights,
    from_polars,
)
from pytest_mlexp.data.describe import preview
from pytest_mlexp.data.guards.giveaways import refuse_row_numbers, refuse_target_among_features
from pytest_mlexp.data.guards.indexes import refuse_mismatched_indexes
from pytest_mlexp.data.guards.leaks import Leak
from pytest_mlexp.data.origin import find_origin
from pytest_mlexp.data.table import MAX_CLASSES, Loaded, Table, TaskKind, with_target_form
from pytest_mlexp.errors import DataError

_BY_ROW = ("X", "y", "groups", "sample_weight", "meta")


@dataclass(frozen=True, kw_only=True, eq=False)
class Content:
    """A dataset as it was supplied, before any check."""

    X: Any
    y: Any
    groups: Any = None
    sample_weight: Any = None
    meta: Any = None
    positive: Any = None
    task: TaskKind | None = None
    whole: Any = None  # X before columns were taken out of it
    origin: str | None = None  # if it was derived from another dataset
    allow: frozenset[Leak] = frozenset()


def make_table(content: Content) -> Loaded:
    """Check and hash a dataset. X is shared with the content; the small arrays are copies."""
    given = {name: from_polars(getattr(content, name)) for name in _BY_ROW}
    content = replace(content, **given)
    X = check_features(content.X)
    n_rows = count_rows(X)
    y = check_target(content.y, n_rows)
    task = _find_task(content, y)
    positive = _check_positive(content.positive, y, task)
    groups = None if content.groups is None else check_vector("groups", content.groups, n_rows)
    weights = check_weights(content.sample_weight, n_rows)
    meta = check_meta(content.meta, n_rows)
    key = content_key((X, y, groups, weights, positive, task))
    if "index_mismatch" not in content.allow:
        columns = content.meta if isinstance(content.meta, Mapping) else {}
        refuse_mismatched_indexes(given | {f"meta[{n!r}]": v for n, v in columns.items()})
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
    return Loaded(with_target_form(table, content.y), meta)


def _refuse_giveaways(
    content: Content, key: str, X: Any, y: NDArray[Any], task: TaskKind | None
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


def _find_task(content: Content, y: NDArray[Any]) -> TaskKind | None:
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


def _check_task(task: TaskKind, y: NDArray[Any], fractional: bool) -> None:
    if task not in get_args(TaskKind):
        raise DataError(f"task must be 'classification' or 'regression', not {task!r}.")
    if task == "regression" and y.dtype == object:
        raise DataError(f"task='regression' needs numbers, but y holds {y.flat[0]!r}.")
    if task == "classification" and fractional:
        raise DataError(
            "task='classification' needs class labels, but y holds fractions. Turn them into "
            "strings or whole numbers."
        )


def _check_positive(positive: Any, y: NDArray[Any], task: TaskKind | None) -> Any:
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
