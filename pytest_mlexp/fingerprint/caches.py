"""What a project's `functools.lru_cache` holds.

An entry that was made before a fit is an input like any global: it may come from a file that
the fit then never opens. An entry that a watched fit made follows from that fit's own key and
inputs, and counting it would give the same algorithm a new key after its first fold.
"""

from collections import Counter
from typing import Any
from weakref import WeakKeyDictionary

from pytest_mlexp._compat.introspection import cache_entries

_made_by_fits: WeakKeyDictionary[Any, list[object]] = WeakKeyDictionary()


def entries_from_outside_fits(function: Any) -> list[object]:
    return _without(cache_entries(function), _made_by_fits.get(function, []))


def credit_to_fit(function: Any, from_outside: list[object]) -> None:
    """Note that a fit made all of a cache's entries, except those that were there before."""
    _made_by_fits[function] = _without(cache_entries(function), from_outside)


def _without(values: list[object], unwanted: list[object]) -> list[object]:
    counts = Counter(map(id, unwanted))
    kept = []
    for value in values:
        counts[id(value)] -= 1
        if counts[id(value)] < 0:
            kept.append(value)
    return kept
