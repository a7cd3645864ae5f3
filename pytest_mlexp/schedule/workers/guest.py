"""Fitting away from the test that wants the folds: on an xdist helper, or on a Dask worker."""

from __future__ import annotations

from pytest_mlexp.fingerprint import inputs_hold
from pytest_mlexp.schedule.workers.inline import InlineWorker
from pytest_mlexp.schedule.workers.process import ProcessWorker
from pytest_mlexp.schedule.workers.protocol import Assignment, Declined, Ending, Failed


def fit_as_guest(assignment: Assignment, processes: ProcessWorker) -> Ending:
    """Fit a batch to its end, and decline it if anything is raised.

    The test may have what this process lacks. If not, it meets the exception itself, with its
    real traceback.
    """
    job = assignment.job
    compared = {(fold.inputs, job.calls[index]) for (index, _), fold in job.previous.items()}
    if not all(inputs_hold(*each) for each in compared):
        return Declined()  # a refit here would differ, and say nothing of the learner
    worker = processes if assignment.needs_child else InlineWorker()
    try:
        ending = worker.submit(assignment)
        while ending is None:
            ending = dict(worker.wait()).get(assignment)
    except BaseException:  # such as pytest.skip, which means something only in the test
        return Declined()
    finally:
        worker.end_call()
    return Declined() if isinstance(ending, Failed) else ending
