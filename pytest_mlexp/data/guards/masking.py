"""Keeping the cells of a dataset out of messages that are stored."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pytest_mlexp.data.table import Table

_CELL = "<cell>"
# A shorter cell, such as "no" or 150, is in a message by chance, unless it is quoted.
_SHORTEST_BARE = 5
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?!\w)")
# NumPy rounds the numbers that it prints, so they equal no cell. Its rows have no commas.
_PRINTED_ROW = re.compile(r"\[\s*+(?:(?:-?\d[\d.e+-]*+|nan|\.\.\.)(?:\s++|(?=\]))){2,}+\]")


def without_cells(message: str, table: Table | None) -> str:
    """Mask the features' and groups' values that a message repeats."""
    if table is None or not message.strip():
        return message
    message = _PRINTED_ROW.sub(f"[{_CELL} ...]", message)
    numbers = {text for text in _NUMBER.findall(message) if len(text) >= _SHORTEST_BARE}
    found: set[str] = set()
    for cells in (*_arrays(table.X), *_arrays(table.groups)):
        if cells.dtype.kind not in "iuf":
            found.update(text for text in _spellings(cells) if text in message)
        else:
            # A Python float is compared in the array's own precision.
            found.update(text for text in numbers if (cells == float(text)).any())
    for text in sorted(found, key=len, reverse=True):
        quoted = rf"""(?<=['"]){re.escape(text)}(?=['"])"""
        bare = rf"(?<!\w){re.escape(text)}(?!\w)"
        message = re.sub(bare if len(text) >= _SHORTEST_BARE else quoted, _CELL, message)
    return message


def _arrays(values: Any) -> Iterator[np.ndarray]:
    if isinstance(values, pd.DataFrame):
        yield from (column.to_numpy() for _, column in values.items())
    elif sparse.issparse(values):
        yield values.tocoo().data
    elif isinstance(values, list | tuple):
        yield np.fromiter(values, dtype=object)
    elif values is not None:
        with suppress(TypeError, ValueError):  # the learner's error matters more than this one
            yield np.asarray(values)


def _spellings(cells: np.ndarray) -> set[str]:
    """Return each cell as `str` prints it, and as `repr` does between its quotes."""
    if cells.dtype.kind == "M":
        cells = pd.to_datetime(np.unique(cells)).to_numpy(dtype=object)
    texts = set(_texts(cells.ravel().tolist())) - {""}
    return texts | {repr(text)[1:-1] for text in texts}


def _texts(cells: Any) -> Iterator[str]:
    for cell in cells:
        if isinstance(cell, dict):
            yield from _texts(cell.values())
        elif isinstance(cell, list | tuple):
            yield from _texts(cell)
        elif not isinstance(cell, bool | np.ndarray):
            yield str(cell)
