"""Results rebuilt from the database, with no test running and no estimator at hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Literal, NamedTuple

import numpy as np

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Basis, Design, MetricSpec, Part, Use
from pytest_mlexp.results.replaying import NO_TARGETS, StoredRefitter, used_folds
from pytest_mlexp.results.results import Results
from pytest_mlexp.scores.joining import join_calls
from pytest_mlexp.scores.series import ScoreColumn, ScoreTable, Series
from pytest_mlexp.scores.versions import begin_alike
from pytest_mlexp.spec.metrics import builtin_scorer
from pytest_mlexp.stats.rounding import Floats
from pytest_mlexp.store import Store
from pytest_mlexp.traits import TIME_METRICS

Identity = tuple[Hashable, ...]
Runs = int | Iterable[int] | Literal["all"] | None
_Outcome = dict[tuple[str, Part, bool], Floats]

_SIBLING = {"accuracy": "error_rate", "error_rate": "accuracy"}  # each is 1 less the other


class StoredEvaluation(NamedTuple):
    """What one call of `evaluate`, `sweep` or `trials` gave, and the first test that made it."""

    test: str | None
    call: str
    results: Results


class _Entry(NamedTuple):
    """The scores that one call of one test used of one series."""

    call: tuple[int, str | None, str]  # the run, the test and the evaluation
    identity: Identity
    uses: list[Use]


def stored_results(
    store: Store, run_id: int | None = None, *, test: str | None = None
) -> list[StoredEvaluation]:
    """Return a run's evaluations, identical ones once.

    The run defaults to the newest that used scores. `test` is a part of the tests' node ids.
    """
    calls = defaultdict(list)
    for entry in _entries(store, _run_ids(store, run_id, test), test):
        calls[entry.call].append(entry)
    distinct: dict[frozenset[object], list[_Entry]] = {}
    for entries in calls.values():
        # NaN is unequal to itself, but its bytes are not.
        content = frozenset(
            (entry.identity, use.metric, np.array(use.values).tobytes())
            for entry in entries
            for use in entry.uses
        )
        distinct.setdefault(content, entries)
    return [
        StoredEvaluation(
            first.test, first.call, Results([*StoredTable(store, each).series.values()])
        )
        for each in distinct.values()
        for first in each[0].uses[:1]
    ]


def load_results(store: Store, runs: Runs = None, *, test: str | None = None) -> Results:
    """Return all that some runs used as one Results, or raise UsageError."""
    entries = _entries(store, _run_ids(store, runs, test), test)
    if not entries:
        run = "No run" if runs is None or isinstance(runs, str) else f"Nothing in run {runs}"
        tests = "" if test is None else f" in a test named like {test!r}"
        raise UsageError(f"{run} of {store.label} used scores{tests}. `mlexp show` lists a run's.")
    # A table has one default metric, and a run's tests may have several.
    defaults: dict[Identity, tuple[str, str]] = {}
    groups = defaultdict(list)
    for entry in entries:
        metric = entry.uses[0].metric
        groups[defaults.setdefault(entry.identity, (metric.name, metric.identity))].append(entry)
    series: dict[Identity, Series] = {}
    for group in groups.values():
        series |= StoredTable(store, group).series
    calls = defaultdict(list)
    for entry in entries:
        calls[entry.call].append(series[entry.identity])
    return Results(join_calls(list(calls.values())))


def _run_ids(store: Store, runs: Runs, test: str | None) -> list[int]:
    if runs is None:
        newest = store.last_scored_run(test)
        return [] if newest is None else [newest]
    known = store.run_ids()
    if isinstance(runs, str) and runs == "all":
        return known
    wanted = list(runs) if isinstance(runs, Iterable) else [runs]
    if not wanted or not all(isinstance(each, Integral) for each in wanted):
        raise UsageError(f'run={runs!r} is not understood. Give a number, a list of them or "all".')
    for unknown in set(wanted).difference(known):
        store.run(int(unknown))  # raises, with the way out
    return [run_id for run_id in known if run_id in wanted]


def _entries(store: Store, run_ids: Sequence[int], test: str | None) -> list[_Entry]:
    uses = defaultdict(list)
    for run_id in run_ids:
        for use in store.uses(run_id):
            if test is None or test in (use.test or ""):
                uses[(run_id, use.test, use.evaluation), _identity(use)].append(use)
    outcomes: defaultdict[Identity, list[_Outcome]] = defaultdict(list)
    return [
        _Entry(call, (*identity, _outcome(own, outcomes[identity])), own)
        for (call, identity), own in uses.items()
    ]


def _identity(use: Use) -> Identity:
    experiment = use.experiment
    names = (experiment.algorithm, experiment.dataset, repr(experiment.factors))
    return experiment.key, use.design.key, *names, use.error is None


def _outcome(uses: Sequence[Use], outcomes: list[_Outcome]) -> int:
    """Number the sets of scores that one experiment gave, as when a file that it reads changed."""
    scores = {
        (use.metric.identity, use.metric.part, use.basis.pooled): np.array(use.values)
        for use in uses
        if not use.metric.is_time  # they differ whenever they are measured again
    }
    for number, known in enumerate(outcomes):
        if all(begin_alike(known[key], scores[key]) for key in known.keys() & scores):
            known |= {k: v for k, v in scores.items() if len(v) > len(known.get(k, ()))}
            return number
    outcomes.append(scores)
    return len(outcomes) - 1


class StoredTable(ScoreTable):
    """The scores that a run used, loaded into columns when they are first read.

    Times that the run did not use are those of the stored folds.
    """

    def __init__(self, store: Store, entries: Sequence[_Entry]) -> None:
        super().__init__(refusal=NO_TARGETS)
        self._store = store
        self._uses: dict[tuple[Identity, str, Part], Use] = {}
        self._all_uses: defaultdict[Identity, list[Use]] = defaultdict(list)
        self._shortened: dict[tuple[Identity, int], Series] = {}
        self._metrics: dict[str, MetricSpec] = {}
        uses = [use for entry in entries for use in entry.uses]
        distinct: dict[Identity, _Entry] = {}
        runs = defaultdict(set)
        for entry in entries:
            distinct.setdefault(entry.identity, entry)
            runs[entry.identity].add(entry.call[0])
            self._all_uses[entry.identity] += entry.uses
            for use in entry.uses:
                self._keep(entry.identity, use)
        self._ambiguous: set[str] = set()
        for use in sorted(uses, key=lambda use: (use.metric.part != "test", use.position)):
            if not self._metrics.setdefault(use.metric.name, use.metric).is_same(use.metric):
                self._ambiguous.add(use.metric.name)
        self.metrics = {
            name: metric
            for name, metric in self._metrics.items()
            if all((identity, metric.identity, "test") in self._uses for identity in distinct)
        } or self._metrics
        self._rescorer = StoredRefitter(store, self)
        if any(use.targets for use in uses):
            self.refitter = self._rescorer
        experiments = [use.experiment for use in uses]
        algorithms = store.algorithms(each.algorithm_key for each in experiments)
        parameters = {key: algorithm.parameters for key, algorithm in algorithms.items()}
        for key, dataset in store.datasets(each.dataset_key or "" for each in experiments).items():
            self.described[key] = dataset.characteristics
        self.series = {
            identity: Series(
                experiment=use.experiment,
                design=self._design(identity, use.design),
                origin=use.origin,
                parameters=parameters.get(use.experiment.algorithm_key, {}),
                table=self,
                error=use.error,
                runs=frozenset(runs[identity]),
            )
            for identity, entry in distinct.items()
            for use in entry.uses[:1]
        }
        self._identities = {series: identity for identity, series in self.series.items()}

    def _design(self, identity: Identity, design: Design) -> Design:
        """Cut the design of a series that stopped early to the splits that it has."""
        default = self._uses.get((identity, next(iter(self.metrics.values())).identity, "test"))
        size = len(default.values) if default else 0
        return design.cut(size) if 0 < size < len(design.splits) else design

    def shortened(self, series: Series, size: int) -> Series:
        identity = self._identities[series]
        if (identity, size) not in self._shortened:
            short = self._shortened[identity, size] = replace(
                series, design=series.design.cut(size)
            )
            self._identities[short] = identity
        return self._shortened[identity, size]

    def uses(self, series: Series) -> list[Use]:
        """Return all that the runs recorded of a series."""
        return self._all_uses[self._identities[series]]

    def kept(self, series: Series) -> list[Mapping[str, str]]:
        uses = self.uses(series)
        keys = {name: key for use in uses for name, key in use.kept.items()}
        return [
            {name: fold.scores[key] for name, key in keys.items() if key in fold.scores}
            for fold in used_folds(self._store, series, uses)
        ]

    def _keep(self, identity: Identity, use: Use) -> None:
        key = (identity, use.metric.identity, use.metric.part)
        shorter, longer = sorted((self._uses.get(key, use), use), key=lambda one: len(one.values))
        if shorter.basis != longer.basis:  # pooled in one place only, or once all folds were in
            self._uses[key] = longer if longer.basis.pooled else shorter
        else:
            self._uses[key] = longer  # of times, the last measurement

    def metric(self, name: str) -> MetricSpec:
        if name in self._ambiguous:
            raise UsageError(
                f"These tests gave the label {name!r} to different metrics. Choose among them "
                "with `test` or `run`."
            )
        if name in self._metrics:
            return self._metrics[name]
        for metric in self._metrics.values():
            if metric.identity == name:
                return replace(metric, name=name)
        used = {metric.identity for metric in self._metrics.values()}
        if name in TIME_METRICS or _SIBLING.get(name) in used:
            return MetricSpec(key=name, name=name, greater_is_better=name == "accuracy")
        if self.refitter:
            return builtin_scorer(name).record
        known = ", ".join(dict.fromkeys([*self.metrics, *TIME_METRICS]))
        raise UsageError(
            f"The run did not use the metric {name!r}; it has {known}. "
            "Add it to the test's `metrics` and run the test again. With mlexp_store_targets, "
            "the database answers any built-in metric."
        )

    def column(self, series: Series, metric: str, part: Part) -> ScoreColumn:
        if (series, metric, part) not in self.columns:
            self.columns[series, metric, part] = self._load(series, self.metric(metric), part)
        return self.columns[series, metric, part]

    def _use(self, series: Series, identity: str | None, part: Part) -> Use | None:
        return self._uses.get((self._identities[series], identity or "", part))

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
        if self.refitter and part == "test":
            return self._rescorer.score(series, metric.name, part)
        raise UsageError(
            f"The run used no {part} scores of {metric.name} for {series.experiment.label}."
        )
