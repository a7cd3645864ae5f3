"""Does boosting improve a decision tree? The comparison in Dietterich's survey of 1997.

    pytest example_suite/test_boosting.py --mlexp -n auto -v
    pytest example_suite/test_boosting.py --mlexp -n auto -v -k beats_a_tree --uci=FOLDER

The first runs offline in seconds. The second runs on the survey's 27 problems. With -v, the
verdict comes with its table of datasets even when it holds.
"""

from functools import partial

import pytest
from sklearn.datasets import make_classification, make_gaussian_quantiles, make_hastie_10_2
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import Dataset, make_concept

from . import uci
from .problems import two_gaussians

TREE = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2)
ALGORITHMS = {"tree": TREE, "boosted": AdaBoostClassifier(TREE, n_estimators=25)}

generated = partial(Dataset.from_function, n_samples=300)
DATASETS = [
    Dataset.from_sklearn("iris"),
    Dataset.from_sklearn("wine"),
    Dataset.from_sklearn("breast_cancer"),
    generated(two_gaussians, name="slope", n_features=8),
    generated(make_hastie_10_2, name="sphere"),
    generated(make_gaussian_quantiles, name="shells", n_features=5),
    generated(make_classification, name="clusters", n_features=10, n_informative=8),
    generated(make_classification, name="tribes", n_features=8, n_informative=6, n_classes=3),
    generated(make_concept, name="additive", n_features=8),
    generated(make_concept, name="bands", n_features=5, n_classes=4),
    generated(make_concept, name="waves", n_features=6, complexity=3),
    generated(make_concept, name="checks", n_features=4, interaction=2),
]


@pytest.mark.mlexp(algorithms=ALGORITHMS, datasets=DATASETS)
def test_it_beats_a_guess(mlexp, algorithm, dataset):
    """A test for each algorithm and dataset. The comparison below reuses their folds."""
    learner, guess = (
        mlexp.evaluate(each, dataset, cv=10, metrics=["error_rate"])
        for each in (algorithm, DummyClassifier())
    )

    assert learner.beats(guess)


def test_boosting_beats_a_tree(mlexp, pytestconfig):
    algorithms, datasets = ALGORITHMS, DATASETS
    if folder := pytestconfig.getoption("uci"):
        algorithms, datasets = uci.with_encoding(ALGORITHMS), uci.problems(folder)

    results = mlexp.evaluate(algorithms, datasets, cv=10, metrics=["error_rate"])

    assert results["boosted"].beats(results["tree"])
