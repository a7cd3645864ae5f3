import statistics
from dataclasses import replace

import numpy as np
import pytest

from pytest_mlexp.errors import UsageError
from pytest_mlexp.store import Store
from pytest_mlexp.store.tables import schema
from tests.store import samples
from tests.store.samples import record, rows

WRITES = [
    "delete from mlexp_score",
    "update mlexp_run set status = 'failed'",
    "insert into mlexp_key values (99, 'x') returning id",
    "drop view scores",
    "create table mine (a int)",
    "create temp table mine as select 1",
    "select 1 as a into mine",
    "select 1; delete from mlexp_score",
    "commit; delete from mlexp_score",
    "select 1; commit; begin read write; delete from mlexp_score; commit",
    "commit",
    "set transaction read write",
    "select set_config('transaction_read_only', 'off', true)",
    "with gone as (delete from mlexp_score returning *) select * from gone",
    "with one as (select 1) delete from mlexp_score",
    "explain analyze delete from mlexp_score",
    "select * from mlexp_run for update",
    "do $$ begin delete from mlexp_score; end $$",
    "pragma user_version = 7",
    "pragma journal_mode = wal",
    "attach '{folder}/other.db' as other",
    "vacuum into '{folder}/other.db'",
    "vacuum",
    "analyze",
    "",
]


def test_a_query_cannot_write(store, tmp_path):
    record(store, samples.one_of_each())
    before = [rows(store, f"select * from {table}") for table in schema.metadata.tables]

    for sql in WRITES:
        with pytest.raises(UsageError, match="one SELECT statement over the views runs, scores"):
            store.query(sql.format(folder=tmp_path))

    assert [rows(store, f"select * from {table}") for table in schema.metadata.tables] == before
    assert not (tmp_path / "other.db").exists()
    assert record(store, samples.one_of_each("second"), "second") == 2


def test_parameters_are_values_and_only_outside_quotes(store):
    record(store, samples.one_of_each())
    sql = """select ':run ? 100%' as "a:b", cast(:name as text), count(*) -- :gone
             from scores where run_id = :run and metric like 'acc%' and :run = 1;"""

    columns, found = store.query(sql, {"run": np.int64(1), "name": "'; --"})

    assert (columns[0], found) == ("a:b", [(":run ? 100%", "'; --", 2)])
    assert rows(store, "select value from scores where fold = ? and run_id = ?", [1, 1]) == [
        (0.75,)
    ]
    with pytest.raises(UsageError, match="run"):
        store.query("select :run", {})
    with pytest.raises(UsageError, match="mapping or a list"):
        store.query("select ?", "tree")
    with pytest.raises(UsageError, match="Cannot run the query"):
        store.query("select ?", [object()])


def test_answers_have_plain_types(store):
    record(store, samples.one_of_each())

    ((mean, factors),) = rows(store, "select avg(fold), factors from scores group by factors")

    assert (type(mean), factors) == (float, '{"label_noise": 0.2}')


def test_sqlite_can_unpack_json(path):
    with Store(path) as store:
        record(store, samples.one_of_each())
        assert rows(store, "select key from means, json_each(factors)") == [("label_noise",)]


def test_a_wrong_column_lists_the_right_ones(store):
    with pytest.raises(UsageError, match=r"(?s)score\b.*scores\(run_id, algorithm, dataset"):
        store.query("select score from scores")


def test_both_databases_have_the_same_aggregates(store):
    samples.record(store, [samples.use([0.25, 1, 0.5, float("nan"), 4])])
    sql = "select variance(value), stddev(value), median(value), sum(undefined) from scores"
    values = [0.25, 1, 0.5, 4]

    expected = (statistics.variance(values), statistics.stdev(values), 0.75, 1)
    assert samples.rows(store, sql) == [pytest.approx(expected)]
    assert samples.rows(store, sql + " where value = 4") == [(None, None, 4, 0)]
    assert samples.rows(store, sql + " where value = 5") == [(None,) * 4]


def test_means_have_their_parameters_and_their_design(store):
    other = replace(samples.design(1), kind="holdout", splits=(samples.split(7),))
    uses = [samples.use([0.5, 0.75]), samples.use([1], design=other)]
    samples.record(store, [samples.algorithm(max_depth=3, fill=float("nan")), *uses])

    found = samples.rows(
        store,
        "select cast(parameters ->> 'max_depth' as integer), kind, n_splits, n_repeats, n_test, "
        "mean from means join designs using (design_id) order by mean",
    )

    assert found == [(3, "kfold", 2, 1, 50, 0.625), (3, "holdout", 1, 1, 50, 1)]
