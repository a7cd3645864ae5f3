"""Experiments that a test's other cases will ask for, and that cost less if fitted now.

A companion is fitted only on the splits that the running case fits anyway, and only if it shares
leading steps or an ensemble with it. Its folds are stored, and the sibling then finds them. If
anything goes wrong in a job with companions, the job is abandoned and the case fits its own alone.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from pytest_mlexp.fingerprint import unseen_causes
from pytest_mlexp.fit.shortcuts import ensembles
from pytest_mlexp.fit.shortcuts.chains import chain_of, have_code_apart
from pytest_mlexp.reuse.guessing import guess_algorithms
from pytest_mlexp.reuse.request import FoldRequest
from pytest_mlexp.reuse.serving import KnownFolds
from pytest_mlexp.schedule.messages import Known
from pytest_mlexp.schedule.workers.children import may_fork
from pytest_mlexp.spec.estimators.algorithm import Algorithm
from pytest_mlexp.spec.experiments import Experiment
from pytest_mlexp.spec.plan import Planner


class _Relative(NamedTuple):
    """A sibling's algorithm that has work in common with one of the running case's."""

    name: str
    algorithm: Algorithm
    is_free: bool  # it is read from the running case's ensemble


def plan_companions(
    wanted: Mapping[Experiment, Sequence[int]], request: FoldRequest, planner: Planner
) -> Iterable[tuple[Experiment, Sequence[int]]]:
    """Return companions, with the positions of their splits. Their keys describe them as of now."""
    relatives: dict[Algorithm, list[_Relative]] = {}
    planned = {}
    for own, positions in wanted.items():
        if own.algorithm not in relatives:
            relatives[own.algorithm] = []
            # Looking at a sibling runs its code, which must leave no mark on this test.
            with suppress(Exception), warnings.catch_warnings(action="ignore"):
                relatives[own.algorithm] += _find_relatives(own, request)
        # Siblings will want what this case wants. But a claim that stays open says little about
        # theirs, and then only what is free is worth having.
        all_at_once = request.repeats is None and own.design.splits[positions[0]].repeat == 0
        is_likely = all_at_once or not request.claimed
        for name, algorithm, is_free in relatives[own.algorithm]:
            if is_likely or is_free:
                factors = own.record.factors
                companion = planner.experiment(
                    name, algorithm, factors, own.treatment, data=own.data
                )
                planned[companion.key] = companion, positions
    return planned.values()


def worth_fitting(
    planned: Mapping[KnownFolds, Sequence[int]], stored: Known
) -> dict[KnownFolds, list[int]]:
    """Leave out the folds that are stored. If those do not serve, their own test must compare."""
    never_reused = {fold.experiment for fold in stored.folds if unseen_causes(fold.inputs)}
    useless = never_reused | stored.crashers
    return {
        known: lacking
        for known, positions in planned.items()
        if known.experiment.key not in useless
        and (lacking := [at for at in positions if known.splits[at].key not in known.by_split])
    }


def _find_relatives(own: Experiment, request: FoldRequest) -> Iterator[_Relative]:
    case, estimator = request.case, own.algorithm.estimator
    if case is None or not (hasattr(estimator, "steps") or ensembles.size_of(estimator)):
        return
    as_chain = partial(chain_of, share_steps=True, share_sizes=not request.needs_whole_fits)
    ours = as_chain(own.algorithm)
    for name, algorithm in guess_algorithms(case, own.record.algorithm, estimator):
        theirs = as_chain(algorithm)
        if theirs.root != ours.root or not _is_watched_alike(own.algorithm, algorithm):
            continue
        # Another test's own code is run in a child, and only a fork starts quickly enough.
        if may_fork() or not have_code_apart([ours, theirs]):
            is_free = theirs.family == ours.family and (theirs.size or 0) <= (ours.size or 0)
            yield _Relative(name, algorithm, is_free)


def _is_watched_alike(ours: Algorithm, theirs: Algorithm) -> bool:
    """Say whether fitting both in one job leaves each with the inputs that it would have alone."""
    a, b = ours.examined, theirs.examined
    same = a.paths == b.paths and set(a.implied_inputs) == set(b.implied_inputs)
    return same and not theirs.fingerprint.obstacle
