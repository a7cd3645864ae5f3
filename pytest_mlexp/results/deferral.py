"""Whether a call's remaining folds can wait, and what they need to come out as they would now."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from pytest_mlexp.fingerprint.restoring.snapshot import RESTORED_INPUTS, Snapshot
from pytest_mlexp.fit.job import FitFailed
from pytest_mlexp.fit.work import FittedFold, FoldGroup, FoldResult
from pytest_mlexp.records import Fold
from pytest_mlexp.reuse.jobs import make_jobs
from pytest_mlexp.reuse.request import FoldRequest
from pytest_mlexp.reuse.rescoring import with_predictions
from pytest_mlexp.reuse.resolve import Resolver
from pytest_mlexp.spec.experiments import Experiment, changed_since
from pytest_mlexp.spec.metrics import Scorer
from pytest_mlexp.spec.settings import Stopping


class Deferral:
    """Made just before a call's first folds. It keeps the data, the code and the settings."""

    def __init__(self, experiments: Sequence[Experiment], scorers: Sequence[Scorer]) -> None:
        algorithms = dict.fromkeys(each.algorithm for each in experiments)
        treatments = dict.fromkeys(each.treatment for each in experiments)
        datasets = {each.data for each in experiments if each.data}
        for data in datasets:
            data.keep()
        self.snapshot = Snapshot(
            (
                *(algorithm.estimator for algorithm in algorithms),
                *(treatment.levels for treatment in treatments if treatment.levels),
                *(scorer.given for scorer in scorers if scorer.modules),
            )
        )
        self._names_files = any(data.files for data in datasets)
        self.first_folds: dict[Experiment, Fold] = {}
        self._checked: set[Experiment] = set()

    def doubt(self) -> None:
        """Note that the user's code may have run, so that earlier checks no longer count."""
        self._checked.clear()

    def check(
        self, resolver: Resolver, experiments: Iterable[Experiment], request: FoldRequest
    ) -> None:
        """Refit the first fold of project code, to find a change that no key or snapshot sees."""
        if request.timeout or resolver.settings.dask:  # such fits must not run in this process
            return
        for experiment in experiments:
            if experiment in self._checked or not request.needs_check(experiment):
                continue
            with resolver.linked() as link:
                [first] = with_predictions(link, [self.first_folds[experiment]])
            again = _refit(resolver, experiment, request, first)
            # Randomness that no seed reaches makes every fit differ, and is no change.
            if again and not any(_refit(resolver, experiment, request, again) for _ in range(2)):
                raise changed_since(experiment)
            self._checked.add(experiment)

    def is_possible(self, inputs: Iterable[str], stopping: Stopping) -> bool:
        """Say whether to wait, now that the first folds have shown what they read.

        Unless the user has asked for it, nothing waits that depends on a file, a server or the
        settings of an unfamiliar library: those may change in ways that cannot be undone.
        """
        if not self.snapshot.is_current():  # the fits change their own code, as a counter does
            return False
        if stopping == "always":
            return True
        names = (name for text in inputs for name in json.loads(text or "{}"))
        restored = all(name.startswith(RESTORED_INPUTS) for name in names)
        return restored and self.snapshot.is_whole and not self._names_files


def _refit(
    resolver: Resolver, experiment: Experiment, request: FoldRequest, first: Fold
) -> Fold | None:
    """Fit the first fold again, here and off the record. Return it if it comes out otherwise."""
    [job] = make_jobs([experiment], request, resolver.settings, {})
    job.previous[0, 0] = first
    outcomes: list[FoldResult] = []
    try:
        job.fit([FoldGroup(0, (0,))], outcomes.extend)
    except FitFailed as failed:
        raise changed_since(experiment) from failed.__cause__
    [outcome] = outcomes
    assert isinstance(outcome, FittedFold)
    return outcome.fold if outcome.differs or outcome.disputed else None
