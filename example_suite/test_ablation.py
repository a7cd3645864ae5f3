"""Why does naive Bayes beat nearest neighbours on the wine data?

The guess: one feature runs into the thousands and drowns the others in every distance. If so,
taking logarithms, which puts all features on a relative scale, helps the weaker learner, leaves the
stronger alone, and closes the gap. Each of the three could fail: a logarithm changes the shape of
what naive Bayes models, where a change of units would not.
"""

import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from pytest_mlexp import Dataset, Parameter

ALGORITHMS = {
    "bayes": Pipeline([("scale", "passthrough"), ("model", GaussianNB())]),
    "neighbours": Pipeline([("scale", "passthrough"), ("model", KNeighborsClassifier())]),
}
SCALE = Parameter("scale", {"raw": "passthrough", "log": FunctionTransformer(np.log)})
WINE = Dataset.from_sklearn("wine")
NEGLIGIBLE = 0.06  # about one wine in a test fold of 18


@pytest.fixture(scope="module")
def results(mlexp):
    return mlexp.evaluate(ALGORITHMS, WINE, metrics=["accuracy"], factors=[SCALE])


def test_there_is_a_gap(results):
    raw = results.where(scale="raw")

    assert raw["bayes"].beats(raw["neighbours"], by=NEGLIGIBLE)


def test_logarithms_help_the_weaker_learner_and_leave_the_stronger_alone(results):
    raw, scaled = results.where(scale="raw"), results.where(scale="log")

    assert scaled["neighbours"].beats(raw["neighbours"])
    assert scaled["bayes"].equivalent_to(raw["bayes"], margin=NEGLIGIBLE)


def test_logarithms_close_the_gap(results):
    scaled = results.where(scale="log")

    assert scaled["neighbours"].equivalent_to(scaled["bayes"], margin=NEGLIGIBLE)
