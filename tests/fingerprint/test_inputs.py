import contextlib
import functools
import json
import os
import sqlite3
import threading
from pathlib import Path

import pytest

from pytest_mlexp.fingerprint import Watch, current_inputs, fingerprint, inputs_hold


def watched(function):
    with Watch(function) as inputs:
        function()
    return inputs.text()


def names(text):
    return set(json.loads(text or "{}")) - {"cwd:"}


@pytest.mark.parametrize(
    "read",
    [
        "Path(name).read_text()",
        "np.loadtxt(name)",
        "pd.read_csv(name)",
        "import pkgutil; pkgutil.get_data('model', name)",
        "os.close(os.open(name, os.O_RDONLY))",
        "t = threading.Thread(target=lambda: Path(name).read_text()); t.start(); t.join()",
    ],
)
def test_a_file_that_is_read_is_an_input(checkout, read):
    source = f"def fit():\n name = ''.join(['k', chr(46), 'txt'])\n {read}"
    text = watched(checkout(source, {"k.txt": "1"}).fit)

    assert "file:k.txt" in names(text)
    assert inputs_hold(text)
    Path("k.txt").write_text("2")
    assert not inputs_hold(text)
    assert current_inputs(text)["file:k.txt"] != json.loads(text)["file:k.txt"]
    checkout(source, {"k.txt": "1"})
    assert inputs_hold(text)


def test_a_file_that_compiled_code_reads_is_an_input_if_the_code_names_it(checkout):
    model = checkout("import pyarrow\ndef fit(): pyarrow.OSFile('k.txt').close()", {"k.txt": "1"})
    assert "file:k.txt" in names(watched(model.fit))


@pytest.mark.parametrize(
    "look",
    [
        "os.path.exists('data/new')",
        "Path('data/new').is_file()",
        "os.listdir('data')",
        "list(Path('data').glob('*'))",
        "try: open('data/new')\n except OSError: pass",
    ],
)
def test_a_file_that_appears_is_a_change(checkout, look):
    text = watched(checkout(f"def fit():\n {look}", {"data/old": ""}).fit)
    assert inputs_hold(text)
    Path("data/new").touch()
    assert not inputs_hold(text)


@pytest.mark.parametrize("name", ["exists", "isfile", "isdir"])
def test_a_lookup_is_seen_where_it_does_not_call_stat(checkout, monkeypatch, name):
    compiled = functools.partial(os.access, mode=os.F_OK)  # as on Windows, from Python 3.12
    model = checkout(f"def fit(): os.path.{name}('new')")
    monkeypatch.setattr(os.path, name, compiled)
    text = watched(model.fit)

    assert getattr(os.path, name) is compiled
    assert inputs_hold(text)
    Path("new").touch()
    assert not inputs_hold(text)


def test_rows_that_are_still_in_the_log_of_a_database_count(checkout):
    model = checkout("import sqlite3\ndef fit(): sqlite3.connect('k' + 'db').close()")
    with contextlib.closing(sqlite3.connect("kdb", isolation_level=None)) as writer:
        writer.executescript("pragma journal_mode = wal; create table t (k)")
        text = watched(model.fit)
        assert inputs_hold(text)
        writer.execute("insert into t values (1)")
        assert not inputs_hold(text)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("work", "reads"), [("Path('k').read_text()", True), ("1 + 1", False)])
def test_a_library_s_fork_matters_only_if_the_project_reads_in_it(checkout, work, reads):
    source = f"""
        from joblib import Parallel, delayed
        def work(): return {work}
        def fit(): Parallel(2, backend="multiprocessing")(delayed(work)() for _ in "ab")
        """
    text = watched(checkout(source, {"k": "1"}).fit)
    Path("k").write_text("2")
    assert inputs_hold(text) != reads


def test_a_spawned_process_is_unseen(checkout):
    source = """
        import multiprocessing
        def fit():
            child = multiprocessing.get_context("spawn").Process(target=int)
            child.start()
            child.join()
        """
    assert "unseen:starts a process" in names(watched(checkout(source).fit))


def test_a_relative_path_depends_on_the_working_directory(checkout, monkeypatch):
    text = watched(checkout("def fit(): Path('k').read_text()", {"k": "1", "sub/k": "2"}).fit)
    monkeypatch.chdir("sub")
    assert not inputs_hold(text)


@pytest.mark.parametrize("before", [None, "a private value"])
@pytest.mark.parametrize(
    "read",
    [
        "os.getenv('LEVEL')",
        "'LEVEL' in os.environ",
        "os.path.expandvars('$LEVEL')",
        "{**os.environ}",
    ],
)
def test_a_variable_that_is_read_is_an_input(checkout, monkeypatch, read, before):
    if before:
        monkeypatch.setenv("LEVEL", before)
    text = watched(checkout(f"def fit(): return {read}").fit)

    assert "private" not in text
    assert inputs_hold(text)
    monkeypatch.setenv("LEVEL", "another value")
    assert not inputs_hold(text)


def test_what_libraries_read_for_themselves_is_no_input(checkout):
    source = """
        import warnings
        def fit():
            import wave
            from sklearn.datasets import load_iris
            from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
            X, y = load_iris(return_X_y=True)
            RandomForestClassifier(2, n_jobs=2).fit(X, y)
            HistGradientBoostingClassifier(max_iter=2).fit(X, y)
            warnings.formatwarning('careful', UserWarning, __file__, 1)
        """
    assert watched(checkout(source).fit) == ""


def test_what_the_fit_writes_is_no_input(checkout):
    source = """
        import tempfile
        def fit():
            os.makedirs('logs', exist_ok=True)
            os.path.exists('count.txt')
            with open('count.txt', 'a') as file: file.write('.')
            with tempfile.TemporaryDirectory() as folder:
                np.save(f'{folder}/a.npy', [1])
                np.load(f'{folder}/a.npy')
            with tempfile.NamedTemporaryFile(delete=False) as file: pass
            Path(file.name).read_text()
            os.remove(file.name)
        """
    model = checkout(source)
    assert [watched(model.fit), watched(model.fit)] == ["", ""]


def test_a_file_that_is_read_and_then_overwritten_is_an_input(checkout):
    model = checkout("def fit(): Path('k').write_text(Path('k').read_text() + '1')", {"k": ""})
    assert not inputs_hold(watched(model.fit))


@pytest.mark.parametrize("write", ["tempfile.TemporaryFile(dir='data')", "open('data/k', 'a')"])
def test_writing_does_not_hide_what_was_there_before(checkout, write):
    source = f"import tempfile\ndef fit(): {write}.close(); Path('data', 'k').read_text()"
    assert "file:data/k" in names(watched(checkout(source, {"data/k": "1"}).fit))


def test_a_module_that_a_library_imports_for_the_project_is_an_input(checkout):
    source = "import pkgutil\ndef fit(): pkgutil.resolve_name('plug')"
    assert names(watched(checkout(source, {"plug.py": "K = 1"}).fit)) == {"file:plug.py"}


LOADERS = {
    "lru_cache": "@functools.lru_cache\ndef load(): return Path('k').read_text()",
    "cache": "@functools.cache\ndef load(): return Path('k').read_text()",
    "dict": "C = {}\ndef load():\n if not C: C[0] = Path('k').read_text()",
    "global": "C = None\ndef load():\n global C\n C = C or Path('k').read_text()",
}


@pytest.mark.parametrize("loader", LOADERS.values(), ids=LOADERS)
def test_a_cached_read_counts_for_all_that_share_the_cache(checkout, loader):
    model = checkout(f"{loader}\ndef a(): load()\ndef b(): load()\ndef c(): pass", {"k": "1"})
    seen = [names(watched(function)) for function in (model.a, model.a, model.b, model.c)]
    assert seen == [{"file:k"}, {"file:k"}, {"file:k"}, set()]


@pytest.mark.parametrize("loader", ["lru_cache", "cache"])
def test_a_cache_that_a_fit_fills_leaves_the_key_alone(checkout, loader):
    model = checkout(f"{LOADERS[loader]}\ndef fit(): load()", {"k": "1"})
    before = fingerprint(model.fit)
    watched(model.fit)
    assert fingerprint(model.fit) == before


def test_a_cached_read_is_recorded_as_it_was_read(checkout):
    model = checkout(f"{LOADERS['cache']}\ndef fit(): load()", {"k": "1"})
    watched(model.fit)
    Path("k").write_text("2")
    assert not inputs_hold(watched(model.fit))


def test_other_threads_and_the_caller_are_not_watched(checkout):
    model = checkout("def fit(): pass\ndef other(go): go.wait(); os.getenv('LEVEL')")
    go = threading.Event()
    thread = threading.Thread(target=model.other, args=[go])
    thread.start()
    with Watch(model.fit) as inputs:
        os.getenv("LEVEL")
        go.set()
        thread.join()
    assert inputs.text() == ""


def test_a_failing_fit_leaves_the_os_module_as_it_was(checkout):
    before = os.stat, type(os.environ)
    with pytest.raises(ZeroDivisionError):
        watched(checkout("def fit(): 1 / 0").fit)
    assert (os.stat, type(os.environ)) == before
