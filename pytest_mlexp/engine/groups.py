"""Getting a fold's groups to the splitters and learners inside an estimator.

Each inner splitter is bound to the groups of the training part. That serves wherever it is asked
to split those very rows. Where an estimator above it chooses among the rows, as a search does, the
groups must be chosen with them, and scikit-learn's metadata routing does that.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from numpy.typing import NDArray
from sklearn.model_selection import BaseCrossValidator, GroupKFold, StratifiedGroupKFold, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.multiclass import type_of_target

from pytest_mlexp.data.table import Rows
from pytest_mlexp.engine.components import children_of, is_frozen, is_sklearn, tags_of
from pytest_mlexp.engine.metadata import is_routing, requested
from pytest_mlexp.engine.signatures import defaults_of

Pair = tuple[NDArray[np.intp], NDArray[np.intp]]

_DEFAULT_FOLDS = 5  # scikit-learn's, for cv=None
_NO_FOLDS_BY_DEFAULT = ("RidgeCV", "RidgeClassifierCV", "ClassifierChain", "RegressorChain")
# These fit their parts on all the rows that they are given, in the same order.
_KEEPING_ROWS = (
    "AdaBoost",
    "ColumnTransformer",
    "FeatureUnion",
    "FixedThreshold",
    "MultiOutput",
    "OneVsRest",
    "OutputCode",
    "SelectFromModel",
    "TransformedTarget",
    "Voting",
)
_WAY_OUT = (
    "An estimator around it changes the rows and does not pass their groups on. If the dataset "
    "has weights, turn on scikit-learn's metadata routing and say which parts request them."
)


def given_groups(
    model: Any, train: Rows, *, weighted: bool = False
) -> AbstractContextManager[dict[str, Any]]:
    """Prepare a model for the groups. Fit it inside the block, with the arguments it gives."""
    return nullcontext({}) if train.groups is None else _given_groups(model, train, weighted)


@contextmanager
def _given_groups(model: Any, train: Rows, weighted: bool) -> Iterator[dict[str, Any]]:
    assert train.groups is not None
    groups = train.groups.copy()
    takers, needs_routing = [], False
    for component, same_rows in _placed(model).values():
        takes_groups = _takes_groups(component)
        if takes_groups and component is not model:
            takers.append(component)
        if _counts_folds(component) or (_has_group_splitter(component) and not takes_groups):
            component.cv = InnerSplitter(component, train, same_rows=same_rows)
            needs_routing |= not same_rows
    direct = {"groups": groups} if _takes_groups(model) else {}
    # Routing that the user has not asked for would change where the weights go.
    if is_routing() or ((takers or needs_routing) and not weighted):
        with sklearn.config_context(enable_metadata_routing=True):
            if routed := _routed(model, takers, groups):
                yield routed
                return
        if is_routing() and hasattr(model, "get_metadata_routing"):
            direct = direct and requested(model, "fit", "groups", groups)
    for taker in takers if weighted and not is_routing() else ():
        warnings.warn(f"{type(taker).__name__} is fitted without groups. {_WAY_OUT}", stacklevel=1)
    yield direct


def _routed(model: Any, takers: list[Any], groups: NDArray[Any]) -> dict[str, Any]:
    """Return the argument that sends the groups to all that want them, if the model can route."""
    for taker in takers:
        has_request = hasattr(taker, "set_fit_request") and not is_sklearn(taker)
        requests = getattr(get_routing_for_object(taker), "fit", None) if has_request else None
        if requests is not None and requests.requests.get("groups", False) is None:
            taker.set_fit_request(groups=True)
    try:
        routing = get_routing_for_object(model)
    except NotImplementedError:  # AdaBoost, or something that holds it
        return {}
    wanted = any(routing.consumes(method, ["groups"]) for method in ("fit", "fit_transform"))
    return {"groups": groups} if wanted and isinstance(routing, MetadataRouter) else {}


def _placed(model: Any) -> dict[int, tuple[Any, bool]]:
    """Return each component, and whether it is sure to be fitted on the model's own rows."""
    found: dict[int, tuple[Any, bool]] = {}
    pending = [(model, True)]
    while pending:
        component, same_rows = pending.pop()
        met = found.get(id(component))
        if is_frozen(component) or (met and (same_rows or not met[1])):
            continue
        found[id(component)] = component, same_rows
        kept = same_rows and _keeps_rows(component)
        pending += [(child, kept) for child in children_of(component)]
    return found


def _keeps_rows(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):
        return not any(hasattr(step, "fit_resample") for _, step in estimator.steps)
    return is_sklearn(estimator) and type(estimator).__name__.startswith(_KEEPING_ROWS)


def _takes_groups(estimator: Any) -> bool:
    return "groups" in _fit_parameters(type(estimator))


@lru_cache(maxsize=256)
def _fit_parameters(kind: Any) -> frozenset[str]:
    return frozenset(defaults_of(kind.fit)) if hasattr(kind, "fit") else frozenset()


def _counts_folds(estimator: Any) -> bool:
    """Say whether its `cv` is a number of folds, in whose place a splitter may stand."""
    name, cv = type(estimator).__name__, getattr(estimator, "__dict__", {}).get("cv", "none")
    if not (is_sklearn(estimator) or name.endswith("SearchCV")):
        return False
    if name == "TargetEncoder" and "**" not in defaults_of(estimator.fit_transform):
        return False  # it takes a splitter only from scikit-learn 1.9
    return (isinstance(cv, Integral) and int(cv) > 1) or (
        cv is None and name not in _NO_FOLDS_BY_DEFAULT
    )


def _has_group_splitter(estimator: Any) -> bool:
    cv = getattr(estimator, "__dict__", {}).get("cv")
    if isinstance(cv, InnerSplitter) or not hasattr(cv, "get_n_splits"):
        return False
    return not is_sklearn(cv) or "Group" in type(cv).__name__


class InnerSplitter(BaseCrossValidator):  # type: ignore[misc]
    """Stands in for an estimator's `cv`, and splits by groups even if it is passed none."""

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(self, owner: Any, train: Rows, *, same_rows: bool) -> None:
        self.cv = _DEFAULT_FOLDS if owner.cv is None else owner.cv
        self._owner = type(owner).__name__
        kind = getattr(tags_of(owner), "estimator_type", None)
        inner = getattr(tags_of(getattr(owner, "estimator", None)), "estimator_type", None)
        self._stratifies = (kind or inner) == "classifier"
        self._groups, self._y, self._same_rows = train.groups, train.y, same_rows

    def __repr__(self) -> str:
        return f"{self.cv!r} by groups"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        groups = self._groups if X is None else self._groups_of(X, y, groups)
        if not isinstance(self.cv, Integral):
            return int(self.cv.get_n_splits(X, y, groups))
        return self._count(groups)

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Pair]:
        groups = self._groups_of(X, y, groups)
        if isinstance(self.cv, Integral):
            yield from self._folds(X, y, groups)
        elif groups is None and is_sklearn(self.cv):
            raise ValueError(f"The groups cannot reach the cv of {self._owner}. {_WAY_OUT}")
        else:
            yield from self.cv.split(X, y, groups)

    def _count(self, groups: Any) -> int:
        return int(self.cv if groups is None else max(2, min(self.cv, len(pd.unique(groups)))))

    def _folds(self, X: Any, y: Any, groups: Any) -> list[Pair]:
        count = self._count(groups)
        if groups is None:
            warnings.warn(f"The cv of {self._owner} ignores the groups. {_WAY_OUT}", stacklevel=1)
            return list(check_cv(count, y, classifier=self._stratifies).split(X, y))
        if self._stratifies and type_of_target(y) in ("binary", "multiclass"):
            pairs = list(StratifiedGroupKFold(count).split(X, y, groups))
            if all(len(test) for _, test in pairs):  # stratifying groups can leave a fold empty
                return pairs
        return list(GroupKFold(count).split(X, y, groups))

    def _groups_of(self, X: Any, y: Any, routed: Any) -> Any:
        """Return the groups of the rows that are to be split, or None if they are unknown."""
        rows = X.shape[0] if hasattr(X, "shape") else len(X)
        if routed is not None:
            return routed if len(routed) == rows else None
        whole = rows == len(self._y) and (self._same_rows or _same_pattern(y, self._y))
        return self._groups if whole else None


def _same_pattern(y: Any, original: NDArray[Any]) -> bool:
    """Say whether y can be the original under other labels, as a wrapper may have encoded it."""
    return np.array_equal(pd.factorize(np.ravel(y))[0], pd.factorize(original.ravel())[0])
