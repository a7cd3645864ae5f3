"""Tables as text. Names come from users and from other people's databases, and stay text."""

import csv
import io
import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from pytest_mlexp.analysis.typesetting import Figures, Sheet
from pytest_mlexp.words import printable

FORMATS = ("table", "csv", "json")

Cells = Sequence[Sequence[Any]]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def say(*lines: str, file: TextIO | None = None) -> None:
    for line in lines:
        print(printable(line), file=file)


def levels(factors: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={cell(value)}" for name, value in factors.items())


def commit(sha: str | None, dirty: object) -> str:
    return sha[:10] + ("+dirty" if dirty else "") if sha else ""


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e6 <= abs(value) < 1e16 else f"{value:.6g}"
    return "" if value is None else printable(str(value))


def distinct(names: Iterable[str]) -> list[str]:
    """Number the repeats among column names, which a join often has."""
    found: list[str] = []
    for name in names:
        candidates = [name, *(f"{name}_{number}" for number in range(2, len(found) + 2))]
        found.append(next(each for each in candidates if each not in found))
    return found


def _numeric(rows: Cells, column: int) -> bool:
    return all(isinstance(row[column], int | float | None) for row in rows)


def table_lines(columns: Sequence[str], rows: Cells) -> list[str]:
    cells = [[cell(value) for value in row] for row in (columns, *rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(columns))]
    pads = [str.rjust if _numeric(rows, column) else str.ljust for column in range(len(columns))]
    return [
        "  ".join(pads[i](text, widths[i]) for i, text in enumerate(row)).rstrip() for row in cells
    ]


def section(title: str, columns: Sequence[str], rows: Cells, limit: int | None = None) -> None:
    """Print a titled table, if it has rows, without its empty columns."""
    if not rows:
        return
    shown = rows[:limit]
    used = [i for i in range(len(columns)) if any(row[i] not in (None, "") for row in shown)]
    lines = table_lines([columns[i] for i in used], [[row[i] for i in used] for row in shown])
    say("", title, *(f"  {line}" for line in lines))
    if len(rows) > len(shown):
        say(f"  and {len(rows) - len(shown):,} more; raise --limit to see them")


def print_rows(columns: Sequence[str], rows: Cells, format: str) -> None:
    if format == "table":
        say(*table_lines(columns, rows))
    elif format == "csv":
        sys.stdout.write(printable(to_csv(columns, rows).replace("\r\n", "\n"), keep="\n\t"))
    else:
        print(to_json(columns, rows))


def to_csv(columns: Sequence[str], rows: Cells) -> str:
    """Return CSV in which text that a spreadsheet would run starts with an apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [f"'{v}" if isinstance(v, str) and v.startswith(_FORMULA_STARTS) else v for v in row]
        for row in (columns, *rows)
    )
    return text.getvalue()


def to_json(columns: Sequence[str], rows: Cells) -> str:
    def plain(value: object) -> object:
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value

    names = distinct(columns)
    records = (dict(zip(names, map(plain, row), strict=True)) for row in rows)
    return "[" + ",\n ".join(json.dumps(record, default=str) for record in records) + "]"


def to_sheet(columns: Sequence[str], rows: Cells) -> Sheet:
    def entry(value: object) -> str | Figures:
        if isinstance(value, float) and math.isfinite(value):
            return Figures(f"{value:#.4g}".rstrip("."))
        return Figures(str(value)) if type(value) is int else cell(value)

    return Sheet(columns, [list(map(entry, row)) for row in rows])
