"""Patches that raise an audit event for reads that have none of their own.

Python announces each file that is opened (PEP 578), but not a variable that is read, a test for a
file's existence, or a path that is handed to a booster's compiled code. While the spies are
installed, these raise the events below, with the reader's frame and what it asked for.
"""

import os
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial, wraps
from types import FunctionType
from typing import Any

from joblib.parallel import BatchedCalls  # type: ignore[import-untyped]

VARIABLE, ENVIRONMENT, LOOKUP, DATA = "mlexp.getenv", "mlexp.environ", "mlexp.stat", "mlexp.data"

# These take arrays or a path, so their names alone do not say that a file is read.
_DATA_CLASSES = {"lightgbm": "Dataset", "xgboost": "DMatrix", "catboost": "Pool"}
_Environment: Any = type(os.environ)
_replaced: list[tuple[Any, str, Any, Any]] = []  # the owner, the name, the original and the spy


def install(batch_runner: Callable[[], Callable[..., Any]]) -> None:
    """Put the spies in place.

    Whenever joblib sends a batch of calls to a process, `batch_runner()` goes along. There it is
    called in place of the batch, with a function that rebuilds the batch and its arguments.
    """
    for owner, name, make_spy in _targets(batch_runner):
        original = getattr(owner, name)
        _replaced.append((owner, name, original, spy := make_spy(original)))
        setattr(owner, name, spy)


def remove() -> None:
    """Restore the originals, except where someone has patched over a spy since."""
    while _replaced:
        owner, name, original, spy = _replaced.pop()
        if getattr(owner, name) is spy:
            setattr(owner, name, original)


def _targets(batch_runner: object) -> Iterator[tuple[Any, str, Callable[[Any], Any]]]:
    # Changing the class also reaches code that has done `from os import environ`.
    if type(os.environ) is _Environment:
        yield os.environ, "__class__", lambda _: _WatchedEnvironment
    yield os, "stat", _spy_on_lookup
    for name in ("exists", "isfile", "isdir"):
        if not isinstance(getattr(os.path, name), FunctionType):  # on Windows they skip `os.stat`
            yield os.path, name, _spy_on_lookup
    for module, name in _DATA_CLASSES.items():
        if cls := getattr(sys.modules.get(module), name, None):
            yield cls, "__init__", _spy_on_data
    yield BatchedCalls, "__reduce__", partial(_spy_on_batches, batch_runner)


class _WatchedEnvironment(_Environment):
    def __getitem__(self, name: str) -> str:
        if isinstance(name, str):
            sys.audit(VARIABLE, sys._getframe(1), name)
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        sys.audit(ENVIRONMENT, sys._getframe(1))
        return super().__iter__()


@cache
def _spy_on_lookup(look: Any) -> Any:
    @wraps(look)
    def spy(path: Any, **options: Any) -> Any:
        sys.audit(LOOKUP, sys._getframe(1), path)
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
            sys.audit(DATA, sys._getframe(1), str(data).partition("?")[0])
        construct(self, data, *arguments, **options)

    return spy


@cache
def _spy_on_batches(batch_runner: Any, reduce: Any) -> Any:
    return lambda batch: (partial, (batch_runner(), *reduce(batch)))
