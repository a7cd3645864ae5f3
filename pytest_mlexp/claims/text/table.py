"""A verdict's table, as text."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

from pytest_mlexp.records import ClaimRow


def formatter(values: Iterable[float | None], *, signed: bool = False) -> Callable[[float], str]:
    """Return a format that shows these values alike, and the largest with two digits or more."""
    largest = max((abs(value) for value in values if value and math.isfinite(value)), default=1)
    decade = math.floor(math.log10(largest))
    digits = f".{max(3 - max(decade, 0), 1 - decade, 0)}f" if -6 < decade < 7 else ".3g"
    spec = "+" * signed + digits
    return lambda value: format(value, spec)


def interval_name(alpha: float) -> str:
    return f"{100 * (1 - 2 * alpha):g}% interval"


def table_lines(
    rows: Sequence[ClaimRow], headings: Sequence[str], *, alpha: float, statuses: bool
) -> list[str]:
    """Return aligned lines. The headings name the labels, each arm and any difference."""
    cells = [[*headings, interval_name(alpha)], *map(row_cells, rows)]
    if all(row.low is None and row.high is None for row in rows):
        cells = [line[:-1] for line in cells]
    if statuses:
        marks = ["", *(row.status or "" for row in rows)]
        cells = [[*line, mark] for line, mark in zip(cells, marks, strict=True)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["   ".join(map(str.ljust, line, widths)).rstrip() for line in cells]


def row_cells(row: ClaimRow) -> list[str]:
    # Each row has its own format, because datasets' losses can be orders of magnitude apart.
    score = formatter([row.a, row.b])
    if row.b is None or row.difference is None:
        return [row.label, score(row.a), _interval(row, score)]
    change = formatter([row.difference, row.low, row.high], signed=True)
    return [row.label, score(row.a), score(row.b), change(row.difference), _interval(row, change)]


def _interval(row: ClaimRow, show: Callable[[float], str]) -> str:
    return "" if row.low is None or row.high is None else f"[{show(row.low)}, {show(row.high)}]"
