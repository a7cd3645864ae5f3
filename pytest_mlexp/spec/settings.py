"""What holds for a whole run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from pytest_mlexp.errors import UsageError

MAX_FOLDS = 5_000_000
MAX_SEED = 2**32 - 1

# Whether a call leaves folds for later. "where safe" does if they will come out the same.
Stopping = Literal["never", "where safe", "always"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of a Lab or of a pytest run, checked once and then shared by its processes."""

    run: str  # the run's key
    seed: int = 0
    fresh: bool = False
    stop_early: bool = False
    all_folds: bool = False
    store_targets: bool = False
    under_pytest: bool = False
    timeout: float | None = None
    threads: int = 1
    max_folds: int = MAX_FOLDS
    workers: int = 1  # a Lab's own; xdist's are not counted
    dask: str | None = None
    debug_fold: str | None = None

    def __post_init__(self) -> None:
        check_whole("The seed", self.seed, 0, MAX_SEED)
        check_whole("The thread cap", self.threads, 1)
        check_whole("The limit on folds", self.max_folds, 1)
        check_whole("The number of workers", self.workers, 1)
        check_timeout(self.timeout)
        if self.dask and self.workers > 1:
            raise UsageError("Dask has its own workers. Give workers= or dask=, not both.")

    def stopping(self, asked: bool | None, *, default_cv: bool) -> Stopping:
        """Say whether a call of evaluate stops early. `asked` is its own `stop_early`."""
        if asked not in (None, True, False):
            raise UsageError(f"stop_early must be True, False or None, not {asked!r}.")
        if self.all_folds or not (asked is None or asked):
            return "never"
        if asked or self.stop_early:
            return "always"
        return "where safe" if self.under_pytest and default_cv else "never"

    @property
    def has_workers(self) -> bool:
        return bool(self.dask) or self.workers > 1


def check_whole(what: str, value: object, least: int, most: int | None = None) -> None:
    number = value.__index__() if hasattr(value, "__index__") else None
    if number is None or isinstance(value, bool) or not least <= number <= (most or number):
        limits = f"from {least} to {most}" if most else f"of at least {least}"
        raise UsageError(f"{what} must be a whole number {limits}, not {value!r}.")


def check_timeout(timeout: object) -> None:
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < 1e6):
        raise UsageError(f"The timeout must be a number of seconds above 0, not {timeout!r}.")
