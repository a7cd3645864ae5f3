"""Ways to spoil a SQLite file, or to get in its way."""

import sqlite3
from contextlib import closing, contextmanager

from pytest_mlexp.store import Store
from tests.store import samples
from tests.store.samples import record


@contextmanager
def long_reader(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("begin")
        connection.execute("select count(*) from sqlite_master").fetchall()
        yield


def sound(path):
    with Store(path) as store:
        record(store, samples.one_of_each())


def change(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(sql)


def foreign(path):
    change(path, "create table runs (distance); insert into runs values (42)")


def newer(path):
    sound(path)
    change(path, "update mlexp_version set version_num = '9999'")


def garbage(path):
    path.write_text("algorithm,score\n" * 100)


def truncated(path):
    sound(path)
    path.write_bytes(path.read_bytes()[:50_000])


def overwritten(path):
    sound(path)
    content = path.read_bytes()
    page = int.from_bytes(content[16:18])  # the header gives the page size
    path.write_bytes(content[: 10 * page] + b"\xff" * 2 * page + content[12 * page :])


def gutted(path):
    sound(path)
    change(path, "drop table mlexp_score")


SPOILERS = {
    foreign: "not an mlexp database",
    newer: "newer version",
    garbage: "damaged",
    truncated: "damaged",
    overwritten: "damaged",
    gutted: "lacks mlexp_score",
}
