"""Putting wanted folds on the board, in a form that other processes can fit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pytest_mlexp.data.cache import CACHE
from pytest_mlexp.data.characteristics import characteristics
from pytest_mlexp.fit.job import Job
from pytest_mlexp.hashing import unique_key
from pytest_mlexp.records import DatasetRecord, Fold, Record
from pytest_mlexp.reuse.needs import Need, make_jobs
from pytest_mlexp.schedule import messages
from pytest_mlexp.schedule.messages import Link, Offer, Task
from pytest_mlexp.schedule.transport import Parcels
from pytest_mlexp.spec.experiments import Experiment, SplitDataset
from pytest_mlexp.spec.settings import Settings

# Helpers start on the first jobs while the rest are being packed.
_JOBS_A_POST = 32


class Wanted(NamedTuple):
    """The folds that one experiment lacks."""

    experiment: Experiment
    call: str  # a key for the call of evaluate, sweep or trials that wants them
    checks: Mapping[int, bool]  # by the split's position: whether it is a spot check
    previous: Mapping[int, Fold]  # the stored folds that they replace
    exclusive: bool  # only this process can fit them
    reason: str | None


@dataclass(frozen=True)
class Poster:
    settings: Settings
    link: Link
    parcels: Parcels | None  # None where no other worker could help
    _described: set[str] = field(default_factory=set)

    def post(
        self, wanted: Mapping[str, Wanted], need: Need, *, share: bool
    ) -> tuple[dict[str, Job], set[str]]:
        """Post the folds. Return their jobs by name, and the names of those that may travel."""
        experiments = [each.experiment for each in wanted.values()]
        self._describe(experiments, need)
        kept = {
            key: {kind for fold in each.previous.values() for kind in fold.kept}
            for key, each in wanted.items()
        }
        reasons = {key: each.reason for key, each in wanted.items() if each.reason}
        # A check is for what no fingerprint sees, and that may exist in this process alone.
        fits = sum(not check for each in wanted.values() for check in each.checks.values())
        parcels = self.parcels if share and fits > 1 and not self.settings.dask else None
        jobs, portable, offers = {}, set(), []
        largest_first = sorted(experiments, key=lambda experiment: -experiment.design.rows)
        for job in make_jobs(largest_first, need, self.settings, kept):
            name, members = unique_key(), [wanted[key] for key in job.experiments]
            jobs[name] = job
            if _can_travel(members, need):
                portable.add(name)
            offers.append(self._offer(name, job, members, parcels if name in portable else None))
            if len(offers) == _JOBS_A_POST:
                self.link.send(messages.Post(offers, reasons))
                offers, reasons = [], {}
        # A request for work follows, unless there are datasets to describe first.
        undescribed = [
            each.data for each in experiments if each.data and self._is_new(each.data.key)
        ]
        (self.link.send if undescribed else self.link.hold)(messages.Post(offers, reasons))
        if undescribed:
            self.link.hold(messages.Store([_dataset_record(data) for data in undescribed]))
        return jobs, portable

    def _offer(self, name: str, job: Job, members: list[Wanted], parcels: Parcels | None) -> Offer:
        by_split = defaultdict(list)
        job.calls = tuple(member.call for member in members)
        for index, member in enumerate(members):
            for position, check in member.checks.items():
                by_split[position].append(index)
                if check:
                    job.checks.add((index, position))
            job.previous.update(((index, at), fold) for at, fold in member.previous.items())
        first = members[0].experiment
        names = parcels.send(job, name) if parcels else ()
        if parcels and first.data and (table := parcels.mapped(first.data.table_key)):
            first.data.problem().table = table
            CACHE.adopt(table)
        return Offer(
            job=name,
            experiments=job.experiments,
            families=job.families,
            splits=job.splits,
            tasks=[
                Task(position, tuple(indices)) for position, indices in sorted(by_split.items())
            ],
            rows=first.design.rows,
            parcels=names,
            exclusive=bool(job.checks) or any(member.exclusive for member in members),
            alone=not (names or self.settings.has_crew),
        )

    def _describe(self, experiments: Sequence[Experiment], need: Need) -> None:
        records: list[Record] = [scorer.record for scorer in need.scorers]
        for experiment in experiments:
            if self._is_new(experiment.record.algorithm_key):
                records.append(experiment.algorithm_record())
            records.append(experiment.record)
        self.link.hold(messages.Store(records))

    def _is_new(self, key: str) -> bool:
        new = key not in self._described
        self._described.add(key)
        return new


def _dataset_record(data: SplitDataset) -> DatasetRecord:
    found = characteristics(data.problem().table, data.task)
    return DatasetRecord(
        key=data.key, name=data.dataset.name, task=data.task, characteristics=found
    )


def _can_travel(members: Sequence[Wanted], need: Need) -> bool:
    tied = any(member.exclusive or member.experiment.obstacle for member in members)
    return not tied and all(scorer.fingerprint_key is not None for scorer in need.scorers)
