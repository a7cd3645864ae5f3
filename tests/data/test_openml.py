"""OpenML, from the replies that scikit-learn ships for its own tests. Nothing is downloaded."""

import gzip
import io
from pathlib import Path
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets
from scipy import sparse

from pytest_mlexp import DataError, Dataset
from pytest_mlexp.data import dataset
from pytest_mlexp.data.cache import TableCache
from pytest_mlexp.data.formats.arff import read_arff

REPLIES = Path(sklearn.datasets.__file__).parent / "tests" / "data" / "openml"
PATTERNS = {
    "download": "data-*",
    "features": "*-jdf-{}.*",
    "qualities": "*-jdq-{}.*",
    "": "*-jd-{}.*",
}
TITANIC, CPU, EMOTIONS, AUSTRALIAN = 40945, 561, 40589, 292


class Reply(io.BytesIO):
    def info(self):
        return {"Content-Encoding": "gzip"}


@pytest.fixture
def openml(monkeypatch, tmp_path):
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(tmp_path))
    monkeypatch.setattr(dataset, "CACHE", TableCache(limit=1 << 30))

    def serve(data_id, **options):
        def urlopen(request):
            serve.requests.append(request.full_url)
            pattern = next(PATTERNS[word] for word in PATTERNS if word in request.full_url)
            return Reply(next(REPLIES.glob(f"id_{data_id}/{pattern.format(data_id)}")).read_bytes())

        monkeypatch.setattr("sklearn.datasets._openml.urlopen", urlopen)
        return Dataset.from_openml(data_id, **options)

    serve.requests = []
    return serve


def test_classes_named_by_numbers_are_classes(openml):
    table = openml(TITANIC, positive="1").load(0)
    assert (table.task, table.X.shape) == ("classification", (1309, 13))
    assert pd.Series(table.y).value_counts().to_dict() == {"0": 809, "1": 500}


@pytest.mark.parametrize("data_id", [2, 61, 62, CPU, 1119, 40966, TITANIC, 42585])
def test_every_cell_is_as_in_the_arff_file(openml, data_id):
    X = openml(data_id).X
    packed = next(REPLIES.glob(f"id_{data_id}/data-*")).read_bytes()
    expected, _ = read_arff(gzip.decompress(packed).decode())
    for name, column in X.items():
        assert (column.dtype == "category") == (expected[name].dtype == "category"), name
        assert column.isna().tolist() == expected[name].isna().tolist(), name
        if expected[name].dtype == float:
            np.testing.assert_allclose(column, expected[name], rtol=1e-14)
        else:
            assert column.dropna().tolist() == expected[name].dropna().tolist(), name


def test_a_numeric_target_is_a_quantity(openml):
    assert openml(CPU).load(0).task == "regression"
    assert openml(TITANIC, target="sibsp").load(0).task == "regression"


def test_sparse_data_stays_sparse(openml):
    with pytest.warns(UserWarning, match="inactive"):
        table = openml(AUSTRALIAN).load(0)
    assert (sparse.issparse(table.X), table.task) == (True, "classification")


def test_a_target_must_be_named_if_openml_has_none(openml):
    with pytest.raises(DataError, match="target="):
        openml(42074).load(0)


def test_there_may_be_several_targets(openml):
    assert openml(EMOTIONS).y.shape == (13, 6)
    assert set(openml(EMOTIONS, target="happy.pleased").y) == {"TRUE", "FALSE"}


def test_it_is_downloaded_once_and_only_when_needed(openml):
    iris = openml(61)
    assert (iris.name, openml.requests) == ("openml-61", [])
    assert iris.load(0) is iris.load(1)
    assert len(openml.requests) == len(set(openml.requests)) == 4


def test_a_failed_download_is_explained(monkeypatch):
    def fetch(**options):
        raise URLError("no route")

    monkeypatch.setattr(sklearn.datasets, "fetch_openml", fetch)
    with pytest.raises(DataError, match=r"no route.*from_file"):
        Dataset.from_openml(4).load(0)
