"""Which learner is better depends on how much data there is."""

import numpy as np
import pytest
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.naive_bayes import BernoulliNB
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import Dataset, TrainSize


def majority_with_an_exception(n_samples, random_state):
    """The majority of 9 bits, reversed in the sixteenth of all cases that start with 0101."""
    X = np.random.default_rng(random_state).integers(2, size=(n_samples, 9))
    return X, (X.sum(axis=1) > 4) ^ (X[:, :4] == [0, 1, 0, 1]).all(axis=1)


ALGORITHMS = {"bayes": BernoulliNB(), "tree": DecisionTreeClassifier()}
DATASET = Dataset.from_function(majority_with_an_exception, name="majority", n_samples=4000)


def learning_curves(mlexp, algorithms):
    sizes = TrainSize([60, 200, 600, 2000])
    cv = RepeatedStratifiedKFold(n_splits=10, n_repeats=3)
    return mlexp.evaluate(algorithms, DATASET, cv=cv, metrics=["accuracy"], factors=[sizes])


@pytest.mark.mlexp(algorithms=ALGORITHMS)
def test_more_data_helps(mlexp, algorithm):
    assert learning_curves(mlexp, algorithm).improves(along="train_size")


def test_the_tree_overtakes_naive_bayes(mlexp):
    results = learning_curves(mlexp, ALGORITHMS)

    # Naive Bayes learns a majority from few rows, but can never express the exception.
    verdict = results["tree"].overtakes(results["bayes"], along="train_size")

    assert verdict
    print(f"The curves cross near {verdict.crossing:.0f} rows.")
