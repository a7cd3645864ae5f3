"""From the rows of a CSV file or a worksheet to a table: titles, the header and the columns."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pytest_mlexp.data.conversion import require_unique_columns
from pytest_mlexp.data.describe import preview
from pytest_mlexp.data.formats.cells import TextColumn, could_be_number, find_decimal
from pytest_mlexp.data.formats.roles import Roles, rows_with_target
from pytest_mlexp.errors import DataError

SAMPLE_ROWS = 200
_COMMENT = re.compile(r"\s*#+\s")  # "#" alone heads row numbers, and "#fff" is a value
_TOTAL = re.compile(r"\s*(?:grand )?(?:tota+l|sum|somm|gesamt)", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class CsvOptions:
    """How to read text cells, as `Dataset.from_file` describes. None leaves it to the file."""

    missing: tuple[str, ...] = ("?", "NA", "NaN", "")
    nominal: tuple[str, ...] = ()
    decimal: str | None = None
    header: bool | None = None
    skip_lines: int | None = None
    delimiter: str | None = None
    quoted: bool | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and len(self.delimiter) != 1:
            raise DataError(f"delimiter must be one character, not {self.delimiter!r}.")
        if self.decimal not in (None, ".", ","):
            raise DataError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        for name, value in (("header", self.header), ("quoted", self.quoted)):
            if not isinstance(value, bool | None):
                raise DataError(f"{name} must be True or False, not {value!r}.")
        if not isinstance(self.skip_lines, int | None) or (self.skip_lines or 0) < 0:
            raise DataError(f"skip_lines must be a number of lines, not {self.skip_lines!r}.")
        if not all(isinstance(marker, str) for marker in self.missing):
            raise DataError(f"missing takes cells as text, such as '-999', not {self.missing!r}.")


class TextRow(NamedTuple):
    """A row that is not blank, and the line in which it starts."""

    line: int
    cells: list[str]


def read_table(rows: Iterator[TextRow], options: CsvOptions, roles: Roles) -> pd.DataFrame:
    """Return the table. Doubts about the columns that will be dropped are no error."""
    sample = _skip_preamble(list(islice(rows, SAMPLE_ROWS)), options)
    header = None if options.header is False else sample.pop(0)
    columns = _split_columns(header, sample, rows, options)
    if header and options.header is None:
        _require_header(header, columns)
    _check_names(header, columns, options, roles)
    checked = [column for column in columns if column.name not in (*options.nominal, *roles.drop)]
    decimal = options.decimal or find_decimal(checked, options.delimiter)

    def convert(column: TextColumn) -> Any:
        if column.name in options.nominal:
            return column.as_categories()
        if column.name == roles.groups:
            return column.as_groups(decimal)
        return column.convert(decimal, strict=column.name not in roles.drop)

    if roles.drop_missing_target:
        # These rows go first, so that their cells decide no column's type or categories.
        names = roles.find_targets([column.name for column in columns])
        targets = {column.name: convert(column) for column in columns if column.name in names}
        keep = rows_with_target(pd.DataFrame(targets))
        columns = [column.take(keep) for column in columns]
    frame = pd.DataFrame({column.name: convert(column) for column in columns})
    _refuse_totals(frame, columns)
    return frame


def _skip_preamble(sample: list[TextRow], options: CsvOptions) -> list[TextRow]:
    """Drop the comments and titles above the table, unless the user has counted them."""
    if not sample:
        raise DataError("The file is empty.")
    if max(map(_count_filled, sample)) < 2:
        raise DataError(
            "Only one column was found, but a dataset needs features and a target. If its cells "
            'are separated by another character, pass it, as in delimiter=" ".'
        )
    if options.skip_lines is not None:
        return sample
    sample = _skip_comments(sample, options)
    usual = max(2, int(np.median(list(map(_count_filled, sample)))))

    def is_title(row: TextRow) -> bool:
        if options.header is False:  # a row of data may have gaps, but it has its delimiters
            return len(row.cells) == 1 and len(sample[-1].cells) > 2
        return 2 * _count_filled(row) <= usual

    return sample[next((index for index, row in enumerate(sample) if not is_title(row)), 0) :]


def _skip_comments(sample: list[TextRow], options: CsvOptions) -> list[TextRow]:
    marked = [row.cells[0].startswith("#") for row in sample]
    start = 0 if all(marked) else marked.index(False)
    if not start:
        return sample
    first, *rest = sample[start:]
    fitting = [row for row in sample[:start] if len(row.cells) == len(first.cells)]
    if options.header is False:
        if fitting and _COMMENT.match(fitting[0].cells[0]):
            raise DataError(
                f"Line {fitting[0].line} may be a comment or a row. Pass the number of lines "
                f"above the data, as in skip_lines={first.line - 1} or skip_lines=0."
            )
        return [*fitting, first, *rest]
    last = sample[start - 1]
    if last not in fitting or _count_filled(last) < 2:
        return [first, *rest]
    # NumPy and others write the header itself as a comment.
    if _COMMENT.match(last.cells[0]):
        columns = _split_columns(first, rest, (), options)
        if not _looks_like_data(columns):
            return [first, *rest]
    return [last, first, *rest]


def _count_filled(row: TextRow) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _extent(cells: list[str]) -> int:
    return max(index for index, cell in enumerate(cells, 1) if cell.strip())


def _split_columns(
    header: TextRow | None, sample: list[TextRow], rest: Iterable[TextRow], options: CsvOptions
) -> list[TextColumn]:
    names = header.cells if header else None
    width = len(names or sample[0].cells)
    # Some programs end the header, or the rows, with a delimiter.
    needed = _extent(names) if names else min(width, max(_extent(row.cells) for row in sample))
    cells: list[str] = []
    lines: list[int] = []
    for line, row in chain(sample, rest):
        if len(row) != width:
            if len(row) < needed or _extent(row) > width:
                raise DataError(
                    f"Line {line} has {len(row)} cells, but the table has {needed} columns. Mend "
                    "or remove that line, quote cells that hold the delimiter, or pass delimiter=. "
                    "If the table starts further down, pass skip_lines=."
                )
            row = (row + [""] * width)[:width]
        elif row == names and options.header is None:
            raise DataError(
                f"Line {line} repeats the first row. Remove it if it is a second header, or pass "
                "header=False if the file has no names."
            )
        cells += row
        lines.append(line)
    headings = [name.strip() for name in names or [""] * width]
    return [
        TextColumn(heading, index, cells[index::width], lines, options.missing)
        for index, heading in enumerate(headings)
        if heading or any(map(str.strip, cells[index::width]))
    ]


def _looks_like_data(columns: list[TextColumn]) -> bool:
    """Tell whether the headings are like the cells below them."""
    named = [column for column in columns if column.heading]
    if numeric := [column for column in named if column.is_numeric()]:
        return all(could_be_number(c.heading) or c.heading in c.missing for c in numeric)
    return any(column.heading in column.distinct for column in named)


def _require_header(header: TextRow, columns: list[TextColumn]) -> None:
    """Refuse to lose a first row that is data, or to gain one that is names or units."""
    if _looks_like_data(columns):
        raise DataError(
            f"Line {header.line} looks like data, not column names: {preview(header.cells, 5)}. "
            "Pass header=False if the file has no names, or header=True if these are they."
        )
    if {column.starts_oddly() for column in columns} - {None} == {True}:
        line = columns[0].lines[0]
        raise DataError(
            f"Line {line} is unlike the rows below it: {preview((c.cells[0] for c in columns), 5)}"
            f". Pass skip_lines={line - 1} if it holds the column names, remove it if it holds "
            "units, or pass header=True if it is data."
        )


def _check_names(
    header: TextRow | None, columns: list[TextColumn], options: CsvOptions, roles: Roles
) -> None:
    if unknown := set(options.nominal) - {column.name for column in columns}:
        raise DataError(f"nominal= names {preview(sorted(unknown))}, but there is no such column.")
    require_unique_columns(column.name for column in columns)
    for column in columns:
        if header and not column.heading and column.name not in roles.drop:
            raise DataError(
                f"A column has no name in line {header.line}, and may be a saved row number. "
                f"Name it, or pass drop=[{column.name!r}]. If the names are in a later line, "
                "pass skip_lines=."
            )


def _refuse_totals(frame: pd.DataFrame, columns: list[TextColumn]) -> None:
    """Refuse a last row that is called a total, and is one."""
    if len(frame) < 3 or not any(_TOTAL.match(column.cells[-1]) for column in columns):
        return
    numbers = frame.select_dtypes("number")
    last = numbers.iloc[-1]
    if (np.isclose(numbers.iloc[:-1].sum(), last, rtol=1e-3, atol=0) & (last != 0)).any():
        raise DataError(f"Line {columns[0].lines[-1]} holds the totals of the rows. Remove it.")
