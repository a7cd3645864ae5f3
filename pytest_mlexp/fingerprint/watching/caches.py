"""What a project's `functools.lru_cache` holds.

An entry that was made before a fit is an input like any global: it may come from a file that
the fit then never opens. An entry that a watched fit made follows from that fit's own key and
inputs, and counting it would give the same algorithm a new key after its first fold.
"""

import gc
from collections import Counter
from typing import Any
from weakref import WeakKeyDictionary

_made_by_fits: WeakKeyDictionary[Any, list[object]] = WeakKeyDictionary()


def entries(function: Any) -> list[object]:
    """Return the arguments and results in a cache, which only the garbage collector can list."""
    if not function.cache_info().currsize:
        return []
    held = gc.get_referents(function)
    table = next(
        each for each in reversed(held) if type(each) is dict and each is not vars(function)
    )
    if function.cache_info().maxsize is None:
        return [part for entry in table.items() for part in entry]
    # A bounded cache lists each entry's key, result and link type before its own parts.
    start = next(index for index, each in enumerate(held) if each is not type(function))
    triples = held[start : start + 3 * len(table)]
    return [each for index, each in enumerate(triples) if index % 3 != 2]


def entries_from_outside_fits(function: Any) -> list[object]:
    return _without(entries(function), _made_by_fits.get(function, []))


def credit_to_fit(function: Any, from_outside: list[object]) -> None:
    """Note that a fit made all of a cache's entries, except those that were there before."""
    _made_by_fits[function] = _without(entries(function), from_outside)


def _without(values: list[object], unwanted: list[object]) -> list[object]:
    counts = Counter(map(id, unwanted))
    kept = []
    for value in values:
        counts[id(value)] -= 1
        if counts[id(value)] < 0:
            kept.append(value)
    return kept
