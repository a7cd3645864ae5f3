"""Bounds on one algorithm, half-sampling, and the verdicts that say where no test can help."""

from itertools import combinations

import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, RepeatedKFold, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import ExtraTreeClassifier

from pytest_mlexp import Dataset, Lab, TrainSize, UsageError


def blobs(rows, positives, gap, seed=0, **options):
    rng = np.random.default_rng(seed)
    y = (rng.permutation(rows) < positives).astype(int)
    return Dataset(rng.normal(size=(rows, 3)) + gap * y[:, None], y, name=f"d{seed}", **options)


def exact(successes, trials):
    return pytest.approx(tuple(stats.binomtest(successes, trials).proportion_ci(0.9)))


def test_the_majority_guess_has_the_interval_of_the_class_share(lab):
    results = lab.evaluate(DummyClassifier(), blobs(400, 40, 0), cv=10)

    assert results.at_least(0.89).interval == exact(360, 400)
    assert results.at_most(0.11, metric="error_rate").interval == exact(40, 400)
    assert lab.results().at_least(0.89).interval == exact(360, 400)


@pytest.mark.parametrize(("metric", "rows"), [("accuracy", 200), ("recall", 20), ("roc_auc", 40)])
def test_no_mistakes_prove_only_what_the_rows_that_count_can(lab, metric, rows):
    results = lab.evaluate(GaussianNB(), blobs(200, 20, 30), cv=10, metrics=[metric])

    assert results.at_least(0.999).interval == exact(rows, rows)


def test_no_mistakes_on_few_groups_count_as_the_groups(lab):
    data = blobs(120, 60, 30, groups=np.arange(120) % 8)

    assert lab.evaluate(GaussianNB(), data, cv=4).at_least(0.9).interval == exact(8, 8)


def test_a_mean_over_datasets_without_mistakes_is_still_uncertain(lab):
    results = lab.evaluate(GaussianNB(), [blobs(50, 25, 30, seed) for seed in (1, 2)], cv=5)

    assert results.at_least(0.999, across="mean").status == "inconclusive"
    assert results.at_least(0.9, across="mean")


def test_few_groups_give_few_degrees_of_freedom(lab):
    data = blobs(240, 120, 1, groups=np.arange(240) % 12)
    tested = list(combinations(range(12), 4))[::20]  # 25 different thirds of the groups
    cv = [(~(mask := np.isin(np.arange(240) % 12, groups)), mask) for groups in tested]
    results = lab.evaluate({"bayes": GaussianNB(), "near": KNeighborsClassifier(1)}, data, cv=cv)

    a, b = results.values()
    half = stats.t.ppf(0.95, 11) * np.std(a - b, ddof=1) * np.sqrt(1 / len(a) + 1 / 2)
    low, high = results["bayes"].beats(results["near"], test="corrected_t").interval
    assert (high - low) / 2 == pytest.approx(half)


def test_a_ceiling_on_a_loss_is_widened_and_marked(lab):
    results = lab.evaluate(LinearRegression(), Dataset.from_sklearn("diabetes"), cv=10)

    verdict = results.at_most(4000, metric="mean_squared_error")

    plain = results.at_most(4000, metric="mean_squared_error", test="corrected_t")
    assert verdict.interval[1] > plain.interval[1]
    assert "a comparison with another algorithm is sounder" in str(verdict)
    assert "heuristic" in results.at_least(0.2).record.marks
    assert not results.at_least(1000, metric="mean_squared_error").record.marks


def test_arms_that_differ_in_a_seed_alone_are_marked(lab):
    trees = {str(seed): ExtraTreeClassifier(random_state=seed) for seed in (1, 2, None)}
    results = lab.evaluate({**trees, "bayes": GaussianNB()}, blobs(100, 50, 1), cv=5)

    assert "heuristic" in results["1"].beats(results["2"]).record.marks
    assert "fixed seed in 1" in str(results["bayes"].beats(results["1"]))
    assert "fixed seed" not in str(results["bayes"].beats(results["None"]))


def test_rows_that_depend_on_their_neighbours_are_marked(lab):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = X[:, 0] + np.repeat(rng.normal(size=12), 50) > 0  # a hidden state that lasts 50 rows

    def marks(order):
        data = Dataset(X[order], y[order], name="drifting")
        return lab.evaluate(GaussianNB(), data, cv=5).at_least(0.55).record.marks

    assert "heuristic" in marks(np.arange(600))
    assert "heuristic" not in marks(rng.permutation(600))


def test_a_file_sorted_by_class_is_not_taken_for_dependent_rows(lab):
    data = blobs(500, 100, 0.7)
    order = np.argsort(data.y, kind="stable")
    results = lab.evaluate(GaussianNB(), Dataset(data.X[order], data.y[order], name="s"), cv=5)

    assert "heuristic" not in results.at_least(0.6).record.marks


def test_halves_measure_the_spread_on_disjoint_halves(tmp_path):
    models = {"near": KNeighborsClassifier(1), "guess": DummyClassifier()}
    with Lab(tmp_path / "results.db") as lab:
        results = lab.evaluate(
            models, blobs(120, 60, 1.2), cv=RepeatedKFold(n_splits=3, n_repeats=2)
        )
        usual, verdict = (results["near"].beats(results["guess"], test=t) for t in (None, "halves"))
        folds = lab.query(
            """select fold, n_train + n_test as size, value from all_scores join folds
               using (experiment_id, split_id, algorithm, repeat, fold) where size < 120
               order by algorithm desc, repeat, fold"""
        )
        used = lab.query("select folds from means")

    near, guess = folds["value"].to_numpy().reshape(2, 10, 2, 3).mean(axis=3)
    first, second = (near - guess).T
    se = np.sqrt(np.mean((first - second) ** 2) / 4)
    assert set(folds["size"]) == {60}
    assert verdict.estimate == usual.estimate
    assert verdict.interval[0] <= usual.interval[0]
    assert verdict.estimate - verdict.interval[0] >= stats.t.ppf(0.95, 10) * se - 1e-12
    assert used["folds"].tolist() == [6, 6]


def test_halves_keep_groups_whole_and_pool_where_they_must(lab):
    groups = np.arange(160) % 16
    X = np.random.default_rng(0).normal(size=(160, 2)) + 2 * (groups[:, None] % 2)
    data = Dataset(X, groups % 2, groups=groups, name="patients")
    results = lab.evaluate(GaussianNB(), data, cv=LeaveOneGroupOut(), metrics=["f1"])

    assert results.at_least(0.5, test="halves").record.marks[0] == "pooled"


def test_halves_need_cross_validation(lab):
    results = lab.evaluate(GaussianNB(), blobs(100, 50, 1), cv=ShuffleSplit(3))

    with pytest.raises(UsageError, match="k-fold"):
        results.at_least(0.5, test="halves")


def test_a_small_training_size_is_not_taken_for_the_luck_of_the_sample(lab):
    """Each fold draws its own 20 rows, so its rows err together however large the sample is."""
    cv = RepeatedKFold(n_splits=5, n_repeats=3)
    results = lab.evaluate(
        GaussianNB(), blobs(2000, 1000, 1), cv=cv, factors=[TrainSize([20, 800])]
    )

    default, plain = (results.improves("train_size", test=test) for test in (None, "corrected_t"))

    assert default.interval == pytest.approx(plain.interval, rel=0.1)
