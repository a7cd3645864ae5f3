"""Each check that stands between a stored or a foreign fold and a wrong score.

The learner predicts a sum of settings. Its fingerprint covers OFFSET, its recorded inputs cover
the variable SHIFT, and only a refit can see the precision of the decimal module.
"""

import contextlib
import decimal
import os
from functools import partial
from unittest import mock

import numpy as np
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, RepeatedKFold

from pytest_mlexp import Dataset, FoldError, Lab, session
from pytest_mlexp.fingerprint.ingredients import Fingerprint
from pytest_mlexp.fit.work import FoldGroup
from pytest_mlexp.records import Fold, Split
from pytest_mlexp.reuse.request import FoldRequest
from pytest_mlexp.reuse.spot_check import Trust
from pytest_mlexp.schedule.messages import Deliver, Placement, Release
from tests.fingerprint.conftest import checkout  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:.*did not reproduce")

DATA = Dataset(np.arange(8.0)[:, None], np.zeros(8), name="zeros", task="regression")
ERROR = "neg_mean_absolute_error"
MODEL = """
import decimal
OFFSET = WEIGHT = 0

def hidden(): return decimal.getcontext().prec - 28

class Learner(BaseEstimator):
    def __init__(self, extra=None): self.extra = extra
    def fit(self, X, y): return self
    def predict(self, X):
        return np.full(len(X), OFFSET + float(os.environ.get("SHIFT", 0)) + hidden())

class SparingFoldOne(Learner):
    def predict(self, X): return np.full(len(X), float(hidden() if X[0, 0] != 2 else 0))

def from_model(model, X, y): return WEIGHT + hidden()
def from_predictions(y, predicted): return hidden()
def holding(thing): return lambda model, X, y: hidden() + (thing is None)
"""


@pytest.fixture
def model(checkout):  # noqa: F811
    return checkout(MODEL)


@pytest.fixture
def runs(tmp_path):
    return partial(Lab, tmp_path / "results.db")


def hidden(value):
    return decimal.localcontext(prec=28 + value)


def shifted(value):
    return mock.patch.dict(os.environ, SHIFT=str(value))


def evaluate(lab, learner, metrics=(ERROR,), cv=4):
    return lab.evaluate(learner, DATA, cv=cv, metrics=metrics)


def values(results):
    return set(results.frame()["value"].abs())


class WithHelper:
    """A pool whose batches are fitted as an xdist helper would, wherever they are open to one."""

    def __init__(self, settings_of_helper, settings, link):
        self.settings_of_helper, self.link = settings_of_helper, link

    def run(self, jobs, take, listener):
        while True:
            turn = take(True)
            listener(turn.outcomes, None)
            if turn.done:
                return
            batch, results = turn.batch, []
            away = batch.placement is Placement.ANYWHERE
            with self.settings_of_helper() if away else contextlib.nullcontext():
                jobs[batch.job].fit(batch.groups, results.extend)
            self.link.send(Deliver(batch.number, results, relayed=away))
            self.link.send(Release(batch.number, 0.0))
            listener([] if away else results, None)

    def close(self):
        """It holds nothing."""


@pytest.fixture
def helper_has(monkeypatch):
    return lambda settings: monkeypatch.setattr(session, "make_pool", partial(WithHelper, settings))


def test_a_fold_for_which_a_helper_read_another_value_is_fitted_again(model, runs, helper_has):
    helper_has(lambda: shifted(5))
    with runs() as lab:
        assert values(evaluate(lab, model.Learner())) == {0}
        assert lab._session.recorder.checked == 0


@pytest.mark.filterwarnings("ignore:.*cannot be fingerprinted")
@pytest.mark.parametrize("opaque", ["learner", "metric"])
def test_code_without_a_fingerprint_stays_in_its_process(model, runs, helper_has, opaque):
    helper_has(lambda: hidden(5))
    thing = (each for each in "no fingerprint")
    with runs() as lab:
        if opaque == "learner":
            results = evaluate(lab, model.Learner(lambda: thing))
        else:
            results = evaluate(lab, DummyRegressor(), {"own": model.holding(thing)})
        assert values(results) == {0}


def test_a_spot_check_and_the_fits_after_it_stay_where_the_test_is(model, runs, helper_has):
    helper_has(lambda: hidden(0))
    with runs() as lab:
        evaluate(lab, model.Learner())
        with hidden(3):
            assert values(evaluate(lab, model.Learner())) == {3}


def test_a_failed_spot_check_discards_the_earlier_folds_for_later_runs_too(model, runs):
    with runs() as lab:
        evaluate(lab, model.Learner(), cv=RepeatedKFold(n_splits=2, n_repeats=20, random_state=0))
    for repeats in (1, 20):
        with runs() as lab, hidden(2), mock.patch.object(Trust, "choose_check", check_the_first):
            cv = RepeatedKFold(n_splits=2, n_repeats=repeats, random_state=0)
            assert values(evaluate(lab, model.Learner(), cv=cv)) == {2}


def check_the_first(trust, folds, run):
    return [] if folds[0] in trust else [0]


def test_a_check_of_this_runs_fold_does_not_vouch_for_earlier_runs():
    old, new = (fold_of(run, position) for position, run in enumerate(["earlier", "now"]))
    trust = Trust()
    trust.vouch(new, [old, new], "now")

    assert trust.choose_check([old, new], "now") == [0]


def test_runs_check_different_folds():
    folds = [fold_of("earlier", position) for position in range(3)]

    assert {Trust().choose_check(folds, f"run {n}")[0] for n in range(40)} == {0, 1, 2}


def fold_of(run, position):
    split = Split(str(position), "", 0, position, 1, 1)
    return Fold("experiment", split, "", run, 0, 0, None, "", "", None, {})


def test_a_fold_that_differs_keeps_none_of_its_old_scores(model, runs):
    with runs() as lab:
        evaluate(lab, model.Learner(), [ERROR, "neg_max_error"])
    with runs() as lab, hidden(2):
        assert evaluate(lab, model.Learner()).mean("neg_max_error") == -2


def test_a_fresh_run_refits_every_fold_and_raises_if_one_differs(model, runs):
    for fresh in (False, True):
        with runs(fresh=fresh) as lab:
            evaluate(lab, model.Learner())
            assert lab._session.recorder.fitted == 4
    with runs(fresh=True) as lab, hidden(1), pytest.raises(FoldError, match="does not reproduce"):
        evaluate(lab, model.Learner())


def test_a_call_fails_a_fresh_run_after_another_call_did_not_reproduce(model, runs):
    with runs() as lab:
        evaluate(lab, model.Learner())
    with runs(fresh=True) as lab, hidden(1):
        for _ in range(2):
            with pytest.raises(FoldError, match="does not reproduce"):
                evaluate(lab, model.Learner())


@pytest.mark.parametrize("kind", ["from_model", "from_predictions"])
def test_a_metric_of_the_project_is_not_trusted_to_its_key(model, runs, kind):
    metric = model.from_model if kind == "from_model" else make_scorer(model.from_predictions)
    for value in (0, 4):
        with runs() as lab, hidden(value):
            assert values(evaluate(lab, DummyRegressor(), {"own": metric})) == {value}


@pytest.mark.parametrize("edited", ["OFFSET", "WEIGHT", "SHIFT"])
def test_deferred_folds_do_not_see_an_edit(model, runs, monkeypatch, edited):
    cv = RepeatedKFold(n_splits=2, n_repeats=10, random_state=0)
    with runs(stop_early=True) as lab:
        results = evaluate(lab, model.Learner(), {"own": model.from_model}, cv)
        if edited == "SHIFT":
            monkeypatch.setenv("SHIFT", "1")
        else:
            monkeypatch.setattr(model, edited, 1)
        assert values(results) == {0}


def test_results_keep_their_folds_when_a_later_call_reads_another_value(model, runs):
    with runs() as lab:
        first = evaluate(lab, model.Learner())
        with shifted(3):
            evaluate(lab, model.Learner())
            assert first.mean("neg_max_error") == 0


def test_deferred_folds_do_not_come_from_a_call_that_read_another_value(model, runs):
    cv = RepeatedKFold(n_splits=2, n_repeats=10, random_state=0)
    with runs(stop_early=True) as lab:
        first = evaluate(lab, model.Learner(), cv=cv)
        with shifted(3):
            evaluate(lab, model.Learner(), cv=cv).frame()
            assert values(first) == {0}


def test_a_claim_about_time_measures_it_in_this_run(runs):
    for _ in range(2):
        with runs() as lab:
            assert evaluate(lab, DummyRegressor(), ["fit_time"]).at_most(60)
            assert lab._session.recorder.fitted == 4


def test_a_small_ensemble_gets_a_time_of_its_own(runs):
    forests = {str(size): RandomForestRegressor(size) for size in (1, 2)}
    with runs() as lab:
        evaluate(lab, forests, cv=2)
        assert evaluate(lab, forests, ["fit_time"], cv=2).frame()["value"].gt(0).all()


def test_a_later_metric_is_not_scored_against_targets_that_were_edited(lab, monkeypatch):
    results = evaluate(lab, DummyRegressor())
    edited = Dataset(DATA.X, np.ones(8), name="zeros", task="regression")._load(0)
    monkeypatch.setattr(Dataset, "_load", lambda self, seed: edited)

    with pytest.raises(FoldError, match="has changed since"):
        results.mean("neg_max_error")


def test_one_experiment_under_two_sets_of_splits_gets_the_folds_of_each(lab):
    resolver = lab._session.resolver
    experiments = [
        resolver.planner.cross({"mean": DummyRegressor()}, [DATA], folds, [], ())[0]
        for folds in (2, 4)
    ]

    assert [len(folds) for _, folds in resolver.resolve(experiments, FoldRequest())] == [2, 4]


def test_folds_that_vanish_from_the_database_are_an_error(lab, monkeypatch):
    results = evaluate(lab, DummyRegressor())
    monkeypatch.setitem(lab._session._coordinator._services, "predictions", lambda *keys: {})

    with pytest.raises(FoldError, match="were removed"):
        results.mean("neg_max_error")


def test_a_changed_input_is_found_without_a_spot_check(model, runs):
    for value in (0, 3):
        with runs() as lab, shifted(value):
            assert values(evaluate(lab, model.Learner())) == {value}
            assert lab._session.recorder.checked == 0


@pytest.mark.parametrize("first_call_is_in", ["this run", "an earlier run"])
def test_once_a_check_differs_none_that_agrees_can_vouch(model, runs, first_call_is_in):
    with runs() as lab:
        if first_call_is_in == "an earlier run":
            evaluate(lab, model.SparingFoldOne(), cv=KFold(4))
    with runs() as lab, mock.patch.object(Trust, "choose_check", check_in_order):
        if first_call_is_in == "this run":
            evaluate(lab, model.SparingFoldOne(), cv=KFold(4))
        with hidden(2):
            results = evaluate(lab, model.SparingFoldOne(), cv=KFold(4))
            assert results.frame()["value"].tolist() == [-2, 0, -2, -2]


def check_in_order(trust, folds, run):
    return [position for position, fold in enumerate(folds) if fold not in trust][:1]


def test_stored_folds_complete_results_whose_input_has_changed_since(model, runs):
    cv = RepeatedKFold(n_splits=2, n_repeats=10, random_state=0)
    with runs(stop_early=True) as lab:
        first = evaluate(lab, model.Learner(), cv=cv)
        evaluate(lab, model.Learner(), cv=cv).frame()
        with shifted(3):
            assert values(first) == {0}


def test_a_helpers_folds_of_an_unfamiliar_library_are_checked(model, runs, helper_has, monkeypatch):
    helper_has(lambda: hidden(5))
    monkeypatch.setattr(Fingerprint, "is_familiar", False)
    with runs() as lab:
        assert values(evaluate(lab, model.Learner())) == {0}


class BesideAnotherTest(WithHelper):
    """Before its first batch, another test fits or checks the first split, with hidden(5)."""

    def __init__(self, check, settings, link):
        super().__init__(contextlib.nullcontext, settings, link)
        self.check, self.heard = check, []

    def run(self, jobs, take, listener):
        if not self.heard:
            [job] = jobs.values()
            with hidden(5):
                job.fit([FoldGroup(0, (0,))], self.heard.extend)
            theirs = [each._replace(call="another", check=self.check) for each in self.heard]
            self.link.send(Deliver(-1, theirs, relayed=True))
        super().run(jobs, take, listener)


@pytest.mark.parametrize("check", [False, True], ids=["its fit", "its spot check"])
def test_what_another_test_does_meanwhile_earns_no_trust(model, runs, monkeypatch, check):
    splits = list(KFold(4).split(DATA.X))
    if check:
        with runs() as lab, hidden(5):
            evaluate(lab, model.Learner(), cv=splits[:2])
    monkeypatch.setattr(session, "make_pool", partial(BesideAnotherTest, check))
    with runs() as lab:
        assert values(evaluate(lab, model.Learner(), cv=splits)) == {0}


def test_a_later_metric_is_scored_from_the_folds_of_its_own_call(model, runs):
    with runs() as lab:
        results = {}
        for value in (1, 2, 3):
            with hidden(value):
                results[value] = evaluate(lab, model.Learner())
        checked = lab._session.recorder.checked
        assert [each.mean("neg_max_error") for each in results.values()] == [-1, -2, -3]
        assert lab._session.recorder.checked == checked


def test_a_metric_that_reads_the_model_gets_the_small_ensemble_itself(lab):
    boosted = {str(size): GradientBoostingRegressor(n_estimators=size) for size in (1, 2)}
    own = {"stages": lambda model, X, y: len(model.train_score_)}
    results = evaluate(lab, boosted, own, cv=2)

    assert [results[name].mean() for name in boosted] == [1, 2]
