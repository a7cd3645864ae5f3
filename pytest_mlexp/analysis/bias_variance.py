"""The loss, split into bias and variance, from the predictions that folds kept."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pytest_mlexp.analysis.variables import fold_predictions
from pytest_mlexp.errors import UsageError
from pytest_mlexp.scores.series import FoldPredictions, Series

if TYPE_CHECKING:
    from pytest_mlexp.results.results import Results


def bias_variance(results: Results) -> pd.DataFrame:
    """Return `loss`, `bias` and `variance`, which add up, for each experiment.

    The loss is 0/1 for classifiers (Kohavi and Wolpert's decomposition) and squared for
    regressors. `bias` is the squared bias plus the noise in the labels, which one label an
    example cannot tell apart. Both terms are corrected for the number of predictions, so more
    repeats make them steadier but neither larger nor smaller. `examples` counts those that were
    predicted at least twice, which alone are used, and `predictions` is the mean for each.
    """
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
