"""Whether estimators and metrics suit a dataset. What does not is refused before any fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_mlexp._compat.scorers import is_regression_metric
from pytest_mlexp.data.dataset import Dataset, load_with_meta
from pytest_mlexp.data.table import Table, TaskKind
from pytest_mlexp.errors import UsageError
from pytest_mlexp.spec.estimators.algorithm import is_pairwise, is_supervised, task_of
from pytest_mlexp.spec.estimators.components import is_frozen
from pytest_mlexp.spec.estimators.metadata import can_be_weighted
from pytest_mlexp.spec.metrics import NEED_POSITIVE, Scorer
from pytest_mlexp.spec.problem import Problem
from pytest_mlexp.traits import FORMULAS


def load_problem(
    dataset: Dataset, seed: int, estimators: Mapping[str, Any], scorers: Sequence[Scorer]
) -> Problem:
    """Load a dataset as the task that the estimators solve, if they and the metrics suit it."""
    table, meta = load_with_meta(dataset, seed)
    problem = Problem(table, _task(dataset.name, table, estimators), meta)
    for name, estimator in estimators.items():
        if not scorers and not is_supervised(estimator):
            raise UsageError(
                f"{name!r} is neither a classifier nor a regressor, so what it predicts is no "
                "guess at the targets. Give metrics= that suit it."
            )
        check_estimator(name, estimator, dataset.name, table)
    for scorer in scorers:
        try:
            check_metric(scorer, problem)
        except UsageError as error:
            raise UsageError(f"On {dataset.name!r}: {error}") from None
    return problem


def check_estimator(name: str, estimator: Any, dataset: str, table: Table) -> None:
    if is_frozen(estimator):  # it is not fitted, so neither weights nor columns are chosen for it
        return
    if table.sample_weight is not None and not can_be_weighted(estimator):
        raise UsageError(
            f"{dataset!r} has sample weights, but the fit of {name!r} takes none, or resamples "
            "the rows. Choose another learner, or make the Dataset without sample_weight."
        )
    rows = len(table.y)
    shape = getattr(table.X, "shape", (rows,))
    if shape != (rows, rows) and is_pairwise(estimator):
        raise UsageError(
            f"{name!r} takes precomputed distances or kernel values, so X must be a square matrix "
            f"with a column for each row, but that of {dataset!r} has the shape {shape}. Give the "
            "matrix of all rows against all rows, or name a metric or kernel to compute."
        )


def _task(dataset: str, table: Table, estimators: Mapping[str, Any]) -> TaskKind:
    claimed = {task_of(estimator): name for name, estimator in estimators.items()}
    classifier, regressor = claimed.get("classification"), claimed.get("regression")
    if regressor and table.task == "classification":
        raise UsageError(
            f"{regressor!r} is a regressor, but the targets of {dataset!r} are class labels. Use "
            "a classifier or, if they are quantities, give the Dataset task='regression'."
        )
    if classifier and table.task == "regression":
        raise UsageError(
            f"{classifier!r} is a classifier, but the targets of {dataset!r} are quantities. Use "
            "a regressor, or turn the targets into classes. (A file's target is its last column, "
            "unless target= names another.)"
        )
    if classifier and regressor:
        raise UsageError(
            f"{classifier!r} is a classifier and {regressor!r} a regressor. Evaluate them apart."
        )
    if not (table.task or classifier or regressor):
        raise UsageError(
            f"The targets of {dataset!r} could be classes or quantities, and the algorithm does "
            "not say which it predicts. Give the Dataset task='classification' or 'regression'."
        )
    return table.task or ("classification" if classifier else "regression")


def check_metric(scorer: Scorer, problem: Problem) -> None:
    """Refuse a known metric that does not fit the problem."""
    name, classes = scorer.builtin, problem.classes
    if scorer.record.formula == "mean_absolute_percentage_error" and (problem.y == 0).any():
        raise UsageError(
            f"{scorer.record.name!r} divides each error by its target, and "
            f"{(problem.y == 0).sum()} targets are 0. Use 'mean_absolute_error'."
        )
    if name is None or not scorer.methods:
        return
    for_numbers = is_regression_metric(scorer.function)
    if problem.task == "regression" and not for_numbers:
        raise UsageError(f"{name!r} is a metric for classes, and this is regression. Try 'r2'.")
    if classes is None:
        return
    if for_numbers and classes.dtype.kind not in "biuf":
        raise UsageError(f"{name!r} is a metric for numbers, and these are class labels.")
    if len(classes) > 2 and name == "roc_auc":
        raise UsageError(f"'roc_auc' needs two classes, not {len(classes)}. Use 'roc_auc_ovr'.")
    if name in NEED_POSITIVE and problem.positive is None:
        if name == "average_precision" and len(classes) > 2:
            return
        averaged = f", or use '{name}_macro'" if f"{name}_macro" in FORMULAS else ""
        raise UsageError(
            f"{name!r} needs to know which of the classes {classes[:6].tolist()} is the positive "
            f"one. Give the Dataset positive=...{averaged}."
        )
