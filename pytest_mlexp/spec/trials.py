"""Planning the calls of a plain function: on a grid, or at the random points of a sweep."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from pytest_mlexp.errors import UsageError
from pytest_mlexp.hashing import digest
from pytest_mlexp.records import POINT, Design, Split
from pytest_mlexp.spec.estimators.algorithm import Algorithm
from pytest_mlexp.spec.experiments import Experiment
from pytest_mlexp.spec.levels import check_column, label_levels, to_level
from pytest_mlexp.spec.plan import Planner
from pytest_mlexp.spec.settings import check_whole
from pytest_mlexp.spec.space import Space, draw_values


def plan_grid(
    planner: Planner, function: Callable[..., Any], repeats: int, grid: Mapping[str, Any]
) -> list[Experiment]:
    """Return an experiment for each point of a grid. All get the same random numbers."""
    if not callable(function):
        raise UsageError(f"trials needs a function(rng, **point), not {function!r}.")
    axes = {}
    for axis, given in grid.items():
        if isinstance(given, set | frozenset):
            raise UsageError(f"Give {axis} as a list: a set has no fixed order.")
        labels, levels = label_levels(given if _is_axis(given) else [given])
        check_column(axis, labels)
        axes[axis] = list(zip(labels, levels, strict=True))
    check_whole("repeats", repeats, 1)
    planner.check_size(repeats * math.prod(map(len, axes.values())))
    design, experiments = _design(int(repeats)), []
    for picked in itertools.product(*axes.values()):
        columns = {axis: label for axis, (label, _) in zip(axes, picked, strict=True)}
        point = {axis: level for axis, (_, level) in zip(axes, picked, strict=True)}
        algorithm = Algorithm.of(partial(function, **point))
        experiments.append(planner.experiment(_name(function), algorithm, columns, design=design))
    return experiments


def plan_points(planner: Planner, spaces: Any, samples: int, repeats: int) -> list[Experiment]:
    """Return an experiment for each function at each random point.

    Each point has random numbers of its own, because claims count points as independent.
    """
    named = _named_functions(spaces)
    check_whole("samples", samples, 1)
    check_whole("repeats", repeats, 1)
    planner.check_size(len(named) * samples * repeats)
    experiments = []
    for index in range(samples):
        design = _design(int(repeats), index)
        for name, space in named.items():
            drawn = draw_values(space, planner.settings.seed, index)
            columns = {dimension: to_level(value) for dimension, value in drawn.items()}
            algorithm = Algorithm.of(partial(space.base, **space.fixed, **drawn))
            experiments.append(
                planner.experiment(name, algorithm, columns | {POINT: index}, design=design)
            )
    return experiments


def _named_functions(spaces: Any) -> Mapping[str, Any]:
    named = spaces
    if not isinstance(spaces, Mapping):
        named = {_name(getattr(spaces, "base", None)): spaces}
    for space in named.values() or [None]:
        if not (isinstance(space, Space) and callable(space.base)) or hasattr(space.base, "fit"):
            raise UsageError(
                "A sweep without datasets takes Space(function, **dimensions), for a "
                "function(rng, **point). To sweep estimators, give the datasets too."
            )
        for dimension in space.dimensions:
            check_column(dimension, [None])
    return named


def _name(function: Any) -> str:
    return getattr(getattr(function, "func", function), "__name__", type(function).__name__)


def _design(repeats: int, *point: int) -> Design:
    keys = [digest("trial", repeat, *point) for repeat in range(repeats)]
    fold = point[0] if point else 0
    splits = tuple(Split(key, key, repeat, fold, 0, 1) for repeat, key in enumerate(keys))
    return Design(key=digest("trials", repeats, *point), kind="trials", splits=splits, rows=repeats)


def _is_axis(values: Any) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str | bytes | tuple)
