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
