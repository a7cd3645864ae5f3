"""A job: experiments that are fitted together, in a form that can travel to another process."""

from __future__ import annotations

import time
import warnings
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any, ClassVar, NamedTuple

import sklearn

from pytest_mlexp.data.table import Rows, Table
from pytest_mlexp.errors import FoldError
from pytest_mlexp.fingerprint import Examined, Watch, kept_to_call, unseen_causes
from pytest_mlexp.fit import notices, predictions
from pytest_mlexp.fit.clock import Seconds
from pytest_mlexp.fit.failures import describe_failure
from pytest_mlexp.fit.threads import capped
from pytest_mlexp.fit.work import FittedFold, FoldGroup, FoldResult
from pytest_mlexp.randomness import globals_restored
from pytest_mlexp.records import Failure, Fold, Part, Split

# Finished work is handed on this often, which bounds what a kill can lose.
DELIVERY_SECONDS = 0.3

Caught = list[warnings.WarningMessage]
ResultSink = Callable[[list[FoldResult]], None]


@dataclass(kw_only=True)
class Fit:
    """A fold that has been fitted and has predicted, before it is scored."""

    experiment: int
    split: int
    fit_time: Seconds | None
    last_step_time: float | None = None
    predict_time: float | None = None
    warnings: Caught
    arrays: predictions.Arrays = field(default_factory=dict)
    kinds: list[str] = field(default_factory=list)
    scores: dict[str, Any] = field(default_factory=dict)
    counts: tuple[int, int, int, int] | None = None
    truth: Mapping[Part, Rows] = field(default_factory=dict)


class FitFailed(Exception):
    """User code raised; the exception is this one's cause."""

    def __init__(self, experiment: str, split: Split, table: Table | None) -> None:
        super().__init__(experiment, split)
        self.experiment, self.split, self._table = experiment, split, table

    def failure(self) -> Failure:
        text = describe_failure(self.__cause__, self._table)
        return Failure(self.experiment, self.split, "error", text)


class _Blame(NamedTuple):
    """Around user code: whatever it raises is this fold's failure."""

    experiment: str
    split: Split
    table: Table | None

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, Exception | SystemExit):
            raise FitFailed(*self) from error


@dataclass(kw_only=True, eq=False)
class Job(ABC):
    """Experiments on the same splits, with all that is needed to fit and score any of their folds.

    `modules`, `watched` and `calls` have one entry for each experiment. `previous` and `checks`
    name folds by the positions of their experiment and their split.
    """

    CODE_FIELDS: ClassVar[tuple[str, ...]]  # those that hold users' objects

    code_name: str  # equal for jobs that were made together and have those fields in common
    experiments: tuple[str, ...]
    splits: tuple[Split, ...]
    seed: int
    run: str
    threads: int
    timeout: float | None
    modules: tuple[frozenset[str], ...]  # the project code in each experiment
    watched: tuple[bool, ...]  # whether what each reads is recorded
    calls: tuple[str, ...]  # a key for the call that wants each
    uses_torch: bool
    previous: dict[tuple[int, int], Fold] = field(default_factory=dict)  # to compare with
    checks: set[tuple[int, int]] = field(default_factory=set)
    config: Mapping[str, Any] = field(default_factory=sklearn.get_config)
    examined: Examined | None = None  # its only project code, if this process has just examined it
    pause: bool = False  # open the debugger before each fit
    has_companions: bool = False  # experiments that it fits ahead, for other cases of the test
    has_strangers: bool = False  # it then runs code that could crash, or read, for some only

    @property
    @abstractmethod
    def families(self) -> tuple[int, ...]:
        """A number for each experiment. Those with one number are read from one fit."""

    @property
    @abstractmethod
    def code(self) -> object:
        """All that must have the same fingerprint in a process that is to fit this job."""

    @abstractmethod
    def _fit(self, group: FoldGroup, caught: Caught) -> Iterator[list[Fit]]:
        """Fit folds, a family at a time. Stop early where the rest would do better apart."""

    @abstractmethod
    def _score(self, fits: Sequence[Fit]) -> None:
        """Score fits of one experiment from their predictions."""

    @abstractmethod
    def _compared(self, scores: Mapping[str, float]) -> Mapping[str, float]:
        """Return the scores that cannot be told from the predictions."""

    @property
    def table(self) -> Table | None:
        """The data, whose cells a failure's text must not repeat."""
        return None

    def warm_up(self) -> None:
        """Do the slow preparations, which must not count against a time limit."""
        with self._capped(), self._watch:
            pass

    def _capped(self) -> AbstractContextManager[None]:
        # Were a fit the first to import it, it would be neither capped nor seeded.
        if self.uses_torch:
            import_module("torch")
        return capped(self.threads)

    @cached_property
    def _watch(self) -> AbstractContextManager[Watch | None]:
        return Watch(self.examined or self.code) if any(self.watched) else nullcontext()

    def fit(self, groups: Sequence[FoldGroup], deliver: ResultSink) -> None:
        """Fit folds and deliver their results, or raise FitFailed.

        If they prove slow, it stops after some of them, so that the scheduler can share the rest.
        """
        with (
            self._capped(),
            globals_restored(),
            sklearn.config_context(**self.config),
            warnings.catch_warnings(record=True) as caught,
            self._watch as inputs,
        ):
            # The test's filters apply when the warnings are raised again, fitted or reused.
            warnings.resetwarnings()
            warnings.simplefilter("always")
            finished: list[Fit] = []
            started = delivered = time.perf_counter()
            try:
                for group in groups:
                    for fits in self._fit(group, caught):
                        finished += fits
                        if time.perf_counter() - delivered > DELIVERY_SECONDS:
                            self._hand_on(finished, inputs, deliver)
                            delivered = time.perf_counter()
                    if time.perf_counter() - started > 2 * DELIVERY_SECONDS:
                        break
            except FitFailed:
                self._hand_on(finished, inputs, deliver)
                raise
            self._hand_on(finished, inputs, deliver)

    def _hand_on(self, finished: list[Fit], inputs: Watch | None, deliver: ResultSink) -> None:
        by_experiment = defaultdict(list)
        for fit in finished:
            by_experiment[fit.experiment].append(fit)
        finished.clear()
        if self.has_strangers and inputs and inputs.found():
            with self._blaming(0, 0):
                raise FoldError("What was read cannot be told apart by test.")
        outcomes: list[FoldResult] = []
        try:
            for experiment, fits in by_experiment.items():
                self._score_or_blame(fits)
                call, watched = self.calls[experiment], self.watched[experiment]
                text = inputs.text(call) if inputs and watched else ""
                outcomes += [self._outcome(fit, text) for fit in fits]
        finally:
            if outcomes:
                deliver(outcomes)

    def _blaming(self, experiment: int, split: int) -> _Blame:
        return _Blame(self.experiments[experiment], self.splits[split], self.table)

    def _score_or_blame(self, fits: Sequence[Fit]) -> None:
        try:
            with self._blaming(fits[0].experiment, fits[0].split):
                self._score(fits)
        except FitFailed:
            if len(fits) == 1:
                raise
            for fit in fits:
                self._score_or_blame([fit])

    def _outcome(self, fit: Fit, inputs: str) -> FittedFold:
        place = fit.experiment, fit.split
        differs = False
        if (old := self.previous.get(place)) and old.predictions is not None:
            differs = not (
                predictions.agree(predictions.decode(old.predictions), fit.arrays)
                and predictions.agree(old.scores, self._compared(fit.scores))
            )
        call, unseen = self.calls[fit.experiment], unseen_causes(inputs)
        disputed = differs and old is not None and old.run == self.run
        if disputed:  # the other call may yet read its own fold, so this one must not replace it
            inputs = kept_to_call(inputs, call)
        fold = Fold(
            self.experiments[fit.experiment],
            self.splits[fit.split],
            inputs,
            self.run,
            fit.fit_time.wall if fit.fit_time else None,
            fit.predict_time,
            fit.counts,
            notices.describe(fit.warnings) if fit.warnings else "",
            ",".join(fit.kinds),
            predictions.encode(fit.arrays),
            fit.scores,
            fit.fit_time.cpu if fit.fit_time else None,
            fit.last_step_time,
        )
        is_check = place in self.checks
        return FittedFold(
            fold, call, is_check, differs and not disputed, disputed, ", ".join(unseen)
        )


def drain(caught: Caught) -> Caught:
    """Return the warnings caught since the last call."""
    recent, caught[:] = list(caught), []
    return recent
