"""Half-sampling: cross-validations on the two halves of the rows, which share no row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import get_args

import numpy as np

from pytest_mlexp.data.guards.leaks import Leak
from pytest_mlexp.errors import UsageError
from pytest_mlexp.hashing import derive_seed
from pytest_mlexp.spec.experiments import Experiment, SplitDataset
from pytest_mlexp.spec.splits import DEFAULT_FOLDS, TrainTest, make_splits, shuffled_folds

DRAWS = 10


def on_halves(experiment: Experiment) -> Experiment:
    """Return the experiment with other splits: the folds of each half of each draw, in turn."""
    assert experiment.data is not None
    data = _halved(experiment.data)
    return replace(experiment, data=data, design=data.splits.design)


@lru_cache(maxsize=1)  # the arms of a claim then share their data, and so their pipelines' steps
def _halved(data: SplitDataset) -> SplitDataset:
    # The guards have passed the splits that the user asked for.
    allow = frozenset(get_args(Leak))
    splits = make_splits(list(_pairs(data)), data.problem(), data.seed, allow)
    return replace(data, splits=replace(splits, groups=data.splits.groups))


def _pairs(data: SplitDataset) -> Iterator[TrainTest]:
    design, codes, clusters = data.splits.design, data.problem().codes, data.splits.groups
    units = np.arange(design.rows) if clusters is None else clusters
    count = int(units.max()) + 1
    folds = min(len(design.first(1)), DEFAULT_FOLDS, count // 2)
    if folds < 2:
        raise UsageError(f'{data.dataset.name!r} has too few rows or groups for test="halves".')
    for draw in range(DRAWS):
        seed = derive_seed(data.seed, "halves", draw)
        # Not stratified: the luck of the class shares is part of what is measured.
        in_first = (np.random.default_rng(seed).permutation(count) < count // 2)[units]
        for rows in (np.flatnonzero(in_first), np.flatnonzero(~in_first)):
            labels, groups = (None if each is None else each[rows] for each in (codes, clusters))
            for train, test in shuffled_folds(labels, groups, len(rows), folds, 1, seed):
                yield rows[train], rows[test]
