"""The common metrics, for many folds at once. Each equals scikit-learn's, or is NaN for 0/0.

Sums run in row order within a fold, so a score never depends on which folds came with it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

ScoreArray = NDArray[np.float64]


class Stack:
    """The rows of several folds, end to end. Labels are codes from 0 to `classes` - 1."""

    def __init__(
        self,
        y: Sequence[NDArray[Any]],
        predicted: Sequence[NDArray[Any]],
        weights: Sequence[NDArray[np.float64]] | None,
        classes: int = 0,
    ) -> None:
        self.sizes = np.array([len(part) for part in y])
        self.fold = np.arange(len(y)).repeat(self.sizes)
        self.y = np.concatenate(y)
        self.predicted = np.concatenate(predicted)
        self.weights = np.ones(len(self.y)) if weights is None else np.concatenate(weights)
        self.classes = classes
        self.positive = 1

    def sum(self, values: Any) -> NDArray[Any]:
        return np.bincount(self.fold, self.weights * values, len(self.sizes))

    def mean(self, values: Any) -> ScoreArray:
        return self.sum(values) / np.bincount(self.fold, self.weights, len(self.sizes))

    @cached_property
    def confusion(self) -> tuple[ScoreArray, ScoreArray, ScoreArray]:
        """The weight of hits, of true labels and of predicted labels, by fold and class."""
        hits = self.by_class(self.y, self.weights * (self.y == self.predicted))
        true = self.by_class(self.y, self.weights)
        return hits, true, self.by_class(self.predicted, self.weights)

    def by_class(self, labels: NDArray[Any], weights: ScoreArray | None) -> NDArray[Any]:
        cells = np.bincount(
            self.fold * self.classes + labels, weights, len(self.sizes) * self.classes
        )
        return cells.reshape(-1, self.classes)

    @cached_property
    def residuals(self) -> ScoreArray:
        residuals = self.y.astype(float) - self.predicted
        return np.where(np.isfinite(residuals), residuals, np.nan)


def accuracy(stack: Stack) -> ScoreArray:
    return stack.mean(stack.y == stack.predicted)


def error_rate(stack: Stack) -> ScoreArray:
    return 1 - accuracy(stack)


def balanced_accuracy(stack: Stack) -> ScoreArray:
    hits, true, _ = stack.confusion
    return _ratio(hits, true).sum(axis=1, where=true > 0) / (true > 0).sum(axis=1)


def matthews(stack: Stack) -> ScoreArray:
    hits, true, predicted = stack.confusion
    total = true.sum(axis=1)
    covariance = hits.sum(axis=1) * total - (true * predicted).sum(axis=1)
    spreads = [
        (side * (side.sum(axis=1, keepdims=True) - side)).sum(axis=1) for side in (true, predicted)
    ]
    correlation = _ratio(covariance, np.sqrt(spreads[0] * spreads[1]))
    # As predictions near a constant, the correlation tends to 0. Precision has no such limit.
    return np.where((spreads[0] > 0) & (spreads[1] == 0), 0.0, correlation)


def cohen_kappa(stack: Stack) -> ScoreArray:
    hits, true, predicted = stack.confusion
    total, by_chance = true.sum(axis=1), (true * predicted).sum(axis=1)
    return _ratio(hits.sum(axis=1) * total - by_chance, total**2 - by_chance)


def _averaged(
    terms: Callable[..., tuple[ScoreArray, ScoreArray]], average: str, stack: Stack
) -> ScoreArray:
    above, below = terms(*stack.confusion)
    if average == "micro":
        return _ratio(above.sum(axis=1), below.sum(axis=1))
    by_class = _ratio(above, below)
    if average == "binary":
        return by_class[:, stack.positive]
    if average == "weighted":
        shares = stack.confusion[1]
    else:
        shares = (stack.by_class(stack.y, None) + stack.by_class(stack.predicted, None) > 0) * 1.0
    return _ratio((by_class * shares).sum(axis=1, where=shares > 0), shares.sum(axis=1))


def roc_auc(stack: Stack) -> ScoreArray:
    ends = stack.sizes.cumsum()
    scores = stack.predicted if stack.predicted.ndim == 1 else stack.predicted[:, 1]
    areas = np.full(len(ends), np.nan)
    for fold, rows in enumerate(map(slice, ends - stack.sizes, ends)):
        levels, rank = np.unique(scores[rows], return_inverse=True)
        mass = np.bincount(2 * rank + stack.y[rows], stack.weights[rows], 2 * len(levels))
        negative, positive = mass[0::2], mass[1::2]
        pairs = negative.sum() * positive.sum()
        if pairs and np.isfinite(levels).all():
            areas[fold] = (positive * (negative.cumsum() - negative / 2)).sum() / pairs
    return areas


def log_loss(stack: Stack) -> ScoreArray:
    tiny = np.finfo(stack.predicted.dtype).eps
    chosen = stack.predicted[np.arange(len(stack.y)), stack.y].clip(tiny, 1 - tiny)
    valid = ((stack.predicted >= 0) & (stack.predicted <= 1 + 100 * tiny)).all(axis=1)
    return stack.mean(np.where(valid, -np.log(chosen.astype(float)), np.nan))


def squared_error(stack: Stack) -> ScoreArray:
    return stack.mean(stack.residuals**2)


def r2(stack: Stack) -> ScoreArray:
    unexplained = stack.sum(stack.residuals**2)
    total = stack.sum((stack.y - stack.mean(stack.y)[stack.fold]) ** 2)
    return 1 - _ratio(unexplained, total)


def _ratio(above: ScoreArray, below: ScoreArray) -> ScoreArray:
    return np.divide(above, below, out=np.full(above.shape, np.nan), where=below != 0)


_TERMS: dict[str, Callable[..., tuple[ScoreArray, ScoreArray]]] = {
    "precision": lambda hits, true, predicted: (hits, predicted),
    "recall": lambda hits, true, predicted: (hits, true),
    "f1": lambda hits, true, predicted: (2 * hits, true + predicted),
    "jaccard": lambda hits, true, predicted: (hits, true + predicted - hits),
}
_AVERAGES = {"": "binary", "_macro": "macro", "_micro": "micro", "_weighted": "weighted"}

Formula = Callable[[Stack], ScoreArray]

FOR_CLASSES: dict[str, Formula] = {
    "accuracy": accuracy,
    "error_rate": error_rate,
    "balanced_accuracy": balanced_accuracy,
    "matthews_corrcoef": matthews,
    "cohen_kappa": cohen_kappa,
    "roc_auc": roc_auc,
    "log_loss": log_loss,
    **{
        name + suffix: partial(_averaged, terms, average)
        for name, terms in _TERMS.items()
        for suffix, average in _AVERAGES.items()
    },
}
FOR_NUMBERS: dict[str, Formula] = {
    "r2": r2,
    "mean_squared_error": squared_error,
    "root_mean_squared_error": lambda stack: np.sqrt(squared_error(stack)),
    "mean_absolute_error": lambda stack: stack.mean(np.abs(stack.residuals)),
}
