import sys
from datetime import date

import numpy as np
import pytest

from pytest_mlexp import DataError, Dataset

openpyxl = pytest.importorskip("openpyxl")

ROWS = [
    ["n", "pay", "zip", "since", "member", "y"],
    [1, 1.234, "08123", date(2020, 3, 4), True, "None"],
    [2, None, "10115", date(2021, 12, 1), False, "b"],
    [3, -0.5, "NA", date(2021, 1, 2), True, "b"],
]
CSV = """n,pay,zip,since,member,y
1,1.234,08123,2020-03-04,true,None
2,,10115,2021-12-01,false,b
3,-0.5,NA,2021-01-02,true,b
"""


@pytest.fixture
def save(tmp_path):
    def save(**sheets):
        book = openpyxl.Workbook()  # its first sheet stays empty
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


@pytest.mark.parametrize("rows", [ROWS, [["Pay in May"], [], *([None, *row] for row in ROWS)]])
def test_a_sheet_reads_like_the_same_table_in_csv(save, tmp_path, rows):
    (tmp_path / "d.csv").write_text(CSV)
    expected = Dataset.from_file(tmp_path / "d.csv").load(0)
    assert Dataset.from_file(save(notes=[["From payroll"]], pay=rows)).load(0).key == expected.key


def test_one_of_several_sheets_must_be_named(save):
    path = save(may=ROWS, june=ROWS[:3])
    with pytest.raises(DataError, match=r"'may', 'june'. Pass one as sheet="):
        Dataset.from_file(path).load(0)
    with pytest.raises(DataError, match="no sheet 'july'"):
        Dataset.from_file(path, sheet="july").load(0)
    assert len(Dataset.from_file(path, sheet="june").y) == 2


def test_an_error_in_a_cell_is_no_silent_gap(save):
    path = save(s=[[], ["x", "y"], [1.5, "a"], ["#DIV/0!", "b"]])
    with pytest.raises(DataError, match="'#ERROR' in line 4"):
        Dataset.from_file(path).load(0)
    np.testing.assert_array_equal(Dataset.from_file(path, missing="#ERROR").X["x"], [1.5, np.nan])


def test_a_number_typed_as_text_does_not_change_the_real_numbers(save):
    path = save(s=[["x", "y"], [1.234, "a"], ["2,5", "b"]])
    with pytest.raises(DataError, match="'2,5' in line 3"):
        Dataset.from_file(path).load(0)
    assert Dataset.from_file(path, decimal=",").X["x"].tolist() == [1.234, 2.5]


def test_a_file_that_is_no_workbook_is_refused(tmp_path):
    (tmp_path / "d.xlsx").write_text(CSV)
    with pytest.raises(DataError, match="no readable Excel"):
        Dataset.from_file(tmp_path / "d.xlsx").load(0)


def test_the_extra_is_named_if_it_is_not_installed(save, monkeypatch):
    path = save(other=ROWS)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(DataError, match=r"pytest-mlexp\[excel\]"):
        Dataset.from_file(path).load(0)
