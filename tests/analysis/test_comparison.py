import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import r2_score
from sklearn.model_selection import LeaveOneOut, ShuffleSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import Dataset, Lab, Results, UsageError
from pytest_mlexp.records import DatasetRecord
from pytest_mlexp.results.stored import load_results
from pytest_mlexp.scores.versions import relabelled
from pytest_mlexp.store import Store
from tests.results.memory import Memory, design, scores, two_arms
from tests.store import samples


def planted(stop_early=False):
    """Two rivals whose gaps to "mine" pass finely through the threshold on both sides."""
    source = Memory(stop_early)
    for index, gap in enumerate(np.linspace(-0.03, 0.03, 25)):
        base = scores(0.7, index)
        source.add("mine", f"d{index}", base)
        source.add("rival", f"d{index}", base + scores(gap, 100 + index))
        source.add("twin", f"d{index}", base)
    return source.results


def marks_by_claims(results, against, **options):
    marks = {}
    for dataset in results.datasets:
        own = results.where(dataset=dataset)
        for name in set(own) - {against}:
            better = own[name].beats(own[against], **options).status == "holds"
            worse = own[against].beats(own[name], **options).status == "holds"
            marks[name, dataset] = "better" if better else "worse" if worse else "tie"
    return marks


def marks_of(table):
    return table.frame().set_index(["algorithm", "dataset"])["mark"].dropna().to_dict()


@pytest.mark.parametrize(("metric", "alpha"), [("accuracy", 0.05), ("error_rate", 0.2)])
def test_the_marks_are_beats_in_each_direction_at_half_the_level(metric, alpha):
    results = planted()

    marks = marks_of(results.compare(against="mine", metric=metric, alpha=alpha))

    assert set(marks.values()) == {"better", "tie", "worse"}
    assert marks == marks_by_claims(results, "mine", metric=metric, alpha=alpha / 2)
    assert marks != marks_by_claims(results, "mine", metric=metric, alpha=alpha)


def test_the_marks_rest_on_all_folds_where_claims_would_stop_early():
    assert planted(True).compare("mine").to_latex() == planted().compare("mine").to_latex()


def test_the_marks_follow_the_designs_own_test(lab):
    models = {"guess": DummyClassifier(), "bayes": GaussianNB()}
    results = lab.evaluate(models, Dataset.from_sklearn("iris"), cv=ShuffleSplit(1, test_size=0.3))

    table = results.compare(against="guess")

    assert marks_of(table) == {("bayes", "iris"): "better"}
    assert "McNemar" in repr(table)
    assert "±" not in repr(table)


def test_the_numbers_are_those_of_the_frame_and_the_ranking():
    results = planted()
    table = results.compare(against="mine", metric="error_rate")
    cells = table.frame().set_index(["algorithm", "dataset"]).sort_index()
    expected = results.frame("error_rate").groupby(["algorithm", "dataset"])["value"]

    assert cells["mean"].tolist() == pytest.approx(expected.mean().tolist())
    assert cells["deviation"].tolist() == pytest.approx(expected.std().tolist())
    lowest = cells.groupby("dataset")["mean"].transform("min")
    assert cells["best"].tolist() == np.isclose(cells["mean"], lowest).tolist()
    summary = table.summary()
    assert summary["mean_rank"].to_dict() == results.ranking("error_rate")["mean_rank"].to_dict()
    counts = cells.loc["rival", "mark"].value_counts()[["better", "tie", "worse"]]
    assert summary.loc["rival", ["wins", "ties", "losses"]].tolist() == counts.tolist()


def test_the_markdown_has_marks_sums_and_the_number_of_folds():
    source, short = Memory(), design(2, 10)
    source.add("a|b", "x_1", scores(0.9, 0)).add("*c*", "x_1", scores(0.7, 1))
    source.add("a|b", "y", scores(0.5, 2, 20), cv=short).add(
        "*c*", "y", scores(0.51, 3, 20), cv=short
    )

    lines = source.results.compare(against="a|b").to_markdown(digits=2).splitlines()

    assert lines[:6] == [
        r"| dataset | a\|b | \*c\* |",
        "| --- | ---: | ---: |",
        r"| x\_1 | **0.90** ± 0.03 | 0.70 ± 0.03 ● |",
        "| y | 0.50 ± 0.03 | **0.51** ± 0.03 |",
        "| wins/ties/losses |  | 0/1/1 |",
        "| mean rank | 1.50 | 1.50 |",
    ]
    assert "over 20 to 100 folds" in lines[-1]


def test_each_level_of_a_factor_has_a_row():
    source = Memory()
    for noise, gap in [(0, 0.1), (0.5, -0.1)]:
        source.add("a", "x", scores(0.7, 0), factors={"noise": noise})
        source.add("b", "x", scores(0.7 + gap, 1), factors={"noise": noise})

    table = source.results.compare(against="a")

    assert table.frame().dropna().set_index("noise")["mark"].to_dict() == {
        0: "better",
        0.5: "worse",
    }
    assert "x, noise=0.5" in repr(table)


def test_pooled_scores_are_not_given_a_spread_between_folds(lab):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 1))
    y = X[:, 0] + 0.1 * rng.normal(size=30)
    models = {"near": KNeighborsRegressor(2), "far": KNeighborsRegressor(28)}
    results = lab.evaluate(models, Dataset(X, y, name="line"), cv=LeaveOneOut(), metrics="r2")

    near = results.compare(against="far").frame().iloc[0]

    expected = r2_score(y, cross_val_predict(models["near"], X, y, cv=LeaveOneOut()))
    assert (near["mean"], near["pooled"], near["mark"]) == (pytest.approx(expected), True, "better")
    assert np.isnan(near["deviation"])
    stored = lab.results().compare(against="far")
    assert marks_of(stored) == {("near", "line"): "untested"}
    assert "Pooled in 2 of 2 cells" in repr(stored)


@pytest.mark.parametrize("cv", [LeaveOneOut(), ShuffleSplit(1, test_size=0.5)])
def test_stored_targets_give_the_same_table(tmp_path, cv):
    X = np.random.default_rng(0).normal(size=(30, 1))
    models = {"near": KNeighborsRegressor(2), "far": KNeighborsRegressor(15)}
    with Lab(tmp_path / "a.db", store_targets=True) as lab:
        results = lab.evaluate(models, Dataset(X, np.sin(X[:, 0]), name="x"), cv=cv, metrics="r2")

        stored = lab.results().compare(against="far")

        assert marks_of(stored) == marks_by_claims(results, "far", alpha=0.025)
        assert repr(stored) == repr(results.compare(against="far"))


def test_a_table_of_means_has_no_tests():
    means = pd.DataFrame({"a": [0.9, 0.8], "b": [0.1, 0.2]}, index=["x", "y"])

    table = Results.from_table(means).compare(against="a")

    assert set(marks_of(table).values()) == {"untested"}
    assert "wins" not in repr(table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"against": "other"}, "No results have algorithm=other"),
        ({"against": ["mine"]}, "an algorithm's name"),
        ({"against": "mine", "test": "wilcoxon"}, r"Use ranking\(\)"),
        ({"against": "mine", "test": "5x2cv_f"}, "five different repeats"),
        ({"alpha": 0.9}, "error rate"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        planted().compare(**options)


def test_scores_on_other_splits_are_not_marked():
    source = Memory().add("a", "x", scores(0.9, 0)).add("b", "x", scores(0.5, 1), cv=design(seed=1))

    with pytest.raises(UsageError, match="different splits"):
        source.results.compare(against="a")


def test_a_terminals_ipython_shows_the_means_and_the_evidence():
    class Printer(list):
        text = list.append

    (a, b), shown = two_arms(0.1), Printer()
    verdict = a.beats(b)

    a._repr_pretty_(shown, False)
    verdict._repr_pretty_(shown, False)

    assert "Mean accuracy over 100 folds" in shown[0]
    assert shown[0].split()[-2:] == ["d0", "0.8"]
    assert shown[1] == verdict.record.text


def test_a_tests_parameter_gets_rows_and_points_of_its_own(lab):
    iris = Dataset.from_sklearn("iris")
    series = [
        relabelled(one, factors={"k": k}, tags=("k",))
        for k in (1, 3)
        for one in lab.evaluate({"tree": DecisionTreeClassifier(max_depth=k)}, iris, cv=2).series
    ]
    results = Results(series)

    cells = results.compare().frame()

    assert cells["k"].tolist() == [1, 3]
    assert cells["mean"].tolist() == results.table()["tree"].tolist()
    legend = results.plot.tradeoff("error_rate").legends[0]
    assert [text.get_text() for text in legend.get_texts()] == ["tree, k=1", "tree, k=3"]


def test_stored_scores_that_stopped_early_are_compared_on_the_folds_they_share(tmp_path):
    # "long" is ahead on the four shared folds, and behind on all eight.
    scores = {"short": [0.5, 0.6, 0.5, 0.6], "long": [0.7, 0.81, 0.7, 0.8, 0, 0, 0, 0]}
    uses = [
        samples.use(
            values,
            experiment=samples.experiment(f"{name}{index}", name, f"d{index}"),
            design=samples.design(8),
            origin=f"d{index}",
        )
        for index in range(10)
        for name, values in scores.items()
    ]
    with Store(tmp_path / "a.db") as store:
        datasets = [
            DatasetRecord(key=f"d{n}-key", name=f"d{n}", task="", characteristics={"n_rows": n})
            for n in range(10)
        ]
        samples.record(store, [*datasets, *uses])
        results = load_results(store)

        table = results.compare(against="short")

        assert marks_of(table) == marks_by_claims(results, "short", alpha=0.025)
        assert table.summary().loc["long", "wins"] == 10
        assert set(table.frame().query("best")["algorithm"]) == {"long"}
        assert "Fitting stopped early" in repr(table)
        assert results.ranking().index[0] == "long"
        assert results["long"].rule(results["short"]).branches[0].wins == 10
        assert results.plot.scatter().legends[0].get_texts()[0].get_text() == "long better (10)"
