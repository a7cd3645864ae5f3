"""Which columns of a file are the features, the target, the groups, the weights and so on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pytest_mlexp.data.describe import preview
from pytest_mlexp.data.validation import Content
from pytest_mlexp.errors import DataError


@dataclass(frozen=True, kw_only=True)
class Roles:
    """The names of the columns that are no features."""

    targets: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    meta: tuple[str, ...] = ()
    groups: str | None = None
    sample_weight: str | None = None
    drop_missing_target: bool = False

    @property
    def _others(self) -> list[str]:
        single = [name for name in (self.groups, self.sample_weight) if name is not None]
        return [*self.drop, *self.meta, *single]

    def find_targets(self, names: Sequence[str]) -> list[str]:
        """Return the targets among a file's columns, and check that each role has its column."""
        others = self._others
        if unknown := [name for name in (*self.targets, *others) if name not in names]:
            raise DataError(
                f"There is no column {preview(unknown)}. The columns are {preview(names, 40)}."
            )
        targets = list(self.targets) or [name for name in names if name not in others][-1:]
        if not targets or set(targets) & set(others):
            raise DataError(
                "The target cannot be dropped, nor be a side column, nor hold the groups or the "
                "weights."
            )
        return targets

    def assign(self, frame: pd.DataFrame, weights: Any) -> Content:
        targets = self.find_targets(list(frame))
        if self.drop_missing_target:
            keep = rows_with_target(frame[targets])
            frame = frame[keep].reset_index(drop=True)
            weights = None if weights is None else weights[keep]
        whole = frame.drop(columns=targets)
        return Content(
            X=whole.drop(columns=self._others),
            y=frame[targets if len(targets) > 1 else targets[0]],
            groups=None if self.groups is None else frame[self.groups],
            sample_weight=weights if self.sample_weight is None else frame[self.sample_weight],
            meta=frame[list(self.meta)] if self.meta else None,
            whole=whole if self._others else None,
        )


def rows_with_target(targets: pd.DataFrame) -> NDArray[np.bool_]:
    keep = targets.notna().all(axis="columns").to_numpy()
    if len(keep) and not keep.any():
        raise DataError(f"No row has a value for {preview(targets)}. Pass another target=.")
    return keep
