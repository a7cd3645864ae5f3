"""Default splits keep copies of a row together, and are scikit-learn's where there are none."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.model_selection import KFold, RepeatedStratifiedKFold
from sklearn.neighbors import KNeighborsRegressor

from pytest_mlexp import Dataset
from pytest_mlexp.data.table import take_rows
from tests.data.test_leaks import split

RNG = np.random.default_rng(11)
POINTS = RNG.normal(size=(150, 3))
LABELS = RNG.integers(3, size=150)
ORIGINALS = RNG.permutation(np.r_[np.arange(150), RNG.integers(150, size=60)])
FORMS = {
    "array": POINTS,
    "one column": POINTS[:, :1],
    "wide": RNG.integers(2, size=(150, 200)),
    "images": RNG.random((150, 4, 4)),
    "frame": pd.DataFrame({"x": POINTS[:, 0], "gap": np.nan, "kind": RNG.choice(["a", "b"], 150)}),
    "nominal": pd.DataFrame(RNG.choice(list("acgt"), (150, 30))).astype("category"),
    "sparse": sparse.random_array((150, 900), density=0.02, format="csr", random_state=RNG),
    "texts": [" ".join(f"w{word}" for word in row) for row in RNG.integers(99, size=(150, 12))],
    "signals": [RNG.normal(size=3 + row % 4) for row in range(150)],
    "dicts": [{"x": float(x)} for x in POINTS[:, 0]],
}


def pairs(splits):
    return [splits.indices(position) for position in range(len(splits.design.splits))]


@pytest.mark.parametrize("X", FORMS.values(), ids=FORMS)
def test_copies_stay_on_one_side(X):
    splits = split(Dataset(take_rows(X, ORIGINALS), LABELS[ORIGINALS], name="d"))

    design = splits.design
    assert (design.kind, len(design.splits), design.groups) == ("kfold", 100, 150)
    assert splits.groups.tolist() == pd.factorize(ORIGINALS)[0].tolist()
    for train, test in pairs(splits):
        assert not set(ORIGINALS[train]) & set(ORIGINALS[test])
        assert set(LABELS[ORIGINALS[test]]) == {0, 1, 2}


def test_a_few_copies_are_found_in_a_large_table():
    rows = np.r_[np.arange(20_000), 17, 4321]
    X, y = RNG.normal(size=(20_000, 5)).round(2), RNG.integers(2, size=20_000)
    assert split(Dataset(X[rows], y[rows], name="d"), 2).design.groups == 20_000


def test_copies_do_not_make_noise_predictable(lab):
    X, y = np.tile(POINTS[:, :2], (3, 1)), np.tile(POINTS[:, 2], 3)

    def score(cv, **options):
        return lab.evaluate(
            KNeighborsRegressor(1), Dataset(X, y, name="d", **options), cv=cv
        ).mean()

    assert score(5) < 0
    assert score(5, allow="split_copies") > 0.8
    assert score(KFold(3)) == 1


BITS = RNG.integers(2, size=(3000, 8))
LEVELS = RNG.integers(6, size=(400, 3))
NO_COPIES = {
    "measurements": (POINTS, LABELS),
    "iris": load_iris(return_X_y=True),
    "parity": (BITS, BITS.sum(axis=1) % 2),
    "few bits": (BITS[:40], BITS[:40].sum(axis=1) % 2),
    "related columns": (np.c_[LEVELS, LEVELS**2, -LEVELS], RNG.integers(2, size=400)),
    "one-hot": (np.eye(6)[LEVELS].reshape(400, -1), LEVELS.sum(axis=1) > 7),
    "short texts": ([f"a{a} b{b} c{c}" for a, b, c in LEVELS], LEVELS.sum(axis=1) > 7),
    "many zeros": (np.r_[POINTS, np.zeros((90, 3))], np.r_[LABELS, np.zeros(90, int)]),
    "constant": (np.zeros((150, 2)), LABELS),
}


@pytest.mark.parametrize(("X", "y"), NO_COPIES.values(), ids=NO_COPIES)
def test_rows_that_repeat_by_chance_are_split_as_by_scikit_learn(X, y):
    splits = split(Dataset(X, y, name="d"))

    expected = RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0).split(y, y)
    assert [test.tolist() for _, test in pairs(splits)] == [test.tolist() for _, test in expected]
    assert not splits.design.grouped


@pytest.mark.parametrize("times", [2, 3])
def test_a_discrete_table_that_was_appended_to_itself_is_recognised(times):
    X, y = NO_COPIES["related columns"]
    splits = split(Dataset(np.tile(X, (times, 1)), np.tile(y, times), name="d"), 5)
    assert splits.design.groups == len(np.unique(np.c_[X, y], axis=0))
