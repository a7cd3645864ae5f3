"""Fitting in the base's process: its own estimators, on the data and splits that it is sent."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn, TypeVar
from weakref import WeakKeyDictionary

from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint import set_root
from pytest_mlexp.fingerprint.restoring.snapshot import Snapshot
from pytest_mlexp.lab import Lab
from pytest_mlexp.plugin.base import protocol
from pytest_mlexp.plugin.base.protocol import GatedModel, Planned
from pytest_mlexp.records import Design, Fold
from pytest_mlexp.reuse.request import FoldRequest
from pytest_mlexp.reuse.resolve import Resolver
from pytest_mlexp.schedule.messages import Link
from pytest_mlexp.scores.series import Series
from pytest_mlexp.session import Session
from pytest_mlexp.spec.estimators.algorithm import Algorithm
from pytest_mlexp.spec.experiments import Experiment, SplitDataset
from pytest_mlexp.spec.plan import Planner
from pytest_mlexp.spec.suitability import check_estimator

T = TypeVar("T")


@dataclass(frozen=True, eq=False, kw_only=True)
class _OnDemand(Resolver):
    """Fits nothing for the base's own `evaluate`, until its test reads a score."""

    # The code and settings at that call, which a `with` block may have changed by the gate.
    snapshots: WeakKeyDictionary[Algorithm, Snapshot] = field(default_factory=WeakKeyDictionary)

    def resolve(
        self, experiments: Sequence[Experiment], request: FoldRequest, **options: Any
    ) -> Iterator[tuple[Experiment, list[Fold] | str]]:
        if new := [each for each in experiments if each.algorithm not in self.snapshots]:
            snapshot = Snapshot([(each.algorithm.estimator, each.treatment.levels) for each in new])
            self.snapshots.update({each.algorithm: snapshot for each in new})
        if options.get("earlier") is None and all(each.data or each.error for each in experiments):
            return ((each, each.error or []) for each in experiments)
        return super().resolve(experiments, request, **options)


class BaseFitter:
    """Holds the experiments of the gate at which the base's test waits."""

    def __init__(self, start: protocol.StartBase, link: Link) -> None:
        set_root(start.root)
        session = Session(start.settings, link, _no_store)
        self._first = self._resolver = session.resolver  # the session ends once this is dropped
        session.resolver = on_demand = _OnDemand(**vars(self._first))
        self._snapshots = on_demand.snapshots
        self.lab = Lab(session)
        self._offered: dict[GatedModel, Experiment] = {}
        self._planned: list[Experiment] = []

    def offer(self, series: Sequence[Series]) -> dict[GatedModel, str]:
        self._planned = []
        self._offered = {
            GatedModel.of(one): one.table.refitter_for("model to fit").experiment(one)
            for one in series
        }
        return {model: each.record.algorithm_key for model, each in self._offered.items()}

    def plan(self, message: protocol.PlanOn, borrowed: str | None) -> list[Planned]:
        planner = Planner(message.settings)
        self._resolver = replace(self._resolver, settings=message.settings, planner=planner)
        first = len(self._planned)
        for wanted, data in zip(message.wanted, pickle.loads(message.data), strict=True):
            algorithm = self._offered[wanted[0]].algorithm
            self._planned.append(self._as_evaluated(algorithm, partial(self._plan, *wanted, data)))
        return [
            Planned(number, each.record, each.algorithm.parameters, borrowed)
            for number, each in enumerate(self._planned[first:], first)
        ]

    def _plan(
        self, model: GatedModel, name: str, seed: int, design: Design, data: SplitDataset | None
    ) -> Experiment:
        old = self._offered[model]
        if data:
            check_estimator(name, old.algorithm.estimator, data.dataset.name, data.problem().table)
        return Planner(replace(self._resolver.settings, seed=seed)).experiment(
            name, old.algorithm, old.record.factors, old.treatment, data=data, design=design
        )

    def resolve(self, message: protocol.Resolve) -> list[list[Fold] | str]:
        if not message.request.is_unchanged():
            raise UsageError(
                "A metric that needs the fitted model has changed since the base, so the two "
                "scores would not be comparable. Change it apart from the model."
            )
        experiments = [self._planned[number] for number in message.numbers]
        # Giving `earlier` has the keys checked again, since the test has run on from `evaluate`.
        folds = self._resolver.resolve(experiments, message.request, earlier=message.earlier or {})
        found = self._as_evaluated(experiments[0].algorithm, lambda: dict(folds))
        return [found[each] for each in experiments]

    def _as_evaluated(self, algorithm: Algorithm, function: Callable[[], T]) -> T:
        snapshot = self._snapshots.get(algorithm)  # a Lab of the test's own has none
        return snapshot.run(function) if snapshot else function()


def _no_store() -> NoReturn:
    raise UsageError("A test of the base cannot read recorded results before its gate.")
