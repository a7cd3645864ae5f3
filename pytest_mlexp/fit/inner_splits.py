"""Splitting by groups inside an estimator, whose `fit` may never have been given them."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xxhash
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator, GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.utils.multiclass import type_of_target

from pytest_mlexp.data.table import Rows
from pytest_mlexp.spec.estimators.components import is_sklearn, tags_of
from pytest_mlexp.spec.splits import TrainTest

UNREACHED = (
    "An estimator around it changes the rows and does not pass their groups on. If the dataset "
    "has weights, turn on scikit-learn's metadata routing and say which parts request them."
)
_DEFAULT_FOLDS = 5  # scikit-learn's, for cv=None


class KnownRows:
    """The groups of a training part, and of each part of it that an inner split has made.

    A part is recognised by the ranks of its targets. Those survive what happens on the way to a
    nested estimator: its features are transformed, and its labels numbered.
    """

    def __init__(self, train: Rows) -> None:
        self.groups = train.groups
        self._by_targets: dict[int, Any] = {}
        self.add(train.y, train.groups)

    def add(self, y: Any, groups: Any) -> None:
        other = self._by_targets.setdefault(key := _key_of(y), groups)
        if other is not None and other is not groups and not _same_partition(other, groups):
            self._by_targets[key] = None  # two parts look alike, so neither can be recognised

    def groups_of(self, y: Any) -> Any:
        return self._by_targets.get(_key_of(y))


def _key_of(y: Any) -> int:
    return xxhash.xxh3_128_intdigest(pd.factorize(np.ravel(y), sort=True)[0].tobytes())


def _same_partition(one: NDArray[Any], other: NDArray[Any]) -> bool:
    return np.array_equal(pd.factorize(one)[0], pd.factorize(other)[0])


class InnerSplitter(BaseCrossValidator):
    """Stands in for an estimator's `cv`, and splits by groups even if it is passed none."""

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, owner: Any, known: KnownRows, *, same_rows: bool) -> None:
        self.cv: Any = _DEFAULT_FOLDS if owner.cv is None else owner.cv
        self._owner = type(owner).__name__
        learners = (owner, getattr(owner, "estimator", None))
        kinds = [getattr(tags_of(learner), "estimator_type", None) for learner in learners]
        self._stratifies = "classifier" in kinds
        self._known, self._same_rows = known, same_rows

    def __deepcopy__(self, memo: Any) -> InnerSplitter:
        return self  # the clones that a search makes must know the rows that it gives them

    def __repr__(self) -> str:
        return f"{self.cv!r} by groups"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        groups = self._known.groups if X is None else self._groups_of(X, y, groups)
        if isinstance(self.cv, Integral):
            return self._count(groups)
        return int(self.cv.get_n_splits(X, y, groups))

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[TrainTest]:
        groups = self._groups_of(X, y, groups)
        if isinstance(self.cv, Integral):
            pairs = self._folds(X, y, groups)
        elif groups is None and is_sklearn(self.cv):
            raise ValueError(f"The groups cannot reach the cv of {self._owner}. {UNREACHED}")
        else:
            pairs = list(copy.deepcopy(self.cv).split(X, y, groups))
        if groups is not None and y is not None:
            for train, _ in pairs:
                self._known.add(np.asarray(y)[train], groups[train])
        return iter(pairs)

    def _count(self, groups: Any) -> int:
        return int(self.cv if groups is None else max(2, min(self.cv, len(pd.unique(groups)))))

    def _folds(self, X: Any, y: Any, groups: Any) -> list[TrainTest]:
        count = self._count(groups)
        if groups is None:
            warnings.warn(f"The cv of {self._owner} ignores the groups. {UNREACHED}", stacklevel=1)
            return list(check_cv(count, y, classifier=self._stratifies).split(X, y))
        if self._stratifies and type_of_target(y) in ("binary", "multiclass"):
            pairs = list(StratifiedGroupKFold(count).split(X, y, groups))
            if all(len(test) for _, test in pairs):  # stratifying groups can leave a fold empty
                return pairs
        return list(GroupKFold(count).split(X, y, groups))

    def _groups_of(self, X: Any, y: Any, routed: Any) -> Any:
        """Return the groups of the rows that are to be split, or None if they are unknown."""
        if routed is None:
            routed = self._known.groups if self._same_rows else self._known.groups_of(y)
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        return np.asarray(routed) if routed is not None and len(routed) == rows else None
