"""Keys of data that change with its content, and with nothing else."""

from __future__ import annotations

import copyreg
import marshal
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xxhash
from numpy.typing import NDArray
from scipy import sparse

from pytest_mlexp.errors import DataError

_PLAIN = frozenset({str, bytes, int, float, complex, bool, type(None)})
_BLOCK_BYTES = 1 << 22
_ONE_BLOCK_BYTES = 1 << 26  # a frame that may be copied into one array
_BLOCK_ITEMS = 1 << 14


def content_key(value: object) -> str:
    """Return a key of the values, types, names and order in some data.

    Memory layout, addresses and the process do not matter, and no large array is copied.
    """
    hasher = _Hasher()
    try:
        hasher.add(value)
    except RecursionError:
        raise DataError(
            "The data holds objects that refer to themselves, so its content cannot be "
            "identified. Convert them to arrays, text, lists or dicts."
        ) from None
    return hasher.state.hexdigest()


class _Hasher:
    """Feeds a value to one hash, part by part, each after a tag of its type and size."""

    def __init__(self) -> None:
        self.state = xxhash.xxh3_128()

    def plain(self, *values: Any) -> None:
        # Version 2 is the last whose bytes do not depend on which objects are shared.
        self.state.update(marshal.dumps(values, 2))

    def add(self, value: Any) -> None:
        kind = type(value)
        if kind in _PLAIN:
            self.plain(value)
        elif kind in (np.ndarray, np.memmap) or isinstance(value, np.generic):
            self.array(np.asarray(value))
        elif kind in (list, tuple):
            self.sequence(kind.__name__, value)
        elif kind is dict:
            self.sequence("dict", [*value, *value.values()])
        elif kind in (set, frozenset):
            self.sequence(kind.__name__, sorted(map(content_key, value)))
        elif isinstance(value, pd.DataFrame):
            self.frame(value)
        elif isinstance(value, pd.Series):
            self.sequence("series", [value.name, value.index, value.attrs])
            self.column(value)
        elif isinstance(value, pd.Index):
            self.index(value)
        elif sparse.issparse(value):
            self.sparse(value)
        else:
            self.instance(value)

    def sequence(self, kind: str, items: Any) -> None:
        self.plain(kind, len(items))
        for start in range(0, len(items), _BLOCK_ITEMS):
            block = items[start : start + _BLOCK_ITEMS]
            if _PLAIN.issuperset(map(type, block)):
                self.plain("block", *block)
            else:
                for item in block:
                    self.add(item)

    def array(self, array: NDArray[Any]) -> None:
        self.plain("array", array.dtype.str, array.shape, array.dtype.names)
        if array.dtype.names:
            for name in array.dtype.names:
                self.array(array[name])
        elif array.dtype.kind in "OT":
            self.sequence("objects", array.ravel().tolist())
        elif array.size:
            rows = np.atleast_1d(array)
            step = max(1, _BLOCK_BYTES * len(rows) // max(1, rows.nbytes))
            for start in range(0, len(rows), step):
                self.state.update(rows[start : start + step].ravel().view(np.uint8).data)

    def frame(self, frame: pd.DataFrame) -> None:
        self.sequence("frame", [frame.columns, frame.index, frame.attrs])
        dtype, *others = set(frame.dtypes.tolist()) or [None]
        if isinstance(dtype, np.dtype) and not others and frame.size * 8 <= _ONE_BLOCK_BYTES:
            for values in frame.to_numpy().T:  # the same bytes, without making a Series of each
                self.array(values)
        else:
            for _, column in frame.items():
                self.column(column)

    def index(self, index: pd.Index) -> None:
        self.sequence("index", list(index.names))
        if isinstance(index, pd.RangeIndex):
            self.array(np.arange(index.start, index.stop, index.step))
        else:
            for level in range(index.nlevels):
                self.column(index.get_level_values(level))

    def column(self, column: pd.Series | pd.Index) -> None:
        dtype = column.dtype
        if isinstance(dtype, np.dtype):
            self.array(column.to_numpy())
        elif isinstance(dtype, pd.CategoricalDtype):
            self.plain("category", bool(dtype.ordered))
            self.column(dtype.categories)
            self.array(column.array.codes)
        elif isinstance(dtype, pd.StringDtype) and isinstance(column, pd.Index):
            # Names and categories are objects in pandas 2 and strings in pandas 3.
            self.array(column.to_numpy(dtype=object))
        elif isinstance(dtype, pd.DatetimeTZDtype):
            self.plain("zoned", str(dtype))
            self.array(column.array.tz_convert(None).to_numpy())
        else:
            self.plain("extension", str(dtype))
            self.array(column.array.to_numpy(dtype=object, na_value=None))

    def sparse(self, matrix: Any) -> None:
        self.plain(type(matrix).__name__, tuple(map(int, matrix.shape)))
        matrix = matrix.tocsr()
        if not matrix.has_sorted_indices:
            matrix = matrix.sorted_indices()
        for part in (matrix.indptr, matrix.indices, matrix.data):
            self.array(part)

    def instance(self, value: Any) -> None:
        """Add a library's object, such as a date, by what pickle would save of it."""
        named = value if hasattr(value, "__qualname__") else type(value)
        module = getattr(named, "__module__", None) or "builtins"
        if not _is_library(module):
            raise DataError(
                f"The data holds a {named.__qualname__} from {module}. An edit to that code would "
                "go unnoticed and leave stale results. Store arrays, text, lists or dicts, and "
                "build your objects from them in a step of the pipeline."
            )
        self.plain("instance", module, named.__qualname__)
        if named is value:
            return
        try:
            reducer = copyreg.dispatch_table.get(type(value))
            parts = reducer(value) if reducer else value.__reduce_ex__(4)
        except TypeError as error:
            raise DataError(
                f"The data holds a {named.__qualname__}, whose content cannot be read ({error}). "
                "Store arrays, text, lists or dicts."
            ) from None
        if not isinstance(parts, str):
            # The last two parts are iterators over the items of a container.
            parts = [*parts[:3], *(list(items or ()) for items in parts[3:5])]
        self.add(parts)


def _is_library(module: str) -> bool:
    if module.partition(".")[0] in sys.stdlib_module_names:
        return True
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
