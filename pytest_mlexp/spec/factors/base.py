"""The base class of factors, which users extend."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from pytest_mlexp.data.columns import (
    count_rows,
)
from pytest_mlexp.data.describe import describe
from pytest_mlexp.data.table import Rows, Table
from pytest_mlexp.errors import UsageError
from pytest_mlexp.spec.levels import label_levels


class Factor:
    """Something that an experiment varies. Every algorithm meets the same data at each level.

    A subclass overrides `change_training`; or `apply`, to change the test part or the choice of
    rows; or `configure`, to change the algorithm. Draw random numbers from `rng` alone. It starts
    in the same state at every level, so that levels can nest.

    Parameters
    ----------
    levels : list, or a mapping of labels to levels
        The values to try. The results show a mapping's keys in place of its values.

    Attributes
    ----------
    name : str
        The factor's column in the results. By default, the class's name in snake case.
    order : int
        Factors are applied from low to high. The built-in ones run from 0 to 70.
    levels, labels : tuple
        The levels, and what the results call each.

    Examples
    --------
    >>> class Rounding(Factor):
    ...     def change_training(self, X, y, level, rng):
    ...         return X.round(level), y
    >>> Rounding([0, 1, 2]).name
    'rounding'
    """

    name: str
    order: ClassVar[int] = 50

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
