"""Which series may be compared with which, and which datasets count as one."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Level
from pytest_mlexp.scores.series import Series


def level_of(series: Series, name: str) -> Level:
    """Return the series' algorithm, or its level of a factor."""
    if name == "algorithm":
        return series.experiment.algorithm
    return series.experiment.factors.get(name)


def levels_of(series: Iterable[Series], name: str) -> list[Level]:
    return list(dict.fromkeys(level_of(one, name) for one in series))


def varying(series: Sequence[Series]) -> list[str]:
    """Return which of "algorithm" and the factors take more than one value, and the needed tags."""
    names = dict.fromkeys(name for one in series for name in one.crossed_factors)
    mixed = [name for name in ("algorithm", *names) if len(levels_of(series, name)) > 1]
    return list(dict.fromkeys([*mixed, *needed_tags(series)]))


def needed_tags(series: Sequence[Series]) -> list[str]:
    """Return the tags that tell series apart. One that only picks the dataset, say, does not."""
    tags = dict.fromkeys(name for one in series for name in one.experiment.tags)
    if not tags:
        return []
    labels: list[Hashable] = [
        (one.experiment.algorithm, one.unit, frozenset(one.crossed_factors.items()))
        for one in series
    ]
    needed = []
    for tag in tags:
        finer: list[Hashable] = [
            (label, level_of(one, tag) if tag in one.experiment.tags else None)
            for label, one in zip(labels, series, strict=True)
        ]
        if len(set(finer)) > len(set(labels)):
            needed.append(tag)
            labels = finer
    return needed


def listing(items: Iterable[object], most: int = 6) -> str:
    """Name the first few of some items."""
    names = [str(item) for item in items]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ("; " if any(", " in name for name in names) else ", ").join(names[:most]) + more


def require_selected(series: Sequence[Series], *, free: Sequence[str] = ()) -> None:
    """Refuse series that mix algorithms or a factor's levels, but for those that are `free`."""
    for name in varying(series):
        if name not in free:
            levels = levels_of(series, name)
            first = repr(next(level for level in levels if level is not None))
            way = f"results[{first}]" if name == "algorithm" else f"results.where({name}={first})"
            raise UsageError(
                f"These results mix {len(levels)} values of {name} ({listing(levels)}), and an "
                f"average over them could hide a failure at one. Select one, as in {way}."
            )
    _group(series, free, free)


def pair(a: Sequence[Series], b: Sequence[Series]) -> list[tuple[Series, Series]]:
    """Match series by dataset and by whatever varies on both sides.

    What varies on one side only is compared, level by level, with the other side's one series.
    """
    in_a, in_b = varying(a), varying(b)
    shared = [name for name in in_a if name in in_b]
    if shared != in_a and set(shared) != set(in_b):
        raise UsageError(
            f"Cannot pair results that vary in {listing(in_a)} with results that vary in "
            f"{listing(in_b)}. Select with [...] or where() until one side's levels match."
        )
    left, right = _group(a, shared, in_a), _group(b, shared, in_b)
    if _are_two_variants(a, b):
        left, right = ({key[1:]: group for key, group in side.items()} for side in (left, right))
    for own, opposite, lacking in ((left, right, b), (right, left, a)):
        if missing := [" ".join(map(str, key)) for key in own if key not in opposite]:
            raise UsageError(
                f"Cannot pair these results: {lacking[0].label} has no scores for "
                f"{listing(missing)}. Evaluate both sides on the same datasets and levels, or "
                "select those that they share with where()."
            )
    pairs = []
    for key in left:
        for both in itertools.product(left[key], right[key]):
            one, other = aligned(both)
            require_paired(one, other)
            pairs.append((one, other))
    return pairs


def aligned(series: Sequence[Series]) -> list[Series]:
    """Cut stored series that stopped early to the splits that all on the same design have."""
    sizes: dict[str, int] = {}
    for one in series:
        key, size = one.design.whole_key, len(one.design.splits)
        sizes[key] = min(size, sizes.get(key, size))
    return [_shortened(one, sizes[one.design.whole_key]) for one in series]


def _shortened(series: Series, size: int) -> Series:
    if size == len(series.design.splits):
        return series
    terms = tuple(t._replace(series=t.series.table.shortened(t.series, size)) for t in series.terms)
    if series.derived is None:
        return terms[0].series
    return replace(
        series, design=terms[0].series.design, derived=series.derived._replace(terms=terms)
    )


def _are_two_variants(a: Sequence[Series], b: Sequence[Series]) -> bool:
    """Whether each side is one dataset, split like the other's, as in an ablation of features."""
    units = [{one.unit for one in side} for side in (a, b)]
    single = len(units[0]) == len(units[1]) == 1
    return single and units[0] != units[1] and a[0].design.whole_key == b[0].design.whole_key


def _group(
    series: Sequence[Series], by: Sequence[str], distinct: Sequence[str]
) -> dict[tuple[Hashable, ...], list[Series]]:
    groups: dict[tuple[Hashable, ...], list[Series]] = defaultdict(list)
    seen = set()
    for one in series:
        unit = one.unit
        identity = (unit, *(level_of(one, name) for name in distinct))
        if identity in seen:
            raise UsageError(
                f"These results hold {one.label} on {unit} more than once, from different "
                "evaluations. Select the results of one, or join them with Results.concat."
            )
        seen.add(identity)
        groups[unit, *(f"{name}={level_of(one, name)!r}" for name in by)].append(one)
    return dict(groups)


def require_paired(a: Series, b: Series) -> None:
    """Refuse two series whose scores do not belong together split by split."""
    if a.error or b.error:
        return
    problem = f"Cannot compare {a.label} with {b.label} on {a.unit} fold by fold"
    if a.design.kind != "trials" and a.unit == b.unit and a.origin != b.origin:
        raise UsageError(f"{problem}: the name stands for different data on each side.")
    if a.design.key != b.design.key:
        raise UsageError(
            f"{problem}: they were scored on different splits ({len(a.design.splits)} under seed "
            f"{a.experiment.seed}, and {len(b.design.splits)} under seed {b.experiment.seed}). "
            "Give both the same cv and seed, or evaluate them in one call."
        )


def by_origin(series: Sequence[Series]) -> list[list[int]]:
    """Group the positions of series, one a dataset, that are variants of the same data."""
    groups = defaultdict(list)
    names: dict[str | None, str] = {}
    for position, one in enumerate(series):
        unit, key = one.unit, one.experiment.dataset_key
        if unit.point is None and names.setdefault(key, unit.dataset) != unit.dataset:
            raise UsageError(
                f"The datasets {names[key]!r} and {unit.dataset!r} hold the very same data, "
                "which would count twice as evidence. Leave one of them out."
            )
        groups[unit if key is None else one.origin].append(position)
    return list(groups.values())
