"""Hear from Python of each file, variable, process and connection that a fit uses."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from functools import cache, partial
from types import FrameType
from typing import Any
from urllib.parse import urlsplit

from pytest_mlexp._compat import spies
from pytest_mlexp.fingerprint.inputs import ALL_VARIABLES
from pytest_mlexp.fingerprint.watching import readers
from pytest_mlexp.fingerprint.watching.log import ReadLog

watches: list[ReadLog] = []
_lock = threading.Lock()
_busy = threading.local()  # recording an input reads it, which must not be recorded in turn


def attach(watch: ReadLog, batch_runner: Callable[[], Callable[..., Any]]) -> None:
    """Report reads to a watch from now on. The spies are in place only while there is one."""
    with _lock:
        if not watches:
            _prepare()
            spies.install(batch_runner)
        watches.append(watch)


def detach(watch: ReadLog) -> None:
    with _lock:
        watches.remove(watch)
        if not watches:
            spies.remove()


def watching(frame: FrameType | None = None) -> Iterator[ReadLog]:
    """Yield the watches that cover this thread, and ignore what is read in the meantime.

    With a frame, yield only those on whose project's behalf it runs.
    """
    if not getattr(_busy, "recording", False):
        _busy.recording = True
        try:
            for watch in list(watches):
                if watch.covers(threading.current_thread()) and (not frame or watch.owns(frame)):
                    yield watch
        finally:
            _busy.recording = False


def _report_path(frame: FrameType | None, kind: str, path: object) -> None:
    if isinstance(path, str | bytes | os.PathLike) and "\0" not in (name := os.fsdecode(path)):
        for watch in watching(frame):
            watch.note_path(kind, name)


def _report_output(path: object, *, is_new: bool = True) -> None:
    if isinstance(path, str | bytes | os.PathLike) and "\0" not in (name := os.fsdecode(path)):
        for watch in watching():
            # `tempfile` opens the folder for writing, and `makedirs` makes it again.
            watch.note_output(name, is_new=is_new and not os.path.isdir(name))


def _report_variable(frame: FrameType, name: str) -> None:
    if not readers.is_own_setting(frame, name):
        for watch in watching(frame):
            watch.note_variable(name)


def _report_lookup(frame: FrameType, path: object) -> None:
    if readers.is_project_asking(frame):
        _report_path(frame, "exists", path)


# Audit events


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if watches and event in _EVENTS and (frame := sys._getframe().f_back):
        _EVENTS[event](frame, *arguments)


def _opened(frame: FrameType, path: object, mode: object, flags: int) -> None:
    if str(frame.f_globals.get("__name__")).startswith("multiprocessing.popen_"):
        _forked(frame)  # spawning raises no event of its own, but it opens a pipe to the child
    elif flags & (os.O_TRUNC | os.O_EXCL | os.O_WRONLY | os.O_APPEND):
        _report_output(path, is_new=bool(flags & (os.O_TRUNC | os.O_EXCL)))
    else:
        _report_path(frame, "file", path)


def _executed(frame: FrameType, code: Any) -> None:
    if getattr(code, "co_name", None) == "<module>" and os.path.isabs(code.co_filename):
        _report_path(None, "file", code.co_filename)


def _unpickled(frame: FrameType, module: str, name: str) -> None:
    # A stored object brings code with it. What a fit's processes send each other does not.
    if not str(frame.f_globals.get("__name__")).startswith("multiprocessing."):
        _report_path(frame, "file", getattr(sys.modules.get(module), "__file__", None))


def _opened_database(frame: FrameType, database: Any) -> None:
    from urllib.request import url2pathname  # slow to import

    path = os.fsdecode(database)
    if path.startswith("file:"):
        path = url2pathname(urlsplit(path).path)
    if path not in ("", ":memory:"):
        _report_path(frame, "file", path)
        _report_path(frame, "log", f"{path}-wal")


def _report_unseen(
    cause: str, is_library_affair: Callable[[FrameType], bool], frame: FrameType, *_: object
) -> None:
    if not is_library_affair(frame):
        for watch in watching(frame):
            watch.note_unseen(cause)


_forked = partial(_report_unseen, "starts a process", readers.is_library_acting)
_launched = partial(_report_unseen, "starts a process", readers.is_familiar_library_acting)
_connected = partial(_report_unseen, "opens a connection", readers.is_talking_to_workers)

_EVENTS: dict[str, Callable[..., None]] = {
    spies.VARIABLE: lambda _, frame, name: _report_variable(frame, name),
    spies.ENVIRONMENT: lambda _, frame: _report_variable(frame, ALL_VARIABLES),
    spies.LOOKUP: lambda _, frame, path: _report_lookup(frame, path),
    spies.DATA: lambda _, frame, path: _report_path(frame, "file", path),
    "open": _opened,
    "exec": _executed,
    "os.listdir": lambda frame, path: _report_path(frame, "listing", path or "."),
    "os.scandir": lambda frame, path: _report_path(frame, "listing", path or "."),
    "os.mkdir": lambda frame, path, *_: _report_output(path),
    "os.rename": lambda frame, source, target, *_: _report_output(target),
    "pickle.find_class": _unpickled,
    "sqlite3.connect": _opened_database,
    **dict.fromkeys(("os.fork", "os.forkpty", "_winapi.CreateProcess"), _forked),
    **dict.fromkeys(("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn"), _launched),
    **dict.fromkeys(("socket.connect", "socket.sendto", "http.client.send"), _connected),
}


@cache
def _prepare() -> None:
    sys.addaudithook(_audit)  # a hook cannot be removed
