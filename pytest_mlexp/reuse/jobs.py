"""Making the jobs that would supply the folds of a request."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any

from pytest_mlexp.fit import predictions
from pytest_mlexp.fit.fitting import FoldJob
from pytest_mlexp.fit.job import Job
from pytest_mlexp.fit.shortcuts.chains import Chain, chain_of, have_code_apart
from pytest_mlexp.fit.trials import TrialJob
from pytest_mlexp.hashing import unique_key
from pytest_mlexp.records import Part
from pytest_mlexp.reuse.request import FoldRequest, is_plain
from pytest_mlexp.spec.estimators.algorithm import Algorithm
from pytest_mlexp.spec.experiments import Experiment, SplitDataset
from pytest_mlexp.spec.settings import Settings

_MANY_GROUPS = 50
_SMALL_ROWS = 5000
# Class scores that no metric asked for are kept for few classes, or up to this many a fold.
_FEW_CLASSES, _FEW_SCORES = 10, 100_000


def make_jobs(
    experiments: Sequence[Experiment],
    request: FoldRequest,
    settings: Settings,
    kept: Mapping[str, set[str]],
    companions: Container[str] = (),
) -> Iterator[Job]:
    """Group experiments that share work.

    `kept` has the predictions that a refit must not lose. `companions` has the keys of those that
    are fitted ahead for other tests.
    """
    groups: defaultdict[Any, list[Experiment]] = defaultdict(list)
    for experiment in experiments:
        groups[experiment.data, experiment.treatment].append(experiment)
    chains: dict[tuple[Algorithm, bool, bool], Chain] = {}
    code_names: defaultdict[object, str] = defaultdict(unique_key)
    for (data, treatment), group in groups.items():
        if data is None:
            for trial in group:
                common = _common([trial], request, settings)
                yield TrialJob(**common, code_name=unique_key(), function=trial.algorithm.estimator)
            continue
        share = len(group) > 1 and not request.timeout
        sharing = share, share and not request.needs_whole_fits
        # With many small datasets, a job for each algorithm would cost more than its fits.
        crowded = len(groups) > _MANY_GROUPS and data.splits.design.rows <= _SMALL_ROWS
        by_root: defaultdict[object, list[Experiment]] = defaultdict(list)
        for experiment in group:
            key = experiment.algorithm, *sharing
            if key not in chains:
                chains[key] = chain_of(key[0], share_steps=sharing[0], share_sizes=sharing[1])
            bundled = crowded and share and is_plain(experiment) and not experiment.obstacle
            by_root[chains[key].pairwise if bundled else chains[key].root].append(experiment)
        for members in by_root.values():
            kinds = {kind for member in members for kind in kept.get(member.key, ())}
            own = tuple(chains[member.algorithm, *sharing] for member in members)
            accompanied = any(member.key in companions for member in members)
            yield FoldJob(
                **_common(members, request, settings),
                problem=data.problem(),
                indices=data.splits,
                treatment=treatment,
                code_name=code_names[own, treatment],
                chains=own,
                scorers=request.scorers,
                required=_required(request),
                optional=_optional(request, kinds, _has_small_scores(data)),
                has_companions=accompanied,
                has_strangers=accompanied and have_code_apart(own),
            )


def _has_small_scores(data: SplitDataset) -> bool:
    """Say whether a classifier's scores are small enough to keep in case they are asked for."""
    if data.task != "classification":
        return False
    problem = data.problem()
    columns = problem.y.shape[1] if problem.classes is None else len(problem.classes)
    return columns <= _FEW_CLASSES or columns * data.splits.design.splits[0].n_test <= _FEW_SCORES


def _common(
    members: Sequence[Experiment], request: FoldRequest, settings: Settings
) -> dict[str, Any]:
    scoring = frozenset().union(*(scorer.modules for scorer in request.scorers))
    alone = len(members) == 1 and not scoring and not members[0].treatment.fingerprint.modules
    return {
        "examined": members[0].algorithm.examined if alone else None,
        "experiments": tuple(member.key for member in members),
        "splits": members[0].design.splits,
        "seed": members[0].record.seed,
        "run": settings.run,
        "threads": settings.threads,
        "timeout": request.timeout,
        "uses_torch": any("package:torch" in m.record.ingredients for m in members),
        "modules": tuple(member.modules | scoring for member in members),
        "watched": tuple(bool(scoring) or not is_plain(member) for member in members),
        "calls": (settings.run,) * len(members),
    }


def _required(request: FoldRequest) -> tuple[tuple[Part, tuple[str, ...]], ...]:
    scored = [(each.record.part, each.methods or ("predict",)) for each in request.scorers]
    return tuple(dict.fromkeys([*scored, *request.predictions]))


def _optional(request: FoldRequest, kept: set[str], small: bool) -> tuple[tuple[Part, str], ...]:
    parts: tuple[Part, ...] = ("test", "train")
    return tuple(
        (part, method)
        for part in parts
        for method in (*predictions.RESPONSE_METHODS, predictions.HARD_VOTES)
        if (small and part in request.keep_all) or predictions.response_name(part, method) in kept
    )
