from contextlib import ExitStack

import pandas as pd
import pytest
from scipy.stats import randint
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import Dataset, Lab, Parameter, Results, Space, UsageError

IRIS, WINE = Dataset.from_sklearn("iris"), Dataset.from_sklearn("wine")


def tree(depth=None, **settings):
    return {"tree": DecisionTreeClassifier(max_depth=depth, **settings)}


@pytest.fixture
def runs(tmp_path):
    """Make each call in a run of its own. Return their results, and those of all stored runs."""

    def make(*calls, seeds=None):
        live = []
        for call, seed in zip(calls, seeds or [0] * len(calls), strict=True):
            lab = labs.enter_context(Lab(tmp_path / "runs.db", seed))
            live.append(call(lab))
            stored = lab.results(run="all")
        return live, stored

    with ExitStack() as labs:
        yield make


def scores(results):
    return [list(values) for values in results.values()]


def test_an_experiment_in_several_calls_counts_once(runs):
    both = {"nb": GaussianNB(), **tree(1)}
    live, stored = runs(
        lambda lab: lab.evaluate(both, IRIS, cv=3),
        lambda lab: lab.evaluate(both, [IRIS, WINE], cv=3),
    )

    for joined in (Results.concat(live), stored, Results.concat([stored, *live])):
        assert len(joined.frame()) == 2 * 2 * 3
        pd.testing.assert_frame_equal(joined.table(), live[1].table())


def test_versions_of_an_algorithm_are_told_apart_and_compared(runs):
    live, stored = runs(
        *(lambda lab, d=depth: lab.evaluate(tree(d), IRIS, cv=5) for depth in (1, 3, 1))
    )

    for joined in (Results.concat(live), stored):
        assert joined.algorithms == ["tree v1", "tree v2"]
        assert joined.where(max_depth=3).algorithms == ["tree v2"]
        verdict = joined["tree v2"].beats(joined["tree v1"])
        assert verdict.record.claim.startswith("tree v2 beats tree v1")
        assert verdict.estimate == pytest.approx(live[1].mean() - live[0].mean())
        assert verdict


def test_a_change_between_runs_is_seen_on_other_datasets_and_levels(runs):
    def curve(leaf, depths):
        factor = Parameter("max_depth", depths)
        return lambda lab: lab.evaluate(tree(min_samples_leaf=leaf), IRIS, cv=2, factors=factor)

    _, stored = runs(
        curve(1, [1]),
        curve(1, [2]),
        curve(9, [3, 4]),
        lambda lab: lab.evaluate(tree(min_samples_leaf=5), WINE, cv=2),
    )

    assert [one.label for one in stored.series] == [f"tree v{n}" for n in (1, 1, 2, 2, 3)]


def test_a_dataset_that_a_later_run_adds_makes_no_version(runs):
    def each(*pairs):
        return lambda lab: [lab.evaluate(tree(depth), data, cv=2) for depth, data in pairs]

    _, stored = runs(each((1, IRIS)), each((1, IRIS), (2, WINE)), each((2, WINE)))

    assert (stored.algorithms, stored.datasets) == (["tree"], ["iris", "wine"])


def test_one_run_may_build_an_algorithm_for_each_dataset(lab):
    calls = [lab.evaluate(tree(depth), data, cv=2) for depth, data in [(1, IRIS), (2, WINE)]]

    assert Results.concat(calls).algorithms == lab.results().algorithms == ["tree"]


@pytest.mark.parametrize(
    ("column", "seed", "cv", "rows"),
    [("root_seed", 1, 3, 150), ("splits_version", 0, 4, 150), ("data_version", 0, 3, 140)],
)
def test_what_cannot_be_paired_is_kept_apart_and_refused(runs, column, seed, cv, rows):
    table = IRIS.load(0)
    data = [Dataset(table.X[:n], table.y[:n], name="iris") for n in (150, rows)]
    live, stored = runs(
        lambda lab: lab.evaluate({"nb": GaussianNB(), **tree(1)}, data[0], cv=3),
        lambda lab: lab.evaluate(tree(1), data[1], cv=cv),
        seeds=[0, seed],
    )

    for joined in (Results.concat(live), stored):
        first, second = joined.frame()[column].unique().tolist()
        assert scores(joined.where(**{column: second})) == scores(live[1])
        assert len(joined.table()) == 2
        with pytest.raises(UsageError, match=f"mix 2 values of {column}"):
            joined["tree"].at_least(0.5)
        with pytest.raises(UsageError, match="Cannot compare"):
            joined["nb"].beats(joined["tree"].where(**{column: second}))
        assert joined["nb"].beats(joined["tree"].where(**{column: first}))


def sweep(samples, names=("tree", "nb"), deepest=6):
    spaces = {
        "tree": Space(DecisionTreeClassifier(), max_depth=randint(1, deepest)),
        "nb": GaussianNB(),
    }
    data = Space(make_classification, n_samples=60, n_features=5, flip_y=[0.0, 0.2, 0.4])
    return lambda lab: lab.sweep({n: spaces[n] for n in names}, data, samples=samples, cv=2)


def test_two_sweeps_give_the_analyses_of_one_sweep_of_their_points(runs, lab):
    whole = sweep(20)(lab)
    _, stored = runs(sweep(8), sweep(20))
    halves = Results.concat([whole.where(point=(0, 11)), stored.where(point=(9, None))])

    def analyses(results):
        rule = str(results["tree"].rule(results["nb"]))
        return results.importance(), results.effect("flip_y"), rule

    expected = analyses(whole)
    for joined in (stored, halves):
        importance, effect, rule = analyses(joined)
        pd.testing.assert_frame_equal(importance, expected[0])
        pd.testing.assert_frame_equal(effect, expected[1])
        assert rule == expected[2]


def test_points_under_another_seed_are_new_points(runs):
    live, stored = runs(sweep(3), sweep(3), seeds=[0, 1])

    for joined in (Results.concat(live), stored):
        assert joined.algorithms == ["tree", "nb"]
        assert joined.datasets == [f"make_classification#{n}" for n in range(6)]
        assert scores(joined.where(point=(3, None))) == scores(live[1])
        difference = (joined["tree"] - joined["nb"]).mean()
        assert difference == pytest.approx(sum((r["tree"] - r["nb"]).mean() for r in live) / 2)


def test_algorithms_that_were_swept_apart_are_paired_on_their_points(runs):
    live, stored = runs(sweep(3, ["tree"]), sweep(3, ["nb"]))

    assert scores(stored["tree"] - stored["nb"]) == scores(live[0] - live[1])


def test_a_wider_sweep_adds_only_the_points_that_differ(lab):
    calls = [sweep(8, ["tree"], deepest)(lab) for deepest in (3, 4)]
    distinct = {one.experiment.key for call in calls for one in call.series}

    assert 8 < len(distinct) < 16
    assert Results.concat(calls).frame().point.nunique() == len(distinct)


def test_runs_are_chosen_by_number(lab, tmp_path, runs):
    runs(*(lambda lab, d=depth: lab.evaluate(tree(d), IRIS, cv=2) for depth in (1, 2, 3)))

    with Lab(tmp_path / "runs.db") as reader:
        depths = [one.parameters["max_depth"] for one in reader.results(run=[3, 1, 3]).series]
        for bad, message in [
            ([1, 9], "has no run 9"),
            ("last", "not underst"),
            ([], "not underst"),
        ]:
            with pytest.raises(UsageError, match=message):
                reader.results(run=bad)
        with pytest.raises(UsageError, match="takes a list of Results"):
            Results.concat(reader.results())

    assert depths == [1, 3]
