"""Choosing series by algorithm, dataset, factor, parameter or data characteristic."""

from __future__ import annotations

import math
from collections.abc import Sequence, Set
from difflib import get_close_matches
from numbers import Real
from typing import Any

import numpy as np

from pytest_mlexp.errors import UsageError
from pytest_mlexp.scores.pairing import listing
from pytest_mlexp.scores.series import Series

_COLLECTIONS = (list, set, frozenset, range, np.ndarray)


def select(series: Sequence[Series], name: str, wanted: Any) -> list[Series]:
    """Return the series that meet a condition. Each value that it lists must match some."""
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
    """Put a condition into words that are the same in every run."""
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
    for read in (_own_values, lambda one: one.source.characteristics(one)):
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
