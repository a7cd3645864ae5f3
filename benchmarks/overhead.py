"""Measure our own cost: for each fold, for each small test, and in memory.

python benchmarks/overhead.py [folds] [tests] [memory]
"""

import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import ENVIRONMENT, PYTEST, empty_database, introduce, project, timed

TRIVIAL = """
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import RepeatedKFold
from pytest_mlexp import Dataset

class Trivial(ClassifierMixin, BaseEstimator):
    def __init__(self, offset=0, random_state=None):
        self.offset = offset
        self.random_state = random_state

    def fit(self, X, y):
        return self

    def predict(self, X):
        return (X[:, 0] > 0).astype(int)

X = np.random.default_rng(0).normal(size=(100, 5))
DATA = Dataset(X, (X[:, 0] + X[:, 1] > 0).astype(int), name="small")
"""
FOLDS = """
def test_folds(mlexp):
    mlexp.evaluate(Trivial(), DATA, cv=RepeatedKFold(n_splits=10, n_repeats={repeats}))
"""
LAB = """
from pytest_mlexp import Lab
Lab().evaluate(Trivial(), DATA, cv=RepeatedKFold(n_splits=10, n_repeats={repeats}))
"""
TESTS = """
import pytest

@pytest.fixture(scope="session")
def plain():
    pass

@pytest.mark.parametrize("offset", range({count}))
def test_small({fixture}offset):
    {body}
"""
SMALL = "assert mlexp.evaluate(Trivial(offset), DATA, cv={folds}).at_least(0.1)"
MEMORY = """
import time
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import ShuffleSplit
from pytest_mlexp import Dataset

class Slow(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        open("fitting", "a").close()
        time.sleep(0.5)
        return self

    def predict(self, X):
        return X[:, 0]

def make():
    X = np.random.default_rng(0).random(({rows}, 1000))
    return X, X[:, 1] + X[:, 2]

def test_large(mlexp):
    cv = ShuffleSplit(60, train_size=0.05, test_size=0.01)
    mlexp.evaluate(Slow(), Dataset.from_function(make), cv=cv)
"""


def cold(files, command, repeats=2):
    with project(files) as folder:
        seconds = []
        for _ in range(repeats):
            empty_database(folder)
            seconds.append(timed(command, folder)[0])
        return min(seconds)


def folds():
    """The learner does nothing, so the time beyond that of a run of 10 folds is all ours."""
    interfaces = {
        "pytest": (FOLDS, [*PYTEST, "--mlexp"]),
        "pytest -n2": (FOLDS, [*PYTEST, "--mlexp", "-n2"]),
        "Lab": (LAB, [sys.executable, "test_it.py"]),
    }
    for name, (body, command) in interfaces.items():
        base, *longer = (
            cold({"test_it.py": TRIVIAL + body.format(repeats=count // 10)}, command, repeats)
            for count, repeats in ((10, 2), (10_000, 2), (100_000, 1))
        )
        small, large = (longer[0] - base) / 10, (longer[1] - base) / 100
        print(
            f"{name}: {small:.3f} ms a fold at 10,000 folds, {large:.3f} ms at 100,000", flush=True
        )


def tests():
    """Each test evaluates its own algorithm on a few folds, and makes one claim.

    pytest's own cost is that of the same tests with an idle fixture and no body.
    """
    count = 2000
    empty = TRIVIAL + TESTS.format(count=count, fixture="plain, ", body="pass")
    for workers, splits in (("-n0", 3), ("-n0", 5), ("-n2", 3), ("-n2", 5)):
        body = SMALL.format(folds=splits)
        small = TRIVIAL + TESTS.format(count=count, fixture="mlexp, ", body=body)
        with project({"test_bare.py": empty, "test_it.py": small}) as folder:
            rounds = []
            for _ in range(3):  # in turns, so that a drift in the machine's speed meets all alike
                empty_database(folder)
                files = (["test_bare.py"], ["--mlexp", "test_it.py"], ["--mlexp", "test_it.py"])
                rounds.append([timed([*PYTEST, workers, *each], folder)[0] for each in files])
        bare, *ours = map(statistics.median, zip(*rounds, strict=True))
        first, again = ((seconds - bare) / count * 1000 for seconds in ours)
        print(
            f"{count} tests of {splits} folds, {workers}: pytest alone {bare:.1f} s; we add "
            f"{first:.2f} ms a test, and {again:.2f} ms on a rerun",
            flush=True,
        )


def memory():
    """Sum the proportional set sizes of a run's processes, so that shared pages count once."""
    peaks = []
    for rows in (200, 125_000):
        with project({"test_it.py": MEMORY.format(rows=rows)}) as folder:
            options = {"cwd": folder, "env": ENVIRONMENT, "stdout": subprocess.DEVNULL}
            process = subprocess.Popen([*PYTEST, "--mlexp", "-n4"], **options)
            peak = 0
            while process.poll() is None:
                if (folder / "fitting").exists():
                    peak = max(peak, resident(process.pid))
                time.sleep(0.2)
            assert process.returncode == 0
            peaks.append(peak / 1e6)
    print(
        f"a 1 GB array on four workers, each fold's slice 0.06 GB: {peaks[1] - peaks[0]:.2f} GB "
        f"above the {peaks[0]:.2f} GB of the same run on a tiny array"
    )


def resident(pid):
    try:
        own = int(re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except (OSError, TypeError):  # it has just ended
        return 0
    return own + sum(map(resident, children))


if __name__ == "__main__":
    introduce()
    for measure in (folds, tests, memory):
        if measure.__name__ in sys.argv or len(sys.argv) == 1:
            measure()
