import numpy as np
import pytest
from scipy import stats

from pytest_mlexp.stats.hidden import training_variance, widened
from pytest_mlexp.stats.student import Student


def deal(rng, rows=500, repeats=10, k=10):
    return np.array([rng.permutation(rows) % k for _ in range(repeats)])


@pytest.mark.parametrize("k", [5, 10])
def test_a_model_that_is_a_mean_has_the_variance_of_a_mean(k):
    rng = np.random.default_rng(0)
    values, folds = rng.normal(size=500), deal(rng, repeats=500, k=k)
    means = np.array([[values[own != fold].mean() for fold in range(k)] for own in folds])
    scores = np.take_along_axis(means, folds, axis=1)

    assert training_variance(scores, folds) == pytest.approx(stats.sem(values) ** 2, rel=0.1)


def test_predictions_that_change_at_random_seldom_add_variance():
    rng = np.random.default_rng(0)
    folds = deal(rng)
    added = [training_variance((rng.random(folds.shape) < 0.7) * 1.0, folds) for _ in range(400)]

    assert np.count_nonzero(added) / len(added) < 0.1


@pytest.mark.parametrize("repeats", [1, 3])
def test_the_interval_is_at_least_that_of_the_rows(repeats):
    rng = np.random.default_rng(0)
    row_scores, folds = rng.exponential(size=500), deal(rng, repeats=repeats)
    scores = np.tile(row_scores, (repeats, 1))

    expected = stats.norm.interval(0.9, 1, stats.sem(row_scores, ddof=0))
    assert widened(Student(1, 0, 9), scores, folds).interval(0.05) == pytest.approx(expected)
    assert widened(Student(1, 0.5, 9), scores, folds) == Student(1, 0.5, 9)


def test_a_constant_stays_one():
    folds = deal(np.random.default_rng(0))

    assert widened(Student(0.1, 0, 99), np.full(folds.shape, 0.1), folds).se == 0
