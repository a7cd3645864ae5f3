"""The series that a user has chosen: by algorithm, dataset, factor or anything else."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import MetricSpec
from pytest_mlexp.scores.pairing import listing
from pytest_mlexp.scores.reading import basis_of, describe_metric, read_defined, read_scores
from pytest_mlexp.scores.series import Series
from pytest_mlexp.stats.rounding import Floats

_COLLECTIONS = (list, set, frozenset, range, np.ndarray)


@dataclass(frozen=True, eq=False)
class Selection:
    """What a Results holds. Claims and analyses work on this; a claim calls each side an arm."""

    series: tuple[Series, ...]  # with the failed points of a sweep
    filters: tuple[str, ...] = ()  # how they were chosen, in words, such as "noise=0.2"
    leave_out_failed: bool = False  # whether the user has agreed to go on without failed points

    def __post_init__(self) -> None:
        if not self.series:
            raise UsageError("There are no results.")
        if self.leave_out_failed and not self.working:
            raise UsageError(f"Every one of these points failed. The first: {self.series[0].error}")

    @cached_property
    def working(self) -> tuple[Series, ...]:
        return tuple(one for one in self.series if one.error is None)

    @property
    def failed(self) -> list[Series]:
        """The failed points that have not been left out."""
        return [] if self.leave_out_failed else [s for s in self.series if s.error is not None]

    @property
    def algorithms(self) -> list[str]:
        return list(dict.fromkeys(one.experiment.algorithm for one in self.working))

    def where(self, /, **filters: Any) -> Selection:
        series: Sequence[Series] = self.series
        for name, wanted in filters.items():
            series = _select(series, name, wanted)
        stated = [describe(*item) for item in filters.items() if item[0] != "algorithm"]
        words = tuple(dict.fromkeys([*self.filters, *stated]))
        return replace(self, series=tuple(series), filters=words)

    def complete(self) -> Selection:
        """Return itself, or raise UsageError if it has failed points that were not left out."""
        if failed := self.failed:
            raise UsageError(
                f"{len(failed)} of these {len(self.series)} points failed, and leaving them out "
                "could bias the answer. See results.failed, and use results.without_failed() to "
                f"go on without them. The first, {failed[0].experiment.algorithm} on "
                f"{failed[0].unit}: {failed[0].error}"
            )
        return self

    def metric(self, name: str | None = None) -> MetricSpec:
        return describe_metric(self.series, name)

    def values(self, metric: str | None = None) -> list[Floats]:
        """Return the scores of each working series. Undefined ones are NaN."""
        return read_scores(self.complete().working, self.metric(metric))

    def defined(self, metric: str | None = None) -> dict[Series, Floats]:
        """Return the scores of each working series. An undefined one is an error."""
        return read_defined(self.complete().working, self.metric(metric))

    def pooled(self, metric: str | None = None) -> list[bool]:
        """Say which of the working series have pooled scores, once those have been read."""
        spec = self.metric(metric)
        return [basis_of(one, spec).pooled for one in self.working]

    def mean(self, metric: str | None = None) -> float:
        """Return one algorithm's mean of the per-dataset means."""
        algorithms = self.complete().algorithms
        if len(algorithms) > 1:
            raise UsageError(
                f"These results hold {len(algorithms)} algorithms ({listing(algorithms)}), and a "
                f"mean over them describes none. Select one, as in results[{algorithms[0]!r}]"
                ".mean(), or see results.table()."
            )
        means = defaultdict(list)
        for series, values in self.defined(metric).items():
            means[series.unit].append(values.mean())
        return float(np.mean([np.mean(values) for values in means.values()]))

    def qualify(self, label: str, shared: Sequence[str]) -> str:
        """Add to a label the filters that the other arms do not share."""
        own = [words for words in self.filters if words not in shared]
        name = label.removesuffix(" (train)")
        return f"{name}[{', '.join(own)}]{label[len(name) :]}" if own else label

    def name(self, shared: Sequence[str]) -> str:
        return self.qualify(self.series[0].label, shared)


def shared_filters(arms: Sequence[Selection]) -> list[str]:
    return [words for words in arms[0].filters if all(words in arm.filters for arm in arms)]


def _select(series: Sequence[Series], name: str, wanted: Any) -> list[Series]:
    """Return the series that pass a filter. Each value that it lists must match some."""
    if isinstance(wanted, tuple) and not _is_range(wanted):
        raise UsageError(
            f"where({name}={wanted!r}): a tuple is a range of numbers, (low, high), with None "
            "for an open end. Give several values as a list."
        )
    values = values_named(series, name)
    options = list(wanted) if isinstance(wanted, _COLLECTIONS) else [wanted]
    chosen: set[Series] = set()
    for option in options:
        matched = [one for one, value in values.items() if _matches(value, option)]
        if not matched:
            raise UsageError(
                f"No results have {describe(name, option)}. The values of {name} are "
                f"{listing(map(repr, dict.fromkeys(values.values())), 12)}."
            )
        chosen.update(matched)
    if not chosen:
        raise UsageError(f"An empty list of values for {name} selects nothing.")
    # A point whose data could not be made has no characteristics, and must not slip away.
    described = {one.experiment.algorithm for one in chosen}
    return [
        one
        for one in series
        if one in chosen
        or (one.error and one not in values and one.experiment.algorithm in described)
    ]


def describe(name: str, wanted: Any) -> str:
    """Put a filter into words that are the same in every run."""
    if isinstance(wanted, tuple):
        low, high = wanted
        if low is None or high is None:
            return f"{name} <= {high}" if low is None else f"{name} >= {low}"
        return f"{low} <= {name} <= {high}"
    if isinstance(wanted, _COLLECTIONS):
        texts = [str(value) for value in wanted]
        return f"{name} in [{', '.join(sorted(texts) if isinstance(wanted, Set) else texts)}]"
    if callable(wanted):
        function = getattr(wanted, "__name__", "<lambda>")
        return f"{name} meets {'a condition' if function == '<lambda>' else function}"
    return f"{name}={wanted}"


def _own_values(series: Series) -> dict[str, Any]:
    return {**series.parameters, **series.experiment.columns}


def values_named(series: Sequence[Series], name: str) -> dict[Series, Any]:
    known: set[str] = set()
    # Characteristics come last, because they may have to be computed.
    for read in (_own_values, Series.characteristics):
        tables = {one: read(one) for one in series}
        if values := {one: table[name] for one, table in tables.items() if name in table}:
            return values
        known.update(*tables.values())
    close = get_close_matches(name, known) or sorted(known)
    raise UsageError(
        f"{name!r} is no factor, parameter or dataset characteristic of these results. "
        f"Try {listing(close, 30)}."
    )


def _is_range(wanted: tuple[Any, ...]) -> bool:
    ends = [end for end in wanted if end is not None]
    return len(wanted) == 2 and bool(ends) and all(isinstance(end, Real) for end in ends)


def _matches(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, tuple):
        low, high = wanted
        return (
            isinstance(value, Real)
            and (low is None or value >= low)
            and (high is None or value <= high)
        )
    if callable(wanted):
        return bool(wanted(value))
    if isinstance(value, float) and isinstance(wanted, Real):
        # Levels from np.linspace, such as 0.30000000000000004, are typed as 0.3.
        return math.isclose(value, wanted, rel_tol=1e-12)
    return bool(value == wanted)
