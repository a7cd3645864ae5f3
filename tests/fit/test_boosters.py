"""Smaller LightGBM and XGBoost models, read from the largest, against fresh fits."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification
from sklearn.model_selection import KFold

from pytest_mlexp import Dataset, Lab, Parameter
from pytest_mlexp.fit.shortcuts import ensembles

lightgbm, xgboost = pytest.importorskip("lightgbm"), pytest.importorskip("xgboost")

X, Y = make_classification(160, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=1)
SPLITS = list(KFold(2).split(X))
SIZES = [1, 3, 7]
SAMPLED = {"subsample": 0.7, "colsample_bytree": 0.6, "random_state": 4, "n_jobs": 1}
LIGHT = {**SAMPLED, "subsample_freq": 1, "min_child_samples": 3, "verbose": -1}


def whole_fits(lab, model, y):
    """Compare every kind of prediction with a fresh fit's, and count the fits on a split."""
    task = "classification" if is_classifier(model) else "regression"
    data = Dataset(X, y, name="blobs", task=task)
    results = lab.evaluate(model, data, cv=SPLITS, factors=Parameter("n_estimators", SIZES))
    for series in results.series:
        own = clone(model).set_params(n_estimators=series.experiment.factors["n_estimators"])
        for fold, (train, test) in zip(series.predictions(), SPLITS, strict=True):
            own.fit(X[train], y[train])
            for kind, predicted in fold.values.items():
                np.testing.assert_array_equal(predicted, getattr(own, kind)(X[test]))
    return lab.query("SELECT count(fit_time) AS timed FROM folds").timed[0] / len(SPLITS)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (lightgbm.LGBMClassifier(**LIGHT), Y),
        (lightgbm.LGBMClassifier(**LIGHT, class_weight="balanced", extra_trees=True), Y % 2),
        (lightgbm.LGBMRegressor(**LIGHT, objective="l1", feature_fraction_bynode=0.5), X[:, 0] + Y),
        (xgboost.XGBClassifier(**SAMPLED), Y),
        (xgboost.XGBClassifier(**SAMPLED, num_parallel_tree=2, colsample_bynode=0.5), Y % 2),
        (xgboost.XGBRegressor(**SAMPLED, tree_method="exact"), X[:, 0] + Y),
    ],
)
def test_fewer_rounds_are_read_from_the_most_bit_for_bit(lab, model, y):
    assert whole_fits(lab, model, y) == 1


def test_lightgbm_is_fitted_for_each_size_if_a_round_found_no_split(lab):
    # Most rounds see only columns that cannot be split with this much gain.
    options = {**LIGHT, "colsample_bytree": 0.2, "min_split_gain": 20}

    assert whole_fits(lab, lightgbm.LGBMRegressor(**options), 2 * np.sign(X[:, 0])) > 1


@pytest.mark.parametrize(
    "model",
    [
        lightgbm.LGBMClassifier(boosting_type="dart"),
        lightgbm.LGBMClassifier(boosting="dart"),
        lightgbm.LGBMClassifier(num_iterations=5),
        lightgbm.LGBMClassifier(n_iter_no_change=2),
        lightgbm.LGBMRegressor().set_params(early_stopping_round=2),
        xgboost.XGBClassifier(n_estimators=5, booster="dart"),
        xgboost.XGBClassifier(n_estimators=5, booster="gblinear"),
        xgboost.XGBRegressor(n_estimators=5, early_stopping_rounds=2),
        xgboost.XGBRegressor(n_estimators=5, callbacks=[xgboost.callback.EarlyStopping(rounds=2)]),
        xgboost.XGBRFClassifier(n_estimators=5),
    ],
)
def test_a_booster_whose_rounds_depend_on_later_ones_is_never_cut(model):
    assert ensembles.size_of(model) is None


@pytest.mark.parametrize("validation", [None, 0.3])
@pytest.mark.parametrize(
    "make", [partial(lightgbm.LGBMClassifier, **LIGHT), partial(xgboost.XGBClassifier, **SAMPLED)]
)
def test_text_labels_nominal_columns_and_early_stopping_score_as_in_lone_fits(
    lab, tmp_path, make, validation
):
    frame = pd.DataFrame(X).add_prefix("x").assign(x0=np.where(X[:, 0] > 0, "high", "low"))
    data = Dataset(frame, np.array(["ant", "bee", "cat"])[Y], name="words")
    stopping = {"early_stopping_rounds": 1} if validation else {}
    models = {str(size): make(n_estimators=size, learning_rate=1, **stopping) for size in SIZES}
    options = {"cv": SPLITS, "metrics": ["accuracy", "log_loss"], "validation": validation}
    together = lab.evaluate(models, data, **options)

    timed = lab.query("SELECT count(fit_time) AS timed FROM folds").timed[0]
    assert timed == len(SPLITS) * (len(SIZES) if validation else 1)
    with Lab(tmp_path / "alone.db") as alone:
        for name, model in models.items():
            expected = alone.evaluate({name: model}, data, **options).frame().value
            assert together[name].frame().value.tolist() == expected.tolist()
