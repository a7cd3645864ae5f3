"""The only writer of a run's results."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from pytest_mlexp.fit.work import FittedFold, FoldResult
from pytest_mlexp.records import Claim, ExperimentRecord, Failure, Record, Retirement, Run
from pytest_mlexp.schedule.messages import Known, Save

if TYPE_CHECKING:
    from pytest_mlexp.store import Store


class Recorder:
    """Writes a run to the store, and keeps the counts and notes that its summary shows.

    Several tests may fit or reuse one fold, so folds are counted as sets of splits, by experiment
    and inputs.
    """

    def __init__(self, store: Store, provenance: Callable[[], Run]) -> None:
        self.store = store
        self.run_id: int | None = None
        self.claims: list[Claim] = []
        self.reasons: Counter[str] = Counter()
        self.differing: set[str] = set()
        self.notes: list[str] = []
        self.crashers: set[str] = set()  # experiments that killed a process, lately or in this run
        self.fitted = 0
        self.checked = 0
        self._finished = False
        self._said: set[str] = set()
        self._provenance = provenance
        self._experiments: dict[str, ExperimentRecord] = {}
        self._reasons: dict[str, str] = {}
        self._fitted: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._used: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._failed: set[tuple[str, str]] = set()

    def start(self) -> None:
        """Record the run. A Lab that only reads never does."""
        if self.run_id is None:
            self.run_id = self.store.start_run(self._provenance())
            failures = self.store.failures(self.run_id - 1)
            self.crashers.update(each.experiment for each in failures if each.cause == "crash")

    def finish(self, status: str) -> None:
        if self.run_id is not None and not self._finished:
            self._finished = True
            self.store.finish_run(status)

    def known(self, experiments: Sequence[ExperimentRecord]) -> Known:
        self.start()
        keys = [experiment.key for experiment in experiments]
        folds = self.store.folds(keys)
        stored = {fold.experiment for fold in folds}
        predecessors = {}
        for experiment in experiments:
            self._experiments.setdefault(experiment.key, experiment)
            if (
                self.run_id != 1  # the first run has no predecessors
                and experiment.key not in stored
                and (earlier := self.store.predecessor(experiment))
            ):
                predecessors[experiment.key] = earlier
        asked = frozenset(keys)
        return Known(folds, predecessors, asked & self.differing, asked & self.crashers)

    def save(self, message: Save) -> None:
        self.start()
        self.claims += [record for record in message.records if isinstance(record, Claim)]
        self._reasons.update(message.reasons)
        for experiment, inputs, splits in message.reused:
            self._used[experiment, inputs].update(splits)
        self.store.add(message.records)

    def add_outcomes(self, outcomes: Sequence[FoldResult]) -> None:
        records: list[Record] = []
        for outcome in outcomes:
            if isinstance(outcome, Failure):
                self._failed.add((outcome.experiment, outcome.split.key))
                records.append(outcome)
            else:
                records += self._count(outcome)
        self.store.add(records)

    def _count(self, outcome: FittedFold) -> list[Record]:
        fold, experiment = outcome.fold, outcome.fold.experiment
        if outcome.check:
            self.checked += 1
            if not (outcome.differs or outcome.disputed):
                return []
        records: list[Record] = [fold]
        if outcome.differs:
            # First, so that no kill can leave one new fold vouching for the stale ones.
            records.insert(0, Retirement(experiment))
            self.differing.add(experiment)
            self.notes.append(
                f"{self._experiments[experiment].label} did not reproduce: a refit differed from "
                "the stored fold, so its stored folds were discarded"
            )
            self._reasons[experiment] = "stored results did not reproduce"
        elif outcome.disputed:
            self.notes.append(
                f"{self._experiments[experiment].label} did not reproduce between two calls of "
                "this run, so each call has its own folds"
            )
        splits = self._fitted[experiment, fold.inputs]
        if fold.split.key not in splits:
            splits.add(fold.split.key)
            self.fitted += 1
            if outcome.unseen:
                name = self._experiments[experiment].algorithm
                hint = "declare its inputs with pytest_mlexp.reads"
                self.reasons[f"{name} is never reused, as it {outcome.unseen} ({hint})"] += 1
            elif experiment in self._reasons:
                self.reasons[self._reasons[experiment]] += 1
        return records

    def take_notes(self) -> list[str]:
        """Return what the user should be told and has not been."""
        notes = dict.fromkeys([*self.notes, *self.store.notes])
        new = [note for note in notes if note not in self._said]
        self._said.update(new)
        return new

    @property
    def reused(self) -> int:
        return sum(len(used - self._fitted.get(key, set())) for key, used in self._used.items())

    @property
    def failed(self) -> int:
        return len(self._failed)
