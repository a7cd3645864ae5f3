"""Which folds a run of pytest fits, with no flag and with each."""

import pytest

TESTS = """
    import os
    import pytest
    from sklearn.dummy import DummyClassifier
    from sklearn.model_selection import RepeatedStratifiedKFold
    from sklearn.neighbors import NearestCentroid
    from pytest_mlexp import Dataset

    IRIS = Dataset.from_sklearn("iris")

    class Late(DummyClassifier):
        def fit(self, X, y):
            assert os.environ["SERVICE"] == "up"
            return super().fit(X, y)

    def claim(mlexp, name, **options):
        results = mlexp.evaluate({name: NearestCentroid()}, IRIS, **options)
        assert results.at_least(0.3)

    def test_default(mlexp):
        claim(mlexp, "default")

    def test_given(mlexp):
        claim(mlexp, "given", cv=RepeatedStratifiedKFold(n_splits=10, n_repeats=3))

    def test_refused(mlexp):
        claim(mlexp, "refused", stop_early=False)

    def test_partly_claimed(mlexp):
        results = mlexp.evaluate({"claimed": NearestCentroid(), "idle": DummyClassifier()}, IRIS)
        assert results["claimed"].at_least(0.3)

    @pytest.fixture(scope="module")
    def shared(mlexp):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SERVICE", "up")
            calls = [{"used": Late(), "beside": NearestCentroid()}, {"unused": Late()}]
            return [mlexp.evaluate(algorithms, IRIS) for algorithms in calls]

    def test_first(shared):
        pass

    def test_second(shared):
        assert shared[0]["used"].at_most(0.9)
"""
FOLDS = "SELECT algorithm, max(folds) FROM means GROUP BY algorithm"
NAMES = ["default", "refused", "claimed", "idle", "used", "beside", "unused"]
ALL = dict.fromkeys(NAMES, 100) | {"given": 30}
DEFAULT = ALL | {"default": 5, "claimed": 5, "used": 5, "beside": 5}


@pytest.mark.parametrize(
    ("flags", "folds"),
    [
        ([], DEFAULT),
        (["--mlexp-stop-early"], DEFAULT | {"given": 5}),
        (["--mlexp-all-folds"], ALL),
    ],
    ids=["default", "stop early", "all folds"],
)
def test_the_folds_that_a_run_uses(project, flags, folds):
    project.write("test_models.py", TESTS)
    run = project.run(*flags)
    assert run.code == 0, run.output
    assert dict(project.query(FOLDS)) == folds


def test_a_fold_that_fails_while_results_are_completed_fails_their_test(project):
    project.write(
        "test_models.py",
        """
        from sklearn.dummy import DummyRegressor
        from pytest_mlexp import Dataset

        DATA = Dataset([[row] for row in range(40)], [row / 3 for row in range(40)], name="line")

        class Fussy(DummyRegressor):
            def predict(self, X):
                assert X[1][0] - X[0][0] != 20
                return super().predict(X)

        def test_unclaimed(mlexp):
            mlexp.evaluate(Fussy(), DATA)
            print("evaluate returned")
        """,
    )
    run = project.run()
    assert run.outcomes == {"test_unclaimed": "FAILED"}
    assert "\nevaluate returned" in run.output
