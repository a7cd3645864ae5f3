"""Which selected cases of a parametrized test may fit folds for each other."""

from __future__ import annotations

import inspect
import os
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pytest

from pytest_mlexp.plugin.parametrize import algorithm_names, is_experiment
from pytest_mlexp.reuse.cases import SCALARS, Case, ParametrizedTest

# A case with one of these may never evaluate, and may be left out because it is too slow.
_SKIPPING = frozenset({"skip", "skipif", "xfail", "importorskip"})


class Siblings:
    """The cases of this process's tests. They are listed when the first one starts."""

    def __init__(self) -> None:
        self._cases: dict[pytest.Item, Case] | None = None

    def start(self, item: pytest.Item) -> Case | None:
        """Return a test's case, if it may share. No other test need fit for it from now on."""
        if self._cases is None:
            self._cases = _find_cases(item.session.items)  # only the selected ones
        if case := self._cases.get(item):
            case.started = True
        return case


def _find_cases(items: Iterable[pytest.Item]) -> dict[pytest.Item, Case]:
    tests: defaultdict[object, ParametrizedTest] = defaultdict(ParametrizedTest)
    cases: dict[pytest.Item, Case] = {}
    for item in items:
        if isinstance(item, pytest.Function) and hasattr(item, "callspec") and _may_share(item):
            test = tests[item.parent, item.originalname]
            cases[item] = _case_of(item, test)
            test.cases.append(cases[item])
    return cases


def _may_share(item: pytest.Function) -> bool:
    if not is_experiment(item) or _has_time_limit(item):
        return False
    # The marks of a whole function hold for all its cases alike.
    marks = [mark.name for mark in item.callspec.marks]
    return _SKIPPING.isdisjoint([*marks, *_names_in(item)])


def _has_time_limit(item: pytest.Item) -> bool:
    """Say whether pytest-timeout limits a test, whose time must then not be spent on others."""
    config = item.config
    if not hasattr(config.option, "timeout"):
        return False
    given = config.option.timeout, os.environ.get("PYTEST_TIMEOUT"), config.getini("timeout")
    return any(given) or item.get_closest_marker("timeout") is not None


def _case_of(item: pytest.Function, test: ParametrizedTest) -> Case:
    case = Case(test, {}, next(iter(algorithm_names(item).values()), None))
    case.arguments = arguments = dict(item.callspec.params)
    # In `MODELS[name]`, the argument stands for an estimator.
    namespace = getattr(inspect.unwrap(item.function), "__globals__", {})
    tables = [table for name in _names_in(item) if type(table := namespace.get(name)) is dict]
    for argument, value in item.callspec.params.items():
        for table in tables if type(value) in SCALARS else ():
            if hasattr(table.get(value), "fit"):
                arguments[argument], case.algorithm_name = table[value], str(value)
    return case


def _names_in(item: pytest.Function) -> tuple[str, ...]:
    """Return the global and attribute names in a test's body."""
    code: Any = getattr(inspect.unwrap(item.function), "__code__", None)
    return code.co_names if code else ()
