"""What is asked of the folds of some experiments."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_mlexp.fingerprint import fingerprint
from pytest_mlexp.fit.predictions import best_response
from pytest_mlexp.records import Fold, Part
from pytest_mlexp.reuse.cases import Case
from pytest_mlexp.spec.experiments import Experiment
from pytest_mlexp.spec.metrics import Scorer


@dataclass(frozen=True, kw_only=True)
class FoldRequest:
    """What a claim, a table or an analysis needs of each fold."""

    scorers: tuple[Scorer, ...] = ()
    predictions: tuple[tuple[Part, tuple[str, ...]], ...] = ()  # of each, the first on offer
    keep_all: tuple[Part, ...] = ()  # parts for which a new fit keeps every kind of prediction
    repeats: float | None = None  # see Design.first
    timed: bool = False  # times must be those of this run
    claimed: bool = False  # a claim has used the folds that are at hand
    timeout: float | None = None
    case: Case | None = None  # of a parametrized test, whose siblings may want related folds

    @property
    def needs_whole_fits(self) -> bool:
        """An ensemble that is read from a larger one has no time, nor every fitted attribute."""
        return any(scorer.is_time or scorer.needs_model for scorer in self.scorers)

    def needs_check(self, experiment: Experiment) -> bool:
        """Say whether something that no key sees could decide an experiment's folds."""
        own_scorers = any(each.needs_model and each.modules for each in self.scorers)
        return own_scorers or not is_plain(experiment)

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
    # Side columns are in no key at all.
    is_unkeyed = scorer.reads_meta or bool(scorer.modules and scorer.methods)
    return is_unkeyed or scorer.record.key not in fold.scores


def is_plain(experiment: Experiment) -> bool:
    """Say whether an experiment's key holds all that can decide its folds."""
    return experiment.algorithm.fingerprint.is_plain and experiment.treatment.fingerprint.is_plain
