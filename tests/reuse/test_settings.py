"""Each way for a fit to reach a setting: after an edit, the next call must give the true scores.

A module's `scale(fold)` reads the setting, and the learner predicts what that returns. An edit
changes one fold of many, so that the spot check cannot be what finds it.
"""

import contextlib
import http.server
import os
import sqlite3
import textwrap
import threading
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from pytest_mlexp import Dataset, FoldError, Lab, reads
from pytest_mlexp.reuse.spot_check import Trust
from pytest_mlexp.store import Store
from pytest_mlexp.store.pruning import prune
from tests.fingerprint.conftest import checkout  # noqa: F401

FOLDS, EDITED = 4, 2
X = np.arange(2.0 * FOLDS)[:, None] // 2
DATA = Dataset(X, np.zeros(len(X)), name="folds", task="regression")
LEARNER = """
import subprocess
from pytest_mlexp import reads

def place(suffix): return os.path.join(os.path.dirname(__file__), "setting" + chr(46) + suffix)

class Learner(BaseEstimator):
    def fit(self, X, y): return self
    def predict(self, X): return np.full(len(X), float(scale(int(X[0, 0]))))
"""


def predicted(lab, module):
    results = lab.evaluate(
        module.Learner(), DATA, cv=KFold(FOLDS), metrics=["neg_mean_absolute_error"]
    )
    return (-results.frame()["value"]).tolist()


def account(lab):
    return lab._session.recorder


def save(values):
    """Write the values as text and to a database, and put them in the environment."""
    Path("setting.txt").write_text(" ".join(map(str, values)))
    os.environ["SETTING"] = " ".join(map(str, values))
    with contextlib.closing(sqlite3.connect("setting.db")) as connection:
        pd.DataFrame({"k": values}).to_sql("t", connection, if_exists="replace")


def save_parquet(values):
    pd.DataFrame({"k": values}).to_parquet("setting.parquet")


def save_hdf5(values):
    with pytest.importorskip("h5py").File("setting.h5", "w") as file:
        file["k"] = values


def save_tensors(values):
    pytest.importorskip("safetensors.numpy").save_file({"k": np.array(values)}, "setting.st")


def save_rows(values):
    Path("setting.svm").write_text("".join(f"{value} 1:1 2:1\n" for value in values))


WINDOWS = os.name == "nt"
CAT, VARIABLE = ("type", "%SETTING%") if WINDOWS else ("cat", "$SETTING")
C_LIBRARY = "ctypes.CDLL('ucrtbase')" if WINDOWS else "ctypes.CDLL(None)"

# The library that a way needs, how the values are saved, and an expression that reads them.
UNSEEN = {
    "pandas": ("pyarrow", save_parquet, "pd.read_parquet(place('parquet')).k"),
    "pyarrow": (
        "pyarrow.parquet",
        save_parquet,
        "pyarrow.parquet.read_table(place('parquet'))['k'].to_numpy()",
    ),
    "polars": ("polars", save_parquet, "polars.read_parquet(place('parquet'))['k']"),
    "duckdb": (
        "duckdb",
        save_parquet,
        "duckdb.read_parquet(place('parquet')).fetchnumpy()['k']",
    ),
    "h5py": ("h5py", save_hdf5, "h5py.File(place('h5'))['k'][:]"),
    "safetensors": (
        "safetensors.numpy",
        save_tensors,
        "safetensors.numpy.load_file(place('st'))['k']",
    ),
    "ctypes": (
        "ctypes",
        save,
        f"ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_char_p)(('getenv', {C_LIBRARY}))"
        "(b'SETTING').split()",
    ),
    "child process": (
        "os",
        save,
        f"subprocess.check_output([{CAT!r}, place('txt')], shell={WINDOWS}).split()",
    ),
    "shell": ("os", save, f"os.popen('echo {VARIABLE}').read().split()"),
    "process pool": (
        "concurrent.futures",
        save,
        "concurrent.futures.ProcessPoolExecutor(1).submit(np.loadtxt, place('txt')).result()",
    ),
}
SEEN = {
    "sqlite uri": (
        "sqlite3",
        save,
        "[k for k, in sqlite3.connect(f'file:{place(\"db\")}?mode=ro', uri=True)"
        ".execute('select k from t')]",
    ),
    "file in a thread pool": (
        "concurrent.futures",
        save,
        "concurrent.futures.ThreadPoolExecutor().submit(np.loadtxt, place('txt')).result()",
    ),
    "variable in a thread pool": (
        "concurrent.futures",
        save,
        "concurrent.futures.ThreadPoolExecutor().submit(os.getenv, 'SETTING').result().split()",
    ),
    "joblib's processes": (
        "joblib",
        save,
        "joblib.Parallel(2)(joblib.delayed(np.loadtxt)(place('txt')) for _ in 'ab')[0]",
    ),
    "xgboost's reader": (
        "xgboost",
        save_rows,
        "xgboost.DMatrix(place('svm') + '?format=libsvm').get_label()",
    ),
    "lightgbm's reader": (
        "lightgbm",
        save_rows,
        "lightgbm.Dataset(place('svm'), params={'verbose': -1}).construct().get_label()",
    ),
}


@pytest.fixture
def load(checkout, monkeypatch):  # noqa: F811
    monkeypatch.setenv("SETTING", "")
    return lambda source, files=None: checkout(LEARNER + textwrap.dedent(source), files)


@pytest.fixture
def runs(tmp_path):
    return partial(Lab, tmp_path / "results.db")


@pytest.fixture
def no_spot_check(monkeypatch):
    monkeypatch.setattr(Trust, "choose_check", lambda *arguments: [])


def follow_edits(runs, module, edit):
    """Edit one fold within a run and before the next. Return the account of an unchanged run."""
    values = [1] * FOLDS
    for edits in ((1, 2), (3,), (3,)):
        with runs() as lab:
            for values[EDITED] in edits:
                edit(values)
                assert predicted(lab, module) == values
    return account(lab)


@pytest.mark.filterwarnings("ignore:.*(Text file input|fork|unclosed)")
@pytest.mark.parametrize("way", [*UNSEEN, *SEEN])
def test_what_a_fit_reads(load, runs, no_spot_check, way):
    library, write, expression = (UNSEEN | SEEN)[way]
    pytest.importorskip(library)
    module = load(f"import {library}\ndef scale(fold): return ({expression})[fold]")
    last = []

    def edit(values):
        if values != last:  # saving a database anew changes its bytes
            last[:] = values
            write(values)

    unchanged = follow_edits(runs, module, edit)

    assert unchanged.fitted == (FOLDS if way in UNSEEN else 0)
    assert all("Learner is never reused, as it" in reason for reason in unchanged.reasons)
    assert sum(unchanged.reasons.values()) == unchanged.fitted


CODE = {
    "formula": """
        import patsy
        FORMULA = "0 + weight(x)"
        def weight(x): return np.array(VALUES)[x]
        def scale(fold): return patsy.dmatrix(FORMULA, {"x": np.array([fold])})[0, 0]
        """,
    "accessor": """
        @pd.api.extensions.register_series_accessor("weights")
        class Weights:
            def __init__(self, series): self.series = series
            def first(self): return VALUES[self.series[0]]
        def scale(fold): return pd.Series([fold]).weights.first()
        """,
    "annotation": """
        class Weights:
            def at(self, fold): return VALUES[fold]
        @dataclasses.dataclass
        class Config:
            weights: Weights
        def scale(fold): return dataclasses.fields(Config)[0].type().at(fold)
        """,
    "quoted annotation": """
        class Weights:
            def at(self, fold): return VALUES[fold]
        def build(weights: "list[Weights]"): ...
        def scale(fold): return typing.get_type_hints(build)["weights"].__args__[0]().at(fold)
        """,
    "pydoc.locate": """
        from pydoc import locate as find
        class Weights:
            def at(self, fold): return VALUES[fold]
        def scale(fold): return find("model.Weights")().at(fold)
        """,
}


@pytest.mark.parametrize("way", CODE)
def test_code_that_a_fit_does_not_name(load, runs, no_spot_check, request, way):
    if way == "formula":
        pytest.importorskip("patsy")
    module = load(CODE[way])
    if way == "accessor":
        request.addfinalizer(partial(delattr, pd.Series, "weights"))
        request.addfinalizer(partial(pd.Series._accessors.remove, "weights"))

    unchanged = follow_edits(runs, module, partial(setattr, module, "VALUES"))

    assert unchanged.fitted == (FOLDS if way == "pydoc.locate" else 0)


@contextlib.contextmanager
def doubles(torch):
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


# The library, an expression, its value by default and under the setting, and the setting.
SETTINGS = {
    "pandas option": (
        "pandas",
        "pd.get_option('io.parquet.engine') != 'auto'",
        (0, 1),
        lambda pandas: pandas.option_context("io.parquet.engine", "pyarrow"),
    ),
    "pandas display option": (
        "pandas",
        "pd.options.display.precision",
        (6, 2),
        lambda pandas: pandas.option_context("display.precision", 2),
    ),
    "default dtype": ("torch", "torch.ones(1).element_size()", (4, 8), doubles),
    "autocast": (
        "torch",
        "(torch.ones(1, 1) @ torch.ones(1, 1)).element_size()",
        (4, 2),
        lambda torch: torch.autocast("cpu"),
    ),
}


@pytest.mark.parametrize("fresh", [False, True])
@pytest.mark.parametrize("way", SETTINGS)
def test_a_global_setting_of_a_library(load, runs, no_spot_check, way, fresh):
    name, expression, (default, changed), setting = SETTINGS[way]
    library = pytest.importorskip(name)
    module = load(f"import {name}\ndef scale(fold): return {expression}")
    with runs() as lab:
        assert predicted(lab, module) == [default] * FOLDS
    for _ in range(2):
        with runs(fresh=fresh) as lab:
            with setting(library):
                assert predicted(lab, module) == [changed] * FOLDS
            assert predicted(lab, module) == [default] * FOLDS
    assert account(lab).fitted == (2 * FOLDS if fresh else 0)


@pytest.mark.filterwarnings("ignore:.*did not reproduce between two calls")
@pytest.mark.parametrize("fresh", [False, True])
def test_the_spot_check_keeps_two_calls_of_one_run_apart(load, runs, fresh):
    import decimal

    module = load("import decimal\ndef scale(fold): return decimal.getcontext().prec")
    with runs(fresh=fresh) as lab:
        results = {}
        for digits in (5, 7, 5):
            with decimal.localcontext(prec=digits):
                assert predicted(lab, module) == [digits] * FOLDS
                results[digits] = lab.evaluate(module.Learner(), DATA, cv=KFold(FOLDS))
        # A later metric is scored from the predictions of its own call.
        assert {d: -each.mean("neg_max_error") for d, each in results.items()} == {5: 5, 7: 7}


def test_a_call_checks_one_fold_of_another_and_none_of_its_own(load, runs):
    module = load("def scale(fold): return 1")
    with runs() as lab:
        lab.evaluate(module.Learner(), DATA, cv=KFold(FOLDS)).mean("neg_max_error")
        assert (account(lab).fitted, account(lab).checked) == (FOLDS, 0)
        lab.evaluate(module.Learner(), DATA, cv=KFold(FOLDS)).mean("neg_max_error")
        assert (account(lab).fitted, account(lab).checked) == (FOLDS, 1)


@pytest.fixture
def server(tmp_path):
    """The address of a local server that answers with the text of a file."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(Path("setting.txt").read_bytes())

        def log_message(self, *arguments): ...

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_a_connection(load, runs, no_spot_check, server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    read = f"pd.read_csv('{server}', sep=' ', header=None)"
    unchanged = follow_edits(runs, load(f"def scale(fold): return {read}[fold][0]"), save)
    assert "opens a connection" in "".join(unchanged.reasons)


@pytest.mark.parametrize(
    ("declared", "way"),
    [
        ("place('txt')", "child process"),
        ("env='SETTING'", "shell"),
        ("place('parquet')", "pandas"),
        ("place('h5')", "h5py"),
    ],
)
def test_declared_inputs_bring_reuse_back(load, runs, no_spot_check, declared, way):
    library, write, expression = UNSEEN[way]
    pytest.importorskip(library)
    module = load(
        f"import {library}\ndef scale(fold):\n with reads({declared}): return ({expression})[fold]"
    )
    assert follow_edits(runs, module, write).fitted == 0


def test_a_declared_folder_counts_by_all_its_files(load, runs, no_spot_check):
    source = f"""
        def scale(fold):
            command = "{CAT} " + os.path.join("solver", "tables", "k")
            with reads("solver"):
                return subprocess.check_output(command, shell=True).split()[fold]
        """
    module = load(source, {"solver/tables/k": ""})

    def edit(values):
        Path("solver/tables/k").write_text(" ".join(map(str, values)))

    assert follow_edits(runs, module, edit).fitted == 0


@pytest.mark.parametrize("way", ["shell", "pandas"])
def test_a_declaration_speaks_for_no_other_function(load, runs, no_spot_check, way):
    library, write, expression = UNSEEN[way]
    pytest.importorskip(library)
    source = f"""
        def zero():
            with reads(): return os.system("exit 0")
        def scale(fold): return zero() + int(({expression})[fold])
        """
    assert follow_edits(runs, load(source), write).fitted == FOLDS


def test_a_declared_path_must_exist(load, lab):
    with pytest.raises(FoldError, match="'solvr', which does not exist"):
        predicted(lab, load("def scale(fold):\n with reads('solvr'): return 1"))
    with reads(__file__):  # outside a fit it does nothing
        pass


def test_folds_that_are_never_reused_are_pruned_with_their_run(load, runs, tmp_path):
    module = load("def scale(fold): return os.system('exit 0')")
    for _ in range(3):
        with runs() as lab:
            predicted(lab, module)
    with Store(tmp_path / "results.db") as store:
        assert prune(store, 1, remove=True).folds == 2 * FOLDS
        assert store.query("select count(*) from folds")[1] == [(FOLDS,)]
        assert store.query("select count(distinct inputs_id) from mlexp_score")[1] == [(1,)]


def test_later_readings_of_folds_that_are_never_reused(load, runs):
    module = load(f"def scale(fold): return ({UNSEEN['child process'][2]})[fold]")
    with runs(workers=2) as lab:
        results = []
        for value in (1, 2):
            save([value] * FOLDS)
            results.append(lab.evaluate(module.Learner(), DATA, cv=KFold(FOLDS)))
        assert [-each.mean("neg_max_error") for each in results] == [1, 2]
        assert account(lab).fitted == 2 * FOLDS


@pytest.mark.parametrize(
    "model",
    [
        "RandomForestRegressor(2, n_jobs=2)",
        "BaggingRegressor(n_estimators=2, n_jobs=2)",
        "HistGradientBoostingRegressor(max_iter=2)",
    ],
)
def test_the_threads_and_processes_of_libraries_cost_no_reuse(load, runs, model):
    source = f"""
        from sklearn.ensemble import *
        def scale(fold): return {model}.fit(np.eye(4), np.ones(4)).predict(np.eye(4))[0]
        """
    module = load(source)
    for fitted in (FOLDS, 0):
        with runs() as lab:
            assert predicted(lab, module) == [1] * FOLDS
        assert account(lab).fitted == fitted


@pytest.mark.parametrize(
    ("library", "name"),
    [("sklearn.svm", "SVR"), ("lightgbm", "LGBMRegressor"), ("xgboost", "XGBRegressor")],
)
def test_plain_pipelines_are_reused_without_a_check(runs, library, name):
    from sklearn.preprocessing import StandardScaler

    model = make_pipeline(StandardScaler(), getattr(pytest.importorskip(library), name)())
    for _ in range(2):
        with runs() as lab, pd.option_context("display.precision", _):
            lab.evaluate(model, DATA, cv=2)
            lab.evaluate(model, DATA, cv=2)
    assert (account(lab).fitted, account(lab).checked, account(lab).reused) == (0, 0, 2)


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_a_document_that_x_names(runs, tmp_path, container):
    files, y = [tmp_path / f"note{number}" for number in range(8)], [0, 1] * 4
    for file, label in zip(files, y, strict=True):
        file.write_text(["rain", "sun"][label])
    X = container(list(map(str, files)))
    model = make_pipeline(CountVectorizer(input="filename"), MultinomialNB())
    for texts, fitted in ((["sun", "rain"], 2 * FOLDS), (["sun sun"], FOLDS), (["sun sun"], 0)):
        with runs() as lab:
            for text in texts:
                files[3].write_text(text)
                results = lab.evaluate(model, Dataset(X, y, name="notes"), cv=KFold(FOLDS))
                expected = cross_val_score(model, X, y, cv=KFold(FOLDS))
                assert results.frame()["value"].tolist() == expected.tolist()
        assert account(lab).fitted == fitted


def test_the_reason_names_the_changes_since_the_closest_earlier_fit(load, runs):
    source = "A, B = {}, {}\ndef scale(fold): return A + B"
    for branch in ((1, 1), (2, 1), (1, 2)):
        with runs() as lab:
            predicted(lab, load(source.format(*branch)))
    assert list(account(lab).reasons) == ["model.py (B) changed"]


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
@pytest.mark.parametrize(("value", "fitted"), [("VALUES", 0), ("np.loadtxt(place('txt'))", FOLDS)])
def test_the_workers_of_a_data_loader(load, runs, no_spot_check, value, fitted):
    pytest.importorskip("torch")
    module = load(f"""
        from torch.utils.data import DataLoader
        def look_up(folds): return float({value}[folds[0]])
        def scale(fold):
            [found] = DataLoader(
                [fold], collate_fn=look_up, num_workers=1, multiprocessing_context="fork"
            )
            return found
        """)

    def edit(values):
        module.VALUES = values
        save(values)

    assert follow_edits(runs, module, edit).fitted == fitted
