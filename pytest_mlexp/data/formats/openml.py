"""Datasets from OpenML, which scikit-learn downloads and keeps."""

from __future__ import annotations

import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pytest_mlexp.data.validation import Content
from pytest_mlexp.errors import DataError


@dataclass(frozen=True)
class OpenML:
    """A dataset at OpenML. Its number fixes its content, so it is read only once."""

    data_id: int
    target: str | None

    def __post_init__(self) -> None:
        if not isinstance(self.data_id, int | np.integer) or self.data_id < 1:
            raise DataError(
                f"from_openml takes a dataset's number, such as 61, not {self.data_id!r}. "
                "Unlike a name, the number fixes the version."
            )

    def read(self, seed: int) -> Content:
        # From version 3.1, pandas turns nominal values such as 0 and TRUE into numbers and
        # booleans, on which fetch_openml can fail. So the declared types come from a read of no
        # rows, and the cells are read as text. The other parser, liac-arff, is much slower.
        declared = self._fetch(nrows=0)
        if declared.target is None:
            raise DataError("OpenML names no target for it. Pass target= with a column's name.")
        X, y = declared.data, declared.target
        if declared.frame is not None:  # sparse data does not pass through pandas, and is whole
            texts = self._fetch(dtype=object).frame
            frame = pd.DataFrame({n: _convert(texts[n], declared.frame[n].dtype) for n in texts})
            X, y = frame[X.columns], frame[y.name if y.ndim == 1 else y.columns]
        # OpenML declares classes as nominal, so a numeric target is a quantity.
        numeric = np.asarray(y).dtype.kind in "iuf"
        return Content(X=X, y=y, task="regression" if numeric else None)

    def recipe(self, seed: int) -> Hashable:
        return self

    def _fetch(self, **read_csv_kwargs: Any) -> Any:
        from sklearn import datasets

        try:
            return datasets.fetch_openml(
                data_id=int(self.data_id),
                target_column=self.target or "default-target",
                read_csv_kwargs=read_csv_kwargs,
            )
        except (OSError, ValueError, KeyError) as error:
            raise DataError(
                f"Cannot fetch dataset {self.data_id} from OpenML: {error}. Check the number and "
                "the connection, or download its ARFF file and use Dataset.from_file."
            ) from error


def _convert(texts: pd.Series, declared: Any) -> Any:
    codes, distinct = pd.factorize(texts.to_numpy())
    if isinstance(declared, pd.CategoricalDtype):
        levels = pd.Categorical([re.sub(r"^'(.*)'$", r"\1", level) for level in distinct])
        return levels.take(codes, allow_fill=True)
    with suppress(ValueError):  # it is a column of strings
        distinct = pd.to_numeric(distinct)
    return pd.api.extensions.take(distinct, codes, allow_fill=True)
