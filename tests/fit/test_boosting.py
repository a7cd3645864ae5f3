"""XGBoost, LightGBM and CatBoost with no wrapper, and evaluation sets for early stopping."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_mlexp import Dataset, Metric, Space, UsageError, fit_seed
from pytest_mlexp.data.table import Rows
from pytest_mlexp.fingerprint import describe_changes
from pytest_mlexp.fit.boosting.validation import set_aside
from pytest_mlexp.spec.estimators.algorithm import Algorithm
from pytest_mlexp.spec.estimators.boosters import Validated

LIBRARIES = ["xgboost", "lightgbm", "catboost"]
TRAIN, TEST = np.arange(200), np.arange(200, 300)
SPLIT = [(TRAIN, TEST)]


def booster(library, rounds=10, **settings):
    module = pytest.importorskip(library)
    if library == "catboost":
        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
        return module.CatBoostClassifier(rounds, learning_rate=0.5, depth=3, **quiet, **settings)
    common = {"n_estimators": rounds, "learning_rate": 0.5, "n_jobs": 1, **settings}
    if library == "lightgbm":
        return module.LGBMClassifier(verbose=-1, **common)
    return module.XGBClassifier(**common)


def loans():
    rng = np.random.default_rng(0)
    region = rng.choice(["north", "south", "east"], 300).astype(object)
    plan = rng.choice(["a", "b"], 300)
    amount = rng.normal(size=300)
    risk = 2.0 * (region == "south") + (plan == "a") + amount + rng.normal(size=300)
    region[::17], region[250] = None, "west"
    X = pd.DataFrame({"region": region, "plan": pd.Categorical(plan), "amount": amount})
    X.loc[::13, "plan"] = None
    return X, np.where(risk > 1.2, "bad", "good")


def fitted_by_hand(library, X, y):
    """Return the probabilities of "bad", with the preparations that each library asks for."""
    X, seed = X.copy(), fit_seed(0, 0, 0)
    if library == "catboost":
        X[["region", "plan"]] = X[["region", "plan"]].astype(object).fillna("(missing)")
        model = booster(library, cat_features=["region", "plan"], random_seed=seed)
        return model.fit(X.iloc[TRAIN], y[TRAIN]).predict_proba(X.iloc[TEST])[:, 0]
    X["region"] = pd.Categorical(X.region.replace("west", None), ["east", "north", "south"])
    extra = {"enable_categorical": True} if library == "xgboost" else {}
    model = booster(library, random_state=seed, **extra).fit(X.iloc[TRAIN], y[TRAIN] == "bad")
    return model.predict_proba(X.iloc[TEST])[:, 1]


@pytest.mark.parametrize("library", LIBRARIES)
def test_text_labels_and_nominal_columns_need_no_preparation(lab, library):
    X, y = loans()
    data = Dataset(X, y, name="loans", positive="bad")
    metrics = {
        "log_loss": "log_loss",
        "accuracy": "accuracy",
        "own": lambda model, X, y: model.score(X, y),
        "size": "model_size",
    }

    results = lab.evaluate(booster(library), data, cv=SPLIT, metrics=metrics)

    bad = fitted_by_hand(library, X, y)
    assert results.mean() == pytest.approx(log_loss(y[TEST] == "bad", bad), rel=1e-5)
    assert results.mean("accuracy") == ((bad > 0.5) == (y[TEST] == "bad")).mean()
    assert results.mean("own") == results.mean("accuracy")


def test_xgboost_takes_any_labels_in_a_pipeline_and_a_search(lab):
    X = np.arange(90.0).reshape(-1, 1)
    data = Dataset(X, np.repeat([1, 5, 9], 30), name="steps")
    search = GridSearchCV(booster("xgboost", 2), {"max_depth": [2]}, cv=2)
    algorithms = {
        "last": make_pipeline(StandardScaler(), search),
        "inside": GridSearchCV(make_pipeline(StandardScaler(), booster("xgboost", 2)), {}, cv=2),
    }

    assert (lab.evaluate(algorithms, data, cv=2).table() > 0.9).all(axis=None)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_a_smaller_model_that_is_read_from_a_larger_is_translated_too(lab, library):
    X, y = loans()
    sizes = {"small": booster(library), "large": booster(library, 20)}

    results = lab.evaluate(sizes, Dataset(X, y, name="loans"), cv=SPLIT, metrics="log_loss")

    expected = log_loss(y[TEST] == "bad", fitted_by_hand(library, X, y))
    assert results["small"].mean() == pytest.approx(expected, rel=1e-4)


def test_a_subclass_with_its_own_fit_gets_the_data_as_it_is(lab):
    class ByHand(pytest.importorskip("xgboost").XGBClassifier):
        def fit(self, X, y):
            return super().fit(X, y == "bad", eval_set=[(X, y == "bad")], verbose=False)

        def predict(self, X):
            return np.where(super().predict(X), "bad", "good")

    X, y = loans()
    model, data = (
        ByHand(n_estimators=3, early_stopping_rounds=2),
        Dataset(X[["amount"]], y, name="a"),
    )

    assert lab.evaluate(model, data, cv=SPLIT, metrics="accuracy").mean() > 0.55


ROUNDS = {
    "xgboost": lambda model, X, y: model.get_booster().num_boosted_rounds(),
    "lightgbm": lambda model, X, y: model.n_iter_,
    "catboost": lambda model, X, y: len(model.evals_result_["validation"]["Logloss"]),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("library", LIBRARIES)
def test_boosters_stop_early(lab, library, weighted, capsys):
    X, y = loans()
    data = Dataset(X, y, name="loans", sample_weight=1.0 + (y == "bad") if weighted else None)
    model = booster(library, 500, early_stopping_rounds=3)
    metrics = {"accuracy": "accuracy", "rounds": ROUNDS[library]}

    results = lab.evaluate(model, data, cv=SPLIT, metrics=metrics, validation=0.2)

    assert results.mean("rounds") < 100
    assert results.mean() > 0.65
    assert capsys.readouterr().out == ""


def test_scikit_learn_and_a_resampling_pipeline_get_an_evaluation_set(lab):
    imblearn = pytest.importorskip("imblearn.pipeline")
    sampler = pytest.importorskip("imblearn.under_sampling").RandomUnderSampler()
    X, y = loans()
    algorithms = {
        "trees": make_pipeline(HistGradientBoostingClassifier(early_stopping=True, max_iter=5)),
        "resampled": imblearn.make_pipeline(
            sampler, StandardScaler(), booster("xgboost", early_stopping_rounds=2)
        ),
    }
    data = Dataset(X[["amount"]], y, name="amounts")
    metrics = {"accuracy": "accuracy", "own": lambda model, X, y: (model.predict(X) == y).mean()}

    results = lab.evaluate(algorithms, data, cv=SPLIT, metrics=metrics, validation=0.2)

    assert results.table().equals(results.table("own"))
    assert (results.table() > 0.55).all(axis=None)


class Remembering(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.rows_ = set(X[:, 0])
        return self

    def transform(self, X):
        return X + 0.5


class Watching(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, eval_set=None):
        self.classes_ = np.unique(y)
        self.rows_, self.watched_ = set(X[:, 0] - 0.5), set(eval_set[0][0][:, 0] - 0.5)
        return self

    def predict(self, X):
        return np.zeros(len(X), int)


def test_the_evaluation_set_is_whole_groups_that_no_step_was_fitted_on(lab):
    rows = np.arange(300)
    data = Dataset(rows[:, None] * 1.0, rows % 2, groups=rows // 5, name="rows")

    def check(model, X, y):
        step, learner = model[0], model[-1]
        assert step.rows_ == learner.rows_ == set(TRAIN) - learner.watched_
        assert learner.watched_ <= set(TRAIN)
        assert {row // 5 for row in learner.rows_}.isdisjoint(r // 5 for r in learner.watched_)
        return len(learner.watched_)

    model = make_pipeline(Remembering(), Watching())
    for share, expected in [(0.15, 30), (0.3, 60)]:
        results = lab.evaluate(
            model, data, cv=SPLIT, metrics={"n": Metric(check)}, validation=share
        )
        assert results.mean() == expected


def test_each_class_is_divided_by_the_share_and_keeps_a_row():
    y = np.repeat([0, 1, 2], [80, 20, 1])
    rows = Rows(X=np.zeros((101, 1)), y=y, positions=np.arange(101))

    kept, watched = set_aside(rows, None, 0.2, seed=0, stratify=True)

    assert np.bincount(watched.y).tolist() == [16, 4]
    assert sorted([*kept.positions, *watched.positions]) == list(range(101))


def test_other_learners_keep_the_whole_training_part(lab):
    wine = Dataset.from_sklearn("wine")

    plain = lab.evaluate(GaussianNB(), wine, cv=3).mean()

    assert lab.evaluate(GaussianNB(), wine, cv=3, validation=0.5).mean() == plain


def test_a_sweep_stops_early_too(lab):
    space = Space(booster("lightgbm", early_stopping_rounds=2), num_leaves=[3, 4])

    results = lab.sweep(
        space, Dataset.from_sklearn("wine"), samples=2, cv={"wine": 2}, validation=0.2
    )

    assert len(results.frame()) == 4


def test_what_cannot_stop_early_is_refused(lab):
    model, wine = booster("lightgbm", early_stopping_rounds=3), Dataset.from_sklearn("wine")
    buried = GridSearchCV(make_pipeline(StandardScaler(), model), {})

    with pytest.raises(UsageError, match=r"Give validation=0\.15"):
        lab.evaluate(model, wine)
    with pytest.raises(UsageError, match=r"such as 0\.15, and not 15"):
        lab.evaluate(model, wine, validation=15)
    with pytest.raises(UsageError, match="the pipeline's last step"):
        lab.evaluate(buried, wine, validation=0.2)


@pytest.mark.parametrize(
    ("library", "name"),
    [
        ("xgboost", "seed"),
        ("lightgbm", "seed"),
        ("lightgbm", "random_state"),
        ("catboost", "random_seed"),
        ("catboost", "random_state"),
    ],
)
def test_seeds_replace_each_library_s_fixed_seed(lab, library, name):
    X, y = loans()
    settings = {"subsample": 0.5, name: 7} | ({"subsample_freq": 1} if "light" in library else {})
    model, data = booster(library, 3, **settings), Dataset(X, y, name="loans")

    scores = lab.evaluate(model, data, cv=SPLIT, metrics=["log_loss"], seeds=3).frame().value

    assert scores.nunique() == 3


def test_a_changed_setting_of_a_learner_that_stops_early_keeps_its_name():
    lightgbm = pytest.importorskip("lightgbm")
    models = (lightgbm.LGBMClassifier(early_stopping_rounds=2, num_leaves=n) for n in (4, 8))
    old, new = (Algorithm.of(Validated(each, 0.2)).fingerprint.ingredients for each in models)

    assert describe_changes(old, new) == ["num_leaves (4 -> 8)"]
