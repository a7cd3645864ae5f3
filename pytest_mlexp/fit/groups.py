"""Getting a fold's groups to the splitters and learners inside an estimator.

Each inner splitter is bound to the groups of the training part. Where an estimator above it
chooses among the rows, as a search does, the groups must be chosen with them. scikit-learn's
metadata routing does that where it can, and elsewhere the splitter recognises the rows.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache
from numbers import Integral
from typing import Any

import sklearn
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, MetadataRouter, get_routing_for_object

from pytest_mlexp.data.table import Rows
from pytest_mlexp.fit.inner_splits import UNREACHED, InnerSplitter, KnownRows
from pytest_mlexp.spec.estimators.components import (
    children_of,
    components_of,
    defaults_of,
    is_frozen,
    is_sklearn,
)
from pytest_mlexp.spec.estimators.metadata import is_routing, makes_requests, requested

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


def given_groups(
    model: Any, train: Rows, *, weighted: bool = False
) -> AbstractContextManager[dict[str, Any]]:
    """Prepare a model for the groups. Fit it inside the block, with the arguments it gives."""
    return nullcontext({}) if train.groups is None else _given_groups(model, train, weighted)


@contextmanager
def _given_groups(model: Any, train: Rows, weighted: bool) -> Iterator[dict[str, Any]]:
    assert train.groups is not None
    groups, placed = train.groups.copy(), _placed(model)
    are_all_bound = _bind_splitters(placed, train)
    takers = [each for each, _ in placed if each is not model and _takes_groups(each)]
    # Routing that the user has not turned on would change where the weights go.
    if is_routing() or ((takers or not are_all_bound) and not weighted):
        with sklearn.config_context(enable_metadata_routing=True):
            if _routes_groups(model, takers):
                yield {"groups": groups}
                return
    if not _takes_groups(model):
        # Under routing the takers have declined, and scikit-learn's want groups only to split.
        for taker in takers:
            if not (is_routing() or is_sklearn(taker)):
                warnings.warn(f"{type(taker).__name__} gets no groups. {UNREACHED}", stacklevel=1)
        yield {}
    elif makes_requests(model):
        yield requested(model, "fit", "groups", groups)
    else:
        yield {"groups": groups}


def _bind_splitters(placed: list[tuple[Any, bool]], train: Rows) -> bool:
    """Replace each `cv` that should heed groups. Say whether all will split the model's rows."""
    owners = [
        (each, same_rows)
        for each, same_rows in placed
        if _counts_folds(each) or (_has_group_splitter(each) and not _takes_groups(each))
    ]
    if owners:
        known = KnownRows(train)
        for owner, same_rows in owners:
            owner.cv = InnerSplitter(owner, known, same_rows=same_rows)
    return all(same_rows for _, same_rows in owners)


def _routes_groups(model: Any, takers: list[Any]) -> bool:
    """Have the takers request the groups, and say whether the model would pass them to anything."""
    # A stack hands all that it is given to its final estimator, which would refuse the groups.
    if any(hasattr(each, "final_estimator") for each in components_of(model)):
        return False
    try:
        for taker in takers:
            _request_groups(taker)
        router = get_routing_for_object(model)
    except NotImplementedError:  # AdaBoost, or something that holds it
        return False
    return isinstance(router, MetadataRouter) and any(
        router.consumes(method, ["groups"]) for method in ("fit", "fit_transform")
    )


def _request_groups(taker: Any) -> None:
    """Ask for the groups on its behalf, unless it has said whether it wants them."""
    request = get_routing_for_object(taker)
    if isinstance(request, MetadataRequest) and request.fit.requests.get("groups", False) is None:
        taker.set_fit_request(groups=True)


def _placed(model: Any) -> list[tuple[Any, bool]]:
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
    return list(found.values())


def _keeps_rows(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):
        return not any(hasattr(step, "fit_resample") for _, step in estimator.steps)
    return is_sklearn(estimator) and type(estimator).__name__.startswith(_KEEPING_ROWS)


def _takes_groups(estimator: Any) -> bool:
    kind: type = type(estimator)
    return "groups" in _fit_parameters(kind)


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
