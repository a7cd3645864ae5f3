"""The cases of a parametrized test, as far as they tell what each will evaluate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any

SCALARS = (bool, int, float, str)
# Each case plans this many siblings at most, so that planning cannot outgrow the fits.
_MOST_SIBLINGS = 64


@dataclass(eq=False)
class Case:
    """One selected case of a parametrized test."""

    test: ParametrizedTest
    arguments: Mapping[str, Any]
    algorithm_name: str | None = None  # from the marker, or from a dict of estimators
    started: bool = False  # in this process

    def siblings(self, free: Set[str]) -> list[Case]:
        """Return the cases still to run that differ from this one only in the `free` arguments."""
        alike = self.test.grouped(frozenset(free))[self.signature(free)]
        return [case for case in alike if not case.started][:_MOST_SIBLINGS]

    def signature(self, free: Set[str]) -> Hashable:
        # A float is most likely a claim's bound. Anything else may choose the data.
        return tuple(
            (name, value if type(value) in SCALARS else id(value))
            for name, value in self.arguments.items()
            if name not in free and not isinstance(value, float)
        )


@dataclass(eq=False)
class ParametrizedTest:
    """A test function's cases, and what this process has seen of their estimators."""

    cases: list[Case] = field(default_factory=list)
    # By an argument and an estimator's parameter, the values that both had in the same case.
    coincidences: defaultdict[tuple[str, str], set[Hashable]] = field(
        default_factory=lambda: defaultdict(set)
    )
    _groups: dict[frozenset[str], dict[Hashable, list[Case]]] = field(default_factory=dict)

    def grouped(self, free: frozenset[str]) -> Mapping[Hashable, list[Case]]:
        if free not in self._groups:
            groups = self._groups[free] = defaultdict(list)
            for case in self.cases:
                groups[case.signature(free)].append(case)
        return self._groups[free]
