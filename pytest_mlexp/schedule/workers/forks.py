"""Fitting on several cores without pytest, in forks of the Lab's own process."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from multiprocessing.connection import Connection, wait
from typing import Any

from pytest_mlexp.fit.job import Job
from pytest_mlexp.schedule.messages import Batch, Deliver, Link, Release
from pytest_mlexp.schedule.workers.children import Child, require_fork
from pytest_mlexp.schedule.workers.executors import BoardExecutor, Listener, delegate, fit_remote


class ForkExecutor(BoardExecutor):
    def __init__(self, link: Link, workers: int) -> None:
        require_fork("workers=")
        super().__init__(link)
        self._workers = workers

    def run(
        self, jobs: Mapping[str, Job], portable: set[str], listener: Listener, deadline: float
    ) -> None:
        if deadline < math.inf:  # expected to take less time than forking would
            super().run(jobs, portable, listener, deadline)
            return
        with closing(_Forks(self._link, jobs, self._workers)) as crew:
            delegate(self._link, crew, jobs, portable, listener)


class _Forks:
    """Each is forked after the jobs were made, so only batches and outcomes travel."""

    def __init__(self, link: Link, jobs: Mapping[str, Job], workers: int) -> None:
        self.size = workers
        self.running: dict[Child, Batch] = {}
        self._link = link
        self._jobs = jobs
        self._idle: list[Child] = []
        self._crashed: set[str] = set()

    def start(self, batch: Batch) -> bool:
        if not self._idle:
            self._jobs[batch.job].warm_up()
            self._idle.append(Child(self._serve))
        child = self._idle.pop()
        self.running[child] = batch
        # After a crash, a fold at a time in a further fork shows which one is to blame.
        child.connection.send(batch._replace(isolate=batch.isolate or batch.job in self._crashed))
        return True

    def collect(self) -> set[str]:
        ready = wait([child.connection for child in self.running])
        declined = set()
        for child, batch in list(self.running.items()):
            if child.connection in ready and not self._hear(child, batch):
                declined.add(batch.job)
        return declined

    def close(self) -> None:
        for child in (*self.running, *self._idle):
            child.close()

    def _hear(self, child: Child, batch: Batch) -> bool:
        """Pass on a child's next message, and say whether it can go on with the job."""
        try:
            message: Any = child.connection.recv()
        except (EOFError, OSError):
            self._crashed.add(batch.job)
            del self.running[child]
            child.close()
            self._link.send(Release(batch.number, 0.0))
            return True
        self._link.send(message)
        if isinstance(message, Release):
            del self.running[child]
            self._idle.append(child)
            return not message.declined
        return True

    def _serve(self, connection: Connection) -> None:
        while True:
            self._fit(connection.recv(), connection.send)

    def _fit(self, batch: Batch, send: Callable[[Any], None]) -> None:
        started = time.perf_counter()
        accepted = fit_remote(
            self._jobs[batch.job],
            batch,
            lambda done: send(Deliver(batch.number, done, relayed=True)),
        )
        send(Release(batch.number, time.perf_counter() - started, declined=not accepted))
