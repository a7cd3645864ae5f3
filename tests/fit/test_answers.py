"""Response methods that share their work equal those that scikit-learn gives one by one."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, NuSVC

from pytest_mlexp import Dataset
from pytest_mlexp._compat import models
from pytest_mlexp.fit.predictions import RESPONSE_METHODS
from pytest_mlexp.fit.shortcuts import answers
from pytest_mlexp.fit.shortcuts.answers import answering_once


def grid(seed, classes):
    """Rows repeat with other labels, so that margins of zero and tied votes are common."""
    rng = np.random.default_rng(seed)
    return rng.integers(3, size=(60, 2)).astype(float), rng.permutation(60) % classes


def assert_same_answers(model, X):
    expected = {
        method: getattr(model, method)(X) for method in RESPONSE_METHODS if hasattr(model, method)
    }
    before, latest = set(vars(model)), [X]
    with answering_once(model, latest):
        for method, values in expected.items():
            latest[0] = X.copy()
            np.testing.assert_array_equal(getattr(model, method)(latest[0]), values)
    assert set(vars(model)) == before


@pytest.mark.parametrize("classes", [2, 3, 5])
@pytest.mark.parametrize(
    ("model", "costly"),
    [
        (SVC(), "_dense_decision_function"),
        (KNeighborsClassifier(algorithm="kd_tree"), "kneighbors"),
        (RandomForestClassifier(5, random_state=0), "predict_proba"),
        (ExtraTreesClassifier(5, random_state=0), "predict_proba"),
    ],
)
def test_the_costly_part_runs_once_a_fold(lab, monkeypatch, model, costly, classes):
    X, y = grid(0, classes)
    train, test = np.arange(45), np.arange(45, 60)
    assert_same_answers(model.fit(X[train], y[train]), X[test])
    expected, calls, original = model.predict(X[test]), [], getattr(type(model), costly)

    def counted(self, rows, *args, **options):
        calls.append(len(rows))
        return original(self, rows, *args, **options)

    monkeypatch.setattr(type(model), costly, counted)
    monkeypatch.setattr(SVC, "_dense_predict", None)
    results = lab.evaluate(clone(model), Dataset(X, y, name="grid"), cv=[(train, test)])

    np.testing.assert_array_equal(results.predictions().prediction, expected)
    assert calls.count(len(test)) == 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    "svm",
    [
        SVC(),
        SVC(kernel="linear"),
        SVC(kernel="linear", decision_function_shape="ovo", class_weight="balanced"),
        SVC(break_ties=True),
    ],
)
def test_an_svm_votes_as_libsvm_does(svm, form):
    for seed in range(24):
        X, y = grid(seed, 2 + seed % 4)
        assert_same_answers(svm.fit(form(X), np.array(list("edcba"))[y]), form(X))


def test_a_nu_svm_votes_as_libsvm_does():
    X, y = np.random.default_rng(0).random((200, 2)), np.arange(200) % 5
    assert_same_answers(NuSVC().fit(X[:100], y[:100]), X)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_margin_of_zero_goes_to_the_same_class(classes):
    svm = SVC(kernel="linear", decision_function_shape="ovo")
    svm.fit([[-1], [1], [9]][:classes], range(classes))

    assert svm.decision_function([[0]]).flat[0] == 0
    assert_same_answers(svm, np.zeros((1, 1)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("weightless", [0, 1, 2])
def test_an_svm_with_a_weightless_class_predicts_the_same(weightless):
    X, y = grid(0, 3)
    svm = SVC().fit(X, y, sample_weight=(y != weightless).astype(float))
    expected = svm.predict(X)

    with answering_once(svm, [X]):
        np.testing.assert_array_equal(svm.predict(X), expected)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_scikit_learn_still_gives_the_margins_that_are_expected(kind, classes):
    assert models.margins_are_understood(kind, classes)


@pytest.mark.parametrize("change", ["renamed", "reversed"])
def test_an_svm_predicts_for_itself_if_its_margins_are_not_as_expected(monkeypatch, change):
    margins = SVC._decision_function
    if change == "renamed":
        monkeypatch.setattr(models, "SVM_MARGINS", "_renamed")
    else:
        monkeypatch.setattr(SVC, "_decision_function", lambda svm, X: -margins(svm, X))
    uncached = models.margins_are_understood.__wrapped__
    monkeypatch.setattr(answers, "margins_are_understood", uncached)
    X, y = grid(0, 3)

    assert_same_answers(SVC().fit(X, y), X)
