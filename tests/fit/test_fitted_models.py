"""`score`: models that are fitted already, on all rows of a test set."""

import pickle

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.datasets import load_iris, make_classification
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, r2_score, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import Dataset, FoldError, Lab, Metric, UsageError

X, Y = make_classification(700, 8, n_informative=6, n_clusters_per_class=1, random_state=1)
TRAIN, TEST = slice(300), slice(300, None)
HELD_OUT = Dataset(X[TEST], Y[TEST], name="held out")


def linear():
    return make_pipeline(StandardScaler(), LogisticRegression()).fit(X[TRAIN], Y[TRAIN])


def stump():
    return DecisionTreeClassifier(max_depth=1, random_state=3).fit(X[TRAIN], Y[TRAIN])


def fitted_folds(lab):
    return lab.query("SELECT count(*) AS n FROM folds").n[0]


class Rule:
    """It has no fit, and cannot be copied."""

    def predict(self, X):
        return (X[:, 0] > 0).astype(int)

    def __deepcopy__(self, memo):
        raise AssertionError("copied")


def test_scores_are_those_of_the_model_on_all_rows(lab):
    model = linear()
    before = pickle.dumps(model)

    results = lab.score(model, HELD_OUT, metrics=["roc_auc", "accuracy"])

    probabilities = model.predict_proba(X[TEST])
    assert results.mean() == pytest.approx(roc_auc_score(Y[TEST], probabilities[:, 1]))
    assert results.mean("accuracy") == model.score(X[TEST], Y[TEST])
    assert results.mean("log_loss") == pytest.approx(log_loss(Y[TEST], probabilities))
    assert pickle.dumps(model) == before


def test_two_models_are_compared_row_by_row(lab):
    models = {"new": linear(), "old": stump()}
    new, old = (model.predict(X[TEST]) == Y[TEST] for model in models.values())
    wins, losses = int((new & ~old).sum()), int((old & ~new).sum())

    results = lab.score(models, HELD_OUT)
    verdict = results["new"].beats(results["old"])

    assert verdict
    assert verdict.p_value == pytest.approx(
        binomtest(wins, wins + losses, alternative="greater").pvalue
    )
    assert "seeds=" not in str(verdict)
    assert results["new"].beats(lab.score(stump(), HELD_OUT), metric="roc_auc")


def test_the_fitted_state_decides_what_is_reused(tmp_path):
    model = stump()
    with Lab(tmp_path / "db") as lab:
        first = lab.score(model, HELD_OUT).mean()
    with Lab(tmp_path / "db") as lab:
        assert lab.score(pickle.loads(pickle.dumps(model)), HELD_OUT).mean() == first
        assert fitted_folds(lab) == 1

        model.fit(X[TRAIN], 1 - Y[TRAIN])

        assert lab.score(model, HELD_OUT).mean() == pytest.approx(1 - first)


def test_a_model_that_was_refitted_since_adds_nothing_to_old_results(lab):
    model = linear()
    expected = log_loss(Y[TEST], model.predict_proba(X[TEST]))
    results = lab.score(model, HELD_OUT, metrics=["accuracy"])
    model.fit(X[TRAIN], 1 - Y[TRAIN])

    assert results.mean("log_loss") == pytest.approx(expected)
    with pytest.raises(FoldError, match="changed since"):
        results.mean("model_size")


def test_a_model_needs_only_predict_and_is_never_copied(lab):
    rule = Rule()
    metrics = {"accuracy": "accuracy", "same": Metric(lambda model, X, y: type(model) is Rule)}
    data = Dataset(X, Y, name="all", task="classification")

    results = lab.score(rule, data, metrics=metrics)

    assert results.mean() == accuracy_score(Y, rule.predict(X))
    assert results.mean("same") == 1


def test_weights_count_in_the_score_even_if_the_fit_takes_none(lab):
    model, weights = KNeighborsClassifier().fit(X[TRAIN], Y[TRAIN]), 1.0 + 3 * Y[TEST]
    data = Dataset(X[TEST], Y[TEST], sample_weight=weights, name="weighted")

    expected = model.score(X[TEST], Y[TEST], sample_weight=weights)
    assert lab.score(model, data).mean() == pytest.approx(expected)


def test_a_regressor_and_a_precomputed_kernel_are_scored(lab):
    line = LinearRegression().fit(X[TRAIN, 1:], X[TRAIN, 0])
    svm = SVC(kernel="precomputed").fit(X[TRAIN] @ X[TRAIN].T, Y[TRAIN])
    kernel = X[TEST] @ X[TRAIN].T

    numbers = lab.score(line, Dataset(X[TEST, 1:], X[TEST, 0], name="numbers"))

    assert numbers.mean() == pytest.approx(r2_score(X[TEST, 0], line.predict(X[TEST, 1:])))
    assert lab.score(svm, Dataset(kernel, Y[TEST], name="k")).mean() == svm.score(kernel, Y[TEST])


@pytest.mark.parametrize("workers", [1, 2])
def test_a_test_set_may_lack_a_class(tmp_path, workers):
    features, codes = load_iris(return_X_y=True)
    names = np.array(["a", "b", "c"])[codes]
    model = LogisticRegression(C=0.01).fit(features, names)
    rest, truth = features[codes != 1], names[codes != 1]
    assert "b" in model.predict(rest)

    with Lab(tmp_path / "db", workers=workers) as lab:
        results = lab.score(model, Dataset(rest, truth, name="no b"))

        assert results.mean() == model.score(rest, truth)
        expected = log_loss(truth, model.predict_proba(rest), labels=model.classes_)
        assert results.mean("log_loss") == pytest.approx(expected)
        assert results.at_least(0.5, metric="balanced_accuracy")


def test_size_and_time_are_judged_as_measured(lab):
    results = lab.score({"stump": stump(), "linear": linear()}, HELD_OUT)["stump"]

    assert results.at_most(10_000, metric="model_size")
    assert results.at_most(100, metric="model_size").status == "refuted"
    assert "heuristic" in str(results.at_most(60, metric="latency_p95"))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(StandardScaler(), LogisticRegression()), "is not fitted"),
        ("model.joblib", r"needs predict\(X\)"),
        (DecisionTreeClassifier().fit(X[:9], list("nynynynyn")), "predicts the classes 'n', 'y'"),
    ],
)
def test_what_cannot_be_scored_is_refused(lab, model, message):
    with pytest.raises(UsageError, match=message):
        lab.score(model, HELD_OUT)


def test_there_is_no_training_score(lab):
    with pytest.raises(FoldError, match="no training part"):
        lab.score(stump(), HELD_OUT).train.mean()


def test_evaluate_names_score_for_a_fitted_model(lab):
    with pytest.raises(UsageError, match=r"call score\(model"):
        lab.evaluate(stump(), HELD_OUT)


class Switching:
    """Like a network, it turns to another mode when it is first asked."""

    def __init__(self, threshold):
        self.threshold, self.training = threshold, True

    def predict(self, X):
        self.training = False
        return (X[:, 0] > self.threshold).astype(int)


def test_a_model_that_switches_mode_as_it_predicts_can_be_asked_again(lab):
    model, X = Switching(0), np.random.default_rng(0).normal(size=(40, 2))
    results = lab.score(model, Dataset(X, (X[:, 0] > 0.1).astype(int), name="later"))

    assert results.mean("latency_p50") > 0
    model.threshold = 1
    with pytest.raises(FoldError, match="changed since"):
        results.mean("model_size")
