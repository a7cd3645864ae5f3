"""A series of fold scores, and what Results needs from whatever produced it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Basis, Design, ExperimentRecord, Level, MetricRecord, Part

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from pytest_mlexp.spec.problem import Problem

# How many repeats a source that stops early starts with.
FIRST_REPEATS = 2


@dataclass(frozen=True, kw_only=True, eq=False)
class Series:
    """One experiment over the splits of one design. Its source holds the scores."""

    experiment: ExperimentRecord
    design: Design
    origin: str  # equal for datasets that are copies or variants of one another
    parameters: Mapping[str, Level]  # the algorithm's
    source: Source
    error: str | None = None  # why a sweep's point failed; it then has no scores


@dataclass(frozen=True, kw_only=True)
class FoldPredictions:
    """What one fold predicted for one part, beside the truth."""

    repeat: int
    fold: int
    rows: NDArray[np.intp]  # positions in the dataset
    y: NDArray[Any]
    weights: NDArray[np.float64] | None
    groups: NDArray[Any] | None  # a code for each row's group, or for its set of copies
    values: Mapping[str, NDArray[Any]]  # by kind; columns follow `classes`
    problem: Problem
    folds: NDArray[np.intp] | None = None  # each row's, where several folds are joined

    @property
    def classes(self) -> NDArray[Any] | None:
        """The dataset's, sorted; None for regression."""
        return self.problem.classes


class Source(Protocol):
    """Gives the scores of its series, fitting or scoring whatever is still missing.

    Ask for many series in one call: their folds are then fitted in parallel.
    """

    @property
    def metrics(self) -> Sequence[str]:
        """The metrics that were asked for. The first is the default for claims."""

    @property
    def stop_early(self) -> bool:
        """Whether repeats after the second are deferred."""

    def record(self, claim: Any) -> None:
        """Record a claim that was made outside any test."""

    def metric(self, name: str) -> MetricRecord:
        """Describe a metric, or raise UsageError if this source cannot give it."""

    def scores(
        self,
        series: Sequence[Series],
        metric: str,
        *,
        part: Part = "test",
        repeats: int | None = None,
        for_claim: bool = False,
    ) -> list[NDArray[np.float64]]:
        """Return a score a split for each series, for all repeats or the first `repeats`.

        An undefined score is NaN. With `for_claim`, times are those of this run.
        """

    def basis(self, series: Series, metric: str, part: Part = "test") -> Basis:
        """Say what the scores that have been read rest on."""

    def pooled_scores(
        self, series: Series, metric: str, *, part: Part = "test", repeats: int | None = None
    ) -> NDArray[np.float64]:
        """Return each repeat's pooled score, once for each of its splits, needed or not."""

    def by_repeat(
        self, series: Series, kind: str, *, part: Part = "test", repeats: int | None = None
    ) -> list[FoldPredictions]:
        """Return the predictions behind the scores that have been read, joined for each repeat.

        They are in the order of the rows. Nothing is fitted for them.
        """

    def halves(self, series: Sequence[Series], metric: str, *, pooled: bool) -> NDArray[np.float64]:
        """Cross-validate on random halves of the rows. Return the means: series x draws x 2."""

    def predictions(
        self,
        series: Series,
        kinds: Sequence[str] | None = None,
        *,
        part: Part = "test",
        repeats: int | None = None,
    ) -> Iterator[FoldPredictions]:
        """Yield each split's predictions, or raise UsageError if there are none to be had.

        The kinds are "predict", "predict_proba", "decision_function" and "votes" (each class's
        share of an ensemble's vote). None asks for those that were kept.
        """

    def scorer(self, metric: str) -> RowScorer:
        """Return the metric as a function of predictions, or raise UsageError if it is none."""

    def characteristics(self, series: Series) -> Mapping[str, float | None]:
        """Describe the series' dataset."""

    def inputs(self, series: Series) -> Mapping[str, str]:
        """Return digests of the files and variables that its fits read, named as ingredients."""

    def reseeded(self, series: Sequence[Series], seed: int) -> list[Series]:
        """Return the same series under another root seed."""


class WithoutRows(ABC):
    """The part of a source that has scores, but not the rows that they came from."""

    @abstractmethod
    def lacking(self, what: str) -> UsageError:
        """Return the error for what it cannot give."""

    def record(self, claim: Any) -> None:
        return None

    def basis(self, series: Series, metric: str, part: Part = "test") -> Basis:
        return Basis()

    def pooled_scores(
        self, series: Series, metric: str, *, part: Part = "test", repeats: int | None = None
    ) -> NDArray[np.float64]:
        raise self.lacking("predictions to pool")

    def by_repeat(
        self, series: Series, kind: str, *, part: Part = "test", repeats: int | None = None
    ) -> list[FoldPredictions]:
        raise self.lacking("predictions")

    def halves(self, series: Sequence[Series], metric: str, *, pooled: bool) -> NDArray[np.float64]:
        raise self.lacking("data to fit on")

    def predictions(
        self,
        series: Series,
        kinds: Sequence[str] | None = None,
        *,
        part: Part = "test",
        repeats: int | None = None,
    ) -> Iterator[FoldPredictions]:
        raise self.lacking("predictions")

    def scorer(self, metric: str) -> RowScorer:
        raise self.lacking("predictions")

    def inputs(self, series: Series) -> Mapping[str, str]:
        return {}

    def reseeded(self, series: Sequence[Series], seed: int) -> list[Series]:
        raise self.lacking("data to fit under another seed")


class RowScorer(Protocol):
    """A metric that can be computed again on any sample of a fold's rows."""

    @property
    def kind(self) -> str:
        """The kind of prediction that it reads; pass it on to `Source.by_repeat`."""

    @property
    def can_pool(self) -> bool:
        """Whether it is pooled where a fold cannot define it."""

    def __call__(self, fold: FoldPredictions, positions: NDArray[np.intp]) -> float:
        """Score the fold's rows at these positions, which may repeat."""


Observer = Any


class _FormerContextVariable:
    """Serves the callers that do not use `TestContext` yet."""

    def get(self) -> Any:
        from types import SimpleNamespace

        from pytest_mlexp.claims.context import running_test

        test = running_test()
        return test and SimpleNamespace(names=test.algorithm_names, has_siblings=test.has_siblings)

    def set(self, old: Any) -> Any:
        from pytest_mlexp.claims.context import TestContext

        test = TestContext(
            node_id=old.test,
            record=lambda claim: old.judged(test.verdicts[-1]),
            rerun_command=lambda: old.rerun,
            read_baseline=lambda: old.read_baseline(),
            update_baseline=getattr(old, "update_baseline", False),
            has_siblings=old.has_siblings,
            algorithm_names=getattr(old, "names", {}),
            baseline_entries=getattr(old, "entries", []),
        )
        token = test.running()
        token.__enter__()
        return token

    def reset(self, token: Any) -> None:
        token.__exit__(None, None, None)


running_test = _FormerContextVariable()
