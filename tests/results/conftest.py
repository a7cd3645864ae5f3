import pytest

from pytest_mlexp import Lab
from tests.results.memory import context_of_a_test


@pytest.fixture
def in_a_test():
    """Enter a made-up test, which then collects the claims."""
    return lambda **fields: context_of_a_test(**fields).running()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab") / "results.db") as lab:
        yield lab
