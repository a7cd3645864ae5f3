"""Resolving a request into folds: reuse the stored ones that serve, and have the rest fitted."""

from __future__ import annotations

import os
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from pytest_mlexp.errors import FoldError, UsageError
from pytest_mlexp.fingerprint import current_inputs, inputs_hold
from pytest_mlexp.fit import notices, predictions
from pytest_mlexp.fit.failures import encoding_hint
from pytest_mlexp.fit.job import FitFailed
from pytest_mlexp.fit.work import FittedFold, FoldGroup, FoldResult
from pytest_mlexp.records import Failure, Fold, Record, Split
from pytest_mlexp.reuse.companions import plan_companions, worth_fitting
from pytest_mlexp.reuse.jobs import make_jobs
from pytest_mlexp.reuse.reasons import reason_for_refit, what_changed
from pytest_mlexp.reuse.request import FoldRequest
from pytest_mlexp.reuse.rescoring import rescore, with_predictions
from pytest_mlexp.reuse.serving import KnownFolds
from pytest_mlexp.reuse.spot_check import Trust
from pytest_mlexp.schedule import messages
from pytest_mlexp.schedule.messages import Link, Placement
from pytest_mlexp.schedule.submit import Submission
from pytest_mlexp.schedule.transport import Transport
from pytest_mlexp.schedule.workers.pool import Pool
from pytest_mlexp.secrecy import mask
from pytest_mlexp.spec.experiments import Experiment, changed_since
from pytest_mlexp.spec.plan import Planner
from pytest_mlexp.spec.settings import Settings
from pytest_mlexp.words import command_line, last_line

# Folds are resolved this many at a time, and then only their scores stay in memory.
CHUNK_FOLDS = 20_000
# After this many rounds in which others' folds did not serve, a test fits its own.
_SHARED_ROUNDS = 3

# By experiment, what its folds read: see Fold.inputs.
ReadBy = Mapping[str, Set[str]]
# The positions of the splits to fit.
_ToFit = Mapping[KnownFolds, Sequence[int]]


@dataclass(frozen=True, eq=False)
class Resolver:
    """One process's way to folds. It lives as long as its Lab or any of the Lab's results."""

    settings: Settings
    link: Link
    planner: Planner
    pool: Pool
    transport: Transport | None
    # Each call plans its own experiments, and its results come back with them for more.
    trusts: WeakKeyDictionary[Experiment, Trust] = field(default_factory=WeakKeyDictionary)
    lock: threading.RLock = field(default_factory=threading.RLock)  # a link serves one request
    process: int = field(default_factory=os.getpid)
    _recorded: set[str] = field(default_factory=set)

    @contextmanager
    def linked(self) -> Iterator[Link]:
        """Hold the link for one request."""
        if os.getpid() != self.process:  # before the lock, which a fork copies as it was
            raise UsageError(
                "This Lab belongs to another process, so its results would be lost. Make a new Lab "
                "in this process, or use workers= or pytest's -n to fit in parallel."
            )
        with self.lock:
            yield self.link

    def resolve(
        self,
        experiments: Sequence[Experiment],
        request: FoldRequest,
        *,
        earlier: ReadBy | None = None,
        tolerant: bool = False,
    ) -> Iterator[tuple[Experiment, list[Fold] | str]]:
        """Yield each experiment with its folds, without their predictions, in the splits' order.

        `earlier` is given for experiments that were resolved before, so that user code has run
        since. A failure raises FoldError or, if `tolerant`, is yielded as text.
        """
        yield from ((each, each.error) for each in experiments if each.error)
        for chunk in _chunks([each for each in experiments if not each.error]):
            with self.linked():
                try:
                    found = _Resolution(self, chunk, request, earlier, tolerant).run()
                finally:
                    self.link.send(messages.Withdraw())
            for experiment in chunk:
                known = found[experiment.key]
                yield experiment, known.failure or known.folds()

    def is_new(self, key: str) -> bool:
        """Say whether an algorithm or a dataset is met for the first time, and needs a record."""
        new = key not in self._recorded
        self._recorded.add(key)
        return new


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


class _Resolution:
    """One request for some experiments, in rounds: first what is missing, then the spot checks.

    A round can make more work. A spot check may differ, and another test's fold may not serve.
    """

    def __init__(
        self,
        resolver: Resolver,
        experiments: list[Experiment],
        request: FoldRequest,
        earlier: ReadBy | None,
        tolerant: bool,
    ) -> None:
        self._resolver, self._link, self._settings = resolver, resolver.link, resolver.settings
        self._request, self._tolerant = request, tolerant
        self._may_have_changed = earlier is not None  # user code has run since the keys were made
        self._known: dict[str, KnownFolds] = {}
        self._companions: dict[str, KnownFolds] = {}
        self._hold = cache(inputs_hold)
        for each in experiments:  # an algorithm may be listed twice, under two names
            if each.key not in self._known:
                trust, read = resolver.trusts.get(each) or Trust(), (earlier or {}).get(each.key)
                self._known[each.key] = self._unknown(each, trust, read or set())
            resolver.trusts[each] = self._known[each.key].trust

    def _unknown(self, experiment: Experiment, trust: Trust, read: Set[str]) -> KnownFolds:
        return KnownFolds(experiment, self._request, self._settings, trust, read, self._hold)

    def run(self) -> Mapping[str, KnownFolds]:
        self._debug()
        self._look_up()
        ahead = self._find_companions()
        rounds: Counter[KnownFolds] = Counter()
        while True:
            if missing := self._each(KnownFolds.missing):
                rounds.update(missing.keys())
                for known in missing:
                    known.only_here |= rounds[known] > _SHARED_ROUNDS
                self._fit({**missing, **ahead}, check=False)
                ahead = {}  # if their job was abandoned, the next round does without them
            elif checks := self._each(self._spot_check):
                self._fit(checks, check=True)
            else:
                self._finish()
                return self._known

    def _look_up(self) -> messages.Known:
        everyone = self._known | self._companions
        records = [known.experiment.record for known in everyone.values()]
        stored: messages.Known = self._link.ask(messages.Subscribe(records))
        for key in stored.differing:
            self._discard_earlier_runs(everyone[key])
        for fold in stored.folds:
            everyone[fold.experiment].consider(fold)
        now = cache(current_inputs)
        for key, known in everyone.items():
            known.changes = what_changed(known, stored.predecessors.get(key), now)
        return stored

    def _find_companions(self) -> _ToFit:
        """Return what to fit for the test's other cases, along with what this one lacks."""
        if self._request.case is None or self._request.timeout:
            return {}
        shareable = {
            known.experiment: positions
            for known, positions in self._each(KnownFolds.missing).items()
            if self._placement([known], check=False) is Placement.ANYWHERE
        }
        companions = plan_companions(shareable, self._request, self._resolver.planner)
        planned = {
            self._unknown(companion, Trust(), set()): positions
            for companion, positions in companions
            if companion.key not in self._known
        }
        self._companions = {known.experiment.key: known for known in planned}
        return worth_fitting(planned, self._look_up()) if planned else {}

    def _each(self, find: Callable[[KnownFolds], Sequence[int]]) -> _ToFit:
        alive = (known for known in self._known.values() if not known.failure)
        return {known: positions for known in alive if (positions := find(known))}

    def _spot_check(self, known: KnownFolds) -> list[int]:
        if self._request.needs_check(known.experiment) and known.is_as_before():
            return known.trust.choose_check(known.folds(), self._settings.run)
        return []

    def _fit(self, wanted: _ToFit, *, check: bool) -> None:
        resolver, request = self._resolver, self._request
        if self._may_have_changed:
            self._require_unchanged([known for known in self._known.values() if known in wanted])
        previous = {known: self._previous(known, wanted[known]) for known in wanted}
        self._record(previous)
        experiments = sorted((known.experiment for known in wanted), key=lambda e: -e.design.rows)
        new_data = [e.data for e in experiments if e.data and resolver.is_new(e.data.key)]
        has_workers = self._settings.has_workers
        submission = Submission(self._link, resolver.transport, has_workers, new_data)
        kept = {
            known.experiment.key: {kind for fold in folds.values() for kind in fold.kept}
            for known, folds in previous.items()
        }
        everyone = self._known | self._companions
        for job in make_jobs(experiments, request, self._settings, kept, self._companions):
            members = [everyone[key] for key in job.experiments]
            job.calls = tuple(known.trust.call for known in members)
            for index, known in enumerate(members):
                job.previous.update(((index, at), fold) for at, fold in previous[known].items())
            job.checks = set(job.previous) if check else set()
            placement = self._placement(members, check)
            submission.submit(
                job, members[0].experiment, map(wanted.__getitem__, members), placement
            )
        resolver.pool.run(submission.jobs, submission.take, self._hear)

    def _placement(self, members: list[KnownFolds], check: bool) -> Placement:
        # Without a fingerprint, nothing shows that code is the same in another process.
        if any(scorer.fingerprint_key is None for scorer in self._request.scorers):
            return Placement.HERE
        if any(each.experiment.obstacle or each.only_here or each.trust.wary for each in members):
            return Placement.HERE
        # A check is for what no fingerprint sees, and that may exist in this process alone.
        return Placement.OWN_WORKERS if check else Placement.ANYWHERE

    def _require_unchanged(self, wanted: list[KnownFolds]) -> None:
        """Refuse to fit, under the keys of an earlier call, what has been changed since."""
        self._resolver.planner.check_unchanged([known.experiment for known in wanted])
        same_scorers = self._request.is_unchanged()
        for known in wanted:
            if not (same_scorers and known.is_as_before()):
                raise changed_since(known.experiment)
        self._may_have_changed = False

    def _previous(self, known: KnownFolds, positions: Sequence[int]) -> dict[int, Fold]:
        """Return the stored folds that are about to be fitted again, to compare with."""
        splits = known.splits
        old = {at: fold for at in positions if (fold := known.by_split.get(splits[at].key))}
        return dict(zip(old, with_predictions(self._link, list(old.values())), strict=True))

    def _record(self, previous: Mapping[KnownFolds, Mapping[int, Fold]]) -> None:
        records: list[Record] = [scorer.record for scorer in self._request.scorers]
        reasons = []
        for known, folds in previous.items():
            experiment = known.experiment
            if self._resolver.is_new(experiment.record.algorithm_key):
                records.append(experiment.algorithm_record())
            records.append(experiment.record)
            if reason := reason_for_refit(known, folds.values()):
                reasons.append((experiment.key, reason))
        self._link.hold(messages.Save(records, reasons=reasons))

    def _hear(self, outcomes: list[FoldResult], error: BaseException | None) -> None:
        for outcome in outcomes:
            if not isinstance(outcome, Failure):
                if outcome.fold.experiment in self._known:  # a companion's is only stored
                    self._accept(self._known[outcome.fold.experiment], outcome)
                continue
            known = self._known[outcome.experiment]
            if not self._tolerant:
                raise _fold_error(known.experiment, outcome.split, error or outcome.message)
            known.failure = known.failure or last_line(outcome.message)
            self._link.send(messages.Drop(outcome.experiment))

    def _accept(self, known: KnownFolds, outcome: FittedFold) -> None:
        fold, trust = outcome.fold, known.trust
        # Predictions come only with what this process fitted, and that read the right inputs.
        is_local, is_ours = fold.predictions is not None, outcome.call == trust.call
        if not is_local and not known.holds(fold.inputs):
            known.only_here = True
            if is_ours:  # whatever else the helpers fit would be of no use either
                self._link.send(messages.Drop(fold.experiment))
            return
        if outcome.differs:
            self._discard_earlier_runs(known)
        old = known.by_split.get(fold.split.key)
        agrees = not (outcome.differs or outcome.disputed)
        if outcome.check and agrees:
            if is_ours and old:
                trust.vouch(old, known.by_split.values(), self._settings.run)
            return
        trust.wary |= outcome.disputed
        if is_ours and (trust.wary or self._request.needs_check(known.experiment)):
            # An xdist worker that helps lacks whatever the test has set in an unfamiliar library.
            familiar = known.experiment.algorithm.fingerprint.is_familiar
            if is_local or familiar or self._settings.has_workers:
                trust.add(fold)
        scores = {**(old.scores if old and agrees else {}), **fold.scores}
        known.keep(fold._replace(predictions=None, scores=scores))

    def _discard_earlier_runs(self, known: KnownFolds) -> None:
        """Act on a refit that differs from the fold that an earlier run stored."""
        if self._settings.fresh:
            raise FoldError(
                f"{known.experiment.record.label} does not reproduce: a fresh fit differs from the "
                f"stored one by more than {predictions.RTOL:g} of its values. It has randomness "
                "that no seed reaches, or reads something that its fingerprint does not cover."
            )
        run = self._settings.run
        known.by_split = {key: fold for key, fold in known.by_split.items() if fold.run == run}
        known.changes = ""

    def _finish(self) -> None:
        """Compute the scores that folds lack, report the reuse, and repeat the fits' warnings."""
        records: list[Record] = []
        reused = defaultdict(list)
        warned = []
        scorers, later = self._request.scorers, self._may_have_changed
        for known in self._known.values():
            folds = [] if known.failure else known.folds()
            records += rescore(self._link, known.experiment, folds, scorers, later)
            for fold in folds:
                warned.append(fold.warnings)
                if fold.run != self._settings.run:
                    reused[fold.experiment, fold.inputs].append(fold.split.key)
        if records or reused:
            self._link.hold(messages.Save(records, [(*key, each) for key, each in reused.items()]))
        notices.raise_again(warned)

    def _debug(self) -> None:
        """Fit the fold that was named for debugging, stopping just before its fit."""
        if not self._settings.debug_fold or self._may_have_changed:
            return
        for experiment in (known.experiment for known in self._known.values()):
            for position, split in enumerate(experiment.design.splits):
                if fold_name(experiment, split) == self._settings.debug_fold:
                    self._link.ask(messages.Call("fold_found", ()))
                    [job] = make_jobs([experiment], self._request, self._settings, {})
                    job.pause = True
                    try:
                        job.fit([FoldGroup(position, (0,))], lambda outcomes: None)
                    except FitFailed as failed:
                        cause = failed.__cause__
                        raise _fold_error(experiment, split, cause or "") from cause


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
    option = f"--mlexp-fold={command_line([fold_name(experiment, split)])}"
    error.add_note(f"To step into this fold, add {option}")
    error.__cause__ = cause.__cause__ or cause.__context__
    # The learner's frames go on, so that pytest shows them and --pdb opens in them.
    return error.with_traceback(cause.__traceback__)
