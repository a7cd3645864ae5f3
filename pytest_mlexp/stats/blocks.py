"""Telling whether rows depend on their neighbours, in blocks of rows or from one to the next."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from pytest_mlexp.stats.rounding import Floats

BLOCKS = 20
FEWEST_ROWS = 10 * BLOCKS
# Each is exceeded by one in a thousand series of independent rows.
_CHI_SQUARED = 43.8  # with BLOCKS - 1 degrees of freedom
_NORMAL = 3.09


def are_dependent(values: Floats, strata: NDArray[np.intp]) -> bool:
    """Say whether neighbouring values are more alike than those of independent rows would be.

    Each value is taken less the mean of its stratum, so rows may be sorted by their strata.
    """
    means = np.bincount(strata, values) / np.maximum(np.bincount(strata), 1)
    centred = values - means[strata]
    if len(values) < FEWEST_ROWS or centred.std() <= 1e-12 * np.abs(values).max():
        return False
    return _blocks_differ(centred) or _follow_each_other(centred)


def _blocks_differ(centred: Floats) -> bool:
    """This finds slow drift."""
    size = len(centred) // BLOCKS
    means = centred[: size * BLOCKS].reshape(BLOCKS, size).mean(axis=1)
    return (BLOCKS - 1) * size * float(means.var(ddof=1) / centred.var()) > _CHI_SQUARED


def _follow_each_other(centred: Floats) -> bool:
    """This finds short runs. The products give their own scale, so no one pair can decide."""
    products = centred[1:] * centred[:-1]
    return float(products.sum()) > _NORMAL * math.sqrt(products @ products)
