"""Fitting in a child process, which can be killed at a time limit and can crash harmlessly."""

from __future__ import annotations

import signal
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from multiprocessing.connection import Connection

from pytest_mlexp.fit.job import Deliver, FitFailed, Job
from pytest_mlexp.records import Failure
from pytest_mlexp.schedule.messages import Outcome, Task
from pytest_mlexp.schedule.workers.children import Child, require_fork


def fit_isolated(job: Job, tasks: Sequence[Task], deliver: Deliver) -> None:
    """Fit tasks a fold at a time, delivering the first failure of any kind and stopping there."""
    require_fork("A time limit")
    folds = [Task(task.split, (experiment,)) for task in tasks for experiment in task.experiments]
    job.warm_up()
    with closing(Child(partial(_serve, job, folds))) as child:
        for task in folds:
            outcomes = _receive(job, task, child.connection)
            deliver(outcomes)
            if isinstance(outcomes[0], Failure):
                return


def _serve(job: Job, folds: Sequence[Task], sender: Connection) -> None:
    for task in folds:
        # If the parent is killed, nothing else would end a fit that hangs.
        signal.setitimer(signal.ITIMER_REAL, job.timeout + 5 if job.timeout else 0)
        try:
            job.fit([task], sender.send)
        except FitFailed as failed:
            sender.send([failed.failure()])
            return


def _receive(job: Job, task: Task, receiver: Connection) -> list[Outcome]:
    fold = job.experiments[task.experiments[0]], job.splits[task.split]
    try:
        if receiver.poll(job.timeout):
            return receiver.recv()
    except (EOFError, OSError):
        return [Failure(*fold, "crash", "It crashed the process that was fitting it.")]
    return [Failure(*fold, "timeout", f"It passed the time limit of {job.timeout:g} s.")]
