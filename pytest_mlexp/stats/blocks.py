"""Telling whether rows depend on their neighbours, from the means of blocks of rows."""

from __future__ import annotations

import numpy as np

from pytest_mlexp.stats.rounding import Floats

BLOCKS = 20
FEWEST_ROWS = 10 * BLOCKS
_CRITICAL = 43.8  # chi-squared with BLOCKS - 1 degrees of freedom, at 0.001


def are_dependent(values: Floats) -> bool:
    """Say whether the means of consecutive blocks vary more than independent rows' would."""
    size = len(values) // BLOCKS
    variance = float(values.var())
    if len(values) < FEWEST_ROWS or variance <= 1e-24 * float(np.abs(values).max()) ** 2:
        return False
    means = values[: size * BLOCKS].reshape(BLOCKS, size).mean(axis=1)
    return (BLOCKS - 1) * size * float(means.var(ddof=1)) / variance > _CRITICAL
