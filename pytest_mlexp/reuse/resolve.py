"""Getting the folds that a reading needs: reuse what is sound, and have the rest fitted."""

from __future__ import annotations

import json
import math
import shlex
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from pytest_mlexp.errors import FoldError
from pytest_mlexp.fingerprint import (
    changed_names,
    current_inputs,
    describe_changes,
    inputs_hold,
    unseen_causes,
)
from pytest_mlexp.fit import notices, predictions
from pytest_mlexp.fit.failures import encoding_hint
from pytest_mlexp.fit.job import FitFailed
from pytest_mlexp.hashing import derive_seed, unique_key
from pytest_mlexp.records import Failure, Fold, Record, Split
from pytest_mlexp.reuse.needs import Need, is_plain, make_jobs
from pytest_mlexp.reuse.rescoring import rescore, with_predictions
from pytest_mlexp.schedule import messages
from pytest_mlexp.schedule.messages import Fitted, Link, Outcome, Task
from pytest_mlexp.schedule.submit import Poster, Wanted
from pytest_mlexp.schedule.workers.executors import Executor
from pytest_mlexp.secrecy import mask
from pytest_mlexp.spec.experiments import Experiment, changed_since
from pytest_mlexp.spec.plan import Planner
from pytest_mlexp.spec.settings import Settings
from pytest_mlexp.words import last_line

# Folds are gathered this many at a time, and then only their scores stay in memory.
CHUNK_FOLDS = 20_000
_SHARED_ROUNDS = 3
_FEW_FOLDS = 20
_QUICK_SECONDS = 0.05

# The splits to fit, by position, each with whether it is a spot check.
Gap = Mapping[int, bool]
# By experiment, what its folds read: see Fold.inputs.
ReadBy = Mapping[str, Set[str]]


@dataclass
class Pace:
    quick: bool = False  # whether this process's last fitting was over in a moment


@dataclass
class Trust:
    """The folds of one experiment that one call has fitted itself, or has spot-checked."""

    call: str = field(default_factory=unique_key)
    sources: dict[str, tuple[str, str]] = field(default_factory=dict)  # split: run and inputs
    wary: bool = False  # another call's fold differed, so no other will do

    def add(self, fold: Fold) -> None:
        self.sources[fold.split.key] = fold.run, fold.inputs

    def __contains__(self, fold: Fold) -> bool:
        return self.sources.get(fold.split.key) == (fold.run, fold.inputs)


@dataclass(frozen=True, eq=False)
class Engine:
    """What one process needs to run experiments."""

    settings: Settings
    link: Link
    planner: Planner
    executor: Executor
    poster: Poster
    pace: Pace = field(default_factory=Pace)
    # Each call plans its own experiments, and its results come back with them for more.
    trusts: WeakKeyDictionary[Experiment, Trust] = field(default_factory=WeakKeyDictionary)
    lock: threading.RLock = field(default_factory=threading.RLock)  # a link serves one reading

    def gather(
        self,
        experiments: Sequence[Experiment],
        need: Need,
        *,
        earlier: ReadBy | None = None,
        tolerant: bool = False,
    ) -> Iterator[tuple[Experiment, list[Fold] | str]]:
        """Yield each experiment with its folds, without their predictions, in the splits' order.

        `earlier` is given for experiments that were gathered before, so that user code has run
        since. A failure raises FoldError or, if `tolerant`, is yielded as text.
        """
        yield from ((each, each.error) for each in experiments if each.error)
        for chunk in _chunks([each for each in experiments if not each.error]):
            gathering = Gathering(self, chunk, need, earlier, tolerant)
            with self.lock:
                try:
                    gathering.run()
                finally:
                    self.link.send(messages.Withdraw())
            for experiment in chunk:
                yield experiment, gathering.result(experiment)


def _chunks(experiments: Sequence[Experiment]) -> Iterator[list[Experiment]]:
    """Cut between datasets and conditions, where experiments have no work in common."""
    groups = defaultdict(list)
    for experiment in experiments:
        groups[experiment.data or experiment, experiment.treatment].append(experiment)
    chunk: list[Experiment] = []
    designs: dict[str, str] = {}
    folds = 0
    for group in groups.values():
        other_splits = any(designs.get(e.key, e.design.key) != e.design.key for e in group)
        if folds >= CHUNK_FOLDS or other_splits:
            yield chunk
            chunk, designs, folds = [], {}, 0
        chunk += group
        designs.update((experiment.key, experiment.design.key) for experiment in group)
        folds += len(group) * len(group[0].design.splits)
    if chunk:
        yield chunk


class Gathering:
    def __init__(
        self,
        engine: Engine,
        experiments: list[Experiment],
        need: Need,
        earlier: ReadBy | None,
        tolerant: bool,
    ) -> None:
        self._engine, self._link, self._settings = engine, engine.link, engine.settings
        self._experiments = {experiment.key: experiment for experiment in reversed(experiments)}
        self._need, self._tolerant = need, tolerant
        self._later, self._earlier = earlier is not None, earlier or {}
        self._folds: dict[str, dict[str, Fold]] = {key: {} for key in self._experiments}
        self._reasons: dict[str, str] = {}
        self._failures: dict[str, str] = {}
        self._trusts: dict[str, Trust] = {}
        for each in experiments:
            trust = self._trusts.setdefault(each.key, engine.trusts.get(each) or Trust())
            engine.trusts[each] = trust
        self._exclusive: set[str] = set()
        self._inputs_hold = cache(inputs_hold)
        self._current_inputs = cache(current_inputs)

    def run(self) -> None:
        self._debug()
        known = self._link.ask(messages.Watch([each.record for each in self._experiments.values()]))
        for key in known.differing:
            self._differs(key)
        outdated = defaultdict(set)
        for fold in known.folds:
            if self._belongs(fold):
                self._keep(fold._replace(scores=dict(fold.scores)))  # the store may share its own
            elif not unseen_causes(fold.inputs):
                outdated[fold.experiment].add(fold.inputs)
        for key, texts in outdated.items():
            pairs = [
                (json.loads(text or "{}"), self._current_inputs(text)) for text in sorted(texts)
            ]
            self._explain(key, *min(pairs, key=lambda pair: len(changed_names(*pair))))
        for key, earlier in known.predecessors.items():
            now = self._experiments[key].record
            old, new = ({**each.ingredients, "seed": str(each.seed)} for each in (earlier, now))
            self._explain(key, old, new)
        attempts: Counter[str] = Counter()
        while wanted := self._each(self._gaps) or self._each(self._check):
            attempts.update(key for key, gap in wanted.items() if not all(gap.values()))
            self._exclusive.update(key for key in wanted if attempts[key] > _SHARED_ROUNDS)
            self._fit(wanted)
        self._finish()

    def result(self, experiment: Experiment) -> list[Fold] | str:
        folds = self._folds[experiment.key]
        return self._failures.get(experiment.key) or [
            folds[split.key] for split in self._need.splits(experiment)
        ]

    def _belongs(self, fold: Fold) -> bool:
        """Say whether a fold read what this experiment reads, or did when it was evaluated."""
        if fold.inputs in self._earlier.get(fold.experiment, ()):
            return True
        return self._holds(fold.experiment, fold.inputs) and self._is_as_before(fold.experiment)

    def _holds(self, key: str, inputs: str) -> bool:
        call = self._trusts[key].call if unseen_causes(inputs) else ""
        # Whoever fits on a cluster means the programs and servers that the cluster has.
        return self._inputs_hold(inputs, call, anywhere=bool(self._settings.dask))

    def _is_as_before(self, key: str) -> bool:
        return all(self._holds(key, inputs) for inputs in self._earlier.get(key, ()))

    def _keep(self, fold: Fold) -> None:
        folds, trust = self._folds[fold.experiment], self._trusts[fold.experiment]
        old = folds.get(fold.split.key)
        if old is None or (self._serves(fold), fold in trust) >= (self._serves(old), old in trust):
            folds[fold.split.key] = fold

    def _serves(self, fold: Fold) -> bool:
        run, trust = self._settings.run, self._trusts[fold.experiment]
        if trust.wary and fold not in trust:
            return False
        return (fold.run == run or not self._settings.fresh) and self._need.met_by(fold, run)

    def _explain(self, key: str, old: dict[str, str], new: dict[str, str]) -> None:
        if changes := describe_changes(old, new):
            self._reasons[key] = f"{', '.join(changes)} changed"

    def _each(self, find: Callable[[str], Gap]) -> dict[str, Gap]:
        return {
            key: gap
            for key in self._experiments
            if key not in self._failures and (gap := find(key))
        }

    def _gaps(self, key: str) -> Gap:
        folds = self._folds[key]
        return {
            position: False
            for position, split in enumerate(self._need.splits(self._experiments[key]))
            if split.key not in folds or not self._serves(folds[split.key])
        }

    def _needs_check(self, key: str) -> bool:
        """Say whether something that no key sees could decide an experiment's folds."""
        own_scorers = any(each.needs_model and each.modules for each in self._need.scorers)
        return own_scorers or not is_plain(self._experiments[key])

    def _check(self, key: str) -> Gap:
        """Choose one of the folds that this call did not fit, to refit as a spot check."""
        if not self._needs_check(key) or not self._is_as_before(key):
            return {}
        folds, trust = self._folds[key], self._trusts[key]
        splits = self._need.splits(self._experiments[key])
        reused = [at for at, split in enumerate(splits) if folds[split.key] not in trust]
        # Another fold in each run, so that a change which spares one is still found.
        return {reused[derive_seed(0, self._settings.run) % len(reused)]: True} if reused else {}

    def _fit(self, gaps: Mapping[str, Gap]) -> None:
        experiments = [self._experiments[key] for key in gaps]
        if self._later:
            self._engine.planner.check_unchanged(experiments)
            same_scorers = self._need.is_unchanged()
            for experiment in experiments:
                if not (same_scorers and self._is_as_before(experiment.key)):
                    raise changed_since(experiment)
            self._later = False
        wanted = {}
        for key, gap in gaps.items():
            previous = self._previous(key, gap)
            reason = self._reason(key, previous)
            trust = self._trusts[key]
            exclusive = key in self._exclusive or trust.wary
            wanted[key] = Wanted(
                self._experiments[key], trust.call, gap, previous, exclusive, reason
            )
        engine, started = self._engine, time.perf_counter()
        # In a run of quick tests, packing their jobs for helpers would take longer than the fits.
        hasty = engine.pace.quick and sum(map(len, gaps.values())) <= _FEW_FOLDS
        jobs, portable = engine.poster.post(wanted, self._need, share=not hasty)
        engine.executor.run(
            jobs, portable, self._hear, started + _QUICK_SECONDS if hasty else math.inf
        )
        engine.pace.quick = time.perf_counter() - started < _QUICK_SECONDS
        if hasty and not engine.pace.quick:  # the next round shares what is left
            for key in gaps:
                self._link.send(messages.Drop(key))

    def _previous(self, key: str, gap: Gap) -> dict[int, Fold]:
        """Return the stored folds that are about to be fitted again, to compare with."""
        splits, folds = self._experiments[key].design.splits, self._folds[key]
        old = {at: folds[splits[at].key] for at in gap if splits[at].key in folds}
        return dict(zip(old, with_predictions(self._link, list(old.values())), strict=True))

    def _reason(self, key: str, previous: dict[int, Fold]) -> str | None:
        experiment = self._experiments[key]
        if experiment.obstacle:
            return f"{experiment.record.algorithm} cannot be fingerprinted ({experiment.obstacle})"
        if self._trusts[key].wary:
            return "another call's results did not reproduce"
        if key in self._reasons or all(map(self._serves, previous.values())):
            return self._reasons.get(key)
        if self._settings.fresh:
            return "a fresh fit was asked for"
        if any(scorer.is_time for scorer in self._need.scorers):
            return "times had to be measured"
        return "a metric needed more than was kept"

    def _hear(self, outcomes: list[Outcome], error: BaseException | None) -> None:
        for outcome in outcomes:
            if isinstance(outcome, Failure):
                self._fail(outcome, error)
            else:
                self._accept(outcome)

    def _accept(self, outcome: Fitted) -> None:
        fold, key = outcome.fold, outcome.fold.experiment
        trust = self._trusts[key]
        # Predictions come only with what this process fitted, and that is so by definition.
        is_local, is_ours = fold.predictions is not None, outcome.call == trust.call
        if not is_local and not self._holds(key, fold.inputs):
            self._exclusive.add(key)
            if is_ours:  # whatever else the helpers fit would be of no use either
                self._link.send(messages.Drop(key))
            return
        if outcome.differs:
            self._differs(key)
        old = self._folds[key].get(fold.split.key)
        agrees = not (outcome.differs or outcome.disputed)
        if outcome.check and agrees:
            if is_ours and old:
                self._vouch(old)
            return
        trust.wary |= outcome.disputed
        if is_ours and (trust.wary or self._needs_check(key)):
            # An xdist worker that helps lacks whatever the test has set in an unfamiliar library.
            familiar = self._experiments[key].algorithm.fingerprint.is_familiar
            if is_local or familiar or self._settings.has_crew:
                trust.add(fold)
        scores = {**(old.scores if old and agrees else {}), **fold.scores}
        self._keep(fold._replace(predictions=None, scores=scores))

    def _vouch(self, checked: Fold) -> None:
        """Trust the folds that a spot check speaks for: those of this run, or of earlier ones."""
        run = self._settings.run
        for fold in self._folds[checked.experiment].values():
            if (fold.run == run) == (checked.run == run):
                self._trusts[checked.experiment].add(fold)

    def _differs(self, key: str) -> None:
        if self._settings.fresh:
            label = self._experiments[key].record.label
            raise FoldError(
                f"{label} does not reproduce: a fresh fit differs from the "
                f"stored one by more than {predictions.RTOL:g} of its values. It has randomness "
                "that no seed reaches, or reads something that its fingerprint does not cover."
            )
        run = self._settings.run
        self._folds[key] = {at: fold for at, fold in self._folds[key].items() if fold.run == run}
        self._reasons.pop(key, None)

    def _fail(self, failure: Failure, error: BaseException | None) -> None:
        if self._tolerant:
            self._failures.setdefault(failure.experiment, last_line(failure.message))
            self._link.send(messages.Drop(failure.experiment))
        else:
            raise _fold_error(
                self._experiments[failure.experiment], failure.split, error or failure.message
            )

    def _finish(self) -> None:
        records: list[Record] = []
        reused = []
        texts = []
        for key, experiment in self._experiments.items():
            folds = self.result(experiment)
            if isinstance(folds, str):
                continue
            records += rescore(self._link, experiment, folds, self._need.scorers, self._later)
            texts += [fold.warnings for fold in folds]
            by_inputs = defaultdict(list)
            for fold in folds:
                if fold.run != self._settings.run:
                    by_inputs[fold.inputs].append(fold.split.key)
            reused += [(key, inputs, splits) for inputs, splits in by_inputs.items()]
        if records or reused:
            self._link.hold(messages.Store(records, reused))
        notices.raise_again(texts)

    def _debug(self) -> None:
        """Fit the fold that was named for debugging, stopping just before its fit."""
        if not self._settings.debug_fold or self._later:
            return
        for experiment in self._experiments.values():
            for position, split in enumerate(experiment.design.splits):
                if fold_name(experiment, split) == self._settings.debug_fold:
                    self._link.ask(messages.Call("fold_found", ()))
                    [job] = make_jobs([experiment], self._need, self._settings, {})
                    job.pause = True
                    try:
                        job.fit([Task(position, (0,))], lambda outcomes: None)
                    except FitFailed as failed:
                        raise _fold_error(
                            experiment, split, failed.__cause__ or ""
                        ) from failed.__cause__


def fold_name(experiment: Experiment, split: Split) -> str:
    return f"{experiment.record.algorithm}/{experiment.record.dataset}/{split.repeat}/{split.fold}"


def _fold_error(experiment: Experiment, split: Split, cause: BaseException | str) -> FoldError:
    where = f"{experiment.record.label} failed in repeat {split.repeat}, fold {split.fold}"
    if isinstance(cause, str):
        return FoldError(f"{where}. {cause}")
    error = FoldError(f"{where}: {type(cause).__name__}: {mask(str(cause))}")
    X: Any = experiment.data.problem().table.X if experiment.data else None
    if hint := encoding_hint(cause, X):
        error.add_note(hint)
    error.add_note(
        f"To step into this fold, add --mlexp-fold={shlex.quote(fold_name(experiment, split))}"
    )
    error.__cause__ = cause.__cause__ or cause.__context__
    # The learner's frames go on, so that pytest shows them and --pdb opens in them.
    return error.with_traceback(cause.__traceback__)
