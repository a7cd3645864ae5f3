import numpy as np
import pytest

from pytest_mlexp import UsageError
from tests.analysis.planted import Planted
from tests.results.memory import context_of_a_test

WOBBLE = np.tile([-0.02, 0.02], 5)


def by_degree(sign=1):
    source = Planted(greater_is_better=sign > 0)
    # Degree 2 trails degree 4 by 0.01 +- 0.018, and degree 3 trails it by 0.001 +- 0.002.
    for degree, scores in {
        4: 0.9 + 0 * WOBBLE,
        3: 0.899 + WOBBLE / 10,
        2: 0.89 + WOBBLE,
        1: 0.5 + WOBBLE,
    }.items():
        source.add(sign * scores, degree=degree)
    return source.results


@pytest.mark.parametrize("sign", [1, -1])
def test_it_takes_the_first_level_that_the_best_does_not_beat(sign):
    assert by_degree(sign).simplest("degree") == 2


@pytest.mark.parametrize(("margin", "degree"), [(0.5, 1), (0.05, 2), (0.01, 3), (0, 4)])
def test_a_margin_must_be_shown(margin, degree):
    assert by_degree().simplest(margin=margin) == degree


def test_algorithms_are_taken_as_declared_or_in_the_order_given():
    results = Planted().add(0.89 + WOBBLE, "stump").add(0.9 - WOBBLE, "forest").results

    assert results.simplest() == "stump"
    assert results.simplest(order=["forest", "stump"]) == "forest"


def test_it_pools_a_few_datasets():
    source = Planted()
    for name in "xyz":
        source.add(0.8 + WOBBLE, dataset=name, depth=1).add(0.9 - WOBBLE, dataset=name, depth=None)

    assert source.results.simplest() is None


def test_the_running_test_hears_of_no_verdict():
    with context_of_a_test().running() as test:
        by_degree().simplest()

    assert test.verdicts == []


def test_it_refuses_an_unclear_choice():
    results = Planted().add(WOBBLE, "a", degree=1).add(WOBBLE, "b", degree=2).results

    with pytest.raises(UsageError, match="What varies here: algorithm, degree"):
        results.simplest()
    with pytest.raises(UsageError, match="mix 2 values of algorithm"):
        results.simplest("degree")
    with pytest.raises(UsageError, match="No results have degree"):
        by_degree().simplest(order=[1, 7])
