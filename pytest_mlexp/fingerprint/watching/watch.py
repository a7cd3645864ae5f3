"""Record what project code reads while it fits."""

import mmap
import os
import sys
import threading
from collections.abc import Callable, Iterable
from functools import cache, partial
from types import FrameType
from typing import Any, Self

from joblib.parallel import BatchedCalls  # type: ignore[import-untyped]

from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint.origins import library_of_file
from pytest_mlexp.fingerprint.paths import ABSENT, portable, root, set_root
from pytest_mlexp.fingerprint.watching import hooks, readers
from pytest_mlexp.fingerprint.watching.inputs import ALL_VARIABLES, UNSEEN, as_text, state_of
from pytest_mlexp.fingerprint.watching.memory import Memory

_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")


class Inputs:
    """The inputs of the fits inside a `with` block."""

    def __init__(self, subject: object, *, in_worker: bool = False) -> None:
        self._memory = Memory(subject)
        self._in_worker = in_worker  # of joblib's, where all that runs was sent by the fit
        self._read: dict[str, str] = {}
        self._outputs: set[str] = set()
        self._new: set[str] = set()
        self._relative: set[str] = set()
        self._outside: FrameType | None = None  # runs the block; above it is the test itself
        self.declarations = 0  # how many `reads` blocks are open

    def __enter__(self) -> Self:
        self._outside = sys._getframe(1)
        self._bystanders = set(threading.enumerate()) - {threading.current_thread()}
        self._process = os.getpid()
        self._read_in_fork = mmap.mmap(-1, 1)  # a flag that forked children share
        # Compiled code opens files unseen, so those that the project's code names count as read.
        self._named: dict[str, str] = {}
        for path in self._memory.examined.paths:
            if os.path.isfile(path) and _is_input(absolute := os.path.abspath(path)):
                name = f"file:{portable(absolute)}"
                self._named[name] = state_of(name)
        hooks.attach(self, (BatchedCalls, "__reduce__", _spy_on_batches))
        return self

    def __exit__(self, *exception: object) -> None:
        hooks.detach(self)
        self._outside = None
        self._memory.keep(self._inputs())

    @property
    def key(self) -> str | None:
        return self._memory.examined.fingerprint.key

    def found(self) -> dict[str, str]:
        """Return the state of each input so far."""
        named = {name: state for name, state in self._named.items() if not self._is_output(name)}
        return named | self._memory.recall(self._inputs())

    def text(self, call: str = "") -> str:
        """Return the inputs so far as canonical JSON, or "" if there are none. It holds digests.

        For the folds of a `call`, it also has the inputs that follow from the code alone, and what
        is unseen is tied to that call.
        """
        inputs = self.found()
        if call:
            unseen = [name for name in inputs if name.startswith(UNSEEN)]
            names = (*self._memory.examined.implied_inputs, *unseen)
            inputs |= {name: state_of(name, call) for name in names}
        return as_text(inputs)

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
        if (kind == "declared" or _is_input(absolute)) and not self._is_new(name):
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
        while path and path not in self._new:
            path = path.rpartition("/")[0]
        return bool(path)


def watch_inputs(subject: object) -> Inputs:
    """Return a context manager that records what project code, called from inside it, reads.

    `subject` is what is about to be fitted, as `fingerprint` takes it or `examine` returns it.
    Earlier reads in this process that it may still depend on, through a cache, are counted in.
    """
    return Inputs(subject)


class reads:
    """Declare all that a process, a connection or compiled code reads inside a `with` block.

    Folds that use one of those are otherwise never reused, since what it reads cannot be seen.
    Give files or folders, and in `env` the names of environment variables:

    >>> with reads("solver.sh", env="SOLVER_LEVEL"):  # doctest: +SKIP
    ...     subprocess.run(["sh", "solver.sh"])
    """

    def __init__(self, *paths: str | os.PathLike[str], env: str | Iterable[str] = ()) -> None:
        self._paths = [os.fspath(path) for path in paths]
        self._variables = [env] if isinstance(env, str) else list(env)
        for path in self._paths:
            if not os.path.exists(path):
                raise UsageError(
                    f"reads() was given {path!r}, which does not exist. Give the path of a file or "
                    "a folder, or name an environment variable with env=."
                )

    def __enter__(self) -> None:
        self._watches = []
        for watch in hooks.watching():
            self._watches.append(watch)
            watch.declarations += 1
            for path in self._paths:
                watch.note_path("declared", path)
            for name in self._variables:
                watch.note_variable(name)

    def __exit__(self, *exception: object) -> None:
        for watch in self._watches:
            watch.declarations -= 1


def _is_input(path: str) -> bool:
    if path.startswith(_SYSTEM_FOLDERS) or "__pycache__" in path:
        return False
    return library_of_file(path) is None


# joblib's worker processes outlive a fit. So each batch of calls that is pickled for one watches
# itself there, and its inputs come back with its results.


@cache
def _spy_on_batches(reduce: Any) -> Any:
    def spy(batch: object) -> tuple[Any, ...]:
        keys = [watch.key for watch in hooks.watches]
        return partial, (_run_watched, keys, root(), *reduce(batch))

    return spy


def _run_watched(keys: list[str], folder: str, build: Callable[..., Any], parts: Any) -> list[Any]:
    set_root(folder)
    with Inputs(keys, in_worker=True) as inputs:
        results = _Results(build(*parts)())
    results.inputs = inputs.found()
    return results


class _Results(list[Any]):
    inputs: dict[str, str]

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (list(self), self.inputs)


def _receive(results: list[Any], inputs: dict[str, str]) -> list[Any]:
    for watch in list(hooks.watches):
        watch.note_from_worker(inputs)
    return results
