import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_mlexp import DataError, Dataset

CLEAN = "n,pay,town,y\n1,1200.5,Köln,None\n2,?,New York,b\n3,-0.25,NA,b\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, saved_as="utf-8", **options):
        (tmp_path / "d.csv").write_bytes(text.encode(saved_as))
        return Dataset.from_file(tmp_path / "d.csv", **options).load(0)

    return read


def test_numbers_words_and_gaps_are_told_apart(read):
    table = read(CLEAN)
    town = pd.Categorical(["Köln", "New York", None])
    expected = pd.DataFrame({"n": [1, 2, 3], "pay": [1200.5, np.nan, -0.25], "town": town})
    pd.testing.assert_frame_equal(table.X, expected)
    assert table.y.tolist() == ["None", "b", "b"]


SAVED = {
    "semicolons": SEMICOLONS,
    "grouped thousands": SEMICOLONS.replace("1200", "1.200"),
    "quoted thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "quoted decimal commas": CLEAN.replace("1200.5", '"1200,5"').replace("-0.25", '"-0,25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.strip(),
    "spaces": CLEAN.replace(",", " , ").replace("New York ", '"New York"'),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "empty columns": "," + CLEAN.strip().replace("\n", ",,\n,") + ",,",
    "rows end in a comma": CLEAN.replace("b\n", "b,\n"),
    "title": "Pay by town\nExported on 2 May, at noon\n\n" + CLEAN,
    "padded title": "Pay, by town;;;\n;;;\n" + SEMICOLONS,
    "separator line": "sep=;\n" + SEMICOLONS,
    "typeset minus": CLEAN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, form):
    assert read(SAVED[form]).key == read(CLEAN).key


@pytest.mark.parametrize(
    ("text", "message", "options", "first"),
    [
        ('x,y\n"1,234",a\n5,b', "line 2, column 'x'.*decimal=", {"decimal": "."}, [1234, 5]),
        ("x;y\n1.234;a\n5;b", "decimal=", {"decimal": ","}, [1234, 5]),
        ("x;y\n1,234;a\n5;b", "decimal=", {"decimal": ","}, [1.234, 5]),
        ("x,y\n1,a\nn/a,b", "'n/a' in line 3.*missing=", {"missing": "n/a"}, [1, np.nan]),
        ("x,y\n5%,a\n7%,b", r"nominal=\['x'\]", {"nominal": "x"}, ["5%", "7%"]),
        ("x,y\n1.5,a\n2.5,a\nl.5,b", "'l.5' in line 4", {"missing": "l.5"}, [1.5, 2.5, np.nan]),
        ("x;z;y\n1,5;2.5;a", "decimal comma", {"nominal": "z"}, [1.5]),
        ("1,a\n2,b", "header=False", {"header": False}, [1, 2]),
        ("p,a\np,b\nq,a", "header=False", {"header": False}, ["p", "p", "q"]),
        ("400,y\n2,b", "header=True", {"header": True}, [2]),
        (",x,y\n0,7,a\n1,8,b", r"drop=\['column_1'\]", {"drop": "column_1"}, [7, 8]),
        ("x y\n1 a\n2 b", "delimiter=", {"delimiter": " "}, [1, 2]),
    ],
)
def test_doubt_is_an_error_that_names_an_option_which_works(read, text, message, options, first):
    with pytest.raises(DataError, match=message):
        read(text)
    np.testing.assert_array_equal(read(text, **options).X.iloc[:, 0], first)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(read, encoding):
    with pytest.raises(DataError, match="encoding="):
        read(CLEAN, encoding)
    assert read(CLEAN, encoding, encoding=encoding).key == read(CLEAN).key


@pytest.mark.parametrize(
    "cells",
    [["2", "4", "more"], ["08123", "10115"], ["1-2", "3-4"], ["01.02.2024", "03.04.2024"]],
)
def test_codes_and_ranges_are_categories(read, cells):
    assert read("x,y\n" + "".join(f"{cell},a\n" for cell in cells)).X["x"].tolist() == cells


def test_a_class_may_be_called_na(read):
    assert read("x,y\n1,NA\n2,EU", missing=[""]).y.tolist() == ["NA", "EU"]


def test_a_dropped_column_raises_no_doubts(read):
    assert read("price,x,y\n$5,1,a\n$6,2,b", drop="price").X.columns.tolist() == ["x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("x,x,y\n1,2,a", "Duplicate column names: 'x'"),
        (CLEAN + "4,5\n", "Line 5 has 2 cells"),
        (CLEAN + "4,5,5,Oslo,b\n", "Line 5 has 5 cells"),
        ('x,y\n1,a\n2,"b\n3,a\n', "quote in line 3 is never closed"),
        ('x;y\n1;a\n2;"b', "quote in line 3 is never closed"),
    ],
)
def test_a_damaged_file_is_refused(read, text, message):
    with pytest.raises(DataError, match=message):
        read(text)


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=8))
def test_numbers_saved_by_pandas_read_back_exactly(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("csv") / "d.csv"
    for options in ({}, {"sep": ";", "decimal": ","}):
        pd.DataFrame({"x": [0.5, *values], "y": "a"}).to_csv(path, index=False, **options)
        assert Dataset.from_file(path).X["x"].tolist() == [0.5, *values]


def test_true_and_false_are_booleans(read):
    text = "flag,gaps,word,y\nTrue,TRUE,true,false\nFalse,,maybe,true\nTrue,FALSE,false,true\n"
    table = read(text, positive=True)
    word = pd.Categorical(["true", "maybe", "false"])
    expected = pd.DataFrame({"flag": [True, False, True], "gaps": [1, np.nan, 0], "word": word})
    pd.testing.assert_frame_equal(table.X, expected)
    assert table.y.tolist() == [False, True, True]
    assert read(text, nominal="flag").X["flag"].tolist() == ["True", "False", "True"]
