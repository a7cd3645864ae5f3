"""An experiment: one algorithm on one dataset's splits, at one level of each factor."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pytest_mlexp.data.dataset import Dataset, load_with_meta
from pytest_mlexp.data.table import Loaded, TaskKind
from pytest_mlexp.errors import FoldError
from pytest_mlexp.fingerprint import named_files
from pytest_mlexp.records import AlgorithmRecord, Design, ExperimentRecord
from pytest_mlexp.spec.estimators.algorithm import Algorithm
from pytest_mlexp.spec.factors.treatment import Treatment
from pytest_mlexp.spec.problem import Problem
from pytest_mlexp.spec.splits import Splits, table_for


@dataclass(eq=False)
class SplitDataset:
    """A dataset as it was when it was planned, with its splits.

    A sweep drops `loaded` to save memory. It is then loaded again on demand, and must be unchanged.
    Where folds are left for later, `keep` makes it independent of what becomes of the dataset.
    """

    dataset: Dataset
    key: str  # of its values, as the records have it
    table_key: str  # of those and the form of y: all that a fit can see
    origin: str
    task: TaskKind
    seed: int
    cv: Any
    splits: Splits
    loaded: Problem | None
    files: str  # a digest of the files that X names, if any
    kept: Loaded | None = None

    def keep(self) -> None:
        """Hold on to the rows as they are now. Only X can be shared with the user's code."""
        problem = self.problem()
        X = problem.rows(np.arange(len(problem.y))).X
        self.kept = Loaded(replace(problem.table, X=X), problem.meta)
        self.loaded = Problem(self.kept.table, self.task, problem.meta)

    def problem(self) -> Problem:
        return self.loaded or self.reload()

    def reload(self) -> Problem:
        table, meta = self.kept or load_with_meta(self.dataset, self.seed)
        table = table if self.kept else table_for(self.cv, table)
        if table.key != self.table_key or named_files(table.X) != self.files:
            raise FoldError(
                f"The dataset {self.dataset.name!r} has changed since it was evaluated, so more "
                "of those results cannot be computed. Evaluate it again."
            )
        self.loaded = Problem(table, self.task, meta)
        return self.loaded


@dataclass(frozen=True, eq=False, kw_only=True)
class Experiment:
    """All that is needed to fit its folds. `record` is what the database holds of it."""

    record: ExperimentRecord
    design: Design
    algorithm: Algorithm
    data: SplitDataset | None  # None for trials
    treatment: Treatment
    environment: Mapping[str, str]
    error: str | None = None  # why a sweep's point could not even be planned

    @property
    def key(self) -> str:
        return self.record.key

    @property
    def modules(self) -> frozenset[str]:
        return self.algorithm.fingerprint.modules | self.treatment.fingerprint.modules

    @property
    def obstacle(self) -> str | None:
        return self.algorithm.fingerprint.obstacle or self.treatment.fingerprint.obstacle

    def algorithm_record(self) -> AlgorithmRecord:
        return AlgorithmRecord(
            key=self.record.algorithm_key,
            name=self.record.algorithm,
            estimator=self.algorithm.qualified_name,
            description=self.algorithm.description,
            parameters=self.algorithm.parameters,
            ingredients=self.algorithm.fingerprint.ingredients,
        )


def changed_since(experiment: Experiment) -> FoldError:
    return FoldError(
        f"The code, settings or inputs behind {experiment.record.label} have changed since it was "
        "evaluated, so no more of its folds can be fitted. Evaluate it again, or have all that you "
        "need fitted at once: give evaluate stop_early=False, and name each metric there."
    )
