"""Starting and ending child processes, as forks or as new interpreters."""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import faulthandler
import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection

from pytest_mlexp._compat.spawning import LokyProcess, kill_process_tree

Serve = Callable[[Connection], None]

_living: set[Child] = set()


def may_fork() -> bool:
    """Say whether children are forks. macOS has fork, but its system libraries crash in one."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    is_safe = sys.platform != "darwin" and chosen != "spawn"
    return hasattr(os, "fork") and (is_safe or chosen == "fork")


class Child:
    """A process that runs `serve` on the other end of `connection`, until it is closed."""

    def __init__(self, serve: Serve, *, fork: bool) -> None:
        self.connection, other_end = multiprocessing.Pipe()
        self.is_fork = fork
        if fork:
            self._pid = _fork(serve, other_end, self.connection)
        else:
            self._process = LokyProcess(target=_live, args=(serve, other_end))
            self._process.start()
            self._pid = self._process.pid
        other_end.close()
        _living.add(self)

    def kill(self) -> None:
        """End the process, and whatever the learner has started."""
        _living.discard(self)
        if sys.platform == "win32":
            kill_process_tree(self._process)
        else:
            for kill in (os.killpg, os.kill):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    kill(self._pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self.connection.close()
        if self.is_fork:
            os.waitpid(self._pid, 0)
        else:
            self._process.join()


def die_after(seconds: float | None) -> None:
    """End this process after so long, even inside compiled code. None takes that back."""
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_REAL, seconds or 0)
    elif seconds:
        faulthandler.dump_traceback_later(seconds, exit=True)
    else:
        faulthandler.cancel_dump_traceback_later()


def _fork(serve: Serve, connection: Connection, parents_end: Connection) -> int:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
        if pid := os.fork():
            return pid
    try:
        parents_end.close()
        gc.freeze()  # the parent's garbage, such as a dropped Lab, is not ours to finalize
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        # GNU OpenMP would wait for ever on the team that this thread had before the fork.
        context = contextvars.copy_context()
        thread = threading.Thread(target=context.run, args=[_live, serve, connection])
        thread.start()
        thread.join()
    finally:
        os._exit(0)


def _live(serve: Serve, connection: Connection) -> None:
    if sys.platform != "win32":
        os.setpgid(0, 0)  # so that whatever the learner starts dies with it
        os.set_inheritable(connection.fileno(), False)  # or that would hide this one's death
    with contextlib.suppress(EOFError, ConnectionError):  # the parent has gone
        serve(connection)


@atexit.register
def _kill_the_living() -> None:
    """End idle children, and those of a helper's thread, which is abandoned when tests end."""
    for child in list(_living):
        child.kill()
