"""Record the files and environment variables that project code reads while it fits."""

import json
import os
import sys
import threading
from collections.abc import Callable, Iterator
from functools import cache, wraps
from types import FrameType
from typing import Any, Self

from pytest_mlexp.fingerprint import readers
from pytest_mlexp.fingerprint.inputs import ALL_VARIABLES, state_of
from pytest_mlexp.fingerprint.memory import Memory
from pytest_mlexp.fingerprint.origins import library_of_file
from pytest_mlexp.fingerprint.paths import ABSENT, portable

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")

_watches: list["Inputs"] = []
_lock = threading.Lock()
_busy = threading.local()  # recording an input reads it, which must not be recorded in turn


class Inputs:
    """The inputs of the fits inside a `with` block."""

    def __init__(self, subject: object) -> None:
        self._memory = Memory(subject)
        self._read: dict[str, str] = {}
        self._outputs: set[str] = set()
        self._new: set[str] = set()
        self._relative: set[str] = set()
        self.outside: FrameType | None = None  # runs the block; above it is the test itself

    def __enter__(self) -> Self:
        self.outside = sys._getframe(1)
        self._bystanders = set(threading.enumerate()) - {threading.current_thread()}
        # Compiled code opens files unseen, so those that the project's code names count as read.
        self._named: dict[str, str] = {}
        for path in self._memory.paths:
            if os.path.isfile(path) and _is_input(absolute := os.path.abspath(path)):
                name = f"file:{portable(absolute)}"
                self._named[name] = state_of(name)
        with _lock:
            if not _watches:
                _start()
            _watches.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        with _lock:
            _watches.remove(self)
            if not _watches:
                _stop()
        self.outside = None
        self._memory.keep(self._inputs())

    def text(self) -> str:
        """Return the inputs so far as canonical JSON, or "" if there are none. It holds digests."""
        named = {name: state for name, state in self._named.items() if not self._is_output(name)}
        inputs = named | self._memory.recall(self._inputs())
        return json.dumps(inputs, sort_keys=True, separators=(",", ":")) if inputs else ""

    def covers(self, thread: threading.Thread) -> bool:
        """Say whether a thread is the one that fits, or one that was started since."""
        return thread not in self._bystanders

    def note_variable(self, name: str) -> None:
        if f"env:{ALL_VARIABLES}" not in self._read:
            self._note(f"env:{name}")

    def note_path(self, kind: str, path: str) -> None:
        absolute = os.path.abspath(path)
        name = portable(absolute)
        if _is_input(absolute) and not self._is_new(name):
            self._note(f"{kind}:{name}")
            if not os.path.isabs(path):
                self._relative.add(f"{kind}:{name}")

    def note_output(self, path: str, *, is_new: bool) -> None:
        """Note a file or folder that the fit writes to. A new one holds nothing from before."""
        name = portable(os.path.abspath(path))
        self._outputs.add(name)
        if is_new:
            self._new.add(name)

    def _note(self, name: str) -> None:
        if name not in self._read:
            self._read[name] = state_of(name)

    def _inputs(self) -> dict[str, str]:
        read = {
            name: state
            for name, state in self._read.copy().items()
            # Of an output, only content that was read before the fit replaced it is an input.
            if not (self._is_output(name) and (state == ABSENT or name.startswith("exists:")))
        }
        return read if self._relative.isdisjoint(read) else read | {"cwd:": state_of("cwd:")}

    def _is_output(self, name: str) -> bool:
        kind, _, path = name.partition(":")
        return kind != "env" and path in self._outputs

    def _is_new(self, path: str) -> bool:
        while path and path not in self._new:
            path = path.rpartition("/")[0]
        return bool(path)


def watch_inputs(subject: object) -> Inputs:
    """Return a context manager that records what project code, called from inside it, reads.

    `subject` is what is about to be fitted, as `fingerprint` takes it or `examine` returns it.
    Earlier reads in this process that it may still depend on, through a cache, are counted in.
    """
    return Inputs(subject)


def _is_input(path: str) -> bool:
    if path.startswith(_SYSTEM_FOLDERS) or "__pycache__" in path:
        return False
    return library_of_file(path) is None


def _watching() -> Iterator[Inputs]:
    """Yield the watches that cover this thread, and ignore what is read in the meantime."""
    if not getattr(_busy, "recording", False):
        _busy.recording = True
        try:
            yield from [watch for watch in _watches if watch.covers(threading.current_thread())]
        finally:
            _busy.recording = False


def _report_path(frame: FrameType, kind: str, path: object) -> None:
    if isinstance(path, str | bytes | os.PathLike) and "\0" not in (name := os.fsdecode(path)):
        for watch in _watching():
            if kind in ("written", "extended"):
                # `tempfile` opens the folder for writing, and `makedirs` makes it again.
                watch.note_output(name, is_new=kind == "written" and not os.path.isdir(name))
            elif kind == "module":
                watch.note_path("file", name)
            elif readers.serves_project(frame, watch.outside):
                watch.note_path(kind, name)


def _report_variable(frame: FrameType, name: str) -> None:
    if not readers.is_own_setting(frame, name):
        for watch in _watching():
            if readers.serves_project(frame, watch.outside):
                watch.note_variable(name)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if _watches and event in _EVENTS and (frame := sys._getframe().f_back):
        _report_path(frame, *_EVENTS[event](*arguments))


def _opened_for(flags: int) -> str:
    if flags & (os.O_TRUNC | os.O_EXCL):
        return "written"
    return "extended" if flags & (os.O_WRONLY | os.O_APPEND) else "file"


def _module_file(code: Any) -> str | None:
    is_module = getattr(code, "co_name", None) == "<module>" and os.path.isabs(code.co_filename)
    return code.co_filename if is_module else None


# From the arguments of an audit event to what it does with which path.
_EVENTS: dict[str, Callable[..., tuple[str, object]]] = {
    "open": lambda path, _, flags: (_opened_for(flags), path),
    "exec": lambda code: ("module", _module_file(code)),
    "os.listdir": lambda path: ("listing", path or "."),
    "os.scandir": lambda path: ("listing", path or "."),
    "os.mkdir": lambda path, *_: ("written", path),
    "os.rename": lambda _, target, *__: ("written", target),
    "pickle.find_class": lambda name, _: ("file", getattr(sys.modules.get(name), "__file__", None)),
    "sqlite3.connect": lambda path: ("file", None if path == ":memory:" else path),
}

# Python raises no audit event for these two, so they are replaced while a watch is on.
_Environment: Any = type(os.environ)
_stat = os.stat


class _WatchedEnvironment(_Environment):
    def __getitem__(self, name: str) -> str:
        if isinstance(name, str):
            _report_variable(sys._getframe(1), name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        _report_variable(sys._getframe(1), ALL_VARIABLES)
        return super().__iter__()


@wraps(_stat)
def _watched_stat(path: Any, **options: Any) -> os.stat_result:
    frame = sys._getframe(1)
    if readers.is_project_asking(frame):
        _report_path(frame, "exists", path)
    return _stat(path, **options)


@cache
def _prepare() -> None:
    sys.addaudithook(_audit)  # a hook cannot be removed
    for functions in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if _stat in functions:  # `shutil` asks these what `os.stat` can do
            functions.add(_watched_stat)


def _start() -> None:
    _prepare()
    if type(os.environ) is _Environment:
        os.environ.__class__ = _WatchedEnvironment
    if os.stat is _stat:
        os.stat = _watched_stat


def _stop() -> None:
    if type(os.environ) is _WatchedEnvironment:
        os.environ.__class__ = _Environment
    if os.stat is _watched_stat:
        os.stat = _stat
