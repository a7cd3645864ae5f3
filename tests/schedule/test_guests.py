"""An xdist helper or a Dask worker gives no score that the test itself might not have got."""

import os
import sys
from contextlib import closing
from dataclasses import replace

import pytest
import sklearn

from pytest_mlexp.fingerprint import inputs_hold
from pytest_mlexp.fit.job import Job
from pytest_mlexp.fit.work import FittedFold, FoldGroup
from pytest_mlexp.schedule.messages import Batch, Deliver, Placement
from pytest_mlexp.schedule.transport import Transport, take_apart
from pytest_mlexp.schedule.workers import dask
from pytest_mlexp.schedule.workers.process import ProcessWorker
from pytest_mlexp.schedule.workers.protocol import Assignment, Declined, Done
from pytest_mlexp.schedule.workers.xdist import help_with

LEVEL = 1
BATCH = Batch(0, "job", [FoldGroup(0, (0,))], (), False, Placement.ANYWHERE)


def level(rng):
    return {"level": LEVEL}


class Recording(list):
    """A link that keeps what is sent through it."""

    send = hold = list.append


@pytest.fixture
def job_of(lab, monkeypatch):
    def job_of(function):
        fit, jobs = Job.fit, []
        with monkeypatch.context() as patch:
            patch.setattr(Job, "fit", lambda job, *rest: jobs.append(job) or fit(job, *rest))
            lab.trials(function, repeats=1)
        return jobs[0]

    return job_of


@pytest.fixture
def send(tmp_path):
    return lambda job: Transport(None, tmp_path).send(job, "job")


@pytest.fixture
def helped(tmp_path):
    """Return the folds that a helper delivers, and whether it declines."""

    def helped(names):
        link = Recording()
        with closing(ProcessWorker()) as processes:
            help_with(link, Transport(None, tmp_path), processes, BATCH._replace(parcels=names))
        results = [each for sent in link if isinstance(sent, Deliver) for each in sent.outcomes]
        return [each.fold for each in results], link[-1].declined

    return helped


def test_a_helper_fits_only_code_that_is_the_same_for_it(job_of, send, helped, monkeypatch):
    names = send(job_of(level))
    [fold], declined = helped(names)
    assert (list(fold.scores.values()), declined) == ([1], False)

    monkeypatch.setitem(globals(), "LEVEL", 2)
    assert helped(names) == ([], True)


def test_code_without_a_fingerprint_is_not_sent_to_helpers(job_of, send):
    assert send(job_of(lambda rng: {"level": eval("LEVEL")})) == ()


def test_a_helper_leaves_an_exception_to_the_test(job_of, send, helped, monkeypatch):
    monkeypatch.setenv("LEVEL", "1")
    names = send(job_of(lambda rng: {"level": int(os.environ["LEVEL"])}))
    monkeypatch.delenv("LEVEL")

    assert helped(names) == ([], True)


def test_a_helper_does_not_compare_with_a_fold_that_read_other_inputs(
    job_of, send, helped, monkeypatch
):
    monkeypatch.setenv("LEVEL", "1")
    job = job_of(lambda rng: {"level": int(os.environ["LEVEL"])})
    [fold], _ = helped(send(job))
    names = send(replace(job, previous={(0, 0): fold}))
    monkeypatch.setenv("LEVEL", "2")

    assert helped(names) == ([], True)


def test_a_helper_fits_under_the_tests_scikit_learn_settings(job_of, send, helped):
    with sklearn.config_context(working_memory=7):
        names = send(job_of(lambda rng: {"memory": sklearn.get_config()["working_memory"]}))
    [fold], _ = helped(names)

    assert list(fold.scores.values()) == [7]


@pytest.mark.parametrize("is_this_run", [True, False])
def test_a_refit_that_differs_is_flagged_and_replaces_no_fold_of_this_run(job_of, is_this_run):
    job, results = job_of(level), []
    job.fit(BATCH.groups, results.extend)
    fold = results[0].fold
    old = fold._replace(scores=dict.fromkeys(fold.scores, 5), run=job.run if is_this_run else "old")
    replace(job, previous={(0, 0): old}).fit(BATCH.groups, results.extend)

    assert (results[1].disputed, results[1].differs) == (is_this_run, not is_this_run)
    assert inputs_hold(results[1].fold.inputs, "another call") is not is_this_run


@pytest.mark.parametrize(
    ("function", "placement"),
    [(level, Placement.HERE), (lambda rng: {"level": eval("LEVEL")}, Placement.ANYWHERE)],
    ids=["tied to this process", "no fingerprint"],
)
def test_a_new_interpreters_fold_is_compared_with_a_fit_here(job_of, function, placement):
    job, results = job_of(function), []
    job.fit(BATCH.groups, results.extend)
    assignment = Assignment({"job": job}, BATCH._replace(placement=placement))
    fold = results[0].fold
    wrong = fold._replace(scores=dict.fromkeys(fold.scores, 5))

    assert ProcessWorker()._verify(assignment, FittedFold(fold))
    assert not ProcessWorker()._verify(assignment, FittedFold(wrong))


def on_dask(job, libraries=()):
    own, *shared = take_apart(job, "job").values()
    return dask._fit(BATCH, (own, dask._libraries(job) | dict(libraries)), *shared)


def test_a_dask_worker_with_other_libraries_declines(job_of):
    job = job_of(level)
    results, ending = on_dask(job, {"package:numpy": "0.1"})

    assert isinstance(on_dask(job)[1], Done)
    assert (results, type(ending)) == ([], Declined)


def test_a_dask_worker_declines_what_imported_the_projects_code(job_of, monkeypatch, tmp_path):
    def read(rng):
        import dial

        return {"level": dial.LEVEL}

    (tmp_path / "dial.py").write_text("LEVEL = 2")
    monkeypatch.syspath_prepend(tmp_path)
    results, ending = on_dask(job_of(read))
    del sys.modules["dial"]

    assert (results, type(ending)) == ([], Declined)
