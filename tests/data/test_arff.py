import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_mlexp import DataError, Dataset
from pytest_mlexp.data.formats.arff import read_arff

HEADER = "@relation r\n@attribute 'the size' real\n@attribute c {a, 'b, c', '?'}\n@data\n"


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "0,a\n?,'b, c'\n2,'?'\n3,?",
        HEADER + '0 , a % first, of four\n\n% note\n? , "b, c"\n\'2\',"?",\n3,?\n',
        HEADER + "0\ta\n? 'b, c'\n2 '?'\n3 ?",
        HEADER + "{}\n{0 ?, 1 'b, c'}\n{1 '?',0 2}\n{0 3,1 ?}",
        '@RELATION r\n@ATTRIBUTE\t"the size"\tINTEGER [0,9] % cm\n'
        "@attribute c{a,\n 'b, c',\n '?'}\n@DATA % rows\n0,a\n?,'b, c'\n2,'?'\n3,?",
    ],
)
def test_each_spelling_gives_the_same_table(text):
    nominal = pd.Categorical.from_codes([0, 1, 2, -1], ["a", "b, c", "?"])
    frame, weights = read_arff(text)
    pd.testing.assert_frame_equal(
        frame, pd.DataFrame({"the size": [0, np.nan, 2, 3], "c": nominal})
    )
    assert weights is None


def test_instance_weights_become_sample_weights(tmp_path):
    path = tmp_path / "weighted.arff"
    text = HEADER + "1,a,{0.5}\n2,a\n{0 3}, {2}\n4,'b, c' {3}\n"
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    table = Dataset.from_file(path).load(0)
    assert table.sample_weight.tolist() == [0.5, 1, 2, 3]
    assert table.X["the size"].tolist() == [1, 2, 3, 4]


@given(st.lists(st.text("ab ,%{}?'\"\\\n\t0", max_size=6), min_size=2, max_size=2))
def test_any_quoted_string_reads_back(strings):
    def quote(text):
        return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"

    header = "@attribute a string\n@attribute b string\n@data\n"
    frame, _ = read_arff(header + ",".join(map(quote, strings)))
    assert frame.iloc[0].tolist() == strings


def test_dates_with_a_zone_become_utc():
    frame, _ = read_arff("@attribute t date \"dd/MM/yyyy HH:mmZ\"\n@data\n'02/01/2020 12:00+0200'")
    assert frame["t"][0] == pd.Timestamp("2020-01-02 10:00")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,a\n2", "Line 6: the row has 1 values, but the header declares 2"),
        (HEADER + "1,a,a", "Line 5: the row has 3 values"),
        (HEADER + "1,a\n1,z", "Line 6, attribute 'c': 'z' is none of the declared"),
        (HEADER + "one,a", "Line 5, attribute 'the size': 'one' is no number"),
        (HEADER + ",a", "'' is no number"),
        (HEADER + "1,'a", "quotes"),
        (HEADER + "{2 a}", "index 2"),
        (HEADER + "{0 1", "sparse row"),
        ("a,b\n1,2", "Line 1: expected '@attribute"),
        ("@attribute a real", "no @data"),
        ("@attribute a b real\n@data", "quote a name"),
        ("@attribute a {x,y\n@data", "closing brace"),
        ("@attribute a real\n@attribute a real\n@data", "Duplicate column names"),
        ("@attribute a date ww\n@data", "'ww' is not supported"),
        ("@attribute a date yyyy\n@data\nsoon", "Line 3, attribute 'a'"),
    ],
)
def test_a_damaged_file_is_refused_with_its_line(text, message):
    with pytest.raises(DataError, match=message):
        read_arff(text)
