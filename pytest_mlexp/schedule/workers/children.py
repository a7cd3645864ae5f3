"""Forked processes. They have this one's monkeypatches, data and unpicklable objects."""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import gc
import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection

from pytest_mlexp.errors import UsageError

_living: set[Child] = set()


def require_fork(what: str) -> None:
    if not hasattr(os, "fork"):
        raise UsageError(f"{what} needs fork, which this platform lacks. Leave it out.")


class Child:
    """Runs `serve` on the other end of `connection`, and ends when that returns."""

    def __init__(self, serve: Callable[[Connection], None]) -> None:
        self.connection, other_end = multiprocessing.Pipe()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            self._pid = os.fork()
        if not self._pid:
            try:
                self.connection.close()
                _live(serve, other_end)
            finally:
                os._exit(0)
        other_end.close()
        _living.add(self)

    def kill(self) -> None:
        _living.discard(self)
        for kill in (os.killpg, os.kill):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                kill(self._pid, signal.SIGKILL)

    def close(self) -> None:
        self.connection.close()
        self.kill()
        os.waitpid(self._pid, 0)


def _live(serve: Callable[[Connection], None], connection: Connection) -> None:
    gc.freeze()  # the parent's garbage, such as a dropped Lab, is not ours to finalize
    os.setpgid(0, 0)  # so that whatever the learner starts dies with it
    signal.signal(signal.SIGALRM, signal.SIG_DFL)

    def serve_until_orphaned() -> None:
        with contextlib.suppress(EOFError, ConnectionError):
            serve(connection)

    # GNU OpenMP would wait for ever on the team that this thread had before the fork.
    thread = threading.Thread(target=contextvars.copy_context().run, args=[serve_until_orphaned])
    thread.start()
    thread.join()


@atexit.register
def _kill_the_living() -> None:
    """End the fits of a helper's thread, which is abandoned when every test is done."""
    for child in list(_living):
        child.kill()
