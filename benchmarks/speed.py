"""Time each workload against the peer, as whole processes on two cores, from an empty database.

python benchmarks/speed.py [WORKLOAD ...] [--rounds N] [--uci FOLDER]
                           [--interfaces] [--by-hand] [--one-worker]
"""

import argparse
import pickle
import sqlite3
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
from harness import PYTEST, empty_database, introduce, project, timed
from sklearn.datasets import make_classification, make_friedman1, make_regression

from pytest_mlexp import Dataset

HERE = Path(__file__).parent
COLLECT = [*PYTEST, "test_ours.py", "--collect-only"]
RERUNS = 5
PEER, TWO, EARLY, HAND = "the peer", "pytest -n2", "stopping early", "a hand-written test, -n2"
SIZES = (100, 150, 160, 200, 220, 300, 350, 430, 600, 690, 770, 1000)
UCI = "labor iris hepatitis sonar glass heart-c ionosphere vote credit-a breast-w diabetes credit-g"

OURS = """
import workloads
from pytest_mlexp import Dataset

WORKLOAD = workloads.{name}()

def test_workload(mlexp):
    datasets = [Dataset(X, y, name=name) for name, (X, y) in workloads.load().items()]
    algorithms, cv, metrics, claim = WORKLOAD
    results = mlexp.evaluate(algorithms, datasets, cv=cv, metrics=metrics)
    if claim:
        assert results[claim[0]].beats(results[claim[1]])
"""
MARKED = """
import pytest
import workloads
from pytest_mlexp import Dataset

WORKLOAD = workloads.{name}()
DATASETS = [Dataset(X, y, name=name) for name, (X, y) in workloads.load().items()]

@pytest.mark.mlexp(algorithms=WORKLOAD.algorithms, datasets=DATASETS)
def test_workload(mlexp, algorithm, dataset):
    mlexp.evaluate(algorithm, dataset, cv=WORKLOAD.cv, metrics=WORKLOAD.metrics)
"""
SCRIPT = """
from pytest_mlexp import Lab
from test_ours import test_workload

test_workload(Lab(workers=2))
"""
BY_HAND = """
import workloads
from scipy.stats import wilcoxon
from sklearn.model_selection import cross_val_score

def test_by_hand():
    workload, data = workloads.{name}(), workloads.load().values()
    a, b = (
        [cross_val_score(workload.algorithms[name], X, y, cv=workload.cv).mean() for X, y in data]
        for name in workload.claim
    )
    assert wilcoxon(a, b, alternative="greater").pvalue < 0.05
"""


def table(rows, seed, features=None):
    features = features or 8 + seed % 5 * 3
    classes = 2 + (seed % 4 == 3)
    options = {"n_informative": features // 2, "n_classes": classes, "flip_y": 0.04}
    return make_classification(rows, features, random_state=seed, **options)


def numeric(uci):
    if not uci:
        return {f"table{seed}": table(rows, seed) for seed, rows in enumerate(SIZES)}
    filled = {name: (pd.get_dummies(X).astype(float), y) for name, (X, y) in mixed(uci).items()}
    return {name: (X.fillna(X.mean()).to_numpy(), y) for name, (X, y) in filled.items()}


def mixed(uci):
    if uci:
        files = [Dataset.from_file(uci / f"{name}.arff") for name in UCI.split()]
        return {file.name: (file.X, pd.factorize(file.y)[0]) for file in files}
    tables = {}
    for seed, (name, (X, y)) in enumerate(numeric(None).items()):
        frame = pd.DataFrame(X).add_prefix("x")
        for column in frame.columns[::2]:
            frame[column] = pd.qcut(frame[column], 4, labels=list("abcd"))
        tables[name] = frame.mask(np.random.default_rng(seed).random(X.shape) < 0.03), y
    return tables


def documents(rows, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=rows)
    words = rng.zipf(1.3, (rows, 80)) % 20_000 + y[:, None] * (rng.random((rows, 80)) < 0.05)
    return [" ".join(f"w{word}" for word in row) for row in words], y


def genes(seed):
    X, y = make_classification(200, 5000, n_informative=30, random_state=seed)
    return pd.DataFrame(X).add_prefix("gene"), y


def hundred_classes(_):
    options = {"n_informative": 20, "n_classes": 100, "n_clusters_per_class": 1}
    return {
        f"table{seed}": make_classification(30_000, 30, random_state=seed, **options)
        for seed in range(8)
    }


DATA = {
    "pipelines": mixed,
    "boosting": numeric,
    "forests": numeric,
    "kernels": lambda _: {f"table{seed}": table(6000, seed, 20) for seed in range(4)},
    "text": lambda _: {f"corpus{seed}": documents(3000, seed) for seed in range(4)},
    "regression": lambda _: {
        f"hills{seed}": make_friedman1(20_000, 20, noise=1, random_state=seed) for seed in range(14)
    },
    "holdouts": lambda _: {f"table{seed}": table(300, seed) for seed in range(2000)},
    "wide": lambda _: {f"genes{seed}": genes(seed) for seed in range(3)},
    "leave_one_out": lambda _: {f"table{seed}": table(1000, seed) for seed in range(6)},
    "tall": lambda _: {
        f"hills{seed}": make_friedman1(500_000, 30, noise=1, random_state=seed) for seed in range(4)
    },
    "classes": hundred_classes,
    "probabilities": hundred_classes,
    "targets": lambda _: {
        f"plane{seed}": make_regression(20_000, 100, n_targets=50, noise=30, random_state=seed)
        for seed in range(4)
    },
    "copying": lambda _: {f"table{seed}": table(200, seed, 20) for seed in range(2)},
}


def check_scores(folder, *, complete=True):
    ours = defaultdict(list)
    with closing(sqlite3.connect(folder / ".mlexp/results.db")) as connection:
        sql = "SELECT algorithm, dataset, metric, value FROM scores ORDER BY repeat, fold"
        for *key, value in connection.execute(sql):
            ours[tuple(key)].append(value)
    for key, scores in pickle.loads((folder / "peer.pickle").read_bytes()).items():
        drawn = len(scores) if complete else max(1, len(ours[key]))
        np.testing.assert_allclose(ours[key], scores[:drawn], rtol=1e-9, err_msg=str(key))


def measure(name, options):
    files = {file: (HERE / file).read_text() for file in ("workloads.py", "peer.py")}
    sources = {"test_ours": OURS, "test_marked": MARKED, "script": SCRIPT, "test_by_hand": BY_HAND}
    files |= {f"{file}.py": text.format(name=name) for file, text in sources.items()}
    with project(files) as folder:
        (folder / "data.pickle").write_bytes(pickle.dumps(DATA[name](options.uci)))

        ours = [*PYTEST, "test_ours.py", "--mlexp"]
        commands = {PEER: [sys.executable, "peer.py", name], TWO: [*ours, "-n2"]}
        if options.interfaces:
            commands["the marker, -n2"] = [*PYTEST, "test_marked.py", "--mlexp", "-n2"]
            commands["Lab(workers=2)"] = [sys.executable, "script.py"]
        if options.one_worker:
            commands["pytest -n1"] = [*ours, "-n1"]
        if name == "boosting":
            commands[EARLY] = [*ours, "-n2", "--mlexp-stop-early"]
            if options.by_hand:
                commands[HAND] = [*PYTEST, "test_by_hand.py", "-n2"]

        print(name, flush=True)
        timed(COLLECT, folder)  # compiles the files, and reads the libraries from the disk
        seconds, again = defaultdict(list), {}
        for _ in range(options.rounds):  # in turns, like the reruns
            for what, command in commands.items():
                empty_database(folder)
                seconds[what].append(timed(command, folder)[0])
                if what not in (PEER, HAND):
                    check_scores(folder, complete=what != EARLY)
                if what in (TWO, EARLY) and what not in again:
                    again[what] = reruns(folder, [word for word in command if word != "-n2"])

    peer, two = np.median(seconds[PEER]), np.median(seconds[TWO])
    for what, times in seconds.items():
        median = np.median(times)
        print(
            f"  {what}: {median:.1f} s ({min(times):.1f} to {max(times):.1f}); the peer takes "
            f"{peer / median:.2f}x that, and it takes {median / two:.2f}x {TWO}"
        )
        if what in again:
            print(f"    {again[what]}")
    print("  the scores agree", flush=True)


def reruns(folder, command):
    """Take turns, so that a drift in the machine's speed meets all three alike."""
    commands = [COLLECT, command, [*command, "-n2"]]
    rounds = [[timed(each, folder)[0] for each in commands] for _ in range(RERUNS)]
    collect, alone, spread = np.median(rounds, axis=0)
    return (
        f"an unchanged rerun takes {alone / collect:.2f}x --collect-only ({collect:.2f} s), "
        f"and {spread / collect:.2f}x with -n2"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=", ".join(DATA))
    parser.add_argument("--uci", type=Path, help="take the 12 tables from these ARFF files")
    parser.add_argument("--interfaces", action="store_true", help="also time the marker and a Lab")
    parser.add_argument("--by-hand", action="store_true", help="also time a plain pytest test")
    parser.add_argument("--one-worker", action="store_true", help="also time it with -n1")
    parser.add_argument("--rounds", type=int, default=1, help="give medians of this many runs")
    options = parser.parse_args()
    introduce()
    for name in options.workloads or DATA:
        measure(name, options)


if __name__ == "__main__":
    main()
