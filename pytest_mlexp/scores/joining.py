"""Joining the series of several calls or runs, so that each experiment is there once, by itself."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from pytest_mlexp.records import POINT, Level
from pytest_mlexp.scores.selection import Selection, shared_filters
from pytest_mlexp.scores.series import Series
from pytest_mlexp.scores.versions import labels_of, name_versions, relabelled, setup_of

# A column for each part of `setup_of`. It is added only where nothing else tells series apart.
_SETUP_COLUMNS = ("root_seed", "data_version", "splits_version")


def join_selections(parts: Sequence[Selection]) -> Selection:
    """Return the series of all the parts, under the filters that they share."""
    series = join_calls([part.series for part in parts])
    agreed = not any(part.failed for part in parts) and any(p.leave_out_failed for p in parts)
    return Selection(tuple(series), tuple(shared_filters(parts)), leave_out_failed=agreed)


def join_calls(calls: Sequence[Sequence[Series]]) -> list[Series]:
    """Return the calls' series. No two have the same labels, and none is there twice."""
    series = _once_each(_number_points(name_versions(calls)))
    for index in range(len(_SETUP_COLUMNS)):
        series = _with_setup_column(series, index)
    return series


@dataclass
class _Point:
    """A point of the joined sweeps, with the values that were drawn for each algorithm."""

    number: int
    drawn: dict[Hashable, Hashable] = field(default_factory=dict)


def _number_points(calls: Sequence[Sequence[Series]]) -> Iterator[Series]:
    """Each sweep counts its points from 0. Give a new number to a point whose own is taken."""
    points: defaultdict[Hashable, list[_Point]] = defaultdict(list)
    taken: set[int] = set()
    free = 0
    for call in calls:
        members: defaultdict[tuple[Level, int, str | None], list[Series]] = defaultdict(list)
        for one in call:
            if one.in_sweep:
                members[one.unit.point, one.experiment.seed, one.experiment.dataset_key].append(one)
        numbers = {}
        for draw, series in members.items():
            drawn = dict(map(_drawn, series))
            alike = (p for p in points[draw] if drawn.items() <= (drawn | p.drawn).items())
            if (point := next(alike, None)) is None:
                own = draw[0]
                point = _Point(own if isinstance(own, int) and own not in taken else free)
                points[draw].append(point)
                taken.add(point.number)
                free = max(free, point.number + 1)
            point.drawn |= drawn
            numbers.update(dict.fromkeys(series, point.number))
        yield from (_at_point(one, numbers[one]) if one.in_sweep else one for one in call)


def _drawn(series: Series) -> tuple[Hashable, Hashable]:
    return series.experiment.algorithm, frozenset(series.experiment.own_factors.items())


def _at_point(series: Series, number: int) -> Series:
    dataset, old = series.experiment.dataset, series.unit.point
    if number == old:
        return series
    if dataset.endswith(f"#{old}"):  # a dataset that was drawn for the point
        dataset = f"{dataset.rpartition('#')[0]}#{number}"
    return relabelled(series, dataset=dataset, factors={**series.experiment.factors, POINT: number})


def _once_each(series: Iterable[Series]) -> list[Series]:
    """Of the copies of a series, keep the one that has the most to give."""

    def worth(one: Series) -> tuple[int, bool, int]:
        return len(one.design.splits), one.table.refitter is not None, len(one.table.metrics)

    kept: dict[Hashable, Series] = {}
    for one in series:
        key = one.experiment.algorithm, labels_of(one), setup_of(one)
        kept[key] = max(kept.get(key, one), one, key=worth)
    return list(kept.values())


def _with_setup_column(series: list[Series], index: int) -> list[Series]:
    seen: dict[Hashable, Hashable] = {}
    parts = [setup_of(one)[index] for one in series]
    labels = [(one.experiment.algorithm, labels_of(one)) for one in series]
    if all(seen.setdefault(key, part) == part for key, part in zip(labels, parts, strict=True)):
        return series
    # Keys mean nothing to a reader, so those of each dataset are numbered.
    numbers: defaultdict[Hashable, dict[Hashable, int]] = defaultdict(dict)
    tagged = []
    for one, part in zip(series, parts, strict=True):
        known = numbers[one.unit, setup_of(one)[:index]]
        level = part if isinstance(part, int) else known.setdefault(part, len(known) + 1)
        new = one.experiment.tagged({_SETUP_COLUMNS[index]: level})
        tagged.append(relabelled(one, factors=new.factors, tags=new.tags))
    return tagged
