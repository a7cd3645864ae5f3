import numpy as np
import pytest
from scipy import signal, stats
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

from pytest_mlexp import Dataset
from pytest_mlexp.stats.blocks import are_dependent

ROWS = 400
ONE_STRATUM = np.zeros(ROWS, np.intp)


def following(values, correlation):
    return signal.lfilter([1], [1, -correlation], values, axis=0)


def test_blocks_differ_where_an_analysis_of_variance_says_so():
    rng, answers = np.random.default_rng(0), set()
    for drift in np.linspace(0, 0.6, 60):
        # Alternating signs keep the test of successive rows out of it.
        values = np.resize([1, -1], ROWS) + drift * rng.normal(size=20).repeat(20)
        ratio = stats.f_oneway(*values.reshape(20, -1)).statistic * 19 / 380
        expected = bool(ROWS * ratio / (1 + ratio) > stats.chi2.isf(0.001, 19))
        assert are_dependent(values, ONE_STRATUM) == expected
        answers.add(expected)
    assert answers == {True, False}


def test_short_runs_are_found():
    series = following(np.random.default_rng(0).normal(size=(ROWS, 50)), 0.35)

    assert all(are_dependent(values, ONE_STRATUM) for values in series.T)


@pytest.mark.parametrize("law", [stats.norm(), stats.t(2), stats.bernoulli(0.05)])
def test_independent_rows_are_rarely_called_dependent(law):
    samples = law.rvs((1000, ROWS), random_state=0) * 1.0

    assert sum(are_dependent(values, ONE_STRATUM) for values in samples) <= 10


def test_rows_may_be_sorted_by_stratum():
    strata = np.arange(ROWS) // 100 * 2
    values = strata + np.random.default_rng(0).normal(size=ROWS)

    assert are_dependent(values, ONE_STRATUM)
    assert not are_dependent(values, strata)
    assert not are_dependent(strata * 0.1, strata)


@pytest.mark.parametrize("classify", [True, False])
@pytest.mark.parametrize("order", ["time", "shuffled", "target"])
def test_only_rows_in_the_order_of_time_mark_a_verdict(lab, classify, order):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROWS, 2))
    y = X.sum(axis=1) + following(rng.normal(size=ROWS), 0.9)
    y, learner = (y > 0, GaussianNB()) if classify else (y, LinearRegression())
    rows = np.arange(ROWS) if order == "time" else rng.permutation(ROWS)
    if order == "target":
        rows = rows[np.argsort(y[rows], kind="stable")]

    data = Dataset(X[rows], y[rows], name="series")
    results = lab.evaluate(learner, data, cv=5, metrics=["accuracy" if classify else "r2"])

    assert ("neighbouring rows" in str(results.at_least(0.1))) == (order == "time")
