"""Fitting in child processes, which can be killed at a time limit and can crash harmlessly.

A fork is a copy of this process, so it needs only to be told which folds to fit. A new interpreter
is sent the job, and must then show that it would get this process's scores:

1. The project's classes and functions travel by value, as they are now, patches and all. If that
   fails, the child imports them. Either way, their fingerprint must be the same there as here.
2. A fingerprint does not see into an unfamiliar library, nor a patch deep inside any. Where one of
   those is involved, the first fold that the child has survived is fitted here too, and compared.
"""

from __future__ import annotations

import json
import math
import shutil
import sys
import tempfile
import time
import weakref
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from multiprocessing.connection import wait
from pathlib import Path
from types import ModuleType

from pytest_mlexp.fingerprint import current_inputs, fingerprint
from pytest_mlexp.fingerprint.origins import core_versions, library_of_module
from pytest_mlexp.fingerprint.patches import patches_near
from pytest_mlexp.fit.job import Job
from pytest_mlexp.fit.work import FittedFold, FoldGroup, FoldResult
from pytest_mlexp.schedule.messages import Placement
from pytest_mlexp.schedule.transport import Transport, by_value
from pytest_mlexp.schedule.workers import serving
from pytest_mlexp.schedule.workers.children import Child, may_fork
from pytest_mlexp.schedule.workers.inline import fit_here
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


@dataclass
class _Running:
    """A child's batch. It has no deadline until the child has started on a fold."""

    assignment: Assignment
    imports: bool  # the child imports the project's code, which could not travel by value
    started: bool = False
    deadline: float = math.inf


class ProcessWorker(Worker):
    """Up to `size` children. Forks last for one call, and new interpreters until `close`."""

    size = 1

    def __init__(self, size: int = 1) -> None:
        self.size = size
        self._running: dict[Child, _Running] = {}
        self._idle: list[Child] = []
        # What this call has learnt about jobs' code, by its name.
        self._imported: set[str] = set()
        self._verified: set[str] = set()
        self._refused: dict[str, Declined] = {}

    def submit(self, assignment: Assignment) -> Ending | None:
        job, fork = assignment.job, may_fork()
        if job.code_name in self._refused:
            return self._refused[job.code_name]
        running = _Running(assignment, imports=job.code_name in self._imported)
        names = (assignment.batch.job,) if fork else self._send(running)
        if not names:
            return self._refuse(running, Declined("it cannot be pickled"))
        order = serving.Order(
            names,
            assignment.remaining(),
            assignment.needs_isolation,
            _settings(job),
            b"" if fork else serving.surroundings(),
        )
        child = self._find_child(assignment, fork)
        self._running[child] = running
        with suppress(OSError):  # it has died, which `wait` will find
            child.connection.send(order)
        return None

    def wait(self) -> Iterator[tuple[Assignment, Ending]]:
        left = min(each.deadline for each in self._running.values()) - time.monotonic()
        # Waking each second lets Ctrl-C through on Windows.
        wait([child.connection for child in self._running], min(max(left, 0), 1))
        for child, running in list(self._running.items()):
            ending = self._hear(child, running)
            if ending is None:
                continue
            del self._running[child]
            # A child that refuses code may hold an older copy, so another one has the second try.
            is_unharmed = isinstance(ending, Declined) and running.imports and not running.started
            if is_unharmed or isinstance(ending, Done | Failed):
                self._idle.append(child)
            else:
                child.close()
            if isinstance(ending, Declined):
                ending = self._refuse(running, ending)
            if ending is not None:
                yield running.assignment, ending

    def end_call(self) -> None:
        for child in [*self._running, *(each for each in self._idle if each.is_fork)]:
            child.close()
        self._idle = [child for child in self._idle if not child.is_fork]
        self._running, self._imported, self._verified, self._refused = {}, set(), set(), {}

    def close(self) -> None:
        self.end_call()
        while self._idle:
            self._idle.pop().close()

    @cached_property
    def _folder(self) -> Path:
        folder = tempfile.mkdtemp(prefix="mlexp-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)

    @cached_property
    def _transport(self) -> Transport:
        return Transport(None, self._folder, needs_key=False)

    def _send(self, running: _Running) -> tuple[str, ...]:
        job, name = running.assignment.job, running.assignment.batch.job
        if running.imports:
            return self._transport.send(replace(job, code_name=f"{job.code_name}i"), f"{name}i")
        with by_value(job):
            return self._transport.send(job, name)

    def _find_child(self, assignment: Assignment, fork: bool) -> Child:
        while self._idle:
            child = self._idle.pop()
            # An idle child says nothing, so one that can be read from has died.
            if child.is_fork == fork and not wait([child.connection], 0):
                return child
            child.close()
        if fork:
            assignment.job.warm_up()
            return Child(partial(serving.serve_in_fork, assignment.jobs), fork=True)
        return Child(partial(serving.serve_in_interpreter, self._folder), fork=False)

    def _refuse(self, running: _Running, declined: Declined) -> Ending | None:
        """Try a batch again with code that the child imports, or else give up on its job."""
        code_name = running.assignment.job.code_name
        if running.imports or running.started:
            self._refused[code_name] = declined
        self._imported.add(code_name)
        return self.submit(running.assignment)

    def _hear(self, child: Child, running: _Running) -> Ending | None:
        """Deal with all that a child has said, and return its batch's ending if it has one."""
        while wait([child.connection], 0):
            try:
                message = child.connection.recv()
            except (EOFError, OSError):
                if not running.started:
                    return Declined("the child process died before it began to fit")
                return TimedOut() if time.monotonic() > running.deadline else Crashed()
            if message == serving.STARTED:
                running.started = True
                running.deadline = time.monotonic() + (running.assignment.job.timeout or math.inf)
            elif not isinstance(message, list):
                return message
            elif child.is_fork or self._verify(running.assignment, message[0]):
                running.deadline = math.inf
                running.assignment.deliver(message)
            else:
                return Declined("a new process gets other results than this one")
        return TimedOut() if time.monotonic() > running.deadline else None

    def _verify(self, assignment: Assignment, result: FittedFold) -> bool:
        """Say whether a new interpreter's results for this job can be taken as this process's."""
        job = assignment.job
        if job.code_name not in self._verified and job.code_name not in self._refused:
            is_tied = assignment.batch.placement is Placement.HERE
            if (not is_tied and _is_transparent(job)) or _reproduces(job, result):
                self._verified.add(job.code_name)
        return job.code_name in self._verified


def _settings(job: Job) -> str:
    """Return the state of the global settings that a job's scores may depend on, as inputs."""
    names = ["settings:pandas", *["settings:PyTorch"] * job.uses_torch]
    return json.dumps(current_inputs(json.dumps(dict.fromkeys(names))))


def _is_transparent(job: Job) -> bool:
    """Say whether a job's fingerprint covers all that could differ in a new interpreter."""
    found = fingerprint(job.code)
    libraries = found.libraries.union(core_versions())
    patched = (
        patches_near(module)
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)  # some libraries register other objects there
        and (library := library_of_module(name))
        and library.name in libraries
    )
    return found.key is not None and found.is_familiar and not any(patched)


def _reproduces(job: Job, result: FittedFold) -> bool:
    fold = result.fold
    experiment, split = job.experiments.index(fold.experiment), job.splits.index(fold.split)
    again: list[FoldResult] = []
    check = replace(job, previous={(experiment, split): fold})
    fit_here(check, [FoldGroup(split, (experiment,))], again.extend)
    return any(isinstance(each, FittedFold) and not each.disputed for each in again)
