"""Datasets in files: choosing the reader, and noticing when the file changes."""

from __future__ import annotations

import io
import time
from collections.abc import Hashable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import pandas as pd
import xxhash

from pytest_mlexp._compat.compression import read_unpacked
from pytest_mlexp.data.describe import preview
from pytest_mlexp.data.formats.arff import read_arff
from pytest_mlexp.data.formats.cells import EXACT_FLOATS
from pytest_mlexp.data.formats.delimited import read_delimited
from pytest_mlexp.data.formats.layout import CsvOptions
from pytest_mlexp.data.formats.roles import Roles
from pytest_mlexp.data.formats.workbook import read_workbook
from pytest_mlexp.data.validation import Content
from pytest_mlexp.errors import DataError

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data", ".dat", ".train", ".test"), "CSV"),
    ".xlsx": "Excel",
    ".xlsm": "Excel",
    ".arff": "ARFF",
    ".parquet": "Parquet",
}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip", ".tar")
_CSV_OPTIONS = {field.name for field in fields(CsvOptions)}
_OPTIONS = {
    "CSV": _CSV_OPTIONS,
    "Excel": (_CSV_OPTIONS - {"delimiter", "quoted"}) | {"sheet"},
    "ARFF": set(),
    "Parquet": set(),
}
_CLOCK_TICK = 2.0  # seconds; the coarsest that file systems stamp files with


@dataclass(frozen=True, kw_only=True)
class File:
    """A file with the options for reading it. It is read again whenever it has changed."""

    path: Path
    roles: Roles
    encoding: str
    csv: CsvOptions
    sheet: str | None

    def __post_init__(self) -> None:
        kind = self._format
        if kind in ("Excel", "Parquet") and self.unpacked != self.path:
            raise DataError(f"{kind} is compressed in itself. Unpack {self.path.name} first.")
        given = {n for n in _CSV_OPTIONS if getattr(self.csv, n) != getattr(CsvOptions, n)}
        if self.sheet is not None:
            given.add("sheet")
        if option := min(given - _OPTIONS[kind], default=None):
            formats = " and ".join(name for name in _OPTIONS if option in _OPTIONS[name])
            raise DataError(
                f"{option}= is for {formats} files, and {self.path.name} is {kind}. Leave it out."
            )

    @property
    def unpacked(self) -> Path:
        """The path without the endings of its compression."""
        path = self.path
        while path.suffix.lower() in _COMPRESSED:
            path = path.with_suffix("")
        return path

    @property
    def _format(self) -> str:
        suffix = self.unpacked.suffix.lower()
        if suffix and suffix not in _FORMATS and self.csv.delimiter is None:
            raise DataError(
                f"Cannot tell the format of {self.path.name}: it ends in none of "
                f"{preview(_FORMATS)}. Pass delimiter= if it is a table in plain text, or read it "
                "with Dataset.from_function."
            )
        return _FORMATS.get(suffix, "CSV")

    def recipe(self, seed: int) -> Hashable:
        try:
            stat = self.path.stat()
            if time.time() - stat.st_mtime < _CLOCK_TICK:
                # A second edit within one tick would leave the same stamps.
                return self, xxhash.xxh3_128_digest(self.path.read_bytes())
        except OSError as error:
            raise self._unreadable(error) from None
        return self, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino

    def read(self, seed: int) -> Content:
        try:
            frame, weights = self._read_frame()
            return self.roles.assign(frame, weights)
        except OSError as error:
            raise self._unreadable(error) from None
        except DataError as error:
            raise DataError(f"{self.path}: {error}") from None

    def _unreadable(self, error: OSError) -> DataError:
        return DataError(
            f"Cannot read {self.path}: {error.strerror or error}. A relative path starts from "
            "the working directory; build it from __file__ to run from anywhere."
        )

    def _read_frame(self) -> tuple[pd.DataFrame, Any]:
        """Return the table, and the weights if the format has a place for them."""
        match self._format:
            case "Parquet":
                return _read_parquet(self.path), None
            case "Excel":
                return read_workbook(self.path, self.sheet, self.csv, self.roles), None
            case "ARFF":
                return read_arff(self._read_text())
        return read_delimited(self._read_text(), self.csv, self.roles), None

    def _read_text(self) -> str:
        try:
            data = read_unpacked(self.path)
        except Exception as error:  # each kind of compression has errors of its own
            if isinstance(error, OSError) and error.errno:
                raise
            raise DataError(f"It cannot be unpacked: {error}") from None
        try:
            return io.TextIOWrapper(io.BytesIO(data), self.encoding).read().removeprefix("\ufeff")
        except (UnicodeError, LookupError) as error:
            raise DataError(
                f"It cannot be read as {self.encoding} text ({error}). Pass its encoding, such "
                'as encoding="cp1252" or encoding="utf-16".'
            ) from None


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path)
    except ImportError:
        raise DataError("Parquet needs pyarrow. Run `pip install pyarrow`.") from None
    except ValueError as error:
        raise DataError(f"It is no readable Parquet file ({error}).") from None
    # pandas turns integers with gaps into floats, which are too coarse for long ones.
    for name, column in frame.select_dtypes("float64").items():
        if column.hasnans and column.abs().max() >= EXACT_FLOATS:
            exact = pd.read_parquet(path, columns=[name], dtype_backend="numpy_nullable")[name]
            if exact.nunique() > column.nunique():
                frame[name] = exact.astype("string").to_numpy(object, na_value=None)
    words = [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "string"]
    return frame.astype(dict.fromkeys(words, "category"))
