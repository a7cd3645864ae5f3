"""What a job takes and returns.

These stand apart from the job so that the scheduler can use them without importing scikit-learn.
"""

from __future__ import annotations

from typing import NamedTuple

from pytest_mlexp.records import Failure, Fold


class FoldGroup(NamedTuple):
    """Some of a job's experiments on one of its splits, all by position."""

    split: int
    experiments: tuple[int, ...]


class FittedFold(NamedTuple):
    """A new fold, and how it compares with the stored fold that it was fitted to replace."""

    fold: Fold
    call: str = ""  # that it was fitted for
    check: bool = False  # it was fitted only to be compared, as a spot check
    differs: bool = False  # from the fold that an earlier run stored
    disputed: bool = False  # it differs from the fold that this run stored
    unseen: str = ""  # why no other call can reuse it


FoldResult = FittedFold | Failure
