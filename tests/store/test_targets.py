import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, make_scorer, recall_score
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from pytest_mlexp import Dataset, Lab, LabelNoise, Metric, UsageError
from pytest_mlexp.records import Retirement
from pytest_mlexp.results.stored import load_results
from pytest_mlexp.store import Store
from pytest_mlexp.store.merging import merge
from pytest_mlexp.store.pruning import prune
from tests.store import samples

X, Y = make_classification(90, 6, flip_y=0.2, random_state=0)
LABELS = np.array(["ill", "well"], dtype=object)[Y]
DATA = Dataset(X, LABELS, name="clinic", positive="ill")
MODELS = {"linear": LogisticRegression(), "tree": DecisionTreeClassifier(max_depth=1)}


def test_the_database_answers_a_metric_that_no_run_used(location):
    with Lab(location, store_targets=True) as lab:
        lab.evaluate(MODELS, DATA, cv=KFold(3), metrics=["accuracy"])
    with Lab(location) as lab:
        stored = lab.results()["linear"]
        found = {name: stored.values(name)[0] for name in ("recall", "neg_log_loss")}
        predictions = stored.predictions()

    recall = make_scorer(recall_score, pos_label="ill")
    for name, scoring in {"recall": recall, "neg_log_loss": "neg_log_loss"}.items():
        expected = cross_val_score(MODELS["linear"], X, LABELS, cv=KFold(3), scoring=scoring)
        assert found[name] == pytest.approx(expected)
    assert list(predictions.y) == list(LABELS)
    loss = log_loss(predictions.y, predictions[["proba_ill", "proba_well"]])
    assert loss == pytest.approx(-found["neg_log_loss"].mean())


REGRESSION = Dataset(*make_regression(60, 3, noise=30, random_state=0), name="line")
GROUPED = Dataset(
    X, Y, name="wards", groups=np.arange(90) // 3, sample_weight=1 + np.arange(90) % 2
)
CALLS = {
    "folds": {"cv": 3},
    "pooled": {"cv": 3, "metrics": {"f1": Metric("f1", pooled=True)}},
    "holdout": {"cv": ShuffleSplit(1, test_size=0.5, random_state=0)},
    "noise": {"cv": 3, "factors": LabelNoise([0.1])},
    "groups": {"cv": 3, "datasets": GROUPED},
    "regression": {
        "algorithms": {"linear": Ridge(), "tree": DecisionTreeRegressor()},
        "datasets": REGRESSION,
        "cv": 3,
        "metrics": ["mean_absolute_error"],
    },
}


@pytest.mark.parametrize("call", CALLS)
def test_a_claim_is_judged_as_it_was_in_the_test(path, call):
    with Lab(path, store_targets=True) as lab:
        live = lab.evaluate(**{"algorithms": MODELS, "datasets": DATA, **CALLS[call]})
        first, second = (each["linear"].beats(each["tree"]) for each in (live, lab.results()))

    assert str(second) == str(first)


def test_without_targets_a_verdict_says_that_its_test_is_plainer(path):
    with Lab(path) as lab:
        live = lab.evaluate(MODELS, DATA, cv=3)
        first, second = (each["linear"].beats(each["tree"]) for each in (live, lab.results()))
        with pytest.raises(UsageError, match="mlexp_store_targets"):
            lab.results()["tree"].mean("recall")

    assert "plainer test" in str(second)
    assert "plainer test" not in str(first)
    assert b"well" not in path.read_bytes()


def test_folds_that_a_later_run_replaced_are_not_taken_for_those_of_an_earlier_one(path):
    with Lab(path, store_targets=True) as lab:
        key = lab.evaluate(MODELS["tree"], DATA, cv=3).series[0].experiment.key
    with Store(path) as store:
        others = [
            fold._replace(run="second", scores=dict.fromkeys(fold.scores, 0.0))
            for fold in store.folds([key], predictions=True)
        ]
        samples.record(store, [Retirement(key), *others], "second")

        with pytest.raises(UsageError, match="replaced or removed"):
            load_results(store, 1).mean("recall")


def test_targets_and_kept_values_are_merged_and_pruned(tmp_path, location):
    with Lab(tmp_path / "source.db", store_targets=True) as lab:
        live = lab.evaluate(MODELS, DATA, cv=3, keep={"n": lambda model: model.n_features_in_})
        expected = live.kept(), live.table("recall")
    with Store(location) as target, Store(tmp_path / "source.db") as source:
        merge(target, source)
        pd.testing.assert_frame_equal(load_results(target).kept(), expected[0])
        pd.testing.assert_frame_equal(
            load_results(target).table("f1"), load_results(source).table("f1")
        )

        samples.record(target, [samples.use()], "later")
        prune(target, 1, remove=True)
        counts = "select (select count(*) from mlexp_targets), (select count(*) from mlexp_kept)"
        assert samples.rows(target, counts) == [(0, 0)]
