"""Ockham's razor: of the models that explain the data, prefer the simplest."""

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import Dataset, LabelNoise, Metric, Parameter, TrainSize


def three_conditions(n_samples, random_state):
    """True where the first 3 of 10 features all exceed 0.2, which a tree of depth 3 can say."""
    X = np.random.default_rng(random_state).random((n_samples, 10))
    return X, (X[:, :3] > 0.2).all(axis=1)


DATASET = Dataset.from_function(three_conditions, name="box", n_samples=1500)
LEAVES = Metric(lambda tree, X, y: tree.get_n_leaves(), greater_is_better=False)


def test_the_smaller_of_two_perfect_fits_predicts_better(mlexp):
    trees = {
        "greedy": DecisionTreeClassifier(),
        "random": DecisionTreeClassifier(splitter="random", max_features=1),
    }
    metrics = {"accuracy": "accuracy", "leaves": LEAVES}
    results = mlexp.evaluate(
        trees, DATASET, cv=10, metrics=metrics, factors=[TrainSize([300])], score_train=True
    )

    assert (results.train.table() == 1).all(axis=None)
    assert results["greedy"].beats(results["random"], metric="leaves")
    assert results["greedy"].beats(results["random"], metric="accuracy")


def test_the_simplest_adequate_tree_is_as_deep_as_the_truth(mlexp):
    factors = [Parameter("max_depth", [1, 2, 3, 4, 6, 20]), LabelNoise([0.1])]
    tree = {"tree": DecisionTreeClassifier()}
    results = mlexp.evaluate(tree, DATASET, cv=10, metrics=["accuracy"], factors=factors)

    # Leaving out a condition costs 0.13, so a margin of a quarter of that cannot hide it.
    assert results.simplest(along="max_depth", margin=0.03) == 3
    assert results.where(max_depth=3).beats(results.where(max_depth=20))
