"""Timing a fit, less the garbage collector's pauses.

A full collection visits every object in the process, so its 50 ms say nothing about the 5 ms fit
that happened to set it off.
"""

from __future__ import annotations

import gc
import time
from collections.abc import Mapping
from typing import NamedTuple

_FULL = 2


class Seconds(NamedTuple):
    """A moment or a duration, by the wall clock and in CPU time."""

    wall: float = 0.0
    cpu: float = 0.0

    def plus(self, other: Seconds) -> Seconds:
        return Seconds(self.wall + other.wall, self.cpu + other.cpu)


_paused = _pause_began = Seconds()


def wall() -> float:
    return time.perf_counter() - _paused.wall


def _cpu() -> float:
    return time.process_time() - _paused.cpu


def now() -> Seconds:
    return Seconds(wall(), _cpu())


def since(start: Seconds) -> Seconds:
    return Seconds(wall() - start.wall, _cpu() - start.cpu)


def _on_collection(phase: str, info: Mapping[str, int]) -> None:
    global _paused, _pause_began
    if info["generation"] == _FULL:
        if phase == "start":
            _pause_began = now()
        else:
            _paused = _paused.plus(since(_pause_began))


gc.callbacks.append(_on_collection)
