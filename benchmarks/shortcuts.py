"""Each shortcut in fitting, on against off, in CPU time.

    python benchmarks/shortcuts.py

A shortcut that gives a ratio near 1 on its best case is not worth its code.
"""

import tempfile
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sklearn.svm import SVC

from pytest_mlexp import Dataset, Lab, Parameter
from pytest_mlexp.fit import fitting, responses
from pytest_mlexp.fit.shortcuts import chains, ensembles

ROUNDS = 3


def cases():
    """Yield a name, what turns the shortcut off, and the arguments of `evaluate`."""
    X, y = make_classification(2000, 20, random_state=0)
    table = Dataset(X, y, name="table")
    wide = Dataset(pd.DataFrame(np.tile(X[:300], 100)), y[:300], name="wide")
    words = Dataset(X, pd.Series(np.array(["no", "yes"])[y], dtype="category"), name="words")
    leading = QuantileTransformer(n_quantiles=100), PCA(5)
    pipelines = {
        "bayes": make_pipeline(*leading, GaussianNB()),
        "centroid": make_pipeline(*leading, NearestCentroid()),
    }
    sizes = {"factors": Parameter("n_estimators", [2, 4, 6, 8])}
    no_answers = patch.object(responses, "answering_once", lambda *_: nullcontext())
    off = partial(patch.object, new=lambda _: None)

    yield "leading steps", off(chains, "_plain_steps", new=lambda _: []), pipelines, table, {}
    yield "ensembles", off(ensembles, "size_of"), RandomForestClassifier(), table, sizes
    yield "arrays for frames", off(fitting, "ignores_names"), GaussianNB(), wide, {}
    yield "arrays for targets", off(fitting, "ignores_target_form"), GaussianNB(), words, {}
    yield "an SVM's margins", no_answers, SVC(), table, {}
    yield "neighbours", no_answers, KNeighborsClassifier(), table, {}
    many_sizes = {"factors": Parameter("n_estimators", range(5, 55, 5))}
    small = Dataset(X[:300], y[:300], name="small")
    yield "a forest's votes", no_answers, RandomForestClassifier(), small, many_sizes


def run(algorithms, dataset, options):
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder, "results.db")) as lab:
        started = time.process_time()
        results = lab.evaluate(algorithms, dataset, cv=5, **options)
        return time.process_time() - started, results.frame().value.tolist()


def main():
    for name, turned_off, *call in cases():
        on, off = [], []
        for _ in range(ROUNDS):
            on.append(run(*call))
            with turned_off:
                off.append(run(*call))
        assert on[0][1] == off[0][1], f"{name}: the scores differ"
        print(f"{name:20} {min(off)[0] / min(on)[0]:.2f} times as fast", flush=True)


if __name__ == "__main__":
    main()
