"""Without xdist, a learner that ends the process would choose the run's exit status.

Fortran's STOP, for one, ends it with 0.
"""

from __future__ import annotations

import ctypes
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import pytest

_exit = os._exit


@contextmanager
def never_green(last_words: Callable[[], None]) -> Iterator[None]:
    """Make a process that ends inside the block call `last_words`, and exit with an error."""
    process: int | None = os.getpid()

    def end(status: int) -> None:
        try:
            if os.getpid() == process:
                status = status or pytest.ExitCode.INTERNAL_ERROR
                last_words()
        finally:
            _exit(status)

    def on_c_exit(argument: int, status: int) -> None:
        if os.getpid() == process:
            end(status)

    # Only glibc is known to give a handler the status, and to let it be taken back.
    libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
    handler = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)(on_c_exit)
    if libc:
        libc["__cxa_atexit"](handler, None, handler)
    os._exit = partial(end)  # type: ignore[assignment]
    try:
        yield
    finally:
        process, os._exit = None, _exit
        if libc:
            libc["__cxa_finalize"](handler)
