import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from pytest_mlexp.errors import StoreError
from pytest_mlexp.records import Rescore, Retirement
from pytest_mlexp.store import Store, writer
from pytest_mlexp.store.entries import Finish, Start, decode, encode
from tests.store import samples
from tests.store.faults import long_reader
from tests.store.samples import fold, record, rows

pytestmark = pytest.mark.timeout(120)

VICTIM = """
import sys
from pytest_mlexp.store import Store
from tests.store import samples

store = Store(sys.argv[1])
store.start_run(samples.run("victim"))
store.add(samples.one_of_each("victim"))
store.flush()
print("NumPy" if "numpy" in sys.modules or "alembic" in sys.modules else "light", flush=True)
sys.stdin.read()
"""


@contextmanager
def victim(location):
    """A process in the middle of a run, which is killed afterwards."""
    command = [sys.executable, "-c", VICTIM, str(location)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "light\n"
            yield
        finally:
            process.kill()


def statuses(location):
    with Store(location, create=False) as store:
        return [status for (status,) in rows(store, "select status from runs order by run_id")]


def eventually(condition):
    while not condition():
        threading.Event().wait(0.02)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(writer, "FINAL_WAIT", 0)


def test_a_dead_run_is_marked_and_a_live_one_is_not(store, location):
    store.start_run(samples.run())
    with victim(location):
        assert statuses(location) == ["running", "running"]

    eventually(lambda: statuses(location) == ["running", "killed"])
    assert len(store.folds(["e"])) == 2
    store.close()
    assert statuses(location) == ["interrupted", "killed"]


def test_records_are_committed_unasked(store, location):
    store.start_run(samples.run())
    store.add([fold()])

    with Store(location) as other:
        eventually(lambda: other.folds(["e"]))
        assert other.folds(["e"], predictions=True) == [fold()]


def test_add_waits_for_a_writer_that_has_fallen_behind(location, monkeypatch):
    monkeypatch.setattr(writer, "INTERVAL", 1000)
    with Store(location) as store, Store(location) as other:
        store.start_run(samples.run())
        monkeypatch.setattr(writer, "OVERDUE", 1000)
        store.add([fold(0)])
        assert other.folds(["e"]) == []

        monkeypatch.setattr(writer, "OVERDUE", -1)
        store.add([fold(1)])
        assert len(other.folds(["e"])) == 2


def test_eight_runs_start_together_on_a_new_database(location):
    barrier = threading.Barrier(8)

    def work(number):
        barrier.wait()
        with Store(location) as store:
            run_id = store.start_run(samples.run(f"run-{number}"))
            for step in range(5):
                store.add([fold(step, experiment=f"e{number}"), *samples.one_of_each()])
                store.flush()
            store.finish_run("passed")
            return run_id

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(work, range(8)))) == 8

    assert statuses(location) == ["passed"] * 8
    with Store(location) as store:
        assert len(store.folds([f"e{number}" for number in range(8)])) == 40
        assert rows(store, "select count(*) from scores") == [(16,)]
        assert rows(store, "select count(*) from claims") == [(40,)]


@pytest.mark.parametrize("new", [True, False], ids=["empty file", "database"])
def test_a_reader_that_outlasts_runs_costs_them_nothing(path, impatient, new):
    if not new:
        Store(path).close()
    with long_reader(path):
        for expected, key in enumerate(["first", "second"], 1):
            with Store(path) as store:
                assert store.start_run(samples.run(key)) == expected
                store.add(samples.one_of_each(key))
                store.flush()
                assert sorted(store.folds(["e"], predictions=True))[0] == fold(run=key)
                assert rows(store, "select run_id, count(*) from scores") == [(expected, 2)]
                store.finish_run("passed")
                assert store.claims(expected) == [samples.claim()]
                assert f"{path}-run-{expected}" in store.notes[-1]

    with Store(path, create=False) as store:
        assert store.notes == []
        assert rows(store, "select count(*) from scores") == [(4,)]
        assert store.claims(2) == [samples.claim()]
    assert statuses(path) == ["passed", "passed"]
    assert list(path.parent.iterdir()) == [path]


def test_spooled_records_go_in_when_the_reader_leaves(path):
    with Store(path) as store, Store(path) as other:
        store.start_run(samples.run())
        with long_reader(path):
            store.add([fold(0, 0.1)])
            store.flush()
            assert other.folds(["e"]) == []  # and it was not locked out
        store.add([fold(0, 0.2)])

        eventually(lambda: other.folds(["e"], predictions=True) == [fold(0, 0.2)])
        store.finish_run("passed")
        assert store.notes == []


def test_a_run_killed_under_a_reader_keeps_its_records_once(path, tmp_path):
    Store(path).close()
    with long_reader(path), victim(path):
        pass
    spool = Path(f"{path}-run-1")
    shutil.copy(spool, tmp_path / "copy")
    assert statuses(path) == ["killed"]

    shutil.copy(tmp_path / "copy", spool)  # as if killed between the commit and clearing the spool
    with Store(path) as store:
        assert len(store.folds(["e"])) == 2
        assert store.claims(1) == [samples.claim()]
    assert not spool.exists()


@pytest.mark.parametrize("damaged", [False, True], ids=["stray", "damaged"])
def test_a_spool_that_cannot_be_read_in_is_reported_and_kept(path, tmp_path, impatient, damaged):
    with Store(tmp_path / "other.db") as other:
        other.start_run(samples.run("other"))
        with long_reader(other.label):
            other.add([samples.claim()])
            other.finish_run("failed")
    with Store(path) as store:
        record(store, [])
    spool = (tmp_path / "other.db-run-1").rename(f"{path}-run-1")
    if damaged:
        spool.write_text("no database" * 100)

    with Store(path) as store:
        assert f"{spool} was not read in" in store.notes[0]
        assert (store.run(1).status, store.claims(1)) == ("passed", [])
        assert record(store, [], "second") == 2
    assert spool.exists()


def test_deleting_the_database_during_a_run_is_an_error(path):
    with Store(path) as store:
        store.start_run(samples.run())
        path.unlink()
        with pytest.raises(StoreError, match="moved or deleted"):
            store.finish_run("passed")


def test_a_write_error_reaches_every_later_call(store, location):
    store.start_run(samples.run())
    store.add([fold(scores={"accuracy": ["high"]})])

    for call in (store.flush, lambda: store.add([]), lambda: store.finish_run("passed")):
        with pytest.raises(StoreError, match="Cannot record"):
            call()
    eventually(lambda: statuses(location) == ["killed"])


def test_a_finalizer_may_end_the_run_in_the_middle_of_a_write(store, location):
    class Collected(float):
        def __float__(self):
            store.finish_run("finished")
            store.close()
            return 0.5

    store.start_run(samples.run())
    store.add([fold(0, Collected())])

    eventually(lambda: statuses(location) == ["finished"])
    with Store(location) as again:
        assert again.folds(["e"], predictions=True) == [fold(0, 0.5)]


def test_a_store_records_one_run_after_another(store):
    assert [record(store, [], key) for key in "abc"] == [1, 2, 3]


def test_every_entry_survives_the_spool():
    entries = [
        *samples.one_of_each(),
        fold(counts=None, predictions=None, fit_time=None),
        Rescore("e", "split", "", {"f1": float("inf")}),
        Retirement("e"),
        Start(samples.run(), "now"),
        Finish("passed", "later"),
    ]

    assert repr([decode(encode(entry)) for entry in entries]) == repr(entries)
