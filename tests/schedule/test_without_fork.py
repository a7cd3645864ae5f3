"""A new interpreter has nothing of this one, and must still get this one's scores or none."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.preprocessing import _data as scalers
from sklearn.utils import extmath

from pytest_mlexp import Dataset, Lab, UsageError
from pytest_mlexp._compat.spawning import pandas_options
from pytest_mlexp.schedule.workers.children import may_fork

IRIS = Dataset.from_sklearn("iris")
LEVEL = 1
LOCK = threading.Lock()


@pytest.fixture(autouse=True)
def no_fork(monkeypatch):
    monkeypatch.delattr(os, "fork", raising=False)


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    """Its limit is shorter than the start of an interpreter that imports scikit-learn."""
    with Lab(tmp_path_factory.mktemp("limited") / "results.db", timeout=0.5) as lab:
        yield lab


def where(rng, call=0):
    return {"process": os.getpid()}


def test_a_child_serves_many_calls_and_its_start_is_not_held_against_a_fold(limited):
    first, second = (limited.trials(where, repeats=2, call=call).mean() for call in range(2))

    assert first == second != os.getpid()


def test_a_child_that_died_between_calls_is_replaced(limited):
    process = int(limited.trials(where, repeats=1, call=2).mean())
    os.kill(process, 9)
    time.sleep(0.1)

    assert limited.trials(where, repeats=1, call=3).mean() not in (process, os.getpid())


def test_a_reused_child_follows_this_process(limited, monkeypatch, tmp_path):
    def read(rng):
        with open("level.txt") as file:
            found = [LEVEL, int(os.environ["LEVEL"]), int(file.read())]
        found += [pd.get_option("display.precision"), len(np.geterr()["under"]) - 2]
        return {"lowest": min(found), "highest": max(found)}

    for level, action in [(2, "warn"), (3, "raise")]:
        (tmp_path / action).mkdir()
        (tmp_path / action / "level.txt").write_text(str(level))
        monkeypatch.chdir(tmp_path / action)
        monkeypatch.setenv("LEVEL", str(level))
        monkeypatch.setitem(globals(), "LEVEL", level)
        with pd.option_context("display.precision", level), np.errstate(under=action):
            results = limited.trials(read, repeats=2)
            assert results.mean("lowest") == results.mean("highest") == level


def test_a_module_that_a_fit_imports_is_never_a_stale_or_unpatched_copy(
    limited, monkeypatch, tmp_path
):
    def read(rng):
        import tuning

        return {"level": tuning.LEVEL}

    monkeypatch.syspath_prepend(tmp_path)
    for level in (2, 30):
        (tmp_path / "tuning.py").write_text(f"LEVEL = {level}")
        sys.modules.pop("tuning", None)
        assert limited.trials(read, repeats=2).mean() == level
    monkeypatch.setattr(sys.modules["tuning"], "LEVEL", 4)
    with pytest.raises(UsageError, match=r"time limit.*not the same in a new process"):
        limited.trials(read, repeats=2)


def test_what_a_child_has_cached_does_not_outlive_the_file(limited, monkeypatch, tmp_path):
    file = tmp_path / "level.txt"
    (tmp_path / "loading.py").write_text(
        f"import functools\n@functools.cache\ndef load(): return int(open({str(file)!r}).read())"
    )
    monkeypatch.syspath_prepend(tmp_path)
    loading = import_module("loading")

    for level in (2, 30):
        file.write_text(str(level))
        assert limited.trials(lambda rng: {"level": loading.load()}, repeats=2).mean() == level


def test_code_that_cannot_be_copied_is_imported(limited):
    def guarded(rng):
        with LOCK:
            return {"process": os.getpid()}

    with pytest.raises(UsageError, match="cannot be pickled"):
        limited.trials(guarded, repeats=2)
    assert limited.trials(locked, repeats=2).mean() != os.getpid()


def locked(rng):
    with LOCK:
        return {"process": os.getpid()}


def test_a_patched_estimator_is_refused_under_a_limit_and_else_fitted_here(
    limited, monkeypatch, tmp_path
):
    monkeypatch.setattr(GaussianNB, "predict", lambda self, X: self.classes_[[0] * len(X)])

    with pytest.raises(UsageError, match="monkeypatch"):
        limited.evaluate(GaussianNB(), IRIS, cv=5)
    with Lab(tmp_path / "results.db", workers=2) as lab, pytest.warns(match="were fitted here"):
        assert lab.evaluate(GaussianNB(), IRIS, cv=5).mean() == pytest.approx(1 / 3)


def test_a_patch_that_no_fingerprint_sees_is_noticed(limited, monkeypatch):
    def spread(rng):
        return {"variance": scalers.StandardScaler().fit([[0.0], [2.0]]).var_[0]}

    add = extmath._safe_accumulator_op
    monkeypatch.setattr(extmath, "_safe_accumulator_op", lambda *a, **k: 2 * add(*a, **k))

    with pytest.raises(UsageError, match="other results than this one"):
        limited.trials(spread, repeats=2)


def test_a_setting_of_an_unfamiliar_library_is_noticed(limited, monkeypatch, tmp_path):
    for name, text in [
        ("knobs/__init__.py", "LEVEL = [1]\ndef level(): return LEVEL[0]"),
        ("knobs-1.0.dist-info/RECORD", "knobs/__init__.py,,\n"),
    ]:
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    knobs = import_module("knobs")

    def read(rng, call):
        return {"level": knobs.level()}

    assert limited.trials(read, repeats=2, call=0).mean() == 1
    knobs.LEVEL[0] = 3
    with pytest.raises(UsageError, match="other results than this one"):
        limited.trials(read, repeats=2, call=1)


def test_a_setting_of_torch_is_noticed(limited):
    torch = pytest.importorskip("torch")

    with torch.no_grad(), pytest.raises(UsageError, match="global setting of PyTorch"):
        limited.trials(lambda rng: {"learns": torch.is_grad_enabled()}, repeats=2)


SCRIPT = """
import os
vars(os).pop("fork", None)
from dataclasses import dataclass
from sklearn.base import BaseEstimator, ClassifierMixin
from pytest_mlexp import Dataset, Lab

print("the script runs")

@dataclass
class Choice:
    position: int = 0

class First(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        print("fitting")
        self.classes_ = sorted(set(y))
        return self

    def predict(self, X):
        return [self.classes_[Choice().position]] * len(X)

lab = Lab(workers=2, timeout=30)
print(round(lab.evaluate(First(), Dataset.from_sklearn("iris"), cv=5).mean(), 3))
"""


@pytest.mark.parametrize("arguments", [["script.py"], ["-c", SCRIPT]], ids=["file", "no file"])
def test_a_script_needs_no_main_guard(tmp_path, arguments):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, *arguments]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)

    assert (run.returncode, run.stderr) == (0, "")
    assert sorted(run.stdout.splitlines()) == ["0.333", *["fitting"] * 5, "the script runs"]


@pytest.mark.parametrize(
    ("platform", "method", "forks"),
    [
        ("linux", None, True),
        ("darwin", None, False),
        ("darwin", "fork", True),
        ("linux", "spawn", False),
    ],
)
def test_macos_forks_only_on_request(monkeypatch, platform, method, forks):
    monkeypatch.setattr(os, "fork", None, raising=False)
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr(multiprocessing, "get_start_method", lambda allow_none: method)

    assert may_fork() is forks


def test_pandas_keeps_its_options_where_they_are_looked_for():
    with pd.option_context("display.precision", 11):
        assert pandas_options()["display"]["precision"] == 11


def test_code_without_a_fingerprint_is_compared_with_a_fit_here(limited):
    def loaded(rng, name):
        return {"loaded": eval("name in __import__('sys').modules")}

    assert limited.trials(loaded, repeats=2, name="numpy").mean() == 1
    with pytest.raises(UsageError, match="other results than this one"):
        limited.trials(loaded, repeats=2, name="tests.conftest")
