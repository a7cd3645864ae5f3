import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pytest_mlexp import Dataset, FoldError, Lab, UsageError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(40, 3))
Y = X @ [1.0, 2.0, 0.0] + RNG.normal(size=40)
DATA = Dataset(X, Y, name="plane")
TUNED = make_pipeline(StandardScaler(), GridSearchCV(Ridge(), {"alpha": [0.1, 3]}, cv=KFold(2)))
KEEP = {
    "best": lambda model: model[-1].best_params_,
    "weights": lambda model: model[-1].best_estimator_.coef_,
}


def test_what_is_kept_is_what_each_fitted_model_had(tmp_path):
    models = cross_validate(TUNED, X, Y, cv=KFold(3), return_estimator=True)["estimator"]
    with Lab(tmp_path / "a.db") as lab:
        lab.evaluate({"ridge": TUNED}, DATA, cv=KFold(3))  # these folds lack it
        results = lab.evaluate({"ridge": TUNED}, DATA, cv=KFold(3), keep=KEEP)
        frames = [results.kept(), lab.results().kept()]
        sql = "select value ->> 'alpha' as alpha from kept where name = 'best' order by fold"
        alphas = list(lab.query(sql).alpha)
        assert set(results.frame().metric) == set(lab.query("select * from means").metric) == {"r2"}

    for frame in frames:
        assert list(frame.fold) == [0, 1, 2]
        assert list(frame.best) == [KEEP["best"](model) for model in models]
        np.testing.assert_allclose(list(frame.weights), [KEEP["weights"](m) for m in models])
    assert alphas == [model[-1].best_params_["alpha"] for model in models]


def test_kept_values_are_reused_until_their_function_changes(tmp_path):
    found = []
    for function in [lambda model: model.alpha] * 2 + [lambda model: [model.alpha, np.nan]]:
        with Lab(tmp_path / "a.db") as lab:
            kept = lab.evaluate(Ridge(2), DATA, cv=3, keep={"alpha": function}).kept()
            found.append((kept.alpha[0], set(lab.query("select * from folds").fitted_in)))

    assert found == [(2, {1}), (2, {1}), ([2, None], {3})]


def test_mistakes_in_keep_are_named(lab):
    with pytest.raises(UsageError, match="mapping of names to functions"):
        lab.evaluate(Ridge(), DATA, cv=2, keep=["coef_"])
    with pytest.raises(FoldError, match="a Ridge for 'model', which is no JSON"):
        lab.evaluate(Ridge(), DATA, cv=2, keep={"model": lambda model: model})
    with pytest.raises(UsageError, match="Nothing was kept"):
        lab.evaluate(Ridge(), DATA, cv=2).kept()


def test_the_last_step_has_a_time_of_its_own(lab):
    models = {"piped": make_pipeline(StandardScaler(), Ridge()), "bare": Ridge()}
    for name, model in models.items():
        live = lab.evaluate({name: model}, DATA, cv=2, metrics=["last_step_time"])
        for results in (live, lab.results()[name]):
            [own], [whole] = results.values(), results.values("fit_time")
            assert (own > 0).all()
            assert (own < whole if name == "piped" else own == whole).all()
        view = lab.query("select * from folds where algorithm = ? order by fold", [name])
        assert list(view.last_step_time) == list(own)
