"""Any function can be studied, not only a learner: what makes mining frequent itemsets slow?"""

import numpy as np
import pytest
from scipy.stats import randint, uniform

from pytest_mlexp import Space

from .apriori import frequent_itemsets

TIME = "fit_cpu_time"  # of each call


def mine(rng, items, transactions, min_support):
    """Each item is in 40% of the baskets, so a pair is in 16% and a triple in 6.4%."""
    bought = rng.random((transactions, items)) < 0.4
    baskets = [set(np.flatnonzero(row).tolist()) for row in bought]
    return {"itemsets": len(frequent_itemsets(baskets, min_support))}


@pytest.fixture(scope="module")
def results(mlexp):
    # Random points, as an experiment database has them, speak for all settings and not for one.
    space = Space(
        mine, items=randint(3, 13), transactions=randint(50, 800), min_support=uniform(0.05, 0.45)
    )
    return mlexp.sweep(space, samples=240)


@pytest.mark.parametrize("cause", ["items", "transactions"])
def test_more_data_takes_longer(results, cause):
    assert results.worsens(along=cause, metric=TIME)


def test_a_higher_support_ends_the_search_sooner(results):
    assert results.improves(along="min_support", metric=TIME)


def test_the_number_of_itemsets_follows_the_support_and_not_the_transactions(results):
    shares = results.importance("itemsets")["total"]

    assert shares["min_support"] > shares["transactions"]
