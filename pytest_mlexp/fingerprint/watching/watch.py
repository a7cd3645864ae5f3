"""Record what project code reads while it fits."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint.inputs import UNSEEN, as_text, state_of
from pytest_mlexp.fingerprint.paths import portable, root, set_root
from pytest_mlexp.fingerprint.watching import hooks
from pytest_mlexp.fingerprint.watching.log import ReadLog, is_input
from pytest_mlexp.fingerprint.watching.memory import Memory


class Watch(ReadLog):
    """A context manager that records what project code, called from inside it, reads.

    `subject` is what is about to be fitted, as `fingerprint` takes it or `examine` returns it.
    Earlier reads in this process that it may still depend on, through a cache, are counted in.
    """

    def __init__(self, subject: object, *, in_worker: bool = False) -> None:
        self._memory = Memory(subject)
        super().__init__(self._memory.examined.fingerprint.key, in_worker=in_worker)

    def __enter__(self) -> Self:
        self._outside = sys._getframe(1)
        # Compiled code opens files unseen, so those that the project's code names count as read.
        self._named: dict[str, str] = {}
        for path in self._memory.examined.paths:
            if os.path.isfile(path) and is_input(absolute := os.path.abspath(path)):
                name = f"file:{portable(absolute)}"
                self._named[name] = state_of(name)
        hooks.attach(self, _batch_runner)
        return self

    def __exit__(self, *exception: object) -> None:
        hooks.detach(self)
        self._outside = None
        self._memory.keep(self._inputs())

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


class reads:
    """Declare all that a process, a connection or compiled code reads inside a `with` block.

    Folds that use one of those are otherwise never reused, since what it reads cannot be seen.

    Parameters
    ----------
    *paths : str or path
        Files or folders, which must exist. A folder stands for every file in and below it.
    env : str or iterable of str
        The names of environment variables.

    Examples
    --------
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


# joblib's worker processes outlive a fit. So each batch of calls that is pickled for one watches
# itself there, and its inputs come back with its results.


def _batch_runner() -> Callable[..., Any]:
    return partial(_run_watched, [watch.key for watch in hooks.watches], root())


def _run_watched(keys: object, folder: str, build: Callable[..., Any], parts: Any) -> list[Any]:
    set_root(folder)
    with Watch(keys, in_worker=True) as inputs:
        results = _Results(build(*parts)())
    results.inputs = inputs.found()
    return results


class _Results(list[Any]):
    """A batch's results. Unpickling them hands their inputs to the watches of that process."""

    inputs: dict[str, str]

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (list(self), self.inputs)


def _receive(results: list[Any], inputs: dict[str, str]) -> list[Any]:
    for watch in list(hooks.watches):
        watch.note_from_worker(inputs)
    return results
