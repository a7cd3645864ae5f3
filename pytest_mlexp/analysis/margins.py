"""Voting margins of ensembles."""

from __future__ import annotations

import numpy as np
import pandas as pd

from pytest_mlexp.analysis.variables import fold_predictions
from pytest_mlexp.scores.rows import FoldPredictions
from pytest_mlexp.scores.selection import Selection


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


def _margins(fold: FoldPredictions) -> np.typing.NDArray[np.float64]:
    votes, is_true = fold.values["votes"], fold.y[:, None] == fold.classes
    return (votes * is_true).sum(axis=1) - (votes * ~is_true).max(axis=1)
