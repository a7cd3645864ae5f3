"""Sort what a fit touches into its inputs and its own outputs."""

import mmap
import os
import re
import sys
import threading
from types import FrameType

from pytest_mlexp.fingerprint.inputs import ALL_VARIABLES, UNSEEN, state_of
from pytest_mlexp.fingerprint.origins import library_of_file
from pytest_mlexp.fingerprint.paths import ABSENT, portable
from pytest_mlexp.fingerprint.watching import readers

# joblib looks for Linux's limits on Windows too. There, C:\dev may well hold a project.
_SYSTEM_PATH = re.compile(r"/(proc|sys|dev)/|\w:\\sys\\fs\\cgroup\\")


class ReadLog:
    """What has been read and written on behalf of the fits in the thread that makes the log.

    Each input has a name, such as "file:stopwords.txt" or "env:MODE", and is kept with the state
    that it had when it was first read. A file that the fit itself made is no input.
    """

    def __init__(self, key: str | None, *, in_worker: bool) -> None:
        self.key = key  # of what is being fitted
        self.declarations = 0  # how many `reads` blocks are open
        self._in_worker = in_worker  # of joblib's, where all that runs was sent by the fit
        self._read: dict[str, str] = {}
        self._outputs: set[str] = set()
        self._new: set[str] = set()  # outputs that hold nothing from before the fit
        self._relative: set[str] = set()  # inputs that depend on the working directory
        self._outside: FrameType | None = None  # runs the fits; above it is the test itself
        self._bystanders = set(threading.enumerate()) - {threading.current_thread()}
        self._process = os.getpid()
        self._read_in_fork = mmap.mmap(-1, 1)  # a flag that forked children share

    def covers(self, thread: threading.Thread) -> bool:
        """Say whether this thread is the one that fits, was started since, or serves a pool."""
        return thread not in self._bystanders or readers.is_in_pool(sys._getframe())

    def owns(self, frame: FrameType) -> bool:
        """Say whether a frame runs on behalf of the code that is being fitted."""
        return readers.serves_project(frame, self._outside, sent=self._in_worker)

    def note_unseen(self, cause: str) -> None:
        if not self.declarations:
            self._note(UNSEEN + cause, UNSEEN)

    def note_from_worker(self, inputs: dict[str, str]) -> None:
        for name, state in inputs.items():
            kind, _, subject = name.partition(":")
            if state == UNSEEN:
                self.note_unseen(subject)
            elif kind in ("env", "cwd") or not self._is_new(subject):
                self._note(name, state)

    def note_variable(self, name: str) -> None:
        if f"env:{ALL_VARIABLES}" not in self._read:
            self._note(f"env:{name}")

    def note_path(self, kind: str, path: str) -> None:
        absolute = os.path.abspath(path)
        name = portable(absolute)
        if (kind == "declared" or is_input(absolute)) and not self._is_new(name):
            self._note(f"{kind}:{name}")
            if not os.path.isabs(path):
                self._relative.add(f"{kind}:{name}")

    def note_output(self, path: str, *, is_new: bool) -> None:
        """Note a file or folder that the fit writes to. A new one holds nothing from before."""
        name = portable(os.path.abspath(path))
        self._outputs.add(name)
        if is_new:
            self._new.add(name)

    def _note(self, name: str, state: str | None = None) -> None:
        if name not in self._read:
            self._read[name] = state_of(name) if state is None else state
            if os.getpid() != self._process and not self.declarations:
                self._read_in_fork[0] = 1

    def _inputs(self) -> dict[str, str]:
        read = {
            name: state
            for name, state in self._read.copy().items()
            # Of an output, only content that was read before the fit replaced it is an input.
            if not (self._is_output(name) and (state == ABSENT or name.startswith("exists:")))
        }
        if self._read_in_fork[0]:
            read[f"{UNSEEN}reads files or variables in a child process"] = UNSEEN
        return read if self._relative.isdisjoint(read) else read | {"cwd:": state_of("cwd:")}

    def _is_output(self, name: str) -> bool:
        kind, _, path = name.partition(":")
        return kind != "env" and path in self._outputs

    def _is_new(self, path: str) -> bool:
        """Say whether the fit made this file, or a folder above it."""
        while path not in self._new and path != (folder := os.path.dirname(path)):
            path = folder
        return path in self._new


def is_input(path: str) -> bool:
    """Say whether a file is the project's, and not the system's or a library's."""
    if _SYSTEM_PATH.match(path) or "__pycache__" in path:
        return False
    return library_of_file(path) is None
