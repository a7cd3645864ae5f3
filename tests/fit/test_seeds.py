"""`evaluate(seeds=...)`, and splits for each dataset."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_classification
from sklearn.model_selection import ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline
from sklearn.tree import ExtraTreeClassifier

from pytest_mlexp import Dataset, UsageError, fit_seed

X, Y = make_classification(600, 10, random_state=0)
DATA = Dataset(X, Y, name="points")
TRAIN, TEST = np.arange(200), np.arange(200, 600)
SPLIT = [(TRAIN, TEST)]


class Lottery(ClassifierMixin, BaseEstimator):
    """It is right on a share of the rows that its seed alone decides."""

    def __init__(self, seed=0):
        self.seed = seed

    def fit(self, X, y):
        self.classes_, self.share_ = np.unique(y), np.random.default_rng(self.seed + 0).uniform()
        return self

    def predict(self, X):
        return np.where(X[:, 1] < self.share_, X[:, 0], 1 - X[:, 0]).astype(int)


def test_each_split_is_fitted_under_each_seed_in_place_of_the_fixed_one(lab):
    tree = ExtraTreeClassifier(random_state=3)

    frame = lab.evaluate(tree, DATA, cv=SPLIT, seeds=3).frame()

    trees = [ExtraTreeClassifier(random_state=fit_seed(0, repeat, 0)) for repeat in range(3)]
    expected = [each.fit(X[TRAIN], Y[TRAIN]).score(X[TEST], Y[TEST]) for each in trees]
    assert frame.value.tolist() == expected
    assert frame["repeat"].tolist() == [0, 1, 2]
    assert tree.random_state == 3


def test_more_seeds_keep_the_folds_of_fewer(lab):
    plain = lab.evaluate(ExtraTreeClassifier(), DATA, cv=3).frame().value.tolist()

    more = lab.evaluate(ExtraTreeClassifier(), DATA, cv=3, seeds=2).frame().value.tolist()

    assert more[:3] == plain != more[3:]
    assert lab.query("SELECT count(*) AS n FROM folds").n[0] == 6


def test_the_interval_on_one_split_includes_the_seeds(lab):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    data = Dataset(np.c_[y, rng.uniform(size=3000)], y, name="lots", allow="target_in_features")
    arms = {name: Pipeline([(name, Lottery())]) for name in "ab"}

    results = lab.evaluate(arms, data, cv=[(TRAIN, np.arange(200, 3000))], seeds=5)
    verdict = results["a"].beats(results["b"])

    a, b = (results[name].frame().value.to_numpy() for name in "ab")
    half_width = 2.132 * (a - b).std(ddof=1) / 5**0.5  # Student's t with 4 degrees of freedom
    assert verdict.interval[1] - verdict.estimate == pytest.approx(half_width, rel=0.03)
    assert "5 seeds" in str(verdict)


@pytest.mark.parametrize("cv", [5, SPLIT])
def test_seeds_add_no_evidence_for_a_learner_that_draws_nothing(lab, cv):
    once, five = (
        lab.evaluate(GaussianNB(), DATA, cv=cv, seeds=seeds, metrics="roc_auc").at_least(0.5)
        for seeds in (None, 5)
    )

    assert five.interval == pytest.approx(once.interval)
    assert "copies" not in str(five)


def test_a_verdict_on_fixed_seeds_names_the_way_out(lab):
    trees = {str(seed): ExtraTreeClassifier(random_state=seed) for seed in (1, 2)}

    fixed, freed = (lab.evaluate(trees, DATA, cv=SPLIT, seeds=seeds) for seeds in (None, 5))

    assert "seeds=5" in str(fixed["1"].beats(fixed["2"]))
    assert "identical" in str(freed["1"].beats(freed["2"]))


def test_a_verdict_on_one_split_says_that_it_saw_one_seed(lab):
    results = lab.evaluate({"tree": ExtraTreeClassifier(), "bayes": GaussianNB()}, DATA, cv=SPLIT)

    assert "one seed of tree: if seeds matter" in str(results["bayes"].beats(results["tree"]))


@pytest.mark.parametrize("seeds", [1, 2.5, [1, 2], True])
def test_seeds_is_a_count(lab, seeds):
    with pytest.raises(UsageError, match="seeds"):
        lab.evaluate(GaussianNB(), DATA, seeds=seeds)


def test_each_dataset_may_have_its_own_splits(lab):
    iris, holdout = Dataset.from_sklearn("iris"), ShuffleSplit(1, test_size=0.3)
    cv = {"iris": 4, "points": holdout, "unused": None}

    results = lab.evaluate(GaussianNB(), [iris, DATA], cv=cv)

    alone = [lab.evaluate(GaussianNB(), each, cv=cv[each.name]).mean() for each in (iris, DATA)]
    assert results.table().iloc[:, 0].tolist() == alone
    with pytest.raises(UsageError, match="no splits for 'points', only for 'iris'"):
        lab.evaluate(GaussianNB(), [iris, DATA], cv={"iris": 4})
