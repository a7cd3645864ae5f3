"""The estimators inside an estimator, which library each comes from, and what it can be given."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

ATOMS = frozenset({type(None), bool, int, float, str})
BOOSTERS = ("xgboost", "lightgbm", "catboost")
_ANY_KEYWORD = "**"


def parts_of(value: Any) -> Iterator[Any]:
    """Yield the value if it has a `fit`, or else those that do in its lists and dicts."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) not in ATOMS:
                yield from parts_of(item)
    elif hasattr(value, "fit") and not isinstance(value, type):
        yield value


def children_of(estimator: Any) -> Iterator[Any]:
    """Yield the estimators that it holds and may fit. `get_params` would miss those in grids."""
    if not is_frozen(estimator):
        yield from parts_of(getattr(estimator, "__dict__", {}))


def components_of(value: Any) -> Iterator[Any]:
    """Yield each estimator in a value once, at any depth."""
    pending, seen = list(parts_of(value)), set()
    while pending:
        component = pending.pop()
        if id(component) not in seen:
            seen.add(id(component))
            yield component
            pending += children_of(component)


def tags_of(estimator: Any) -> Any:
    try:
        return estimator.__sklearn_tags__()
    except AttributeError:  # it, or something inside it, lacks scikit-learn's base class
        return None


def is_frozen(estimator: Any) -> bool:
    return type(estimator).__name__ == "FrozenEstimator"


def thawed(estimator: Any) -> Any:
    return estimator.estimator if is_frozen(estimator) else estimator


def library_of(component: Any) -> str:
    """Return the package that its `fit` comes from. A subclass with its own is the user's."""
    fit = getattr(type(component), "fit", None)
    return (getattr(fit, "__module__", None) or "").partition(".")[0]


def is_sklearn(component: Any) -> bool:
    return type(component).__module__.startswith("sklearn.")


def is_catboost(estimator: Any) -> bool:
    return isinstance(estimator, getattr(sys.modules.get("catboost"), "CatBoost", ()))


def defaults_of(function: Callable[..., Any]) -> Mapping[str, Any]:
    """Return a function's parameters, in order, with their defaults."""
    return {
        _ANY_KEYWORD if each.kind is each.VAR_KEYWORD else each.name: each.default
        for each in inspect.signature(function).parameters.values()
    }


def takes_weights(function: Callable[..., Any]) -> bool:
    return not defaults_of(function).keys().isdisjoint(("sample_weight", _ANY_KEYWORD))
