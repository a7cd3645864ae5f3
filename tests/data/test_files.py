import gzip
import os
import zipfile

import numpy as np
import pandas as pd
import pytest

from pytest_mlexp import DataError, Dataset

CLEAN = "id,size,colour,site,w,class\n1,1.5,red,p,1,yes\n5,?,blue,p,2,no\n9,2.5,red,q,3,no\n"


@pytest.fixture
def path(tmp_path):
    (tmp_path / "things.csv").write_text(CLEAN)
    return tmp_path / "things.csv"


def test_columns_take_their_roles(path):
    dataset = Dataset.from_file(path, drop="id", groups="site", sample_weight="w", positive="no")
    table = dataset.load(0)
    expected = {"size": [1.5, np.nan, 2.5], "colour": pd.Categorical(["red", "blue", "red"])}
    pd.testing.assert_frame_equal(table.X, pd.DataFrame(expected))
    assert table.y.tolist() == ["yes", "no", "no"]
    assert table.groups.tolist() == ["p", "p", "q"]
    assert table.sample_weight.tolist() == [1, 2, 3]
    assert (dataset.name, table.positive, table.task) == ("things", "no", "classification")


def test_the_target_may_be_any_column_or_several(path):
    assert Dataset.from_file(path, target="site").y.tolist() == ["p", "p", "q"]
    assert Dataset.from_file(path, drop="class").y.tolist() == [1, 2, 3]
    assert Dataset.from_file(path, target=["id", "w"]).y.shape == (3, 2)


def test_a_dropped_column_keeps_the_origin_but_another_target_does_not(path):
    whole = Dataset.from_file(path).load(0)
    part = Dataset.from_file(path, drop=["size"]).load(0)
    assert (part.origin, part.key != whole.key) == (whole.origin, True)
    assert Dataset(whole.X, whole.y, name="copy").load(0).origin == whole.origin
    assert Dataset.from_file(path, target="colour").load(0).origin != whole.origin


def test_a_relative_path_is_fixed_at_once_but_read_later(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dataset = Dataset.from_file("later.csv")
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(DataError, match=r"Cannot read .*later\.csv"):
        dataset.load(0)
    (tmp_path / "later.csv").write_text(CLEAN)
    assert len(dataset.y) == 3


@pytest.mark.parametrize("old", [False, True])
def test_a_file_is_read_again_only_if_it_changed(path, old):
    if old:
        os.utime(path, (1e9, 1e9))
    dataset = Dataset.from_file(path)
    assert dataset.load(0) is dataset.load(1)
    stat = path.stat()
    path.write_text(CLEAN.replace("1.5", "7.5"))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns + old))
    assert dataset.X["size"][0] == 7.5


def test_parquet_reads_like_csv(path):
    pytest.importorskip("pyarrow")
    pd.read_csv(path, na_values="?").to_parquet(path.with_suffix(".parquet"))
    assert Dataset.from_file(path.with_suffix(".parquet")).load(0).key == (
        Dataset.from_file(path).load(0).key
    )
    path.with_suffix(".parquet").write_text(CLEAN)
    with pytest.raises(DataError, match="no readable Parquet"):
        Dataset.from_file(path.with_suffix(".parquet")).load(0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "klass"}, "no column 'klass'. The columns are 'id', 'size'"),
        ({"drop": ["ID"]}, "no column 'ID'"),
        ({"target": "site", "groups": "site"}, "target cannot"),
        ({"target": "size"}, "y is missing in 1 of 3 rows"),
        ({"encoding": "klingon"}, "encoding="),
    ],
)
def test_bad_options_are_explained(path, options, message):
    with pytest.raises(DataError, match=message):
        Dataset.from_file(path, **options).load(0)


def test_formats_and_options_that_do_not_fit_are_refused_without_a_read():
    with pytest.raises(DataError, match="from_function"):
        Dataset.from_file("book.ods")
    with pytest.raises(DataError, match="missing= is for CSV and Excel files"):
        Dataset.from_file("a.arff", missing="-")
    with pytest.raises(DataError, match="sheet= is for Excel files"):
        Dataset.from_file("a.csv", sheet="May")
    with pytest.raises(DataError, match="Unpack"):
        Dataset.from_file("a.xlsx.zip")


@pytest.mark.parametrize("ending", [".csv.gz", ".CSV.BZ2", ".data.xz", ".zip", ".csv.tar.gz"])
def test_a_compressed_file_reads_like_the_plain_one(path, ending):
    packed = path.with_suffix(ending)
    pd.read_csv(path, dtype=str).to_csv(packed, index=False, lineterminator="\r")
    dataset = Dataset.from_file(packed)
    assert (dataset.name, dataset.load(0).key) == ("things", Dataset.from_file(path).load(0).key)
    for damaged in (packed.read_bytes()[:40], CLEAN.encode()):
        packed.write_bytes(damaged)
        with pytest.raises(DataError, match="cannot be unpacked"):
            dataset.load(0)


def test_an_archive_of_several_files_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "both.zip", "w") as archive:
        archive.writestr("train.csv", CLEAN)
        archive.writestr("test.csv", CLEAN)
    with pytest.raises(DataError, match=r"train\.csv"):
        Dataset.from_file(tmp_path / "both.zip").load(0)


@pytest.mark.parametrize(
    ("name", "options"), [("census.test", {}), ("Messages", {}), ("d.all", {"delimiter": ","})]
)
def test_plain_text_may_have_another_ending(path, name, options):
    assert len(Dataset.from_file(path.rename(path.with_name(name)), **options).y) == 3


@pytest.mark.parametrize("labels", [("0", "1"), ("true", "false"), ("up", "down")])
def test_dropping_rows_without_a_target_is_like_deleting_their_lines(tmp_path, labels):
    kept = "x,kind,g,y\n4,p,a,{0}\n9,q,b,{1}\n5,p,b,{1}\n".format(*labels)
    (tmp_path / "kept.csv").write_text(kept)
    (tmp_path / "all.csv").write_text(kept.replace("9,", ",r,c,\n9,") + "7,p,,NaN\n")
    with pytest.raises(DataError, match="missing in 2 of 5 rows"):
        Dataset.from_file(tmp_path / "all.csv", groups="g").load(0)
    found = Dataset.from_file(tmp_path / "all.csv", groups="g", drop_missing_target=True)
    assert found.load(0).key == Dataset.from_file(tmp_path / "kept.csv", groups="g").load(0).key


def test_weights_are_dropped_with_their_rows(tmp_path):
    path = tmp_path / "d.arff.gz"
    text = b"@attribute x real\n@attribute y {a,b}\n@data\n4,a,{2}\n1,?,{3}\n9,b,{5}\n"
    path.write_bytes(gzip.compress(text))
    table = Dataset.from_file(path, drop_missing_target=True).load(0)
    assert (table.X["x"].tolist(), table.sample_weight.tolist()) == ([4, 9], [2, 5])


@pytest.mark.parametrize("suffix", [".csv", ".arff", ".parquet"])
def test_long_integers_beside_a_gap_stay_distinct(tmp_path, suffix):
    path, accounts = tmp_path / f"d{suffix}", [-(2**60), -(2**60) - 1, None]
    if suffix == ".parquet":
        pyarrow = pytest.importorskip("pyarrow")
        parquet = pytest.importorskip("pyarrow.parquet")
        parquet.write_table(pyarrow.table({"x": accounts, "y": [0.5] * 3}), path)
    else:
        header = "x,y\n" if suffix == ".csv" else "@attribute x integer\n@attribute y real\n@data\n"
        path.write_text(header + "".join(f"{account or '?'},0.5\n" for account in accounts))
    assert Dataset.from_file(path).X["x"].dropna().tolist() == list(map(str, accounts[:2]))
