"""Random classification problems whose properties can be varied one at a time."""

from __future__ import annotations

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pytest_mlexp.errors import DataError


def make_concept(
    n_samples: int = 500,
    n_features: int = 10,
    *,
    n_classes: int = 2,
    imbalance: float = 0.0,
    noise: float = 0.0,
    nominal_share: float = 0.0,
    interaction: int = 1,
    complexity: int = 1,
    random_state: int | np.random.Generator | np.random.RandomState | None = None,
) -> tuple[pd.DataFrame, NDArray[np.int64]]:
    """Draw a random concept, and examples of it.

    The concept is a sum of terms of falling weight, each the product of the effects of
    `interaction` features. The classes are bands of that sum.

    Parameters
    ----------
    n_samples, n_features, n_classes : int
        The numbers of rows, features and classes.
    imbalance : float in [0, 1)
        The smallest class is `1 - imbalance` times the size of the largest.
    noise : float in [0, 1]
        The share of rows whose labels are shuffled among them, which keeps the classes' sizes.
    nominal_share : float in [0, 1]
        The share of features that are categories, with unordered integer values.
    interaction : int
        How many features act together. Above 1, no feature moves the sum's mean by itself.
    complexity : int
        How often a numeric feature's effect changes sign. A nominal one has two more values.
    random_state : int or NumPy Generator, optional
        The seed. `Dataset.from_function` and a sweep give it one if you do not.

    Returns
    -------
    X : DataFrame
        The features, named "x0", "x1" and so on. Numeric ones lie between 0 and 1.
    y : array of int
        The classes, numbered from 0.

    Examples
    --------
    >>> X, y = make_concept(100, 4, n_classes=3, random_state=0)
    >>> X.shape
    (100, 4)
    """
    _require_count("n_classes", n_classes, 2)
    _require_count("n_samples", n_samples, n_classes)
    _require_count("interaction", interaction, 1)
    _require_count("n_features", n_features, interaction)
    _require_count("complexity", complexity, 1)
    _require_shares(imbalance=imbalance, noise=noise, nominal_share=nominal_share)
    if imbalance == 1:
        raise DataError("imbalance=1 would leave a class empty. Use a smaller value.")

    rng = np.random.default_rng(random_state)
    values = rng.random((n_features, n_samples))
    effects = np.sqrt(2) * np.cos(np.pi * complexity * values)
    relevant = rng.permutation(n_features)[: n_features - n_features % interaction]
    terms = relevant.reshape(-1, interaction)
    weights = rng.choice([-1, 1], len(terms)) / np.arange(1, len(terms) + 1)
    columns: list[Any] = list(values)
    levels = complexity + 2
    for feature in rng.permutation(n_features)[: round(nominal_share * n_features)]:
        codes = (values[feature] * levels).astype(int)
        columns[feature] = pd.Categorical.from_codes(codes, range(levels))
        effect = rng.standard_normal(levels)
        effects[feature] = ((effect - effect.mean()) / effect.std())[codes]

    score = (weights[:, None] * effects[terms].prod(axis=1)).sum(axis=0)
    y = _cut_into_classes(score, n_classes, imbalance)
    noisy = rng.permutation(n_samples)[: round(noise * n_samples)]
    y[noisy] = y[rng.permutation(noisy)]
    return pd.DataFrame({f"x{index}": column for index, column in enumerate(columns)}), y


def _cut_into_classes(
    score: NDArray[np.float64], n_classes: int, imbalance: float
) -> NDArray[np.int64]:
    """Cut between distinct scores, so that equal rows never get different labels."""
    shares = np.geomspace(1, 1 - imbalance, n_classes)
    wanted = np.cumsum(shares)[:-1] / shares.sum() * len(score)
    _, rank, counts = np.unique(score, return_inverse=True, return_counts=True)
    if len(counts) < n_classes:
        raise DataError(
            f"These nominal features allow only {len(counts)} classes, not {n_classes}. Raise "
            "n_features or complexity."
        )
    below = np.cumsum(counts)
    cuts: list[int] = []
    for done, rows in enumerate(wanted):
        nearest = int(np.abs(below - rows).argmin())
        # Every class, before and after this cut, keeps at least one score.
        earliest, latest = cuts[-1] + 1 if cuts else 0, len(counts) - n_classes + done
        cuts.append(min(max(nearest, earliest), latest))
    return np.searchsorted(cuts, rank).astype(np.int64)


def _require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"{name} must be a whole number of at least {least} here, not {value!r}.")


def _require_shares(**shares: Any) -> None:
    for name, value in shares.items():
        if not isinstance(value, Real) or not 0 <= float(value) <= 1:
            raise DataError(f"{name} must be between 0 and 1, not {value!r}.")
