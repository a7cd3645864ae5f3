"""The loop that takes a call's batches to workers, and the policy for each way that one ends."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from pytest_mlexp.errors import UsageError
from pytest_mlexp.fit.job import Job
from pytest_mlexp.fit.work import FoldResult
from pytest_mlexp.records import Failure
from pytest_mlexp.schedule.messages import Batch, Deliver, Link, Note, Placement, Release, Turn
from pytest_mlexp.schedule.workers.inline import InlineWorker
from pytest_mlexp.schedule.workers.process import ProcessWorker
from pytest_mlexp.schedule.workers.protocol import (
    Assignment,
    Crashed,
    Declined,
    Done,
    Ending,
    Failed,
    TimedOut,
    Worker,
)
from pytest_mlexp.spec.settings import Settings

# Hears of results, and of the exception behind a failure in this process.
Listener = Callable[[list[FoldResult], BaseException | None], None]


def make_pool(settings: Settings, link: Link) -> Pool:
    """Return the workers that these settings ask for."""
    cluster = None
    if settings.dask:
        from pytest_mlexp.schedule.workers.dask import DaskWorker

        cluster = DaskWorker(settings.dask)
    return Pool(link, ProcessWorker(settings.workers), cluster)


class Pool:
    """The workers of one Lab, and the batches that they are fitting.

    A batch goes to the cluster if there is one and the batch may travel. Otherwise it goes to a
    child process if there are several or if it needs isolation, and else it is fitted here.
    """

    def __init__(self, link: Link, processes: Worker, cluster: Worker | None = None) -> None:
        self._link = link
        self._inline, self._processes, self._cluster = InlineWorker(), processes, cluster
        self._elsewhere = [processes, cluster] if cluster else [processes]
        self._running: dict[Assignment, Worker] = {}

    def run(
        self, jobs: Mapping[str, Job], take: Callable[[bool], Turn], listener: Listener
    ) -> None:
        """Return when every wanted fold has a result. `take(wait)` asks for the next batch."""
        try:
            while True:
                turn = take(not self._running)
                listener(turn.outcomes, None)
                if turn.batch:
                    worker, assignment = self._place(jobs, turn.batch)
                    self._submit(worker, assignment, listener)
                    is_heard = worker is not self._cluster and not self._running
                    if turn.last and is_heard and assignment.is_complete:
                        return  # which saves a quick test a second question
                elif self._running:
                    self._wait(next(iter(self._running.values())), listener)
                elif turn.done:
                    return
        finally:
            self._running.clear()
            for worker in self._elsewhere:
                worker.end_call()

    def close(self) -> None:
        for worker in self._elsewhere:
            worker.close()

    def _place(self, jobs: Mapping[str, Job], batch: Batch) -> tuple[Worker, Assignment]:
        if self._cluster and batch.placement is not Placement.HERE:
            return self._cluster, assign(self._link, jobs, batch, relayed=True)
        assignment = assign(self._link, jobs, batch)
        in_child = self._processes.size > 1 or assignment.needs_child
        return self._processes if in_child else self._inline, assignment

    def _submit(self, worker: Worker, assignment: Assignment, listener: Listener) -> None:
        """Hand a batch to a worker, and return when that has room for another."""
        ending = worker.submit(assignment)
        if ending is not None:
            self._end(worker, assignment, ending, listener)
            return
        self._running[assignment] = worker
        while list(self._running.values()).count(worker) >= worker.size:
            self._wait(worker, listener)

    def _wait(self, worker: Worker, listener: Listener) -> None:
        for assignment, ending in worker.wait():
            del self._running[assignment]
            self._end(worker, assignment, ending, listener)

    def _end(
        self, worker: Worker, assignment: Assignment, ending: Ending, listener: Listener
    ) -> None:
        if assignment.job.has_companions and not isinstance(ending, Done):
            ending = Crashed()  # whatever it was, it must not be tried again in this process
        if isinstance(ending, Declined):
            if worker is self._processes and assignment.needs_isolation:
                raise _cannot_isolate(assignment.job, ending.reason)
            where = "on Dask" if worker is self._cluster else "by the workers"
            self._link.send(Note(f"Some folds were fitted here, not {where}: {ending.reason}."))
        # A child that raised is followed here too, for the exception itself and its traceback.
        may_follow = worker is self._processes and not assignment.needs_isolation
        if may_follow and isinstance(ending, Declined | Failed):
            ending = self._inline.submit(assignment)
        settle(self._link, assignment, ending)
        if worker is not self._cluster:
            listener(assignment.results, ending.error if isinstance(ending, Failed) else None)


def assign(
    link: Link, jobs: Mapping[str, Job], batch: Batch, *, relayed: bool = False
) -> Assignment:
    """Return an assignment whose results go to the scheduler as they come.

    Relayed results come back from there with the next batch, and are checked as a helper's are.
    """
    return Assignment(jobs, batch, partial(_forward, link, relayed))


def _forward(link: Link, relayed: bool, assignment: Assignment, results: list[FoldResult]) -> None:
    # The last results travel with the batch's release.
    send = link.hold if assignment.is_complete else link.send
    send(Deliver(assignment.batch.number, results, relayed))


def settle(link: Link, assignment: Assignment, ending: Ending) -> None:
    """Tell the scheduler how a batch ended. It hands out the folds without a result again.

    A crash is blamed on a fold only where folds were fitted one at a time. After any other, the
    scheduler asks for that.
    """
    release = Release(assignment.batch.number, 0.0)
    match ending:
        case Done(seconds):
            release = release._replace(seconds=seconds)
        case Failed() | Crashed() if assignment.job.has_companions:
            release = release._replace(abandoned=True)  # the test then fits its own folds alone
        case Failed(failure):
            assignment.deliver([failure])
        case Declined():
            release = release._replace(declined=True)
        case Crashed() if not assignment.needs_isolation:
            release = release._replace(crashed=True)
        case Crashed() | TimedOut() if groups := assignment.remaining():
            job, (split, experiments) = assignment.job, groups[0]
            fold = job.experiments[experiments[0]], job.splits[split]
            failure = Failure(*fold, "crash", "It crashed the process that was fitting it.")
            if isinstance(ending, TimedOut):
                failure = Failure(
                    *fold, "timeout", f"It passed the time limit of {job.timeout:g} s."
                )
            assignment.deliver([failure])
    link.hold(release)


def _cannot_isolate(job: Job, reason: str) -> UsageError:
    need = "has a time limit" if job.timeout else "has crashed a process"
    return UsageError(
        f"An experiment that {need} must be fitted in a child process, but {reason}. Make the "
        "patch or setting inside the learner's own fit, keep locks and open files out of it, or "
        "leave out the time limit."
    )
