"""Scores that one fold cannot define, against scikit-learn's on the pooled predictions."""

import json
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

from pytest_mlexp import Dataset, Lab, LabelNoise, Metric, Results, UsageError
from pytest_mlexp.claims.gate import baseline
from pytest_mlexp.report.studies import gather_studies
from pytest_mlexp.store import Store

YES = DummyClassifier(strategy="constant", constant=1)


def rare(positives, rows=150, gap=2.5, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.permutation(rows) < positives).astype(int)
    return Dataset(rng.normal(size=(rows, 2)) + gap * y[:, None], y, name="rare")


def own_f1(y, predicted):
    return sk.f1_score(y, predicted, zero_division=0)


def total_cost(y, predicted):
    return float(5 * (y > predicted).sum() + (y < predicted).sum())


SCORERS = [
    *map(sk.get_scorer, ["f1", "recall", "jaccard_macro", "balanced_accuracy", "accuracy"]),
    *map(sk.get_scorer, ["matthews_corrcoef", "f1_weighted", "f1_micro"]),
    sk.make_scorer(sk.fbeta_score, beta=2),
    sk.make_scorer(sk.cohen_kappa_score),
    sk.make_scorer(own_f1),
]


@given(scorer=st.sampled_from(SCORERS), positives=st.integers(4, 50), folds=st.integers(2, 8))
@settings(max_examples=50)
def test_a_score_is_pooled_or_equals_scikit_learns(lab, scorer, positives, folds):
    data, cv = rare(positives), KFold(folds)
    results = lab.evaluate(KNeighborsClassifier(1), data, cv=cv, metrics={"m": scorer})

    with warnings.catch_warnings(action="ignore"):
        by_fold = cross_val_score(KNeighborsClassifier(1), data.X, data.y, cv=cv, scoring=scorer)
    predicted = cross_val_predict(KNeighborsClassifier(1), data.X, data.y, cv=cv)
    whole = scorer._score_func(data.y, predicted, **scorer._kwargs)
    [pooled] = results.pooled()
    assert results.mean() == pytest.approx(whole if pooled else by_fold.mean())
    lacks_positives = any(not data.y[test].any() for _, test in cv.split(data.X))
    if scorer._score_func is sk.accuracy_score or scorer._kwargs.get("average") == "micro":
        assert not pooled
    elif lacks_positives:
        assert pooled


def test_a_sum_of_costs_is_never_pooled(lab):
    data, cost = rare(4), sk.make_scorer(total_cost, greater_is_better=False)
    results = lab.evaluate(GaussianNB(), data, cv=KFold(10), metrics={"cost": cost})

    theirs = cross_val_score(GaussianNB(), data.X, data.y, cv=KFold(10), scoring=cost)
    assert results.mean() == pytest.approx(theirs.mean())


@pytest.mark.parametrize("name", ["r2", "median_absolute_error", "max_error"])
def test_single_rows_are_pooled_for_what_is_no_mean_over_rows(lab, name):
    X = np.random.default_rng(1).normal(size=(30, 2))
    y = X[:, 0] + np.random.default_rng(2).normal(size=30)
    results = lab.evaluate(LinearRegression(), Dataset(X, y, name="few"), cv=LeaveOneOut())

    function = getattr(sk, name, sk.r2_score)
    expected = function(y, cross_val_predict(LinearRegression(), X, y, cv=LeaveOneOut()))
    assert results.mean(name) == pytest.approx(expected)


def test_what_is_undefined_even_when_pooled_is_no_number(lab):
    counted_as_zero = sk.make_scorer(sk.precision_score, zero_division=0)
    metrics = {"precision": "precision", "or_zero": counted_as_zero}
    results = lab.evaluate(DummyClassifier(), rare(30), cv=5, metrics=metrics)

    assert results.table().isna().all(axis=None)
    with pytest.raises(UsageError, match="zero_division=0"):
        results.at_most(0.5)
    assert results.mean("or_zero") == 0


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision"])
def test_a_ranking_is_pooled_only_on_request(lab, metric):
    data, cv = rare(4), KFold(10)
    metrics = {"folds": metric, "asked": Metric(metric, pooled=True)}
    results = lab.evaluate(GaussianNB(), data, cv=cv, metrics=metrics)

    with pytest.raises(UsageError, match="fewer folds"):
        results.mean()
    scores = cross_val_predict(GaussianNB(), data.X, data.y, cv=cv, method="predict_proba")[:, 1]
    assert results.mean("asked") == pytest.approx(getattr(sk, f"{metric}_score")(data.y, scores))


def test_both_arms_are_pooled_if_either_is(lab):
    data, cv = rare(20, gap=1), KFold(5)
    shy = KNeighborsClassifier(9)  # which predicts no positive in some fold
    results = lab.evaluate({"shy": shy, "yes": YES}, data, cv=cv, metrics=["precision"])

    verdict = results["shy"].beats(results["yes"])

    assert results.pooled() == [True, False]
    gap = sk.precision_score(data.y, cross_val_predict(shy, data.X, data.y, cv=cv)) - 20 / 150
    assert verdict.estimate == pytest.approx(gap)
    assert (results["shy"] - results["yes"]).mean() == pytest.approx(gap)
    assert "pooled" in verdict.record.marks


def test_every_claim_works_on_pooled_scores(lab):
    models = {"near": KNeighborsClassifier(1), "yes": YES}
    data, noise = rare(9, gap=9), LabelNoise([0, 0.4])
    results = lab.evaluate(models, data, cv=10, metrics=["f1"], factors=[noise])
    near, yes = (results[name].where(label_noise=0) for name in models)

    assert near.beats(yes)
    assert near.no_worse_than(yes, 0.1, across="mean")
    assert not near.equivalent_to(yes, 0.1)
    assert results["near"].worsens("label_noise")
    assert results["near"].overtakes(results["yes"], "label_noise").status == "refuted"
    assert near.at_least(0.7)
    assert (
        near.at_least(0.9).status == "inconclusive"
    )  # nine right of nine: 0.05 ** (1 / 9) = 0.717
    assert results["near"].effect("label_noise")["low"].isna().all()


def test_pooled_scores_reach_the_database_the_frame_and_the_report(tmp_path):
    models, path = {"bayes": GaussianNB(), "yes": YES}, tmp_path / "results.db"
    with Lab(path) as lab:
        results = lab.evaluate(models, rare(7), metrics=["f1"])
        frame, table = results["bayes"].frame(), results.table()
        scores = lab.query("select fold, value from scores where algorithm = 'bayes'")
        means = lab.query("select mean, pooled from means order by algorithm")
        stored = lab.results()

        assert len(frame) == 10
        assert frame["fold"].isna().all()
        assert scores["fold"].isna().all()
        assert scores["value"].tolist() == frame["value"].tolist()
        assert means["mean"].tolist() == pytest.approx(table.iloc[0].tolist())
        assert means["pooled"].tolist() == [1, 1]
        assert stored.table().equals(table)
        with pytest.raises(UsageError, match="evaluate"):
            stored["bayes"].beats(stored["yes"])
        with pytest.raises(UsageError, match="without a fold"):
            Results.from_table(frame)
    with Store(path) as store:
        [study], _ = gather_studies(store, 1, [])
    assert "pooled" in study.notes[0]


@pytest.fixture
def gate(lab, in_a_test):
    """Record one model's baseline, and judge another against it."""

    def judge(old, new, data, metrics, edit=lambda entry: entry):
        with in_a_test(update_baseline=True) as test:
            lab.evaluate({"model": old}, data, cv=KFold(5), metrics=metrics[0]).no_regression(0.05)
        content = baseline.updated(None, [*map(edit, json.loads(json.dumps(test.gating.proposed)))])
        with in_a_test(baseline=content):
            results = lab.evaluate({"model": new}, data, cv=KFold(5), metrics=metrics[1])
            return results.no_regression(0.05)

    return judge


def test_the_gate_pools_both_sides_if_either_is(gate):
    data, shy, metrics = rare(20, gap=1), KNeighborsClassifier(9), [["precision"]] * 2
    predicted = cross_val_predict(shy, data.X, data.y, cv=KFold(5))
    gap = sk.precision_score(data.y, predicted) - 20 / 150

    assert gate(YES, shy, data, metrics).estimate == pytest.approx(gap)
    assert gate(shy, YES, data, metrics).estimate == pytest.approx(-gap)
    assert not gate(shy, YES, data, metrics)
    assert "identical" in gate(shy, shy, data, metrics).record.marks


def test_a_baseline_that_counted_undefined_folds_as_zero_is_not_compared(gate):
    def as_format_1(entry):
        return {k: v for k, v in entry.items() if k not in ("identity", "pooled", "pooled_mean")}

    assert gate(GaussianNB(), GaussianNB(), rare(40), [["f1"]] * 2, as_format_1)
    with pytest.raises(UsageError, match="mlexp-update-baseline"):
        gate(GaussianNB(), GaussianNB(), rare(3), [["f1"]] * 2, as_format_1)


def test_the_gate_goes_by_the_metric_and_not_by_its_label(gate):
    arms = GaussianNB(), GaussianNB(), rare(40)

    assert gate(*arms, [["recall"], {"caught": "recall"}])
    with pytest.raises(UsageError, match="Different metrics"):
        gate(*arms, [{"m": "recall"}, {"m": "accuracy"}])
