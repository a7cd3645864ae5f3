"""Voting margins of ensembles."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pytest_mlexp.analysis.variables import fold_predictions
from pytest_mlexp.scores.series import FoldPredictions

if TYPE_CHECKING:
    from pytest_mlexp.results.results import Results


def margins(results: Results) -> pd.DataFrame:
    """Return each example's voting margin in each fold; `results.train` gives the training ones.

    A margin is the true class's share of the vote less the largest share of any other class. It
    lies between -1 and 1, and is positive where the vote is right. The columns are `algorithm`,
    `dataset`, the factors, `repeat`, `fold`, `row` and `margin`.
    """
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
