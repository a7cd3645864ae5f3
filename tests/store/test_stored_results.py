import pytest

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import MetricSpec
from pytest_mlexp.results.stored import load_results, stored_results
from pytest_mlexp.store import Store
from tests.store import samples
from tests.store.samples import experiment, record, use

R2 = MetricSpec(key="r2", name="r2")
KNN = experiment("k", algorithm="knn")


@pytest.fixture
def store(path):
    with Store(path) as store:
        yield store


def test_results_come_from_the_newest_run_with_scores(store):
    record(store, [use([0, 0])])
    train = MetricSpec(key="train", name="accuracy", identity="accuracy", part="train")
    trained = use([1, 1], metric=train, experiment=experiment(factors={"label_noise": 0.2}))
    record(store, [*samples.one_of_each(), trained], "b")
    record(store, [], "c")

    results = load_results(store).where(max_depth=3, n_rows=(50, None), label_noise=0.2)

    assert list(results.frame().value) == [0.5, 0.75]
    assert results.mean("error_rate") == 0.375
    assert results.mean("fit_time") == 0.25
    assert results.train.mean() == 1
    assert load_results(store, 1).mean() == 0


def test_identical_evaluations_appear_once(store):
    record(
        store,
        [
            use(test="test_a", evaluation="1"),
            use(test="test_b", evaluation="2"),
            use(test="test_c", evaluation="3", call="sweep"),
            use(test="test_c", evaluation="3", call="sweep", experiment=KNN),
        ],
    )

    found = [(test, call, results.algorithms) for test, call, results in stored_results(store)]

    assert found == [("test_a", "evaluate", ["tree"]), ("test_c", "sweep", ["tree", "knn"])]
    assert len(load_results(store).series) == 2
    assert load_results(store, test="_b").algorithms == ["tree"]
    assert stored_results(store, test="other") == []


def test_tests_keep_their_own_default_metrics(store):
    record(store, [use(), use([0.25, 0.25], experiment=KNN, metric=R2, test="other")])

    results = load_results(store)

    assert (results["tree"].mean(), results["knn"].mean()) == (0.625, 0.25)


def test_a_run_that_stopped_early_keeps_its_arms_paired(store):
    design = samples.design(6)
    record(store, [use([1, 1, 1, 1], design=design), use([0, 0.5], design=design, experiment=KNN)])

    results = load_results(store)

    assert list((results["tree"] - results["knn"]).frame().value) == [1, 0.5]
    assert list(results["tree"].frame().value) == [1, 1, 1, 1]
    assert results.table().columns.name == "algorithm (2 to 4 folds)"
    assert "stopped when a claim was settled" in str(results["tree"].beats(results["knn"]))


def test_failed_points_are_not_dropped(store):
    failed = use([], design=samples.design(), experiment=KNN, error="ValueError: k")
    record(store, [use(), failed])

    results = load_results(store)

    assert list(results.failed.error) == ["ValueError: k"]
    assert results.without_failed().mean() == 0.625


def test_what_the_database_lacks_is_a_clear_error(store):
    with pytest.raises(UsageError, match="No run"):
        load_results(store)
    record(store, [use([0, 1], test="test_a"), use([1, 1], test="test_b")])
    results = load_results(store, test="test_a")

    for ask, message in [
        (load_results(store).mean, "tree v1, tree v2"),
        (results.predictions, "does not hold the datasets"),
        (lambda: results.mean("f1"), "did not use the metric 'f1'"),
        (lambda: results.mean("fit_time"), "0 of 2 folds"),
        (lambda: results.at_most(1, metric="fit_time"), "times measured now"),
        (results.train.mean, "no train scores"),
    ]:
        with pytest.raises(UsageError, match=message):
            ask()
