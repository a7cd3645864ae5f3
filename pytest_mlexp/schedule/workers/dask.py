"""Fitting on a Dask cluster, whose workers need the libraries but not the project's code."""

from __future__ import annotations

import pickle
import sys
import threading
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import cloudpickle

from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint import fingerprint
from pytest_mlexp.fit.failures import learn_secrets
from pytest_mlexp.fit.job import Job
from pytest_mlexp.records import Failure
from pytest_mlexp.schedule import transport as parcels
from pytest_mlexp.schedule.messages import Batch, Deliver, Link, Note, Outcome, Release
from pytest_mlexp.schedule.workers.executors import Listener, delegate, fit_remote
from pytest_mlexp.secrecy import without_credentials

CONNECT_SECONDS = 5
WORKER_SECONDS = 60
_BATCHES_A_WORKER = 2
_FITTED_HERE = (
    "Some folds were fitted here, not on Dask: its workers have other library versions, lack a "
    "file that the fit reads, or would have had to import a module of the project."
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


class DaskExecutor:
    def __init__(self, link: Link, address: str) -> None:
        self._client = connect(address)
        self._distributed = sys.modules["distributed"]
        self._link = link
        self._label = without_credentials(address)
        self._shared: dict[str, Any] = {}
        self._jobs: Mapping[str, Job] = {}
        self._sent: dict[str, list[Any] | None] = {}
        self.running: dict[Any, Batch] = {}
        self.size = 0

    def close(self) -> None:
        self._shared.clear()
        self._client.close()

    def run(
        self, jobs: Mapping[str, Job], portable: set[str], listener: Listener, deadline: float
    ) -> None:
        self._jobs, self.size = jobs, _BATCHES_A_WORKER * self._count_workers()
        try:
            delegate(self._link, self, jobs, portable, listener)
        finally:
            self._client.cancel(list(self.running))
            self._jobs, self._sent, self.running = {}, {}, {}

    def start(self, batch: Batch) -> bool:
        if batch.job not in self._sent:
            self._sent[batch.job] = self._send(self._jobs[batch.job], batch.job)
        if parts := self._sent[batch.job]:
            self.running[self._client.submit(_fit, batch, *parts, pure=False)] = batch
        return bool(parts)

    def collect(self) -> set[str]:
        finished = {future: self.running.pop(future) for future in self._finished()}
        return {batch.job for future, batch in finished.items() if not self._deliver(future, batch)}

    def _send(self, job: Job, name: str) -> list[Any] | None:
        """Give a job to the scheduler, which then outlives any worker that held it."""
        futures = []
        parts = parcels.take_apart(job, name)
        parts[name] = (parts[name], _libraries(job))
        for key, part in parts.items():
            if key not in self._shared:
                try:
                    with _by_value(frozenset().union(*job.modules)):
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
                    return self._distributed.wait(list(self.running), 5, "FIRST_COMPLETED").done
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

    def _deliver(self, future: Any, batch: Batch) -> bool:
        """Deliver a batch's outcomes, and say whether the cluster can go on with its job."""
        outcomes: list[Outcome]
        try:
            outcomes, seconds, accepted = future.result()
        except self._distributed.KilledWorker:
            job, task = self._jobs[batch.job], batch.tasks[0]
            fold = job.experiments[task.experiments[0]], job.splits[task.split]
            crash = Failure(
                *fold, "crash", "It, or a fold sent with it, kept killing Dask workers."
            )
            outcomes, seconds, accepted = [crash], 0.0, True
        except Exception:  # the worker could not even load the job
            outcomes, seconds, accepted = [], 0.0, False
        self._link.send(Deliver(batch.number, outcomes, relayed=True))
        self._link.send(Release(batch.number, seconds))
        if not accepted:
            self._link.send(Note(_FITTED_HERE))
        return accepted


@contextmanager
def _by_value(names: frozenset[str]) -> Iterator[None]:
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in names - registered if name in sys.modules]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _libraries(job: Job) -> dict[str, str]:
    ingredients = fingerprint(job.code).ingredients
    return {name: version for name, version in ingredients.items() if name.startswith("package:")}


def _load(content: bytes) -> Any:
    return pickle.loads(content)


def _fit(batch: Batch, first: Sequence[Any], *shared: Any) -> tuple[list[Outcome], float, bool]:
    light, libraries = first
    outcomes: list[Outcome] = []
    with _one_fit_at_a_time:
        job = parcels.put_together(light, *shared)
        if _libraries(job) != libraries:
            return [], 0.0, False
        learn_secrets(job.code)
        # What a fit imports comes from this worker's disk or memory, and may be another version.
        project = frozenset().union(*job.modules) - {"__main__"}
        hidden = {name: sys.modules.pop(name) for name in project if name in sys.modules}
        started = time.perf_counter()
        try:
            accepted = fit_remote(job, batch, outcomes.extend)
        finally:
            imported = [sys.modules.pop(name) for name in project if name in sys.modules]
            sys.modules.update(hidden)
        if imported:
            return [], 0.0, False
        return outcomes, time.perf_counter() - started, accepted
