"""The cases of a parametrized test fit folds for each other, and none is the worse for it."""

import os
import warnings
from pathlib import Path

import pytest
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import KFold, RepeatedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import Dataset, FoldError, Lab
from pytest_mlexp.fit import fitting
from pytest_mlexp.fit.shortcuts import stages
from pytest_mlexp.reuse.cases import Case, ParametrizedTest
from pytest_mlexp.schedule.workers.children import may_fork
from tests.fit.oracle import cross_validated, values
from tests.results.memory import context_of_a_test

X, Y = make_classification(80, 6, n_informative=4, flip_y=0.1, random_state=2)
DATA = Dataset(X, Y, name="blobs")
SPLITS = list(KFold(3).split(X))
needs_fork = pytest.mark.skipif(not may_fork(), reason="own learners are fitted ahead in a fork")


@pytest.fixture
def fitted(monkeypatch):
    """Each step that this process fits."""
    steps, prepare = [], fitting.given_groups
    for module in (fitting, stages):
        monkeypatch.setattr(
            module,
            "given_groups",
            lambda step, *a, **k: steps.append(step) or prepare(step, *a, **k),
        )
    return steps


def count(steps, kind):
    return sum(type(step) is kind for step in steps)


def cases(**columns):
    """Yield each row's arguments while its case is the running test."""
    test = ParametrizedTest()
    rows = zip(*columns.values(), strict=True)
    test.cases += [Case(test, dict(zip(columns, row, strict=True))) for row in rows]
    for case in test.cases:
        case.started = True
        with context_of_a_test(case=case).running():
            yield tuple(case.arguments.values())


def check(lab, model, **options):
    results = lab.evaluate(model, DATA, cv=SPLITS, **options)
    assert values(results) == cross_validated(model, X, Y, SPLITS, "accuracy")
    return results


def stored(lab):
    return len(lab.query("SELECT * FROM folds")) // len(SPLITS)


def test_whole_pipelines_share_the_steps_that_they_begin_with(lab, fitted):
    select = SelectKBest(mutual_info_classif, k=4)
    models = [
        make_pipeline(StandardScaler(), select, RidgeClassifier(copy_X=False)),
        make_pipeline(StandardScaler(), select, DecisionTreeClassifier(max_features=1)),
        make_pipeline(StandardScaler(), PCA(2, copy=False), GaussianNB()),
    ]
    for model, _ in cases(model=models, bound=[0.5, 0.6, 0.7]):
        check(lab, model)

    assert [count(fitted, kind) for kind in (StandardScaler, SelectKBest, PCA)] == [3, 3, 3]


def cubed(X):
    return X**3


def test_learners_share_a_step_of_the_project_that_the_test_puts_before_them(lab, fitted):
    learners = [GaussianNB(), DecisionTreeClassifier(max_features=1), RidgeClassifier()]
    for (learner,) in cases(learner=learners):
        check(lab, make_pipeline(FunctionTransformer(cubed), learner))

    assert count(fitted, FunctionTransformer) == 3 + 2  # the later cases make a spot check
    assert stored(lab) == 3


@pytest.mark.parametrize(("argument", "sizes"), [("n_estimators", [6]), ("n", [2, 6])])
def test_a_size_is_followed_by_its_name_or_from_the_second_case(lab, fitted, argument, sizes):
    for (size,) in cases(**{argument: [2, 3, 4, 6]}):
        check(lab, RandomForestClassifier(size))

    assert sorted({step.n_estimators for step in fitted}) == sizes
    assert len(fitted) == 3 * len(sizes)


def test_nothing_is_fitted_for_a_number_that_only_happens_to_match(lab):
    for _ in cases(rows=[3, 30_000]):
        check(lab, RandomForestClassifier(3))

    assert stored(lab) == 1


@pytest.mark.parametrize(
    ("others", "options"), [({"data": ["blobs", "other"]}, {}), ({}, {"timeout": 60})]
)
def test_nothing_is_fitted_ahead_for_other_data_or_within_a_time_limit(lab, others, options):
    running = cases(model=[BaggingClassifier(n_estimators=n) for n in (2, 3)], **others)
    check(lab, next(running)[0], **options)
    running.close()

    assert stored(lab) == 1


class Raises(GaussianNB):
    def fit(self, X, y):
        raise ValueError("no luck")


class Skips(GaussianNB):
    def fit(self, X, y):
        pytest.skip("not today")


class Crashes(GaussianNB):
    def fit(self, X, y):
        os._exit(3)


class Reads(GaussianNB):
    def fit(self, X, y):
        Path(os.environ["SIBLING_FILE"]).read_text()
        return super().fit(X, y)


class Own(GaussianNB):
    pass


@pytest.mark.parametrize(
    "sibling", [Raises(), Skips(), Crashes(), Reads(), RidgeClassifier(alpha=-1)], ids=repr
)
def test_a_sibling_that_goes_wrong_leaves_no_trace(lab, monkeypatch, sibling):
    monkeypatch.setenv("SIBLING_FILE", __file__)
    running = cases(learner=[Own(), sibling])
    results = check(lab, make_pipeline(StandardScaler(), next(running)[0]))
    running.close()

    [series] = results.series
    assert series.table.refitter.inputs(series) == {}
    assert lab.query("SELECT * FROM failures").empty


def test_a_case_meets_its_own_failure(lab):
    running = cases(learner=[RidgeClassifier(alpha=-1), GaussianNB()])
    with pytest.raises(FoldError, match="alpha"):
        check(lab, make_pipeline(StandardScaler(), next(running)[0]))
    running.close()


class Warns(GaussianNB):
    def fit(self, X, y):
        warnings.warn("beware", stacklevel=1)
        return super().fit(X, y)


@needs_fork
@pytest.mark.filterwarnings("error")
def test_a_warning_goes_to_the_case_whose_learner_gave_it(lab):
    running = cases(learner=[GaussianNB(), Warns()])
    check(lab, make_pipeline(StandardScaler(), next(running)[0]))

    assert stored(lab) == 2
    with pytest.warns(UserWarning, match="beware"):
        lab.evaluate(make_pipeline(StandardScaler(), next(running)[0]), DATA, cv=SPLITS)
    running.close()


def test_an_open_claim_fits_for_siblings_only_what_is_free(tmp_path):
    models = [BaggingClassifier(GaussianNB(), n_estimators=n) for n in (2, 1, 3)]
    with Lab(tmp_path / "db", stop_early=True) as lab:
        running = cases(model=models)
        results = lab.evaluate(next(running)[0], DATA)
        [series] = results.series
        series.table.refitter.fill([series], "accuracy", "test", 3, for_claim=True)
        running.close()
        counts = lab.query("SELECT count(*) AS n FROM folds GROUP BY experiment_id ORDER BY n").n

    assert counts[0] < counts[1] == counts[2] == 30


def test_a_case_that_finds_its_first_repeat_stored_still_fits_for_siblings(lab, fitted):
    models = [make_pipeline(StandardScaler(), each) for each in (GaussianNB(), RidgeClassifier())]
    running = cases(model=models)
    next(running)
    # As if another worker had got this far before the case began.
    with context_of_a_test().running():
        for model in models:
            lab.evaluate(model, DATA, cv=RepeatedKFold(n_splits=2, n_repeats=1, random_state=0))
    fitted.clear()

    for model in models:
        lab.evaluate(model, DATA, cv=RepeatedKFold(n_splits=2, n_repeats=3, random_state=0))
        next(running, None)

    assert count(fitted, StandardScaler) == count(fitted, RidgeClassifier) == 4


SUITE = """
    import pytest
    from sklearn.ensemble import BaggingClassifier
    from sklearn.naive_bayes import GaussianNB
    from pytest_mlexp import Dataset

    DATA = [Dataset.from_sklearn(name) for name in ("iris", "wine")]
    def bags(*sizes):
        return {f"bag{n}": BaggingClassifier(GaussianNB(), n_estimators=n) for n in sizes}
    NAMED = bags(4, 5)

    @pytest.mark.mlexp(algorithms=bags(1, 2, 3, 90), datasets=DATA)
    def test_marked(mlexp, algorithm, dataset):
        mlexp.evaluate(algorithm, dataset, cv=2)

    @pytest.mark.parametrize("name", [*NAMED])
    def test_named(mlexp, name):
        mlexp.evaluate({name: NAMED[name]}, DATA[0], cv=2)

    @pytest.mark.parametrize("n_estimators", [6, 7, pytest.param(80, marks=pytest.mark.skip)])
    def test_sized(mlexp, n_estimators):
        mlexp.evaluate(BaggingClassifier(GaussianNB(), n_estimators), DATA[0], cv=2)
"""


def test_only_selected_cases_are_fitted_and_their_scores_are_those_of_lone_fits(project):
    pytest.importorskip("pytest_timeout")
    project.write("test_it.py", SUITE)
    timed = "SELECT count(fit_time) FROM folds"

    assert project.run("-k", "not bag90", "-n2").counts == (20, 0)
    assert project.query(timed) == [(8,)]
    shared = project.scores()

    limited = "-p", "pytest_timeout", "--timeout=200", "--mlexp-db=alone.db"
    assert project.run("-k", "not bag90", *limited).counts == (20, 0)
    assert project.query(timed, database="alone.db") == [(20,)]
    assert project.scores("alone.db") == shared
