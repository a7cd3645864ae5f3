"""Keeping our share of a run's start-up small."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder


class _OwnModules:
    """An import finder that loads this package's modules in Python's ordinary way."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, _: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("pytest_mlexp.") else None


def use_installed_bytecode() -> None:
    """Load our modules ahead of pytest's import hook.

    It rewrites the assertions of every module in a plugin's package. That takes two seconds, and
    in a read-only install it does so on every run.
    """
    if _OwnModules in sys.meta_path:
        sys.meta_path.remove(_OwnModules)
    sys.meta_path.insert(0, _OwnModules)


@contextmanager
def lasting_imports() -> Iterator[None]:
    """Pause the garbage collector while libraries load, since their objects are no garbage."""
    # Spare Python's last collections too. Freezing any sooner would keep users' objects alive.
    atexit.register(gc.freeze)
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
        # This moves them to the oldest generation at once, without two collections on the way.
        gc.freeze()
        gc.unfreeze()
    finally:
        if enabled:
            gc.enable()
