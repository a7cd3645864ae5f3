"""A metric is what it computes: its label decides nothing, and a loss has one meaning."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid

from pytest_mlexp import Dataset, Lab, Metric, UsageError
from pytest_mlexp.cli import main

CANCER, DIABETES = Dataset.from_sklearn("breast_cancer"), Dataset.from_sklearn("diabetes")
CLASSIFIERS = {"bayes": GaussianNB(), "centroid": NearestCentroid()}
REGRESSORS = {"line": LinearRegression(), "mean": DummyRegressor()}
HOLDOUT = ShuffleSplit(1, test_size=60, random_state=1)
LABELS = ["score", "accuracy", "error_rate", "fit_time", "neg_log_loss", "r2", "recall"]


def facts(verdict):
    return verdict.status, verdict.test, verdict.interval, verdict.p_value, verdict.record.marks


@given(
    metric=st.sampled_from(["accuracy", "error_rate", "f1"]),
    labels=st.tuples(st.sampled_from(LABELS), st.sampled_from(LABELS)),
    cv=st.sampled_from([4, HOLDOUT]),
    bound=st.floats(0.01, 0.99),
)
@settings(max_examples=25)
def test_no_label_changes_a_verdict(lab, metric, labels, cv, bound):
    def verdicts(first, second):
        a = lab.evaluate(GaussianNB(), CANCER, cv=cv, metrics={first: metric})
        b = lab.evaluate(NearestCentroid(), CANCER, cv=cv, metrics={second: metric})
        return [facts(each) for each in (a.beats(b), a.at_least(bound), b.no_worse_than(a, 0.004))]

    assert verdicts(*labels) == verdicts(metric, metric)


def absolute_error(y, predicted):
    return abs(y - predicted).mean()


AS_ITSELF = [
    "mean_absolute_error",
    Metric("mean_absolute_error", greater_is_better=False),
    Metric("neg_mean_absolute_error", greater_is_better=False),
    Metric(sk.make_scorer(sk.mean_absolute_error), greater_is_better=False),
    Metric(sk.get_scorer("neg_mean_absolute_error"), greater_is_better=False),
]
NEGATED = [
    "neg_mean_absolute_error",
    sk.make_scorer(sk.mean_absolute_error, greater_is_better=False),
    Metric("neg_mean_absolute_error", greater_is_better=True),
]


@given(
    loss=st.sampled_from([*AS_ITSELF, *NEGATED]),
    cv=st.sampled_from([4, HOLDOUT]),
    ceiling=st.floats(30, 70),
    margin=st.floats(1, 40),
)
def test_every_way_to_state_a_loss_gives_one_verdict(lab, loss, cv, ceiling, margin):
    def verdicts(loss):
        results = lab.evaluate(REGRESSORS, DIABETES, cv=cv, metrics={"loss": loss})
        line, mean = results["line"], results["mean"]
        capped = line.at_least(-ceiling) if loss in NEGATED else line.at_most(ceiling)
        claims = line.beats(mean, by=margin), mean.no_worse_than(line, margin), capped
        return [(each.status, pytest.approx(each.p_value), each.record.marks) for each in claims]

    assert verdicts(loss) == verdicts("mean_absolute_error")


@pytest.mark.parametrize("negates", [True, False])
def test_an_own_loss_that_is_called_lower_is_reported_as_itself(lab, negates):
    scorer = sk.make_scorer(absolute_error, greater_is_better=not negates)
    metrics = {"own": Metric(scorer, greater_is_better=False), "theirs": "mean_absolute_error"}
    results = lab.evaluate(REGRESSORS, DIABETES, cv=4, metrics=metrics)

    assert results["line"].mean() == pytest.approx(results["line"].mean("theirs"))
    assert results["line"].beats(results["mean"])


@pytest.mark.parametrize(
    "loss",
    [
        sk.make_scorer(sk.mean_pinball_loss, alpha=0.1),
        sk.make_scorer(sk.max_error),
        Metric("mean_squared_error", greater_is_better=True),
    ],
)
def test_a_known_loss_cannot_be_a_gain(lab, loss):
    with pytest.raises(UsageError, match="greater_is_better=False"):
        lab.evaluate(REGRESSORS, DIABETES, cv=2, metrics={"loss": loss})


@pytest.mark.parametrize(
    "scorers",
    [
        ("recall", "precision"),
        (sk.make_scorer(sk.fbeta_score, beta=2), sk.make_scorer(sk.fbeta_score, beta=0.5)),
        ("f1", sk.make_scorer(sk.f1_score, pos_label=0)),
        (lambda model, X, y: 1.0, lambda model, X, y: 0.0),
    ],
)
def test_different_metrics_under_one_label_are_never_compared(lab, scorers):
    a, b = (lab.evaluate(GaussianNB(), CANCER, cv=3, metrics={"m": each}) for each in scorers)

    for compare in (a.beats, lambda b: (a - b).mean(), a.plot.scatter):
        with pytest.raises(UsageError, match="different metrics cannot be compared"):
            compare(b)


def test_stored_results_and_diffs_keep_different_metrics_apart(tmp_path, capsys):
    path = tmp_path / "results.db"
    for metrics in (["recall"], ["precision"], ["recall", "precision"]):
        with Lab(path) as lab:
            for metric in metrics:
                lab.evaluate(GaussianNB(), CANCER, cv=3, metrics={"accuracy": metric})

    main(["diff", "1", "2", "--db", str(path)])

    shown = capsys.readouterr().out
    assert "scores in run 1 only" in shown
    assert "difference" not in shown
    with Lab(path) as lab:
        with pytest.raises(UsageError, match="did not use the metric 'error_rate'"):
            lab.results(1).mean("error_rate")
        with pytest.raises(UsageError, match="different metrics"):
            lab.results(3).table()


@pytest.mark.parametrize(
    ("claim", "spelling"),
    [
        (lambda a, b: a.at_least(90), r"cannot hold.*at_least\(0.9\)"),
        (lambda a, b: a.at_most(5, metric="error_rate"), r"cannot fail.*at_most\(0.05\)"),
        (lambda a, b: a.at_least(0), "cannot fail"),
        (lambda a, b: a.at_least(-0.3, metric="error_rate"), r"at_most\(0.3\)"),
        (lambda a, b: a.at_most(0.3, metric="neg_log_loss"), r"at_least\(-0.3\).*'log_loss'"),
        (lambda a, b: a.no_worse_than(b, 1), "cannot fail.*margin=0.01"),
        (lambda a, b: a.no_worse_than(b, 5, relative=True), "cannot fail.*margin=0.05"),
        (lambda a, b: a.no_worse_than(0.9, 3), "cannot fail.*margin=0.03"),
        (lambda a, b: a.equivalent_to(b, 2, metric="roc_auc"), "cannot fail.*margin=0.02"),
        (lambda a, b: a.beats(b, by=3), "cannot hold.*by=0.03"),
        (lambda a, b: (a - b).at_least(-2), r"cannot fail.*at_least\(-0.02\)"),
        (lambda a, b: a.no_regression(1.5), "cannot fail.*margin=0.015"),
    ],
)
def test_what_the_range_decides_is_refused_with_the_likely_spelling(lab, claim, spelling):
    results = lab.evaluate({"bayes": GaussianNB(), "guess": DummyClassifier()}, CANCER, cv=3)

    with pytest.raises(UsageError, match=spelling):
        claim(results["bayes"], results["guess"])


def test_wide_margins_are_allowed_where_they_can_fail(lab):
    results = lab.evaluate(REGRESSORS, DIABETES, cv=4, metrics=["r2", "mean_squared_error"])
    line, mean = results["line"], results["mean"]

    assert mean.no_worse_than(line, 2)
    assert mean.no_worse_than(line, 3, relative=True, metric="mean_squared_error")


def test_a_mean_over_algorithms_is_refused(lab):
    with pytest.raises(UsageError, match=r"results\['bayes'\].mean\(\)"):
        lab.evaluate(CLASSIFIERS, CANCER, cv=3).mean()
