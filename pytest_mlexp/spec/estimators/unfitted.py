"""Private, unfitted copies of the estimators that users give."""

from __future__ import annotations

import copy
import dis
from collections.abc import Iterator
from functools import lru_cache
from types import FunctionType
from typing import Any

from sklearn.base import clone

from pytest_mlexp.errors import UsageError
from pytest_mlexp.spec.estimators.components import (
    ATOMS,
    components_of,
    defaults_of,
    is_catboost,
    is_frozen,
    is_sklearn,
    parts_of,
    tags_of,
)

_ABSENT = object()
_CONTAINERS = (list, dict, set)
_CATBOOST_COLUMNS = ("cat_features", "text_features", "embedding_features")


def private_copy(name: str, estimator: Any) -> Any:
    if isinstance(estimator, type):
        raise UsageError(f"{name!r} is a class. Give an instance: {estimator.__name__}().")
    predicts = hasattr(type(estimator), "predict") or hasattr(estimator, "predict")
    if not (hasattr(estimator, "fit") and predicts):
        raise UsageError(
            f"{name!r} is no estimator: it needs fit(X, y) and predict(X). Give one estimator or "
            "a mapping of names to estimators; for a plain function, use trials."
        )
    return unfitted_copy(name, estimator)


def unfitted_copy(name: str, value: Any) -> Any:
    """Copy an estimator or a parameter's value, unless something in it has been fitted."""
    if fitted := next(_fitted_in(value), None):
        raise _already_fitted(name, value, *fitted)
    try:
        return _clone(value)
    except (TypeError, RuntimeError, AttributeError) as error:
        raise UsageError(
            f"{name!r} cannot be copied, and each fold needs its own copy: {error}. Keep __init__ "
            "to storing its arguments, and open files, locks and connections in fit."
        ) from error


def _clone(value: Any) -> Any:
    components = list(components_of(value))
    if not any(map(is_catboost, components)):
        return clone(value, safe=False)
    # CatBoost's get_params copies lists, which clone takes for a fault.
    copies = {id(each): each for each in components if is_frozen(each)}
    value = copy.deepcopy(value, copies)
    for model in filter(is_catboost, components_of(value)):
        # A search or an ensemble will clone it again, and a tuple survives that.
        given = model.get_params()
        listed = [name for name in _CATBOOST_COLUMNS if isinstance(given.get(name), list)]
        model.set_params(**{name: tuple(given[name]) for name in listed})
    return value


def _already_fitted(name: str, value: Any, fitted: Any, sign: str) -> UsageError:
    kind = type(fitted).__name__
    subject = repr(name) if fitted is value else f"The {kind} in {name!r}"
    can_clone = hasattr(fitted, "get_params") and not is_catboost(fitted)
    unfitted = "sklearn.base.clone(model)" if can_clone else f"a new {kind}"
    return UsageError(
        f"{subject} is fitted already ({sign}). Each fold would fit it again, so the scores would "
        f"not be that model's. To judge the algorithm, give {unfitted}. To judge the model as "
        "it is, call score(model, test_set). To keep it as a part of an algorithm, give "
        "sklearn.frozen.FrozenEstimator(model), and data that it was not fitted on."
    )


def _fitted_in(value: Any, within: tuple[int, ...] = ()) -> Iterator[tuple[Any, str]]:
    """Yield the fitted estimators in a value, each with what shows it to be so."""
    for part in parts_of(value):
        if id(part) in within or is_frozen(part) or not _can_learn(part):
            continue
        if sign := _sign_of_fit(part):
            yield part, sign
        path = (*within, id(part))
        for name, item in getattr(part, "__dict__", {}).items():
            # A model that the constructor itself loads is part of the algorithm.
            if type(item) in ATOMS or not (inner := next(_fitted_in(item, path), None)):
                continue
            if name in defaults_of(type(part).__init__) or not _comes_fitted(part, name):
                yield inner


def _can_learn(part: Any) -> bool:
    """Tell an estimator from a SciPy distribution, which has a `fit` too."""
    uses = ("get_params", "predict", "transform", "fit_transform")
    return hasattr(part, "fit") and any(hasattr(type(part), method) for method in uses)


def _comes_fitted(owner: Any, name: str) -> bool:
    return any(_fitted_in(getattr(_renewed(owner), name, None), (id(owner),)))


def _sign_of_fit(estimator: Any) -> str | None:
    """Say what shows that `fit` has been called on this very object, if anything does."""
    if is_catboost(estimator):
        return "is_fitted() is true" if estimator.is_fitted() else None
    state = getattr(estimator, "__dict__", {})
    # By scikit-learn's convention, the names of what is learned end in an underscore.
    learned = {name for name in state if name.endswith("_") and not name.startswith("__")}
    assigned = used = frozenset[str]()
    if not is_sklearn(estimator):
        assigned, used = _attributes_of_fit(type(estimator))  # type: ignore[arg-type]
    suspects = [
        name
        for name, item in state.items()
        if item is not None
        and (name in learned or name in assigned or (name in used and _is_filled(item)))
    ]
    if not suspects or not getattr(tags_of(estimator), "requires_fit", True):
        return None
    new, other = _renewed(estimator), _renewed(estimator)
    if new is None:
        constructor = getattr(type(estimator).__init__, "__code__", None)
        changed = sorted(learned.intersection(suspects) - set(getattr(constructor, "co_names", ())))
    else:
        changed = [
            name
            for name in suspects
            if _differs(state[name], new, name)
            # Such as a time stamp, which no two new ones agree on.
            and not (hasattr(other, name) and _differs(getattr(other, name), new, name))
        ]
    return f"it has {changed[0]!r}, which a new one lacks" if changed else None


def _is_filled(item: Any) -> bool:
    return isinstance(item, _CONTAINERS) and len(item) > 0


def _differs(now: Any, new: Any, name: str) -> bool:
    at_first = getattr(new, name, _ABSENT)
    if at_first is _ABSENT:
        return True
    if isinstance(at_first, _CONTAINERS):
        return _is_filled(now) and not at_first
    # Only these can be compared: a constructor may well draw its arrays at random.
    return isinstance(at_first, tuple(ATOMS)) and repr(now) != repr(at_first)


def _renewed(estimator: Any) -> Any:
    """Return what the constructor makes of the same arguments, or None if that is unknown."""
    try:
        if hasattr(estimator, "get_params"):
            return clone(estimator)
        arguments = defaults_of(type(estimator))
        return type(estimator)(**{name: getattr(estimator, name) for name in arguments})
    except Exception:  # it does not keep its arguments under their names
        return None


@lru_cache(maxsize=256)
def _attributes_of_fit(kind: type) -> tuple[frozenset[str], frozenset[str]]:
    """Return the attributes that `fit` and the methods it calls assign, and all that they name."""
    assigned: set[str] = set()
    named, pending = {"fit"}, ["fit"]
    while pending:
        name = pending.pop()
        for base in kind.__mro__:
            method = vars(base).get(name)
            while isinstance(method, FunctionType) and name != "__init__":
                steps = dis.get_instructions(method)
                assigned.update(step.argval for step in steps if step.opname == "STORE_ATTR")
                pending += set(method.__code__.co_names) - named
                named.update(method.__code__.co_names)
                method = getattr(method, "__wrapped__", None)
    return frozenset(assigned), frozenset(named)
