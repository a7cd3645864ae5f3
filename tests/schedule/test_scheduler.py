"""The scheduler alone: each test plays the processes' events in an order of its choice."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_mlexp.fit.work import FittedFold, FoldGroup
from pytest_mlexp.records import Failure, Fold, Split
from pytest_mlexp.schedule.messages import Placement, Release, Submit, Take
from pytest_mlexp.schedule.scheduler import Scheduler

SPLITS = tuple(Split(f"split {n}", f"rows {n}", 0, n, 9, 1) for n in range(100))


class Process:
    """A peer. Each job is named for its experiments, which have a letter each."""

    def __init__(self, scheduler, name):
        self.scheduler, self.name, self.answers = scheduler, name, []
        scheduler.join(name)

    def wants(self, *jobs, folds=4, placement=Placement.ANYWHERE):
        self.scheduler.subscribe(self.name, "".join(jobs))
        for job in jobs:
            self.submit(job, folds, placement)

    def submit(self, job, folds=4, placement=Placement.ANYWHERE):
        members = tuple(range(len(job)))
        groups = [FoldGroup(split, members) for split in range(folds)]
        self.scheduler.submit(
            self.name, Submit(job, tuple(job), members, SPLITS, groups, 10, placement)
        )

    def ask(self, has_workers=False):
        self.scheduler.take(self.name, Take(has_workers=has_workers), self.answers.append)
        return self.answer()

    def take(self):
        while (turn := self.ask()) and turn.to_pack:
            self.scheduler.packed(self.name, dict.fromkeys(turn.to_pack, ("parcel",)))
        return turn

    def help(self):
        self.scheduler.help(self.name, self.answers.append)
        return self.answer()

    def answer(self):
        """Return the reply to the last question, or None while the process has to wait."""
        self.scheduler.answer_waiting()
        return self.answers.pop() if self.answers else None

    def fit(self, batch, seconds=1.0, only=None):
        """Deliver a batch's folds, each after `seconds`, and release it."""
        done = [
            FittedFold(Fold(name, SPLITS[split], "", "run", 0, 0, None, "", "", b"kept", {}))
            for name, split in folds_of(batch)[:only]
        ]
        self.scheduler.deliver(self.name, batch.number, done)
        self.scheduler.release(Release(batch.number, seconds * len(done)))

    def finish(self, seconds=1.0):
        """Fit until nothing is left to take, and return the folds in their order."""
        fitted = []
        while (turn := self.take()) and not turn.done:
            if turn.batch:
                self.fit(turn.batch, seconds)
                fitted += folds_of(turn.batch)
        return fitted


def folds_of(batch):
    return [(batch.job[member], split) for split, members in batch.groups for member in members]


@pytest.fixture
def pair():
    scheduler = Scheduler(set())
    return Process(scheduler, "first"), Process(scheduler, "second")


@pytest.fixture
def alone():
    return Process(Scheduler(set()), "only")


def test_a_lone_process_packs_nothing_and_gets_a_small_call_in_one_batch(alone):
    alone.wants("a", folds=5)
    turn = alone.ask()

    assert (len(folds_of(turn.batch)), turn.last, turn.to_pack) == (5, True, ())


def test_a_process_with_workers_starts_with_one_fold(alone):
    alone.wants("a")
    turn = alone.ask(has_workers=True)

    assert (folds_of(turn.batch), turn.last) == ([("a", 0)], False)


def test_batches_hold_a_fifth_of_a_second(alone):
    alone.wants("a", folds=100)
    alone.fit(alone.take().batch, seconds=0.02)

    assert len(folds_of(alone.take().batch)) == 10


def test_each_job_is_tried_once_and_then_the_slowest_goes_first(pair):
    test, _ = pair
    test.wants("a", "b", "c")
    for seconds in (1, 9, 3):
        test.fit(test.take().batch, seconds)

    assert "".join(name for name, _ in test.finish()) == "bbbcccaaa"


def test_what_a_batch_did_not_deliver_is_handed_out_again(alone):
    alone.wants("a")
    alone.fit(alone.take().batch, only=1)

    assert alone.finish() == [("a", 1), ("a", 2), ("a", 3)]


def test_a_test_waits_for_a_fold_that_another_is_fitting(pair):
    first, second = pair
    first.wants("a", folds=1)
    second.wants("a", folds=1)
    batch = first.take().batch

    assert second.take() is None
    first.fit(batch)
    turn = second.answer()
    assert (turn.batch, turn.done) == (None, True)
    assert [each.fold.predictions for each in turn.outcomes] == [None]
    assert first.take().outcomes == []


def test_a_fold_that_arrives_between_subscribing_and_submitting_is_not_fitted_again(pair):
    first, second = pair
    second.scheduler.subscribe(second.name, "a")
    first.wants("a")
    first.finish()
    second.submit("a")

    assert second.finish() == []


@pytest.mark.parametrize("placement", [Placement.HERE, Placement.OWN_WORKERS])
@pytest.mark.parametrize("submitted", ["before", "after"])
def test_no_other_fit_will_do_for_a_job_that_is_kept_to_its_test(pair, placement, submitted):
    first, second = pair
    second.wants("a", folds=4 if submitted == "before" else 0, placement=placement)
    first.wants("a")
    first.finish()
    if submitted == "after":
        second.submit("a", placement=placement)

    assert len(second.finish()) == 4


@pytest.mark.parametrize("placement", [Placement.HERE, Placement.OWN_WORKERS])
def test_a_job_that_is_kept_to_its_test_reaches_no_helper(pair, placement):
    test, helper = pair
    test.wants("a", folds=50, placement=placement)

    assert test.take().batch.placement is placement
    assert helper.help() is None


def test_a_failure_reaches_only_the_test_whose_batch_it_was(pair):
    first, second = pair
    helper = Process(first.scheduler, "helper")
    first.wants("a", folds=2)
    first.take()
    batch = helper.help()
    second.wants("a", folds=2)
    failure = Failure("a", SPLITS[1], "timeout", "too slow")
    first.scheduler.deliver(helper.name, batch.number, [failure])
    first.scheduler.release(Release(batch.number, 1.0))

    assert first.take().outcomes == [failure]
    turn = second.take()
    assert (turn.outcomes, folds_of(turn.batch)) == ([], [("a", 1)])


@pytest.mark.parametrize("next_call", ["a", "b"])
def test_a_later_call_hears_nothing_of_an_abandoned_one(pair, next_call):
    test, helper = pair
    test.wants("a")
    test.take()
    batch = helper.help()
    test.wants(next_call)
    if next_call == "a":
        failure = Failure("a", SPLITS[1], "timeout", "under the earlier call's limit")
        test.scheduler.deliver(helper.name, batch.number, [failure])
    else:
        helper.fit(batch)

    assert test.take().outcomes == []


def test_quick_calls_are_not_packed_until_one_proves_slow(pair):
    test, helper = pair
    test.wants("a")
    test.finish(seconds=0.001)
    test.wants("b", folds=10)
    batch = test.ask().batch

    assert helper.help() is None
    test.fit(batch, seconds=1.0, only=1)
    assert test.take().batch.parcels
    assert helper.answer().job == "b"


def test_a_job_that_cannot_be_packed_stays_with_its_test(pair):
    test, helper = pair
    test.wants("a")
    test.scheduler.packed(test.name, dict.fromkeys(test.ask().to_pack, ()))

    assert helper.help() is None
    assert len(test.finish()) == 4


def test_one_split_is_shared_by_family(pair):
    test, helper = pair
    test.wants("ab", folds=1)

    assert (folds_of(test.take().batch), folds_of(helper.help())) == ([("a", 0)], [("b", 0)])


def test_a_declined_job_goes_back_to_its_test_for_good(pair):
    test, helper = pair
    test.wants("a")
    test.fit(test.take().batch)
    test.scheduler.release(Release(helper.help().number, 0.0, declined=True))

    assert helper.help() is None
    assert test.finish() == [("a", 1), ("a", 2), ("a", 3)]


def test_the_batch_of_a_helper_that_died_is_fitted_again_in_isolation(pair):
    test, helper = pair
    test.wants("a", folds=2)
    test.fit(test.take().batch)
    helper.help()

    assert test.take() is None
    assert test.scheduler.leave(helper.name, died=True) == []
    batch = test.answer().batch
    assert (folds_of(batch), batch.isolate) == ([("a", 1)], True)


def test_a_test_that_dies_fails_its_folds_and_frees_those_who_wait(pair):
    first, second = pair
    for each in pair:
        each.wants("a", folds=1)
    first.take()
    second.take()
    [failure] = first.scheduler.leave(first.name, died=True)

    assert (failure.experiment, failure.split, failure.cause) == ("a", SPLITS[0], "crash")
    assert second.answer().batch.isolate


def test_a_dropped_experiment_is_no_longer_handed_out(alone):
    alone.wants("ab", folds=2)
    alone.scheduler.drop(alone.name, "a")

    assert alone.finish() == [("b", 0), ("b", 1)]


def test_helpers_may_go_once_every_test_is_done(pair):
    first, second = pair
    first.help()
    assert first.scheduler.helpers_to_release == []
    second.help()
    assert first.scheduler.helpers_to_release == ["first", "second"]


def test_the_time_left_follows_the_measured_pace(alone):
    alone.wants("a", folds=10)
    assert alone.scheduler.remaining() == (10, None)
    alone.fit(alone.take().batch, seconds=2.0, only=3)
    assert alone.scheduler.remaining() == (7, 14.0)


@given(st.randoms(use_true_random=False))
def test_in_any_order_of_events_each_test_gets_its_folds_and_none_is_fitted_twice(random):
    scheduler = Scheduler(set())
    processes = [Process(scheduler, name) for name in ("one", "two", "helper")]
    processes[0].wants("ab", "c")
    processes[1].wants("a", "bd")
    fits, got = Counter(), {each: set() for each in processes[:2]}
    holding, waiting, busy = {}, set(), list(processes)
    for step in range(1000):
        process = random.choice(busy) if step < 60 else busy[step % len(busy)]
        if batch := holding.pop(process, None):
            only = random.choice([1, None])
            process.fit(batch, random.choice([0.001, 1.0]), only)
            fits.update(folds_of(batch)[:only])
            got.get(process, set()).update(folds_of(batch)[:only])
            continue
        ask = process.take if process in got else process.help
        answer = process.answer() if process in waiting else ask()
        (waiting.discard if answer else waiting.add)(process)
        if answer and process in got:
            got[process].update((o.fold.experiment, o.fold.split.fold) for o in answer.outcomes)
            if answer.done:
                busy.remove(process)
            answer = answer.batch
        holding[process] = answer

    assert busy == processes[2:]
    assert [len(folds) for folds in got.values()] == [12, 12]
    assert (len(fits), set(fits.values())) == (16, {1})
