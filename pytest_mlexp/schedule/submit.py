"""Submitting jobs to the scheduler, and packing them for other processes when it asks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from pytest_mlexp.data.cache import CACHE
from pytest_mlexp.data.characteristics import characteristics
from pytest_mlexp.fit.job import Job
from pytest_mlexp.fit.work import FoldGroup
from pytest_mlexp.hashing import unique_key
from pytest_mlexp.records import DatasetRecord
from pytest_mlexp.schedule.messages import Link, Packed, Placement, Save, Submit, Take, Turn
from pytest_mlexp.schedule.transport import Transport
from pytest_mlexp.spec.experiments import Experiment, SplitDataset


@dataclass
class Submission:
    """The jobs that one test has submitted together, by name."""

    link: Link
    transport: Transport | None  # None where no xdist worker could help
    has_workers: bool
    new_data: list[SplitDataset]  # that the run has no record of yet
    jobs: dict[str, Job] = field(default_factory=dict)
    _data: dict[str, SplitDataset | None] = field(default_factory=dict)

    def submit(
        self, job: Job, first: Experiment, splits: Iterable[Iterable[int]], placement: Placement
    ) -> None:
        """Submit a job. `splits` has the positions to fit, for each of its experiments."""
        name, by_split = unique_key(), defaultdict(list)
        self.jobs[name], self._data[name] = job, first.data
        for experiment, positions in enumerate(splits):
            for position in positions:
                by_split[position].append(experiment)
        groups = [
            FoldGroup(position, tuple(members)) for position, members in sorted(by_split.items())
        ]
        rows = first.design.rows
        self.link.hold(
            Submit(name, job.experiments, job.families, job.splits, groups, rows, placement)
        )

    def take(self, wait: bool) -> Turn:
        """Return the next batch of these jobs, with what others have fitted meanwhile."""
        while (turn := self.link.ask(Take(wait, self.has_workers))).to_pack:
            self.link.hold(Packed({name: self._pack(name) for name in turn.to_pack}))
        if self.new_data:  # only now, so that helpers need not wait for it
            self.link.send(Save([_describe(data) for data in self.new_data]))
            self.new_data = []
        return turn

    def _pack(self, name: str) -> tuple[str, ...]:
        if self.transport is None:
            return ()
        parcels, data = self.transport.send(self.jobs[name], name), self._data[name]
        if data and (table := self.transport.mapped(data.table_key)):
            # Use the copy that the helpers map, so that a large table is in memory once.
            data.problem().table = table
            CACHE.adopt(table)
        return parcels


def _describe(data: SplitDataset) -> DatasetRecord:
    found = characteristics(data.problem().table, data.task)
    return DatasetRecord(
        key=data.key, name=data.dataset.name, task=data.task, characteristics=found
    )
