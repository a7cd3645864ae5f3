"""Giving each fold its own copy of an estimator, with seeds for all that is nested in it."""

from __future__ import annotations

import copy
from typing import Any

from sklearn.base import BaseEstimator

from pytest_mlexp.spec.estimators.components import ATOMS, is_frozen
from pytest_mlexp.spec.estimators.seeds import fit_seed, open_seeds, seedable_parts, set_seed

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

    `unseeded` lists the parts that need a seed, each with the parameter and its path, which
    decides that seed. Frozen models are shared with the copies, because they are never fitted.
    """

    def __init__(self, estimator: Any, path: tuple[str, ...] = ()) -> None:
        self.estimator = estimator
        parts = list(seedable_parts(estimator, path))
        self.unseeded = [
            (part, name, "__".join((*own_path, name)))
            for part, own_path in parts
            if not is_frozen(part)
            for name in open_seeds(part)
        ]
        self._frozen = [part for part, _ in parts if is_frozen(part)]
        self._flat = is_flat(estimator)

    def build(self, root: int, repeat: int, fold: int) -> Any:
        copies: dict[int, Any] = {id(frozen): frozen for frozen in self._frozen}
        if self._flat:  # ten times as quick
            model = copies[id(self.estimator)] = object.__new__(type(self.estimator))
            vars(model).update(vars(self.estimator))
        else:
            model = copy.deepcopy(self.estimator, copies)
        for component, name, path in self.unseeded:
            # A component that its owner does not copy is seeded by the global generators.
            if id(component) in copies:
                set_seed(copies[id(component)], name, fit_seed(root, repeat, fold, path))
        return model


def is_flat(estimator: Any) -> bool:
    """Say whether it is no more than attributes that hold numbers and words."""
    return all(
        vars(kind).keys().isdisjoint(_COPY_HOOKS)
        for kind in type(estimator).__mro__
        if kind not in (BaseEstimator, object)
    ) and ATOMS.issuperset(map(type, vars(estimator).values()))
