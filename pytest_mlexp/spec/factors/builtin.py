"""The factors that come with the package."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import sparse

from pytest_mlexp.data.columns import (
    is_tabular,
    numeric_columns,
    take_columns,
)
from pytest_mlexp.data.describe import describe, preview
from pytest_mlexp.data.table import Rows, Table
from pytest_mlexp.errors import UsageError
from pytest_mlexp.spec.estimators.algorithm import set_parameter
from pytest_mlexp.spec.factors.base import Factor
from pytest_mlexp.spec.factors.changes import (
    add_to_columns,
    append_columns,
    cannot_hold_nan,
    column_deviations,
    looks_like_classes,
    stratified_order,
)
from pytest_mlexp.spec.levels import parameter_column


class Parameter(Factor):
    """Set a parameter of every algorithm to each value in turn.

    Parameters
    ----------
    name : str
        It may be nested ("svc__C"), or bare if only one step of a pipeline has it.
    values : list, or a mapping of labels to values
        The levels.

    Examples
    --------
    >>> depths = Parameter("max_depth", [1, 3, None])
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


class _NumericFactor(Factor):
    """A factor whose levels are numbers within a range."""

    _meaning = "a share between 0 and 1"
    _range: tuple[float, float] = (0, 1)

    def __init__(self, levels: Iterable[float] | Mapping[str, float]) -> None:
        super().__init__(levels)

    def check_level(self, level: Any) -> None:
        if type(level) not in (int, float) or math.isinf(level) or not self._allows(level):
            raise UsageError(f"A level of {type(self).__name__} is {self._meaning}, not {level!r}.")

    def _allows(self, level: float) -> bool:
        return self._range[0] <= level <= self._range[1]


class TrainSize(_NumericFactor):
    """Train on some of the training rows, as for a learning curve.

    Each subset holds the smaller ones. Classes keep their shares, and each has a row if possible.

    Parameters
    ----------
    levels : list of int or float, or a mapping of labels to them
        An int is a number of rows. A float, up to 1.0, is a share of the training part.

    Examples
    --------
    >>> sizes = TrainSize([0.1, 0.5, 1.0])
    """

    name = "train_size"
    order = 0
    _meaning = "a whole number of rows or a share up to 1.0"

    def check_level(self, level: Any) -> None:
        if type(level) is int and level == 1 and float in map(type, self.levels):
            raise UsageError("To TrainSize, 1 is one row. Beside shares, write 1.0 for all rows.")
        super().check_level(level)

    def _allows(self, level: float) -> bool:
        return level > 0 and (isinstance(level, int) or level <= 1)

    def check(self, table: Table, smallest_train: int) -> None:
        if max(self.levels) > smallest_train:
            raise UsageError(
                f"TrainSize asks for {max(self.levels)} rows, but only {smallest_train} are there "
                "to train on. Use smaller sizes, or shares such as 0.5 and 1.0."
            )

    def apply(self, train: Rows, test: Rows, level: Any, rng: Generator) -> tuple[Rows, Rows]:
        size = level if isinstance(level, int) else max(1, round(level * len(train.y)))
        return train.take(np.sort(stratified_order(train.y, rng)[:size])), test


class LabelNoise(_NumericFactor):
    """Give some training rows another class, drawn evenly from the others.

    A higher level keeps the wrong labels of a lower one. Test labels stay true.

    Parameters
    ----------
    levels : list of float, or a mapping of labels to them
        The share of the rows that get a wrong label, from 0 to 1.

    Examples
    --------
    >>> noise = LabelNoise([0, 0.2])
    """

    name = "label_noise"
    order = 10

    def check(self, table: Table, smallest_train: int) -> None:
        has_classes = table.task == "classification" if table.task else looks_like_classes(table.y)
        if table.y.ndim > 1 or not has_classes:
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


class Shift(_NumericFactor):
    """Move each numeric feature of the test part up or down.

    This is a drift in measurement: the labels, and the training part, stay as they were.

    Parameters
    ----------
    levels : list of float, or a mapping of labels to them
        How far, in standard deviations of the training part.

    Examples
    --------
    >>> drift = Shift([0, 0.5, 1])
    """

    name = "shift"
    order = 20
    _meaning, _range = "a number of standard deviations", (-math.inf, math.inf)

    def check(self, table: Table, smallest_train: int) -> None:
        _require_columns(self, table.X, dense=True, numeric=True)

    def apply(self, train: Rows, test: Rows, level: Any, rng: Generator) -> tuple[Rows, Rows]:
        if not level:
            return train, test
        columns, deviations = column_deviations(train.X)
        offsets = level * deviations * rng.choice([-1, 1], len(columns))
        return train, replace(test, X=add_to_columns(test.X, columns, offsets))


class _ExtraFeatures(_NumericFactor):
    """Adds columns to both parts, since a model must be tested on the features it learned."""

    _meaning = "a whole number of features"

    def _allows(self, level: float) -> bool:
        return isinstance(level, int) and level >= 0

    def check(self, table: Table, smallest_train: int) -> None:
        _require_columns(self, table.X)


class RedundantFeatures(_ExtraFeatures):
    """Add copies of one feature, to both the training and the test part.

    Parameters
    ----------
    levels : list of int, or a mapping of labels to them
        The number of copies.
    column : str or int, optional
        The feature's name or position. By default each fold draws one.

    Examples
    --------
    >>> repeated = RedundantFeatures([0, 10], column=0)
    """

    name = "redundant_features"
    order = 30

    def __init__(
        self, levels: Iterable[int] | Mapping[str, int], *, column: str | int | None = None
    ) -> None:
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
            append_columns(train, take_columns(train.X, copies), "redundant"),
            append_columns(test, take_columns(test.X, copies), "redundant"),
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
    """Add standard normal features, to both the training and the test part.

    Parameters
    ----------
    levels : list of int, or a mapping of labels to them
        The number of features. A higher level keeps those of a lower one.

    Examples
    --------
    >>> irrelevant = IrrelevantFeatures([0, 10, 100])
    """

    name = "irrelevant_features"
    order = 40

    def apply(self, train: Rows, test: Rows, level: Any, rng: Generator) -> tuple[Rows, Rows]:
        # Drawn a column at a time, so that a higher level keeps the columns of a lower one.
        cut = len(train.y)
        noise = rng.standard_normal((level, cut + len(test.y))).T
        return append_columns(train, noise[:cut], "irrelevant"), append_columns(
            test, noise[cut:], "irrelevant"
        )


class FeatureNoise(_NumericFactor):
    """Add Gaussian noise to each numeric feature of the training part.

    Parameters
    ----------
    levels : list of float, or a mapping of labels to them
        The size of the noise, in the feature's standard deviations.

    Examples
    --------
    >>> noise = FeatureNoise([0, 0.5])
    """

    name = "feature_noise"
    order = 60
    _meaning, _range = "a number of standard deviations, 0 or more", (0, math.inf)

    def check(self, table: Table, smallest_train: int) -> None:
        _require_columns(self, table.X, dense=True, numeric=True)

    def change_training(self, X: Any, y: Any, level: Any, rng: Generator) -> tuple[Any, Any]:
        if not level:
            return X, y
        columns, deviations = column_deviations(X)
        noise = rng.standard_normal((len(y), len(columns)))
        return add_to_columns(X, columns, level * deviations * noise), y


class MissingValues(_NumericFactor):
    """Blank some cells of the training part. A higher level keeps the gaps of a lower one.

    Parameters
    ----------
    levels : list of float, or a mapping of labels to them
        The probability that a cell is blanked, from 0 to 1.

    Examples
    --------
    >>> gaps = MissingValues([0, 0.3])
    """

    name = "missing_values"
    order = 70

    def check(self, table: Table, smallest_train: int) -> None:
        _require_columns(self, table.X, dense=True)

    def change_training(self, X: Any, y: Any, level: Any, rng: Generator) -> tuple[Any, Any]:
        if not level:
            return X, y
        blank = rng.random(X.shape) < level
        if not isinstance(X, pd.DataFrame):
            return np.where(blank, np.nan, X if X.dtype.kind in "biuf" else X.astype(object)), y
        whole = [name for name, dtype in X.dtypes.items() if cannot_hold_nan(dtype)]
        return X.astype(dict.fromkeys(whole, float)).mask(blank), y


def _require_columns(factor: Factor, X: Any, *, dense: bool = False, numeric: bool = False) -> None:
    if not is_tabular(X):
        problem = "a table of rows and columns, not texts or images"
    elif dense and sparse.issparse(X):
        problem = "dense data, because it would fill a sparse matrix. Use X.toarray()"
    elif numeric and not numeric_columns(X).any():
        problem = "a numeric feature, and this dataset has none"
    else:
        return
    raise UsageError(f"{type(factor).__name__} needs {problem}.")
