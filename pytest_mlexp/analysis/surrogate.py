"""A sparse model of main effects and pairwise interactions, whose terms split the variance.

Each variable gets a dictionary of centred functions of its rank. Products of two such functions
are pure interactions where the variables are drawn independently, so the variances of the
fitted terms are the model's Sobol indices.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations, compress
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from pytest_mlexp.analysis.variables import ABSENT, Variable, codes_of, is_numeric
from pytest_mlexp.records import Level

AnovaTerm = tuple[str, ...]
Array = NDArray[np.float64]

DEGREE = 6
PAIR_DEGREE = 3
STEPS = 19
CV_FOLDS = 10
MAX_FUNCTIONS = 80


class Shares(NamedTuple):
    """Each term's share of the variance, with draws x terms replicates of it."""

    terms: list[AnovaTerm]
    estimate: Array
    replicates: Array


class Surrogate:
    """The model of `y` on the variables, judged on points that it was not fitted to.

    Values with one number in `points`, such as several algorithms' scores on one random dataset,
    share their noise: they are held out and resampled together.
    """

    def __init__(
        self,
        variables: Mapping[str, Variable],
        y: Array,
        points: NDArray[np.intp],
        rng: np.random.Generator,
        *,
        pairs: bool = True,
    ) -> None:
        blocks, self._parents = _dictionary(variables, pairs)
        self._terms = list(blocks)
        self._functions = np.column_stack(list(blocks.values()))
        self._owner = np.repeat(np.arange(len(blocks)), [b.shape[1] for b in blocks.values()])
        self._penalty = _penalties(blocks) * _design_effects(self._functions, points)
        self._y, self._points, self._rng = y, points, rng
        self._chosen = _select(self._functions, y, self._penalty)
        self._residuals = self._held_out_residuals()

    def shares(self, draws: int) -> Shares:
        """Split the held-out R² between the terms, and bootstrap the points."""
        count = len(self._y)
        estimate = self._split(self._chosen, np.ones(count), held_out=True)
        # A term that was left out still needs an upper bound: give it its simplest function.
        simplest = np.unique(self._owner, return_index=True)[1]
        left_out = [int(index) for index in simplest if self._owner[index] not in self._used]
        mains = [index for index in left_out if len(self._terms[self._owner[index]]) == 1]
        padded = self._chosen + mains[: max(0, count // 2 - len(self._chosen))]
        weights = self._rng.exponential(size=(draws, self._points.max() + 1))[:, self._points]
        # Held-out R² errs low and fitted R² high, so half of the replicates use each.
        replicates = np.array(
            [self._split(padded, w, held_out=draw % 2 == 0) for draw, w in enumerate(weights)]
        )
        return Shares(self._terms, estimate, replicates)

    def main_effect(self, name: str) -> Array:
        """Return the fitted main effect of a variable at each point."""
        terms = self._fitted_terms(self._chosen, np.ones(len(self._y)))
        return terms[:, self._terms.index((name,))]

    @property
    def _used(self) -> set[int]:
        return set(self._owner[self._chosen].tolist())

    def _held_out_residuals(self) -> Array:
        folds = self._rng.permutation(self._points.max() + 1)[self._points] % CV_FOLDS
        residuals = np.empty_like(self._y)
        for fold in np.unique(folds):
            train = folds != fold
            chosen = _select(self._functions[train], self._y[train], self._penalty)
            design = np.column_stack([np.ones(len(train)), self._functions[:, chosen]])
            coefficients = np.linalg.lstsq(design[train], self._y[train])[0]
            predicted = np.clip(design[~train] @ coefficients, self._y.min(), self._y.max())
            residuals[~train] = self._y[~train] - predicted
        return residuals

    def _fitted_terms(self, chosen: list[int], weights: Array) -> Array:
        functions = self._functions[:, chosen]
        functions = functions - np.average(functions, axis=0, weights=weights)
        weighted = functions.T * weights
        coefficients = np.linalg.lstsq(weighted @ functions, weighted @ self._y)[0]
        terms = np.zeros((len(weights), len(self._terms)))
        for index, function, coefficient in zip(chosen, functions.T, coefficients, strict=True):
            owner = self._owner[index]
            terms[:, owner] += coefficient * function
            # In a resample a product's parents are off centre, so part of it is main effect.
            for main, part in self._main_parts(index, weights):
                terms[:, owner] -= coefficient * part
                terms[:, main] += coefficient * part
        return terms

    def _main_parts(self, index: int, weights: Array) -> list[tuple[int, Array]]:
        term = self._terms[self._owner[index]]
        if len(term) == 1:
            return []
        first, second = (self._parents[name] for name in term)
        offset = index - self._owner.searchsorted(self._owner[index])
        row, column = divmod(offset, second.shape[1])
        u, v = first[:, row], second[:, column]
        u_mean, v_mean = weights @ u / weights.sum(), weights @ v / weights.sum()
        mains = [self._terms.index((name,)) for name in term]
        return [(mains[0], (u - u_mean) * v_mean), (mains[1], (v - v_mean) * u_mean)]

    def _split(self, chosen: list[int], weights: Array, *, held_out: bool) -> Array:
        terms = self._fitted_terms(chosen, weights)
        centred = self._y - np.average(self._y, weights=weights)
        residuals = self._residuals if held_out else centred - terms.sum(axis=1)
        explained = max(0.0, float(1 - (weights @ residuals**2) / (weights @ centred**2)))
        variances = weights @ terms**2
        return variances * explained / variances.sum() if variances.any() else variances


def _penalties(blocks: Mapping[AnovaTerm, Array]) -> Array:
    """Return each function's price in the extended BIC.

    The more candidates of a kind, the likelier that one of them fits noise. Within a term, the
    simple functions come first and are the likeliest to be real.
    """
    rivals = Counter(map(len, blocks))
    prices = []
    for term, block in blocks.items():
        prior = 1 / np.arange(1, block.shape[1] + 1)
        prices.append(np.log(len(block)) - 2 * np.log(prior / prior.sum() / rivals[len(term)]))
    return np.concatenate(prices)


def _design_effects(functions: Array, points: NDArray[np.intp]) -> Array:
    """Return how many times each function meets the noise that a point's values share."""
    sums = np.zeros((points.max() + 1, functions.shape[1]))
    np.add.at(sums, points, functions)
    return np.maximum(1, (sums**2).sum(axis=0) / ((functions**2).sum(axis=0) + 1e-9))


def _select(functions: Array, y: Array, penalty: Array) -> list[int]:
    """Choose functions by forward least squares, up to the best extended BIC on the way."""
    count = len(y)
    rest, residual = functions - functions.mean(axis=0), y - y.mean()
    floor = 1e-10 * (residual @ residual)
    chosen: list[int] = []
    score, best_score, best_size = 0.0, 0.0, 0
    # One useless step is no reason to stop: the next can complete a shape.
    while len(chosen) < min(count // 3, MAX_FUNCTIONS, best_size + 3):
        error = residual @ residual
        if error <= floor:
            break
        norms = np.einsum("ij,ij->j", rest, rest)
        gains = (residual @ rest) ** 2 / np.where(norms > 1e-6 * count, norms, np.inf)
        # Counting the degrees of freedom that remain keeps a small sample from being memorised.
        freedom = count - len(chosen) - 2
        changes = freedom * np.log(np.maximum(error - gains, floor) / error) + penalty
        index = int(np.argmin(np.where(gains > 0, changes.round(8), np.inf)))
        if gains[index] == 0:
            break
        unit = rest[:, index] / np.sqrt(norms[index])
        residual = residual - unit * (unit @ residual)
        rest -= np.outer(unit, unit @ rest)
        chosen.append(index)
        score += changes[index]
        if score < best_score:
            best_score, best_size = score, len(chosen)
    return chosen[:best_size]


def _dictionary(
    variables: Mapping[str, Variable], pairs: bool
) -> tuple[dict[AnovaTerm, Array], dict[str, Array]]:
    """Return each term's functions, and each variable's functions that went into products."""
    blocks: dict[AnovaTerm, Array] = {}
    parents = {}
    for name, column in variables.items():
        blocks[name,], parents[name] = _basis(column)
    for first, second in combinations(variables, 2) if pairs else ():
        pairs_of_levels = list(zip(variables[first], variables[second], strict=True))
        both = np.array([ABSENT not in levels for levels in pairs_of_levels])
        if _crossed(list(compress(pairs_of_levels, both))):
            # Centred where both exist, so that the product holds nothing of a main effect.
            u, v = (
                (parents[x] - parents[x][both].mean(axis=0)) * both[:, None]
                for x in (first, second)
            )
            blocks[first, second] = (u[:, :, None] * v[:, None, :]).reshape(len(both), -1)
    return blocks, parents


def _crossed(pairs: Sequence[tuple[object, object]]) -> bool:
    """Whether both sides vary. A parameter of one algorithm does not cross the algorithm."""
    return bool(pairs) and all(len(set(side)) > 1 for side in zip(*pairs, strict=True))


def _basis(column: Variable) -> tuple[Array, Array]:
    """Return a variable's functions for its main effect, and those for its interactions.

    They have mean 0 and variance 1 where the variable exists, and are 0 elsewhere.
    """
    present = np.array([level is not ABSENT for level in column])
    levels = [level for level in column if level is not ABSENT]
    blocks = _ordered(levels) if is_numeric(levels) else (_indicators(levels),) * 2
    padded = []
    for block in blocks:
        block = block[:, block.std(axis=0) > 1e-9]
        full = np.zeros((len(column), block.shape[1]))
        full[present] = (block - block.mean(axis=0)) / block.std(axis=0)
        padded.append(full)
    return padded[0], padded[1]


def _ordered(levels: Sequence[Level]) -> tuple[Array, Array]:
    values = np.array(levels, dtype=float)
    distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = ((np.cumsum(counts) - counts / 2) / len(values))[codes]
    polynomials = legvander(2 * ranks - 1, min(DEGREE, len(distinct) - 1))[:, 1:]
    cuts = np.unique(np.quantile(values, np.arange(1, STEPS + 1) / (STEPS + 1), method="lower"))
    steps = (values[:, None] > cuts).astype(float)
    # The raw value follows a long tail that ranks flatten.
    raw = values[:, None]
    return (
        np.column_stack([polynomials, raw, steps]),
        np.column_stack([polynomials[:, :PAIR_DEGREE], raw, ranks[:, None] > (0.25, 0.5, 0.75)]),
    )


def _indicators(levels: Sequence[Level]) -> Array:
    codes = codes_of(levels)
    return np.eye(codes.max() + 1)[codes]
