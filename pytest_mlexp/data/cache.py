"""Loaded datasets, kept for the life of the process within a limit on memory."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from operator import itemgetter
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from cachetools import LRUCache
from scipy import sparse

from pytest_mlexp.data.table import Loaded, Table

_MAX_FINDINGS = 10_000
_MAX_MAPPED = 64
_OVERHEAD = 4096  # of a table, besides its arrays

T = TypeVar("T")


class TableCache:
    """Holds each content once, drops the least recently used, and always keeps the newest.

    A recipe is anything that decides a table's content, such as a file's state and options.
    Only tables whose arrays no user can reach belong here.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        # By key and origin: a table, and the room that it takes.
        self._tables: LRUCache[Hashable, tuple[Table, int]] = LRUCache(limit, itemgetter(1))
        self._recipes: LRUCache[Hashable, tuple[str, str]] = LRUCache(_MAX_FINDINGS)
        # By recipe, since equal tables can have different side columns; and the room they take.
        self._meta: LRUCache[Hashable, tuple[Any, int]] = LRUCache(limit, itemgetter(1))
        self._findings: LRUCache[Hashable, Any] = LRUCache(_MAX_FINDINGS)

    def fetch(self, recipe: Hashable, make: Callable[[], Loaded]) -> Loaded:
        """Return the recipe's table, making it if it is not held."""
        if self._recipes.get(recipe) not in self._tables or recipe not in self._meta:
            table, meta = make()
            self._meta[recipe] = meta, min(_OVERHEAD + size_in_bytes(meta), self._limit)
            self._recipes[recipe] = identity = table.key, table.origin
            self._tables.setdefault(identity, (table, min(_measure(table), self._limit)))
        return Loaded(self._tables[self._recipes[recipe]][0], self._meta[recipe][0])

    def equal(self, table: Table) -> Table:
        """Return the held table of the same content, or else this one."""
        return self._tables.get((table.key, table.origin), (table, 0))[0]

    def adopt(self, table: Table) -> None:
        """Serve a memory-mapped table from now on, in place of any equal one."""
        # A mapping costs a file descriptor rather than memory.
        size = min(_measure(table), self._limit // _MAX_MAPPED)
        self._tables[table.key, table.origin] = table, size

    def remember(self, question: Hashable, find: Callable[[], T]) -> T:
        """Remember something small that costs more to find than the content's key."""
        if question not in self._findings:
            self._findings[question] = find()
        return cast(T, self._findings[question])


def _measure(table: Table) -> int:
    return _OVERHEAD + sum(
        map(size_in_bytes, (table.X, table.y, table.groups, table.sample_weight))
    )


def size_in_bytes(data: Any) -> int:
    if isinstance(data, pd.DataFrame | pd.Series):
        return int(np.sum(data.memory_usage(deep=True)))
    if sparse.issparse(data):
        return int(data.data.nbytes + data.indices.nbytes + data.indptr.nbytes)
    if isinstance(data, list):
        return sum(map(sys.getsizeof, data))
    return 0 if data is None else int(data.nbytes)


CACHE = TableCache(limit=1 << 30)
