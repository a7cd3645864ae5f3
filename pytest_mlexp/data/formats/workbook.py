"""Excel workbooks: pandas opens them, and their cells are then read as those of a CSV file."""

from __future__ import annotations

import unicodedata
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pandas as pd

from pytest_mlexp.data.describe import preview
from pytest_mlexp.data.formats.layout import CsvOptions, TextRow, read_table
from pytest_mlexp.data.formats.roles import Roles
from pytest_mlexp.errors import DataError


def read_workbook(path: Path, sheet: str | None, options: CsvOptions, roles: Roles) -> pd.DataFrame:
    values = _read_sheet(path, sheet).to_numpy().tolist()
    if options.decimal is None and any(_is_fraction(value) for row in values for value in row):
        options = replace(options, decimal=".")  # or a text such as 1,5 would make 1.234 thousands
    rows = (
        TextRow(line, [_as_text(value, options.decimal or ".") for value in row])
        for line, row in enumerate(values, 1)
        if line > (options.skip_lines or 0)
    )
    return read_table((row for row in rows if any(map(str.strip, row.cells))), options, roles)


def _read_sheet(path: Path, sheet: str | None) -> pd.DataFrame:
    try:
        book = pd.ExcelFile(path, engine="openpyxl")
    except ImportError:
        raise DataError('Excel needs openpyxl. Run `pip install "pytest-mlexp[excel]"`.') from None
    except (BadZipFile, KeyError, ValueError) as error:
        raise DataError(f"It is no readable Excel workbook ({error}).") from None
    with book:
        names = book.sheet_names
        if sheet is not None and sheet not in names:
            raise DataError(f"There is no sheet {sheet!r}. The sheets are {preview(names)}.")
        wanted = names if sheet is None else [sheet]
        sheets = pd.read_excel(book, wanted, header=None, dtype=object, na_filter=False)
    tables = [name for name in wanted if sheets[name].shape[1] > 1]  # notes fill one column
    if len(tables) > 1:
        raise DataError(f"It has the sheets {preview(tables)}. Pass one as sheet=.")
    return sheets[(tables or wanted)[0]]


def _is_fraction(value: Any) -> bool:
    return isinstance(value, float) and not pd.isna(value)  # pandas gives whole numbers as int


def _as_text(value: Any, decimal: str) -> str:
    if isinstance(value, float):
        # pandas gives NaN for each of Excel's errors, such as #DIV/0!
        return "#ERROR" if pd.isna(value) else str(value).replace(".", decimal)
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return unicodedata.normalize("NFC", str(value))
