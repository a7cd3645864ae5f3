"""Scores that were measured elsewhere."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pytest_mlexp.errors import UsageError
from pytest_mlexp.hashing import digest
from pytest_mlexp.records import Basis, Design, ExperimentRecord, MetricSpec, Split
from pytest_mlexp.scores.pairing import listing
from pytest_mlexp.scores.series import ScoreColumn, ScoreTable, Series

_NAMES = ["algorithm", "dataset"]
_POSITION = ["repeat", "fold"]


def import_scores(frame: pd.DataFrame, metric: str, greater_is_better: bool) -> list[Series]:
    """Return a series for each algorithm, dataset and factor level of a user's table."""
    scores = _one_row_a_score(frame, metric)
    name = str(scores["metric"].iloc[0])
    spec = MetricSpec(key=f"table:{name}", name=name, greater_is_better=greater_is_better)
    table = ScoreTable(metrics={name: spec})
    factors = [name for name in scores if name not in (*_NAMES, *_POSITION, "metric", "value")]
    for _, rows in scores.groupby([*_NAMES, *factors], sort=False, dropna=False, observed=True):
        ordered = rows.sort_values(_POSITION)
        column = ScoreColumn(ordered["value"].to_numpy(copy=True), Basis())
        table.columns[_series(ordered, factors, table), spec.name, "test"] = column
    return [series for series, _, _ in table.columns]


def _series(rows: pd.DataFrame, factors: Sequence[str], table: ScoreTable) -> Series:
    (first,) = rows.iloc[:1].to_dict("records")
    algorithm, dataset = str(first["algorithm"]), str(first["dataset"])
    levels = {name: None if pd.isna(first[name]) else first[name] for name in factors}
    if rows.duplicated(_POSITION).any():
        raise UsageError(
            f"The table has more than one score for {algorithm} on {dataset} and the same "
            "fold. Remove the copies, or tell them apart in `repeat` and `fold` columns."
        )
    experiment = ExperimentRecord(
        key=digest(algorithm, dataset, repr(levels), rows["value"].tolist()),
        algorithm=algorithm,
        algorithm_key=digest(algorithm),
        dataset=dataset,
        dataset_key=digest(dataset),
        factors=levels,
        seed=0,
        ingredients={},
    )
    design = _design(rows[_POSITION].to_numpy().tolist())
    return Series(experiment=experiment, design=design, origin=dataset, parameters={}, table=table)


def _one_row_a_score(frame: Any, metric: str) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise UsageError(
            "from_table needs a DataFrame with a row a dataset and a column an algorithm."
        )
    if not {*_NAMES, "value"} <= set(frame.columns):
        wide = frame.set_index("dataset") if "dataset" in frame.columns else frame
        frame = pd.DataFrame(
            {
                "algorithm": np.repeat(wide.columns, len(wide)),
                "dataset": list(wide.index) * wide.shape[1],
                "value": wide.to_numpy().ravel(order="F"),
            }
        )
    defaults = {"repeat": 0, "fold": 0, "metric": metric}
    scores = frame.assign(**{name: value for name, value in defaults.items() if name not in frame})
    if scores["metric"].nunique() > 1:
        if metric not in set(scores["metric"]):
            raise UsageError(
                f"The table holds several metrics ({listing(scores['metric'].unique())}). "
                "Choose one with metric=."
            )
        scores = scores[scores["metric"] == metric]
    if scores["fold"].isna().any():
        raise UsageError(
            "The table has scores without a fold, as pooled scores are, and those do not show how "
            "much a score varies. Give one mean score a dataset, as table() does."
        )
    try:
        return scores.astype({"value": float, "repeat": int, "fold": int})
    except (TypeError, ValueError) as error:
        raise UsageError(
            f"The table's scores must be numbers: {error}. Put the datasets' names in the index."
        ) from error


def _design(positions: Sequence[Sequence[int]]) -> Design:
    folds = len({fold for _, fold in positions})
    if folds == 1 and len(positions) > 1:
        raise UsageError(
            "The table has repeats but no folds, so the overlap of their training sets is unknown. "
            "Give one mean score a dataset, or the folds of a cross-validation."
        )
    # Only the ratio of the two sizes is known, and only that is used.
    splits = tuple(Split(f"{r}/{f}", f"{r}/{f}", r, f, folds - 1, 1) for r, f in positions)
    kind: Any = "kfold" if folds > 1 else "table"
    return Design(key=digest(positions), kind=kind, splits=splits, rows=0)
