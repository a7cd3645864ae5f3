import os
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from alembic.script import ScriptDirectory

from pytest_mlexp.hashing import digest
from pytest_mlexp.store import Store, formats
from pytest_mlexp.store.backends.location import connect, is_url
from tests.store import samples

DUMPS = Path(__file__).with_name("formats")

DEFINITIONS = {
    "sqlite": [
        "select name, sql from sqlite_master where type <> 'table' and tbl_name <> 'mlexp_version'",
        """select t.name, t.sql like '%WITHOUT ROWID%', c.*
           from sqlite_master t, pragma_table_info(t.name) c where t.name <> 'mlexp_version'""",
    ],
    "postgresql": [
        """select table_name, ordinal_position, column_name, data_type, is_nullable, column_default
           from information_schema.columns where table_schema = 'public'""",
        """select indexdef from pg_indexes
           where schemaname = 'public' and tablename <> 'mlexp_version'""",
    ],
}


def test_the_listed_formats_are_the_migrations():
    revisions = ScriptDirectory(str(formats.MIGRATIONS)).walk_revisions()

    assert [script.revision for script in revisions][::-1] == list(formats.FORMATS)


def restore(location, name, *changes):
    """Make a database from a dump that the version of its time wrote."""
    if is_url(location):
        import psycopg

        with psycopg.connect(location) as connection:
            connection.execute(";".join([(DUMPS / f"{name}-postgres.sql").read_text(), *changes]))
    else:
        with closing(sqlite3.connect(location)) as connection:
            connection.executescript(";".join([(DUMPS / f"{name}.sql").read_text(), *changes]))


def definitions_after(build, location):
    database = connect(location, create=True)
    with closing(database), database.engine.connect() as connection:  # rolled back at the end
        database.begin_write(connection, 1)
        build(connection)
        assert formats.stored_format(connection) == formats.FORMATS[-1]
        queries = DEFINITIONS[connection.dialect.name]
        return {tuple(row) for sql in queries for row in connection.exec_driver_sql(sql)}


def test_a_new_database_equals_a_migrated_one(location):
    new = definitions_after(formats.create, location)
    restore(location, "0001")

    assert len(new) > 30
    assert definitions_after(formats.migrate, location) == new


@pytest.mark.parametrize("format", formats.FORMATS)
def test_a_database_of_each_format_opens_whole(location, format):
    restore(location, format)
    records = samples.one_of_each()
    if format == "0001":  # which recorded only a key for what a metric computes
        unknown = replace(samples.ACCURACY, identity="")
        records[6] = replace(records[6], metric=unknown)

    with Store(location) as store:
        assert store.run().packages == samples.run().packages
        assert store.algorithms(["tree-key"]) == {"tree-key": records[0]}
        assert store.datasets(["iris-key"])["iris-key"].characteristics["n_rows"] == 100
        assert sorted(store.folds(["e"], predictions=True)) == records[4:6]
        assert store.uses(1) + store.failures(1) + store.claims(1) == records[6:]
        described = "select kind, n_splits, parameters ->> 'criterion' from means join designs"
        assert samples.rows(store, f"{described} using (design_id)") == [("kfold", 2, "gini")]
        assert store.predecessor(samples.experiment("new", factors={"label_noise": 0.2}))
        assert samples.record(store, samples.one_of_each("second"), "second") == 2
        assert samples.rows(store, "select count(*), sum(value) from all_scores") == [(2, 1.25)]
        assert samples.rows(store, "select count(*), sum(value) from scores") == [(4, 2.5)]


def test_a_built_in_metric_of_format_1_is_known_by_its_key_and_not_its_label(location):
    key = digest("metric", "f1_macro", "1.6.0")
    restore(
        location,
        "0001",
        f"UPDATE mlexp_key SET key = '{key}' WHERE key = 'accuracy-key'",
        "INSERT INTO mlexp_package VALUES (1, 'scikit-learn', '1.6.0')",
    )

    with Store(location) as store:
        found = samples.rows(store, "select metric, metric_identity, pooled from means")

    assert found == [("accuracy", "f1_macro", 0)]


def test_a_read_only_file_of_an_older_format_is_read_and_left_as_it_is(path, monkeypatch):
    restore(path, "0001")
    before = path.read_bytes()
    monkeypatch.setattr("os.access", lambda _, mode: mode != os.W_OK)  # root may write to any file

    with Store(path, create=False) as store:
        assert samples.rows(store, "select sum(value) from scores") == [(1.25,)]

    assert path.read_bytes() == before


def test_a_spool_of_format_1_is_taken_in(path):
    """Version 0.1.0 left this spool, with every kind of entry, when a reader outlasted run 2."""
    spool = Path(f"{path}-run-2")
    restore(path, "0001")
    restore(spool, "0001-spool")
    *_, first, second, use, failure, claim = samples.one_of_each("second")
    first.scores["other-key"] = 0.125

    with Store(path) as store:
        assert store.notes == []
        assert (store.run(2).status, store.run(2).arguments) == ("passed", ("test_models.py",))
        assert sorted(store.folds(["e"], predictions=True)) == [first, second]
        assert store.uses(2) == [replace(use, metric=replace(use.metric, identity=""))]
        assert store.failures(2) + store.claims(2) == [failure, claim]

    assert not spool.exists()
