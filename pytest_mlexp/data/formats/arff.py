"""Weka's ARFF format: dense and sparse rows, dates, strings and instance weights."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pytest_mlexp.data.conversion import require_unique_columns
from pytest_mlexp.data.describe import preview
from pytest_mlexp.data.formats.cells import floats_would_merge
from pytest_mlexp.errors import DataError

Lines = Iterator[tuple[int, str]]

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_IS_QUOTED = re.compile(_QUOTED)
# A quote opens a value only at its start, so that 5'UTR is a plain word.
_WORD = rf"""{_QUOTED}|[^\s,{{}}%]+"""
_WORDS = re.compile(_WORD)
_BEFORE_COMMENT = re.compile(rf"(?:{_WORD}|[\s,{{}}])*+")
_CELL = re.compile(rf"(?:^|,)((?:{_WORD}|[\s{{}}])*+)")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_WORD})\s*(.+)", re.IGNORECASE)
_WEIGHT = re.compile(r"[\s,]\{\s*([-+.\deE]+)\s*\}$")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_DATE_PART = re.compile(r"'[^']*'|([A-Za-z])\1*|%")
_DATE_FIELDS = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
    "EEEE": "%A",
    "EEE": "%a",
    "HH": "%H",
    "H": "%H",
    "hh": "%I",
    "h": "%I",
    "a": "%p",
    "mm": "%M",
    "m": "%M",
    "ss": "%S",
    "s": "%S",
    "SSS": "%f",
    "Z": "%z",
    "X": "%z",
    "XXX": "%z",
    "%": "%%",
}
_OMITTED = "\n"  # stands for a cell that a sparse row leaves out; no line can hold it


@dataclass(frozen=True)
class _Attribute:
    """A column, as the header declares it."""

    name: str
    kind: Literal["numeric", "nominal", "string", "date"]
    levels: tuple[str, ...] = ()
    date_format: str = ""


def read_arff(text: str) -> tuple[pd.DataFrame, NDArray[np.float64] | None]:
    """Return the table, and the instance weights if any row has one."""
    stripped = enumerate(map(str.strip, text.split("\n")), 1)
    lines = ((number, line) for number, line in stripped if line and line[0] != "%")
    attributes = _read_header(lines)
    width = len(attributes)
    quoted_commas = any(a.kind == "string" or "," in "".join(a.levels) for a in attributes)
    cells: list[str] = []
    numbers: list[int] = []
    weights: dict[int, float] = {}
    for number, line in lines:
        row = line.split(",")
        if quoted_commas or len(row) != width or "{" in line or "%" in line:
            try:
                row, weight = _split_row(line, width)
            except ValueError as error:
                raise DataError(f"Line {number}: {error}") from None
            if weight is not None:
                weights[len(numbers)] = weight
        cells += row
        numbers.append(number)
    frame = pd.DataFrame(
        {a.name: _read_column(a, cells[i::width], numbers) for i, a in enumerate(attributes)}
    )
    if not weights:
        return frame, None
    return frame, np.array([weights.get(row, 1.0) for row in range(len(numbers))])


def _read_header(lines: Lines) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for number, line in lines:
        line = _strip_comment(line)
        if line.lower() == "@data" and attributes:
            require_unique_columns(attribute.name for attribute in attributes)
            return attributes
        if line.lower().startswith("@relation"):
            continue
        try:
            declared = _ATTRIBUTE.fullmatch(line)
            if not declared:
                raise ValueError(f"expected '@attribute NAME TYPE' or '@data', not {line!r:.60}.")
            attributes.append(_read_attribute(_unquote(declared[1]), declared[2], lines))
        except ValueError as error:
            raise DataError(f"Line {number}: {error}") from None
    raise DataError("There is no @data line, so this is no complete ARFF file.")


def _read_attribute(name: str, declaration: str, lines: Lines) -> _Attribute:
    if declaration.startswith("{"):
        while not declaration.endswith("}"):
            line = next(lines, (0, "@"))[1]
            if line.startswith("@"):
                raise ValueError(f"the values of {name!r} lack their closing brace.")
            declaration += " " + _strip_comment(line)
        levels = [_unquote(cell) for cell in _split_cells(declaration[1:-1]) if cell.strip()]
        return _Attribute(name, "nominal", levels=tuple(dict.fromkeys(levels)))
    kind, *rest = declaration.split(maxsplit=1)
    match kind.lower().partition("[")[0]:
        case "numeric" | "real" | "integer":
            return _Attribute(name, "numeric")
        case "string":
            return _Attribute(name, "string")
        case "date":
            pattern = _unquote(rest[0]) if rest else "yyyy-MM-dd'T'HH:mm:ss"
            return _Attribute(name, "date", date_format=_DATE_PART.sub(_date_field, pattern))
        case "relational":
            raise ValueError(
                f"{name!r} is a relational attribute, so the file is no flat table. Flatten it, "
                "or read it with Dataset.from_function."
            )
    raise ValueError(
        f"{name!r} has the unknown type {kind!r}. Use numeric, string, date or {{a,b}}, and "
        "quote a name that has spaces."
    )


def _date_field(part: re.Match[str]) -> str:
    """Translate one field of a Java date pattern for strptime."""
    if part[0].startswith("'"):
        return part[0][1:-1].replace("%", "%%") or "'"
    if part[0] not in _DATE_FIELDS:
        raise ValueError(f"the date field {part[0]!r} is not supported. Declare it as a string.")
    return _DATE_FIELDS[part[0]]


def _strip_comment(line: str) -> str:
    return _BEFORE_COMMENT.findall(line)[0].rstrip() if "%" in line else line


def _split_cells(text: str) -> list[str]:
    """Split at the commas outside quotes or, where there are none, at white space."""
    cells = _CELL.findall(" " + text)  # the space keeps an empty first cell
    return cells if len(cells) > 1 else _WORDS.findall(text)


def _split_row(line: str, width: int) -> tuple[list[str], float | None]:
    line, weight = _strip_comment(line), None
    if found := _WEIGHT.search(line):
        line, weight = line[: found.start()].rstrip(), float(found[1])
    line = line.removesuffix(",").rstrip()
    row = _expand_sparse(line, width) if line.startswith("{") else _split_cells(line)
    if len(row) != width:
        raise ValueError(f"the row has {len(row)} values, but the header declares {width}.")
    return row, weight


def _expand_sparse(line: str, width: int) -> list[str]:
    words = _WORDS.findall(line)
    if len(words) % 2 or not line.endswith("}"):
        raise ValueError("a sparse row must read {index value, index value, ...}.")
    row = [_OMITTED] * width
    for index, cell in zip(words[::2], words[1::2], strict=True):
        if not index.isdecimal() or int(index) >= width or row[int(index)] != _OMITTED:
            raise ValueError(f"the index {index} is repeated, or not from 0 to {width - 1}.")
        row[int(index)] = cell
    return row


def _unquote(cell: str) -> str:
    cell = cell.strip()
    if not cell.startswith(("'", '"')):
        return cell
    if not _IS_QUOTED.fullmatch(cell):
        raise ValueError(f"the quotes of {cell} do not match.")
    return _ESCAPE.sub(_unescape, cell[1:-1])


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPES.get(code, code)


def _read_column(attribute: _Attribute, cells: list[str], numbers: Sequence[int]) -> Any:
    def convert(read: Callable[[str], Any], *, omitted: Any, missing: Any, dtype: Any) -> Any:
        codes, distinct = pd.factorize(np.array(cells, dtype=object))
        values = []
        for cell in distinct:
            try:
                if cell == _OMITTED:
                    values.append(omitted)
                else:
                    values.append(missing if cell.strip() == "?" else read(_unquote(cell)))
            except ValueError as error:
                line = numbers[cells.index(cell)]
                raise DataError(f"Line {line}, attribute {attribute.name!r}: {error}") from None
        return np.array(values, dtype=dtype)[codes]

    if attribute.kind == "numeric":
        try:
            values = np.array(cells, dtype=float)
        except ValueError:  # some cell is missing, quoted, omitted or wrong
            values = convert(_read_number, omitted=0.0, missing=np.nan, dtype=float)
        if floats_would_merge(cells, values):
            return pd.Categorical(convert(str, omitted="0", missing=None, dtype=object))
        return values
    if attribute.kind == "nominal":
        codes = convert(_level_reader(attribute.levels), omitted=0, missing=-1, dtype=int)
        return pd.Categorical.from_codes(codes, attribute.levels)
    if attribute.kind == "string":
        return convert(str, omitted=np.nan, missing=np.nan, dtype=object)
    read = _date_reader(attribute.date_format)
    return convert(read, omitted=datetime(1970, 1, 1), missing=None, dtype="datetime64[ms]")


def _read_number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        raise ValueError(f"{cell!r} is no number. Write a missing value as ?.") from None


def _level_reader(levels: tuple[str, ...]) -> Callable[[str], int]:
    codes = {level: code for code, level in enumerate(levels)}

    def read(cell: str) -> int:
        if cell not in codes:
            raise ValueError(f"{cell!r} is none of the declared values: {preview(levels)}.")
        return codes[cell]

    return read


def _date_reader(pattern: str) -> Callable[[str], datetime]:
    def read(cell: str) -> datetime:
        moment = datetime.strptime(cell, pattern)
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment

    return read
