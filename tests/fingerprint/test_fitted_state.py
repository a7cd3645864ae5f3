import io

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from pytest_mlexp.fingerprint import fingerprint


@pytest.mark.parametrize("algorithm", ["kd_tree", "ball_tree"])
def test_a_search_trees_key_has_its_rows_and_not_its_queries(algorithm):
    X, y = np.random.default_rng(0).normal(size=(80, 2)), np.arange(80) % 2
    model = KNeighborsClassifier(algorithm=algorithm).fit(X, y)
    before = fingerprint(model).key
    model.predict(X)
    assert fingerprint(model).key == before is not None
    assert fingerprint(model.fit(X + 1, y)).key != before


def test_a_tensors_key_has_its_values_and_not_its_address():
    torch = pytest.importorskip("torch")
    layer, file = torch.nn.Linear(3, 2), io.BytesIO()
    torch.save(layer, file)
    first, second = (torch.load(io.BytesIO(file.getvalue()), weights_only=False) for _ in "12")
    assert fingerprint(first).key == fingerprint(second).key is not None
    second.bias.data += 1
    assert fingerprint(first).key != fingerprint(second).key
    assert fingerprint(torch.tensor(1.0)).key != fingerprint(torch.tensor(2.0)).key
