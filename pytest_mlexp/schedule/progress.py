"""Showing how far the fitting has got."""

from __future__ import annotations

import threading
import time
from typing import TextIO

from pytest_mlexp.schedule.coordinator import Coordinator

TERMINAL_SECONDS = 0.5
PLAIN_SECONDS = 10.0

# Draw on the line below and come back, so that pytest's own line goes on undisturbed.
_DRAW = "\x1bD\x1b[A\x1b7\x1b[B\r\x1b[?7l{}\x1b[K\x1b[?7h\x1b8"
_ERASE = "\x1b[J"


class Progress:
    """One line that is redrawn on a terminal, and elsewhere a plain line now and then."""

    def __init__(self, coordinator: Coordinator, stream: TextIO) -> None:
        self._coordinator = coordinator
        self._stream = stream
        self._terminal = stream.isatty()
        self._drawn = False
        self._fresh = False  # whether our own line was the last to be written
        self._quiet_until = 0.0
        self._lock = threading.Lock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._tick, name="mlexp-progress", daemon=True)
        self._thread.start()

    def erase(self) -> None:
        """Make way for other output."""
        with self._lock:
            self._quiet_until = time.monotonic() + 0.1
            self._fresh = False
            if self._drawn:
                self._write(_ERASE)
                self._drawn = False

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        self.erase()

    def _tick(self) -> None:
        while not self._stopped.wait(TERMINAL_SECONDS if self._terminal else PLAIN_SECONDS):
            left, seconds = self._coordinator.scheduler.remaining()
            if not left:
                self.erase()
                continue
            line = describe(self._coordinator.recorder.fitted, left, seconds)
            with self._lock:
                if not self._terminal:
                    self._write(f"{line}\n" if self._fresh else f"\n{line}\n")
                    self._fresh = True
                elif time.monotonic() > self._quiet_until:
                    self._write(_DRAW.format(line))
                    self._drawn = True

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()


def describe(fitted: int, left: int, seconds: float | None) -> str:
    line = f"mlexp: fitted {fitted:,} of the {fitted + left:,} folds asked for so far"
    if seconds is None:
        return line
    minutes, rest = divmod(max(1, round(seconds)), 60)
    return f"{line}, about {f'{minutes} min ' if minutes else ''}{rest} s left"
