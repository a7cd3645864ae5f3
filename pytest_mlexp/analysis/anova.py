"""The exact functional ANOVA of a full grid, less the part that is sampling noise."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations
from math import prod

import numpy as np

from pytest_mlexp.analysis.surrogate import AnovaTerm, Array, Shares
from pytest_mlexp.analysis.variables import ABSENT, Variable, codes_of


def is_grid(variables: Mapping[str, Variable]) -> bool:
    """Whether each combination of the variables' levels occurs exactly once."""
    points = list(zip(*variables.values(), strict=True))
    cells = prod(len(set(column)) for column in variables.values())
    return len(points) == len(set(points)) == cells and not any(ABSENT in p for p in points)


class Grid:
    """The decomposition of `y`, given simulated errors of it (NaN where none are known)."""

    def __init__(
        self, variables: Mapping[str, Variable], y: Array, errors: Array, rng: np.random.Generator
    ) -> None:
        self._names = list(variables)
        self._codes = [codes_of(column) for column in variables.values()]
        self._y, self._errors = y, errors
        if np.isnan(errors).any() and len(variables) > 1:
            # Without replicates, the highest interaction is all that is known of the noise.
            highest = self._component(self._cube(y[None]), tuple(self._names))
            freedom = prod(int(codes.max()) for codes in self._codes)
            self._errors = rng.normal(0, np.sqrt((highest**2).sum() / freedom), errors.shape)

    def shares(self) -> Shares:
        """Split the variance between the main effects and the pairwise interactions."""
        terms: list[AnovaTerm] = [*combinations(self._names, 1), *combinations(self._names, 2)]
        noise = np.nan_to_num(self._variances(self._errors, terms).mean(axis=0))
        observed = self._variances(self._y[None], terms)[0]
        # A replicate holds the noise twice: once observed and once simulated.
        disturbed = self._y + self._errors
        total = disturbed.var(axis=1) - self._errors.var(axis=1).mean()
        total = np.maximum(total, self._y.var() / 4)
        replicates = (self._variances(disturbed, terms) - 2 * noise) / total[:, None]
        estimate = (observed - noise) / self._y.var()
        return Shares(terms, estimate.clip(0, 1), replicates.clip(0, 1))

    def main_effect(self, name: str) -> Array:
        """Return the main effect of a variable at each point."""
        component = self._component(self._cube(self._y[None]), (name,))
        return component.ravel()[self._codes[self._names.index(name)]]

    def _variances(self, rows: Array, terms: list[AnovaTerm]) -> Array:
        cube = self._cube(rows)
        squares = [self._component(cube, term).reshape(len(rows), -1) ** 2 for term in terms]
        return np.column_stack([square.mean(axis=1) for square in squares])

    def _cube(self, rows: Array) -> Array:
        cube = np.empty((len(rows), *(codes.max() + 1 for codes in self._codes)))
        np.moveaxis(cube, 0, -1)[tuple(self._codes)] = rows.T
        return cube

    def _component(self, cube: Array, term: AnovaTerm) -> Array:
        inside = [1 + self._names.index(name) for name in term]
        outside = tuple(axis for axis in range(1, cube.ndim) if axis not in inside)
        component = cube.mean(axis=outside, keepdims=True)
        for axis in inside:
            component = component - component.mean(axis=axis, keepdims=True)
        return component
