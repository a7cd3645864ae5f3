"""What a child process does: find a job, make sure that it is the parent's, and fit it."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from pytest_mlexp._compat.spawning import pandas_options
from pytest_mlexp.fingerprint import inputs_hold, set_root
from pytest_mlexp.fingerprint.paths import root
from pytest_mlexp.fit.job import Job
from pytest_mlexp.fit.work import FoldGroup
from pytest_mlexp.schedule.transport import Transport
from pytest_mlexp.schedule.workers.children import die_after
from pytest_mlexp.schedule.workers.inline import fit_here
from pytest_mlexp.schedule.workers.protocol import Declined, Done, Ending, Failed

# Sent before each fit, so that neither start-up nor loading counts against a time limit.
STARTED = "started"
_GRACE_SECONDS = 5


class Order(NamedTuple):
    """The folds that a child is to fit next."""

    names: tuple[str, ...]  # for a fork, the job's name; otherwise those of its parts
    groups: list[FoldGroup]
    singly: bool  # a fold at a time, so that it is known which one crashed or hung
    settings: str  # the state of the libraries' global settings in the parent
    surroundings: bytes  # for a new interpreter: see `surroundings`


def surroundings() -> bytes:
    """Return what a fork would inherit from this process, as far as it can be copied."""
    state = dict(os.environ), os.getcwd(), sys.path, root(), pandas_options(), np.geterr()
    return cloudpickle.dumps(state)


def serve_in_fork(jobs: Mapping[str, Job], connection: Connection) -> None:
    _serve(connection, lambda order: jobs[order.names[0]])


def serve_in_interpreter(folder: Path, connection: Connection) -> None:
    # What a script defined would otherwise seem to belong to the library that started us.
    sys.modules["__main__"] = ModuleType("__main__")
    transport = Transport(None, folder)
    project: set[str] = set()  # the modules that earlier jobs may have imported
    code_name = None
    stream: Any = sys.stdout
    if stream:  # this process will be killed, and what a learner printed would be lost
        stream.reconfigure(line_buffering=True)

    def find(order: Order) -> Job | None:
        nonlocal code_name
        _adopt(order.surroundings)
        if code_name != order.names[1]:
            code_name = order.names[1]
            # They may have been edited since, or hold what an earlier fit has cached.
            for name in project - {"__main__"}:
                sys.modules.pop(name, None)
            importlib.invalidate_caches()
        if job := transport.receive(order.names):
            project.update(*job.modules)
        return job

    _serve(connection, find)


def _adopt(content: bytes) -> None:
    environment, folder, sys.path[:], project, options, float_errors = cloudpickle.loads(content)
    if environment != os.environ:
        os.environ.clear()
        os.environ.update(environment)
    os.chdir(folder)
    set_root(project)
    pandas_options().update(options)
    np.seterr(**float_errors)


def _serve(connection: Connection, find: Callable[[Order], Job | None]) -> None:
    while True:
        order = connection.recv()
        connection.send(_fit(order, find, connection))
        die_after(None)


def _fit(order: Order, find: Callable[[Order], Job | None], connection: Connection) -> Ending:
    try:
        job = find(order)
    except Exception as error:  # unpickling runs code that this process may lack
        return Declined(f"a new process cannot load it ({type(error).__name__})")
    if job is None:
        return Declined("its code is not the same in a new process, as after a monkeypatch")
    job.warm_up()
    if not inputs_hold(order.settings):
        return Declined("a global setting of PyTorch or pandas does not reach a child process")
    steps = [order.groups]
    if order.singly:
        steps = [[FoldGroup(split, (each,))] for split, group in order.groups for each in group]
    seconds = 0.0
    for groups in steps:
        connection.send(STARTED)
        # If the parent is killed, nothing else would end a fit that hangs.
        die_after(job.timeout and job.timeout + _GRACE_SECONDS)
        ending = fit_here(job, groups, connection.send)
        if isinstance(ending, Failed):
            return Failed(ending.failure)
        seconds += ending.seconds
    return Done(seconds)
