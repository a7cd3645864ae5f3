"""The variance that a cross-validation's fold scores hide, and its rows' scores show."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from pytest_mlexp.stats.rounding import Floats
from pytest_mlexp.stats.student import Student


def widened(t: Student, scores: Floats, folds: NDArray[np.intp]) -> Student:
    """Return the corrected t, with a larger standard error if the rows call for one.

    Both arrays are repeats x rows: each row's score, and the fold in which it was tested.
    Stratified folds hide the luck in the class shares, so the variance is at least that of a mean
    of the rows' scores. What the choice of training rows adds comes on top.
    """
    # The rows have many more degrees of freedom than the t.
    of_test_rows = float(scores.mean(axis=0).var()) / scores.shape[1] / t.stretch**2
    variance = max(t.se**2, of_test_rows) + training_variance(scores, folds)
    # A constant, or an unchanged estimate, must not gain a variance of rounding errors.
    is_dust = variance - t.se**2 <= (1e-12 * max(abs(t.estimate), np.abs(scores).max())) ** 2
    return t if is_dust else t._replace(se=math.sqrt(variance))


def training_variance(scores: Floats, folds: NDArray[np.intp]) -> float:
    """Return the variance that clearly comes from which rows there were to train on.

    If some training rows make for a better model, the rows of a fold all do better or worse than
    they do in other repeats. Their covariance is then the variance of the folds' models. Those
    share most of their rows, so whole samples vary k - 1 times as much, as in a jackknife.

    Only the covariance's lower 95% limit counts. A full tree's predictions change at random from
    fold to fold, which the corrected t allows for, and which makes the covariance noisy.
    """
    repeats, k = len(scores), int(folds.max()) + 1
    if repeats < 2:
        return 0.0
    return clear_excess(*model_variance(scores, folds), df=(repeats - 1) * (k - 1))


def model_variance(scores: Floats, folds: NDArray[np.intp]) -> tuple[float, float]:
    """Return the variance that the folds' models seem to add, and what chance would make it."""
    repeats, k = len(scores), int(folds.max()) + 1
    deviations = (scores - scores.mean(axis=0)).ravel()
    models = (folds + k * np.arange(repeats)[:, None]).ravel()
    together = float(np.square(np.bincount(models, deviations)).sum())
    scale = (k - 1) * repeats / (repeats - 1) / float(np.square(np.bincount(models)).sum())
    return scale * together, scale * float(deviations @ deviations)


def clear_excess(seen: float, by_chance: float, df: int) -> float:
    """Return the lower 95% limit of the part of a variance that is not chance."""
    return max(seen - by_chance * float(special.chdtri(df, 0.05)) / df, 0.0)
