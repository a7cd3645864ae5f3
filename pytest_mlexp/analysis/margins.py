"""Voting margins of ensembles."""

from __future__ import annotations

import numpy as np
import pandas as pd

from pytest_mlexp.analysis.variables import fold_predictions
from pytest_mlexp.scores.rows import FoldPredictions
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.scores.series import Series
from pytest_mlexp.stats.rounding import Floats


def margins(results: Selection) -> pd.DataFrame:
    """Return each example's voting margin in each fold; see `Results.margins`."""
    frames = [
        pd.DataFrame(
            {
                **series.experiment.columns,
                "repeat": fold.repeat,
                "fold": fold.fold,
                "row": fold.rows,
                "margin": _margins(fold),
            }
        )
        for series, folds in fold_predictions(results, "votes")
        for fold in folds
    ]
    return pd.concat(frames, ignore_index=True)


def margins_by_series(results: Selection) -> dict[Series, Floats]:
    """Return the margins of all of each series' folds together."""
    return {
        series: np.concatenate([_margins(fold) for fold in folds])
        for series, folds in fold_predictions(results, "votes")
    }


def _margins(fold: FoldPredictions) -> Floats:
    votes, is_true = fold.values["votes"], fold.y[:, None] == fold.classes
    return (votes * is_true).sum(axis=1) - (votes * ~is_true).max(axis=1)
