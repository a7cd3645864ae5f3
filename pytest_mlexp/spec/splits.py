"""Turning a `cv` argument into fixed splits, and telling what design they form."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray
from sklearn import model_selection

from pytest_mlexp.data.describe import preview
from pytest_mlexp.data.guards.copies import find_copies, is_original
from pytest_mlexp.data.guards.leaks import Leak
from pytest_mlexp.data.table import Table
from pytest_mlexp.errors import UsageError
from pytest_mlexp.hashing import digest
from pytest_mlexp.randomness import globals_restored, seed_globals
from pytest_mlexp.records import Design, DesignKind, Split
from pytest_mlexp.spec.estimators.seeds import is_unseeded
from pytest_mlexp.spec.problem import Problem, with_classes
from pytest_mlexp.spec.split_guards import Indices, SplitGuard

DEFAULT_FOLDS = 10
DEFAULT_REPEATS = 10
_FEW_INDICES = 10_000

TrainTest = tuple[Indices, Indices]


@dataclass(frozen=True, eq=False)
class Splits:
    """The rows of each split of a design, fixed once and shared by all algorithms."""

    design: Design
    # In a large design, training rows that are all the others are None, to save memory.
    _pairs: tuple[tuple[Indices | None, Indices], ...]
    # A code for each row's group, or its set of copies: the units that are independent.
    groups: Indices | None = None

    def indices(self, position: int) -> TrainTest:
        train, test = self._pairs[position]
        return (_outside(test, self.design.rows).nonzero()[0] if train is None else train), test


@dataclass(frozen=True)
class AllRows:
    """The `cv` of a model that is fitted already: one split, with all rows in its test part."""

    classes: tuple[Any, ...] = ()  # the model's, if the rows lack some of them


def table_for(cv: Any, table: Table) -> Table:
    return with_classes(table, cv.classes) if isinstance(cv, AllRows) and cv.classes else table


def under_seeds(splits: Splits, seeds: int) -> Splits:
    """Return the splits once for each seed, as further repeats: a fit's seed follows its repeat."""
    if seeds == 1:
        return splits
    plain = splits.design
    repeats = plain.splits[-1].repeat + 1
    numbered = [(s, s.repeat + seed * repeats) for seed in range(seeds) for s in plain.splits]
    own = tuple(s._replace(key=digest(s.indices, r, s.fold), repeat=r) for s, r in numbered)
    design = replace(plain, key=digest(plain.key, "seeds", seeds), splits=own, seeds=seeds)
    return replace(splits, design=design, _pairs=splits._pairs * seeds)


def cv_for(cv: Any, dataset: str) -> Any:
    """Return one dataset's part of a checked `cv`."""
    if not isinstance(cv, dict):
        return cv
    if dataset not in cv:
        raise UsageError(
            f"cv has no splits for {dataset!r}, only for {preview(cv)}. Name every dataset; None "
            "stands for the default."
        )
    return cv[dataset]


def check_cv(cv: Any) -> Any:
    """Return `cv` in a form that can be used more than once."""
    if isinstance(cv, Mapping):
        return {name: _checked(each) for name, each in cv.items()}
    return _checked(cv)


def _checked(cv: Any) -> Any:
    if isinstance(cv, Integral) and not isinstance(cv, bool) and int(cv) >= 2:
        return int(cv)
    if cv is None or (hasattr(cv, "split") and not isinstance(cv, str | type)):
        return copy.deepcopy(cv)
    if isinstance(cv, Iterable) and not isinstance(cv, str | Mapping):
        return copy.deepcopy(list(cv))
    raise UsageError(
        f"cv={cv!r} is not understood. Give a number of folds (2 or more), a splitter such as "
        "KFold(5), a list of (train, test) index pairs, or a mapping of datasets' names to these."
    )


def count_splits(cv: Any, problem: Problem) -> int:
    """Return an upper bound on the number of splits, without making them."""
    if cv is None:
        return DEFAULT_FOLDS * DEFAULT_REPEATS
    if isinstance(cv, int | list):
        return cv if isinstance(cv, int) else len(cv)
    if not hasattr(cv, "get_n_splits"):
        return 1
    table = problem.table
    try:
        return int(cv.get_n_splits(table.X, table.y, table.groups))
    except ValueError as error:
        raise UsageError(f"{type(cv).__name__} cannot split this dataset: {error}") from error


def make_splits(
    cv: Any, problem: Problem, seed: int, allow: frozenset[Leak] = frozenset()
) -> Splits:
    copies = None if "split_copies" in allow else _copies_to_keep_together(cv, problem)
    if isinstance(cv, AllRows):
        return _all_rows(len(problem.y), problem.group_codes if copies is None else copies)
    with warnings.catch_warnings(), globals_restored():
        warnings.filterwarnings("ignore", "The least populated class|The groups parameter")
        seed_globals(seed)
        try:
            if copies is None:
                return _fix(_pairs(cv, problem, seed), problem, allow, problem.group_codes)
            return _fix(_pairs_with_copies(cv, problem, seed, copies), problem, allow, copies)
        except (ValueError, TypeError) as error:
            raise UsageError(f"Cannot split it: {error}") from error


def _all_rows(rows: int, groups: Indices | None) -> Splits:
    pair = np.arange(0), np.arange(rows)
    count = 0 if groups is None else int(groups.max()) + 1
    return Splits(_design([pair], rows, ordered=False, groups=count), (pair,), groups)


def _copies_to_keep_together(cv: Any, problem: Problem) -> Indices | None:
    """A splitter or groups of the user's own decide alone which rows belong together."""
    if not isinstance(cv, int | AllRows | None) or problem.table.groups is not None:
        return None
    return find_copies(problem.table.X, problem.y)


def _pairs_with_copies(
    cv: Any, problem: Problem, seed: int, copies: Indices
) -> Iterator[TrainTest]:
    """Split the distinct rows, and put each copy where its original went.

    Copies share their class, so this stratifies, and far faster than StratifiedGroupKFold.
    """
    originals = np.flatnonzero(is_original(copies))
    codes = None if problem.codes is None else problem.codes[originals]
    for _, test in _default_pairs(cv, codes, None, len(originals), seed):
        in_training = _outside(test, len(originals))[copies]
        yield np.flatnonzero(in_training), np.flatnonzero(~in_training)


def _pairs(cv: Any, problem: Problem, seed: int) -> Iterable[Any]:
    if isinstance(cv, list):
        return cv
    if isinstance(cv, int | None):
        return _default_pairs(cv, problem.codes, problem.group_codes, len(problem.y), seed)
    splitter = copy.deepcopy(cv)  # one that holds a generator would split differently each time
    if is_unseeded(splitter):
        splitter.random_state = seed
    return splitter.split(problem.table.X, problem.y, problem.table.groups)


def _default_pairs(
    cv: int | None, codes: Indices | None, groups: Indices | None, rows: int, seed: int
) -> Iterator[TrainTest]:
    if cv is not None:
        return shuffled_folds(codes, groups, rows, cv, 1, seed)
    # R² needs two rows in a fold.
    most = rows // 2 if codes is None else int(np.bincount(codes).max())
    if groups is not None:
        most = min(most, int(groups.max()) + 1)
    folds = max(2, min(DEFAULT_FOLDS, most))
    return shuffled_folds(codes, groups, rows, folds, DEFAULT_REPEATS, seed)


def shuffled_folds(
    codes: Indices | None, groups: Indices | None, rows: int, folds: int, repeats: int, seed: int
) -> Iterator[TrainTest]:
    """Yield what scikit-learn's repeated splitters would, less any repeat that is a copy.

    `codes` number each row's class, and `groups` its group.
    """
    rng = np.random.RandomState(seed)
    stratified = codes is not None and np.bincount(codes).max() >= folds
    if groups is None:
        kinds = [model_selection.StratifiedKFold if stratified else model_selection.KFold]
    else:
        kinds = [model_selection.StratifiedGroupKFold] * int(stratified)
        kinds.append(model_selection.GroupKFold)  # stratifying groups can leave a fold empty
    blank = np.empty((rows, 0))
    seen = set()
    for _ in range(repeats):
        for kind in kinds:
            splitter = kind(folds, shuffle=True, random_state=rng)
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The least populated class")
                pairs = list(splitter.split(blank, codes, groups))
            if all(len(test) for _, test in pairs):
                break
        partition = frozenset(xxhash.xxh3_64_intdigest(test.tobytes()) for _, test in pairs)
        if partition not in seen:
            seen.add(partition)
            yield from pairs


def _fix(
    pairs: Iterable[Any], problem: Problem, allow: frozenset[Leak], groups: Indices | None
) -> Splits:
    rows = len(problem.y)
    kept: list[tuple[Indices | None, Indices]] = []
    guard = SplitGuard(problem, allow)
    for given_train, given_test in pairs:
        train, test = _as_indices(given_train, rows), _as_indices(given_test, rows)
        outside = _outside(test, rows)
        complement = np.array_equal(train, outside.nonzero()[0])
        if not complement and not outside[train].all():
            raise ValueError(f"split {len(kept)} has rows in both its training and its test part.")
        guard.observe(train, test)
        kept.append((None if complement else train, test))
    if not kept:
        raise ValueError("cv gave no splits.")
    guard.judge()
    whole_groups = 0 if groups is None or guard.cuts_groups else int(groups.max()) + 1
    splits = Splits(_design(kept, rows, guard.ordered, whole_groups), tuple(kept), groups)
    if rows * len(kept) > _FEW_INDICES:
        return splits
    return replace(splits, _pairs=tuple(map(splits.indices, range(len(kept)))))


def _design(
    pairs: list[tuple[Indices | None, Indices]], rows: int, ordered: bool, groups: int
) -> Design:
    numbers = _number_partitions([test for _, test in pairs], rows)
    kind: DesignKind = "kfold" if numbers else "time" if ordered else "random"
    splits = []
    for position, (train, test) in enumerate(pairs):
        repeat, fold = numbers[position] if numbers else (0, position)
        content = xxhash.xxh3_128(test.astype("<i8", copy=False).tobytes())
        content.update(b"|" if train is None else b"/" + train.astype("<i8").tobytes())
        indices = content.hexdigest()
        n_train = rows - len(test) if train is None else len(train)
        splits.append(
            Split(digest(indices, repeat, fold), indices, repeat, fold, n_train, len(test))
        )
    return Design(
        key=digest(rows, [split.key for split in splits]),
        kind="holdout" if len(pairs) == 1 else kind,
        splits=tuple(splits),
        rows=rows,
        grouped=groups > 0,
        groups=groups,
    )


def _number_partitions(tests: list[Indices], rows: int) -> list[tuple[int, int]] | None:
    """Return each split's repeat and fold, if the test parts cover the rows again and again."""
    numbers = []
    repeat = start = covered = 0
    for position, test in enumerate(tests):
        numbers.append((repeat, position - start))
        covered += len(test)
        if covered >= rows:
            if (np.bincount(np.concatenate(tests[start : position + 1])) != 1).any():
                return None
            repeat, start, covered = repeat + 1, position + 1, 0
    return None if covered else numbers


def _as_indices(given: Any, rows: int) -> Indices:
    indices = np.asarray(given)
    if indices.dtype == bool and indices.shape == (rows,):
        indices = np.flatnonzero(indices)
    if not indices.size:
        raise ValueError("a split has an empty training or test part.")
    whole = indices.ndim == 1 and indices.dtype.kind in "iu"
    if not whole or indices.min() < 0 or indices.max() >= rows:
        raise ValueError(f"each part of a split must list row positions from 0 to {rows - 1}.")
    return np.array(indices, dtype=np.intp)


def _outside(test: Indices, rows: int) -> NDArray[np.bool_]:
    outside = np.ones(rows, dtype=bool)
    outside[test] = False
    return outside
