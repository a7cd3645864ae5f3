"""Whether a call's remaining folds can wait, and what they need to come out as they would now."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence

from pytest_mlexp.fingerprint.restoring.snapshot import RESTORED_INPUTS, Snapshot
from pytest_mlexp.spec.experiments import Experiment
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
