"""Loaded datasets, kept for the life of the process within a limit on memory."""

from __future__ import annotations

import sys
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from scipy import sparse

from pytest_mlexp.data.table import Table

_MAX_FINDINGS = 10_000
_MAX_MAPPED = 64
_OVERHEAD = 4096  # of a table, besides its arrays

T = TypeVar("T")


@dataclass
class _Entry:
    table: Table
    size: int
    recipes: set[Hashable] = field(default_factory=set)


class TableCache:
    """Holds each content once, drops the least recently used, and always keeps the newest.

    A recipe is anything that decides a table's content, such as a file's state and options.
    Only tables whose arrays no user can reach belong here.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._size = 0
        self._entries: OrderedDict[tuple[str, str], _Entry] = OrderedDict()
        self._recipes: dict[Hashable, Table] = {}
        self._findings: dict[Hashable, Any] = {}

    def fetch(self, recipe: Hashable, make: Callable[[], Table]) -> Table:
        """Return the recipe's table, making it if it is not held."""
        table = self._recipes.get(recipe) or make()
        entry = self._touch(table) or self._add(table, _measure(table))
        entry.recipes.add(recipe)
        self._recipes[recipe] = entry.table
        return entry.table

    def equal(self, table: Table) -> Table:
        """Return the held table of the same content, or else this one."""
        entry = self._touch(table)
        return entry.table if entry else table

    def adopt(self, table: Table) -> None:
        """Hold a memory-mapped table in place of any equal one."""
        recipes = self._remove((table.key, table.origin)) if self._touch(table) else set()
        # A mapping costs a file descriptor rather than memory.
        self._add(table, min(_measure(table), self._limit // _MAX_MAPPED)).recipes = recipes
        self._recipes.update(dict.fromkeys(recipes, table))

    def remember(self, question: Hashable, find: Callable[[], T]) -> T:
        """Remember something small that costs more to find than the content's key."""
        if question not in self._findings:
            if len(self._findings) >= _MAX_FINDINGS:
                self._findings.clear()
            self._findings[question] = find()
        return cast(T, self._findings[question])

    def _touch(self, table: Table) -> _Entry | None:
        entry = self._entries.get((table.key, table.origin))
        if entry:
            self._entries.move_to_end((table.key, table.origin))
        return entry

    def _add(self, table: Table, size: int) -> _Entry:
        while self._entries and self._size + size > self._limit:
            self._remove(next(iter(self._entries)))
        self._size += size
        entry = self._entries[table.key, table.origin] = _Entry(table, size)
        return entry

    def _remove(self, identity: tuple[str, str]) -> set[Hashable]:
        entry = self._entries.pop(identity)
        self._size -= entry.size
        for recipe in entry.recipes:
            del self._recipes[recipe]
        return entry.recipes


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
