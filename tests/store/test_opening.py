import socket
import sqlite3
import sys
import traceback
from pathlib import Path

import pytest
from sqlalchemy import make_url

from pytest_mlexp.errors import StoreError
from pytest_mlexp.store import Store
from pytest_mlexp.store.backends import sqlite
from tests.store import samples
from tests.store.faults import SPOILERS, sound
from tests.store.samples import fold


@pytest.mark.parametrize("large", [False, True], ids=["small", "large"])
@pytest.mark.parametrize("spoil", SPOILERS)
def test_an_unusable_file_is_refused_untouched(path, spoil, large, monkeypatch):
    spoil(path)
    before = path.read_bytes()
    if large:
        monkeypatch.setattr(sqlite, "FULL_CHECK_BYTES", 0)

    with pytest.raises(StoreError, match=SPOILERS[spoil]):
        Store(path)

    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_disk_that_fills_during_a_run_keeps_what_was_written(path):
    sound(path)
    with Store(path) as store:
        store.start_run(samples.run("second"))
        with store.reading() as connection:  # the pool's only one
            connection.exec_driver_sql("PRAGMA max_page_count = 1")
        store.add([fold(7, predictions=bytes(100_000))])
        with pytest.raises(StoreError, match="disk is full"):
            store.finish_run("passed")

    with Store(path) as store:
        assert len(store.folds(["e"])) == 2
        assert store.run(2).status == "killed"


def test_only_the_default_folder_gets_a_gitignore(tmp_path):
    for name in (".mlexp/results.db", "mine/results.db", "results.db"):
        Store(tmp_path / name).close()

    assert list(tmp_path.rglob(".gitignore")) == [tmp_path / ".mlexp" / ".gitignore"]
    assert (tmp_path / ".mlexp" / ".gitignore").read_text() == "*\n"


def test_a_path_may_hold_any_character(tmp_path):
    path = tmp_path / ("a b#%41[é].db" if sys.platform == "win32" else "a b?mode=ro#%41[é].db")
    sound(path)

    assert list(tmp_path.iterdir()) == [path]
    with Store(f"sqlite:///{tmp_path}/url.db") as store:
        assert store.label == str(tmp_path / "url.db")


def test_an_old_sqlite_takes_any_number_of_rows(path, monkeypatch):
    def connect_to_old(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)  # as before version 3.32
        return connection

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", connect_to_old)
    keys = [f"e{number}" for number in range(1200)]
    folds = [fold(experiment=key) for key in keys]

    with Store(path) as store:
        samples.record(store, [*folds, samples.use([0.5] * 1200)])

        assert sorted(store.folds(keys, predictions=True)) == sorted(folds)
        assert samples.rows(store, "select count(*) from scores") == [(1200,)]


def test_reading_creates_nothing(location, tmp_path):
    for _ in range(2):
        with pytest.raises(StoreError, match="no results database"):
            Store(location, create=False)
    assert list(tmp_path.iterdir()) == []


def test_a_folder_is_no_database(tmp_path):
    with pytest.raises(StoreError, match="is a folder"):
        Store(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="Cannot create the folder"):
        Store(tmp_path / "file" / "results.db")


@pytest.fixture
def closed_port():
    """A loopback port that is ours, and on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://me:SECRET@127.0.0.1:{}/lab", "Cannot use postgresql://me@127.0.0.1"),
        ("postgres://me@127.0.0.1:{}/lab?password=SECRET", "Cannot use postgresql://me@127.0.0.1"),
        ("postgresql://me:a@SECRET@127.0.0.1:{}/lab", "%40"),
        ("postgresql://127.0.0.1:{}/lab?password=a@SECRET", "%40"),
        ("postgresql://me:SECRET/lab", "Cannot read the database URL"),
        ("mysql://me:SECRET@127.0.0.1:{}/lab", "Cannot use a mysql://"),
    ],
)
def test_a_bad_url_shows_no_password(url, message, closed_port):
    with pytest.raises(StoreError, match=message) as caught:
        Store(url.format(closed_port))

    assert "SECRET" not in "".join(traceback.format_exception(caught.value))


def test_a_url_is_never_taken_for_a_path(closed_port):
    with pytest.raises(StoreError, match="Cannot read the database URL"):
        Store(Path(f"postgresql://me:SECRET@127.0.0.1:{closed_port}/lab"))


def test_a_missing_driver_is_named(monkeypatch, closed_port):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "pytest_mlexp.store.backends.postgres", raising=False)

    with pytest.raises(StoreError, match="`postgres` extra"):
        Store(f"postgresql://me@127.0.0.1:{closed_port}/lab")


def test_postgres_shares_a_database_but_not_its_names(postgres):
    import psycopg

    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("create table runs (distance int)")
        with pytest.raises(StoreError, match="not an mlexp database: it holds runs"):
            Store(postgres)

        connection.execute("alter table runs rename to jogs")
        url = make_url(postgres)
        url = url.set(password=url.password or "SECRET")
        with Store(url.render_as_string(hide_password=False)) as store:
            assert f":{url.password}@" not in store.label

        connection.execute("update mlexp_version set version_num = '9999'")
        with pytest.raises(StoreError, match="newer version"):
            Store(postgres)
