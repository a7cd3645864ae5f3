"""The global generators of NumPy, `random` and PyTorch, which user code may draw from."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

GlobalState = tuple[Any, Any, Any]

_covered = ContextVar("covered", default=False)


def _torch_generator() -> Any:
    """Return PyTorch's generator for the CPU, if loaded. Touching a GPU's would break forks."""
    return getattr(sys.modules.get("torch"), "default_generator", None)


def seed_globals(seed: int) -> None:
    np.random.seed(seed)
    random.seed(seed)
    if torch := _torch_generator():
        torch.manual_seed(seed)


def global_state() -> GlobalState:
    state: Any = np.random.get_state(legacy=False)
    if "key" in state["state"]:  # NumPy reads a list back six times as fast as its own array
        state["state"]["key"] = state["state"]["key"].tolist()
    torch = _torch_generator()
    return state, random.getstate(), torch and torch.get_state()


def set_global_state(state: GlobalState) -> None:
    np.random.set_state(state[0])
    random.setstate(state[1])
    if state[2] is not None:
        _torch_generator().set_state(state[2])


@contextmanager
def globals_restored(*, covering: bool = False) -> Iterator[None]:
    """Put the generators back afterwards.

    A `covering` block draws nothing itself, so the blocks directly inside it need not.
    """
    state = None if _covered.get() else global_state()
    token = _covered.set(covering)
    try:
        yield
    finally:
        _covered.reset(token)
        if state:
            set_global_state(state)
