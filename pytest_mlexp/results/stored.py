"""Results rebuilt from the database, with no test running and no estimator at hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Basis, Design, MetricSpec, Part, Use
from pytest_mlexp.results.results import Results
from pytest_mlexp.scores.series import ScoreColumn, ScoreTable, Series
from pytest_mlexp.store import Store
from pytest_mlexp.traits import TIME_METRICS

Identity = tuple[str, ...]

_SIBLING = {"accuracy": "error_rate", "error_rate": "accuracy"}  # each is 1 less the other
_REFUSAL = (
    "The database does not hold the datasets, so stored results have no {}. Call `evaluate` with "
    "the same arguments; it reuses the stored folds."
)


class StoredEvaluation(NamedTuple):
    """What one call of `evaluate`, `sweep` or `trials` gave, and the first test that made it."""

    test: str | None
    call: str
    results: Results


def stored_results(
    store: Store, run_id: int | None = None, *, test: str | None = None
) -> list[StoredEvaluation]:
    """Return a run's evaluations, identical ones once.

    The run defaults to the newest that used scores. `test` is a part of the tests' node ids.
    """
    calls: defaultdict[tuple[str | None, str], list[Use]] = defaultdict(list)
    for use in _uses(store, run_id, test):
        calls[use.test, use.evaluation].append(use)
    distinct: dict[frozenset[object], list[Use]] = {}
    for uses in calls.values():
        content = frozenset((_identity(u), u.metric, _bytes(u)) for u in uses)
        distinct.setdefault(content, uses)
    return [
        StoredEvaluation(uses[0].test, uses[0].call, Results(StoredTable(store, uses).series))
        for uses in distinct.values()
    ]


def load_results(store: Store, run_id: int | None = None, *, test: str | None = None) -> Results:
    """Return all that `stored_results` finds as one Results, or raise UsageError."""
    uses = _uses(store, run_id, test)
    if not uses:
        run = "No run" if run_id is None else f"Nothing in run {run_id}"
        tests = "" if test is None else f" in a test named like {test!r}"
        raise UsageError(f"{run} of {store.label} used scores{tests}. `mlexp show` lists a run's.")
    # A table has one default metric, and a run's tests may have several.
    defaults: dict[Identity, tuple[str, str]] = {}
    groups = defaultdict(list)
    for use in uses:
        default = defaults.setdefault(_identity(use), (use.metric.name, use.metric.identity))
        groups[default].append(use)
    return Results([one for group in groups.values() for one in StoredTable(store, group).series])


def _uses(store: Store, run_id: int | None, test: str | None) -> list[Use]:
    run_id = store.last_scored_run(test) if run_id is None else store.run(run_id).run_id
    if run_id is None:
        return []
    return [use for use in store.uses(run_id) if test is None or test in (use.test or "")]


def _identity(use: Use) -> Identity:
    experiment = use.experiment
    names = (experiment.algorithm, experiment.dataset, repr(experiment.factors))
    return experiment.key, use.design.key, *names


def _bytes(use: Use) -> bytes:
    # NaN is unequal to itself, but its bytes are not.
    return np.array(use.values).tobytes()


class StoredTable(ScoreTable):
    """The scores that a run used, loaded into columns when they are first read.

    Times that the run did not use are those of the stored folds.
    """

    def __init__(self, store: Store, uses: Sequence[Use]) -> None:
        super().__init__(refusal=_REFUSAL)
        self._store = store
        self._uses: dict[tuple[Identity, str, Part], Use] = {}
        self._conflicts: set[tuple[Identity, str, Part]] = set()
        self._metrics: dict[str, MetricSpec] = {}
        for use in uses:
            self._keep(use)
        self._ambiguous: set[str] = set()
        for use in sorted(uses, key=lambda use: (use.metric.part != "test", use.position)):
            if not self._metrics.setdefault(use.metric.name, use.metric).is_same(use.metric):
                self._ambiguous.add(use.metric.name)
        distinct = {_identity(use): use for use in uses}
        self.metrics = {
            name: metric
            for name, metric in self._metrics.items()
            if all((identity, metric.identity, "test") in self._uses for identity in distinct)
        } or self._metrics
        designs = self._designs()
        experiments = [use.experiment for use in uses]
        algorithms = store.algorithms(each.algorithm_key for each in experiments)
        parameters = {key: algorithm.parameters for key, algorithm in algorithms.items()}
        for key, dataset in store.datasets(each.dataset_key or "" for each in experiments).items():
            self.described[key] = dataset.characteristics
        self._identities = {
            Series(
                experiment=use.experiment,
                design=designs.get(use.design.key, use.design),
                origin=use.origin,
                parameters=parameters.get(use.experiment.algorithm_key, {}),
                table=self,
                error=use.error,
            ): identity
            for identity, use in distinct.items()
        }
        self.series = list(self._identities)

    def _designs(self) -> dict[str, Design]:
        """Cut each design that stopped early to the splits that all of its series have."""
        cut: dict[str, Design] = {}
        default = next(iter(self.metrics.values())).identity
        for (_, metric, part), use in self._uses.items():
            design, size = cut.get(use.design.key, use.design), len(use.values)
            if (metric, part) == (default, "test") and 0 < size < len(design.splits):
                key = f"{use.design.key}:{size}"
                cut[use.design.key] = replace(design, key=key, splits=design.splits[:size])
        return cut

    def _keep(self, use: Use) -> None:
        key = (_identity(use), use.metric.identity, use.metric.part)
        shorter, longer = sorted((self._uses.get(key, use), use), key=lambda one: len(one.values))
        if shorter.basis != longer.basis:  # pooled in one place only, or once all folds were in
            self._uses[key] = longer if longer.basis.pooled else shorter
            return
        self._uses[key] = longer
        # Times differ whenever they are measured again; the last measurement stands.
        if not use.metric.is_time and not _bytes(longer).startswith(_bytes(shorter)):
            self._conflicts.add(key)

    def metric(self, name: str) -> MetricSpec:
        if name in self._ambiguous:
            raise UsageError(
                f"The run's tests gave the label {name!r} to different metrics. Choose one of the "
                "tests with `test`."
            )
        if name in self._metrics:
            return self._metrics[name]
        for metric in self._metrics.values():
            if metric.identity == name:
                return replace(metric, name=name)
        used = {metric.identity for metric in self._metrics.values()}
        if name in TIME_METRICS or _SIBLING.get(name) in used:
            return MetricSpec(key=name, name=name, greater_is_better=name == "accuracy")
        known = ", ".join(dict.fromkeys([*self.metrics, *TIME_METRICS]))
        raise UsageError(
            f"The run did not use the metric {name!r}; it has {known}. "
            "Add it to the test's `metrics` and run the test again."
        )

    def column(self, series: Series, metric: str, part: Part) -> ScoreColumn:
        if (series, metric, part) not in self.columns:
            self.columns[series, metric, part] = self._load(series, self.metric(metric), part)
        return self.columns[series, metric, part]

    def _use(self, series: Series, identity: str | None, part: Part) -> Use | None:
        key = (self._identities[series], identity or "", part)
        if key in self._conflicts:
            raise UsageError(
                f"The run's tests used different scores of {self._uses[key].metric.name} for "
                f"{series.experiment.label}. Choose one of them with `test`."
            )
        return self._uses.get(key)

    def _load(self, series: Series, metric: MetricSpec, part: Part) -> ScoreColumn:
        if use := self._use(series, metric.identity, part):
            return ScoreColumn(np.array(use.values, dtype=float), use.basis)
        if metric.identity in TIME_METRICS:
            folds = self._store.folds([series.experiment.key])
            times = {fold.split.key: getattr(fold, metric.identity) for fold in folds}
            found = [times[split.key] for split in series.design.splits if split.key in times]
            return ScoreColumn(np.array(found, dtype=float), Basis())  # None becomes NaN
        if use := self._use(series, _SIBLING.get(metric.identity), part):
            return ScoreColumn(1 - np.array(use.values, dtype=float), use.basis)
        raise UsageError(
            f"The run used no {part} scores of {metric.name} for {series.experiment.label}."
        )
