"""What the results call the levels of a factor, and which names its column may have."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pytest_mlexp.data.describe import describe
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import POINT, Level
from pytest_mlexp.spec.arguments import check_distinct

RESERVED_COLUMNS = ("algorithm", "dataset", "repeat", "fold", "metric", "value", POINT)


def to_level(value: Any) -> Level:
    """Return a builtin that stands for a level or parameter value, equal in every process."""
    value = as_builtin(value)
    if value is None or type(value) in (bool, int, float, str):
        return value
    return describe(value)


def label_levels(levels: Iterable[Any]) -> tuple[tuple[Level, ...], tuple[Any, ...]]:
    """Return what the results call each level, and the levels."""
    values = tuple(map(as_builtin, levels.values() if isinstance(levels, Mapping) else levels))
    return tuple(map(to_level, levels if isinstance(levels, Mapping) else values)), values


def parameter_column(name: str) -> str:
    """Return a parameter's column in the results: its name, or "param_metric" if that is taken."""
    return f"param_{name}" if name in RESERVED_COLUMNS else name


def as_builtin(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def check_column(name: str, levels: Sequence[Any]) -> None:
    if name in RESERVED_COLUMNS:
        raise UsageError(f"{name!r} is a column of every result. Choose another name.")
    if not levels:
        raise UsageError(f"{name!r} has no levels. Give at least one.")
    check_distinct(f"levels of {name!r}", levels, "List each level once.")
