import math
from dataclasses import replace

import numpy as np
import pytest

from pytest_mlexp.errors import StoreError, UsageError
from pytest_mlexp.records import Failure, MetricSpec, Rescore, Retirement
from pytest_mlexp.store import Store
from pytest_mlexp.store.tables.views import VIEWS
from tests.store import samples
from tests.store.samples import ACCURACY, experiment, fold, record, rows, use


def test_a_run_reads_back_as_it_was_written(store, location):
    records = samples.one_of_each()
    assert record(store, records) == 1

    with Store(location, create=False) as again:
        run = again.run()
        assert vars(samples.run()).items() <= vars(run).items()
        assert (run.run_id, run.status) == (1, "passed")
        assert run.started <= run.finished
        assert again.algorithms(["tree-key", "other"]) == {"tree-key": records[0]}
        assert again.datasets(["iris-key"])["iris-key"].characteristics["missing_share"] == 0.25
        assert sorted(again.folds(["e"], predictions=True)) == records[4:6]
        assert again.uses(1) + again.failures(1) + again.claims(1) == records[6:]
        assert [(past.run_id, past.status) for past in again.claim_history()] == [(1, "holds")]
        for view in VIEWS:
            assert rows(again, f"select * from {view}") or view == "kept", view


def test_views_join_by_their_ids(store):
    record(store, samples.one_of_each())

    assert rows(
        store,
        """select s.fold, s.value, s.factors ->> 'label_noise' is not null, x.number, p.number,
                  d.n_rows, a.estimator, f.fit_time, f.fn, f.fitted_in, t.test
           from scores s
           join factors x using (experiment_id)
           join parameters p on p.algorithm_id = s.algorithm_id and p.name = 'max_depth'
           join datasets d using (dataset_id)
           join algorithms a on a.algorithm_id = s.algorithm_id
           join folds f using (experiment_id, split_id)
           join tests t using (series_id)
           where s.fold = 1""",
    ) == [(1, 0.75, True, 0.2, 3, 100, "a.Tree", 0.25, 4, 1, "test_models.py::test_a")]
    ids = rows(store, "select split_id, experiment_id, algorithm_id, series_id from scores")
    assert all(int(float(number)) == number for row in ids for number in row)


def test_records_may_come_in_any_order_and_again(store):
    record(store, samples.one_of_each()[::-1])
    renamed = replace(samples.algorithm(), name="renamed")
    record(store, [renamed, *samples.one_of_each("second")], "second")

    assert rows(store, "select name from algorithms") == [("tree",)]
    assert rows(store, "select count(*), sum(value) from all_scores") == [(2, 1.25)]
    assert rows(store, "select distinct fitted_in from folds") == [(2,)]
    assert rows(store, "select run_id from failures order by 1") == [(1,), (2,)]


@pytest.mark.parametrize("flush", [False, True], ids=["waiting", "written"])
def test_folds_show_every_change_at_once(store, flush):
    old = {ACCURACY.key: 0.5, "f1": 0.1}
    record(store, [fold(0, scores=old), fold(1), fold(0, inputs="{}"), fold(0, experiment="gone")])
    store.start_run(samples.run("second"))
    store.add(
        [
            fold(0, 0.9, run="second"),
            Rescore("e", "split-1", "", {"auc": 0.2}),
            Rescore("gone", "split-0", "", {"auc": 0.2}),
            fold(1, experiment="gone", run="second"),
            Retirement("gone"),
            Rescore("gone", "split-0", "", {"late": 0.3}),
        ]
    )
    if flush:
        store.flush()

    assert sorted(store.folds(["e", "gone", "unknown"], predictions=True)) == [
        fold(0, run="second", scores={ACCURACY.key: 0.9, "f1": 0.1}),
        fold(0, inputs="{}"),
        fold(1, scores={ACCURACY.key: 0.5, "auc": 0.2}),
        fold(1, experiment="gone", run="second"),
    ]
    assert [each.predictions for each in store.folds(["gone"])] == [None]
    assert store.predictions("e", ["split-0", "unknown"]) == {
        ("split-0", inputs): fold().predictions for inputs in ("", "{}")
    }

    store.add([fold(0, 0.7, experiment="gone", run="second")])
    store.flush()
    assert sorted(store.folds(["gone"]))[0].scores == {ACCURACY.key: 0.7}


def test_more_folds_than_a_statement_or_a_transaction_holds(store):
    folds = [fold(n % 600, n, experiment=f"e{n // 600}", predictions=None) for n in range(5400)]
    record(store, folds)
    keys = [f"e{n}" for n in range(700)]

    assert sorted(store.folds(keys)) == sorted(folds)
    assert len(store.predictions("e8", [f"split-{n}" for n in range(550)])) == 550


def test_a_score_appears_once_a_run(store):
    short, long = samples.design(2), samples.design(4)
    store.start_run(samples.run())
    store.add([use([0.1, 0.2], design=long), use([0.1, 0.2], design=short, test="other")])
    store.flush()
    store.add([use([0.1, 0.2, 0.3, 0.4], design=long), use([0.1], design=long)])

    assert rows(store, "select repeat, fold, value from scores order by 1, 2") == [
        (0, 0, 0.1),
        (0, 1, 0.2),
        (1, 0, 0.3),
        (1, 1, 0.4),
    ]
    assert rows(store, "select folds, mean from means") == [(4, pytest.approx(0.25))]
    assert [each.values for each in store.uses(1)] == [(0.1, 0.2, 0.3, 0.4), (0.1, 0.2)]


def test_a_run_keeps_its_own_names_and_values(store):
    record(store, [fold(), use([0.5])])
    renamed = experiment(algorithm="renamed", algorithm_key="tree-key")
    later = [Retirement("e"), use([0.25], experiment=renamed), use([0.75], experiment=renamed)]
    record(store, later, "second")

    assert rows(store, "select run_id, algorithm, value from scores order by 1, 3") == [
        (1, "tree", 0.5),
        (2, "renamed", 0.25),
        (2, "renamed", 0.75),
    ]


def test_training_scores_have_their_own_name(store):
    train = MetricSpec(key="train-key", name="accuracy", part="train")
    scores = {ACCURACY.key: 0.5, train.key: 1.0}
    record(store, [fold(scores=scores), use([0.5]), use([1.0], metric=train)])

    for view in ("scores", "all_scores"):
        found = rows(store, f"select metric, value from {view} order by 1")
        assert found == [("accuracy", 0.5), ("train_accuracy", 1.0)]
    assert store.uses(1)[1].metric == train


def test_undefined_and_infinite_scores_survive(store):
    values = [math.nan, math.inf, -math.inf, np.int64(3)]
    record(store, [*(fold(n, value) for n, value in enumerate(values)), use(values)])

    np.testing.assert_equal([f.scores[ACCURACY.key] for f in sorted(store.folds(["e"]))], values)
    np.testing.assert_equal(store.uses(1)[0].values, values)
    expected = [(None, 1), (math.inf, 0), (-math.inf, 0), (3, 0)]
    for view in ("scores", "all_scores"):
        assert rows(store, f"select value, undefined from {view} order by repeat, fold") == expected
    assert rows(store, "select mean, undefined from means") == [(None, 1)]

    store.query("select max(value), sum(undefined) from scores")
    assert store.notes == []
    store.query("select max(value) from scores")
    assert "scores of accuracy are undefined" in store.notes[0]


def test_levels_keep_their_types(store):
    levels = {"n": 10, "C": math.inf, "on": True, "kind": "10", "depth": None}
    record(store, [experiment(), use(experiment=experiment(factors=levels))])

    assert store.uses(1)[0].experiment.factors == levels
    assert set(rows(store, "select name, number, text from factors")) == {
        ("n", 10, "10"),
        ("C", math.inf, "inf"),
        ("on", 1, "True"),
        ("kind", None, "10"),
        ("depth", None, None),
    }
    assert rows(store, "select distinct factors ->> 'kind' from scores") == [("10",)]


def test_any_text_can_be_recorded(store):
    name = "x'); drop table mlexp_run; -- %s ? :a {} é"
    odd = Failure("e", samples.split(0), "error", "nul \0 and half \udc80")
    record(store, [use(experiment=experiment(algorithm=name, factors={name: "\0"})), odd])

    assert rows(store, "select distinct algorithm from scores") == [(name,)]
    assert rows(store, "select message from failures") == [(r"nul \x00 and half \udc80",)]


def test_the_predecessor_is_the_most_similar_other_experiment_of_those_names(store):
    older, old = experiment("older"), experiment("old", ingredients={"data": "2"})
    record(store, [use(experiment=older)])
    record(store, [use(experiment=old), use(experiment=experiment("x", factors={"n": 1}))], "b")
    store.start_run(samples.run("c"))
    store.add([use(experiment=experiment("this run"))])
    store.flush()

    assert store.predecessor(experiment("new")) == older
    assert (
        store.predecessor(experiment("new", ingredients={"data": "3"})) == old
    )  # the newer of two
    assert store.predecessor(old) == older
    assert store.predecessor(experiment("new", dataset="wine")) is None


def test_misuse_is_refused(store):
    with pytest.raises(UsageError, match="no runs yet"):
        store.run()
    with pytest.raises(StoreError, match="No run"):
        store.add([fold()])
    with pytest.raises(UsageError, match="seed"):
        store.start_run(samples.run(seed=2**64))
    record(store, [])
    with pytest.raises(UsageError, match="no run 7"):
        store.run(7)
