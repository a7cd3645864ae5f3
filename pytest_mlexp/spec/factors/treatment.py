"""Applying one level of each factor to a fold's data."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytest_mlexp.data.table import Rows
from pytest_mlexp.fingerprint import Fingerprint, fingerprint
from pytest_mlexp.hashing import derive_seed
from pytest_mlexp.randomness import seed_globals
from pytest_mlexp.spec.factors.base import Factor
from pytest_mlexp.spec.problem import Problem
from pytest_mlexp.spec.splits import Splits

_NO_CODE = Fingerprint(key="", ingredients={}, modules=frozenset(), obstacle=None)


@dataclass(frozen=True, eq=False)
class Treatment:
    """The factors that change the data, each at one level, in the order of their application."""

    levels: tuple[tuple[Factor, Any], ...] = ()
    fingerprint: Fingerprint = _NO_CODE

    @classmethod
    def of(cls, levels: Iterable[tuple[Factor, Any]]) -> Treatment:
        changing = [(_stripped(factor), level) for factor, level in levels if _changes_data(factor)]
        ordered = tuple(sorted(changing, key=lambda pair: (pair[0].order, pair[0].name)))
        return cls(ordered, fingerprint(ordered) if ordered else _NO_CODE)

    def parts(
        self, problem: Problem, splits: Splits, position: int, seed: int, *, features: bool = True
    ) -> tuple[Rows, Rows]:
        """Return private copies of a split's training and test parts."""
        features = features or bool(self.levels)
        train, test = (problem.rows(rows, features=features) for rows in splits.indices(position))
        split = splits.design.splits[position]
        for factor, level in self.levels:
            # Not seeded by the level, so that each level's change can contain the one before.
            own_seed = derive_seed(seed, "factor", factor.name, split.repeat, split.fold)
            seed_globals(own_seed)
            train, test = factor.apply(train, test, level, np.random.default_rng(own_seed))
        return train, test


def _changes_data(factor: Factor) -> bool:
    hooks = ("apply", "change_training")
    return any(getattr(type(factor), hook) is not getattr(Factor, hook) for hook in hooks)


def _stripped(factor: Factor) -> Factor:
    """Return the factor without its list of levels, so that adding one refits no other."""
    alone = copy.deepcopy(factor)
    alone.levels = alone.labels = ()
    return alone
