"""A numeric DataFrame that reaches scikit-learn as an array gives what the DataFrame would."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import is_classifier, is_regressor
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators, get_tags

from pytest_mlexp import Dataset, fit_seed
from pytest_mlexp._compat.models import MODULES_IGNORING_NAMES
from pytest_mlexp.fit.shortcuts.stages import ignores_names
from tests.fit.oracle import cross_validated, seeded, values

pytestmark = pytest.mark.filterwarnings("ignore")

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.random((60, 3)) / 3, columns=["a", "b", "c"]).assign(
    n=rng.integers(2, size=60)
)
Y = 1 + X.a.to_numpy() + rng.random(60) / 9
CLASSES = np.argsort(np.argsort(Y)) // 20
SPLITS = list(KFold(2).split(X))
QUICK = {"Cs": 2, "max_subpopulation": 20}  # for the two whose defaults take seconds


def listed():
    for _, kind in all_estimators():
        try:
            step = kind()
        except TypeError:  # it wraps another estimator
            continue
        vars(step).update({name: value for name, value in QUICK.items() if hasattr(step, name)})
        if ignores_names(step) and "MultiTask" not in kind.__name__:
            if is_classifier(step) or is_regressor(step):
                yield pytest.param(step, id=kind.__name__)
            elif hasattr(step, "transform") and not get_tags(step).input_tags.pairwise:
                yield pytest.param(make_pipeline(step, LogisticRegression()), id=kind.__name__)


@pytest.mark.parametrize("model", list(listed()))
def test_each_listed_estimator_predicts_the_same_bit_for_bit(lab, model):
    y = CLASSES if is_classifier(model) else Y
    train, test = SPLITS[0]
    for frame in (X, X.astype("float32")):
        found = lab.evaluate(model, Dataset(frame, y, name="frame"), cv=[SPLITS[0]]).predictions()

        np.random.seed(fit_seed(0, 0, 0, "global"))
        fitted = seeded(model, 0, 0).fit(frame.iloc[train], y[train])
        np.testing.assert_array_equal(found.prediction, fitted.predict(frame.iloc[test]))
        if hasattr(fitted, "predict_proba"):
            expected = fitted.predict_proba(frame.iloc[test])
            np.testing.assert_array_equal(found.filter(like="proba_"), expected)


@pytest.mark.parametrize("module", MODULES_IGNORING_NAMES)
def test_each_listed_module_still_holds_estimators(module):
    assert any(kind.__module__.startswith(module) for _, kind in all_estimators())


def test_names_stay_for_whatever_could_read_them(lab):
    data = Dataset(X, CLASSES, name="frame")
    named = {"named": lambda model, X, y: len(model.feature_names_in_)}
    assert values(lab.evaluate(GaussianNB(), data, cv=SPLITS, metrics=named)) == [4, 4]

    def by_name(scaler):
        return make_pipeline(scaler, make_column_transformer(("passthrough", ["a"])), GaussianNB())

    def check(model):
        expected = cross_validated(model, X, CLASSES, SPLITS, "accuracy")
        assert values(lab.evaluate(model, data, cv=SPLITS)) == expected

    check(by_name(StandardScaler().set_output(transform="pandas")))
    with sklearn.config_context(transform_output="pandas"):
        check(by_name(StandardScaler()))


def test_steps_that_write_in_place_leave_the_frame_alone(lab):
    frame = X.astype(float)
    models = {
        "first": make_pipeline(StandardScaler(copy=False), Ridge(copy_X=False)),
        "second": make_pipeline(StandardScaler(copy=False), Ridge(2, copy_X=False)),
        "third": Ridge(copy_X=False),
    }
    results = lab.evaluate(models, Dataset(frame, Y, name="frame"), cv=SPLITS, score_train=True)

    assert frame.equals(X.astype(float))
    for name, model in models.items():
        assert values(results[name]) == pytest.approx(cross_validated(model, X, Y, SPLITS, "r2"))
