"""Hear from Python of each file, variable, process and connection that a fit uses."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from functools import cache, partial, wraps
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pytest_mlexp.fingerprint.watching import readers
from pytest_mlexp.fingerprint.watching.inputs import ALL_VARIABLES

if TYPE_CHECKING:
    from pytest_mlexp.fingerprint.watching.watch import Inputs

watches: list["Inputs"] = []
_lock = threading.Lock()
_busy = threading.local()  # recording an input reads it, which must not be recorded in turn
_replaced: list[tuple[Any, str, Any, Any]] = []  # the owner, the name, the original and the spy

Spy = Callable[[Any], Any]  # from a function to what stands in for it


def attach(watch: "Inputs", *spies: tuple[Any, str, Spy]) -> None:
    with _lock:
        if not watches:
            _prepare()
            for owner, name, make_spy in (*_spies(), *spies):
                original = getattr(owner, name)
                _replaced.append((owner, name, original, spy := make_spy(original)))
                setattr(owner, name, spy)
        watches.append(watch)


def detach(watch: "Inputs") -> None:
    with _lock:
        watches.remove(watch)
        while _replaced and not watches:
            owner, name, original, spy = _replaced.pop()
            if getattr(owner, name) is spy:
                setattr(owner, name, original)


def watching(frame: FrameType | None = None) -> Iterator["Inputs"]:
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

# What raises no audit event is replaced while a watch is on.

_Environment: Any = type(os.environ)
# These take arrays or a path, so their names alone do not say that a file is read.
_DATA_CLASSES = {"lightgbm": "Dataset", "xgboost": "DMatrix", "catboost": "Pool"}


class _WatchedEnvironment(_Environment):
    def __getitem__(self, name: str) -> str:
        if isinstance(name, str):
            _report_variable(sys._getframe(1), name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        _report_variable(sys._getframe(1), ALL_VARIABLES)
        return super().__iter__()


@cache
def _spy_on_lookup(look: Any) -> Any:
    @wraps(look)
    def spy(path: Any, **options: Any) -> Any:
        if readers.is_project_asking(frame := sys._getframe(1)):
            _report_path(frame, "exists", path)
        return look(path, **options)

    for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if look in functions:  # `shutil` asks these what `os.stat` can do
            functions.add(spy)
    return spy


@cache
def _spy_on_data(construct: Any) -> Any:
    @wraps(construct)
    def spy(self: object, data: Any, *arguments: Any, **options: Any) -> None:
        if isinstance(data, str | os.PathLike):  # XGBoost takes "train.txt?format=libsvm"
            _report_path(sys._getframe(1), "file", str(data).partition("?")[0])
        construct(self, data, *arguments, **options)

    return spy


def _spies() -> Iterator[tuple[Any, str, Spy]]:
    if type(os.environ) is _Environment:
        yield os.environ, "__class__", lambda _: _WatchedEnvironment
    yield os, "stat", _spy_on_lookup
    for name in ("exists", "isfile", "isdir"):
        if not isinstance(getattr(os.path, name), FunctionType):  # on Windows they skip `os.stat`
            yield os.path, name, _spy_on_lookup
    for module, name in _DATA_CLASSES.items():
        if cls := getattr(sys.modules.get(module), name, None):
            yield cls, "__init__", _spy_on_data


@cache
def _prepare() -> None:
    sys.addaudithook(_audit)  # a hook cannot be removed
