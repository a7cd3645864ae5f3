"""What a fit or a scorer is given besides X: the targets' form, weights and groups."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import sklearn
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import cohen_kappa_score
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object

from pytest_mlexp.data.table import Rows, Table, ordered_classes
from pytest_mlexp.spec.estimators.boosters import Validated
from pytest_mlexp.spec.estimators.components import components_of, takes_weights

# They turn y into an array first, which takes them longer than it takes us.
_READING_ARRAYS = ("sklearn.", "lightgbm.", "xgboost.")


def is_routing() -> bool:
    return bool(sklearn.get_config()["enable_metadata_routing"])


def ignores_target_form(step: Any) -> bool:
    """Say whether a step without project code does the same on a Series as on its values."""
    components = components_of(step.estimator if isinstance(step, Validated) else step)
    return all(type(each).__module__.startswith(_READING_ARRAYS) for each in components)


def can_be_weighted(estimator: Any) -> bool:
    """Say whether it suits a weighted dataset. Under routing, its requests decide what it gets."""
    return makes_requests(estimator) or _weight_argument(estimator) is not None


def weight_arguments(model: Any, train: Rows) -> dict[str, Any]:
    """Return the arguments of `fit` that carry the sample weights."""
    if train.sample_weight is None:
        return {}
    weights = train.sample_weight.copy()
    if makes_requests(model):
        return requested(model, "fit", "sample_weight", weights)
    return {_weight_argument(model) or "sample_weight": weights}


def makes_requests(estimator: Any) -> bool:
    return is_routing() and hasattr(estimator, "get_metadata_routing")


def _weight_argument(estimator: Any) -> str | None:
    if isinstance(estimator, Pipeline):
        if any(hasattr(step, "fit_resample") for _, step in estimator.steps):
            return None  # the weights would not follow their rows through a resampler
        name, last = estimator.steps[-1]
        inner = _weight_argument(last)
        return inner and f"{name}__{inner}"
    if type(estimator).__name__.endswith("SearchCV") and hasattr(estimator, "estimator"):
        return _weight_argument(estimator.estimator)
    return "sample_weight" if takes_weights(estimator.fit) else None


def requested(consumer: Any, method: str, name: str, values: Any) -> dict[str, Any]:
    """Return the arguments through which a method has asked for some metadata, if any."""
    mapping = MethodMapping().add(caller="fit", callee=method)
    try:
        router = MetadataRouter(owner="evaluate").add(consumer=consumer, method_mapping=mapping)
        return dict(router.route_params(caller="fit", params={name: values})["consumer"][method])
    except (UnsetMetadataPassedError, NotImplementedError):
        # It takes them and has not declined. A meta-estimator will say which part must choose.
        return {name: values}


def scorer_arguments(scorer: Any, function: Callable[..., Any], part: Rows) -> dict[str, Any]:
    """Return the weights and groups for the function behind a scorer, as the scorer requests.

    Without a request, a function that can take weights gets them.
    """
    offered = {"sample_weight": part.sample_weight, "groups": part.groups}
    if part.sample_weight is None and part.groups is None:
        return {}
    sources = {"sample_weight": "sample_weight"} if takes_weights(function) else {}
    for argument, request in score_requests(scorer).items():
        sources[argument] = argument if request is True else request
    found = {argument: offered.get(source) for argument, source in sources.items()}
    return {argument: values.copy() for argument, values in found.items() if values is not None}


def score_requests(scorer: Any) -> dict[str, Any]:
    """Return what `set_score_request` was told: for an argument, True, False or an alias."""
    if not hasattr(scorer, "get_metadata_routing"):
        return {}
    requests = getattr(getattr(get_routing_for_object(scorer), "score", None), "requests", {})
    return {argument: request for argument, request in requests.items() if request is not None}


def label_order(function: Callable[..., Any], table: Table) -> dict[str, Any]:
    """Return the option that tells a weighted kappa how far apart the classes are.

    Left to itself it sorts them, so that "high" comes next to "low".
    """
    bound = function.keywords if isinstance(function, partial) else {}
    is_kappa = getattr(function, "func", function) is cohen_kappa_score
    order = ordered_classes(table) if is_kappa and "labels" not in bound else None
    return {"labels": order} if order else {}
