"""Giving each fold its own copy of an estimator, with seeds for all that is nested in it."""

from __future__ import annotations

import copy
from typing import Any

from sklearn.base import BaseEstimator

from pytest_mlexp.spec.estimators.components import ATOMS, is_catboost, is_frozen
from pytest_mlexp.spec.estimators.seeds import fit_seed, is_named_step, is_unseeded

_COPY_HOOKS = frozenset(
    [
        "__deepcopy__",
        "__getstate__",
        "__setstate__",
        "__reduce__",
        "__reduce_ex__",
        "__slots__",
        "__new__",
    ]
)


class Template:
    """An unfitted estimator, from which each fold gets its own seeded copy.

    `unseeded` lists the parts that need a seed, each with the parameter's path, which decides
    that seed. Frozen models are shared with the copies, because they are never fitted.
    """

    def __init__(self, estimator: Any, path: tuple[str, ...] = ()) -> None:
        self.estimator = estimator
        self.unseeded: list[tuple[Any, str]] = []
        self._frozen: list[Any] = []
        self._flat = is_flat(estimator)
        self._search(estimator, path, set())

    def build(self, root: int, repeat: int, fold: int) -> Any:
        copies: dict[int, Any] = {id(frozen): frozen for frozen in self._frozen}
        if self._flat:  # ten times as quick
            model = copies[id(self.estimator)] = object.__new__(type(self.estimator))
            vars(model).update(vars(self.estimator))
        else:
            model = copy.deepcopy(self.estimator, copies)
        for component, path in self.unseeded:
            # A component that its owner does not copy is seeded by the global generators.
            if id(component) in copies:
                _set_seed(copies[id(component)], fit_seed(root, repeat, fold, path))
        return model

    def _search(self, value: Any, path: tuple[str, ...], seen: set[int]) -> None:
        # get_params(deep=True) would miss splitters, and estimators inside grids.
        if value is None or isinstance(value, str | int | float | type) or id(value) in seen:
            return
        seen.add(id(value))
        if is_frozen(value):
            self._frozen.append(value)
        elif isinstance(value, dict):
            for index, (name, item) in enumerate(value.items()):
                self._search(item, (*path, name if isinstance(name, str) else str(index)), seen)
        elif isinstance(value, list | tuple):
            for index, item in enumerate(value):
                if is_named_step(item):
                    self._search(item[1], (*path[:-1], item[0]), seen)
                else:
                    self._search(item, (*path, str(index)), seen)
        elif hasattr(value, "fit") or hasattr(value, "get_n_splits"):
            if is_unseeded(value):
                self.unseeded.append((value, "__".join((*path, "random_state"))))
            for name, item in getattr(value, "__dict__", {}).items():
                self._search(item, (*path, name), seen)


def is_flat(estimator: Any) -> bool:
    """Say whether it is no more than attributes that hold numbers and words."""
    return all(
        vars(kind).keys().isdisjoint(_COPY_HOOKS)
        for kind in type(estimator).__mro__
        if kind not in (BaseEstimator, object)
    ) and ATOMS.issuperset(map(type, vars(estimator).values()))


def _set_seed(component: Any, seed: int) -> None:
    if is_catboost(component):
        component.set_params(random_seed=seed)
    else:
        component.random_state = seed
