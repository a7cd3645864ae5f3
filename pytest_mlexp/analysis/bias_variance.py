"""The loss, split into bias and variance, from the predictions that folds kept."""

from __future__ import annotations

import numpy as np
import pandas as pd

from pytest_mlexp.analysis.variables import fold_predictions
from pytest_mlexp.errors import UsageError
from pytest_mlexp.scores.rows import FoldPredictions
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.scores.series import Series


def bias_variance(results: Selection) -> pd.DataFrame:
    """Return each experiment's loss, bias and variance; see `Results.bias_variance`."""
    rows = [
        {**series.experiment.columns, **_decompose(series, folds)}
        for series, folds in fold_predictions(results, "predict")
    ]
    return pd.DataFrame(rows)


def _decompose(series: Series, folds: list[FoldPredictions]) -> dict[str, float]:
    rows = np.concatenate([fold.rows for fold in folds])
    counts = np.bincount(rows)
    kept = counts[rows] > 1
    if not kept.any():
        raise UsageError(
            f"bias_variance() needs each example to be predicted by several fits, but "
            f"{series.experiment.algorithm} predicted none of {series.experiment.dataset} twice. "
            "Use repeated splits, such as the default cv or ShuffleSplit(50)."
        )
    rows = rows[kept]
    truth = np.concatenate([fold.y for fold in folds])[kept]
    predicted = np.concatenate([fold.values["predict"] for fold in folds])[kept]
    weights = np.concatenate(
        [np.ones(len(fold.rows)) if fold.weights is None else fold.weights for fold in folds]
    )[kept]
    draws = counts[rows]
    if folds[0].classes is None:
        truth, predicted = truth.reshape(len(rows), -1), predicted.reshape(len(rows), -1)
        losses = ((truth - predicted.astype(float)) ** 2).mean(axis=1)
        centres = pd.DataFrame(predicted).groupby(rows).transform("mean").to_numpy()
        spreads = ((predicted - centres) ** 2).mean(axis=1)
    else:
        losses = (truth != predicted).astype(float)
        alike = pd.Series(rows).groupby([rows, predicted]).transform("size").to_numpy()
        spreads = (1 - alike / draws) / 2
    # Each example weighs the same, however many fits predicted it.
    loss = float(np.average(losses, weights=weights / draws))
    variance = float(np.average(spreads * draws / (draws - 1), weights=weights / draws))
    examples = int(np.count_nonzero(counts > 1))
    return {
        "loss": loss,
        "bias": loss - variance,
        "variance": variance,
        "examples": examples,
        "predictions": len(rows) / examples,
    }
