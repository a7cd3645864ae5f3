"""Fitting less: shared steps, shared ensembles and kept predictions."""

import os

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import Dataset, FoldError, Lab, Parameter
from pytest_mlexp.fit import fitting
from pytest_mlexp.fit.shortcuts import chains, ensembles, stages
from tests.fit.oracle import cross_validated, seeded, values

X, Y = make_classification(90, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=0)
DATA = Dataset(X, Y, name="blobs")
SPLITS = list(KFold(2).split(X))


@pytest.fixture
def fitted(monkeypatch):
    """The class of each step that the engine fits."""
    names, prepare = [], fitting.given_groups

    def spy(model, *arguments, **options):
        names.append(type(model).__name__)
        return prepare(model, *arguments, **options)

    monkeypatch.setattr(fitting, "given_groups", spy)
    monkeypatch.setattr(stages, "given_groups", spy)
    return names


def test_leading_steps_are_fitted_once_a_fold_and_change_no_score(lab, fitted):
    select = SelectKBest(mutual_info_classif, k=4)
    models = {
        "bayes": make_pipeline(StandardScaler(), select, GaussianNB()),
        "tree": make_pipeline(StandardScaler(), select, DecisionTreeClassifier(max_features=1)),
        "pca": make_pipeline(StandardScaler(), PCA(2), LogisticRegression()),
        "plain": make_pipeline(StandardScaler(), KNeighborsClassifier()),
    }
    results = lab.evaluate(models, DATA, cv=SPLITS, metrics=["neg_log_loss"])

    assert [fitted.count(name) for name in ("StandardScaler", "SelectKBest", "PCA")] == [2, 2, 2]
    for name, model in models.items():
        expected = cross_validated(model, X, Y, SPLITS, "neg_log_loss")
        assert values(results[name]) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("RandomForest", {"max_samples": 0.8}),
        ("ExtraTrees", {}),
        ("Bagging", {"max_features": 0.5}),
        ("AdaBoost", {"learning_rate": 0.5}),
        ("GradientBoosting", {"subsample": 0.7}),
        ("HistGradientBoosting", {"min_samples_leaf": 3, "max_features": 0.5}),
    ],
)
def test_a_small_ensemble_is_read_from_the_largest_bit_for_bit(lab, fitted, family, options, task):
    model = getattr(ensemble, family + task)(**options)
    size = "max_iter" if family.startswith("Hist") else "n_estimators"
    y = Y if task == "Classifier" else X[:, 0] + Y
    factor = Parameter(size, [1, 3, 6])
    results = lab.evaluate(model, Dataset(X, y, name="data"), cv=SPLITS, factors=[factor])

    assert len(fitted) == len(SPLITS)
    for series in results.series:
        own = model.set_params(**{size: series.experiment.factors[size]})
        for fold, (train, test) in zip(series.predictions(), SPLITS, strict=True):
            fresh = seeded(own, 0, fold.fold).fit(X[train], y[train])
            for kind, predicted in fold.values.items():
                np.testing.assert_array_equal(predicted, getattr(fresh, kind)(X[test]))


def test_small_ensembles_are_fitted_if_the_members_are_not_where_expected(lab, fitted, monkeypatch):
    monkeypatch.setitem(ensembles._FAMILIES, "RandomForest", ("n_estimators", ("renamed_",)))
    model = make_pipeline(StandardScaler(copy=False), ensemble.RandomForestClassifier())
    sizes = [1, 3, 6]
    factor = Parameter("n_estimators", sizes)
    results = lab.evaluate(model, DATA, cv=SPLITS, factors=factor, metrics=["neg_log_loss"])

    assert fitted.count("RandomForestClassifier") == len(sizes) * len(SPLITS)
    for size in sizes:
        model[-1].n_estimators = size
        expected = cross_validated(model, X, Y, SPLITS, "neg_log_loss")
        assert values(results.where(n_estimators=size)) == pytest.approx(expected, rel=1e-12)


def test_a_pipeline_with_an_unknown_option_is_fitted_whole(lab, fitted, monkeypatch):
    monkeypatch.setattr(chains, "_PIPELINE_OPTIONS", chains._PIPELINE_OPTIONS - {"verbose"})
    model = make_pipeline(SelectKBest(mutual_info_classif, k=4), DecisionTreeClassifier())

    assert values(lab.evaluate(model, DATA, cv=SPLITS)) == cross_validated(
        model, X, Y, SPLITS, "accuracy"
    )
    assert fitted == ["Pipeline"] * len(SPLITS)


def test_a_small_ensemble_never_reports_the_large_fit_as_its_time(lab, fitted):
    sizes = Parameter("n_estimators", [1, 5])
    results = lab.evaluate(ensemble.RandomForestClassifier(), DATA, cv=SPLITS, factors=[sizes])

    assert lab.query("SELECT count(fit_time) AS timed FROM folds").timed[0] == 2
    assert all(time > 0 for times in results.values("fit_time") for time in times)
    assert len(fitted) == 4


def test_a_later_metric_refits_only_for_predictions_that_were_not_kept(lab, fitted):
    model = LogisticRegression()
    results = lab.evaluate(model, DATA, cv=SPLITS, metrics=["accuracy"])

    for metric, fits in [("f1_macro", 2), ("neg_log_loss", 4), ("roc_auc_ovr", 4)]:
        assert values(results, metric) == pytest.approx(
            cross_validated(model, X, Y, SPLITS, metric)
        )
        assert len(fitted) == fits


@pytest.mark.parametrize(("classes", "fits"), [(30, 2), (300, 4)])
def test_scores_that_no_metric_asked_for_are_kept_only_while_small(lab, fitted, classes, fits):
    features, labels = np.random.default_rng(0).normal(size=(1200, 2)), np.arange(1200) % classes
    splits = list(KFold(2).split(features))
    data = Dataset(features, labels, name="many", task="classification")
    results = lab.evaluate(GaussianNB(), data, cv=splits)

    expected = cross_validated(GaussianNB(), features, labels, splits, "neg_log_loss")
    assert values(results, "neg_log_loss") == pytest.approx(expected)
    assert len(fitted) == fits


def test_one_repeat_is_shared_with_ten_and_names_do_not_matter(lab, fitted):
    lab.evaluate({"a": GaussianNB(), "b": GaussianNB()}, DATA, cv=10)
    lab.evaluate({"c": GaussianNB()}, Dataset(X.copy(), Y, name="renamed"))

    assert len(fitted) == 100


def test_a_claim_about_time_measures_it_in_this_run(tmp_path, fitted):
    for run in (1, 2):
        with Lab(tmp_path / "db") as lab:
            results = lab.evaluate(GaussianNB(), DATA, cv=5, metrics=["fit_time"])
            assert len(fitted) == 5
            assert results.at_most(60)
            assert len(fitted) == 5 * run


def test_folds_are_not_added_to_results_whose_data_has_changed(lab):
    features = X.copy()
    results = lab.evaluate(GaussianNB(), Dataset(features, Y, name="d"), cv=2, metrics=["accuracy"])
    features[0, 0] += 1

    with pytest.raises(FoldError, match="has changed since it was evaluated"):
        results.mean("neg_log_loss")


def test_stopping_early_defers_repeats_and_any_other_reading_draws_them(tmp_path, fitted):
    models = {"bayes": GaussianNB(), "stump": DecisionTreeClassifier(max_depth=1)}
    with Lab(tmp_path / "early", stop_early=True) as lab:
        results = lab.evaluate(models, Dataset.from_sklearn("iris"))
        assert results["bayes"].beats(results["stump"])
        assert len(fitted) == 20
        early = results.frame()
    with Lab(tmp_path / "full") as lab:
        assert early.equals(lab.evaluate(models, Dataset.from_sklearn("iris")).frame())


class Configured(DecisionTreeClassifier):
    def fit(self, X, y):
        self.max_depth = int(os.environ["TREE_DEPTH"])
        return super().fit(X, y)


def test_later_readings_keep_to_the_inputs_that_were_evaluated(lab, monkeypatch):
    monkeypatch.setenv("TREE_DEPTH", "1")
    stump = lab.evaluate(Configured(), DATA, cv=SPLITS, metrics=["accuracy"])
    monkeypatch.setenv("TREE_DEPTH", "5")
    lab.evaluate(Configured(), DATA, cv=SPLITS)

    expected = cross_validated(DecisionTreeClassifier(max_depth=1), X, Y, SPLITS, "f1_macro")
    assert values(stump, "f1_macro") == pytest.approx(expected)
    with pytest.raises(FoldError, match="have changed since"):
        stump.mean("log_loss")


class Unseedable(DecisionTreeClassifier):
    def fit(self, X, y):
        return super().fit(X, np.random.default_rng().permutation(y))


def test_a_fresh_run_refits_each_fold_once_and_names_what_does_not_reproduce(tmp_path, fitted):
    with Lab(tmp_path / "db") as lab:
        lab.evaluate({"steady": GaussianNB(), "erratic": Unseedable()}, DATA, cv=2)
    with Lab(tmp_path / "db", fresh=True) as lab:
        for _ in range(2):
            lab.evaluate({"steady": GaussianNB()}, DATA, cv=2)
        assert fitted.count("GaussianNB") == 4
        with (
            pytest.warns(UserWarning, match="stored folds were discarded"),
            pytest.raises(FoldError, match="erratic on blobs does not reproduce"),
        ):
            lab.evaluate({"erratic": Unseedable()}, DATA, cv=2)
