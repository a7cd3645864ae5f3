"""Claims on fitted models, against answers worked out with scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import make_classification, make_regression
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import RepeatedStratifiedKFold, ShuffleSplit, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import Dataset, Lab, Space, TrainSize, UsageError
from pytest_mlexp.claims.gate import baseline

X, y = make_classification(300, 6, n_informative=4, random_state=0)
DATA = Dataset(X, y, name="made")
ALGORITHMS = {"bayes": GaussianNB(), "stump": DecisionTreeClassifier(max_depth=1, random_state=0)}
TRAIN, TEST = np.arange(200), np.arange(200, 300)
FITTED = [
    model.fit(X[TRAIN], y[TRAIN]) for model in (GaussianNB(), DecisionTreeClassifier(max_depth=1))
]


@pytest.fixture(scope="module")
def holdout(lab):
    return lab.evaluate(ALGORITHMS, DATA, cv=[(TRAIN, TEST)])


@pytest.mark.parametrize(
    ("cv", "ratio"),
    [
        (RepeatedStratifiedKFold(n_splits=5, n_repeats=2, random_state=0), 1 / 4),
        (ShuffleSplit(8, test_size=0.3, random_state=0), 3 / 7),
    ],
)
def test_resampled_designs_use_their_own_overlap(lab, cv, ratio):
    results = lab.evaluate(ALGORITHMS, DATA, cv=cv)
    d = np.subtract(*(cross_val_score(model, X, y, cv=cv) for model in ALGORITHMS.values()))
    expected = stats.t.sf(d.mean() / np.sqrt(d.var(ddof=1) * (1 / len(d) + ratio)), len(d) - 1)
    verdict = results["bayes"].beats(results["stump"], test="corrected_t")
    assert verdict.p_value == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["accuracy", "error_rate"])
def test_a_holdout_uses_mcnemar_for_accuracy(holdout, metric):
    a, b = (model.predict(X[TEST]) == y[TEST] for model in FITTED)
    expected = stats.binomtest((a & ~b).sum(), (a != b).sum(), alternative="greater").pvalue
    verdict = holdout["bayes"].beats(holdout["stump"], metric=metric)
    assert (verdict.test, verdict.p_value) == ("exact McNemar", pytest.approx(expected))
    floor = stats.binomtest(a.sum(), 100, 0.6, alternative="greater").pvalue
    assert holdout["bayes"].at_least(0.6).p_value == pytest.approx(floor)
    assert holdout["bayes"].beats(holdout["bayes"]).p_value == 1


@pytest.mark.parametrize("sign", ["neg_", ""])
def test_a_holdout_uses_per_row_losses(lab, holdout, sign):
    losses = [
        [log_loss([label], [row], labels=[0, 1]) for label, row in zip(y[TEST], rows, strict=True)]
        for rows in (model.predict_proba(X[TEST]) for model in FITTED)
    ]
    verdict = holdout["bayes"].beats(holdout["stump"], metric=f"{sign}log_loss")
    assert verdict.p_value == pytest.approx(stats.ttest_rel(*losses, alternative="less").pvalue)

    features, target = make_regression(300, 3, noise=200, random_state=0)
    models = {"line": LinearRegression(), "mean": DummyRegressor()}
    results = lab.evaluate(models, Dataset(features, target, name="line"), cv=[(TRAIN, TEST)])
    errors = [
        (model.fit(features[TRAIN], target[TRAIN]).predict(features[TEST]) - target[TEST]) ** 2
        for model in (LinearRegression(), DummyRegressor())
    ]
    verdict = results["line"].beats(results["mean"], metric=f"{sign}mean_squared_error")
    assert verdict.p_value == pytest.approx(stats.ttest_rel(*errors, alternative="less").pvalue)


def test_a_holdout_bootstraps_other_metrics_in_pairs(holdout):
    def gap(truth, a, b, axis):
        f1 = [2 * (truth * one).sum(axis) / (truth + one).sum(axis) for one in (a, b)]
        return f1[0] - f1[1]

    said = [model.predict(X[TEST]) for model in FITTED]
    se = stats.bootstrap((y[TEST], *said), gap, paired=True, random_state=0).standard_error
    verdict = holdout["bayes"].beats(holdout["stump"], metric="f1")
    assert verdict.estimate == pytest.approx(np.subtract(*(f1_score(y[TEST], one) for one in said)))
    assert np.ptp(verdict.interval) == pytest.approx(2 * stats.t.ppf(0.95, 99) * se, rel=0.15)


def test_a_grouped_holdout_counts_groups_and_not_rows(lab, holdout):
    rows = np.arange(300).repeat(4)
    copied = Dataset(X[rows], y[rows], name="copied", groups=rows)
    results = lab.evaluate(ALGORITHMS, copied, cv=[(rows < 200, rows >= 200)])
    widths = [np.ptp(r["bayes"].beats(r["stump"], test="t").interval) for r in (results, holdout)]
    assert widths[0] == pytest.approx(widths[1], rel=0.15)


def test_one_split_cannot_judge_a_time(holdout):
    with pytest.raises(UsageError, match="One split"):
        holdout["bayes"].at_most(1, metric="fit_time")


def toss(rng, bias):
    return {"heads": bool(rng.random() < bias), "size": rng.normal(bias)}


def test_trials_use_the_binomial_for_a_rate_and_t_otherwise(lab):
    results = lab.trials(toss, repeats=40, bias=[0.2, 0.8])
    low, high = results.where(bias=0.2), results.where(bias=0.8)
    (heads,), (sizes,) = low.values("heads"), low.values("size")
    expected = stats.binomtest(int(heads.sum()), 40, 0.4, alternative="less").pvalue
    assert low.at_most(0.4).p_value == pytest.approx(expected)
    expected = stats.ttest_1samp(sizes, 0, alternative="greater").pvalue
    assert low.at_least(0, metric="size").p_value == pytest.approx(expected)
    assert high.beats(low).test == "exact McNemar"
    assert results.improves(along="bias")


def test_predictions_line_up_with_the_rows(holdout):
    frame = holdout["bayes"].predictions()
    assert frame["row"].tolist() == TEST.tolist()
    assert frame["y"].tolist() == y[TEST].tolist()
    assert frame["prediction"].tolist() == FITTED[0].predict(X[TEST]).tolist()
    assert frame["proba_1"].to_numpy() == pytest.approx(FITTED[0].predict_proba(X[TEST])[:, 1])
    assert holdout["bayes"].train.predictions()["row"].tolist() == TRAIN.tolist()


def test_a_learning_curve_improves_and_a_tree_overfits(lab):
    tree = DecisionTreeClassifier()
    results = lab.evaluate(tree, DATA, cv=10, factors=[TrainSize([6, 40, 250])], score_train=True)
    assert results.improves(along="train_size")
    large = results.where(train_size=250)
    assert large.train.beats(large)


def test_a_sweeps_points_count_as_datasets(lab):
    algorithms = {"bayes": GaussianNB(), "guess": DummyClassifier()}
    results = lab.sweep(algorithms, Space(make_classification, n_samples=[60, 90]), samples=6, cv=3)
    assert results["bayes"].beats(results["guess"]).p_value == 1 / 2**6


def test_stopping_early_fits_only_the_folds_that_it_used(tmp_path):
    with Lab(tmp_path / "results.db", stop_early=True) as lab:
        results = lab.evaluate({"bayes": GaussianNB(), "guess": DummyClassifier()}, DATA)
        assert "evidence: 20 of 200 folds" in str(results["bayes"].beats(results["guess"]))
        assert len(lab.query("select * from scores where metric = 'accuracy'")) == 20


@pytest.mark.parametrize("gated", [lambda r: r, lambda r: r["bayes"] - r["stump"]])
def test_the_gate_runs_on_the_recorded_seed(lab, tmp_path, in_a_test, gated):
    data = Dataset.from_function(make_classification, n_samples=60)
    with in_a_test(update_baseline=True) as test:
        assert gated(lab.evaluate(ALGORITHMS, data, cv=3)).no_regression(margin=0)
    content = baseline.updated(None, test.gating.proposed)
    with in_a_test(baseline=content), Lab(tmp_path / "results.db", seed=7) as other:
        verdict = gated(other.evaluate(ALGORITHMS, data, cv=3)).no_regression(margin=0, strict=True)
    assert verdict
    assert "seed 0" in str(verdict)
