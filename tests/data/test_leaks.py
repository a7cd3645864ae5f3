"""Each guard refuses its leak in any spelling, yields to `allow`, and passes ordinary data."""

import importlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.datasets import make_blobs, make_classification, make_regression
from sklearn.dummy import DummyRegressor

from pytest_mlexp import DataError, Dataset, UsageError, make_concept
from pytest_mlexp.spec.problem import Problem
from pytest_mlexp.spec.splits import make_splits

N = 120
RNG = np.random.default_rng(5)
NOISE = pd.DataFrame(RNG.normal(size=(N, 3)), columns=["a", "b", "c"])
SORTED = np.repeat(["ash", "elm", "oak"], N // 3)
ORDER = RNG.permutation(N)
COUNT = np.arange(N)
WALK = RNG.normal(size=N).cumsum()
DAYS = pd.date_range("2019-01-01", periods=N)
SUBJECTS = np.tile(np.arange(12), 10)


def load(X, y, **options):
    return Dataset(X, y, name="d", **options).load(0)


def split(dataset, cv=None):
    table = dataset.load(0)
    return make_splits(cv, Problem(table, table.task or "regression"), 0, dataset.allow)


@pytest.mark.parametrize(
    "numbers",
    [COUNT, 9000 - COUNT, COUNT * 100.0 + 7, np.sort(RNG.choice(4 * N, N, replace=False))],
    ids=["from 0", "falling", "in hundreds", "filtered"],
)
@pytest.mark.parametrize("y", [SORTED, np.sort(WALK)], ids=["classes", "quantities"])
@pytest.mark.parametrize("rows", [COUNT, ORDER], ids=["in order", "shuffled since"])
def test_a_row_number_along_a_sorted_target_is_refused(numbers, y, rows):
    X = NOISE.assign(specimen=numbers).iloc[rows]
    with pytest.raises(DataError, match=r"'specimen' numbers the rows.*drop.*allow='row_number'"):
        load(X, y[rows])
    load(X, y[rows], allow="row_number")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda X: X.to_numpy(object)])
def test_giveaways_are_found_in_any_container(form):
    with pytest.raises(DataError, match="column 3 numbers the rows"):
        load(form(NOISE.assign(n=COUNT)), SORTED)
    with pytest.raises(DataError, match="column 3 holds the target"):
        load(form(NOISE.assign(n=COUNT // 40)), SORTED)


def test_a_file_is_guarded_each_time_that_it_is_not_allowed(tmp_path):
    NOISE.assign(nr=COUNT, tree=SORTED).to_csv(path := tmp_path / "trees.csv", index=False)
    assert "nr" in Dataset.from_file(path, allow="row_number").X
    with pytest.raises(DataError, match="drop='nr'"):
        Dataset.from_file(path).load(0)
    assert "nr" not in Dataset.from_file(path, drop="nr").X


@pytest.mark.parametrize(
    ("column", "y"),
    [
        (SORTED, SORTED),
        (pd.Categorical(SORTED).rename_categories(["z", "x", "y"]), SORTED),
        (COUNT % 2 == 0, COUNT % 2),
        (np.where(COUNT < 5, -1.5, 0), COUNT < 5),
        (WALK.astype(np.float32), WALK),
        (ORDER**2, ORDER**2),
        (WALK, np.c_[WALK[::-1], WALK]),
    ],
    ids=["same", "relabelled", "negated", "rare", "float32", "counts", "second target"],
)
def test_the_target_under_another_name_is_refused(column, y):
    X = NOISE.assign(code=column)
    with pytest.raises(DataError, match=r"'code' holds the target.*allow='target_in_features'"):
        load(X, y)
    load(X, y, allow=["target_in_features"])


@pytest.mark.parametrize(
    ("X", "y"),
    [
        pytest.param(NOISE.assign(id=COUNT), SORTED[ORDER], id="a harmless row number"),
        pytest.param(NOISE.assign(day=COUNT), WALK, id="a trend"),
        pytest.param(COUNT[:, None], SORTED, id="a lone count"),
        pytest.param(NOISE.sort_values("a"), SORTED, id="a sorted measurement"),
        pytest.param(NOISE.assign(price=np.sort(RNG.choice(10**6, N))), SORTED, id="sorted prices"),
        pytest.param(NOISE.assign(age=COUNT // 3), SORTED, id="sorted ages"),
        pytest.param(NOISE.assign(name=[f"n{i}" for i in ORDER]), SORTED, id="names"),
        pytest.param(NOISE.assign(sign=np.r_[1, COUNT[1:] % 2]), COUNT % 2, id="one miss"),
        pytest.param(NOISE.assign(ash=SORTED == "ash"), SORTED, id="a mark of one class"),
        pytest.param(NOISE.assign(bags=[[i] for i in COUNT]), SORTED, id="lists in cells"),
        pytest.param(NOISE, 2 * NOISE["a"].to_numpy() + 1, id="a noiseless line"),
        pytest.param(np.eye(N), COUNT == 3, id="a match by chance"),
        pytest.param(*make_blobs(N, cluster_std=0.01, shuffle=False, random_state=0), id="blobs"),
        pytest.param(*make_classification(N, class_sep=9, shuffle=False, random_state=0), id="far"),
        pytest.param(*make_regression(N, 4, n_informative=1, random_state=0), id="one cause"),
    ],
)
def test_ordinary_data_passes(X, y):
    assert len(split(Dataset(X, y, name="d"), 3).design.splits) == 3


def test_a_generated_concept_may_rest_on_one_nominal_feature():
    dataset = Dataset.from_function(make_concept, n_features=1, nominal_share=1, n_classes=3)
    assert all(len(dataset.load(seed).y) == 500 for seed in range(5))


def test_no_dataset_of_the_example_suite_is_refused():
    datasets = []
    for path in Path(__file__).parents[2].glob("example_suite/test_*.py"):
        for value in vars(importlib.import_module(f"example_suite.{path.stem}")).values():
            items = value if isinstance(value, list) else [value]
            datasets += [item for item in items if isinstance(item, Dataset)]
    assert len(datasets) > 15
    assert all(split(dataset, 2).design.rows for dataset in datasets)


@pytest.mark.parametrize("folder", ["uci", "uci_extra"])
def test_no_public_problem_is_refused(shared_data, folder):
    expected = json.loads((shared_data / folder / "expected.json").read_text(encoding="utf-8"))
    for name, facts in expected.items():
        path, drop = shared_data / folder / name, facts.get("drop_columns", ())
        assert split(Dataset.from_file(path, target=facts["target"], drop=drop), 2).design.rows


def test_no_column_of_a_public_sample_is_refused_as_a_target(shared_data):
    refusals = set()
    for path in [*shared_data.glob("formats/*.arff"), *shared_data.glob("formats/*.csv")]:
        facts = json.loads(path.with_name("expected.json").read_text(encoding="utf-8"))[path.name]
        for target in [None, *facts["names"]]:
            try:
                split(Dataset.from_file(path, target=target), ms.KFold(2))
            except (DataError, UsageError) as error:  # most are too small to be learning problems
                if "allow=" in str(error):
                    refusals.add((path.name, target))
    assert not refusals


@pytest.mark.parametrize("part", ["y", "groups", "sample_weight"])
def test_an_index_in_another_order_is_refused(part):
    parts = {"y": WALK, "groups": SUBJECTS, "sample_weight": COUNT + 1}
    parts[part] = pd.Series(parts[part])
    with pytest.raises(DataError, match=rf"index of {part}.*{part}.loc\[X.index\]"):
        load(NOISE.iloc[ORDER], **parts)
    assert load(NOISE.iloc[ORDER], **parts, allow="index_mismatch").y.tolist() == WALK.tolist()


def test_indexes_of_different_rows_are_refused():
    with pytest.raises(DataError, match="index of y"):
        load(NOISE.drop(index=3), pd.Series(WALK).drop(index=90))


@pytest.mark.parametrize("index", [DAYS, COUNT * 2, pd.MultiIndex.from_arrays([SUBJECTS, COUNT])])
def test_a_series_without_labels_of_its_own_goes_by_position(index):
    assert load(NOISE.set_axis(index), pd.Series(WALK)).y.tolist() == WALK.tolist()


HOLDOUT = [(COUNT[:90], COUNT[90:])]


@pytest.mark.parametrize("cv", [HOLDOUT, ms.PredefinedSplit((COUNT >= 100) - 1), ms.KFold(3)])
def test_splits_may_not_cut_through_groups(cv):
    with pytest.raises(UsageError, match=r"one group.*allow='split_groups'"):
        split(Dataset(NOISE, WALK, groups=SUBJECTS, name="d"), cv)
    allowed = Dataset(NOISE, WALK, groups=SUBJECTS, name="d", allow="split_groups")
    assert not split(allowed, cv).design.grouped


def test_a_forecast_may_test_on_later_rows_of_a_group():
    assert split(Dataset(NOISE, WALK, groups=SUBJECTS, name="d"), ms.TimeSeriesSplit(3))
    assert split(Dataset(NOISE.set_axis(DAYS), WALK, groups=SUBJECTS, name="d"), HOLDOUT)


DATED = {
    "index": NOISE.set_axis(DAYS),
    "periods": NOISE.set_axis(DAYS.to_period()),
    "level": NOISE.set_axis(pd.MultiIndex.from_arrays([SUBJECTS, DAYS])),
    "zoned": NOISE.assign(seen=DAYS.tz_localize("UTC")),
    "objects": NOISE.assign(seen=DAYS.date),
    "gaps": NOISE.assign(seen=DAYS.where(COUNT % 9 > 0)),
    "ties": NOISE.assign(seen=DAYS[COUNT // 7]),
    "text": NOISE.assign(seen=pd.Categorical(DAYS.strftime("%Y-%m-%d %H:%M"))),
    "day first": NOISE.assign(seen=DAYS.strftime("%d.%m.%Y")),
    "month first": NOISE.assign(seen=DAYS.strftime("%m/%d/%Y")),
}


@pytest.mark.parametrize("X", DATED.values(), ids=DATED)
def test_dated_rows_are_split_in_order_of_time(X):
    where = "the column 'seen'" if "seen" in X else "the index"
    for rows in (COUNT, ORDER):
        for cv in (None, ms.ShuffleSplit(1)):
            with pytest.raises(UsageError, match=f"dated by {where}.*TimeSeriesSplit"):
                split(Dataset(X.iloc[rows], WALK[rows], name="d"), cv)
    for rows in (COUNT[::-1], ORDER):
        for cv in (ms.TimeSeriesSplit(3), HOLDOUT):
            with pytest.raises(UsageError, match=f"{where}.*oldest first.*'shuffled_dates'"):
                split(Dataset(X.iloc[rows], WALK[rows], name="d"), cv)
    for cv in (ms.TimeSeriesSplit(3), HOLDOUT, ms.KFold(4)):
        assert split(Dataset(X, WALK, name="d"), cv)


def test_the_index_of_y_dates_the_rows_of_an_array():
    with pytest.raises(UsageError, match="dated by the index"):
        split(Dataset(NOISE.to_numpy(), pd.Series(WALK, index=DAYS), name="d"))


def test_dates_that_do_not_order_the_rows_are_features():
    X = NOISE.assign(born=DAYS[ORDER], exported=DAYS[0])
    assert split(Dataset(X, WALK, name="d"))
    assert split(Dataset(X.assign(seen=DAYS), WALK, name="d"), ms.TimeSeriesSplit(3))


def test_dated_rows_may_be_split_by_group():
    assert split(Dataset(DATED["index"], WALK, groups=SUBJECTS, name="d")).design.groups == 12


def test_allowing_a_leak_holds_for_that_dataset_alone(lab):
    X = DATED["index"]
    allowed = Dataset(X, WALK, name="d", allow="shuffled_dates")
    assert len(lab.evaluate(DummyRegressor(), allowed, cv=3).frame()) == 3
    with pytest.raises(UsageError, match="dated"):
        lab.evaluate(DummyRegressor(), Dataset(X, WALK, name="d"), cv=3)
    assert allowed.load(0).key == load(X, WALK).key


def test_an_unknown_leak_is_refused_with_the_known_ones():
    with pytest.raises(DataError, match=r"'rownumber' is not understood.*'row_number'"):
        load(NOISE, WALK, allow="rownumber")
