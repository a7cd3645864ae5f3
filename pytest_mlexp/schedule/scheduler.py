"""The board of wanted folds: who fits what next, so that no fold is fitted twice.

It is a plain state machine for one thread. A test works on its own folds, and waits only for
those that a live process is fitting. A process with no tests left helps with anyone's.
"""

from __future__ import annotations

import itertools
import math
import statistics
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_mlexp.records import Failure
from pytest_mlexp.schedule import messages
from pytest_mlexp.schedule.messages import Batch, Fitted, Offer, Outcome, Task, Turn
from pytest_mlexp.schedule.recorder import Journal

BATCH_SECONDS = 0.2
_FIRST_BATCH_ALONE = 20

FoldKey = tuple[str, str]
Reply = Callable[[Any], None]


def key_of(outcome: Outcome) -> FoldKey:
    fold = outcome.fold if isinstance(outcome, Fitted) else outcome
    return fold.experiment, fold.split.key


@dataclass(eq=False)
class Work:
    """What is left of one offer."""

    offer: Offer
    poster: Peer
    queue: deque[Task]
    wanted: set[FoldKey] = field(default_factory=set)
    shared: bool = False
    tried: bool = False
    seconds: float = 0.0
    measured: int = 0  # folds

    def key(self, task: Task, experiment: int) -> FoldKey:
        return self.offer.experiments[experiment], self.offer.splits[task.split].key

    def folds(self, tasks: list[Task]) -> Iterator[FoldKey]:
        return (self.key(task, experiment) for task in tasks for experiment in task.experiments)

    @property
    def fold_seconds(self) -> float | None:
        return self.seconds / self.measured if self.measured else None

    def by_family(self, task: Task) -> list[Task]:
        families = defaultdict(list)
        for experiment in task.experiments:
            families[self.offer.families[experiment]].append(experiment)
        return [Task(task.split, tuple(members)) for members in families.values()]


@dataclass(eq=False)
class Lease:
    """A batch that a peer is fitting."""

    peer: Peer
    work: Work
    tasks: list[Task]
    folds: set[FoldKey]  # those not yet delivered


@dataclass(eq=False)
class Peer:
    testing: bool = True
    watched: frozenset[str] = frozenset()
    inbox: list[Outcome] = field(default_factory=list)
    works: deque[Work] = field(default_factory=deque)  # with tasks to hand out, the next first
    by_experiment: dict[str, Work] = field(default_factory=dict)
    wanted: int = 0
    waiting: Reply | None = None


class Board:
    def __init__(self, journal: Journal, services: Mapping[str, Callable[..., Any]]) -> None:
        self.journal = journal
        self._services: dict[str, Callable[..., Any]] = {
            "predictions": journal.store.predictions,
            "query": journal.store.query,
            "flush": journal.store.flush,
            **services,
        }
        self._peers: dict[str, Peer] = {}
        self._leases: dict[int, Lease] = {}
        self._busy: dict[FoldKey, int] = {}
        self._numbers = itertools.count()

    def join(self, name: str) -> None:
        self._peers[name] = Peer()

    @property
    def helpers_to_release(self) -> list[str]:
        """The helpers, once every test is done."""
        return [] if any(peer.testing for peer in self._peers.values()) else list(self._peers)

    def handle(self, name: str, message: Any, reply: Reply) -> None:
        peer = self._peers.get(name)
        if peer is None:
            return
        match message:
            case messages.Store(records, reused):
                self.journal.add(records, reused)
            case messages.Watch(experiments):
                self._withdraw(peer)
                peer.watched = frozenset(experiment.key for experiment in experiments)
                reply(self.journal.known(experiments))
            case messages.Post(offers, reasons):
                self.journal.explain(reasons)
                self._post(peer, offers)
            case messages.Take(wait):
                peer.waiting = reply
                self._serve_poster(peer, wait)
            case messages.Help():
                peer.testing, peer.waiting = False, reply
            case messages.Deliver(batch, outcomes, relayed):
                self._deliver(None if relayed else peer, self._leases.get(batch), outcomes)
            case messages.Release(batch, seconds, declined):
                self._release(batch, seconds, declined)
            case messages.Drop(experiment) if experiment in peer.by_experiment:
                work = peer.by_experiment[experiment]
                for key in [key for key in work.wanted if key[0] == experiment]:
                    self._satisfy(work, key)
            case messages.Withdraw():
                self._withdraw(peer)
            case messages.Leave(died):
                self._leave(name, died)
            case messages.Note(text):
                self.journal.notes.append(text)
            case messages.Call(service, arguments):
                reply(self._services[service](*arguments))
        self._wake()

    def remaining(self) -> tuple[int, float | None]:
        """Return the number of wanted folds, and the seconds that they should take."""
        works = {
            work
            for peer in list(self._peers.values())
            for work in list(peer.by_experiment.values())
        }
        folds = sum(len(work.wanted) for work in works)
        rates = [work.fold_seconds / work.offer.rows for work in works if work.fold_seconds]
        if not rates:
            return folds, None
        usual = statistics.median(rates)
        seconds = sum(
            len(work.wanted) * (work.fold_seconds or usual * work.offer.rows) for work in works
        )
        return folds, seconds / max(1, len(self._leases), len(self._peers))

    def _post(self, peer: Peer, offers: list[Offer]) -> None:
        arrived = set(map(key_of, peer.inbox))
        scarce = sum(len(offer.tasks) for offer in offers) < len(self._peers)
        for offer in offers:
            work = Work(offer, peer, deque(offer.tasks), shared=bool(offer.parcels))
            work.wanted = set(work.folds(offer.tasks))
            if not offer.exclusive:
                work.wanted -= arrived
            if scarce and work.shared:
                work.queue = deque(part for task in offer.tasks for part in work.by_family(task))
            peer.works.append(work)
            peer.by_experiment.update(dict.fromkeys(offer.experiments, work))
            peer.wanted += len(work.wanted)

    def _wake(self) -> None:
        for peer in self._peers.values():
            if peer.waiting and peer.testing:
                self._serve_poster(peer, wait=True)
            elif peer.waiting:
                self._serve_helper(peer)

    def _serve_poster(self, peer: Peer, wait: bool) -> None:
        batch = self._lease(peer, peer)
        if batch or peer.inbox or not peer.wanted or not wait:
            outcomes, peer.inbox = peer.inbox, []
            last = batch is not None and len(self._leases[batch.number].folds) == peer.wanted
            self._answer(peer, Turn(outcomes, batch, done=not peer.wanted, last=last))

    def _serve_helper(self, helper: Peer) -> None:
        posters = [peer for peer in self._peers.values() if peer.testing]
        for poster in sorted(posters, key=lambda peer: -peer.wanted):
            if batch := self._lease(helper, poster):
                self._answer(helper, batch)
                return

    def _answer(self, peer: Peer, answer: Any) -> None:
        reply, peer.waiting = peer.waiting, None
        assert reply is not None
        reply(answer)

    def _lease(self, peer: Peer, poster: Peer) -> Batch | None:
        while poster.works and not poster.works[0].queue:
            poster.works.popleft()
        for work in poster.works:
            if (peer is poster or work.shared) and (tasks := self._pick(work)):
                break
        else:
            return None
        if not work.tried:  # try every job once, to learn which are the long ones
            work.tried = True
            poster.works.remove(work)
            poster.works.append(work)
        number = next(self._numbers)
        lease = self._leases[number] = Lease(peer, work, tasks, set(work.folds(tasks)))
        if not work.offer.exclusive:
            self._busy.update(dict.fromkeys(lease.folds, number))
        isolate = not self.journal.crashers.isdisjoint(work.offer.experiments)
        return Batch(number, work.offer.job, tasks, work.offer.parcels, isolate)

    def _pick(self, work: Work) -> list[Task]:
        """Take about BATCH_SECONDS of tasks, less near the end, and one if the cost is unknown."""
        cost = work.fold_seconds
        room = 1.0 if cost is None else BATCH_SECONDS / max(cost, 1e-6)
        if cost is None and work.offer.alone:  # nobody waits for them, and a slow batch stops early
            room = _FIRST_BATCH_ALONE
        elif len(self._peers) > 1:
            room = min(room, max(work.poster.wanted / (2 * len(self._peers)), room / 10))
        tasks: list[Task] = []
        held_up: list[Task] = []
        while work.queue and (room > 0.5 or not tasks):
            task = work.queue.popleft()
            free: list[int] = []
            busy: list[int] = []
            for experiment in task.experiments:
                key = work.key(task, experiment)
                if key in work.wanted:
                    elsewhere = key in self._busy and not work.offer.exclusive
                    (busy if elsewhere else free).append(experiment)
            if free:
                tasks.append(Task(task.split, tuple(free)))
                room -= len(free)
            if busy:
                held_up.append(Task(task.split, tuple(busy)))
        work.queue.extend(held_up)
        return tasks

    def _deliver(self, sender: Peer | None, lease: Lease | None, outcomes: list[Outcome]) -> None:
        self.journal.add_outcomes(outcomes)
        for outcome in outcomes:
            key = key_of(outcome)
            if lease:
                lease.folds.discard(key)
                self._satisfy(lease.work, key)
            fitted = isinstance(outcome, Fitted)
            for peer in self._peers.values():
                # Another test may have other settings, so a failure tells it nothing.
                concerned = fitted or (lease is not None and peer is lease.work.poster)
                if peer is not sender and concerned and key[0] in peer.watched:
                    peer.inbox.append(_without_predictions(outcome))
                    work = peer.by_experiment.get(key[0])
                    if work and not work.offer.exclusive:
                        self._satisfy(work, key)

    def _satisfy(self, work: Work, key: FoldKey) -> None:
        if key in work.wanted:
            work.wanted.remove(key)
            work.poster.wanted -= 1

    def _release(self, number: int, seconds: float, declined: bool) -> None:
        lease = self._leases.pop(number, None)
        if lease is None:
            return
        work, folds = lease.work, list(lease.work.folds(lease.tasks))
        for key in folds:
            if self._busy.get(key) == number:
                del self._busy[key]
        first_measure = not work.measured
        if declined:
            work.shared = False
        elif len(folds) > len(lease.folds):
            work.seconds += seconds
            work.measured += len(folds) - len(lease.folds)
        for task in reversed(lease.tasks):
            left = tuple(each for each in task.experiments if work.key(task, each) in lease.folds)
            if left == task.experiments:
                work.queue.appendleft(task)
            elif left:  # its families proved too slow to go together
                work.queue.extendleft(work.by_family(Task(task.split, left)))
        works = work.poster.works
        if work.wanted and work.queue and work not in works:
            works.appendleft(work)
        if first_measure and works and works[0].tried:
            work.poster.works = deque(sorted(works, key=_longest_first))

    def _withdraw(self, peer: Peer) -> None:
        for work in peer.by_experiment.values():
            work.wanted.clear()
        peer.works.clear()
        peer.by_experiment, peer.watched, peer.inbox = {}, frozenset(), []
        peer.wanted, peer.waiting = 0, None
        for number, lease in list(self._leases.items()):
            if lease.peer is peer:
                self._release(number, 0.0, declined=False)

    def _leave(self, name: str, died: bool) -> None:
        peer = self._peers.pop(name)
        for lease in self._leases.values():
            if died and lease.peer is peer:
                self.journal.crashers.update(experiment for experiment, _ in lease.folds)
                if lease.work.poster is peer:
                    self.journal.add_outcomes(_crashes(lease))
        self._withdraw(peer)


def _longest_first(work: Work) -> float:
    return -math.inf if work.fold_seconds is None else -work.fold_seconds


def _without_predictions(outcome: Outcome) -> Outcome:
    if isinstance(outcome, Failure):
        return outcome
    return outcome._replace(fold=outcome.fold._replace(predictions=None))


def _crashes(lease: Lease) -> list[Outcome]:
    which = "this fold" if len(lease.folds) == 1 else f"one of {len(lease.folds)} folds"
    splits = {split.key: split for split in lease.work.offer.splits}
    return [
        Failure(experiment, splits[split], "crash", f"The worker died while fitting {which}.")
        for experiment, split in sorted(lease.folds)
    ]


class DirectLink:
    """The link of the only process, which holds the board itself."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._lock = threading.RLock()
        board.join("main")

    def send(self, message: Any) -> None:
        with self._lock:
            self._board.handle("main", message, lambda answer: None)

    hold = send

    def ask(self, message: Any) -> Any:
        answers: list[Any] = []
        with self._lock:
            self._board.handle("main", message, answers.append)
        return answers[0]
