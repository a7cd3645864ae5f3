"""Watch that outlive the fit that read them.

A loader that caches its result opens its file in the first fold only. Later folds depend on that
file all the same, and so do other algorithms that share the cache.
"""

from collections import defaultdict

from pytest_mlexp.fingerprint import caches
from pytest_mlexp.fingerprint.ingredients import Examined, examine, fingerprint

# No state equals this, so a fold that saw two versions of one input is never reused.
_MIXED = "mixed"

_by_key: defaultdict[str, dict[str, str]] = defaultdict(dict)
_by_ingredient: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by the cache that was filled


class Memory:
    """What this process has read that one subject may depend on, around one batch of fits."""

    def __init__(self, subject: object) -> None:
        self.examined = subject if isinstance(subject, Examined) else examine(subject)
        found = self.examined.fingerprint
        self._code = {name: v for name, v in found.ingredients.items() if name.startswith("code:")}
        self._earlier = _by_key[found.key] if found.key else {}
        self._caches = [
            (cached, name, cached.cache_info().misses, caches.entries_from_outside_fits(cached))
            for cached, name in self.examined.cached_functions.items()
        ]

    def recall(self, read: dict[str, str]) -> dict[str, str]:
        """Add the remembered inputs to those that were just read."""
        inputs = self._earlier | read
        for ingredient in _by_ingredient.keys() & self._code.keys():
            for name, state in _by_ingredient[ingredient].items():
                inputs[name] = state if inputs.get(name, state) == state else _MIXED
        return inputs

    def keep(self, read: dict[str, str]) -> None:
        filled = []
        for function, name, misses, from_outside in self._caches:
            if function.cache_info().misses != misses:
                caches.credit_to_fit(function, from_outside)
                filled.append(name)
        if not read.items() <= self._earlier.items():
            now = fingerprint(self.examined.value).ingredients
            filled += [name for name, before in self._code.items() if now.get(name) != before]
        self._earlier |= read
        for name in filled:
            _by_ingredient[name] |= read
