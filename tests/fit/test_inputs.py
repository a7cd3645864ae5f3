"""Learners and scorers get what `cross_validate` would give them."""

import copy
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import cohen_kappa_score, make_scorer, mean_absolute_error
from sklearn.model_selection import KFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

from pytest_mlexp import Dataset, FoldError, LabelNoise, Parameter, Space, TrainSize, UsageError
from tests.fit.oracle import cross_validated, values

RNG = np.random.default_rng(8)
X = RNG.normal(size=(90, 3))
AMOUNT = X[:, 0] + RNG.normal(size=90) / 2
Y = (AMOUNT > 0).astype(int)
INDEX = pd.Index([f"case {number}" for number in RNG.permutation(90)], name="case")
FRAME = pd.DataFrame(X, index=INDEX, columns=["a", "b", "c"])
ORDER = ["none", "slight", "moderate", "grave"]
GRADES = pd.Series(pd.qcut(AMOUNT, 4, ORDER), index=INDEX, name="grade")
WEIGHTS = RNG.exponential(size=90) ** 2
SPLITS = list(KFold(3, shuffle=True, random_state=1).split(X))


class Shows(BaseEstimator):
    """Keeps the targets that it is given, as a step or as the learner."""

    def fit(self, X, y):
        self.y_, self.index_ = copy.deepcopy(y), getattr(X, "index", None)
        return self

    def transform(self, X):
        return X

    def predict(self, X):
        return np.asarray(self.y_)[np.zeros(len(X), int)]


class ShowsClasses(ClassifierMixin, Shows):
    pass


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, np.ndarray):
        np.testing.assert_array_equal(ours, theirs)
    else:
        pd.testing.assert_frame_equal(pd.DataFrame(ours), pd.DataFrame(theirs))


@pytest.mark.parametrize("features", [X, FRAME], ids=["array", "frame"])
@pytest.mark.parametrize(
    "y",
    [
        AMOUNT,
        pd.Series(AMOUNT, index=INDEX, name="amount"),
        pd.Series(np.array(["no", "yes"])[Y], index=INDEX),
        GRADES,
        pd.DataFrame({"p": AMOUNT, "q": AMOUNT**2}, index=INDEX),
    ],
    ids=["array", "series", "words", "ordered", "two columns"],
)
def test_steps_learners_and_metrics_get_y_as_it_was_given(lab, features, y):
    def fold(model, X, y_test):
        rows = getattr(y, "iloc", y)
        [number] = [
            n for n, (_, b) in enumerate(SPLITS) if np.asarray(X)[0, 0] == FRAME.a.iloc[b[0]]
        ]
        assert_same(y_test, rows[SPLITS[number][1]])
        for step in model:
            assert_same(step.y_, rows[SPLITS[number][0]])
        return number

    data = Dataset(features, y, name="cases")
    results = lab.evaluate(make_pipeline(Shows(), Shows()), data, cv=SPLITS, metrics={"n": fold})
    assert values(results) == [0, 1, 2]


def in_step(model, X, y):
    return model.y_.index.equals(model.index_) and y.index.equals(X.index) and y.cat.ordered


def test_y_stays_in_step_through_factors_and_sweeps(lab):
    data, metrics = Dataset(FRAME, GRADES, name="cases"), {"in step": in_step}
    factors = [TrainSize([0.5]), LabelNoise([0.3])]
    crossed = lab.evaluate(ShowsClasses(), data, cv=3, metrics=metrics, factors=factors)
    swept = lab.sweep(ShowsClasses(), Space(data, n_samples=[50]), samples=1, cv=3, metrics=metrics)
    assert values(crossed) == values(swept) == [1, 1, 1]


def test_a_files_target_is_in_step_with_its_features(lab, tmp_path):
    def aligned(model, X, y):
        return model.y_.index.equals(model.index_) and model.y_.name == "amount"

    FRAME.assign(amount=AMOUNT).to_csv(tmp_path / "cases.csv", index=False)
    data = Dataset.from_file(tmp_path / "cases.csv")
    assert values(lab.evaluate(Shows(), data, cv=3, metrics={"aligned": aligned})) == [1, 1, 1]


class Lowest(ShowsClasses):
    def predict(self, X):
        return np.full(len(X), min(self.y_) if isinstance(self.y_, np.ndarray) else self.y_.min())


def test_folds_are_not_shared_between_forms_of_y_but_the_data_is_one(lab):
    labels = GRADES.where(np.arange(90) % 3 > 0, "none")
    forms = {"none": labels, "grave": labels.cat.reorder_categories(ORDER[::-1])}
    keys = set()
    for lowest, y in [*forms.items(), ("grave", labels.to_numpy())]:
        results = lab.evaluate(Lowest(), Dataset(FRAME, y, name="cases"), cv=SPLITS)
        assert results.mean() == pytest.approx(np.mean(labels == lowest))
        keys.add(results.series[0].experiment.dataset_key)
    assert len(keys) == 1


def steps_off(y, predicted):
    return np.abs(y.cat.codes - y.cat.categories.get_indexer(predicted)).mean()


@pytest.mark.parametrize(
    ("scorer", "on_numbers"),
    [
        (make_scorer(cohen_kappa_score, weights="linear"),) * 2,
        (
            make_scorer(partial(cohen_kappa_score, weights="quadratic")),
            make_scorer(cohen_kappa_score, weights="quadratic"),
        ),
        (make_scorer(steps_off), make_scorer(mean_absolute_error)),
    ],
    ids=["kappa", "partial", "own"],
)
def test_an_ordered_target_scores_as_its_ranks_do(lab, scorer, on_numbers):
    data = Dataset(FRAME, GRADES, name="cases")
    results = lab.evaluate(GaussianNB(), data, cv=SPLITS, metrics={"m": scorer})
    expected = cross_val_score(GaussianNB(), X, GRADES.cat.codes, cv=SPLITS, scoring=on_numbers)
    assert values(results) == pytest.approx(expected)


def cells_of(X):
    return X["cell"] if isinstance(X, pd.DataFrame) else X


def read(X):
    return np.array([[cell["readings"][0]] for cell in cells_of(X)])


def read_and_erase(X):
    found = read(X)
    for cell in cells_of(X):
        cell["readings"][0] = 0.0
    return found


@pytest.mark.parametrize(
    "form",
    [list, np.array, pd.Series, lambda cells: pd.DataFrame({"other": X[:, 1], "cell": cells})],
    ids=["list", "array", "series", "frame"],
)
def test_objects_in_rows_are_each_fits_own_to_change(lab, form):
    cells = [{"readings": [value]} for value in X[:, 0].tolist()]
    models = {
        name: make_pipeline(FunctionTransformer(), FunctionTransformer(step), GaussianNB())
        for name, step in [("erases", read_and_erase), ("reads", read)]
    }
    data = Dataset(form(cells), Y, name="cells")
    results = lab.evaluate(models, data, cv=SPLITS, score_train=True)

    expected = cross_val_score(GaussianNB(), X[:, :1], Y, cv=SPLITS)
    assert values(results["erases"]) == values(results["reads"]) == pytest.approx(expected)
    assert read(cells).ravel().tolist() == X[:, 0].tolist()


def scaled_ridge(scaler, ridge):
    return make_pipeline(
        StandardScaler().set_fit_request(sample_weight=scaler),
        Ridge(30).set_fit_request(sample_weight=ridge),
    )


@pytest.mark.parametrize("scored", [True, False])
@pytest.mark.parametrize(
    "make",
    [
        lambda: Ridge(30).set_fit_request(sample_weight=True),
        lambda: Ridge(30).set_fit_request(sample_weight=False),
        lambda: Ridge(30).set_fit_request(sample_weight="other_weights"),
        lambda: scaled_ridge(True, False),
        lambda: scaled_ridge(False, False),
        KNeighborsRegressor,
    ],
    ids=["asked", "declined", "alias", "one step", "no step", "takes none"],
)
def test_routing_requests_decide_who_gets_the_weights(lab, make, scored):
    data = Dataset(X, AMOUNT, sample_weight=WEIGHTS, name="cases")
    with sklearn.config_context(enable_metadata_routing=True):
        model, scorer = make(), make_scorer(mean_absolute_error, greater_is_better=False)
        scorer.set_score_request(sample_weight=scored)
        ours = values(lab.evaluate(model, data, cv=SPLITS, metrics={"m": scorer}))

        options = {"cv": SPLITS, "scoring": scorer, "error_score": "raise"}
        try:
            theirs = cross_val_score(model, X, AMOUNT, params={"sample_weight": WEIGHTS}, **options)
        except TypeError:  # scikit-learn refuses weights that nothing asks for
            theirs = cross_val_score(model, X, AMOUNT, params={}, **options)
    assert np.abs(ours) == pytest.approx(np.abs(theirs))


def worst_group(y, predicted, wards):
    return pd.Series(y == predicted).groupby(wards).mean().min()


def test_a_scorer_may_request_the_groups(lab):
    groups = np.arange(90) // 5
    splits = list(KFold(3).split(X))
    with sklearn.config_context(enable_metadata_routing=True):
        scorer, model = make_scorer(worst_group).set_score_request(wards="groups"), GaussianNB()
        data = Dataset(X, Y, groups=groups, name="wards")
        ours = values(lab.evaluate(model, data, cv=splits, metrics={"worst": scorer}))
        theirs = cross_val_score(model, X, Y, cv=splits, scoring=scorer, params={"groups": groups})
    assert ours == pytest.approx(theirs)


@pytest.mark.parametrize("columns", [3, 120])
def test_a_precomputed_matrix_must_have_a_column_for_each_row(lab, columns):
    data = Dataset(RNG.random((90, columns)), Y, name="kernel")
    with pytest.raises(UsageError, match=rf"square.*\(90, {columns}\)"):
        lab.evaluate(SVC(kernel="precomputed"), data, cv=3)
    with pytest.raises(UsageError, match="square"):
        lab.evaluate(KNeighborsClassifier(), data, factors=Parameter("metric", ["precomputed"]))


def notes_of_failure(lab, model, dtype="category"):
    towns = pd.Series(np.array(["a", "b", "c"])[np.arange(90) % 3], index=INDEX, dtype=dtype)
    with pytest.raises(FoldError) as raised:
        lab.evaluate(model, Dataset(FRAME.assign(town=towns), Y, name="towns"), cv=3)
    return "\n".join(raised.value.__notes__)


@pytest.mark.parametrize("dtype", ["category", object])
def test_an_encoder_is_advised_only_where_words_are_the_fault(lab, dtype):
    model = LogisticRegression()
    assert "OneHotEncoder" in notes_of_failure(lab, model, dtype=dtype)
    assert "OneHotEncoder" in notes_of_failure(lab, make_pipeline(StandardScaler(), model))
    assert "OneHotEncoder" not in notes_of_failure(lab, clone(model).set_params(C=-1))


def test_xgboosts_errors(lab):
    xgboost = pytest.importorskip("xgboost")
    # Inside an ensemble, nothing is translated for it.
    model = VotingClassifier([("only", xgboost.XGBClassifier(enable_categorical=True))])
    assert "OneHotEncoder" in notes_of_failure(lab, model, dtype=object)
    assert "OneHotEncoder" not in notes_of_failure(lab, model.set_params(only__eta=-1))


class Tuned(BaseEstimator):
    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X, y):
        import optuna

        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=self.random_state))
        study.optimize(lambda trial: abs(trial.suggest_float("guess", -9, 9) - y.mean()), 3)
        self.guess_ = study.best_params["guess"]
        return self

    def predict(self, X):
        return np.full(len(X), self.guess_)


def test_an_optuna_study_that_is_seeded_from_random_state_reproduces(lab):
    pytest.importorskip("optuna")
    results = lab.evaluate(Tuned(), Dataset(X, AMOUNT, name="cases", task="regression"), cv=SPLITS)
    assert values(results) == pytest.approx(cross_validated(Tuned(), X, AMOUNT, SPLITS, "r2"))
