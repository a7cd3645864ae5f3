"""An estimator that is fitted already is refused, wherever it is and whoever wrote it."""

import uuid

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators

from pytest_mlexp import Dataset, Parameter, Space, UsageError, fit_seed
from pytest_mlexp.spec.estimators.unfitted import unfitted_copy
from tests.fit.oracle import values

X, Y = make_classification(60, 5, flip_y=0.2, random_state=3)
DATA = Dataset(X, Y, name="blobs")
SPLITS = list(KFold(3).split(X))


def tree():
    return DecisionTreeClassifier(max_depth=1).fit(X[:20], Y[:20])


def piped(model):
    return Pipeline([("scale", StandardScaler()), ("model", model)])


class Constant:
    """It has no base class, and does not mark what it learns with an underscore."""

    def __init__(self, fallback=0):
        self.fallback = fallback

    def fit(self, X, y):
        self._learn(y)
        return self

    def _learn(self, y):
        self.label = max(y)

    def predict(self, X):
        return np.full(len(X), getattr(self, "label", self.fallback))


class StartsAtZero(Constant):
    def __init__(self):
        self.label = self.fallback = 0


class Collects(Constant):
    def __init__(self):
        self.seen, self.fallback = [], 0

    def fit(self, X, y):
        self.seen.extend(y)
        return self


class Stamped(Constant):
    def __init__(self):
        self.fallback, self.id_ = 0, uuid.uuid4().hex


class Renames(Constant):
    def __init__(self, default=0):
        self.fallback, self.history_ = default, []

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self


class WithBase(ClassifierMixin, BaseEstimator, Constant):
    pass


class Delegates(ClassifierMixin, BaseEstimator):
    def __init__(self):
        self.inner = GaussianNB()

    def fit(self, X, y):
        self.inner.fit(X, y)
        return self

    def predict(self, X):
        return self.inner.predict(X)


class Pretrained(Delegates):
    def __init__(self):
        self.inner, self.scaler_ = GaussianNB(), StandardScaler().fit(X)


@pytest.mark.parametrize(
    "kind", [Constant, StartsAtZero, Collects, Stamped, Renames, WithBase, Delegates, Pretrained]
)
def test_a_class_of_ones_own_is_refused_only_once_it_is_fitted(lab, kind):
    assert len(values(lab.evaluate(kind(), DATA, cv=SPLITS))) == 3
    with pytest.raises(UsageError, match="fitted already"):
        lab.evaluate(kind().fit(X, Y), DATA, cv=SPLITS)


@pytest.mark.parametrize("kind", [Constant, WithBase, Delegates])
def test_a_class_of_ones_own_can_be_frozen(lab, kind):
    model = kind().fit(X[:20], Y[:20])
    expected = [np.mean(model.predict(X[test]) == Y[test]) for _, test in SPLITS]
    assert values(lab.evaluate(FrozenEstimator(model), DATA, cv=SPLITS)) == expected


@pytest.mark.parametrize(
    ("library", "kind", "options"),
    [
        ("xgboost", "XGBClassifier", {}),
        ("lightgbm", "LGBMClassifier", {"verbose": -1}),
        ("catboost", "CatBoostClassifier", {"verbose": 0, "allow_writing_files": False}),
    ],
)
def test_a_boosting_library(lab, library, kind, options):
    model = getattr(pytest.importorskip(library), kind)(n_estimators=2, **options)
    lab.evaluate(model, DATA, cv=SPLITS)
    model.fit(X, Y)
    with pytest.raises(UsageError, match=f"The {kind} in 'champion' is fitted"):
        lab.evaluate({"champion": piped(model)}, DATA, cv=SPLITS)

    frozen = lab.evaluate(FrozenEstimator(model), DATA, cv=SPLITS)
    assert values(frozen) == [np.mean(model.predict(X[test]) == Y[test]) for _, test in SPLITS]


def test_a_booster_that_was_loaded_from_a_file(lab, tmp_path):
    xgboost = pytest.importorskip("xgboost")
    xgboost.XGBClassifier(n_estimators=2).fit(X, Y).save_model(tmp_path / "model.json")
    loaded = xgboost.XGBClassifier()
    loaded.load_model(tmp_path / "model.json")
    with pytest.raises(UsageError, match="fitted already"):
        lab.evaluate(loaded, DATA, cv=SPLITS)


@pytest.mark.parametrize(
    "model",
    [
        piped(tree()),
        make_pipeline(StandardScaler().fit(X), GaussianNB()),
        make_pipeline(make_column_transformer((StandardScaler().fit(X), [0])), GaussianNB()),
        VotingClassifier([("bayes", GaussianNB()), ("tree", piped(tree()))]),
        BaggingClassifier(tree()),
        BaggingClassifier(n_estimators=2).fit(X, Y),
        GridSearchCV(piped(GaussianNB()), [{"model": [GaussianNB(), tree()]}]),
    ],
    ids=["last step", "first step", "column", "voter", "base", "ensemble", "grid"],
)
def test_a_fitted_part_at_any_depth_and_the_first_way_out(lab, model):
    with pytest.raises(UsageError, match=r"fitted already.*clone\(model\).*FrozenEstimator"):
        lab.evaluate(model, DATA, cv=SPLITS)
    assert len(values(lab.evaluate(clone(model), DATA, cv=SPLITS))) == 3


@pytest.mark.parametrize(
    "call",
    [
        lambda lab: lab.sweep(tree(), DATA, samples=2),
        lambda lab: lab.sweep(Space(tree(), max_depth=[1, 2]), DATA, samples=2),
        lambda lab: lab.sweep(Space(piped(GaussianNB()), model=[tree()]), DATA, samples=2),
        lambda lab: lab.evaluate(piped(GaussianNB()), DATA, factors=Parameter("model", [tree()])),
    ],
    ids=["sweep", "base of a space", "dimension", "Parameter"],
)
def test_every_way_to_give_an_estimator(lab, call):
    with pytest.raises(UsageError, match="fitted already"):
        call(lab)


def test_the_marker(project):
    project.write(
        "test_it.py",
        """
        import pytest
        from sklearn.naive_bayes import GaussianNB
        from pytest_mlexp import Dataset

        IRIS = Dataset.from_sklearn("iris")

        @pytest.mark.mlexp(algorithms={"old": GaussianNB().fit(IRIS.X, IRIS.y)}, datasets=[IRIS])
        def test_it(mlexp, algorithm, dataset):
            mlexp.evaluate(algorithm, dataset)
    """,
    )
    assert "'old' is fitted already" in project.run().output


def test_a_frozen_model_may_stand_inside_an_algorithm(lab):
    model = CalibratedClassifierCV(FrozenEstimator(tree()), cv=2)
    expected = [clone(model).fit(X[a], Y[a]).score(X[b], Y[b]) for a, b in SPLITS]
    assert values(lab.evaluate(model, DATA, cv=SPLITS)) == expected


def test_a_step_that_learns_nothing_may_have_been_used_before(lab):
    model = make_pipeline(Normalizer().fit(X), FunctionTransformer().fit(X), GaussianNB())
    assert len(values(lab.evaluate(model, DATA, cv=SPLITS))) == 3


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_no_new_estimator_of_scikit_learn_passes_for_fitted():
    copied = 0
    for name, kind in all_estimators():
        try:
            estimator = kind()
        except TypeError:  # it needs an argument
            continue
        copied += type(unfitted_copy(name, estimator)) is kind
    assert copied > 150


@pytest.mark.parametrize("seed", [{}, {"random_seed": 5}, {"random_state": 5}], ids=str)
def test_catboost_keeps_its_lists_and_gets_a_seed_unless_it_has_one(lab, seed):
    catboost = pytest.importorskip("catboost")
    frame = pd.DataFrame({"size": X[:, 0], "town": np.array(["a", "b", "c"])[np.arange(60) % 3]})

    def model(**seed):
        quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
        learner = catboost.CatBoostClassifier(4, cat_features=["town"], **quiet, **seed)
        return Pipeline([("same", FunctionTransformer()), ("cat", learner)])

    def first(model, X, y):
        return model.predict_proba(X)[0, 1]

    data = Dataset(frame, Y, name="towns")
    results = lab.evaluate(model(**seed), data, cv=SPLITS, metrics={"first": first})

    expected = []
    for fold, (train, test) in enumerate(SPLITS):
        own = seed or {"random_seed": fit_seed(0, 0, fold, "cat__random_state")}
        expected.append(
            first(model(**own).fit(frame.iloc[train], Y[train]), frame.iloc[test], None)
        )
    assert values(results) == pytest.approx(expected)

    vote = VotingClassifier(model(**seed).steps[1:], voting="soft")  # which clones its members
    voted = lab.evaluate(vote, data, cv=SPLITS, metrics={"first": first})
    assert values(voted) == pytest.approx(expected)
