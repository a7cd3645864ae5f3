"""The files that the cells of X name, which any step may open: documents, images, recordings."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pytest_mlexp.fingerprint.paths import file_digest
from pytest_mlexp.hashing import digest

# Asking the file system about every cell of a large table of text would take seconds.
_PROBED_ROWS = 50


def named_files(X: Any) -> str:
    """Return a digest of the files that X names, or "" if it has no column of paths."""
    digests = [
        file_digest(os.fspath(cell)) if _is_file(cell) else None
        for column in _text_columns(X)
        if any(map(_is_file, _probes(column)))
        for cell in column
    ]
    return digest(digests) if digests else ""


def _text_columns(X: Any) -> Iterator[Any]:
    if isinstance(X, pd.Series):
        X = X.to_frame()
    if isinstance(X, pd.DataFrame):
        yield from (X.iloc[:, at].array for at, dtype in enumerate(X.dtypes) if dtype.kind in "OU")
    elif isinstance(X, np.ndarray) and X.dtype.kind in "OUT":
        yield from X.reshape(len(X), -1).T
    elif isinstance(X, list | tuple):
        yield from zip(*X, strict=False) if isinstance(X[0], list | tuple) else [X]
    elif hasattr(X, "get_columns"):  # polars
        yield from (column for column in X.get_columns() if not column.dtype.is_numeric())


def _probes(column: Any) -> set[Any]:
    cells = column[:: max(1, len(column) // _PROBED_ROWS)]
    return {cell for cell in cells if isinstance(cell, str | os.PathLike)}


def _is_file(cell: object) -> bool:
    return isinstance(cell, str | os.PathLike) and os.path.isfile(cell)
