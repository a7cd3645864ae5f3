"""Telling apart the algorithms that went by one name in different calls or runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from pytest_mlexp.errors import UsageError
from pytest_mlexp.fit.predictions import agree
from pytest_mlexp.scores.series import Series, WeightedSum
from pytest_mlexp.stats.rounding import Floats

T = TypeVar("T")


def name_versions(calls: Sequence[Sequence[Series]]) -> list[list[Series]]:
    """Return each call's series, with "tree" as "tree v1" and "tree v2" if it stood for two."""
    versions: defaultdict[str, list[_Version]] = defaultdict(list)
    numbers: dict[tuple[int, str], int] = {}
    for index, call in enumerate(calls):
        by_name = defaultdict(list)
        for one in call:
            by_name[one.experiment.algorithm].append(one)
        for name, series in by_name.items():
            numbers[index, name] = _place(_Arm(series), versions[name])

    def named(index: int, one: Series) -> Series:
        name = one.experiment.algorithm
        if len(versions[name]) == 1:
            return one
        return relabelled(one, algorithm=f"{name} v{numbers[index, name]}")

    return [[named(index, one) for one in call] for index, call in enumerate(calls)]


def _place(arm: _Arm, versions: list[_Version]) -> int:
    """Add an arm to the version that it belongs to, and return that version's number."""
    possible = [version for version in reversed(versions) if not version.contradicts(arm)]
    found = next((each for each in possible if each.overlaps(arm)), None)
    found = found or next((each for each in possible if each.resembles(arm)), None)
    if found is None:
        versions.append(found := _Version())
    found.add(arm)
    return versions.index(found) + 1


@dataclass(eq=False)
class _Arm:
    """The series that one call has under one algorithm's name."""

    series: Sequence[Series]

    @cached_property
    def keys(self) -> dict[Hashable, str]:
        """The algorithm's key on each dataset at each level."""
        return {labels_of(one): one.experiment.algorithm_key for one in self.series}

    @cached_property
    def by_setup(self) -> dict[Hashable, Series]:
        return {(labels_of(one), setup_of(one)): one for one in self.series}

    @cached_property
    def levels(self) -> dict[str, object]:
        return _constant(one.experiment.factors for one in self.series)

    @cached_property
    def parameters(self) -> dict[str, object]:
        return _constant(one.parameters for one in self.series)

    @cached_property
    def ingredients(self) -> dict[str, str]:
        found = _constant(one.experiment.ingredients for one in self.series)
        others = ("parameter:", "data", "named files")
        return {name: value for name, value in found.items() if not name.startswith(others)}

    def is_like(self, other: _Arm) -> bool:
        """Say whether the two have the same code and settings, but for what their factors set."""
        first, second = self.series[0], other.series[0]
        # One run may well build an algorithm for each dataset, and give them all one name.
        is_one_run = first.runs == second.runs or bool(first.runs & second.runs)
        if is_one_run and not (first.in_sweep and second.in_sweep):
            return True
        levels = list(_changes(self.levels, other.levels).values())
        # Any parameter changes the "state", which is a digest of the whole estimator.
        code = _changes(self.ingredients, other.ingredients).keys() - {"state" if levels else ""}
        parameters = _changes(self.parameters, other.parameters).values()
        return not code and all(change in levels for change in parameters)


@dataclass(eq=False)
class _Version:
    """Arms that hold the same algorithm."""

    arms: list[_Arm] = field(default_factory=list)
    keys: dict[Hashable, str] = field(default_factory=dict)
    by_setup: dict[Hashable, Series] = field(default_factory=dict)

    def add(self, arm: _Arm) -> None:
        self.arms.append(arm)
        self.keys |= arm.keys
        self.by_setup |= arm.by_setup

    def contradicts(self, arm: _Arm) -> bool:
        if any(self.keys.get(labels, key) != key for labels, key in arm.keys.items()):
            return True
        return not all(
            _is_same(self.by_setup.get(at, one), one) for at, one in arm.by_setup.items()
        )

    def overlaps(self, arm: _Arm) -> bool:
        return any(labels in self.keys for labels in arm.keys)

    def resembles(self, arm: _Arm) -> bool:
        return any(map(arm.is_like, reversed(self.arms)))


def relabelled(series: Series, **changes: Any) -> Series:
    """Return a series that has the same scores under other names."""
    old, new = series.experiment, replace(series.experiment, **changes)
    label = series.label.replace(old.algorithm, new.algorithm, 1)
    return replace(series, experiment=new, derived=WeightedSum(label, series.terms))


def labels_of(series: Series) -> Hashable:
    """Return all that a frame shows of a series, but for its algorithm."""
    return series.experiment.dataset, frozenset(series.experiment.factors.items())


def setup_of(series: Series) -> tuple[int, str | None, str]:
    """Return what it was scored on, which no frame shows: the root seed, the data, the splits."""
    return series.experiment.seed, series.experiment.dataset_key, series.design.whole_key


def begin_alike(a: Floats, b: Floats) -> bool:
    """Say whether two series' scores agree, as far as the shorter goes."""
    size = min(len(a), len(b))
    return np.array_equal(a[:size], b[:size]) or agree({"": a[:size]}, {"": b[:size]})


def _is_same(a: Series, b: Series) -> bool:
    """Equal keys are not enough: a file that the experiment reads may have changed."""
    if a is b or a.experiment.key != b.experiment.key:
        return a is b
    for ours, theirs in zip(a.terms, b.terms, strict=True):
        first, second = (_at_hand(term.series) for term in (ours, theirs))
        if not all(begin_alike(first[key], second[key]) for key in first.keys() & second):
            return False
    return True


def _at_hand(series: Series) -> dict[Hashable, Floats]:
    scores: dict[Hashable, Floats] = {}
    for label, metric in series.table.metrics.items():
        try:
            values, basis = series.table.column(series, label, "test")
        except UsageError:
            continue
        if not metric.is_time:
            scores[metric.identity, basis.pooled] = values
    return scores


def _constant(mappings: Iterable[Mapping[str, T]]) -> dict[str, T]:
    first, *others = mappings
    return dict(set(first.items()).intersection(*(each.items() for each in others)))


def _changes(a: Mapping[str, T], b: Mapping[str, T]) -> dict[str, tuple[T, T]]:
    return {name: (a[name], b[name]) for name in a.keys() & b if a[name] != b[name]}
