"""Folds that are fitted later give the scores that they would have given at once."""

import decimal
import os
import sys
import warnings
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import BaseEstimator
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from pytest_mlexp import Dataset, FoldError, Lab, Metric, UsageError
from pytest_mlexp.session import ScriptSession
from pytest_mlexp.spec.settings import Settings
from tests.results.memory import context_of_a_test

X = np.random.default_rng(0).normal(size=(40, 2))
DATA = Dataset(X, X @ [1.0, 2.0], name="plane")
CLASSES = Dataset(*make_classification(200, class_sep=2, random_state=0), name="classes")

OFFSET = 0
OPTIONS = {"offset": 0}
HOLDER = SimpleNamespace(offset=0)
ARRAY = np.zeros(1)
CALLS = []


class Constant(BaseEstimator):
    """Predicts what `read` returns, which the metric `prediction` shows."""

    offset = 0

    def __init__(self, read=None):
        self.read = read

    def fit(self, X, y):
        self.value_ = float(self.read())
        return self

    def predict(self, X):
        return np.full(len(X), self.value_)


def prediction(model, X, y):
    return model.predict(X)[0]


@pytest.fixture
def lab(tmp_path):
    """A Lab with pytest's defaults, in a test of its own whose results nothing completes."""
    session = ScriptSession(Settings(run="run", under_pytest=True), tmp_path / "db", tmp_path)
    with Lab(session) as lab, context_of_a_test().running():
        yield lab


def evaluate(lab, estimator, **options):
    return lab.evaluate(estimator, DATA, metrics={"prediction": prediction}, **options)


def recorded(lab):
    return len(lab.query("select * from scores"))


@contextmanager
def filled_with_ones():
    ARRAY[:] = 1
    yield
    ARRAY[:] = 0


@contextmanager
def deeper_recursion():
    sys.setrecursionlimit(sys.getrecursionlimit() + 1)
    yield
    sys.setrecursionlimit(sys.getrecursionlimit() - 1)


CHANGES = {
    "global": (lambda: OFFSET, lambda: mock.patch(f"{__name__}.OFFSET", 1)),
    "item": (lambda: OPTIONS["offset"], lambda: mock.patch.dict(OPTIONS, offset=1)),
    "attribute": (lambda: HOLDER.offset, lambda: mock.patch.object(HOLDER, "offset", 1)),
    "class": (lambda: Constant.offset, lambda: mock.patch.object(Constant, "offset", 1)),
    "array": (lambda: ARRAY[0], filled_with_ones),
    "variable": (lambda: "RAISED" in os.environ, lambda: mock.patch.dict(os.environ, RAISED="1")),
    "context": (lambda: decimal.getcontext().prec - 28, lambda: decimal.localcontext(prec=29)),
    "scikit-learn": (
        lambda: sklearn.get_config()["assume_finite"],
        lambda: sklearn.config_context(assume_finite=True),
    ),
    "pandas": (
        lambda: not pd.get_option("compute.use_numexpr"),
        lambda: pd.option_context("compute.use_numexpr", False),
    ),
}


@pytest.mark.parametrize(("read", "change"), CHANGES.values(), ids=CHANGES)
def test_a_change_that_has_ended_still_holds_for_later_folds(lab, read, change):
    with change():
        results = evaluate(lab, Constant(read))
    assert recorded(lab) == 5
    assert results.values()[0].tolist() == [1] * 100
    assert read() == 0


@pytest.mark.parametrize(("read", "change"), CHANGES.values(), ids=CHANGES)
def test_a_change_that_came_after_does_not_reach_later_folds(lab, read, change):
    results = evaluate(lab, Constant(read))
    with change():
        assert results.values()[0].tolist() == [0] * 100
        assert read() == 1


def test_later_folds_see_a_loops_variable_as_it_was(lab):
    results = [evaluate(lab, Constant(lambda: size)) for size in (1, 2)]  # noqa: B023
    assert [set(each.values()[0]) for each in results] == [{1}, {2}]


def test_later_folds_see_a_librarys_class_as_it_was(lab, monkeypatch):
    def sevens(self, X):
        return np.full(len(X), 7.0)

    before = evaluate(lab, DummyRegressor(strategy="constant", constant=3))
    with monkeypatch.context() as patch:
        patch.setattr(DummyRegressor, "predict", sevens)
        during = evaluate(lab, DummyRegressor(strategy="constant", constant=3))
        assert set(before.values()[0]) == {3}
    assert set(during.values()[0]) == {7}
    assert DummyRegressor.predict is not sevens


def test_later_folds_are_scored_as_the_first_were(lab):
    results = lab.evaluate(DummyRegressor(), DATA, metrics={"offset": lambda model, X, y: OFFSET})
    with mock.patch(f"{__name__}.OFFSET", 1):
        assert set(results.values()[0]) == {0}


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
def test_later_folds_see_the_rows_as_they_were(lab, form):
    features = form(X.copy())
    results = lab.evaluate(LinearRegression(), Dataset(features, DATA.y, name="plane"))
    features[:] = 0
    assert results.values()[0] == pytest.approx(np.ones(100))


def test_later_folds_keep_to_autocast(lab):
    torch = pytest.importorskip("torch")

    def bits():
        return torch.finfo((torch.ones(1, 1) @ torch.ones(1, 1)).dtype).bits

    plain = evaluate(lab, Constant(bits))
    with torch.autocast("cpu", torch.bfloat16):
        cast = evaluate(lab, Constant(bits))
        assert recorded(lab) == 10
        assert set(plain.values()[0]) == {32}
    assert set(cast.values()[0]) == {16}
    assert not torch.is_autocast_enabled("cpu")


def test_later_folds_keep_to_the_warning_filters(lab):
    step = FunctionTransformer(lambda X: warnings.warn("noisy", stacklevel=1) or X)
    with warnings.catch_warnings(action="ignore"):
        results = lab.evaluate(make_pipeline(step, LinearRegression()), DATA)
    with warnings.catch_warnings(action="error"):
        assert results.mean() == pytest.approx(1)


def test_fits_that_read_a_file_do_not_wait_unless_asked_to(lab, tmp_path):
    file = tmp_path / "offset.txt"
    file.write_text("1")
    results = evaluate(lab, Constant(lambda: file.read_text()))
    insisting = evaluate(lab, Constant(lambda: 2 * int(file.read_text())), stop_early=True)
    file.write_text("22")
    assert results.values()[0].tolist() == [1] * 100
    with pytest.raises(FoldError, match="stop_early=False"):
        insisting.values()


def test_a_change_that_only_a_refit_shows_is_an_error(lab):
    with deeper_recursion():
        results = evaluate(lab, Constant(lambda: sys.getrecursionlimit()))
    with pytest.raises(FoldError, match="stop_early=False"):
        results.values()


def test_randomness_that_no_seed_reaches_is_no_change(lab):
    results = evaluate(lab, Constant(lambda: np.random.default_rng().random()))
    assert len(set(results.values()[0])) == 100


def test_fits_that_change_their_own_code_do_not_wait(lab):
    CALLS.clear()
    results = evaluate(lab, Constant(lambda: CALLS.append(None) or 0))
    assert len(CALLS) == len(results.values()[0]) == 100


def test_code_without_a_fingerprint_does_not_wait(lab):
    evaluate(lab, Constant(lambda: eval("0")))
    assert recorded(lab) == 100


@pytest.mark.parametrize("metric", ["precision", {"pooled": Metric("f1", pooled=True)}])
def test_pooled_scores_rest_on_whole_repeats(lab, metric):
    rare = Dataset(CLASSES.X, np.arange(200) < 14, name="rare")
    guess = DummyClassifier(strategy="stratified")
    results = lab.evaluate(guess, rare, metrics=metric)
    assert recorded(lab) == 1
    whole = lab.evaluate(guess, rare, metrics=metric, stop_early=False)
    assert results.at_most(0.5).interval == whole.at_most(0.5).interval


def test_the_rows_widen_the_interval_of_five_folds_that_agree(lab):
    y = np.arange(200) % 2
    clear = Dataset(CLASSES.X + 9 * y[:, None] * (np.arange(20) < 4), y, name="clear")
    results = lab.evaluate({"bayes": GaussianNB(), "guess": DummyClassifier()}, clear)
    verdict = results["bayes"].beats(results["guess"])
    assert "10 of 200 folds" in str(verdict)
    # Each of 100 rows gains 0 or 1, with equal chances.
    assert verdict.interval == pytest.approx((0.5 - 0.0822, 0.5 + 0.0822), abs=1e-4)


def test_a_bound_on_a_loss_waits_until_every_row_is_tested(lab):
    noise = np.random.default_rng(1).normal(size=200)
    results = lab.evaluate(DummyRegressor(), Dataset(CLASSES.X, noise, name="noise"))
    assert "10 of 100 folds" in str(results.at_least(-50))


def test_stop_early_must_be_true_or_false(lab):
    with pytest.raises(UsageError, match="stop_early must be"):
        evaluate(lab, DummyRegressor(), stop_early="no")
