"""What a reading needs of each fold, and the jobs that would supply it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_mlexp.fingerprint import fingerprint
from pytest_mlexp.fingerprint.libraries import PLAIN
from pytest_mlexp.fit import predictions
from pytest_mlexp.fit.fitting import FoldJob
from pytest_mlexp.fit.job import Job
from pytest_mlexp.fit.predictions import best_response
from pytest_mlexp.fit.shortcuts.chains import Chain, chain_of
from pytest_mlexp.fit.trials import TrialJob
from pytest_mlexp.hashing import digest, unique_key
from pytest_mlexp.records import Fold, Part, Split
from pytest_mlexp.spec.estimators.algorithm import Algorithm
from pytest_mlexp.spec.experiments import Experiment
from pytest_mlexp.spec.metrics import Scorer
from pytest_mlexp.spec.settings import Settings

_MANY_GROUPS = 50
_SMALL_ROWS = 5000


@dataclass(frozen=True, kw_only=True)
class Need:
    scorers: tuple[Scorer, ...] = ()
    predictions: tuple[tuple[Part, tuple[str, ...]], ...] = ()  # of each, the first on offer
    keep_all: tuple[Part, ...] = ()  # parts for which a new fit keeps every kind of prediction
    repeats: int | None = None
    timed: bool = False  # times must be those of this run
    timeout: float | None = None
    has_siblings: bool = False  # other tests are likely to ask for related algorithms

    def splits(self, experiment: Experiment) -> Sequence[Split]:
        return experiment.design.first(self.repeats)

    def is_unchanged(self) -> bool:
        """Say whether the scorers' keys still describe them."""
        return all(
            fingerprint(scorer.given).key == scorer.fingerprint_key
            for scorer in self.scorers
            if scorer.modules
        )

    def met_by(self, fold: Fold, run: str) -> bool:
        """Say whether a fold has the scores, or the predictions to compute them from."""
        for scorer in self.scorers:
            if scorer.is_time:
                if getattr(fold, scorer.builtin or "") is None or (self.timed and fold.run != run):
                    return False
            elif must_score(scorer, fold) and not best_response(
                fold.kept, scorer.record.part, scorer.methods
            ):
                return False
        return all(best_response(fold.kept, *wanted) for wanted in self.predictions)


def must_score(scorer: Scorer, fold: Fold) -> bool:
    # Scoring again is cheap, and no fingerprint can then be fooled by a project's own metric.
    return scorer.record.key not in fold.scores or bool(scorer.modules and scorer.methods)


def is_plain(experiment: Experiment) -> bool:
    """Say whether an experiment's key holds all that can decide its folds."""
    return experiment.algorithm.fingerprint.is_plain and experiment.treatment.fingerprint.is_plain


def make_jobs(
    experiments: Sequence[Experiment], need: Need, settings: Settings, kept: Mapping[str, set[str]]
) -> Iterator[Job]:
    """Group experiments that share work. `kept` has the predictions that a refit must not lose."""
    groups: defaultdict[Any, list[Experiment]] = defaultdict(list)
    for experiment in experiments:
        groups[experiment.data, experiment.treatment].append(experiment)
    chains: dict[tuple[Algorithm, bool, bool], Chain] = {}
    code_names: defaultdict[object, str] = defaultdict(unique_key)
    # A smaller ensemble has neither a fit time of its own nor every fitted attribute.
    whole = any(scorer.is_time or scorer.needs_model for scorer in need.scorers)
    for (data, treatment), group in groups.items():
        if data is None:
            for trial in group:
                common = _common([trial], need, settings)
                yield TrialJob(**common, code_name=unique_key(), function=trial.algorithm.estimator)
            continue
        share = len(group) > 1 and not need.timeout
        setting = _setting(group[0], need, settings) if len(group) == 1 else None
        sharing = share or bool(setting), share and not whole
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
            yield FoldJob(
                **_common(members, need, settings),
                problem=data.problem(),
                indices=data.splits,
                treatment=treatment,
                code_name=code_names[own, treatment],
                chains=own,
                scorers=need.scorers,
                required=_required(need),
                optional=_optional(need, kinds, data.task == "classification"),
                setting=setting,
            )


def _setting(experiment: Experiment, need: Need, settings: Settings) -> str | None:
    """Return what a leading step's output depends on besides the steps and the split.

    It is None where later calls will not, or must not, start from that output.
    """
    data, treatment = experiment.data, experiment.treatment.fingerprint
    # What project code reads is recorded as it runs, and a kept stage has no fitted steps.
    tied = treatment.modules or treatment.obstacle or any(s.needs_model for s in need.scorers)
    tied = tied or not experiment.algorithm.fingerprint.libraries <= PLAIN
    if (
        tied
        or data is None
        or not need.has_siblings
        or not hasattr(experiment.algorithm.estimator, "steps")
    ):
        return None
    environment = sorted(experiment.environment.items())
    content = data.table_key, data.files, data.task
    return digest(settings.run, content, treatment.key, data.seed, environment)


def _common(members: Sequence[Experiment], need: Need, settings: Settings) -> dict[str, Any]:
    scoring = frozenset().union(*(scorer.modules for scorer in need.scorers))
    alone = len(members) == 1 and not scoring and not members[0].treatment.fingerprint.modules
    return {
        "examined": members[0].algorithm.examined if alone else None,
        "experiments": tuple(member.key for member in members),
        "splits": members[0].design.splits,
        "seed": members[0].record.seed,
        "run": settings.run,
        "threads": settings.threads,
        "timeout": need.timeout,
        "uses_torch": any("package:torch" in m.record.ingredients for m in members),
        "modules": tuple(member.modules | scoring for member in members),
        "watched": tuple(bool(scoring) or not is_plain(member) for member in members),
        "calls": (settings.run,) * len(members),
    }


def _required(need: Need) -> tuple[tuple[Part, tuple[str, ...]], ...]:
    scored = [(each.record.part, each.methods or ("predict",)) for each in need.scorers]
    return tuple(dict.fromkeys([*scored, *need.predictions]))


def _optional(need: Need, kept: set[str], classes: bool) -> tuple[tuple[Part, str], ...]:
    parts: tuple[Part, ...] = ("test", "train")
    return tuple(
        (part, method)
        for part in parts
        for method in (*predictions.RESPONSE_METHODS, predictions.HARD_VOTES)
        if (classes and part in need.keep_all) or predictions.response_name(part, method) in kept
    )
