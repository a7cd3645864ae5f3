"""Fitting on a Dask cluster, whose workers need the libraries but not the project's code."""

from __future__ import annotations

import pickle
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import cloudpickle

from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint import fingerprint
from pytest_mlexp.fit.failures import learn_secrets
from pytest_mlexp.fit.job import Job
from pytest_mlexp.fit.work import FoldResult
from pytest_mlexp.schedule import transport
from pytest_mlexp.schedule.messages import Batch
from pytest_mlexp.schedule.workers.guest import fit_as_guest
from pytest_mlexp.schedule.workers.process import ProcessWorker
from pytest_mlexp.schedule.workers.protocol import Assignment, Crashed, Declined, Ending, Worker
from pytest_mlexp.secrecy import without_credentials

CONNECT_SECONDS = 5
WORKER_SECONDS = 60
_BATCHES_A_WORKER = 2
_UNABLE = Declined(
    "its workers have other library versions, lack a file that the fit reads, or would have had "
    "to import a module of the project"
)

# The global generators and the warning filters belong to the process, not to a thread.
_one_fit_at_a_time = threading.Lock()


def connect(address: str) -> Any:
    try:
        import distributed
    except ImportError:
        raise UsageError("Dask is not installed. Install pytest-mlexp's 'dask' extra.") from None
    address = without_credentials(address)  # Dask would take them for part of the host
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise UsageError(
            f"No Dask scheduler answers at {address}. Check the address, which looks "
            "like tcp://host:8786, and that the scheduler is running."
        ) from None


class DaskWorker(Worker):
    """A client of the cluster. Data stays there until `close`, and jobs until their call ends."""

    def __init__(self, address: str) -> None:
        self._client = connect(address)
        self._distributed = sys.modules["distributed"]
        self._label = without_credentials(address)
        self._shared: dict[str, Any] = {}
        self._sent: dict[str, list[Any] | None] = {}
        self._running: dict[Any, Assignment] = {}
        self._size = 0

    @property
    def size(self) -> int:
        self._size = self._size or _BATCHES_A_WORKER * self._count_workers()
        return self._size

    def submit(self, assignment: Assignment) -> Ending | None:
        batch = assignment.batch
        if batch.job not in self._sent:
            self._sent[batch.job] = self._send(assignment.job, batch.job)
        if not (parts := self._sent[batch.job]):
            return Declined("they cannot be pickled")
        self._running[self._client.submit(_fit, batch, *parts, pure=False)] = assignment
        return None

    def wait(self) -> Iterator[tuple[Assignment, Ending]]:
        for future in self._finished():
            assignment = self._running.pop(future)
            try:
                results, ending = future.result()
            except self._distributed.KilledWorker:
                results, ending = [], Crashed()
            except Exception:  # the worker could not even load the job
                results, ending = [], _UNABLE
            assignment.deliver(results)
            yield assignment, ending

    def end_call(self) -> None:
        self._client.cancel(list(self._running))
        self._sent, self._running, self._size = {}, {}, 0

    def close(self) -> None:
        self._shared.clear()
        self._client.close()

    def _send(self, job: Job, name: str) -> list[Any] | None:
        """Give a job to the scheduler, which then outlives any worker that held it."""
        futures = []
        parts = transport.take_apart(job, name)
        parts[name] = (parts[name], _libraries(job))
        for key, part in parts.items():
            if key not in self._shared:
                try:
                    with transport.by_value(job):
                        content = cloudpickle.dumps(part)
                except Exception:  # any object can refuse to be pickled
                    return None
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Sending large graph")
                    future = self._client.submit(_load, content, pure=False)
                if key not in (name, job.code_name):
                    self._shared[key] = future
            futures.append(self._shared.get(key) or future)
        return futures

    def _finished(self) -> list[Any]:
        while True:
            try:
                with self._client.as_current():
                    return self._distributed.wait(list(self._running), 5, "FIRST_COMPLETED").done
            except TimeoutError:
                self._count_workers()
            except self._distributed.client.CancelledError:
                raise UsageError(f"The connection to Dask at {self._label} was lost.") from None

    def _count_workers(self) -> int:
        deadline = time.monotonic() + WORKER_SECONDS
        while not (workers := len(self._client.nthreads())):
            if time.monotonic() > deadline:
                raise UsageError(f"Dask at {self._label} has had no worker for {WORKER_SECONDS} s.")
            time.sleep(0.2)
        return workers


def _libraries(job: Job) -> dict[str, str]:
    ingredients = fingerprint(job.code).ingredients
    return {name: version for name, version in ingredients.items() if name.startswith("package:")}


def _load(content: bytes) -> Any:
    return pickle.loads(content)


def _fit(batch: Batch, first: Sequence[Any], *shared: Any) -> tuple[list[FoldResult], Ending]:
    light, libraries = first
    with _one_fit_at_a_time, closing(ProcessWorker()) as processes:
        job = transport.put_together(light, *shared)
        if _libraries(job) != libraries:
            return [], _UNABLE
        learn_secrets(job.code)
        assignment = Assignment({batch.job: job}, batch)
        # What a fit imports comes from this worker's disk or memory, and may be another version.
        project = frozenset().union(*job.modules) - {"__main__"}
        hidden = {name: sys.modules.pop(name) for name in project if name in sys.modules}
        try:
            ending = fit_as_guest(assignment, processes)
        finally:
            imported = [sys.modules.pop(name) for name in project if name in sys.modules]
            sys.modules.update(hidden)
        if imported:
            return [], _UNABLE
        return assignment.results, _UNABLE if isinstance(ending, Declined) else ending
