"""Deciding who fits which fold next, so that every process is busy and no fold is fitted twice.

The scheduler is a state machine for one thread. It reads no clock, database or socket: each method
is an event, and questions are answered through the callback that came with them.

Its *peers* are the processes that run tests: the only one, or each xdist worker. A *job* is some
experiments that are fitted together, and a *group* is some of those on one split.

1. A peer *subscribes* to its test's experiments. It then hears of every fold of them that is
   delivered, whoever asked for it.
2. It *submits* jobs for the folds that it lacks, and *takes* batches of their groups until none is
   wanted. A batch is leased until it is *released*; what was not *delivered* is then queued again.
3. A fold that is leased to anyone is not handed out a second time. The test that also wants it
   waits, so a test only ever waits for a live process that is fitting, and cannot deadlock.
4. A peer with no tests left is a *helper*. It gets batches from the peer that wants the most, of
   jobs that have been packed for transport. Packing costs more than a quick fit, so a peer is asked
   to pack only when its folds look slow enough to be worth sharing.

Each job is tried once to measure it, and then the slowest goes first. A batch holds about
BATCH_SECONDS of work, and less near the end, so that the processes finish together.
"""

from __future__ import annotations

import itertools
import math
import statistics
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_mlexp.fit.work import FittedFold, FoldGroup, FoldResult
from pytest_mlexp.records import Failure
from pytest_mlexp.schedule.messages import Batch, Placement, Release, Submit, Take, Turn

BATCH_SECONDS = 0.2
WORTH_SHARING_SECONDS = 0.05
_FIRST_BATCH_UNSHARED = 20  # folds
_JOBS_PACKED_AT_ONCE = 32  # helpers start on these while the rest are being packed

FoldKey = tuple[str, str]  # the keys of the experiment and of the split
Reply = Callable[[Any], None]


@dataclass(eq=False)
class _Work:
    """What is left of one submitted job."""

    job: Submit
    owner: _Peer
    placement: Placement
    queue: deque[FoldGroup]  # not leased; `wanted` says which of their folds still count
    wanted: set[FoldKey] = field(default_factory=set)
    parcels: tuple[str, ...] = ()  # what a helper needs, once the job has been packed
    tried: bool = False
    seconds: float = 0.0
    measured: int = 0  # the folds that took those seconds

    def key(self, group: FoldGroup, experiment: int) -> FoldKey:
        return self.job.experiments[experiment], self.job.splits[group.split].key

    def folds(self, groups: list[FoldGroup]) -> Iterator[FoldKey]:
        return (self.key(group, experiment) for group in groups for experiment in group.experiments)

    @property
    def fold_seconds(self) -> float | None:
        return self.seconds / self.measured if self.measured else None

    def by_family(self, group: FoldGroup) -> list[FoldGroup]:
        families = defaultdict(list)
        for experiment in group.experiments:
            families[self.job.families[experiment]].append(experiment)
        return [FoldGroup(group.split, tuple(members)) for members in families.values()]


@dataclass(eq=False)
class _Lease:
    """A batch that a peer is fitting."""

    peer: _Peer
    work: _Work
    groups: list[FoldGroup]
    folds: set[FoldKey]  # those not yet delivered


@dataclass(eq=False)
class _Peer:
    """A process, and what its running test has asked for."""

    testing: bool = True  # or else it is a helper
    has_workers: bool = False  # it passes batches on to processes of its own
    fold_seconds: float = math.inf  # in the last batch that was measured
    waiting: Reply | None = None
    subscribed: frozenset[str] = frozenset()
    inbox: defaultdict[FoldKey, list[FoldResult]] = field(default_factory=lambda: defaultdict(list))
    works: deque[_Work] = field(default_factory=deque)  # with groups to hand out, the next first
    unpacked: list[_Work] = field(default_factory=list)
    by_experiment: dict[str, _Work] = field(default_factory=dict)
    wanted: int = 0  # folds, in all its jobs


class Scheduler:
    """The wanted folds of a run. Call `answer_waiting` after each event.

    `crashers` holds the experiments that have killed a process, whose batches are to be fitted in
    isolation. The scheduler adds to it.
    """

    def __init__(self, crashers: set[str]) -> None:
        self._crashers = crashers
        self._peers: dict[str, _Peer] = {}
        self._leases: dict[int, _Lease] = {}
        self._leased: dict[FoldKey, int] = {}  # the batches whose folds other tests may wait for
        self._numbers = itertools.count()

    def __contains__(self, name: str) -> bool:
        return name in self._peers

    def join(self, name: str) -> None:
        self._peers[name] = _Peer()

    def subscribe(self, name: str, experiments: Iterable[str]) -> None:
        """Take back all that a peer has submitted or leased, and subscribe to these experiments."""
        peer = self._peers[name]
        for work in peer.by_experiment.values():
            work.wanted.clear()
        self._peers[name] = _Peer(fold_seconds=peer.fold_seconds, subscribed=frozenset(experiments))
        for number, lease in list(self._leases.items()):
            if lease.peer is peer:
                self.release(Release(number, 0.0))

    def submit(self, name: str, job: Submit) -> None:
        peer = self._peers[name]
        work = _Work(job, peer, job.placement, deque(job.groups))
        work.wanted = set(work.folds(job.groups))
        if work.placement is Placement.ANYWHERE:
            work.wanted = {key for key in work.wanted if key not in peer.inbox}
            peer.unpacked.append(work)
        peer.works.append(work)
        peer.by_experiment.update(dict.fromkeys(job.experiments, work))
        peer.wanted += len(work.wanted)

    def packed(self, name: str, parcels: Mapping[str, tuple[str, ...]]) -> None:
        """Open jobs to helpers. A job without parcels could not be packed."""
        peer = self._peers[name]
        too_few_groups = sum(len(work.queue) for work in peer.works) < len(self._peers)
        for work in peer.unpacked[: len(parcels)]:
            work.parcels = parcels[work.job.name]
            if too_few_groups and work.parcels:
                work.queue = deque(part for group in work.queue for part in work.by_family(group))
        del peer.unpacked[: len(parcels)]

    def take(self, name: str, take: Take, reply: Reply) -> None:
        peer = self._peers[name]
        peer.waiting, peer.has_workers = reply, take.has_workers
        self._serve_test(peer, take.wait)

    def help(self, name: str, reply: Reply) -> None:
        peer = self._peers[name]
        peer.testing, peer.waiting = False, reply

    def deliver(self, sender: str | None, batch: int, outcomes: list[FoldResult]) -> None:
        """Tell all who subscribe to these folds, except the sender, which has them already."""
        lease = self._leases.get(batch)
        for outcome in outcomes:
            fold = outcome.fold if isinstance(outcome, FittedFold) else outcome
            key = fold.experiment, fold.split.key
            if lease:
                lease.folds.discard(key)
                self._satisfy(lease.work, key)
            for name, peer in self._peers.items():
                # Another test may have other settings, so a failure tells it nothing.
                concerned = isinstance(outcome, FittedFold) or (lease and peer is lease.work.owner)
                if name != sender and concerned and fold.experiment in peer.subscribed:
                    peer.inbox[key].append(_without_predictions(outcome))
                    work = peer.by_experiment.get(fold.experiment)
                    if work and work.placement is Placement.ANYWHERE:
                        self._satisfy(work, key)

    def release(self, release: Release) -> None:
        lease = self._leases.pop(release.batch, None)
        if lease is None:
            return
        work, folds = lease.work, list(lease.work.folds(lease.groups))
        owner, first_measure = work.owner, not work.measured
        for key in folds:
            if self._leased.get(key) == release.batch:
                del self._leased[key]
        if release.crashed:
            self._crashers.update(experiment for experiment, _ in lease.folds)
        if release.abandoned:
            owner.wanted -= len(work.wanted)
            work.wanted.clear()
        elif release.declined:
            work.placement = Placement.HERE
        elif delivered := len(folds) - len(lease.folds):
            work.seconds += release.seconds
            work.measured += delivered
            owner.fold_seconds = release.seconds / delivered
        for group in reversed(lease.groups):
            left = tuple(each for each in group.experiments if work.key(group, each) in lease.folds)
            if left == group.experiments:
                work.queue.appendleft(group)
            elif left:  # its families proved too slow to go together
                work.queue.extendleft(work.by_family(FoldGroup(group.split, left)))
        if work.wanted and work.queue and work not in owner.works:
            owner.works.appendleft(work)
        if first_measure and owner.works and owner.works[0].tried:
            owner.works = deque(sorted(owner.works, key=_slowest_first))

    def drop(self, name: str, experiment: str) -> None:
        if work := self._peers[name].by_experiment.get(experiment):
            for key in [key for key in work.wanted if key[0] == experiment]:
                self._satisfy(work, key)

    def leave(self, name: str, died: bool) -> list[FoldResult]:
        """Forget a peer. Return the failures of its own folds, if it died while fitting them."""
        peer, failures = self._peers[name], []
        for number, lease in list(self._leases.items()):
            if lease.peer is peer:
                if died and lease.work.owner is peer:
                    failures += _crashes(lease)
                self.release(Release(number, 0.0, crashed=died))
        self.subscribe(name, ())
        del self._peers[name]
        return failures

    def answer_waiting(self) -> None:
        for peer in self._peers.values():
            if peer.waiting and peer.testing:
                self._serve_test(peer, wait=True)
            elif peer.waiting:
                self._serve_helper(peer)

    @property
    def helpers_to_release(self) -> list[str]:
        """The helpers, once every test is done."""
        return [] if any(peer.testing for peer in self._peers.values()) else list(self._peers)

    def remaining(self) -> tuple[int, float | None]:
        """Return the number of wanted folds, and the seconds that they should take."""
        peers = list(self._peers.values())  # copies, since the progress line's thread calls this
        works = {work for peer in peers for work in list(peer.by_experiment.values())}
        folds = sum(len(work.wanted) for work in works)
        rates = [work.fold_seconds / work.job.rows for work in works if work.fold_seconds]
        if not rates:
            return folds, None
        usual = statistics.median(rates)
        seconds = sum(len(w.wanted) * (w.fold_seconds or usual * w.job.rows) for w in works)
        return folds, seconds / max(1, len(self._leases), len(peers))

    def _serve_test(self, peer: _Peer, wait: bool) -> None:
        slow = peer.wanted > 1 and peer.wanted * peer.fold_seconds > WORTH_SHARING_SECONDS
        if peer.unpacked and slow and len(self._peers) > 1:
            names = tuple(work.job.name for work in peer.unpacked[:_JOBS_PACKED_AT_ONCE])
            _answer(peer, Turn([], None, done=False, last=False, to_pack=names))
            return
        batch = self._lease(peer, peer)
        if batch or peer.inbox or not peer.wanted or not wait:
            outcomes = list(itertools.chain.from_iterable(peer.inbox.values()))
            peer.inbox.clear()
            last = batch is not None and len(self._leases[batch.number].folds) == peer.wanted
            _answer(peer, Turn(outcomes, batch, done=not peer.wanted, last=last))

    def _serve_helper(self, helper: _Peer) -> None:
        for owner in sorted(self._peers.values(), key=lambda peer: -peer.wanted):
            if batch := self._lease(helper, owner):
                _answer(helper, batch)
                return

    def _lease(self, peer: _Peer, owner: _Peer) -> Batch | None:
        while owner.works and not owner.works[0].queue:
            owner.works.popleft()
        for work in owner.works:
            open_to_helpers = work.parcels and work.placement is Placement.ANYWHERE
            if (peer is owner or open_to_helpers) and (groups := self._pick(work)):
                break
        else:
            return None
        if not work.tried:  # try every job once, to learn which are the slow ones
            work.tried = True
            owner.works.remove(work)
            owner.works.append(work)
        number = next(self._numbers)
        lease = self._leases[number] = _Lease(peer, work, groups, set(work.folds(groups)))
        if work.placement is Placement.ANYWHERE:
            self._leased.update(dict.fromkeys(lease.folds, number))
        isolate = not self._crashers.isdisjoint(work.job.experiments)
        return Batch(number, work.job.name, groups, work.parcels, isolate, work.placement)

    def _batch_size(self, work: _Work) -> float:
        """Return the number of folds that the next batch should have."""
        if work.fold_seconds is None:
            # Where nobody else could fit them, many save messages, and a slow batch stops early.
            return 1 if work.parcels or work.owner.has_workers else _FIRST_BATCH_UNSHARED
        size = BATCH_SECONDS / max(work.fold_seconds, 1e-6)
        if len(self._peers) > 1:
            size = min(size, max(work.owner.wanted / (2 * len(self._peers)), size / 10))
        return size

    def _pick(self, work: _Work) -> list[FoldGroup]:
        """Take a batch of groups off the queue. Folds that are leased already go to its back."""
        room = self._batch_size(work)
        groups: list[FoldGroup] = []
        held_up: list[FoldGroup] = []
        while work.queue and (room > 0.5 or not groups):
            group = work.queue.popleft()
            free: list[int] = []
            busy: list[int] = []
            for experiment in group.experiments:
                key = work.key(group, experiment)
                if key in work.wanted:
                    elsewhere = key in self._leased and work.placement is Placement.ANYWHERE
                    (busy if elsewhere else free).append(experiment)
            if free:
                groups.append(FoldGroup(group.split, tuple(free)))
                room -= len(free)
            if busy:
                held_up.append(FoldGroup(group.split, tuple(busy)))
        work.queue.extend(held_up)
        return groups

    def _satisfy(self, work: _Work, key: FoldKey) -> None:
        if key in work.wanted:
            work.wanted.remove(key)
            work.owner.wanted -= 1


def _answer(peer: _Peer, answer: Turn | Batch) -> None:
    reply, peer.waiting = peer.waiting, None
    assert reply is not None
    reply(answer)


def _slowest_first(work: _Work) -> float:
    return -math.inf if work.fold_seconds is None else -work.fold_seconds


def _without_predictions(outcome: FoldResult) -> FoldResult:
    if isinstance(outcome, Failure):
        return outcome
    return outcome._replace(fold=outcome.fold._replace(predictions=None))


def _crashes(lease: _Lease) -> list[FoldResult]:
    which = "this fold" if len(lease.folds) == 1 else f"one of {len(lease.folds)} folds"
    splits = {split.key: split for split in lease.work.job.splits}
    return [
        Failure(experiment, splits[split], "crash", f"The worker died while fitting {which}.")
        for experiment, split in sorted(lease.folds)
    ]
