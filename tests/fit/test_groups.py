"""A dataset's groups reach whatever splits or takes them, at any depth."""

import numpy as np
import pytest
import sklearn
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LassoCV, LogisticRegression, RidgeCV
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    StratifiedGroupKFold,
    cross_val_score,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, TargetEncoder

from pytest_mlexp import Dataset, FoldError
from pytest_mlexp.data.table import Rows
from pytest_mlexp.fit.inner_splits import KnownRows
from tests.fit.oracle import values

RNG = np.random.default_rng(4)
GROUPS = RNG.permutation(np.arange(160) % 20)
Y = (GROUPS + RNG.integers(0, 2, 160)) % 2
X = np.column_stack([GROUPS, RNG.normal(size=(160, 2)) + Y[:, None]])
DATA = Dataset(X, Y, groups=GROUPS, name="wards")
WEIGHTED = Dataset(X, Y, groups=GROUPS, sample_weight=1 + Y, name="wards")
SPLITS = list(GroupKFold(2).split(X, Y, GROUPS))

pytestmark = pytest.mark.filterwarnings("error:.*(ignores the|gets no) groups")


class Spy(ClassifierMixin, BaseEstimator):
    """Fails if it is asked about a group, the first feature, that it was fitted on."""

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y, sample_weight=None):
        self.classes_, self.seen_ = np.unique(y), X[:, 0]
        return self

    def predict_proba(self, X):
        assert not np.isin(X[:, 0], self.seen_).any(), "a group was cut"
        return np.full((len(X), 2), 0.5)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class TakesGroups(Spy):
    def fit(self, X, y, groups=None, sample_weight=None):
        assert np.array_equal(groups, X[:, 0])
        groups[:] = -1  # they are its own
        return super().fit(X, y)


class Wrapper(ClassifierMixin, BaseEstimator):
    def __init__(self, model, reverse=False):
        self.model, self.reverse = model, reverse

    def fit(self, X, y):
        rows = slice(None, None, -1 if self.reverse else 1)
        self.model_ = clone(self.model).fit(X[rows], np.array(["a", "b"])[y[rows]])
        return self

    def predict(self, X):
        return (self.model_.predict(X) == "b").astype(int)


def search(model, cv, grid=None):
    return GridSearchCV(model, grid or {}, cv=cv, error_score="raise")


def accuracy(model, X, y):
    return np.mean(model.predict(X) == y)


PLACES = {
    "top": lambda inner: inner,
    "pipeline in a vote": lambda inner: VotingClassifier(
        [("deep", make_pipeline(FunctionTransformer(), inner)), ("ada", AdaBoostClassifier())]
    ),
    "one against the rest": OneVsRestClassifier,
    "search": lambda inner: search(inner, 2),
    "search of a pipeline": lambda inner: search(make_pipeline(inner), GroupKFold(2)),
    "calibration": lambda inner: CalibratedClassifierCV(inner, cv=2),
    "stack": lambda inner: StackingClassifier([("inner", inner)], cv=2),
    "stack in a search": lambda inner: search(StackingClassifier([("inner", inner)], cv=2), 2),
    "wrapper": Wrapper,
    "wrapper in a search": lambda inner: search(Wrapper(inner), 2),
}


@pytest.mark.parametrize("cv", [2, GroupKFold(2)], ids=["number", "splitter"])
@pytest.mark.parametrize("place", PLACES)
def test_no_inner_split_cuts_a_group(lab, place, cv):
    results = lab.evaluate(PLACES[place](search(Spy(), cv)), DATA, cv=SPLITS)
    assert len(values(results)) == 2


def test_the_spy_notices_a_splitter_that_was_told_to_ignore_groups(lab):
    with pytest.raises(FoldError, match="a group was cut"):
        lab.evaluate(search(Spy(), KFold(2)), DATA, cv=SPLITS)


@pytest.mark.parametrize(
    "model",
    [
        search(Spy(), None),
        search(Spy(), 50),
        search(Spy(), LeaveOneGroupOut()),
        BaggingClassifier(search(Spy(), 2), n_estimators=2, max_samples=0.9, bootstrap=False),
        make_pipeline(
            make_column_transformer(
                (SequentialFeatureSelector(search(Spy(), 2), cv=2, direction="backward"), [0, 0])
            ),
            GaussianNB(),
        ),
    ],
    ids=["default", "more folds than groups", "one group out", "bagging", "transformer"],
)
def test_other_inner_splits(lab, model):
    assert len(values(lab.evaluate(model, DATA, cv=SPLITS))) == 2


@pytest.mark.parametrize(
    "model",
    [
        TakesGroups(),
        make_pipeline(FunctionTransformer(), TakesGroups()),
        VotingClassifier([("a", TakesGroups()), ("b", GaussianNB())]),
        search(make_pipeline(TakesGroups()), 2),
    ],
    ids=["top", "step", "vote", "search"],
)
def test_a_learner_that_takes_groups_gets_those_of_its_rows(lab, model):
    assert len(values(lab.evaluate(model, DATA, cv=SPLITS))) == 2


def routed(model, y=Y, **options):
    with sklearn.config_context(enable_metadata_routing=True):
        cv, params = GroupKFold(2), {"groups": GROUPS}
        return cross_val_score(model, X, y, cv=cv, params=params, error_score="raise", **options)


@pytest.mark.parametrize("routing", [False, True])
def test_a_number_of_folds_scores_as_scikit_learn_does_with_a_group_splitter(lab, routing):
    def model(outer, inner):
        calibrated = CalibratedClassifierCV(KNeighborsClassifier(), cv=inner)
        grid = {"calibratedclassifiercv__estimator__n_neighbors": [1, 9]}
        return search(make_pipeline(StandardScaler(), calibrated), outer, grid)

    expected = routed(
        model(StratifiedGroupKFold(3), StratifiedGroupKFold(2)), scoring="neg_log_loss"
    )
    with sklearn.config_context(enable_metadata_routing=routing):
        results = lab.evaluate(model(3, 2), DATA, cv=SPLITS, metrics="neg_log_loss")
        assert values(results) == pytest.approx(expected)


def test_a_regressor_gets_unstratified_group_folds(lab):
    def model(cv):
        return TransformedTargetRegressor(LassoCV(cv=cv), transformer=StandardScaler())

    y = np.round(X[:, 1] + X[:, 2] + np.sin(GROUPS))
    results = lab.evaluate(model(3), Dataset(X, y, groups=GROUPS, name="y"), cv=SPLITS)
    assert values(results) == pytest.approx(routed(model(GroupKFold(3)), y))


def test_leave_one_out_by_formula_is_left_alone(lab):
    y = X[:, 1] + np.sin(GROUPS)
    results = lab.evaluate(RidgeCV(), Dataset(X, y, groups=GROUPS, name="y"), cv=SPLITS)
    assert values(results) == pytest.approx(cross_val_score(RidgeCV(), X, y, cv=SPLITS))


def test_a_target_encoder_is_cross_fitted_by_groups(lab):
    pytest.importorskip("sklearn", minversion="1.9")

    def model(cv):
        return make_pipeline(TargetEncoder(cv=cv), LogisticRegression())

    ward, splits = X[:, :1], [list(GroupKFold(5).split(X[a], groups=GROUPS[a])) for a, _ in SPLITS]
    data = Dataset(ward, Y, groups=GROUPS, name="wards")
    results = lab.evaluate(
        model(5), data, cv=SPLITS, metrics={"w": lambda m, X, y: m[1].coef_[0, 0]}
    )
    fits = [model(cv).fit(ward[a], Y[a]) for cv, (a, _) in zip(splits, SPLITS, strict=True)]
    assert values(results) == pytest.approx([fit[1].coef_[0, 0] for fit in fits])


@pytest.mark.filterwarnings("ignore:.*sample_weight")  # a search's own score takes none
@pytest.mark.parametrize("place", ["top", "search", "calibration", "stack"])
def test_weights_and_groups_go_together(lab, place):
    model = PLACES[place](search(Spy(), GroupKFold(2)))
    assert len(values(lab.evaluate(model, WEIGHTED, cv=SPLITS))) == 2


def test_parts_that_look_alike_are_not_mistaken_for_each_other():
    y = np.array([0, 0, 1, 1])
    known = KnownRows(Rows(X=None, y=y, positions=np.arange(4), groups=np.array([1, 1, 2, 2])))
    known.add(y, np.array([7, 7, 5, 5]))
    assert known.groups_of(np.array(["a", "a", "b", "b"])).tolist() == [1, 1, 2, 2]
    known.add(y, np.array([3, 4, 4, 4]))
    assert known.groups_of(y) is None


def test_rows_whose_groups_are_unknown_are_never_split_by_the_wrong_ones(lab):
    with pytest.raises(FoldError, match="groups cannot reach the cv of GridSearchCV"):
        lab.evaluate(Wrapper(search(GaussianNB(), GroupKFold(2)), reverse=True), DATA, cv=SPLITS)

    model = Wrapper(search(GaussianNB(), 2), reverse=True)
    with pytest.warns(UserWarning, match="ignores the groups"):
        scores = values(lab.evaluate(model, DATA, cv=SPLITS))
    assert scores == pytest.approx(cross_val_score(model, X, Y, cv=SPLITS))


def test_routing_is_the_way_to_give_a_nested_learner_both_weights_and_groups(lab):
    with pytest.raises(FoldError):
        lab.evaluate(search(TakesGroups(), 2), WEIGHTED, cv=SPLITS)

    with sklearn.config_context(enable_metadata_routing=True):
        learner = TakesGroups().set_fit_request(sample_weight=True)
        model = search(learner, 2).set_params(scoring=accuracy)
        assert len(values(lab.evaluate(model, WEIGHTED, cv=SPLITS))) == 2
