"""Claims that an analysis makes for its own use, which no test should hear of."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from pytest_mlexp.scores.series import Observer, running_test


class _Deaf:
    test = rerun = None

    def judged(self, verdict: object) -> None:
        """Let the verdict pass."""


@contextmanager
def unobserved() -> Iterator[None]:
    """Keep the verdicts made in this block out of the summary and the database."""
    token = running_test.set(cast(Observer, _Deaf()))
    try:
        yield
    finally:
        running_test.reset(token)
