import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.datasets import make_classification, make_regression
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import fbeta_score, make_scorer, r2_score
from sklearn.model_selection import KFold, cross_validate

from pytest_mlexp import Dataset, UsageError
from pytest_mlexp._compat.scorers import is_regression_metric, scorer_parts
from pytest_mlexp.fit import formulas

AVERAGES = {"": "binary", "_macro": "macro", "_micro": "micro", "_weighted": "weighted"}


def reference(name, y, predicted, weights, classes):
    options = {"sample_weight": weights}
    if name == "error_rate":
        return sk.zero_one_loss(y, predicted, **options)
    if name == "log_loss":
        return sk.log_loss(y, predicted, labels=range(classes), **options)
    if name == "roc_auc" and len(set(y)) < 2:
        return np.nan
    for suffix, average in AVERAGES.items():
        if name.removesuffix(suffix) in ("precision", "recall", "f1", "jaccard"):
            name, options = name.removesuffix(suffix), {**options, "average": average}
            break
    return (getattr(sk, f"{name}_score", None) or getattr(sk, name))(y, predicted, **options)


@pytest.mark.parametrize("name", [*formulas.FOR_CLASSES, *formulas.FOR_NUMBERS])
@settings(max_examples=15)
@given(
    sizes=st.lists(st.integers(1, 12), min_size=1, max_size=3),
    classes=st.integers(2, 4),
    weighted=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_each_formula_equals_scikit_learn_whatever_folds_come_along(
    name, sizes, classes, weighted, seed
):
    rng = np.random.default_rng(seed)
    if name in ("precision", "recall", "f1", "jaccard", "roc_auc"):
        classes = 2
    y = [rng.integers(classes, size=size) for size in sizes]
    if name == "log_loss":
        predicted = [rng.multinomial(3, [1 / classes] * classes, size) / 3 for size in sizes]
    elif name == "roc_auc" or name in formulas.FOR_NUMBERS:
        predicted = [rng.normal(size=size).round() for size in sizes]
    else:
        predicted = [rng.integers(classes, size=size) for size in sizes]
    weights = [rng.uniform(0.1, 3, size) for size in sizes] if weighted else None
    formula = {**formulas.FOR_CLASSES, **formulas.FOR_NUMBERS}[name]

    together = formula(formulas.Stack(y, predicted, weights, classes))

    for fold, score in enumerate(together):
        own = weights and [weights[fold]]
        alone = formula(formulas.Stack([y[fold]], [predicted[fold]], own, classes))
        with warnings.catch_warnings(record=True, action="always") as caught:
            expected = reference(name, y[fold], predicted[fold], own and own[0], classes)
        if np.isnan(score):  # scikit-learn puts a number for 0/0, and for most metrics warns
            warned = any(each.category is UndefinedMetricWarning for each in caught)
            assert warned or np.isnan(expected) or len(set(y[fold])) == 1
            expected = np.nan
        assert score == pytest.approx(
            expected, abs=1e-7 if "matthews" in name else 1e-12, nan_ok=True
        )
        np.testing.assert_array_equal(alone, [score])


@pytest.mark.parametrize("classes", [0, 2, 3], ids=["regression", "two classes", "three classes"])
def test_every_scorer_name_is_scored_from_predictions_as_scikit_learn_would(lab, classes):
    if classes:
        X, y = make_classification(90, 6, n_informative=4, n_classes=classes, random_state=0)
        model = LogisticRegression()
    else:
        X, y = make_regression(90, 4, noise=30, bias=900, random_state=0)
        model = Ridge()
    results = lab.evaluate(model, Dataset(X, y, name="data"), cv=KFold(2))
    with warnings.catch_warnings(action="ignore"):
        names = [
            n for n in sk.get_scorer_names() if classes or "_proba" not in repr(sk.get_scorer(n))
        ]
        expected = cross_validate(model, X, y, cv=KFold(2), scoring=names)

    compared = 0
    for name in names:
        if not np.isnan(expected[f"test_{name}"]).any():
            try:
                [got] = results.values(name)
            except UsageError:
                # Clustering scores run on any numbers, and a percentage error on a class 0.
                assert not classes or "percentage" in name, name
                continue
            assert got == pytest.approx(expected[f"test_{name}"], rel=1e-12), name
            if name.startswith("neg_"):
                assert results.values(name[4:])[0].tolist() == (-got).tolist()
                assert not results.metric(name[4:]).greater_is_better
            compared += 1
    assert compared >= 12
    assert lab._session.recorder.fitted == 2


def test_scikit_learns_scorers_can_still_be_taken_apart():
    scorer = make_scorer(fbeta_score, beta=2, greater_is_better=False)

    assert scorer_parts(scorer) == {
        "function": fbeta_score,
        "options": {"beta": 2},
        "sign": -1,
        "methods": ("predict",),
    }
    assert is_regression_metric(r2_score)
    assert not is_regression_metric(fbeta_score)
