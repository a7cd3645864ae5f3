from contextlib import contextmanager

import pytest

from pytest_mlexp import Lab
from pytest_mlexp.scores.series import running_test
from tests.results.memory import Listener


@pytest.fixture
def in_a_test():
    """A context in which claims report to a listener, as they would to a running test."""

    @contextmanager
    def enter(**fields):
        listener = Listener(**fields)
        token = running_test.set(listener)
        try:
            yield listener
        finally:
            running_test.reset(token)

    return enter


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab") / "results.db") as lab:
        yield lab
