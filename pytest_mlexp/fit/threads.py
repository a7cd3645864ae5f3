"""One thread cap for every fit, so that the number of workers cannot change a score."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from threadpoolctl import OpenBLASController, ThreadpoolController

# LightGBM and n_jobs=-1 ask joblib how many cores there are, and joblib reads this.
_CORES = "LOKY_MAX_CPU_COUNT"


@lru_cache(maxsize=1)
def _controller(modules: int) -> ThreadpoolController:
    """Scan for thread pools, which is slow. Only an import can have added one."""
    return ThreadpoolController()


@contextmanager
def capped(threads: int) -> Iterator[None]:
    """Limit BLAS, OpenMP and joblib to this many threads inside the block."""
    sizes = [(pool, pool.num_threads) for pool in _controller(len(sys.modules)).lib_controllers]
    pools = [(pool, size) for pool, size in sizes if size != threads]
    before = os.environ.get(_CORES)
    os.environ[_CORES] = str(threads)
    # Only one thread may size OpenBLAS's pool, and the others' requests are silently ignored.
    OpenBLASController.clear_controlling_thread(force=True)
    try:
        for pool, _ in pools:
            pool.set_num_threads(threads)
        yield
    finally:
        for pool, size in pools:
            pool.set_num_threads(size)
        OpenBLASController.clear_controlling_thread()
        if before is None:
            os.environ.pop(_CORES, None)
        else:
            os.environ[_CORES] = before
