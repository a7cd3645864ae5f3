"""Sweep once, then ask: what makes a tree slow to fit?

Only the first question costs any fits. Which cause matters most would depend on the ranges that are
swept, so the claims are about directions, and about a setting that should not matter at all.
"""

import pytest
from scipy.stats import randint, uniform
from sklearn.datasets import make_classification
from sklearn.model_selection import ShuffleSplit
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import Space

TREES = {"tree": Space(DecisionTreeClassifier(), max_depth=randint(1, 13))}
DATASETS = Space(
    make_classification,
    n_samples=randint(100, 1500),
    n_features=randint(4, 30),
    shift=uniform(-5, 10),  # moves every feature by the same amount
    flip_y=0.3,
)


@pytest.fixture(scope="module")
def results(mlexp):
    # Processor time, unlike fit_time, leaves out the moments given to other programs.
    return mlexp.sweep(TREES, DATASETS, samples=200, cv=ShuffleSplit(1), metrics=["fit_cpu_time"])


@pytest.mark.parametrize("cause", ["n_samples", "n_features", "max_depth"])
def test_more_takes_longer(results, cause):
    assert results.worsens(along=cause)


def test_more_rows_take_longer_even_in_a_shallow_tree(results):
    assert results.where(max_depth=(1, 6)).worsens(along="n_samples")


def test_where_the_features_lie_matters_least(results):
    assert results.importance()["total"].idxmin() == "shift"
