"""Metrics from predictions and side columns, and the built-in ones that scikit-learn lacks."""

import pickle
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import calibration_curve
from sklearn.datasets import load_wine, make_classification
from sklearn.metrics import cohen_kappa_score
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB

from pytest_mlexp import Dataset, Lab, Metric, UsageError
from pytest_mlexp.spec.metrics import resolve_metrics

X, CODES = make_classification(240, 5, flip_y=0.2, random_state=2)
Y = np.array(["bad", "good"])[CODES]
AMOUNTS = np.random.default_rng(0).uniform(1, 9, len(Y))
CV = KFold(4, shuffle=True, random_state=0)
BAD = cross_val_predict(GaussianNB(), X, Y, cv=CV, method="predict_proba")[:, 0]
WRONG = (BAD > 0.5) != (Y == "bad")


def loans(amounts=AMOUNTS):
    return Dataset(X, Y, name="loans", positive="bad", meta=pd.DataFrame({"amount": amounts}))


def lost(y, predicted, meta):
    return (meta["amount"] * (y != predicted)).sum()


def at_risk(y, predicted, meta):
    return (meta["amount"] * predicted[:, 0]).sum()


def test_a_metric_reads_predictions_and_side_columns(lab):
    metrics = {
        "by fold": Metric(lost, of="predict", greater_is_better=False),
        "pooled": Metric(at_risk, of="predict_proba", pooled=True),
    }

    results = lab.evaluate(GaussianNB(), loans(), cv=CV, metrics=metrics)

    assert results.mean("by fold") == pytest.approx(AMOUNTS[WRONG].sum() / 4)
    assert results.mean("pooled") == pytest.approx(AMOUNTS @ BAD)


def test_side_columns_line_up_with_a_pandas_target(lab):
    index = np.arange(len(Y))[::-1] + 1000
    frame = pd.DataFrame(X, index=index).add_prefix("x")
    meta = pd.DataFrame({"amount": AMOUNTS}, index=index)
    data = Dataset(frame, pd.Series(Y, index=index), name="loans", meta=meta)
    metrics = {"lost": Metric(lost, of="predict", pooled=True)}

    results = lab.evaluate(GaussianNB(), data, cv=CV, metrics=metrics)

    assert results.mean() == pytest.approx(AMOUNTS[WRONG].sum())


@pytest.mark.parametrize("from_library", [False, True])
def test_a_changed_side_column_is_scored_anew_and_fits_nothing(tmp_path, from_library):
    function = eval("lambda y, p, meta: (meta['amount'] * (y != p)).sum()", {"__name__": "json"})
    metrics = {"lost": Metric(function if from_library else lost, of="predict")}
    with Lab(tmp_path / "db") as lab:
        lab.evaluate(GaussianNB(), Dataset(X, Y, name="loans", positive="bad"), cv=CV)
    for factor in (1, 2):
        with Lab(tmp_path / "db") as lab:
            results = lab.evaluate(GaussianNB(), loans(factor * AMOUNTS), cv=CV, metrics=metrics)

            assert results.mean() == pytest.approx(factor * AMOUNTS[WRONG].sum() / 4)
            assert lab.query("SELECT DISTINCT fitted_in FROM folds").fitted_in.tolist() == [1]


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (Metric(lost, of="proba"), "Choose from 'predict', 'predict_proba'"),
        (Metric("accuracy", of="predict"), r"must be a function f\(y, predicted, meta\)"),
        (Metric(lambda y, p: 0, of="predict"), r"must be a function f\(y, predicted, meta\)"),
        (lost, r'Metric\(f, of="predict"\)'),
    ],
)
def test_a_metric_in_another_form_is_refused(metric, message):
    with pytest.raises(UsageError, match=message):
        resolve_metrics({"m": metric})


def test_calibration_error_weighs_the_gaps_of_the_calibration_curve(lab):
    outcome, confidence = calibration_curve(Y == "bad", BAD, n_bins=10, strategy="uniform")
    counts = np.histogram(BAD, np.linspace(0, 1, 11))[0]

    results = lab.evaluate(GaussianNB(), loans(), cv=CV, metrics=["calibration_error"])

    expected = np.average(abs(outcome - confidence), weights=counts[counts > 0])
    assert results.mean() == pytest.approx(expected)
    assert results.at_most(0.5)


def test_calibration_error_of_more_classes_is_that_of_the_top_one(lab):
    features, y = load_wine(return_X_y=True)
    found = cross_val_predict(GaussianNB(), features, y, cv=CV, method="predict_proba")
    rows = pd.DataFrame({"p": found.max(axis=1), "right": found.argmax(axis=1) == y})
    gaps = (rows.right - rows.p).groupby(np.ceil(rows.p * 10)).sum()

    results = lab.evaluate(GaussianNB(), Dataset.from_sklearn("wine"), cv=CV)

    assert results.mean("calibration_error") == pytest.approx(gaps.abs().sum() / len(y))


@pytest.mark.parametrize("percent", [70, 85])
def test_recall_at_a_precision_is_that_of_the_best_threshold(lab, percent):
    chosen = BAD[:, None] <= BAD
    hits = (chosen & (Y == "bad")).sum(axis=1)
    expected = hits[hits / chosen.sum(axis=1) >= percent / 100].max() / (Y == "bad").sum()

    results = lab.evaluate(GaussianNB(), loans(), cv=CV, metrics=[f"recall_at_precision_{percent}"])

    assert results.mean() == pytest.approx(expected)


def test_recall_at_a_precision_needs_a_positive_class(lab):
    with pytest.raises(UsageError, match=r"Give the Dataset positive=\.\.\.\.$"):
        lab.evaluate(GaussianNB(), Dataset(X, Y, name="d"), metrics=["recall_at_precision_90"])


def test_kappa_is_scikit_learn_s(lab):
    def kappa(model, X, y):
        return cohen_kappa_score(y, model.predict(X))

    results = lab.evaluate(GaussianNB(), Dataset.from_sklearn("wine"), cv=CV, metrics="cohen_kappa")

    expected = cross_val_score(GaussianNB(), *load_wine(return_X_y=True), cv=CV, scoring=kappa)
    assert results.frame().value.tolist() == pytest.approx(expected.tolist())


def test_the_size_is_that_of_the_pickle(lab):
    model = GaussianNB().fit(X, Y)

    size = lab.score(model, loans(), metrics=["model_size"]).mean()

    assert size == pytest.approx(len(pickle.dumps(model, protocol=5)), rel=0.05)


@pytest.mark.parametrize(("classes", "is_kept"), [(20, True), (100, False)])
def test_probabilities_that_nothing_asked_for_are_kept_while_small(lab, classes, is_kept):
    features = np.random.default_rng(0).normal(size=(3000, 2))
    data = Dataset(features, np.arange(3000) % classes, name="many", task="classification")

    results = lab.evaluate(GaussianNB(), data, cv=2)

    assert ("proba_0" in results.predictions()) == is_kept
    assert results.mean("log_loss") > 1


class Slow(GaussianNB):
    """One call in ten takes a second, by a clock that only it moves."""

    now = calls = 0

    def predict(self, X):
        Slow.calls += 1
        Slow.now += (Slow.calls % 10 == 0) * (len(X) == 1)
        return ["bad"] * len(X)


def test_latency_is_a_percentile_of_single_rows(monkeypatch):
    [median, high] = resolve_metrics(["latency_p50", "latency_p95"])
    monkeypatch.setattr(time, "perf_counter", lambda: Slow.now)

    assert [each.function(Slow(), X, Y) for each in (median, high)] == [0, 1]
    assert not high.record.greater_is_better


def stopwatch():
    return time.time()


def seconds(model, X, y):
    return stopwatch()


@pytest.mark.parametrize("fresh", [False, True])
def test_a_time_is_measured_in_each_run_and_need_not_reproduce(tmp_path, fresh):
    metrics = {"own": Metric(seconds, greater_is_better=False), "p99": "latency_p99"}
    tables = []
    for _ in range(2):
        with Lab(tmp_path / "db", fresh=fresh) as lab:
            results = lab.evaluate(GaussianNB(), loans(), cv=2, metrics=metrics)
            tables.append([results.mean(name) for name in metrics])

    assert all(first != second for first, second in zip(*tables, strict=True))


def test_only_a_function_that_uses_the_clock_is_a_timer():
    metrics = {
        "found": seconds,
        "stated": Metric(lambda model, X, y: 0, timer=True),
        "denied": Metric(seconds, timer=False),
        "column": lambda model, frame, y: frame.hour.mean(),
    }

    assert [each.record.is_time for each in resolve_metrics(metrics)] == [True, True, False, False]
