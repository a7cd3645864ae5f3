"""Public files, against what Weka and other readers find in them."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.io.arff import loadarff

from pytest_mlexp import DataError, Dataset
from pytest_mlexp.data.formats.arff import read_arff
from pytest_mlexp.data.formats.delimited import read_delimited
from pytest_mlexp.data.formats.layout import CsvOptions
from pytest_mlexp.data.formats.roles import Roles


def cases(folder, suffix):
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    assert {path.name for path in folder.glob(f"*{suffix}")} <= expected.keys()
    found = [(folder / name, facts) for name, facts in expected.items() if name.endswith(suffix)]
    assert found
    return found


@pytest.mark.parametrize("folder", ["uci", "uci_extra"])
def test_uci_problems_have_their_known_shapes(shared_data, folder):
    origins = []
    for path, facts in cases(shared_data / folder, ".arff"):
        table = Dataset.from_file(path, target=facts["target"]).load(0)
        found = {
            "rows": len(table.y),
            "features": table.X.shape[1],
            "nominal_features": table.X.select_dtypes("category").shape[1],
            "classes": len(set(table.y)) if table.task == "classification" else None,
            "missing_cells": table.X.isna().sum().sum(),
        }
        assert found == {name: facts[name] for name in found}, path.name
        origins.append(table.origin)
    assert len(set(origins)) == len(origins)


@pytest.mark.parametrize("name", ["credit-a", "labor", "sonar", "vowel"])
def test_every_cell_equals_what_scipy_reads(shared_data, name):
    path = shared_data / "uci" / f"{name}.arff"
    frame, _ = read_arff(path.read_text())
    records, _ = loadarff(path)
    for column, field in zip(frame, records.dtype.names, strict=True):
        if frame[column].dtype == float:
            np.testing.assert_array_equal(frame[column], records[field])
        else:
            cells = ["?" if pd.isna(cell) else cell for cell in frame[column]]
            assert cells == [cell.decode().strip("'") for cell in records[field]]


def test_arff_samples_read_as_in_weka(shared_data):
    kinds = {"numeric": "f", "nominal": "O", "string": "O", "date": "M"}
    for path, facts in cases(shared_data / "formats", ".arff"):
        if "relational" in facts["types"]:
            with pytest.raises(DataError, match="no flat table"):
                Dataset.from_file(path).load(0)
            continue
        frame, _ = read_arff(path.read_text(encoding="utf-8"))
        assert (list(frame), len(frame)) == (facts["names"], facts["rows"]), path.name
        assert [dtype.kind for dtype in frame.dtypes] == [kinds[kind] for kind in facts["types"]]
        nominal = frame.select_dtypes("category")
        assert {name: list(nominal[name].cat.categories) for name in nominal} == facts["levels"]
        for row, cells in enumerate(facts.get("data", [])):
            for column, (cell, kind) in enumerate(zip(cells, facts["types"], strict=True)):
                found = frame.iat[row, column]
                if cell is None:
                    assert pd.isna(found), path.name
                else:
                    assert found == (pd.Timestamp(cell) if kind == "date" else cell), path.name


def test_csv_samples_read_as_published(shared_data):
    for path, facts in cases(shared_data / "formats", ".csv"):
        frame = read_delimited(path.read_text(encoding="utf-8"), CsvOptions(), Roles())
        texts = [
            ["" if pd.isna(x) else x if isinstance(x, str) else f"{x:g}" for x in row]
            for row in frame.itertuples(index=False)
        ]
        assert (list(frame), texts) == (facts["names"], facts["data"]), path.name
