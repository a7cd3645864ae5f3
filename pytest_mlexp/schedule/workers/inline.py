"""Fitting in this process."""

from __future__ import annotations

import time
from collections.abc import Sequence

from pytest_mlexp.fit.job import FitFailed, Job, ResultSink
from pytest_mlexp.fit.work import FoldGroup
from pytest_mlexp.schedule.workers.protocol import Assignment, Done, Failed, Worker


class InlineWorker(Worker):
    """Has all that the test has set up, and can survive neither a crash nor a hang."""

    size = 1

    def submit(self, assignment: Assignment) -> Done | Failed:
        return fit_here(assignment.job, assignment.remaining(), assignment.deliver)


def fit_here(job: Job, groups: Sequence[FoldGroup], deliver: ResultSink) -> Done | Failed:
    """Fit folds in the calling thread. Every worker comes to this in the end."""
    started = time.perf_counter()
    try:
        job.fit(groups, deliver)
    except FitFailed as failed:
        return Failed(failed.failure(), failed.__cause__)
    return Done(time.perf_counter() - started)
