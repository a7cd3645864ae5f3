"""Slices, their claims and explanations, against scikit-learn and the stated formulas."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import RepeatedKFold, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pytest_mlexp import Dataset, Inconclusive, Lab, LabelNoise, Metric, Results, UsageError


class Reads(ClassifierMixin, BaseEstimator):
    """Predicts what a column says, so that a test decides which rows it gets right."""

    def __init__(self, column):
        self.column = column

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return X[self.column].to_numpy()


def scripted(slices, name="loans", **options):
    """Return a dataset from {region: (rows, new's accuracy, old's accuracy)}, exact to a row."""
    rng = np.random.default_rng(0)
    regions = np.repeat(list(slices), [rows for rows, *_ in slices.values()])
    y = np.arange(len(regions)) % 2
    X = pd.DataFrame({"noise": rng.normal(size=len(y))})
    for arm, column in enumerate(["new", "old"]):
        right = [np.arange(rows) < round(rows * rates[arm]) for rows, *rates in slices.values()]
        X[column] = np.where(np.concatenate(right), y, 1 - y)
    order = rng.permutation(len(y))
    X, meta = X.take(order).reset_index(drop=True), {"region": regions[order]}
    return Dataset(X, y[order], name=name, meta=meta, allow="target_in_features", **options)


def evaluate(lab, slices, cv=2, **options):
    return lab.evaluate({n: Reads(n) for n in ("new", "old")}, scripted(slices), cv=cv, **options)


def row(verdict, name):
    return next(row for row in verdict.record.rows if row.label.startswith(name))


HARMED = {"north": (300, 0.6, 0.8), "south": (1500, 0.9, 0.8), "west": (1200, 0.9, 0.8)}


@pytest.fixture
def people():
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(600, 2)), columns=["a", "b"])
    y = pd.Series(np.where(X["a"] + rng.normal(size=600) > 0, "yes", "no"), name="default")
    meta = pd.DataFrame(
        {
            "sex": rng.choice(["f", "m"], 600),
            "amount": np.r_[[np.nan] * 40, rng.uniform(0, 1000, 560)],
            "day": pd.date_range("2024-01-01", periods=600, tz="Europe/Berlin"),
            "email": [f"user{i}@example.org" for i in range(600)],
        }
    )
    return X, y, meta


def test_a_model_that_is_better_overall_is_refuted_by_one_slice(lab):
    results = evaluate(lab, HARMED)
    new, old = results["new"], results["old"]

    assert new.beats(old)
    for strict in (True, False):
        verdict = new.by("region").no_worse_than(old, margin=0.02, strict=strict)
        assert verdict.status == "refuted"
        assert verdict.record.headline.endswith("worse on region=north")
        assert verdict.estimate == pytest.approx(-0.2)


def test_the_interval_of_a_difference_in_accuracy_has_two_pseudo_rows(lab):
    cv = RepeatedKFold(n_splits=2, n_repeats=3, random_state=0)
    once, thrice = (evaluate(lab, HARMED, cv=each) for each in (2, cv))
    m = -60 / 302
    b = 62 / 302 - m**2

    # One repeat doubles the variance. Repeats that agree on every row show that it need not.
    for results, variance in ((once, 2 * b), (thrice, b)):
        north = row(results["new"].by("region").beats(results["old"]), "region=north")
        expected = stats.t.interval(0.9, 299, m, math.sqrt(variance / 302))
        assert (north.low, north.high) == pytest.approx(expected)


def test_the_interval_of_one_accuracy_has_four_pseudo_rows(lab):
    sliced = evaluate(lab, {"a": (30, 1, 1), "b": (500, 0.99, 1)})["new"].by("region")
    m = 32 / 34

    verdict = sliced.at_least(0.9)

    assert verdict.status == "inconclusive"
    low = stats.t.ppf(0.05, 29, m, math.sqrt(2 * m * (1 - m) / 34))
    assert verdict.interval == pytest.approx((low, 1))
    assert sliced.at_least(math.floor(low * 100) / 100)
    assert sliced.at_most(0.2, metric="error_rate")
    assert not sliced.at_most(0.9)


def test_a_refutation_must_survive_holms_adjustment(lab):
    poor = {"poor": (200, 0.76, 0.8)}
    few = evaluate(lab, poor)
    many = evaluate(lab, poor | {f"r{i}": (50, 0.9, 0.8) for i in range(9)})

    assert few["new"].by("region").no_worse_than(few["old"], 0).status == "refuted"
    verdict = many["new"].by("region").no_worse_than(many["old"], 0)
    assert row(verdict, "region=poor").high < 0
    assert verdict.status == "inconclusive"
    assert "could be chance (Holm)" in str(verdict)


def test_a_claim_that_is_not_strict_is_weak_and_says_what_it_could_have_missed(lab):
    results = evaluate(lab, {"tiny": (40, 0.8, 0.8), "large": (2000, 0.9, 0.8)}, cv=10)
    sliced, old = results.by("region")["new"], results["old"]

    with pytest.raises(Inconclusive, match="too close to call on region=tiny"):
        bool(sliced.no_worse_than(old, 0.02))
    verdict = sliced.no_worse_than(old, 0.02, strict=False)

    assert verdict
    assert "weak" in verdict.record.marks
    assert row(verdict, "region=tiny").low == pytest.approx(-0.0802, abs=1e-4)
    assert "a drop of up to 0.081 on region=tiny could have been missed" in str(verdict)
    assert sliced.no_worse_than(old, 0.081)


def test_a_claim_that_is_not_strict_must_hold_on_all_rows(lab):
    results = evaluate(lab, {f"r{i}": (40, 0.75, 0.8) for i in range(30)}, cv=10)

    verdict = results["new"].by("region").no_worse_than(results["old"], 0.01, strict=False)

    assert verdict.record.headline.endswith("worse on all rows")
    assert not verdict


def test_a_relative_margin_is_a_share_of_the_score_on_each_slice(lab):
    results = evaluate(lab, {"easy": (4000, 0.9, 1), "hard": (4000, 0.2, 0.3)})

    verdict = results["new"].by("region").no_worse_than(results["old"], 0.2, relative=True)

    assert [row.status for row in verdict.record.rows] == [None, "holds", "refuted"]


def test_small_slices_go_together_and_still_count(lab):
    results = evaluate(lab, {"big": (600, 0.9, 0.8)} | {f"s{i}": (29, 0.3, 0.9) for i in range(3)})

    verdict = results["new"].by("region").no_worse_than(results["old"], 0.05, strict=False)

    assert results.by("region").table()["rows"].to_dict() == {
        "region=big": 600,
        "3 small slices": 87,
    }
    assert not verdict
    assert "together: region=s0, region=s1, region=s2" in str(verdict)


def test_identical_arms_hold_on_slices_of_any_size(lab):
    results = evaluate(lab, {"a": (30, 0.8, 0.8), "b": (30, 0.5, 0.5)})
    sliced = results["new"].by("region")

    assert "identical" in sliced.no_worse_than(results["old"], 0.001).record.marks
    assert sliced.no_worse_than(results["old"].by("region"), 0.001)
    assert not sliced.beats(results["old"])


@pytest.mark.parametrize("metric", ["accuracy", "recall"])
def test_a_gap_is_bounded_between_every_two_slices(lab, metric):
    slices = {"a": (3000, 0.8, 0.8), "b": (3000, 0.81, 0.7), "c": (3000, 0.8, 0.75)}
    sliced = evaluate(lab, slices).by("region")

    assert sliced["new"].differ_by_at_most(0.05, metric=metric)
    assert sliced["new"].differ_by_at_most(0.02, metric=metric).status == "inconclusive"
    unfair = sliced["old"].differ_by_at_most(0.05, metric=metric)
    assert not unfair
    assert unfair.record.headline.endswith("region=a above region=b by 0.100")


def test_a_gap_has_welchs_interval(lab):
    sliced = evaluate(lab, {"a": (96, 0.75, 1), "b": (396, 0.5, 1)})["new"].by("region")
    first, second = 2 * 0.74 * 0.26 / 100, 2 * 0.25 / 400
    df = (first + second) ** 2 / (first**2 / 95 + second**2 / 395)

    expected = stats.t.interval(0.9, df, 0.24, math.sqrt(first + second))
    assert sliced.differ_by_at_most(0.05).interval == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["accuracy", "f1", "roc_auc", "log_loss", "average_precision"])
def test_a_table_has_scikit_learns_scores_of_each_repeat(lab, people, metric):
    X, y, meta = people
    weights = np.random.default_rng(2).uniform(size=len(y))
    data = Dataset(X, y, name="d", meta=meta, positive="yes", sample_weight=weights)
    cv = RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    results = lab.evaluate({"nb": GaussianNB()}, data, cv=cv)
    function = getattr(metrics, metric if metric == "log_loss" else f"{metric}_score")

    def score(rows):
        said = rows["prediction"] == "yes" if metric in ("accuracy", "f1") else rows["proba_yes"]
        return function(rows["y"] == "yes", said, sample_weight=weights[rows["row"]])

    predicted = results.predictions().join(meta["sex"], on="row")
    expected = predicted.groupby(["sex", "repeat"])[list(predicted)].apply(score)
    table = results.by("sex").table(metric)

    assert table["nb"].tolist() == pytest.approx(expected.groupby("sex").mean().tolist())
    assert table["rows"].tolist() == meta["sex"].value_counts().sort_index().tolist()


def test_other_metrics_take_the_inflated_bootstrap(lab):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(800, 2))
    data = Dataset(X, X[:, 0] + rng.normal(size=800), name="d")
    results = lab.evaluate({"plain": LinearRegression(), "shrunk": Ridge(1000)}, data, cv=2)
    errors = results.predictions().eval("error = abs(y - prediction)")
    errors = errors.pivot_table("error", "row", "algorithm")[X[:, 1] < 0]

    sliced = results["plain"].by(1, bins=[0])
    found = row(sliced.beats(results["shrunk"], metric="mean_absolute_error"), "feature 1 < 0")

    differences = errors["plain"] - errors["shrunk"]
    assert found.difference == pytest.approx(differences.mean())
    assert found.high - found.low == pytest.approx(2 * 1.65 * 1.2 * differences.sem(), rel=0.1)


def test_rows_of_one_group_count_as_one_unless_the_groups_are_the_slices(lab):
    rng = np.random.default_rng(4)
    groups = np.arange(1200) // 100
    y = rng.integers(2, size=1200)
    X = pd.DataFrame({"new": np.where(groups % 6 == 0, 1 - y, y), "noise": rng.normal(size=1200)})
    meta = {"half": groups < 6, "site": groups}
    plain, grouped = (
        lab.evaluate(Reads("new"), Dataset(X, y, name="d", meta=meta, groups=each), cv=2)
        for each in (None, groups)
    )

    assert plain.by("half").at_least(0.7)
    assert grouped.by("half").at_least(0.7).status == "inconclusive"
    assert grouped.by("site").at_least(0.7).record.headline.endswith("lower on site=0, site=6")


def test_a_slice_on_which_the_metric_is_undefined_is_no_pass(lab, people):
    X, y, _ = people
    results = lab.evaluate(GaussianNB(), Dataset(X, y, name="d", positive="yes"), cv=2)
    classes = results.by("default")

    verdict = classes.at_least(0.3, metric="recall")

    assert verdict.status == "inconclusive"
    assert verdict.record.headline.endswith("undefined on default=no")
    weak = classes.at_least(0.3, metric="recall", strict=False)
    assert "any size on default=no could have been missed" in str(weak)
    with pytest.raises(UsageError, match="undefined on 2 of the 2 slices"):
        classes.at_least(0.6, metric="roc_auc")


def test_precision_rests_on_the_rows_that_were_predicted_positive(lab):
    y = np.arange(400) % 2
    X = pd.DataFrame({"new": y * (np.arange(400) < 12), "noise": np.sin(np.arange(400))})
    data = Dataset(X, y, name="d", meta={"all": np.ones(400)})

    verdict = lab.evaluate(Reads("new"), data, cv=2).by("all").at_least(0.9, metric="precision")

    assert verdict.interval == pytest.approx((0.05 ** (1 / 6), 1))


def test_numbers_and_dates_are_cut_into_bins_that_lose_no_row(lab, people):
    X, y, meta = people
    results = lab.evaluate(GaussianNB(), Dataset(X, y, name="d", meta=meta), cv=2)

    def sizes(*arguments):
        return results.by(*arguments).table()["rows"].to_dict()

    assert sizes("amount", [100, 512.5]) == {
        "amount < 100": meta["amount"].lt(100).sum(),
        "100 <= amount < 512.5": meta["amount"].between(100, 512.5).sum(),
        "amount >= 512.5": meta["amount"].ge(512.5).sum(),
        "amount is missing": 40,
    }
    assert list(sizes("amount").values()) == pytest.approx([140] * 4 + [40], abs=15)
    assert sizes("day", ["2025-01-01"]) == {"day < 2025-01-01": 366, "day >= 2025-01-01": 234}
    assert list(sizes("day", 3).values()) == [200] * 3
    crossed = pd.crosstab(meta["sex"], y)
    assert sizes(["sex", "target"])["sex=m, default=no"] == crossed.loc["m", "no"]


@pytest.mark.parametrize(
    ("values", "bins", "names"),
    [
        (np.arange(1500) % 50, None, [f"v={i}" for i in range(50)]),
        (np.r_[np.zeros(1400), np.arange(1, 101)], 4, ["v < 1", "v >= 1"]),
        (pd.array([1, None, 2] * 500, "Int64"), [2], ["v < 2", "v >= 2", "v is missing"]),
        (pd.array([1, None, 2] * 500, "Int64"), 2, ["v < 2", "v >= 2", "v is missing"]),
        (pd.Categorical(["lo", "hi"] * 750, ["lo", "no", "hi"]), None, ["v=lo", "v=hi"]),
        ([1, "1"] * 750, None, ["v=1", "v='1'"]),
        ([True, None, False] * 500, None, ["v=False", "v=True", "v is missing"]),
        (["a\nb", "\x1b[31m"] * 750, None, [r"v=\x1b[31m", r"v=a\nb"]),
        (np.full(1500, np.nan), 3, ["v is missing"]),
        (np.ones(1500), 3, ["any v"]),
    ],
)
def test_slices_are_named_after_their_values(lab, values, bins, names):
    X = np.random.default_rng(0).normal(size=(1500, 1))
    data = Dataset(X, np.arange(1500) % 2, name="d", meta={"v": values})

    assert list(lab.evaluate(GaussianNB(), data, cv=2).by("v", bins).table().index) == names


def test_datasets_factors_and_differences_are_sliced_too(lab):
    datasets = [scripted(HARMED), scripted({"north": (900, 0.9, 0.8)}, name="cars")]
    arms = {name: Reads(name) for name in ("new", "old")}
    results = lab.evaluate(arms, datasets, cv=2, factors=[LabelNoise([0, 0.1])])
    clean = results.where(label_noise=0)

    assert results.by("region").table().loc["cars", 0.1, "region=north"].tolist() == [900, 0.9, 0.8]
    verdict = clean["new"].by("region").beats(clean["old"])
    assert verdict.record.headline.endswith("not better on loans, region=north")
    difference = (clean["new"] - clean["old"]).by("region").at_least(0)
    assert difference.interval == pytest.approx(verdict.interval)
    with pytest.raises(UsageError, match="mix 2 values of label_noise"):
        results["new"].by("region").differ_by_at_most(0.1)


@pytest.mark.parametrize("splits", [1, 5])
def test_only_rows_that_were_tested_count(lab, splits):
    cv = ShuffleSplit(splits, test_size=0.5, random_state=0)
    results = evaluate(lab, HARMED, cv=cv)

    assert results.by("region").table()["rows"].sum() == results.predictions()["row"].nunique()
    assert not results["new"].by("region").no_worse_than(results["old"], 0.02)


def test_a_fitted_model_is_sliced_on_all_rows(lab):
    data = scripted(HARMED)
    results = lab.score({n: Reads(n).fit(data.X, data.y) for n in ("new", "old")}, data)

    assert results.by("region").table().loc["region=north"].tolist() == [300, 0.6, 0.8]
    assert results["new"].beats(results["old"])
    assert not results["new"].by("region").no_worse_than(results["old"], 0.02, strict=False)


def test_explain_finds_the_slice_and_the_rows_that_changed(lab):
    data = scripted(HARMED)
    results = evaluate(lab, HARMED)

    top = results["new"].explain(results["old"]).iloc[0]

    assert top.tolist()[:6] == ["loans", "region=north", 300, 0.6, 0.8, pytest.approx(-0.2)]
    lost = (data.X["new"] != data.y) & (data.X["old"] == data.y)
    assert top["changed"].tolist() == np.flatnonzero(lost).tolist()
    assert results["new"].explain(results["new"]).empty
    for metric, has_classes in (("accuracy", True), ("f1_macro", False)):
        found = results["old"].explain(results["new"], metric=metric)
        assert found["slice"].str.startswith("target=").any() == has_classes


def test_explain_searches_features_and_knows_which_way_a_loss_points(lab):
    rng = np.random.default_rng(5)
    X = rng.uniform(size=(800, 3))
    y = X[:, 0] + 3 * (X[:, 2] > 0.75) + rng.normal(0, 0.1, 800)
    tree = DecisionTreeRegressor(max_depth=3)
    results = lab.evaluate(
        {"line": LinearRegression(), "tree": tree}, Dataset(X, y, name="d"), cv=2
    )

    found = results["line"].explain(results["tree"], metric="mean_squared_error")

    assert "feature 2" in found["slice"][0]
    assert found["difference"].gt(0).all()
    assert X[found["changed"][0][0], 2] == pytest.approx(0.75, abs=0.05)


def test_only_a_failed_comparison_prints_leads(lab):
    results = evaluate(lab, HARMED)
    new, old = results["new"], results["old"]

    failed = old.no_worse_than(new, 0.01)

    top = old.explain(new).head(3)
    assert top["difference"].lt(failed.estimate).all()
    assert "leads, not findings" in str(failed)
    assert [name.rpartition(" (")[0] for name, *_ in failed.record.details["leads"]] == list(
        top["slice"]
    )
    assert f"{top['difference'][0]:+.3f} on {top['slice'][0]}" in str(failed)
    assert "leads" not in str(new.beats(old))


def test_slicing_and_side_columns_fit_nothing_and_are_not_stored(people, tmp_path, monkeypatch):
    X, y, meta = people
    arms = {"nb": GaussianNB(), "tree": DecisionTreeClassifier()}
    with Lab(tmp_path / "results.db") as lab:
        lab.evaluate(arms, Dataset(X, y, name="d"), cv=2)
        monkeypatch.setattr("pytest_mlexp.fit.fitting.Fit", None)  # every fit ends by making one

        results = lab.evaluate(arms, Dataset(X, y, name="d", meta=meta), cv=2)
        results.by("sex").table("log_loss")
        results["tree"].explain(results["nb"])
        results["tree"].by("sex").beats(results["nb"])

    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"sex=f" in stored
    assert b"example.org" not in stored


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.by("sexx"), "no column 'sexx'.*'sex'"),
        (lambda r: r.by(pd.Series([1, 2])), "column's name"),
        (lambda r: r.by([]), "column's name"),
        (lambda r: r.by("sex", 3), "holds labels"),
        (lambda r: r.by("amount", 1), "from 2 up"),
        (lambda r: r.by("amount", 2.5), "from 2 up"),
        (lambda r: r.by("amount", [5, 1]).table(), "rising order"),
        (lambda r: r.by("day", ["soon"]).table(), "must be dates"),
        (lambda r: r.by("email").at_least(0.5), "has 30 test rows"),
        (lambda r: r.by("sex").table("fit_time"), "not computed from predictions"),
        (lambda r: r.by("sex").at_least(80), "cannot hold"),
        (lambda r: r.by("sex").differ_by_at_most(5), "write 0.05"),
        (lambda r: r.by("amount", [-1]).differ_by_at_most(-0.1), "negative"),
        (lambda r: r.by("a", [99]).differ_by_at_most(0.1), "just one slice"),
        (lambda r: r.by("sex").beats(r.by("day")), "Leave by"),
        (lambda r: r.beats(r.by("sex")), "Slice the first side"),
        (lambda r: bool(r.by("sex")), "neither true nor false"),
        (lambda r: r.explain("old"), "compares results"),
        (lambda r: Results.from_table(pd.DataFrame({"a": [0.5]})).by("sex"), "no predictions"),
    ],
)
def test_mistakes_are_named(lab, people, ask, message):
    X, y, meta = people
    results = lab.evaluate(GaussianNB(), Dataset(X, y, name="d", meta=meta), cv=2)

    with pytest.raises(UsageError, match=message):
        ask(results)


def test_a_gate_on_slices_needs_a_base(lab):
    with pytest.raises(UsageError, match="--mlexp-base"):
        evaluate(lab, HARMED)["new"].by("region").no_regression(0.01)


def test_one_split_under_several_seeds_has_their_variance(lab):
    class Lucky(Reads):
        def fit(self, X, y):
            self.column_ = ["new", "old"][np.random.randint(2)]
            return super().fit(X, y)

        def predict(self, X):
            return X[self.column_].to_numpy()

    data = scripted({"a": (4000, 0.95, 0.55), "b": (4000, 0.95, 0.55)})
    cv = ShuffleSplit(1, test_size=0.5, random_state=0)
    results = lab.evaluate(Lucky("new"), data, cv=cv, seeds=8)
    of_seeds = stats.sem(results.values()[0])

    assert of_seeds > 0.04
    for metric in ("accuracy", "recall"):
        low, high = results.by("region").at_least(0.5, metric=metric).interval
        assert high - low > 2 * 1.645 * of_seeds


def test_a_metric_of_ones_own_gets_the_side_columns_of_each_slice(lab, people):
    X, y, meta = people

    def women(y, predicted, meta):
        return meta["sex"].eq("f").mean()

    data = Dataset(X, y, name="d", meta=meta)
    results = lab.evaluate(GaussianNB(), data, cv=2, metrics={"f": Metric(women, of="predict")})

    verdict = results.by("sex").differ_by_at_most(0.5)

    assert verdict.record.headline.endswith("sex=f above sex=m by 1.000")
    assert "zero variance on sex=f, sex=m" in str(verdict)


def test_a_slice_that_lacks_the_large_errors_of_the_others_is_not_certain(lab):
    X = np.linspace(0, 1, 400)[:, None]
    y = X[:, 0] + np.where((np.arange(400) % 40 == 1), 50, np.sin(np.arange(400)) / 10)
    data = Dataset(X, y, name="d", meta={"v": np.arange(400) % 8}, allow="row_number")
    results = lab.evaluate(LinearRegression(), data, cv=2, metrics=["mean_squared_error"])
    errors = results.predictions().eval("(y - prediction) ** 2")

    clean = row(results.by("v").at_most(10), "v=0")

    assert clean.a < 3 < 10 < errors.mean()
    assert clean.status == "inconclusive"


def test_a_slice_that_loses_no_more_than_all_rows_is_no_lead(lab):
    y = np.arange(600) % 2
    X = pd.DataFrame({"new": 1 - y, "old": y, "noise": np.sin(np.arange(600))})
    data = Dataset(X, y, name="d", allow="target_in_features")
    results = lab.evaluate({name: Reads(name) for name in ("new", "old")}, data, cv=5)

    assert "leads" not in str(results["new"].beats(results["old"]))
    assert results["new"].explain(results["old"])["difference"].eq(-1).all()


def test_leads_fit_no_more_folds_and_slices_read_them_all(tmp_path):
    with Lab(tmp_path / "early.db", stop_early=True) as lab:
        results = evaluate(lab, HARMED, cv=None)
        new, old = results["new"], results["old"]

        failed = old.beats(new)
        fitted = lab.query("SELECT DISTINCT algorithm, repeat, fold FROM folds")

        assert "leads" in failed.record.details
        assert f"evidence: {len(fitted)} of 200 folds (stopped early)" in str(failed)
        assert "200 of 200 folds" in str(new.by("region").beats(old, strict=False))
