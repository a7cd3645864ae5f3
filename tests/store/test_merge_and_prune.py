import json
import shutil

import pytest

from pytest_mlexp.errors import UsageError
from pytest_mlexp.store import Store
from pytest_mlexp.store.merging import Merged, merge
from pytest_mlexp.store.pruning import prune
from pytest_mlexp.store.tables import schema
from pytest_mlexp.store.tables.views import VIEWS
from tests.store import samples
from tests.store.samples import experiment, fold, record, rows, use


@pytest.fixture
def shard(tmp_path):
    with Store(tmp_path / "shard.db") as store:
        yield store


def content(store):
    """Every view, without the ids that belong to one database."""
    found = {}
    for view in VIEWS:
        columns, table = store.query(f"select * from {view}")
        kept = [i for i, name in enumerate(columns) if name == "run_id" or name[-3:] != "_id"]
        cells = ([comparable(columns[i], row[i]) for i in kept] for row in table)
        found[view] = sorted(cells, key=repr)
    return found


def comparable(column, value):
    """PostgreSQL puts JSON's keys in an order of its own."""
    return sorted(json.loads(value).items()) if column == "parameters" and value else value


def test_merging_there_and_back_keeps_everything(store, shard, tmp_path):
    record(shard, samples.one_of_each())

    assert merge(store, shard) == Merged(runs=1, folds=2)
    assert merge(store, shard) == merge(store, store) == merge(shard, store) == Merged()
    with Store(tmp_path / "back.db") as back:
        merge(back, store)
        assert content(back) == content(store) == content(shard)
        assert back.folds(["e"], predictions=True) == shard.folds(["e"], predictions=True)


def test_shards_pool_their_scores_and_the_later_run_wins_a_conflict(store, shard):
    ours = [fold(0, scores={"a": 1, "b": 2}), fold(1, scores={"a": 1, "stale": 2})]
    record(store, ours)
    theirs = [fold(0, scores={"a": 1, "c": 3}, run="later"), fold(1, scores={"a": 9}, run="later")]
    record(shard, theirs, "later")

    assert merge(store, shard) == Merged(runs=1, conflicts=1)
    assert merge(shard, store) == Merged(runs=1)
    for each in (store, shard):
        scores = [fold.scores for fold in sorted(each.folds(["e"]))]
        assert scores == [{"a": 1, "b": 2, "c": 3}, {"a": 9}]


def test_a_run_is_merged_whole_once_it_is_over(store, shard, tmp_path):
    shard.start_run(samples.run())
    shard.add([fold(), samples.claim()])
    shard.flush()
    assert merge(store, shard) == Merged(folds=1, running=1)
    with Store(shutil.copy(shard.label, tmp_path / "copy.db")) as copy:
        assert merge(store, copy) == Merged(runs=1)

    shard.add([use()])
    shard.finish_run("passed")

    assert merge(store, shard) == Merged(runs=1)
    assert content(store) == content(shard)


def three_runs(store):
    gone = experiment("gone", algorithm="old", dataset="wine", factors={"n": 1})
    old = [samples.algorithm("old", n=1), samples.dataset("wine"), fold(experiment="gone")]
    record(store, [*old, use([1.0], experiment=gone), *samples.one_of_each()])
    record(store, [experiment("unused"), fold(experiment="unused", run="second")], "second")
    record(store, [use()], "third")


def test_pruning_keeps_what_the_newest_runs_used_or_fitted(store):
    three_runs(store)
    before = content(store)

    shown = prune(store, 2, remove=False)
    assert content(store) == before
    assert prune(store, 2, remove=True) == shown == ([1], 1, 1, 2, 3)

    assert store.run_ids() == [2, 3]
    assert len(store.folds(["e", "unused", "gone"])) == 3
    assert rows(
        store, "select name from algorithms union select name from datasets order by 1"
    ) == [
        ("iris",),
        ("tree",),
    ]
    sizes = {t: len(rows(store, f"select * from {t}")) for t in schema.metadata.tables}
    assert [sizes[f"mlexp_{t}"] for t in ("score", "used_score", "claim", "design")] == [3, 2, 0, 1]
    assert record(store, [], "fourth") == 4


def test_pruning_waits_for_live_runs(store, location):
    three_runs(store)
    with Store(location) as live:
        live.start_run(samples.run("live"))
        with pytest.raises(UsageError, match="Run 4 is still writing"):
            prune(store, 1, remove=True)

    assert store.run_ids() == [1, 2, 3, 4]
