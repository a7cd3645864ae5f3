"""The forms in which users may give features and targets, for type checkers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Protocol, SupportsFloat, TypeAlias


class Shaped(Protocol):
    """A NumPy array, a sparse matrix, or a DataFrame or Series of pandas or polars."""

    # Naming those classes would accept anything, wherever a library has no type stubs.
    @property
    def shape(self) -> tuple[int, ...]: ...


# No `Sequence`: a path or a column's name is one.
Features: TypeAlias = Shaped | list[Any] | tuple[Any, ...]
Targets: TypeAlias = Features | range
SideColumns: TypeAlias = Shaped | Mapping[str, Targets]
ClassLabel: TypeAlias = str | SupportsFloat  # which takes in NumPy's numbers
