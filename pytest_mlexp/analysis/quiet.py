"""Claims that an analysis makes for its own use, which no test should hear of."""

from collections.abc import Iterator
from contextlib import contextmanager

from pytest_mlexp.claims.context import TestContext


@contextmanager
def unobserved() -> Iterator[None]:
    """Keep the verdicts made in this block out of the summary and the database."""
    with TestContext(
        node_id="", record=lambda claim: None, rerun_command=str, read_baseline=lambda: ("", None)
    ).running():
        yield
