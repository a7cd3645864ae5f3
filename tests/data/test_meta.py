"""Side columns travel with the rows, and go nowhere else."""

import numpy as np
import pandas as pd
import pytest

from pytest_mlexp import DataError, Dataset
from pytest_mlexp.data.dataset import load_with_meta

X = pd.DataFrame({"x": [0.5, 0.1, 0.7, 0.2]}, index=[7, 3, 9, 5])
Y = [0, 1, 1, 0]
REGIONS = ["north", "south", None, "north"]


def side_columns(dataset):
    return load_with_meta(dataset, 0).meta


@pytest.mark.parametrize(
    "meta",
    [
        {"region": REGIONS},
        pd.DataFrame({"region": REGIONS}, index=X.index),
        pd.Series(REGIONS, index=X.index, name="region"),
    ],
)
def test_side_columns_are_matched_by_position_and_are_in_no_key(meta):
    dataset = Dataset(X, Y, name="d", meta=meta)

    assert side_columns(dataset)["region"].dropna().to_dict() == {
        0: "north",
        1: "south",
        3: "north",
    }
    assert dataset.load(0).key == Dataset(X, Y, name="d").load(0).key


def test_polars_frames_and_loaders_give_side_columns():
    polars = pytest.importorskip("polars")

    def loader():
        return {"data": X, "target": Y, "meta": polars.DataFrame({"age": [4, 3, 2, 1]})}

    assert side_columns(Dataset.from_function(loader))["age"].tolist() == [4, 3, 2, 1]


@pytest.mark.parametrize(
    ("meta", "message"),
    [
        (["region"], "columns themselves"),
        (np.zeros((4, 1)), "columns themselves"),
        ({"region": REGIONS[:3]}, "4 rows but the side column 'region'"),
        ({"region": "north"}, "one value for each row"),
        (pd.DataFrame(np.zeros((4, 2)), columns=["a", "a"]), "Duplicate"),
        (pd.DataFrame({"region": REGIONS}, index=[3, 7, 9, 5]), "index of meta disagrees"),
        ({"region": pd.Series(REGIONS, index=[3, 7, 9, 5])}, "disagrees"),
    ],
)
def test_side_columns_that_do_not_fit_the_rows_are_refused(meta, message):
    with pytest.raises(DataError, match=message):
        Dataset(X, Y, name="d", meta=meta).load(0)


def test_a_files_side_columns_are_no_features_and_follow_its_rows_and_edits(tmp_path):
    path = tmp_path / "loans.csv"
    text = "x,default,region\n0.5,no,north\n0.3,,west\n0.1,yes,south\n0.7,yes,east\n0.2,no,north\n"
    path.write_text(text)
    dataset = Dataset.from_file(path, meta="region", drop_missing_target=True)
    key = dataset.load(0).key

    assert list(dataset.X) == ["x"]
    assert side_columns(dataset)["region"].tolist() == ["north", "south", "east", "north"]

    path.write_text(text.replace("east", "west"))

    assert side_columns(dataset)["region"][2] == "west"
    assert dataset.load(0).key == key
    assert Dataset.from_file(path, drop="region", drop_missing_target=True).load(0).key == key


@pytest.mark.parametrize(("meta", "message"), [("regoin", "no column"), ("y", "side column")])
def test_a_side_column_must_exist_and_not_be_the_target(tmp_path, meta, message):
    (tmp_path / "d.csv").write_text("x,region,y\n0.5,a,no\n0.1,b,yes\n")

    with pytest.raises(DataError, match=message):
        Dataset.from_file(tmp_path / "d.csv", target="y", meta=meta).load(0)
