"""Working through posted jobs: in this process, with the help of xdist workers, or on Dask."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from pytest_mlexp.fingerprint import inputs_hold
from pytest_mlexp.fit.job import FitFailed, Job
from pytest_mlexp.schedule.messages import Batch, Deliver, Link, Outcome, Release, Take
from pytest_mlexp.schedule.transport import Parcels
from pytest_mlexp.schedule.workers.isolation import fit_isolated

# Hears of outcomes, and of the exception behind a failure in this process.
Listener = Callable[[list[Outcome], BaseException | None], None]


class Executor(Protocol):
    def run(
        self, jobs: Mapping[str, Job], portable: set[str], listener: Listener, deadline: float
    ) -> None:
        """Return when every posted task has an outcome, or sooner once `deadline` has passed.

        Only portable jobs may leave this process.
        """

    def close(self) -> None: ...


class BoardExecutor:
    """Fits its own batches, while any idle workers take others from the board."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def run(
        self, jobs: Mapping[str, Job], portable: set[str], listener: Listener, deadline: float
    ) -> None:
        while True:
            turn = self._link.ask(Take())
            listener(turn.outcomes, None)
            if turn.batch:
                whole = fit_own(self._link, jobs[turn.batch.job], turn.batch, listener)
                if (whole and turn.last) or time.perf_counter() > deadline:
                    return
            elif turn.done:
                return

    def close(self) -> None:
        """There is nothing to let go of."""


class Crew(Protocol):
    """Processes that fit one poster's batches, and that the board does not know."""

    size: int  # how many batches may be out at once

    @property
    def running(self) -> Mapping[Any, Batch]: ...

    def start(self, batch: Batch) -> bool:
        """Hand out a batch, and say whether that could be done."""

    def collect(self) -> set[str]:
        """Wait for news and pass it to the board. Return the jobs that were handed back."""


def delegate(
    link: Link, crew: Crew, jobs: Mapping[str, Job], portable: set[str], listener: Listener
) -> None:
    """Keep a crew busy until every posted task has an outcome, and fit here what it cannot."""
    while True:
        if len(crew.running) < crew.size:
            turn = link.ask(Take(wait=not crew.running))
            listener(turn.outcomes, None)
            if batch := turn.batch:
                if not (batch.job in portable and crew.start(batch)):
                    fit_own(link, jobs[batch.job], batch, listener)
                continue
            if turn.done and not crew.running:
                return
        if crew.running and (declined := crew.collect()):
            portable = portable - declined


class _Courier:
    """Delivers a batch's outcomes. The last of them travel with its release."""

    def __init__(self, link: Link, batch: Batch) -> None:
        self.outcomes: list[Outcome] = []
        self._link = link
        self._batch = batch

    @property
    def has_all(self) -> bool:
        return len(self.outcomes) == sum(len(task.experiments) for task in self._batch.tasks)

    def __call__(self, outcomes: list[Outcome]) -> None:
        self.outcomes += outcomes
        send = self._link.hold if self.has_all else self._link.send
        send(Deliver(self._batch.number, outcomes))


def fit_own(link: Link, job: Job, batch: Batch, listener: Listener) -> bool:
    """Fit a batch of one's own, and say whether every fold of it has an outcome."""
    deliver, started, error = _Courier(link, batch), time.perf_counter(), None
    try:
        _fit(job, batch, deliver)
    except FitFailed as failed:
        deliver([failed.failure()])
        error = failed.__cause__
    link.hold(Release(batch.number, time.perf_counter() - started))
    listener(deliver.outcomes, error)
    return deliver.has_all


def fit_for_another(link: Link, parcels: Parcels, batch: Batch) -> None:
    """Fit another test's batch. If that cannot be done here, its poster gets the job back."""
    try:
        job = parcels.receive(batch.parcels)
    except Exception:  # unpickling runs code that this process may lack
        job = None
    started = time.perf_counter()
    accepted = job is not None and fit_remote(job, batch, _Courier(link, batch))
    link.hold(Release(batch.number, time.perf_counter() - started, declined=not accepted))


def fit_remote(job: Job, batch: Batch, deliver: Callable[[list[Outcome]], None]) -> bool:
    """Fit a batch away from its test, and say whether that went without an exception.

    An exception is not delivered. The test may have what this process lacks; if not, it meets
    the exception itself, with its real traceback.
    """
    compared = {(fold.inputs, job.calls[index]) for (index, _), fold in job.previous.items()}
    if not all(inputs_hold(*each) for each in compared):
        return False  # a refit here would differ, and say nothing of the learner
    raised = False

    def deliver_results(outcomes: list[Outcome]) -> None:
        nonlocal raised
        if getattr(outcomes[0], "cause", None) == "error":
            raised = True
        else:
            deliver(outcomes)

    try:
        _fit(job, batch, deliver_results)
    except BaseException:
        return False
    return not raised


def _fit(job: Job, batch: Batch, deliver: Callable[[list[Outcome]], None]) -> None:
    if job.timeout or batch.isolate:
        fit_isolated(job, batch.tasks, deliver)
    else:
        job.fit(batch.tasks, deliver)
