"""Deciding whether a column of text cells holds booleans, numbers or categories."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pytest_mlexp.errors import DataError


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{grouping}{_SPACES}][0-9]{{3}})+)"
    mantissa = rf"{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return re.compile(rf"[-+\u2212]?(?:(?:{mantissa})(?:[eE][-+]?[0-9]+)?|[iI]nf)")


_SPACES = " \u00a0\u202f'\u2019"  # may group thousands under either decimal mark
_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("\u2212", "-", "," + _SPACES),
    ",": str.maketrans("\u2212,", "-.", "." + _SPACES),
}
_PLAIN = re.compile(r"[-+0-9.eE\n]*")
_CODE = re.compile(r"^(?:0[0-9]+|[0-9]{19,})$", re.MULTILINE)
_PADDED = re.compile(r"^0[0-9]", re.MULTILINE)
_NAN = ("nan", "-nan", "+nan")
_TRUTHS = ("true", "false")
_DECORATED = re.compile(r"[-+(]?[$€£¥]?\s?[-+]?[0-9][0-9.,\s]*[%$€£¥]?\)?-?")
_DATE = re.compile(r"[0-9]+\.[0-9]+\.[0-9.]+")
_NO_VALUE = re.compile(
    r"n/?a|n\.a\.|nan|null|missing|#(?:n/a|error|.+[!?])|[-\u2013\u2014.?]*|##+", re.IGNORECASE
)
_FEW_NUMBERS = 10
_FEW_CATEGORIES = 50
EXACT_FLOATS = 2.0**53  # from here on, floats skip whole numbers


def looks_numeric(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def could_be_number(cell: str) -> bool:
    """Tell whether a cell is a number, or a usual way to say that one is missing."""
    return looks_numeric(cell) or bool(_NO_VALUE.fullmatch(cell))


def floats_would_merge(cells: Sequence[str], numbers: NDArray[np.float64]) -> bool:
    """Tell whether different long numbers, such as identifiers, became one float."""
    long = np.isfinite(numbers) & (np.abs(numbers) >= EXACT_FLOATS)
    if not long.any():
        return False
    exact = {Decimal(cell.strip(" \t'\"")) for cell in compress(cells, long)}
    return len(exact) > len(set(numbers[long]))


def _spell(cell: str, decimal: str) -> str:
    """Spell a number as Python does, and blank any other cell: float() would accept 1_0."""
    return cell.translate(_TO_PYTHON[decimal]) if _NUMBER[decimal].fullmatch(cell) else ""


def _are_numbers(cells: list[str]) -> bool:
    return any(map(looks_numeric, cells[:100])) and all(map(could_be_number, cells[:100]))


class TextColumn:
    """One column of a CSV file or a worksheet, with its distinct cells and a code for each row."""

    def __init__(
        self,
        heading: str,
        index: int,
        cells: list[str],
        lines: Sequence[int],
        missing: tuple[str, ...],
    ) -> None:
        self.heading = heading
        self.name = heading or f"column_{index + 1}"
        self.missing = missing
        self.cells = cells
        self.lines = lines
        self._index = index
        if "\u00a0" in "".join(cells):  # a no-break space must not make a second category
            cells = [cell.replace("\u00a0", " ") for cell in cells]
        known = [None if cell in missing else cell for cell in map(str.strip, cells)]
        self._codes, distinct = pd.factorize(np.array(known, dtype=object))
        self.distinct: list[str] = distinct.tolist()  # in the order in which they first occur
        self.text = "\n".join(self.distinct)

    def take(self, keep: NDArray[np.bool_]) -> TextColumn:
        cells, lines = list(compress(self.cells, keep)), list(compress(self.lines, keep))
        return TextColumn(self.heading, self._index, cells, lines, self.missing)

    def is_numeric(self) -> bool:
        return _are_numbers(self.distinct)

    def starts_oddly(self) -> bool | None:
        """Tell whether the first cell is unlike all the others, or None if nothing shows."""
        if len(self._codes) < 2 or self._codes[0] < 0 or _NO_VALUE.fullmatch(self.distinct[0]):
            return None
        counts = np.bincount(self._codes[self._codes >= 0])
        if counts[0] > 1 or looks_numeric(self.distinct[0]):
            return False
        others_recur = len(counts) > 1 and counts[1:].min() > 2
        return True if others_recur or _are_numbers(self.distinct[1:]) else None

    def locate(self, cell: str) -> str:
        row = int(np.argmax(self._codes == self.distinct.index(cell)))
        return f"{cell!r} in line {self.lines[row]}, column {self.name!r}"

    def as_categories(self) -> pd.Categorical:
        found = pd.Categorical.from_codes(self._codes, self.distinct)
        return found.reorder_categories(sorted(self.distinct))

    def as_groups(self, decimal: str) -> Any:
        """Return names of groups. 1.1 and 1.10 are two of them, but 7 and 7.0 are one."""
        values = self.convert(decimal, strict=False)
        if values.dtype == float and not np.isnan(values).any():
            merged = len(np.unique(values)) < len(self.distinct)
            if merged and (values != np.round(values)).any():
                return self.as_categories()
        return values

    def convert(self, decimal: str, *, strict: bool) -> Any:
        """Return booleans, numbers or categories. If `strict`, refuse near misses of numbers."""
        column = self
        if gaps := (*self._find_nans(), *self._find_markers(decimal)):
            column = TextColumn(
                self.heading, self._index, self.cells, self.lines, self.missing + gaps
            )
        return column._convert(decimal, strict)

    def _find_nans(self) -> list[str]:
        """Return the spellings of NaN among numbers or booleans. Among words, Nan is a name."""
        if "nan" not in self.text.lower():
            return []
        others = (cell for cell in self.distinct if cell.lower() not in _NAN + _TRUTHS)
        if not all(map(could_be_number, others)):
            return []
        return [cell for cell in self.distinct if cell.lower() in _NAN]

    def _find_markers(self, decimal: str) -> list[str]:
        """Return other spellings of the numbers that mean "missing", such as -200,0 for -200."""
        spelled = (_spell(marker, decimal) or _spell(marker, ".") for marker in self.missing)
        markers = {float(marker) for marker in spelled if marker}
        if not markers:
            return []
        numbers = {cell: _spell(cell, decimal) for cell in self.distinct if not _CODE.match(cell)}
        return [cell for cell, number in numbers.items() if number and float(number) in markers]

    def _convert(self, decimal: str, strict: bool) -> Any:
        complete = bool((self._codes >= 0).all())
        if self.distinct and all(cell.lower() in _TRUTHS for cell in self.distinct):
            truths = self._by_row([cell.lower() == "true" for cell in self.distinct])
            return truths.astype(bool) if complete else truths
        cells = self.distinct
        if decimal != "." or not _PLAIN.fullmatch(self.text):
            cells = [_spell(cell, decimal) for cell in cells]
        try:
            numbers = np.array(cells, dtype=float)
        except ValueError:
            if strict:
                self._refuse_joined_columns()
                self._refuse_near_numbers(decimal)
                self._refuse_two_spellings()
            return self.as_categories()
        if self._holds_codes(cells):
            return self.as_categories()
        if complete and all(cell.lstrip("+-").isdigit() for cell in cells):
            integers = np.array(list(map(int, cells)))
            if integers.dtype.kind == "i":
                return integers[self._codes]
        return self.as_categories() if floats_would_merge(cells, numbers) else self._by_row(numbers)

    def _by_row(self, values: Any) -> NDArray[np.float64]:
        # Missing cells have the code -1, which picks the last value.
        return np.append(values, np.nan)[self._codes]

    def _holds_codes(self, cells: list[str]) -> bool:
        """Tell whether the cells are codes such as 08123 or 038.10, whose zeros matter."""
        if all(map(str.isdigit, cells)):
            return bool(_CODE.search(self.text))
        if not _PADDED.search(self.text):
            return False
        # Measurements that were padded to one width, such as 05.3, have equally many decimals.
        return len({len(cell.partition(".")[2]) for cell in cells}) > 1

    def _refuse_two_spellings(self) -> None:
        """Refuse categories such as "yes", "Yes" and "yes.", but leave free text alone."""
        if len(self.distinct) > min(_FEW_CATEGORIES, len(self.cells) / 2):
            return
        spellings: dict[str, str] = {}
        for cell in self.distinct:
            plain = unicodedata.normalize("NFKC", cell).casefold().removesuffix(".")
            other = spellings.setdefault(plain, cell)
            if other != cell and len(plain) > 1:  # codes of one letter often differ in case alone
                raise DataError(
                    f"{self.locate(cell)} looks like another spelling of {other!r}. Use one "
                    f"spelling, or pass nominal=[{self.name!r}] if they are different values."
                )

    def _refuse_joined_columns(self) -> None:
        parts = [cell.split() for cell in self.distinct[:20]]
        several = all(len(words) > 2 and all(map(could_be_number, words)) for words in parts)
        if several and any(map(looks_numeric, parts[0])):
            raise DataError(
                f'{self.locate(self.distinct[0])} holds several numbers. Pass delimiter=" " if '
                f"spaces separate the columns, or nominal=[{self.name!r}] if this is one value."
            )

    def _refuse_near_numbers(self, decimal: str) -> None:
        numeric = np.array([bool(_NUMBER[decimal].fullmatch(cell)) for cell in self.distinct])
        words = [cell for cell, number in zip(self.distinct, numeric, strict=True) if not number]
        fractions = any(decimal in self.distinct[index] for index in np.flatnonzero(numeric))
        varied = fractions or numeric.sum() > _FEW_NUMBERS
        if (
            (varied and numeric[self._codes[self._codes >= 0]].mean() > 0.5)
            or (numeric.any() and all(map(_NO_VALUE.fullmatch, words)))
            or all(_DECORATED.fullmatch(word) and not _DATE.fullmatch(word) for word in words)
        ):
            raise DataError(
                f"{self.locate(words[0])} is no plain number, although the column seems to hold "
                f"numbers. Mend it, or pass missing={[*self.missing, words[0]]!r} if it means "
                f"missing, or nominal=[{self.name!r}] to read the column as categories."
            )


def find_decimal(columns: Sequence[TextColumn], delimiter: str | None) -> str:
    """Return the decimal mark that the numbers show, and refuse to guess what 1,234 means."""
    proofs: dict[str, str] = {}
    doubt = None
    for column in columns:
        first = column.distinct[:20]
        marked = "." in column.text or "," in column.text
        if not marked or 2 * sum(map(looks_numeric, first)) < len(first):
            continue
        for cell in column.distinct:
            fits = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(fits) == 1:
                proofs.setdefault(fits[0], column.locate(cell))
                break
            # Semicolons are saved where commas are decimal, so a point is in doubt there too.
            if fits and not doubt and ("," in cell or ("." in cell and delimiter == ";")):
                doubt = column.locate(cell)
    if len(proofs) > 1:
        raise DataError(
            f"{proofs['.']} has a decimal point, but {proofs[',']} has a decimal comma. Use one "
            "mark throughout, or list the column that holds no numbers in nominal=."
        )
    if doubt and not proofs:
        raise DataError(
            f"The mark in {doubt} may be decimal or may group thousands. Pass decimal=',' or "
            "decimal='.'."
        )
    return next(iter(proofs), ".")
