"""The aggregates that SQLite lacks."""

import math
import sqlite3
import statistics
from array import array
from typing import Any


class _Numbers:
    """A group's values, without its NULLs."""

    def __init__(self) -> None:
        self.values = array("d")

    def step(self, value: float | None) -> None:
        if value is not None:
            self.values.append(value)


class _Median(_Numbers):
    def finalize(self) -> float | None:
        return statistics.median(self.values) if self.values else None


class _Variance(_Numbers):
    """That of a sample, as in PostgreSQL."""

    def finalize(self) -> float | None:
        if (count := len(self.values)) < 2:
            return None
        mean = sum(self.values) / count
        return sum((value - mean) * (value - mean) for value in self.values) / (count - 1)


class _Deviation(_Variance):
    def finalize(self) -> float | None:
        variance = super().finalize()
        return None if variance is None else math.sqrt(variance)


def add_aggregates(connection: sqlite3.Connection) -> None:
    kinds: dict[str, Any] = {"median": _Median, "variance": _Variance, "stddev": _Deviation}
    for name, kind in kinds.items():
        connection.create_aggregate(name, 1, kind)
