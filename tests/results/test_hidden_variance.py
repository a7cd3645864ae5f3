"""What the rows' scores add to the corrected t."""

import numpy as np
import pytest
from scipy import stats
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import RepeatedKFold
from sklearn.naive_bayes import GaussianNB

from pytest_mlexp import Dataset


class MeanOfFeature(RegressorMixin, BaseEstimator):
    """Its error on a target of 0 is the training rows' mean, whatever the test rows are."""

    def fit(self, X, y):
        self.mean_ = X.mean()
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


def standard_error(verdict):
    low, high = verdict.interval
    return (high - low) / 2 / stats.norm.ppf(0.95)


@pytest.mark.parametrize("copies", [1, 3])
def test_a_score_that_rests_on_the_training_rows_has_their_variance(lab, copies):
    values = np.random.default_rng(0).normal(10, size=200)
    groups = np.arange(200).repeat(copies)
    data = Dataset(values[groups, None], groups * 0.0, groups=groups, task="regression", name="d")
    arms = {"exact": DummyRegressor(), "mean": MeanOfFeature()}
    results = lab.evaluate(arms, data, metrics=["mean_absolute_error"])

    default = results["exact"].beats(results["mean"])
    by_name = results["exact"].beats(results["mean"], test="corrected_t")

    assert standard_error(default) == pytest.approx(stats.sem(values), rel=0.25)
    assert standard_error(by_name) < stats.sem(values) / 5


@pytest.mark.parametrize("weighted", [False, True])
def test_stratified_folds_do_not_hide_the_class_shares_from_a_difference(lab, weighted):
    rng = np.random.default_rng(0)
    y = np.arange(150) % 5 == 0
    weights = rng.uniform(1, 2, 150) if weighted else np.ones(150)
    X = 20 * y[:, None] + rng.normal(size=(150, 2))
    data = Dataset(X, y, sample_weight=weights if weighted else None, name="apart")
    results = lab.evaluate({"perfect": GaussianNB(), "majority": DummyClassifier()}, data, cv=5)

    # The arms differ on the positive rows alone. This is a weighted mean's sandwich estimate.
    expected = np.linalg.norm(weights * (y - np.average(y, weights=weights))) / weights.sum()
    verdict = results["perfect"].beats(results["majority"])
    assert standard_error(verdict) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("errors", "metric", "marked"),
    [
        (stats.t(2), "r2", True),
        (stats.t(2), "neg_mean_squared_error", True),
        (stats.t(2), "mean_absolute_error", False),
        (stats.norm(), "r2", False),
    ],
)
def test_a_comparison_of_squared_errors_with_heavy_tails_is_marked(lab, errors, metric, marked):
    X = np.random.default_rng(0).normal(size=(150, 2))
    data = Dataset(X, 3 * X[:, 0] + errors.rvs(150, random_state=0), name="line")
    arms = {"line": LinearRegression(), "mean": DummyRegressor()}
    results = lab.evaluate(arms, data, cv=RepeatedKFold(n_splits=5, n_repeats=2), metrics=[metric])

    assert ("heuristic" in results["line"].beats(results["mean"]).record.marks) == marked


class FirstColumn(ClassifierMixin, BaseEstimator):
    def __init__(self, sign=1):
        self.sign = sign

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.decision_function(X) > 0

    def decision_function(self, X):
        return X[:, 0] + self.sign * X[:, 1]


def test_twenty_positive_rows_cannot_show_that_two_aucs_are_within_a_hundredth(lab):
    y = np.arange(400) < 20
    X = np.column_stack([10 * y + np.random.default_rng(0).normal(size=400), np.zeros(400)])
    X[-1, 1] = 20  # the one row on which the arms differ
    arms = {"wrong once": FirstColumn(1), "right": FirstColumn(-1)}
    results = lab.evaluate(arms, Dataset(X, y, name="rare"), metrics=["roc_auc"])

    verdict = results["wrong once"].no_worse_than(results["right"], margin=0.01)

    assert verdict.status == "inconclusive"
    assert verdict.interval[1] - verdict.estimate == pytest.approx(1 / 40)
