import functools
import os
import pickle
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_wine, make_moons
from sklearn.utils import Bunch

from pytest_mlexp import DataError, Dataset
from pytest_mlexp.data.cache import CACHE, TableCache
from pytest_mlexp.data.table import Loaded
from pytest_mlexp.hashing import root_seed

X = np.arange(8.0).reshape(4, 2)
Y = ["a", "b", "a", "b"]


def load(X=X, y=Y, **options):
    return Dataset(X, y, name="d", **options).load(0)


@pytest.mark.parametrize(
    ("features", "kind"),
    [
        (X, np.ndarray),
        (X.tolist(), np.ndarray),
        (np.zeros((4, 2, 2)), np.ndarray),
        (pd.DataFrame(X), pd.DataFrame),
        (pd.Series(list("wxyz")), pd.Series),
        (sparse.coo_matrix(X), sparse.csr_matrix),
        (tuple("wxyz"), list),
        ([["a"], ["b", "c"], [], ["d"]], list),
        ([{"a": 1}, {"b": 2}, {}, {}], list),
    ],
)
def test_each_form_of_features_loads_and_reads_back(features, kind):
    dataset = Dataset(features, Y, name="d")
    table = dataset.load(0)
    assert type(table.X) is kind
    assert table.y.dtype == object
    assert table.y.tolist() == Y
    assert dataset.X is features
    assert dataset.y is Y


@pytest.mark.parametrize(
    ("y", "task"),
    [
        ([0, 1] * 15, "classification"),
        ([True, False] * 15, "classification"),
        (np.array(["a", "b"] * 15), "classification"),
        (pd.Categorical(range(30)), "classification"),
        (pd.array([0, 1] * 15, dtype="Int64"), "classification"),
        (np.eye(30, 3, dtype=int), "classification"),
        (np.arange(30) / 2, "regression"),
        (np.arange(30), None),
        ([0.0, 1.0] * 15, None),
    ],
)
def test_the_task_follows_from_the_targets(y, task):
    assert load(np.zeros((30, 1)), y).task == task


def test_a_column_vector_is_one_target():
    assert load(y=pd.DataFrame({"y": Y})).values_key == load().key


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": Y[:3]}, "X has 4 rows but y has 3"),
        ({"y": None}, "y must hold a value for each row"),
        ({"y": ["a", None, "a", "b"]}, r"y is missing in 1 of 4 rows \(counting from 0: 1\)"),
        ({"y": [1, np.nan, 2, 3]}, "y is missing"),
        ({"y": pd.array([1, None, 2, 3])}, "y is missing"),
        ({"y": [1, np.inf, 2, 3]}, "infinite"),
        ({"y": [1, "1", 2, 3]}, "int and str"),
        ({"y": pd.date_range("2020", periods=4)}, "numbers or class names"),
        ({"X": [], "y": []}, "no rows"),
        ({"X": X[:, :0]}, "no feature columns"),
        ({"X": "data.csv"}, "from_file"),
        ({"X": np.ma.masked_array(X)}, "filled"),
        ({"X": pd.DataFrame(X, columns=["a", "a"])}, "Duplicate column names: 'a'"),
        ({"groups": [1, 2]}, "groups has 2"),
        ({"groups": [1, 2, None, 3]}, "groups is missing"),
        ({"groups": X}, "one value for each row"),
        ({"sample_weight": [1, -1, 1, 1]}, "never negative"),
        ({"sample_weight": [0, 0, 0, 0]}, "not all zero"),
        ({"sample_weight": [1, np.inf, 1, 1]}, "finite"),
        ({"sample_weight": Y}, "must hold numbers"),
        ({"positive": "c"}, "none of the classes: 'a', 'b'"),
        ({"y": [0.5, 1, 2, 3], "positive": 1}, "regression"),
        ({"task": "regression"}, "needs numbers"),
        ({"y": [0.5, 1, 2, 3], "task": "classification"}, "fractions"),
        ({"task": "clustering"}, "not 'clustering'"),
    ],
)
def test_bad_input_names_the_dataset_and_the_cause(options, message):
    with pytest.raises(DataError, match=f"Dataset 'd': .*{message}"):
        load(**options)


def test_all_that_decides_a_fit_is_in_the_key_but_the_name_is_not():
    y = [0, 1, 0, 1]
    variants = [
        {},
        {"groups": [1, 1, 2, 2]},
        {"sample_weight": [1, 1, 2, 2]},
        {"positive": 0},
        {"task": "regression"},
    ]
    assert len({load(y=y, **options).key for options in variants}) == len(variants)
    assert Dataset(X, Y, name="other").load(7).key == load().key


def test_a_change_in_place_changes_the_key():
    features, y = X.copy(), np.array([0, 1, 0, 1])
    dataset = Dataset(features, y, name="d")
    first = dataset.load(0)
    features[0, 0] = 9
    second = dataset.load(0)
    y[0] = 1
    assert len({first.key, second.key, dataset.load(0).key}) == 3
    assert np.shares_memory(first.X, features)
    assert first.y[0] == 0


def test_writing_to_what_was_read_back_leaves_the_dataset_alone():
    dataset = Dataset.from_sklearn("wine")
    dataset.X[:] = 0
    dataset.y[:] = 0
    table = Dataset.from_sklearn("wine").load(0)
    np.testing.assert_array_equal(table.X, load_wine().data)
    np.testing.assert_array_equal(table.y, load_wine().target)


def test_bundled_sets_know_their_task():
    assert Dataset.from_sklearn("diabetes").load(0).task == "regression"
    assert Dataset.from_sklearn("iris", positive=np.int64(2)).load(0).positive == 2
    assert Dataset.from_sklearn("iris").load(0).positive is None
    with pytest.raises(DataError, match="'wine'"):
        Dataset.from_sklearn("vine")


def test_a_generator_is_seeded_from_the_root_and_its_arguments():
    moons = Dataset.from_function(make_moons, noise=0.2, n_samples=50)
    assert moons.name == "make_moons(n_samples=50, noise=0.2)"
    renamed = Dataset.from_function(make_moons, n_samples=50, noise=0.2, name="m")
    assert moons.load(1).key == renamed.load(1).key != moons.load(2).key
    other = Dataset.from_function(make_moons, noise=0.21, n_samples=50)
    assert (other.y != moons.y).any()
    assert pickle.loads(pickle.dumps(moons)).load(1).key == moons.load(1).key
    token = root_seed.set(2)
    features = moons.X
    root_seed.reset(token)
    np.testing.assert_array_equal(features, moons.load(2).X)


@pytest.mark.parametrize(
    "dataset",
    [
        Dataset.from_function(make_moons, random_state=3),
        Dataset.from_function(make_moons, random_state=np.random.RandomState(3)),
        Dataset.from_function(functools.partial(make_moons, random_state=3)),
    ],
)
def test_a_seed_that_the_user_set_stays(dataset):
    for seed in (0, 1):
        np.testing.assert_array_equal(dataset.load(seed).X, make_moons(random_state=3)[0])


def test_long_default_names_are_cut_but_stay_distinct():
    def loader(text):
        return X, Y

    first, second = (Dataset.from_function(loader, text="x" * 200 + end).name for end in "ab")
    assert first != second
    assert len(first) == 100


def test_a_loader_is_called_again_so_that_it_cannot_go_stale(monkeypatch):
    @functools.wraps(make_moons)
    def loader(**options):
        features, y = make_moons(**options)
        return features * float(os.environ["SCALE"]), y

    dataset = Dataset.from_function(loader)
    monkeypatch.setenv("SCALE", "1")
    before = dataset.load(0)
    monkeypatch.setenv("SCALE", "2")
    np.testing.assert_array_equal(dataset.load(0).X, 2 * before.X)


def test_global_generators_are_seeded_for_a_loader_and_restored():
    dataset = Dataset.from_function(lambda: (np.random.rand(4, 2), random.choices("ab", k=4)))
    state = np.random.get_state()[1].tolist(), np.random.get_state()[2], random.getstate()
    assert dataset.load(0).key == dataset.load(0).key != dataset.load(1).key
    assert state == (np.random.get_state()[1].tolist(), np.random.get_state()[2], random.getstate())


def test_a_loader_may_return_a_bunch_with_groups():
    assert Dataset.from_function(load_wine).load(0).key == Dataset.from_sklearn("wine").load(0).key
    grouped = Dataset.from_function(lambda: {"data": X, "target": Y, "groups": [1, 1, 2, 2]})
    assert grouped.load(0).groups.tolist() == [1, 1, 2, 2]


def test_a_bad_loader_is_explained():
    with pytest.raises(DataError, match=r"nois.*'noise'"):
        Dataset.from_function(make_moons, nois=1)
    with pytest.raises(DataError, match="without calling it"):
        Dataset.from_function(make_moons())
    with pytest.raises(DataError, match="tuple of 3 items"):
        Dataset.from_function(lambda: (X, Y, Y)).load(0)


@pytest.mark.parametrize("function", [make_moons, lambda n_samples: make_moons(n_samples)])
def test_an_adopted_table_replaces_equal_content(function, tmp_path):
    dataset = Dataset.from_function(function, n_samples=37)
    table = dataset.load(0)
    np.save(tmp_path / "X.npy", table.X)
    mapped = replace(table, X=np.load(tmp_path / "X.npy", mmap_mode="r"))
    CACHE.adopt(mapped)
    assert dataset.load(0) is mapped
    assert dataset.load(1) is not mapped


def test_the_cache_drops_the_least_recently_used_and_keeps_the_newest():
    cache, made = TableCache(limit=250_000), []

    def fetch(name, columns=3000):
        def make():
            made.append(name)
            return Loaded(load(np.full((4, columns), ord(name))))

        return cache.fetch(name, make).table

    for name in "abacab":
        fetch(name)
    assert made == list("abcb")
    assert fetch("z", columns=10_000) is fetch("z")


def test_copies_and_variants_share_an_origin():
    features, y = load_wine(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    variants = [
        load(features, y),
        load(features[order], y[order]),
        load((features - features.mean(axis=0)) / features.std(axis=0), y),
        load(pd.DataFrame(features).add_prefix("x"), [f"class {label}" for label in y]),
        load(sparse.csr_array(features), y, groups=order),
    ]
    assert {table.origin for table in variants} == {Dataset.from_sklearn("wine").load(0).origin}


def draw(form, seed):
    rng = np.random.default_rng(seed)
    y = np.repeat([0, 1], 500)
    return y, {
        "moons": lambda: make_moons(1000, shuffle=False, noise=0.1, random_state=seed)[0],
        "separable": lambda: (rng.random(1000) + y)[:, None],
        "wide": lambda: rng.random((1000, 300)),
        "sparse": lambda: sparse.random_array((1000, 5000), density=0.001, random_state=rng),
        "text": lambda: [f"{label} {rng.random()}" for label in y],
        "nominal": lambda: pd.DataFrame(rng.choice(["a", "b", None], (1000, 3))).astype("category"),
    }[form]()


@pytest.mark.parametrize("form", ["moons", "separable", "wide", "sparse", "text", "nominal"])
def test_independent_draws_with_equal_targets_have_their_own_origins(form):
    (y, first), (_, second) = draw(form, 0), draw(form, 1)
    table = load(first, y)
    assert table.origin != load(second, y).origin
    assert table.origin == load(table.X[::-1], y[::-1]).origin


def test_different_concepts_on_one_grid_have_their_own_origins():
    grid = np.array(list(np.ndindex(2, 2, 2)))
    origins = {load(grid, (bits >> np.arange(8)) & 1).origin for bits in range(255)}
    assert len(origins) == 255


LABELLED = pd.DataFrame({"x": [1.0, 2.0, 3.0, 4.0], "label": Y})


@pytest.mark.parametrize(
    "y", [LABELLED["label"], LABELLED[["label"]], LABELLED["label"].astype("category")]
)
def test_a_target_left_among_the_features_is_refused(y):
    with pytest.raises(DataError, match=r"X.drop\(columns='label'\)"):
        load(LABELLED, y)


def test_a_target_may_share_its_name_with_another_feature():
    tomorrow = LABELLED["x"].shift(-1, fill_value=5.0)
    assert load(LABELLED, tomorrow).y.tolist() == [2, 3, 4, 5]


def test_a_columns_name_in_place_of_the_column_is_explained():
    with pytest.raises(DataError, match="the column itself"):
        load(LABELLED, "label")


@pytest.mark.parametrize("which", [load_wine, Bunch(data=X, target=Y)])
def test_from_sklearn_takes_only_a_name(which):
    with pytest.raises(DataError, match="takes a name"):
        Dataset.from_sklearn(which)


@pytest.mark.parametrize("number", [int, np.uint64])
def test_groups_may_be_hashes_that_floats_cannot_tell_apart(number):
    hashes = [2**64 - 1, 2**64 - 2, 5, 2**64 - 1]
    assert load(groups=list(map(number, hashes))).groups.tolist() == hashes
    with pytest.raises(DataError, match="y holds integers beyond"):
        load(y=hashes)


def test_polars_data_loads_as_the_same_pandas_data_would():
    polars = pytest.importorskip("polars")
    columns = {"x": [0.5, None, 2.0, 1.0], "word": list("wxyz")}
    table = load(polars.DataFrame(columns), polars.Series(Y), groups=polars.Series([1, 1, 2, 2]))
    assert table.values_key == load(pd.DataFrame(columns), Y, groups=[1, 1, 2, 2]).key
