"""Sending jobs to other processes: each dataset once, and mapped into memory on one machine."""

from __future__ import annotations

import contextlib
import io
import mmap
import os
import pickle
import struct
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import cloudpickle
from cachetools import LRUCache

from pytest_mlexp.data.table import Table
from pytest_mlexp.fingerprint import fingerprint
from pytest_mlexp.fit.failures import learn_secrets
from pytest_mlexp.fit.fitting import FoldJob
from pytest_mlexp.fit.job import Job
from pytest_mlexp.schedule.messages import Call, Link
from pytest_mlexp.spec.problem import Problem
from pytest_mlexp.spec.splits import Splits

MAPPED_BYTES = 4 * 2**20
_ALIGNMENT = 64
_OPEN_PARTS = 256


def take_apart(job: Job, name: str) -> dict[str, Any]:
    """Return a job's parts by name: what is its own, then what jobs have in common."""
    code = {field: getattr(job, field) for field in job.CODE_FIELDS}
    emptied: dict[str, Any] = dict.fromkeys([*code, "examined"])
    if not isinstance(job, FoldJob):
        return {name: (replace(job, **emptied), None), job.code_name: code}
    emptied |= {"problem": None, "indices": None, "splits": ()}
    return {
        name: (replace(job, **emptied), job.problem.task),
        job.code_name: code,
        job.problem.table.key: job.problem.table,
        job.indices.design.key: job.indices,
    }


def put_together(own: Any, code: Any, table: Any = None, splits: Any = None) -> Job:
    job, task = own
    if table is None:
        return replace(job, **code)
    data = {"problem": Problem(table, task), "indices": splits, "splits": splits.design.splits}
    return replace(job, **code, **data)


@contextlib.contextmanager
def by_value(job: Job) -> Iterator[None]:
    """Make cloudpickle copy a job's project code, which the receiver then need not import."""
    names = frozenset().union(*job.modules) - cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in names if name in sys.modules]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class Transport:
    """Stores the parts of jobs under their names, and loads them in other processes.

    The parts are files in `folder`. A process on another machine has none, and reaches the
    controller's through `link`. Code without a fingerprint is not sent if `needs_key`, since the
    receiver could not check it.
    """

    def __init__(self, link: Link | None, folder: Path | None, *, needs_key: bool = True) -> None:
        self._link = link
        self._needs_key = needs_key
        self._folder = folder
        self._sent: set[str] = set()
        self._large: set[str] = set()
        self._same: dict[str, bool] = {}  # whether some code is here what it was for its sender
        self._opened: LRUCache[str, Any] = LRUCache(_OPEN_PARTS)

    def send(self, job: Job, name: str) -> tuple[str, ...]:
        """Store a job and return its parts' names, or none if it cannot travel."""
        parts = take_apart(job, name)
        if job.code_name not in self._sent:
            code_key = fingerprint(job.code).key
            if code_key is None and self._needs_key:
                return ()
            parts[job.code_name] = (parts[job.code_name], code_key)
        try:
            for key, part in parts.items():
                if key not in self._sent:
                    self._put(key, part, own=key in (name, job.code_name))
                    self._sent.add(key)
        except Exception:  # any object can refuse to be pickled, and the disk may be full
            return ()
        return tuple(parts)

    def receive(self, names: tuple[str, ...]) -> Job | None:
        """Return a job, or None if its code is not here what it is for its sender."""
        if names[0] not in self._opened:
            code, key = self.open(names[1])
            job = put_together(self._fetch(names[0]), code, *map(self.open, names[2:]))
            if names[1] not in self._same:
                learn_secrets(job.code)
                self._same[names[1]] = fingerprint(job.code).key == key
            self._opened[names[0]] = job if self._same[names[1]] else None
        return self.open(names[0])

    def mapped(self, key: str) -> Any:
        """Return a large stored table that is mapped into memory, or else None."""
        return self.open(key) if key in self._large else None

    def open(self, name: str) -> Any:
        if name not in self._opened:
            self._opened[name] = self._fetch(name)
        return self._opened[name]

    def _put(self, name: str, part: Any, *, own: bool) -> None:
        if self._folder is None:
            content = io.BytesIO()
            _write(part, content)
            self._call("shelve", name, content.getvalue())
            return
        path = os.path.join(self._folder, name)
        if own:
            with open(path, "wb") as file:
                _write(part, file)
        elif not os.path.exists(path):
            with open(draft := f"{path}.{os.getpid()}", "wb") as file:
                _write(part, file)
            with contextlib.suppress(FileExistsError):
                os.link(draft, path)  # the first wins, so that all map the same file
            os.unlink(draft)
        if not own and os.path.getsize(path) > MAPPED_BYTES:
            self._large.add(name)

    def _call(self, service: str, *arguments: object) -> Any:
        assert self._link is not None
        return self._link.ask(Call(service, arguments))

    def _fetch(self, name: str) -> Any:
        if self._folder is None:
            return _read(self._call("fetch", name))
        with open(os.path.join(self._folder, name), "rb") as file:
            if os.fstat(file.fileno()).st_size <= MAPPED_BYTES:
                return _read(file.read())
            return _read(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _write(part: Any, file: BinaryIO) -> None:
    """Write a pickle whose arrays lie outside it, where they can be used without a copy."""
    buffers: list[pickle.PickleBuffer] = []
    # Data holds no project code, and needs none of cloudpickle's slower care.
    pickler = pickle if isinstance(part, Table | Splits) else cloudpickle
    body = pickler.dumps(part, protocol=5, buffer_callback=buffers.append)
    for block in (memoryview(body), *(buffer.raw() for buffer in buffers)):
        file.write(struct.pack("<Q", block.nbytes).ljust(_ALIGNMENT, b"\0"))
        file.write(block)
        file.write(bytes(-block.nbytes % _ALIGNMENT))


def _read(content: Any) -> Any:
    view = memoryview(content if isinstance(content, mmap.mmap) else bytearray(content))
    blocks, offset = [], 0
    while offset < len(view):
        (size,) = struct.unpack_from("<Q", view, offset)
        blocks.append(view[offset + _ALIGNMENT :][:size])
        offset += _ALIGNMENT + size + -size % _ALIGNMENT
    return pickle.loads(blocks[0], buffers=blocks[1:])
