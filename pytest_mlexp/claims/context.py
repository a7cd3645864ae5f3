"""The running test, as far as experiments and claims need to know it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from pytest_mlexp.claims.gating import Gating
from pytest_mlexp.claims.verdict import Verdict
from pytest_mlexp.records import Claim
from pytest_mlexp.reuse.cases import Case


class Deferred(Protocol):
    """The results of a call that has left folds for later."""

    @property
    def is_claimed(self) -> bool:
        """Whether a claim has used any of them."""

    def complete(self) -> None:
        """Fit the remaining folds of those that no claim has used."""


@dataclass(kw_only=True, eq=False)
class TestContext:
    """One pytest test. The plugin makes it, and reads what the test's claims have added to it."""

    __test__ = False  # despite its name, pytest must not collect it

    node_id: str
    record: Callable[[Claim], None]  # sends a claim to the summary and the database
    rerun_command: Callable[[], str]
    gating: Gating  # a shared fixture's, while that is being set up
    case: Case | None = None  # if it is one of a parametrized test's, which may share fits
    algorithm_names: Mapping[int, str] = field(default_factory=dict)  # by a parameter's id()
    parameters: Mapping[str, object] = field(default_factory=dict)  # they become columns

    verdicts: list[Verdict] = field(default_factory=list)
    deferred: list[Deferred] = field(default_factory=list)

    @contextmanager
    def running(self) -> Iterator[TestContext]:
        """Make this the running test until the block ends."""
        _running.append(self)
        try:
            yield self
        finally:
            _running.remove(self)


# A context variable would not reach the threads that a test starts, and their claims count too.
# It is a stack because a test can run pytest in its own process.
_running: list[TestContext] = []


def running_test() -> TestContext | None:
    """Return the test that this process is running, or None outside pytest."""
    return _running[-1] if _running else None
