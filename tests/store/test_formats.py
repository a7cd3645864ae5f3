import os
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from alembic.script import ScriptDirectory

from pytest_mlexp.hashing import digest
from pytest_mlexp.store import Store, formats
from pytest_mlexp.store.backends.location import connect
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


def test_a_new_database_equals_a_migrated_one(location):
    database = connect(location, create=True)
    found = []
    for build in (formats.create, formats.migrate):
        with database.engine.connect() as connection:  # rolled back at the end
            database.begin_write(connection, 1)
            build(connection)
            queries = DEFINITIONS[connection.dialect.name]
            found.append({tuple(row) for sql in queries for row in connection.exec_driver_sql(sql)})
            assert formats.stored_format(connection) == formats.FORMATS[-1]
    database.engine.dispose()

    assert len(found[0]) > 30
    assert found[0] == found[1]


def restore(path, format, *changes):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(";".join([(DUMPS / f"{format}.sql").read_text(), *changes]))


@pytest.mark.parametrize("format", formats.FORMATS)
def test_a_database_of_each_format_opens_whole(path, format):
    restore(path, format)
    records = samples.one_of_each()
    if format == "0001":  # which recorded only a key for what a metric computes
        unknown = replace(samples.ACCURACY, identity="")
        records[6] = replace(records[6], metric=unknown)

    with Store(path) as store:
        assert store.run().packages == samples.run().packages
        assert store.algorithms(["tree-key"]) == {"tree-key": records[0]}
        assert store.datasets(["iris-key"])["iris-key"].characteristics["n_rows"] == 100
        assert sorted(store.folds(["e"], predictions=True)) == records[4:6]
        assert store.uses(1) + store.failures(1) + store.claims(1) == records[6:]
        assert store.predecessor(samples.experiment("new", factors={"label_noise": 0.2}))
        assert samples.record(store, samples.one_of_each("second"), "second") == 2
        assert samples.rows(store, "select count(*), sum(value) from all_scores") == [(2, 1.25)]
        assert samples.rows(store, "select count(*), sum(value) from scores") == [(4, 2.5)]


def test_a_built_in_metric_of_format_1_is_known_by_its_key_and_not_its_label(path):
    key = digest("metric", "f1_macro", "1.6.0")
    restore(
        path,
        "0001",
        f"UPDATE mlexp_key SET key = '{key}' WHERE key = 'accuracy-key'",
        "INSERT INTO mlexp_package VALUES (1, 'scikit-learn', '1.6.0')",
    )

    with Store(path) as store:
        found = samples.rows(store, "select metric, metric_identity, pooled from means")

    assert found == [("accuracy", "f1_macro", 0)]


def test_a_read_only_file_of_an_older_format_is_read_and_left_as_it_is(path, monkeypatch):
    restore(path, "0001")
    before = path.read_bytes()
    monkeypatch.setattr("os.access", lambda _, mode: mode != os.W_OK)  # root may write to any file

    with Store(path, create=False) as store:
        assert samples.rows(store, "select sum(value) from scores") == [(1.25,)]

    assert path.read_bytes() == before
