"""Naive Bayes assumes independent features. It keeps its accuracy well beyond that, to a point.

Logistic regression is the yardstick: on these problems it learns the best possible rule.
"""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from pytest_mlexp import Dataset, RedundantFeatures

ALGORITHMS = {"bayes": GaussianNB(), "logistic": LogisticRegression()}
NEGLIGIBLE = 0.02

# How far each feature's mean differs between the classes, in standard deviations.
ALIKE = (1.2, 1.1, 1.0, 0.9, 0.8)
UNEVEN = (1.5, 0.5, 1.5, 0.5, 1.5)


def chain(correlation, evidence, random_state):
    """Two classes, within which each feature has this correlation with the next."""
    rng, positions = np.random.default_rng(random_state), np.arange(len(evidence))
    covariance = correlation ** np.abs(positions[:, None] - positions)
    y = rng.integers(2, size=20_000)
    return rng.multivariate_normal(0 * positions, covariance, len(y)) + np.outer(y, evidence), y


def dependent(correlation, evidence=ALIKE):
    name = f"{'alike' if evidence == ALIKE else 'uneven'}-{correlation}"
    return Dataset.from_function(chain, name=name, correlation=correlation, evidence=evidence)


def compare(mlexp, dataset, **options):
    return mlexp.evaluate(ALGORITHMS, dataset, cv=10, metrics=["accuracy", "log_loss"], **options)


@pytest.mark.mlexp(datasets=[dependent(0), dependent(0.3), dependent(0.6)])
def test_dependence_costs_it_next_to_no_accuracy(mlexp, dataset):
    results = compare(mlexp, dataset)

    assert results["bayes"].no_worse_than(results["logistic"], margin=NEGLIGIBLE)


def test_its_probabilities_suffer_long_before_its_labels_do(mlexp):
    results = compare(mlexp, dependent(0.6))

    assert results["logistic"].beats(results["bayes"], metric="log_loss")


@pytest.mark.mlexp(datasets=[dependent(0.6, UNEVEN), dependent(0.9, UNEVEN)])
def test_it_ends_where_weak_features_could_cancel_the_noise_of_strong_ones(mlexp, dataset):
    results = compare(mlexp, dataset)

    assert results["logistic"].beats(results["bayes"], by=NEGLIGIBLE)


def test_it_ends_where_copies_of_one_feature_outvote_the_rest(mlexp):
    results = compare(mlexp, dependent(0), factors=[RedundantFeatures([0, 2, 8, 32])])
    before, after = (results["logistic"].where(redundant_features=n) for n in (0, 32))

    assert results["bayes"].worsens(along="redundant_features")
    assert after.equivalent_to(before, margin=NEGLIGIBLE)
