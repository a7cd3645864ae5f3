"""Datasets in files: choosing the reader, and giving each column its role."""

from __future__ import annotations

import time
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import xxhash

from pytest_mlexp.data.arff import read_arff
from pytest_mlexp.data.delimited import CsvOptions, read_delimited
from pytest_mlexp.data.validation import Content, preview
from pytest_mlexp.errors import DataError

_DELIMITED = (".csv", ".tsv", ".txt", ".data")
_SUFFIXES = (".arff", *_DELIMITED, ".parquet")
_CLOCK_TICK = 2.0  # seconds; the coarsest that file systems stamp files with


@dataclass(frozen=True, kw_only=True)
class File:
    path: Path
    targets: tuple[str, ...]
    drop: tuple[str, ...]
    groups: str | None
    sample_weight: str | None
    encoding: str
    csv: CsvOptions

    def __post_init__(self) -> None:
        if self._suffix not in _SUFFIXES:
            raise DataError(
                f"Cannot tell the format of {self.path.name}: it must end in one of "
                f"{preview(_SUFFIXES)}. Read other formats with Dataset.from_function."
            )
        if self._suffix not in _DELIMITED and self.csv != CsvOptions():
            raise DataError(
                "missing=, nominal=, delimiter=, decimal= and header= are for CSV files. "
                f"{self.path.name} declares its own columns, so leave them out."
            )

    @property
    def _suffix(self) -> str:
        return self.path.suffix.lower()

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
            return self._assign_roles(frame, weights)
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
        if self._suffix == ".parquet":
            return _read_parquet(self.path), None
        try:
            text = self.path.read_text(encoding=self.encoding).removeprefix("\ufeff")
        except (UnicodeError, LookupError) as error:
            raise DataError(
                f"It cannot be read as {self.encoding} text ({error}). Pass its encoding, such "
                'as encoding="cp1252" or encoding="utf-16".'
            ) from None
        if self._suffix == ".arff":
            return read_arff(text)
        return read_delimited(text, self.csv, unused=self.drop), None

    def _assign_roles(self, frame: pd.DataFrame, weights: Any) -> Content:
        others = [*self.drop, *(n for n in (self.groups, self.sample_weight) if n is not None)]
        if unknown := [name for name in (*self.targets, *others) if name not in frame.columns]:
            raise DataError(
                f"There is no column {preview(unknown)}. The columns are "
                f"{preview(frame.columns, 40)}."
            )
        targets = list(self.targets) or [name for name in frame.columns if name not in others][-1:]
        if not targets or set(targets) & set(others):
            raise DataError("The target cannot be dropped, nor hold the groups or the weights.")
        whole = frame.drop(columns=targets)
        X = whole.drop(columns=others)
        return Content(
            X=X,
            y=frame[targets if len(targets) > 1 else targets[0]],
            groups=None if self.groups is None else frame[self.groups],
            sample_weight=weights if self.sample_weight is None else frame[self.sample_weight],
            whole=whole if others else None,
        )


def _read_parquet(path: Path) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(path)
    except ImportError:
        raise DataError("Parquet needs pyarrow. Run `pip install pyarrow`.") from None
    except ValueError as error:
        raise DataError(f"It is no readable Parquet file ({error}).") from None
    words = [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "string"]
    return frame.astype(dict.fromkeys(words, "category"))
