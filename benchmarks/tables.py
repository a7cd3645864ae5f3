"""The data of speed.py's workloads. `uci` is a folder of real tables, or None."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1, make_regression

from pytest_mlexp import Dataset

SIZES = (100, 150, 160, 200, 220, 300, 350, 430, 600, 690, 770, 1000)
UCI = "labor iris hepatitis sonar glass heart-c ionosphere vote credit-a breast-w diabetes credit-g"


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
    "rounds": lambda _: {f"table{seed}": table(1000, seed) for seed in range(3)},
    "dummies": lambda _: {f"table{seed}": table(500 + 100 * seed, seed) for seed in range(8)},
    "gate": lambda _: {f"table{seed}": table(1000 + 250 * seed, seed) for seed in range(5)},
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
