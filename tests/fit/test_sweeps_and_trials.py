import numpy as np
import pytest
from scipy.stats import randint
from sklearn.datasets import make_classification
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import Dataset, FoldError, LabelNoise, Space, UsageError, fit_seed
from tests.fit.oracle import cross_validated, values

TREES = Space(DecisionTreeClassifier(), max_depth=randint(1, 6))
GENERATED = Space(make_classification, n_samples=randint(40, 90))


def test_a_sweep_scores_each_point_as_scikit_learn_would(lab):
    iris = Dataset.from_sklearn("iris")
    results = lab.sweep(TREES, iris, samples=4, cv=3)

    splits = list(StratifiedKFold(3, shuffle=True, random_state=0).split(iris.X, iris.y))
    for series, scores in zip(results.series, results.values(), strict=True):
        tree = DecisionTreeClassifier(max_depth=series.experiment.factors["max_depth"])
        assert scores.tolist() == cross_validated(tree, iris.X, iris.y, splits, "accuracy")


def test_label_noise_in_a_sweep_is_the_factor_and_spares_the_test_labels(lab):
    iris, tree = Dataset.from_sklearn("iris"), DecisionTreeClassifier()
    swept = lab.sweep(tree, Space(iris, label_noise=[0.4]), samples=1, cv=3)

    assert values(swept) == values(lab.evaluate(tree, iris, cv=3, factors=[LabelNoise([0.4])]))
    assert swept.mean() < 0.8


def test_more_samples_keep_the_earlier_points(lab):
    few = lab.sweep(TREES, GENERATED, samples=3, cv=2).frame()
    more = lab.sweep(TREES, GENERATED, samples=5, cv=2).frame()

    assert more[more.point < 3].equals(few)
    assert lab._session.recorder.fitted == 10


def test_failing_points_are_recorded_and_never_silently_dropped(lab):
    trees = Space(DecisionTreeClassifier(), max_depth=[2, -1])
    datasets = Space(make_classification, n_samples=50, n_features=[1, 6, 7])
    results = lab.sweep(trees, datasets, samples=12, cv=2)

    failed = results.failed
    assert ((failed.max_depth == -1) | (failed.n_features == 1)).all()
    assert {-1, 2} == set(failed.max_depth)
    assert len(failed) + len(results.series) == 12
    with pytest.raises(Exception, match="without_failed"):
        results.mean()
    assert len(lab.results().failed) == len(failed)


def test_a_sweep_that_cannot_start_is_an_error(lab):
    with pytest.raises(UsageError, match="Cannot split"):
        lab.sweep(TREES, GENERATED, samples=1000, cv=200)
    with pytest.raises(UsageError, match="the limit is"):
        lab.sweep(TREES, GENERATED, samples=100_000)


def coin(rng, *, bias):
    draw = rng.random()
    return {"heads": draw < bias, "draw": draw}


def test_trials_cross_a_grid_with_one_generator_for_each_repeat(lab):
    results = lab.trials(coin, repeats=20, bias=[0.2, 0.9], lower_is_better="draw")

    draws = [np.random.default_rng(fit_seed(0, repeat, 0, "rng")).random() for repeat in range(20)]
    for bias in (0.2, 0.9):
        assert values(results.where(bias=bias), "heads") == [draw < bias for draw in draws]
    assert not results.metric("draw").greater_is_better

    lab.trials(coin, repeats=25, bias=0.9)
    assert lab._session.recorder.fitted == 45


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda rng: 0.5, FoldError, "must return a dict"),
        (lambda rng: {"word": "high"}, FoldError, "not a name and a number"),
        (lambda rng: {str(rng.integers(99)): 1}, UsageError, "same names every time"),
    ],
)
def test_a_trial_must_return_the_same_numbers_by_name(lab, function, error, message):
    with pytest.raises(error, match=message):
        lab.trials(function, repeats=4)


def test_a_secret_in_the_grid_stays_out_of_the_database(lab, tmp_path):
    secrets = {"api_key": "hunter2", "url": "postgresql://me:hunter2@db/runs"}
    results = lab.trials(lambda rng, **given: {"got": given["api_key"] > "h"}, repeats=2, **secrets)

    assert results.mean() == 1
    assert b"hunter2" not in (tmp_path / "results.db").read_bytes()
