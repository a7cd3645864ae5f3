"""From the text of a CSV or TSV file to its rows: the delimiter and the quotes."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import pandas as pd

from pytest_mlexp.data.formats.layout import SAMPLE_ROWS, CsvOptions, TextRow, read_table
from pytest_mlexp.data.formats.roles import Roles
from pytest_mlexp.errors import DataError

# On a tie the rarer character wins: a comma in every row may be a decimal mark.
_DELIMITERS = "\t;,|"
_SAMPLE_CHARACTERS = 1 << 21
_QUOTED = r'"(?:[^"]++|"")*+"'


def read_delimited(text: str, options: CsvOptions, roles: Roles) -> pd.DataFrame:
    if skipped := options.skip_lines:  # they stay as blank lines, to keep the lines' numbers
        text = "\n" * skipped + "".join(islice(io.StringIO(text), skipped, None))
    text = unicodedata.normalize("NFC", text)
    delimiter = options.delimiter or _find_delimiter(text[:_SAMPLE_CHARACTERS], options.quoted)
    if delimiter == " ":  # columns are aligned with tabs too
        quoted_or_tab = r"\t" if options.quoted is False else rf"{_QUOTED}|\t"
        text = re.sub(quoted_or_tab, lambda found: " " if found[0] == "\t" else found[0], text)
    quoted = _has_quoting(text, delimiter) if options.quoted is None else options.quoted
    if quoted and (line := _find_stray_quote(text, delimiter)):
        raise DataError(
            f"A quote in line {line} is never closed at the end of a cell. Mend it, or pass "
            "quoted=False if quotes are ordinary characters in this file, or delimiter= if "
            f"{delimiter!r} does not separate its cells."
        )
    rows = _read_rows(text, delimiter, quoted)
    if quoted and options.quoted is None:
        rows = _refuse_swallowed_rows(rows, delimiter)
    return read_table(rows, replace(options, delimiter=delimiter), roles)


def _read_rows(text: str, delimiter: str, quoted: bool) -> Iterator[TextRow]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    end = 0
    for cells in reader:
        start, end = end + 1, reader.line_num
        if any(map(str.strip, cells)):
            yield TextRow(start, cells)


def _find_delimiter(text: str, quoted: bool | None) -> str:
    def agreement(delimiter: str) -> int:
        quoting = _has_quoting(text, delimiter) if quoted is None else quoted
        rows = islice(_read_rows(text, delimiter, quoting), SAMPLE_ROWS)
        widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        return max(widths.values(), default=0)

    scores = {delimiter: agreement(delimiter) for delimiter in _DELIMITERS if delimiter in text}
    return max(scores, key=scores.__getitem__) if any(scores.values()) else ","


def _has_quoting(text: str, delimiter: str) -> bool:
    """Tell whether quotes enclose cells. Plain TSV has no quoting, so its quotes need not pair."""
    if '"' not in text:
        return False
    return delimiter != "\t" or text.startswith('"') or not _find_stray_quote(text, delimiter)


def _find_stray_quote(text: str, delimiter: str) -> int | None:
    """Return the line of the first quote that opens a cell, and has no partner that ends one."""
    ends = re.escape(delimiter) + r"\n"
    cell = rf' *+(?:{_QUOTED} *|(?!")[^{ends}]*+)(?:[{ends}]|\Z)'
    sound = re.match(rf"(?:{cell})*+", text)
    end = sound.end() if sound else 0
    return None if end == len(text) else text.count("\n", 0, end) + 1


def _refuse_swallowed_rows(rows: Iterable[TextRow], delimiter: str) -> Iterator[TextRow]:
    """Pass the rows on, and refuse them if all that span lines could be a row on each line."""
    suspect = None
    has_real_line_breaks = False
    for row in rows:
        yield row
        if "\n" not in "".join(row.cells):
            continue
        lines = delimiter.join(cell if "\n" in cell else "x" for cell in row.cells).split("\n")
        widths = [line.count(delimiter) + 1 for line in lines if line.strip()]
        if len(widths) > 1 and set(widths) == {len(row.cells)}:
            suspect = suspect or row
        else:
            has_real_line_breaks = True
    if suspect and not has_real_line_breaks:
        raise DataError(
            f"A quote in line {suspect.line} joins lines that each look like a row. Pass "
            "quoted=False if they are rows, or quoted=True if they are one cell."
        )
