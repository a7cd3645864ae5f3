"""What a gate does about each thing that can change since its baseline."""

import json
import math

import numpy as np
import pytest
from scipy.stats import norm, randint
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import Dataset, Lab, Space, UsageError
from pytest_mlexp.claims.gate import baseline
from pytest_mlexp.claims.gate.entries import require_all_compared
from tests.results.memory import Memory, context_of_a_test, scores

X, y = make_classification(900, 5, n_informative=3, n_redundant=0, shuffle=True, random_state=1)
BASE = scores(0.8, 0)


def record(results, existing=None, margin=0.02, **fields):
    with context_of_a_test(existing, update_baseline=True, **fields).running() as test:
        verdict = results.no_regression(margin=margin)
    return baseline.updated(existing, json.loads(json.dumps(test.gating.proposed))), verdict


def gate(results, content, margin=0.02, strict=False, **fields):
    with context_of_a_test(content, **fields).running() as test:
        verdict = results.no_regression(margin=margin, strict=strict)
    require_all_compared(test.gating)
    return verdict


def held(change=0.0, deviation=0.0, datasets=("wine",), stop_early=False):
    table = Memory(stop_early)
    for name in datasets:
        table.add("model", name, BASE + scores(change, 1, 100, deviation))
    return table.results


@pytest.fixture
def evaluate(lab):
    def evaluate(X=X[:800], y=y[:800], smoothing=1e-9, **options):
        model = {"model": GaussianNB(var_smoothing=smoothing)}
        return lab.evaluate(model, Dataset(X, y, name="made"), cv=5, **options)

    return evaluate


def as_format_1(content):
    header, *entries = map(json.loads, content.splitlines())
    later = ("identity", "rows", "pooled", "pooled_mean")
    entries = [{name: each[name] for name in each if name not in later} for each in entries]
    return "\n".join(map(json.dumps, [dict.fromkeys(header, 1), *entries])).encode()


def test_other_columns_of_the_same_rows_are_paired(evaluate):
    content, _ = record(evaluate())
    wider = gate(evaluate(np.column_stack([X[:800], X[800:0:-1, 0]]), smoothing=1e-8), content)
    assert (wider.status, wider.test) == ("holds", "corrected resampled t")
    assert gate(evaluate(X[800:0:-1]), content).status == "refuted"


@pytest.mark.parametrize("form", [bytes, as_format_1])
def test_other_rows_under_the_same_algorithm_compare_the_means(evaluate, form):
    before, now = evaluate(), evaluate(X, y)
    content = form(record(before)[0])
    verdict = gate(now, content, margin=0.05)
    assert (verdict.status, verdict.test) == ("holds", "the means, unpaired")
    assert verdict.estimate == pytest.approx(now.mean() - before.mean())
    harder = evaluate(X, np.where(np.arange(900) < 800, y, 1 - y))
    assert gate(harder, content, margin=0.05).status == "refuted"


def test_other_targets_on_the_same_splits_are_not_paired(lab):
    def results(targets):
        return lab.evaluate({"model": GaussianNB()}, Dataset(X, targets, name="made"), cv=splits)

    splits = [(np.arange(900) % 3 != k, np.arange(900) % 3 == k) for k in range(3)]
    content, _ = record(results(y))
    assert gate(results(np.r_[1 - y[:1], y[1:]]), content).test == "the means, unpaired"


def test_other_rows_and_another_algorithm_are_inconclusive(evaluate):
    before, now = evaluate(), evaluate(X, y, smoothing=1e-8)
    verdict = gate(now, record(before)[0], margin=0.2)
    assert verdict.status == "inconclusive"
    assert verdict.record.headline.endswith("both the rows and the algorithm have changed")
    for words in (f"{before.mean():.3f}", f"{now.mean():.3f}", "--mlexp-base", "update-baseline"):
        assert words in str(verdict)


def test_several_metrics_are_gated_each_by_its_margin(evaluate):
    metrics = ["accuracy", "log_loss", "recall"]
    margins = {"accuracy": 0.5, "log_loss": 0.01}
    content, _ = record(evaluate(metrics=metrics), margin=margins)
    assert gate(evaluate(metrics=metrics), content, margins)
    verdict = gate(evaluate(smoothing=10, metrics=metrics), content, margins)
    assert (verdict.status, verdict.record.metric) == ("refuted", "log_loss")
    assert "HOLDS: model is no worse than its baseline (accuracy" in str(verdict)
    assert "not gated by this claim: recall;" in str(verdict)


def test_one_margin_names_the_metrics_that_it_does_not_gate(evaluate):
    results = evaluate(metrics=["accuracy", "log_loss", "recall"])
    assert "not gated by this claim: log_loss, recall" in str(gate(results, record(results)[0]))


@pytest.mark.parametrize(
    ("margin", "metric", "message"),
    [({}, None, "gates nothing"), ({"accuracy": 0.1}, "accuracy", "Leave metric= out")],
)
def test_margins_that_make_no_sense_are_refused(margin, metric, message):
    with pytest.raises(UsageError, match=message):
        held().no_regression(margin, metric=metric)


@pytest.mark.parametrize(
    ("change", "ending"),
    [(-0.02, "0.800 -> 0.780"), (0.1, "0.800 -> 0.900"), (-0.03, "0.770, beyond the margin")],
)
def test_an_update_shows_both_scores_and_never_holds(change, ending):
    content, first = record(held())
    _, verdict = record(held(change), content)
    assert first.record.headline.endswith("new: wine 0.800")
    assert verdict
    assert (verdict.status, verdict.p_value) == ("recorded", None)
    assert verdict.record.headline.endswith(ending)


def test_an_update_on_other_rows_shows_the_drop(evaluate):
    content, _ = record(evaluate())
    assert "beyond the margin" in record(evaluate(X, y, smoothing=1e4), content, 0)[1].record.marks


def test_a_dataset_cannot_leave_the_gate_unnoticed():
    content, _ = record(held(datasets=["wine", "iris"]))
    with pytest.raises(UsageError, match="no longer gates: model on iris"):
        gate(held(), content)
    assert gate(held(), record(held(), content)[0])


def test_a_renamed_test_keeps_its_baseline():
    content, _ = record(held(), node_id="t.py::test_old")
    with pytest.raises(UsageError, match="no entry"):  # the entry is still another test's
        gate(held(), content)
    assert gate(held(-0.1), content, gone=["test_old"]).status == "refuted"
    content, verdict = record(held(-0.1), content, gone=["test_old"])
    assert "beyond the margin" in verdict.record.marks
    assert list(baseline.read(content, "file")) == ["test_gate"]


def test_a_verdict_by_the_mean_says_how_blunt_it_is():
    se = 0.06 * math.sqrt(1 / 100 + 1 / 9)
    content, _ = record(held())
    for change in (-0.015, -0.025):
        text = str(gate(held(change, 0.06), content))
        assert f"{norm.cdf(-0.02 / se):.0%} chance of missing" in text
        assert f"can guard is {1.645 * se:.2g}" in text
    assert "chance of missing" not in str(gate(held(0.1, 0.06), content))


@pytest.mark.parametrize(
    ("change", "deviation", "strict", "folds"),
    [(0, 0, True, 10), (0.03, 0.02, False, 10), (-0.1, 0.02, True, 10), (-0.02, 0.02, False, 100)],
)
def test_the_gate_stops_once_the_rest_cannot_matter(change, deviation, strict, folds):
    content, _ = record(held(stop_early=True))
    assert len(baseline.read(content, "file")["test_gate"][0].scores) == 100
    verdict = gate(held(change, deviation, stop_early=True), content, strict=strict)
    assert f"evidence: {folds} of 100 folds" in str(verdict)
    assert verdict.status == gate(held(change, deviation), content, strict=strict).status


def test_a_sweeps_points_are_drawn_under_the_recorded_seed(tmp_path):
    def sweep(seed):
        trees = Space(DecisionTreeClassifier(), max_depth=randint(1, 9))
        data = [Dataset.from_sklearn(name) for name in ("wine", "iris")]
        return Lab(tmp_path / "results.db", seed).sweep(trees, data, samples=4, cv=3)

    content, _ = record(sweep(0))
    assert "identical" in gate(sweep(5), content, margin=0).record.marks


def test_a_file_is_parsed_once_for_all_its_gates(monkeypatch):
    content, _ = record(held(0.01))
    gate(held(), content)
    monkeypatch.setattr(baseline, "_salvage", None)
    assert gate(held(0.02), content)
