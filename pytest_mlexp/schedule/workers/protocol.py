"""What every worker is given, and the five ways in which a batch can end."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from pytest_mlexp.fit.job import Job
from pytest_mlexp.fit.work import FoldGroup, FoldResult
from pytest_mlexp.records import Failure
from pytest_mlexp.schedule.messages import Batch


class Done(NamedTuple):
    """Nothing went wrong. A batch that proved slow may have stopped before its last fold."""

    seconds: float


class Failed(NamedTuple):
    """User code raised. The exception itself is known only in the process that met it."""

    failure: Failure
    error: BaseException | None = None


class Crashed(NamedTuple):
    """The process that was fitting died."""


class TimedOut(NamedTuple):
    """The first fold without a result passed its time limit."""


class Declined(NamedTuple):
    """This worker cannot be relied on to get the scores that the test's own process would."""

    reason: str = ""


Ending = Done | Failed | Crashed | TimedOut | Declined


@dataclass(eq=False)
class Assignment:
    """A batch on its way through a worker, with the results that it has had so far."""

    jobs: Mapping[str, Job]  # all those of the call, by name
    batch: Batch
    forward: Callable[[Assignment, list[FoldResult]], None] | None = None  # hears of new results
    results: list[FoldResult] = field(default_factory=list)

    @property
    def job(self) -> Job:
        return self.jobs[self.batch.job]

    @property
    def needs_isolation(self) -> bool:
        """Whether its folds must be fitted one at a time, in a process that may die."""
        return bool(self.job.timeout or self.batch.isolate)

    @property
    def needs_child(self) -> bool:
        """Whether a crash must not end this process. Another test's learner must not end ours."""
        return self.needs_isolation or self.job.has_strangers

    @property
    def is_complete(self) -> bool:
        return len(self.results) == sum(len(group.experiments) for group in self.batch.groups)

    def deliver(self, results: list[FoldResult]) -> None:
        self.results += results
        if self.forward:
            self.forward(self, results)

    def remaining(self) -> list[FoldGroup]:
        """Return the folds that have no result, in the batch's order."""
        if not self.results:
            return self.batch.groups
        folds = [each if isinstance(each, Failure) else each.fold for each in self.results]
        done = {(fold.experiment, fold.split.key) for fold in folds}
        groups = []
        for split, experiments in self.batch.groups:
            key = self.job.splits[split].key
            if left := [at for at in experiments if (self.job.experiments[at], key) not in done]:
                groups.append(FoldGroup(split, tuple(left)))
        return groups


class Worker(Protocol):
    """A place where folds are fitted. It delivers them to their assignment as they come."""

    @property
    def size(self) -> int:
        """How many batches it can have at once."""

    def submit(self, assignment: Assignment) -> Ending | None:
        """Start on a batch. Return how it ended, or None if `wait` is to tell."""

    def wait(self) -> Iterator[tuple[Assignment, Ending]]:
        """Wait for news of the running batches, and yield those that have ended."""
        return iter(())

    def end_call(self) -> None:
        """Abandon the running batches, and forget their jobs."""
        return

    def close(self) -> None:
        """Let go of what was kept from call to call."""
        return
