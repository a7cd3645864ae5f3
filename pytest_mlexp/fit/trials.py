"""Repeated calls of a plain function, which take the place of folds."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from pytest_mlexp.fit import clock
from pytest_mlexp.fit.job import Fit, Job, drain
from pytest_mlexp.fit.work import FoldGroup
from pytest_mlexp.hashing import digest
from pytest_mlexp.randomness import seed_globals
from pytest_mlexp.records import Fold
from pytest_mlexp.spec.estimators.seeds import fit_seed
from pytest_mlexp.traits import TIME_METRICS


def metric_key(name: str) -> str:
    return digest("returned", name)


def metric_names(fold: Fold) -> list[str]:
    """Return the names that a trial returned. They stand where a fold lists its predictions."""
    return [unquote(name) for name in fold.kept]


@dataclass(kw_only=True, eq=False)
class TrialJob(Job):
    """One point of a grid or a sweep. Each call of the function stands in for a fold."""

    CODE_FIELDS = ("function",)

    function: partial[Any]

    @property
    def families(self) -> tuple[int, ...]:
        return (0,)

    @property
    def code(self) -> object:
        return self.function

    def _fit(self, task: FoldGroup, caught: list[warnings.WarningMessage]) -> Iterator[list[Fit]]:
        # The fold is 0 on a grid, and in a sweep the point's number.
        repeat, fold = self.splits[task.split].repeat, self.splits[task.split].fold
        drain(caught)
        with self._blaming(0, task.split):
            seed_globals(fit_seed(self.seed, repeat, fold, "global"))
            rng = np.random.default_rng(fit_seed(self.seed, repeat, fold, "rng"))
            function, point = self.function.func, copy.deepcopy(self.function.keywords)
            if self.pause:
                breakpoint()
            started = clock.now()
            returned = function(*self.function.args, rng, **point)
            seconds = clock.since(started)
            _check(returned)
        fit = Fit(
            experiment=0,
            split=task.split,
            fit_time=seconds,
            warnings=drain(caught),
        )
        fit.kinds = list(map(quote, returned))
        fit.scores = {metric_key(name): float(value) for name, value in returned.items()}
        yield [fit]

    def _score(self, fits: Sequence[Fit]) -> None:
        """A trial has returned its own scores."""

    def _compared(self, scores: Mapping[str, float]) -> Mapping[str, float]:
        return scores


def _check(returned: Any) -> None:
    if not (isinstance(returned, Mapping) and returned):
        raise TypeError(f"A trial must return a dict of numbers or booleans, not {returned!r}.")
    for name, value in returned.items():
        if not (isinstance(name, str) and name and isinstance(value, Real | np.bool_)):
            raise TypeError(f"A trial returned {name!r}: {value!r}, not a name and a number.")
        if name in TIME_METRICS:
            raise ValueError(f"{name!r} is measured for every trial. Return another name.")
