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
        (
            "so dull,no\nfun,yes\nawful,no",
            "header=False",
            {"header": False},
            ["so dull", "fun", "awful"],
        ),
        ("nan,a\n2,b\n5,c", "header=False", {"header": False}, [np.nan, 2, 5]),
        ('x,y\n"p,a\nq,b\nr "s,a', "line 2.*quoted=False", {"quoted": False}, ['"p', "q", 'r "s']),
        ("May, 2020\nx,y\n7,a\n2,b", "skip_lines=1", {"skip_lines": 1}, [7, 2]),
        ("By, me\nx,y\np,a\np,a\np,a", "skip_lines=1", {"skip_lines": 1}, ["p"] * 3),
        ("x,y\nmany,c\n7,a\n2,b", "header=True", {"header": True}, ["many", "7", "2"]),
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
    [
        ["2", "4", "more"],
        ["08123", "10115"],
        ["1-2", "3-4"],
        ["01.02.2024", "03.04.2024"],
        ["042.9", "042.90", "401.1"],
    ],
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
        ("x,y\np,a\nx,y\nq,b", "Line 3 repeats the first row"),
        ("x,z,y\n-,,m\n7,p,2\n3,q,9", "Line 2 is unlike the rows below it"),
        ("town,x,y\nA,2,10\nB,5,30\nTotal,7,40", "Line 4 holds the totals"),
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


def one_column(*cells):
    return "x\ty\n" + "".join(f"{cell}\ta\n" for cell in cells)


@pytest.mark.parametrize(
    "texts",
    [['"Call me', "ok", 'a 5" nail'] * 2, ['"never closed', "ok"], ['"Hi" she said', '"Bye"']],
)
def test_quotes_that_do_not_pair_are_text_in_a_tsv(read, texts):
    assert read(one_column(*texts)).X["x"].tolist() == texts


def test_a_tsv_may_quote_its_cells(read):
    assert read(one_column('"a\tb"', '"c ""d""\ne"')).X["x"].tolist() == ["a\tb", 'c "d"\ne']


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_quotes_that_pair_across_rows_are_ambiguous(read, delimiter):
    text = one_column('"bolt', "nut", 'nail 5"').replace("\t", delimiter)
    with pytest.raises(DataError, match="line 2 joins lines"):
        read(text)
    assert [len(read(text, quoted=quoted).y) for quoted in (False, True)] == [3, 1]


@given(st.lists(st.text('ab", \n', min_size=1, max_size=5), min_size=1, max_size=5))
def test_texts_saved_by_pandas_read_back(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("csv") / "d.csv"
    texts = [f'"{text}"' for text in texts]
    for sep in ",\t":
        pd.DataFrame({"x": texts, "n": 5, "y": "a"}).to_csv(path, index=False, sep=sep)
        assert Dataset.from_file(path, quoted=True).X["x"].tolist() == texts


@pytest.mark.parametrize(
    "comments", ["# one, two, three, four, five\n", "# a, b, c, d\n#\n", "#v2\n# by a, b, c, d\n"]
)
def test_comments_above_the_header_are_skipped(read, comments):
    assert read(comments + CLEAN).key == read(CLEAN).key


@pytest.mark.parametrize("name", ["#", "# n", "#n"])
def test_a_header_may_start_like_a_comment(read, name):
    table = read(f"# made by hand\n{name},z,y\n5,p,a\n3,q,b\n")
    assert table.X[name].tolist() == [5, 3]


def test_a_file_without_names_may_have_a_title_but_loses_no_row(read):
    assert (
        len(read("|fold 3\n# a, b\n#fff,5,a\n#000,2,b\nred,7,b\n", header=False, skip_lines=2).y)
        == 3
    )
    assert len(read("|fold 3\n5,,\n2,p,b\n7,q,b\n", header=False, target="column_1").y) == 3
    assert len(read("# a, b\n#fff,5,a\n#000,2,b\nred,7,b\n", header=False).y) == 3


@pytest.mark.parametrize("gap", ["NaN", "nan", "NAN", "-nan"])
def test_nan_is_a_gap_among_numbers_and_booleans(read, gap):
    np.testing.assert_array_equal(read(one_column(7, gap, 2)).X["x"], [7, np.nan, 2])
    np.testing.assert_array_equal(read(one_column("true", gap)).X["x"], [1, np.nan])


def test_nan_is_a_name_among_names(read):
    assert read(one_column("Nan", "Bo", "NaN")).X["x"].dropna().tolist() == ["Nan", "Bo"]


@pytest.mark.parametrize("marker", ["-99", "-99.0", "-99,0"])
def test_a_missing_number_is_matched_by_value(read, marker):
    table = read(one_column("1,5", "-99", "-99,00", "99"), missing=marker)
    np.testing.assert_array_equal(table.X["x"], [1.5, np.nan, np.nan, 99])


def test_a_marker_does_not_match_a_code(read):
    assert read(one_column("00", "0", "01"), missing="0").X["x"].dropna().tolist() == ["00", "01"]


def test_padded_measurements_and_large_quantities_are_numbers(read):
    assert read(one_column("05.3", "12.0")).X["x"].tolist() == [5.3, 12]
    assert read(one_column("1e20", 10**20, "0.5")).X["x"].tolist() == [1e20, 1e20, 0.5]


@pytest.mark.parametrize(
    ("cells", "groups"), [(["2.1", "2.10"], ["2.1", "2.10"]), (["7", "7.0", "10"], [7, 7, 10])]
)
def test_groups_are_neither_merged_nor_split(read, cells, groups):
    text = "g,x,y\n" + "".join(f"{cell},5,a\n" for cell in cells)
    assert read(text, groups="g").groups.tolist() == groups


def test_aligned_columns_may_mix_spaces_and_tabs(read):
    text = ' 8.5   ?  70\t"a\tb" \n12.0  3.5  71 \t"c d"\n'
    with pytest.raises(DataError, match='delimiter=" "'):
        read(text, header=False)
    table = read(text, header=False, delimiter=" ")
    np.testing.assert_array_equal(table.X, [[8.5, np.nan, 70], [12, 3.5, 71]])
    assert table.y.tolist() == ["a\tb", "c d"]


def test_a_row_that_is_only_called_a_total_is_data(read):
    assert len(read("film,x,y\nUp,2,a\nJaws,3,b\nTotal Recall,4,a\n").y) == 3


def test_invisible_differences_make_no_second_category(read):
    cells = "Bad K\u00f6sen", "Bad Ko\u0308sen", "Bad\u00a0K\u00f6sen"
    assert read(one_column(*cells)).X["x"].nunique() == 1


@pytest.mark.parametrize("twin", ["High", "high.", "\uff48igh"])
def test_two_spellings_of_a_category_are_ambiguous(read, twin):
    text = one_column(*["high", "low"] * 3, twin)
    with pytest.raises(DataError, match="line 8, column 'x' looks like another spelling of 'high'"):
        read(text)
    assert read(text, nominal="x").X["x"].nunique() == 3


@pytest.mark.parametrize("cells", [["m", "M"] * 3, ["Ok.", "ok", "See you", "Call me"]])
def test_letters_and_free_text_may_differ_in_case(read, cells):
    assert read(one_column(*cells)).X["x"].tolist() == cells


def test_a_rare_value_in_the_first_row_is_data(read):
    assert len(read("x,n,y\nrare,5,a\n" + "usual,5,a\n" * 3).y) == 4


def test_a_cell_may_hold_a_line_break_and_delimiters(read):
    assert read('x,y\n"Dear Bo,\nyes, no, maybe",a').X["x"].tolist() == ["Dear Bo,\nyes, no, maybe"]
