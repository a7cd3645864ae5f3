"""The guard against pandas objects whose labels put the rows in different orders."""

from __future__ import annotations

import itertools
from typing import Any

import pandas as pd

from pytest_mlexp.data.guards.leaks import way_out
from pytest_mlexp.errors import DataError


def refuse_mismatched_indexes(given: dict[str, Any]) -> None:
    """Rows are matched by position, which is wrong where their labels say otherwise."""
    indexes = [(n, v.index) for n, v in given.items() if isinstance(v, pd.DataFrame | pd.Series)]
    for (first, index), (second, other) in itertools.combinations(indexes, 2):
        if _disagree(index, other):
            raise DataError(
                f"The index of {second} disagrees with that of {first}, and rows are matched by "
                f"position. Pass {second}.loc[{first}.index] to match them by label, or "
                f"{second}.to_numpy() if the positions are right. {way_out('index_mismatch')}"
            )


def _disagree(index: pd.Index, other: pd.Index) -> bool:
    if index.nlevels != other.nlevels or index.equals(other):
        return False
    shared = index.isin(other)
    positions = pd.RangeIndex(len(index))
    if index.equals(positions) or other.equals(positions):
        # A Series made from an array has no labels of its own, unless the other has just these.
        return bool(shared.all() and other.isin(index).all())
    return bool(shared.any())
