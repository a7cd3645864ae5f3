import random
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_iris, make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier, StackingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.metrics import (
    accuracy_score,
    f1_score,
    fbeta_score,
    log_loss,
    make_scorer,
    multilabel_confusion_matrix,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_info, threadpool_limits

from pytest_mlexp import Dataset, FoldError, Lab, Metric, UsageError, fit_seed
from tests.fit.oracle import cross_validated, seeded, values

X, Y = make_classification(120, 6, n_informative=4, flip_y=0.1, random_state=0)
GROUPS = np.arange(120) // 6
DATA = Dataset(X, Y, name="blobs")
TREE = DecisionTreeClassifier(max_features=2)


def three_folds(X=X, y=Y):
    return list(ms.StratifiedKFold(3, shuffle=True, random_state=0).split(X, y))


def test_the_default_is_ten_repeats_of_ten_stratified_folds(lab):
    splits = ms.RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0).split(X, Y)
    results = lab.evaluate(TREE, DATA)

    assert values(results) == cross_validated(TREE, X, Y, splits, "accuracy", folds=10)
    assert results.frame()[["repeat", "fold"]].values.tolist() == [
        list(divmod(position, 10)) for position in range(100)
    ]


@pytest.mark.parametrize(
    ("cv", "folds", "kind"),
    [
        (ms.KFold(4), None, "kfold"),
        (ms.RepeatedKFold(n_splits=3, n_repeats=2, random_state=5), 3, "kfold"),
        (ms.ShuffleSplit(1, test_size=0.3, random_state=5), None, "holdout"),
        (ms.ShuffleSplit(4, test_size=0.25, random_state=5), None, "random"),
        (ms.TimeSeriesSplit(4), None, "time"),
        (ms.GroupKFold(4), None, "kfold"),
        (ms.LeaveOneGroupOut(), None, "kfold"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_splitter_gives_the_scores_of_cross_validate(lab, cv, folds, kind):
    groups = GROUPS if "Group" in type(cv).__name__ else None
    results = lab.evaluate(TREE, Dataset(X, Y, name="blobs", groups=groups), cv=cv)

    expected = cross_validated(TREE, X, Y, cv.split(X, Y, groups), "accuracy", folds=folds)
    assert values(results) == expected
    assert results.series[0].design.kind == kind


def test_an_unseeded_splitter_gets_the_root_seed_and_stays_unseeded(tmp_path):
    cv = ms.KFold(3, shuffle=True)
    with Lab(tmp_path / "db", seed=7) as lab:
        got = values(lab.evaluate(TREE, DATA, cv=cv))

    splits = ms.KFold(3, shuffle=True, random_state=7).split(X)
    assert got == cross_validated(TREE, X, Y, splits, "accuracy", root=7)
    assert cv.random_state is None
    assert TREE.random_state is None


def test_a_splitter_that_holds_a_generator_splits_the_same_each_time(lab):
    cv = ms.KFold(3, shuffle=True, random_state=np.random.RandomState(1))
    first, second = (lab.evaluate(model, DATA, cv=cv) for model in (TREE, GaussianNB()))

    assert first.series[0].design == second.series[0].design


FRAME = pd.DataFrame({"size": X[:, 0], "kind": pd.cut(X[:, 1], 3, labels=list("abc"))})
TEXTS = [" ".join(f"w{round(value)}x{column}" for column, value in enumerate(row)) for row in X]
MIXED = make_column_transformer((OneHotEncoder(), ["kind"]), (StandardScaler(), ["size"]))
NESTED = ms.GridSearchCV(TREE, {"max_depth": [1, 4]}, cv=ms.KFold(2))


@pytest.mark.parametrize(
    ("estimator", "features"),
    [
        pytest.param(make_pipeline(MIXED, LogisticRegression()), FRAME, id="frame"),
        pytest.param(LogisticRegression(), sparse.csr_matrix(X), id="sparse"),
        pytest.param(make_pipeline(TfidfVectorizer(), MultinomialNB()), TEXTS, id="text"),
        pytest.param(SVC(kernel="precomputed"), X @ X.T, id="pairwise"),
        pytest.param(NESTED, X, id="nested"),
        pytest.param(AdaBoostClassifier(TREE, n_estimators=3), X, id="ensemble"),
        pytest.param(make_pipeline(SelectKBest(mutual_info_classif, k=2), TREE), X, id="global"),
    ],
)
def test_any_estimator_and_input_give_the_scores_of_cross_validate(lab, estimator, features):
    labels = np.array(["no", "yes"], dtype=object)[Y]
    results = lab.evaluate(estimator, Dataset(features, labels, name="data"), cv=three_folds())

    for metric in ("accuracy", "roc_auc"):
        expected = cross_validated(estimator, features, labels, three_folds(), metric)
        assert values(results, metric) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("outputs", [1, 2])
def test_regression_is_scored_by_r2(lab, outputs):
    features, y = load_diabetes(return_X_y=True)
    y = y if outputs == 1 else np.column_stack([y, np.log(y)])
    results = lab.evaluate(Ridge(), Dataset(features, y, name="diabetes"), cv=4)

    splits = ms.KFold(4, shuffle=True, random_state=0).split(features)
    assert values(results) == pytest.approx(cross_validated(Ridge(), features, y, splits, "r2"))


def test_weights_reach_the_fit_and_the_scorer(lab):
    weights = np.random.default_rng(0).uniform(0.1, 5, len(Y))
    model = make_pipeline(StandardScaler(), LogisticRegression())
    results = lab.evaluate(model, Dataset(X, Y, name="blobs", sample_weight=weights), cv=3)

    expected = []
    for train, test in three_folds():
        model.fit(X[train], Y[train], logisticregression__sample_weight=weights[train])
        expected.append(
            log_loss(Y[test], model.predict_proba(X[test]), sample_weight=weights[test])
        )
    assert values(results, "neg_log_loss") == pytest.approx(np.negative(expected))


def test_the_positive_label_reaches_named_and_own_scorers(lab):
    labels = np.array(["ill", "well"])[Y]
    metrics = {"f1": "f1", "f2": make_scorer(fbeta_score, beta=2), "ap": "average_precision"}
    dataset = Dataset(X, labels, name="blobs", positive="ill")
    results = lab.evaluate(LogisticRegression(), dataset, cv=3, metrics=metrics)

    oracles = {"f1": "f1", "f2": metrics["f2"], "ap": "average_precision"}
    for name, scoring in oracles.items():
        expected = cross_validated(LogisticRegression(), X, 1 - Y, three_folds(X, labels), scoring)
        assert values(results, name) == pytest.approx(expected)


def test_groups_stay_whole_by_default_and_reach_an_inner_splitter(lab):
    dataset = Dataset(X, X[:, 0] + Y, name="blobs", groups=GROUPS)
    results = lab.evaluate(LassoCV(cv=ms.GroupKFold(3)), dataset, cv=3)

    expected = []
    for train, test in ms.GroupKFold(3, shuffle=True, random_state=0).split(X, groups=GROUPS):
        inner = list(ms.GroupKFold(3).split(train, groups=GROUPS[train]))
        model = LassoCV(cv=inner).fit(X[train], dataset.y[train])
        expected.append(model.score(X[test], dataset.y[test]))
    assert values(results) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"y": [0] * 4 + [1] * 4}, (4, 4)),
        ({"y": [0] * 59 + [1] * 60 + [2]}, (10, 100)),
        ({"y": Y, "groups": np.arange(120) % 4}, (4, 4)),
    ],
    ids=["few rows", "a class of one", "few groups"],
)
def test_the_default_splits_adapt_to_small_data(lab, options, shape):
    dataset = Dataset(X[: len(options["y"])], name="small", **options)
    splits = lab.evaluate(DummyClassifier(), dataset).series[0].design.splits

    assert max(split.fold for split in splits) + 1 == shape[0]
    assert len(splits) >= shape[1]
    assert len(splits) == shape[1] or "groups" not in options


def test_probabilities_are_aligned_when_a_fold_lacks_a_class(lab):
    features, y = load_iris(return_X_y=True)
    rows = np.arange(150)
    split = (rows[50:140], np.r_[0:5, 140:150])
    results = lab.evaluate(GaussianNB(), Dataset(features, y, name="iris"), cv=[split])

    known = GaussianNB().fit(features[split[0]], y[split[0]]).predict_proba(features[split[1]])
    expected = log_loss(y[split[1]], np.c_[np.zeros(15), known], labels=[0, 1, 2])
    assert values(results, "neg_log_loss") == pytest.approx([-expected])


def test_hidden_randomness_is_seeded_and_the_global_generators_are_restored(tmp_path):
    members = [("forest", RandomForestClassifier(3))]
    stack = StackingClassifier(members, cv=ms.KFold(2, shuffle=True))
    grid = ms.GridSearchCV(make_pipeline(TREE), {"decisiontreeclassifier": [TREE]}, cv=2)
    outcomes = []
    for attempt in range(2):
        np.random.seed(attempt)
        random.seed(attempt)
        with Lab(tmp_path / f"{attempt}.db") as lab:
            models = {"stack": stack, "grid": grid}
            outcomes.append(lab.evaluate(models, DATA, cv=2, metrics=["neg_log_loss"]).frame())
        assert np.random.random() == np.random.RandomState(attempt).random()
        assert random.random() == random.Random(attempt).random()

    pd.testing.assert_frame_equal(*outcomes, check_exact=True)


def test_every_fit_runs_under_the_thread_cap_which_is_then_lifted(lab):
    def most_threads(*_):
        return max(pool["num_threads"] for pool in threadpool_info())

    with threadpool_limits(2):
        results = lab.evaluate(GaussianNB(), DATA, cv=2, metrics={"threads": most_threads})
        assert (values(results), most_threads()) == ([1, 1], 2)


def test_a_seed_that_the_user_set_stays(lab):
    seed = {"seed": lambda model, X, y: model.random_state}
    fixed = lab.evaluate(DecisionTreeClassifier(random_state=3), DATA, cv=2, metrics=seed)
    free = lab.evaluate(DecisionTreeClassifier(), DATA, cv=2, metrics=seed)

    assert values(fixed) == [3, 3]
    assert values(free) == [fit_seed(0, 0, 0), fit_seed(0, 0, 1)]


def test_a_step_that_writes_in_place_spoils_neither_the_data_nor_its_neighbours(lab):
    features = X.copy()
    models = {
        name: make_pipeline(SelectKBest(k=5), *steps, KNeighborsClassifier())
        for name, steps in {"scaled": [StandardScaler(copy=False)], "raw": []}.items()
    }
    results = lab.evaluate(models, Dataset(features, Y, name="blobs"), cv=3)

    assert (features == X).all()
    for name, model in models.items():
        assert values(results[name]) == cross_validated(model, X, Y, three_folds(), "accuracy")


class Majority:
    def fit(self, X, y):
        labels, counts = np.unique(y, return_counts=True)
        self.label = labels[counts.argmax()]

    def predict(self, X):
        return [self.label] * len(X)


def test_an_estimator_needs_no_base_class(lab):
    expected = cross_validated(DummyClassifier(), X, Y, three_folds(), "f1_macro")

    assert values(lab.evaluate(Majority(), DATA, cv=3), "f1_macro") == pytest.approx(expected)


def test_a_frozen_estimator_keeps_its_state(lab):
    fitted = GaussianNB().fit(X[:20], Y[:20])
    results = lab.evaluate(FrozenEstimator(fitted), DATA, cv=3)

    assert values(results) == [fitted.score(X[test], Y[test]) for _, test in three_folds()]


def test_training_scores_and_own_directions(lab):
    leaves = Metric(lambda model, X, y: model.get_n_leaves(), greater_is_better=False)
    tree = DecisionTreeClassifier(max_depth=3)
    metrics = {"accuracy": "accuracy", "leaves": leaves}
    results = lab.evaluate(tree, DATA, cv=3, metrics=metrics, score_train=True)

    fits = [
        (seeded(tree, 0, fold).fit(X[train], Y[train]), train)
        for fold, (train, _) in enumerate(three_folds())
    ]
    assert values(results.train) == [model.score(X[train], Y[train]) for model, train in fits]
    assert values(results, "leaves") == [model.get_n_leaves() for model, _ in fits]
    assert not results.metric("leaves").greater_is_better


def test_predictions_and_counts_are_kept(lab):
    results = lab.evaluate(GaussianNB(), DATA, cv=3)
    expected = ms.cross_val_predict(GaussianNB(), X, Y, cv=three_folds())

    [series] = results.series
    for fold in series.predictions():
        assert (fold.values["predict"] == expected[fold.rows]).all()
    counts = lab.query("SELECT sum(tp), sum(fp), sum(tn), sum(fn) FROM folds").values[0]
    cells = [(1, 1), (0, 1), (0, 0), (1, 0)]
    assert counts.tolist() == [((true == Y) & (expected == said)).sum() for true, said in cells]


def test_counts_of_several_classes_take_each_in_turn(lab):
    features, y = load_iris(return_X_y=True)
    lab.evaluate(GaussianNB(), Dataset(features, y, name="iris"), cv=3)

    said = ms.cross_val_predict(GaussianNB(), features, y, cv=three_folds(features, y))
    counts = lab.query("SELECT sum(tn), sum(fp), sum(fn), sum(tp) FROM folds").values[0]
    assert counts.tolist() == multilabel_confusion_matrix(y, said).sum(axis=0).ravel().tolist()


def test_a_reused_fold_raises_its_warnings_again(lab):
    for _ in ("fitted", "reused"):
        with pytest.warns(ConvergenceWarning):
            lab.evaluate(LogisticRegression(max_iter=1), DATA, cv=2)
    with warnings.catch_warnings(action="error"), pytest.raises(ConvergenceWarning):
        lab.evaluate(LogisticRegression(max_iter=1), DATA, cv=2)


def test_a_failed_fit_is_an_error_and_is_recorded(lab):
    with pytest.raises(FoldError, match=r"failed in repeat 0, fold 0.*max_depth"):
        lab.evaluate(DecisionTreeClassifier(max_depth=-3), DATA, cv=2)

    assert lab.query("SELECT cause FROM failures").cause.tolist() == ["error"]


def test_a_learner_that_fails_on_nominal_columns_is_told_of_encoders(lab):
    with pytest.raises(FoldError, match="'kind' are not numbers"):
        lab.evaluate(GaussianNB(), Dataset(FRAME, Y, name="mixed"), cv=2)


def test_a_model_that_predicts_in_place_gets_fresh_rows_for_each_kind(lab):
    scaled = make_pipeline(StandardScaler(copy=False), LogisticRegression())
    search = ms.GridSearchCV(scaled, {}, cv=2)
    results = lab.evaluate(search, Dataset(X * 3 + 1, Y, name="wide"), cv=3)

    expected = cross_validated(search, X * 3 + 1, Y, three_folds(), "neg_log_loss")
    assert values(results, "neg_log_loss") == pytest.approx(expected)


def test_a_scorers_own_positive_label_stays(lab):
    scorer = make_scorer(partial(f1_score, pos_label=0))
    results = lab.evaluate(GaussianNB(), DATA, cv=3, metrics={"f1 of 0": scorer})

    assert values(results) == cross_validated(GaussianNB(), X, Y, three_folds(), scorer)


def test_results_cannot_pass_for_a_verdict(lab):
    results = lab.evaluate(TREE, DATA, cv=2)

    for mistake in (bool, lambda a: a > 0.9, lambda a: a.beats("tree")):
        with pytest.raises(UsageError):
            mistake(results)


WORDS = Dataset(X, np.array(["a", "b"])[Y], name="words")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"datasets": []}, "list of datasets is empty"),
        ({"datasets": [DATA, Dataset(X + 1, Y, name="blobs")]}, "Duplicate name"),
        ({"datasets": (X, Y)}, "Expected a Dataset"),
        ({"algorithms": {}}, "algorithms is empty"),
        ({"algorithms": [TREE]}, "Name the algorithms"),
        ({"algorithms": GaussianNB}, "is a class"),
        ({"algorithms": StandardScaler()}, "no estimator"),
        ({"algorithms": {"tree": TREE, "ridge": Ridge()}}, "'ridge' is a regressor"),
        ({"datasets": Dataset(X, X[:, 0] + X[:, 1], name="numbers")}, "is a classifier"),
        ({"metrics": ["acuracy"]}, "Did you mean 'accuracy'"),
        ({"metrics": ["rmse"]}, "Did you mean 'root_mean_squared_error'"),
        ({"datasets": {"blobs": DATA}}, "as a list"),
        ({"algorithms": KMeans(2)}, "neither a classifier nor a regressor"),
        ({"metrics": []}, "metrics is empty"),
        ({"metrics": {"mine": f1_score}}, "make_scorer"),
        ({"metrics": [accuracy_score]}, "not understood"),
        ({"metrics": ["f1"], "datasets": [DATA, WORDS]}, "positive="),
        ({"metrics": ["roc_auc"], "datasets": Dataset.from_sklearn("iris")}, "roc_auc_ovr"),
        ({"cv": 1}, "not understood"),
        ({"cv": 500}, "Cannot split"),
        ({"cv": [([0, 1, 2], [2, 3])]}, "both its training and its test"),
        ({"cv": [([0, 1], [200])]}, "row positions"),
        ({"cv": ms.RepeatedKFold(n_repeats=2_000_000)}, "limit is 5,000,000"),
        ({"cv": ms.KFold(7), "datasets": Dataset(X, Y, name="g", groups=GROUPS)}, "one group"),
        ({"timeout": 0}, "above 0"),
        (
            {
                "algorithms": KNeighborsClassifier(),
                "datasets": Dataset(X, Y, name="w", sample_weight=np.ones(120)),
            },
            "takes none",
        ),
    ],
)
def test_bad_input_is_refused_before_any_fit(lab, arguments, message):
    with pytest.raises(UsageError, match=message):
        lab.evaluate(**{"algorithms": TREE, "datasets": DATA, **arguments})

    assert lab.query("SELECT * FROM folds").empty
