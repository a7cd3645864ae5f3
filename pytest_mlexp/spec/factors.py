"""Factors: conditions that an experiment is crossed with, each a column in the results."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pytest_mlexp.data.columns import (
    as_floats,
    count_rows,
    is_tabular,
    numeric_columns,
    take_columns,
)
from pytest_mlexp.data.describe import describe
from pytest_mlexp.data.table import MAX_CLASSES, Rows, Table
from pytest_mlexp.data.validation import preview
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import POINT, Level

Generator = np.random.Generator

RESERVED_COLUMNS = ("algorithm", "dataset", "repeat", "fold", "metric", "value", POINT)


def to_level(value: Any) -> Level:
    """Return a builtin that stands for a level or parameter value, equal in every process."""
    value = as_builtin(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    return describe(value)


class Factor:
    """A condition with several levels. Every algorithm meets the same data at each level.

    A subclass overrides `change_training`; or `apply`, to change the test part or the choice of
    rows; or `configure`, to change the algorithm. Draw random numbers from `rng` alone. It starts
    in the same state at every level, so that levels can nest. Levels given as a mapping appear
    in the results under its keys.

    Examples
    --------
    >>> class Rounding(Factor):
    ...     def change_training(self, X, y, level, rng):
    ...         return X.round(level), y
    >>> Rounding([0, 1, 2]).name
    'rounding'
    """

    name: str  # the column in the results; by default the class's name in snake case
    order: ClassVar[int] = 50  # factors are applied from low to high

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not hasattr(cls, "name"):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()

    def __init__(self, levels: Iterable[Any]) -> None:
        kind = type(self).__name__
        if isinstance(levels, str | set | frozenset) or not isinstance(levels, Iterable):
            raise UsageError(f"{kind} takes a list of levels, not {levels!r}.")
        self.labels, self.levels = label_levels(levels)
        labels = list(self.labels)
        if not labels or len(set(labels)) < len(labels):
            raise UsageError(f"{kind} needs one or more distinct levels, but got {labels}.")
        for level in self.levels:
            self.check_level(level)

    def check_level(self, level: Any) -> None:
        """Raise UsageError if the level makes no sense."""

    def check(self, table: Table, smallest_train: int) -> None:
        """Raise UsageError, before any fit, if the factor cannot be applied to this dataset."""

    def configure(self, estimator: Any, level: Any) -> Any:
        """Return the estimator for this level. The one given is a private copy."""
        return estimator

    def apply(self, train: Rows, test: Rows, level: Any, rng: Generator) -> tuple[Rows, Rows]:
        """Return a fold's training and test parts at this level. Those given are private copies."""
        changed = self.change_training(train.X, train.y, level, rng)
        if not isinstance(changed, tuple) or len(changed) != 2:
            raise UsageError(f"{type(self).__name__}.change_training must return X, y.")
        X, y = changed
        if not count_rows(X) == len(y) == len(train.y):
            raise UsageError(
                f"{type(self).__name__}.change_training changed the number of rows. To choose "
                "rows, override apply and return train.take(indices), test: that keeps weights "
                "and groups with their rows."
            )
        return replace(train, X=X, y=np.asarray(y)), test

    def change_training(self, X: Any, y: Any, level: Any, rng: Generator) -> tuple[Any, Any]:
        """Return the training features and targets at this level, with the rows in place."""
        return X, y

    def __repr__(self) -> str:
        return f"{type(self).__name__}({describe(list(self.levels))})"

    def _require_number(self, level: Any, meaning: str, low: float, high: float = math.inf) -> None:
        if type(level) not in (int, float) or not low <= level <= high or math.isinf(level):
            raise UsageError(f"A level of {type(self).__name__} is {meaning}, not {level!r}.")

    def _require_columns(self, X: Any, *, dense: bool = False, numeric: bool = False) -> None:
        if not is_tabular(X):
            problem = "a table of rows and columns, not texts or images"
        elif dense and sparse.issparse(X):
            problem = "dense data, because it would fill a sparse matrix. Use X.toarray()"
        elif numeric and not numeric_columns(X).any():
            problem = "a numeric feature, and this dataset has none"
        else:
            return
        raise UsageError(f"{type(self).__name__} needs {problem}.")


class Parameter(Factor):
    """Set a parameter of every algorithm to each value in turn.

    The name may be nested ("svc__C"), or bare if only one step of a pipeline has it.
    """

    def __init__(self, name: str, values: Iterable[Any]) -> None:
        if not isinstance(name, str):
            raise UsageError(f"Parameter takes a name and then its values, not {name!r} first.")
        self.parameter = name
        self.name = parameter_column(name)
        super().__init__(values)

    def configure(self, estimator: Any, level: Any) -> Any:
        return set_parameter(estimator, self.parameter, level)

    def __repr__(self) -> str:
        return f"Parameter({self.parameter!r}, {describe(list(self.levels))})"


class TrainSize(Factor):
    """Train on this many rows (an int) or this share of the training part (a float).

    Each subset holds the smaller ones. Classes keep their shares, and each has a row if possible.
    """

    order = 0

    def check_level(self, level: Any) -> None:
        if type(level) is int and level == 1 and float in map(type, self.levels):
            raise UsageError("To TrainSize, 1 is one row. Beside shares, write 1.0 for all rows.")
        limits = (1, math.inf) if isinstance(level, int) else (math.ulp(0), 1)
        self._require_number(level, "a whole number of rows or a share up to 1.0", *limits)

    def check(self, table: Table, smallest_train: int) -> None:
        if max(self.levels) > smallest_train:
            raise UsageError(
                f"TrainSize asks for {max(self.levels)} rows, but only {smallest_train} are there "
                "to train on. Use smaller sizes, or shares such as 0.5 and 1.0."
            )

    def apply(self, train: Rows, test: Rows, level: Any, rng: Generator) -> tuple[Rows, Rows]:
        size = level if isinstance(level, int) else max(1, round(level * len(train.y)))
        return train.take(np.sort(_stratified_order(train.y, rng)[:size])), test


class LabelNoise(Factor):
    """Give this share of the training rows another class, drawn evenly from the others.

    A higher level keeps the wrong labels of a lower one. Test labels stay true.
    """

    order = 10

    def check_level(self, level: Any) -> None:
        self._require_number(level, "a share between 0 and 1", 0, 1)

    def check(self, table: Table, smallest_train: int) -> None:
        if table.y.ndim > 1 or not (table.task == "classification" or _is_classes(table)):
            raise UsageError(
                "LabelNoise needs one column of class labels. If this dataset has that, pass it "
                "task='classification'; otherwise write a Factor that perturbs its targets."
            )

    def change_training(self, X: Any, y: Any, level: Any, rng: Generator) -> tuple[Any, Any]:
        codes, classes = pd.factorize(y, sort=True)
        if len(classes) < 2:
            return X, y
        wrong = (codes + rng.integers(1, len(classes), len(y))) % len(classes)
        flipped = rng.permutation(len(y)) < round(level * len(y))
        return X, classes[np.where(flipped, wrong, codes)]


class Shift(Factor):
    """Move each numeric test feature up or down by this many training standard deviations.

    This is a drift in measurement: the labels, and the training part, stay as they were.
    """

    order = 20

    def check_level(self, level: Any) -> None:
        self._require_number(level, "a number of standard deviations", -math.inf)

    def check(self, table: Table, smallest_train: int) -> None:
        self._require_columns(table.X, dense=True, numeric=True)

    def apply(self, train: Rows, test: Rows, level: Any, rng: Generator) -> tuple[Rows, Rows]:
        if not level:
            return train, test
        columns, deviations = _deviations(train.X)
        offsets = level * deviations * rng.choice([-1, 1], len(columns))
        return train, replace(test, X=_add(test.X, columns, offsets))


class _ExtraFeatures(Factor):
    """Adds columns to both parts, since a model must be tested on the features it learned."""

    def check_level(self, level: Any) -> None:
        high = math.inf if isinstance(level, int) else -1
        self._require_number(level, "a whole number of features", 0, high)

    def check(self, table: Table, smallest_train: int) -> None:
        self._require_columns(table.X)


class RedundantFeatures(_ExtraFeatures):
    """Add this many copies of one feature, to both the training and the test part.

    `column` is its name or position. By default each fold draws one.
    """

    name = "redundant_features"
    order = 30

    def __init__(self, levels: Iterable[int], *, column: str | int | None = None) -> None:
        super().__init__(levels)
        self.column = column

    def check(self, table: Table, smallest_train: int) -> None:
        super().check(table, smallest_train)
        if self.column is not None:
            self._position(table.X)

    def apply(self, train: Rows, test: Rows, level: Any, rng: Generator) -> tuple[Rows, Rows]:
        source = rng.integers(train.X.shape[1]) if self.column is None else self._position(train.X)
        copies = np.full(level, source)
        return (
            _append(train, take_columns(train.X, copies), "redundant"),
            _append(test, take_columns(test.X, copies), "redundant"),
        )

    def _position(self, X: Any) -> int:
        names = list(getattr(X, "columns", ()))
        if isinstance(self.column, str) and self.column in names:
            return names.index(self.column)
        if isinstance(self.column, int) and 0 <= self.column < X.shape[1]:
            return self.column
        raise UsageError(
            f"RedundantFeatures cannot find column {self.column!r}. Give a position below "
            f"{X.shape[1]}{f' or one of {preview(names)}' if names else ''}."
        )


class IrrelevantFeatures(_ExtraFeatures):
    """Add this many standard normal features, to both the training and the test part."""

    name = "irrelevant_features"
    order = 40

    def apply(self, train: Rows, test: Rows, level: Any, rng: Generator) -> tuple[Rows, Rows]:
        # Drawn a column at a time, so that a higher level keeps the columns of a lower one.
        cut = len(train.y)
        noise = rng.standard_normal((level, cut + len(test.y))).T
        return _append(train, noise[:cut], "irrelevant"), _append(test, noise[cut:], "irrelevant")


class FeatureNoise(Factor):
    """Add Gaussian noise of this many standard deviations to each numeric training feature."""

    order = 60

    def check_level(self, level: Any) -> None:
        self._require_number(level, "a number of standard deviations, 0 or more", 0)

    def check(self, table: Table, smallest_train: int) -> None:
        self._require_columns(table.X, dense=True, numeric=True)

    def change_training(self, X: Any, y: Any, level: Any, rng: Generator) -> tuple[Any, Any]:
        if not level:
            return X, y
        columns, deviations = _deviations(X)
        noise = rng.standard_normal((len(y), len(columns)))
        return _add(X, columns, level * deviations * noise), y


class MissingValues(Factor):
    """Blank each training cell with this probability. A higher level keeps a lower one's gaps."""

    order = 70

    def check_level(self, level: Any) -> None:
        self._require_number(level, "a share between 0 and 1", 0, 1)

    def check(self, table: Table, smallest_train: int) -> None:
        self._require_columns(table.X, dense=True)

    def change_training(self, X: Any, y: Any, level: Any, rng: Generator) -> tuple[Any, Any]:
        if not level:
            return X, y
        blank = rng.random(X.shape) < level
        if not isinstance(X, pd.DataFrame):
            return np.where(blank, np.nan, X if X.dtype.kind in "biuf" else X.astype(object)), y
        whole = [name for name, dtype in X.dtypes.items() if _cannot_hold_nan(dtype)]
        return X.astype(dict.fromkeys(whole, float)).mask(blank), y


def label_levels(levels: Iterable[Any]) -> tuple[tuple[Level, ...], tuple[Any, ...]]:
    """Return what the results call each level, and the levels."""
    values = tuple(map(as_builtin, levels.values() if isinstance(levels, Mapping) else levels))
    return tuple(map(to_level, levels if isinstance(levels, Mapping) else values)), values


def parameter_column(name: str) -> str:
    """Return a parameter's column in the results: its name, or "param_metric" if that is taken."""
    return f"param_{name}" if name in RESERVED_COLUMNS else name


def set_parameter(estimator: Any, name: str, value: Any) -> Any:
    """Set the parameter that a full or bare name means, in place, and return the estimator."""
    from pytest_mlexp.spec.estimators.copies import unfitted_copy

    path, value = find_parameter(estimator, name), unfitted_copy(name, value)
    if hasattr(estimator, "set_params"):
        estimator.set_params(**{path: value})
    else:
        setattr(estimator, path, value)
    return estimator


def find_parameter(estimator: Any, name: str) -> str:
    """Return the full name of the one parameter that a name can mean."""
    known = estimator.get_params() if hasattr(estimator, "get_params") else vars(estimator)
    matches = [name] if name in known else [path for path in known if path.endswith(f"__{name}")]
    if len(matches) == 1:
        return matches[0]
    kind = type(estimator).__name__
    if matches:
        raise UsageError(f"In this {kind}, {name!r} could be {preview(matches)}. Name one in full.")
    raise UsageError(f"{kind} has no parameter {name!r}. It has {preview(sorted(known), 40)}.")


def as_builtin(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _cannot_hold_nan(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biu"


def _is_classes(table: Table) -> bool:
    return table.task is None and _looks_like_classes(table.y)


def _looks_like_classes(y: NDArray[Any]) -> bool:
    if y.ndim > 1 or (y.dtype.kind == "f" and (y != np.round(y)).any()):
        return False
    return y.dtype.kind not in "iuf" or len(pd.unique(y)) <= max(MAX_CLASSES, math.sqrt(len(y)))


def _stratified_order(y: NDArray[Any], rng: Generator) -> NDArray[np.intp]:
    """Shuffle the rows so that every prefix is a stratified sample."""
    shuffled = rng.permutation(len(y))
    if not _looks_like_classes(y):
        return shuffled
    codes = pd.factorize(y[shuffled])[0]
    sizes = np.bincount(codes)
    ranks = np.empty(len(y))
    ranks[np.argsort(codes, kind="stable")] = np.concatenate([np.arange(size) for size in sizes])
    # A class's rows are spaced evenly along the order, except that its first comes at once.
    places = np.where(ranks == 0, 0, (ranks + 0.5) / sizes[codes])
    return shuffled[np.argsort(places, kind="stable")]


def _deviations(X: Any) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Return the numeric columns and their standard deviations, ignoring missing values."""
    columns = np.flatnonzero(numeric_columns(X))
    values = as_floats(take_columns(X, columns))
    known = np.isfinite(values)
    counts = np.maximum(known.sum(axis=0), 1)
    centred = values - values.sum(axis=0, where=known) / counts
    return columns, np.sqrt((centred**2).sum(axis=0, where=known) / counts)


def _add(X: Any, columns: NDArray[np.intp], amounts: NDArray[np.float64]) -> Any:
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


def _append(rows: Rows, extra: Any, prefix: str) -> Rows:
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
