"""A Lab with workers of its own, as forks and with `os.fork` deleted."""

import os
import subprocess
import sys
import time

import psutil
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_info, threadpool_limits

from pytest_mlexp import Dataset, FoldError, Lab, UsageError
from tests.fit.oracle import cross_validated, values

WINE = Dataset.from_sklearn("wine")
SPLITS = list(KFold(6, shuffle=True, random_state=0).split(WINE.X))
PROCESS = {"process": lambda model, X, y: os.getpid()}


class Odd(DummyClassifier):
    """It acts up in the folds that have the most training rows: the last two."""

    def __init__(self, act=None):
        super().__init__()
        self.act = act

    def fit(self, X, y):
        if len(X) == len(SPLITS[-1][0]):
            if self.act == "raise":
                raise ZeroDivisionError("no margin left")
            if self.act == "crash":
                os._exit(0)
            time.sleep(600 if self.act == "hang" else 0)
        time.sleep(0.05)
        return super().fit(X, y)


@pytest.fixture(scope="module", params=["fork", "no fork"])
def lab(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "no fork":
            patch.delattr(os, "fork", raising=False)
        with Lab(tmp_path_factory.mktemp("workers") / "results.db", workers=2) as lab:
            yield lab


def test_workers_give_the_scores_of_scikit_learn(lab):
    models = {
        "tree": make_pipeline(StandardScaler(), DecisionTreeClassifier(max_features=1)),
        "few": RandomForestClassifier(2),
        "more": RandomForestClassifier(5),
    }
    results = lab.evaluate(models, WINE, cv=SPLITS)

    for name, model in models.items():
        for metric in ("accuracy", "neg_log_loss"):
            expected = cross_validated(model, WINE.X, WINE.y, SPLITS, metric)
            assert values(results[name], metric) == pytest.approx(expected, rel=1e-12)
    assert len(lab.query("SELECT * FROM folds WHERE algorithm IN ('tree', 'few', 'more')")) == 18


def test_the_folds_are_spread_and_no_worker_outlives_the_lab(lab, tmp_path):
    with Lab(tmp_path / "results.db", workers=2) as own:
        processes = set(values(own.evaluate(Odd(), WINE, cv=SPLITS, metrics=PROCESS)))

    assert len(processes - {os.getpid()}) == 2
    assert not any(psutil.pid_exists(int(process)) for process in processes)


def test_a_quick_call_does_not_bring_the_next_one_into_this_process(lab):
    def where(rng, call):
        return {"process": os.getpid()}

    for call in range(4):
        assert os.getpid() not in values(lab.trials(where, repeats=2, call=call))


def test_workers_fit_under_the_thread_cap(lab):
    def most_threads(*_):
        return max(pool["num_threads"] for pool in threadpool_info())

    with threadpool_limits(2):
        results = lab.evaluate(Odd(), WINE, cv=2, metrics={"threads": most_threads})
    assert values(results) == [1, 1]


@pytest.mark.parametrize(
    ("act", "timeout", "cause", "words"),
    [
        ("raise", None, "error", "ZeroDivisionError: no margin left"),
        ("crash", None, "crash", "It crashed the process"),
        ("hang", 1, "timeout", "time limit of 1 s"),
    ],
)
def test_a_fault_is_the_failure_of_the_fold_that_met_it(lab, act, timeout, cause, words):
    with pytest.raises(FoldError, match=f"repeat 0, fold [45].*{words}"):
        lab.evaluate({act: Odd(act)}, WINE, cv=SPLITS, timeout=timeout)

    assert set(lab.query(f"SELECT cause FROM failures WHERE algorithm = '{act}'").cause) == {cause}
    assert len(values(lab.evaluate(Odd(), WINE, cv=SPLITS))) == 6


@pytest.mark.parametrize("options", ["workers=2", "timeout=20"])
def test_a_fork_can_use_threads_after_its_parent_has(tmp_path, options):
    script = f"""
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from threadpoolctl import threadpool_limits
from pytest_mlexp import Dataset, Lab

large = Dataset.from_function(make_classification, n_samples=20_000, n_features=40)
model = HistGradientBoostingClassifier(max_iter=3)
with threadpool_limits(2):
    clone(model).fit(large.X, large.y)
assert Lab(threads=2, {options}).evaluate(model, large, cv=2).mean() > 0.5
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, timeout=120)


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 2, "dask": "tcp://localhost:1"}])
def test_a_bad_number_of_workers_is_refused(tmp_path, options):
    with pytest.raises(UsageError, match="workers"):
        Lab(tmp_path / "results.db", **options)
