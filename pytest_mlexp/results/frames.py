"""Results as DataFrames."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import POINT
from pytest_mlexp.scores.pairing import require_selected, varying
from pytest_mlexp.scores.rows import FoldPredictions
from pytest_mlexp.scores.series import Series
from pytest_mlexp.stats.rounding import Floats


def describe_series(series: Sequence[Series]) -> pd.DataFrame:
    """Return a row a series: its algorithm, its dataset and a column a factor."""
    rows = [one.experiment.columns for one in series]
    return pd.DataFrame(rows, columns=None if rows else ["algorithm", "dataset"])


def score_frame(
    series: Sequence[Series], metric: str, scores: Sequence[Floats], pooled: Sequence[bool]
) -> pd.DataFrame:
    """Return a row for each score of one metric."""
    splits = [split for one in series for split in one.design.splits]
    owners = np.repeat(np.arange(len(series)), [len(one.design.splits) for one in series])
    names = describe_series(series).take(owners).reset_index(drop=True)
    columns = {
        "repeat": [split.repeat for split in splits],
        "fold": [split.fold for split in splits],
        "metric": metric,
        "value": np.concatenate(scores),
    }
    frame = pd.concat([names.iloc[:, :2], pd.DataFrame(columns), names.iloc[:, 2:]], axis=1)
    if not any(pooled):
        return frame
    of_repeat = np.array(pooled)[owners]
    frame["fold"] = frame["fold"].astype("Int64").mask(of_repeat)
    return frame[~of_repeat | (np.array(columns["fold"]) == 0)]


def mean_table(series: Sequence[Series], scores: Sequence[Floats]) -> pd.DataFrame:
    """Return mean scores with a column an algorithm, and a row a dataset and factor level."""
    mixed = varying(series)
    require_selected(series, free=mixed)
    factors = [name for name in mixed if name != "algorithm"]
    if any(one.in_sweep for one in series):
        factors.append(POINT)
    rows: dict[tuple[Any, ...], dict[str, float]] = {}
    for one, values in zip(series, scores, strict=True):
        experiment = one.experiment
        key = (experiment.dataset, *(experiment.factors.get(name) for name in factors))
        rows.setdefault(key, {})[experiment.algorithm] = float(values.mean())
    index = pd.MultiIndex.from_tuples(list(rows), names=["dataset", *factors])
    table = pd.DataFrame(list(rows.values()), index=index if factors else index.get_level_values(0))
    sizes = sorted({len(values) for values in scores})
    table.attrs["folds"] = sizes[0]
    if not any(one.design.is_cut for one in series):
        return table.rename_axis(columns="algorithm")
    folds = " to ".join(map(str, dict.fromkeys([sizes[0], sizes[-1]])))
    return table.rename_axis(columns=f"algorithm ({folds} folds)")


def kept_frame(series: Sequence[Series]) -> pd.DataFrame:
    """Return a row a fold, with a column for each function of `keep`."""
    rows = []
    for one in series:
        (_, fitted, _), *others = one.terms
        if others:
            raise UsageError(f"{one.label} is a difference: only its arms have kept values.")
        experiment = one.experiment
        for split, texts in zip(one.design.splits, fitted.table.kept(fitted), strict=True):
            if not texts:
                raise UsageError(
                    f"Nothing was kept of {experiment.label}. Give evaluate, say, "
                    'keep={"best": lambda model: model.best_params_}.'
                )
            row = {**experiment.columns, "repeat": split.repeat, "fold": split.fold}
            for name, text in texts.items():
                row[f"kept_{name}" if name in row else name] = json.loads(text)
            rows.append(row)
    return pd.DataFrame(rows)


def prediction_frame(series: Sequence[Series]) -> pd.DataFrame:
    """Return a row for each prediction that was kept."""
    frames = []
    for one in series:
        experiment = one.experiment
        names = {"algorithm": experiment.algorithm, "dataset": experiment.dataset}
        frames += [
            pd.DataFrame({**names, **_prediction_columns(fold), **experiment.factors})
            for fold in one.predictions()
        ]
    return pd.concat(frames, ignore_index=True)


def _prediction_columns(fold: FoldPredictions) -> dict[str, Any]:
    columns: dict[str, Any] = {"repeat": fold.repeat, "fold": fold.fold, "row": fold.rows}
    for kind, values in {"y": fold.y, **fold.values}.items():
        name = "prediction" if kind == "predict" else kind.removeprefix("predict_")
        if values.ndim == 1:
            columns[name] = values
            continue
        labels: Any = range(values.shape[1])
        if kind not in ("y", "predict") and fold.classes is not None:
            labels = fold.classes if len(fold.classes) == len(labels) else labels
        columns.update({f"{name}_{label}": values[:, i] for i, label in enumerate(labels)})
    return columns
