"""An xdist worker that has no tests left, and fits the batches of those that have."""

from __future__ import annotations

from pytest_mlexp.schedule.messages import Batch, Link, Release
from pytest_mlexp.schedule.transport import Transport
from pytest_mlexp.schedule.workers.guest import fit_as_guest
from pytest_mlexp.schedule.workers.pool import assign, settle
from pytest_mlexp.schedule.workers.process import ProcessWorker


def help_with(link: Link, transport: Transport, processes: ProcessWorker, batch: Batch) -> None:
    """Fit another test's batch. If that cannot be done here, the test gets the job back."""
    try:
        job = transport.receive(batch.parcels)
    except Exception:  # unpickling runs code that this process may lack
        job = None
    if job is None:
        link.hold(Release(batch.number, 0.0, declined=True))
    else:
        assignment = assign(link, {batch.job: job}, batch)
        settle(link, assignment, fit_as_guest(assignment, processes))
