"""Evidence from a single split, where the rows take the place of folds."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from pytest_mlexp.errors import UsageError
from pytest_mlexp.hashing import derive_seed
from pytest_mlexp.results.claims.sample import Sample
from pytest_mlexp.results.combination import Term
from pytest_mlexp.results.series import FoldPredictions
from pytest_mlexp.stats.rounding import Floats, snap, without_dust
from pytest_mlexp.stats.student import Student

_RESAMPLES = 400


def _residuals(fold: FoldPredictions) -> Floats:
    return fold.y.astype(float) - fold.values["predict"].reshape(fold.y.shape)


def _log_losses(fold: FoldPredictions) -> Floats:
    probabilities = fold.values["predict_proba"]
    chosen = probabilities[fold.y[:, None] == fold.classes]
    return -np.log(np.maximum(chosen, np.finfo(probabilities.dtype).eps))


_ROW_SCORES: dict[str, Callable[[FoldPredictions], Floats]] = {
    "accuracy": lambda fold: (fold.values["predict"] == fold.y) * 1.0,
    "error_rate": lambda fold: (fold.values["predict"] != fold.y) * 1.0,
    "mean_squared_error": lambda fold: _residuals(fold) ** 2,
    "mean_absolute_error": lambda fold: np.abs(_residuals(fold)),
    "log_loss": _log_losses,
}


def row_values(sample: Sample, metric: str) -> Floats | None:
    """Return the sample's value on each test row, if it is a mean over independent rows."""
    name = metric.removeprefix("neg_")
    if name not in _ROW_SCORES:
        return None
    folds = [_predictions(term, metric) for term in sample.terms]
    kind = "predict_proba" if name == "log_loss" else "predict"
    for fold in folds:
        plain = fold.weights is None and fold.groups is None and fold.y.ndim == 1
        if not (plain and kind in fold.values and np.array_equal(fold.rows, folds[0].rows)):
            return None
    scores = np.array([_ROW_SCORES[name](fold) for fold in folds]) * (1 if name == metric else -1)
    scale = float(np.abs(scores).max())
    values = without_dust(np.array([term.weight for term in sample.terms]) @ scores, scale)
    # A user's own metric may bear one of these names.
    return values if abs(values.mean() - sample.mean) <= 1e-6 * scale else None


def bootstrap(sample: Sample, metric: str) -> Student:
    """Return the sample's value with its standard error over resampled rows, or groups."""
    draws = np.zeros(_RESAMPLES)
    units = []
    for term in sample.terms:
        fold = _predictions(term, metric)
        scorer = term.series.source.scorer(metric)
        groups = np.arange(len(fold.rows)) if fold.groups is None else fold.groups
        names, members = np.unique(groups, return_inverse=True)
        units.append(len(names))
        # Seeding by the rows gives arms with the same rows the same resamples.
        rng = np.random.default_rng(derive_seed(0, "bootstrap", fold.rows.tolist()))
        for draw in range(_RESAMPLES):
            times = np.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))
            draws[draw] += term.weight * scorer(fold, np.arange(len(groups)).repeat(times[members]))
    defined = draws[np.isfinite(draws)]
    if min(units) < 2 or len(defined) < 0.9 * _RESAMPLES:
        raise UsageError(
            f"The test part of {sample.label} has too few groups, or too few rows of a class, to "
            f"tell how much {metric} varies. Use cross-validation or a larger test part."
        )
    n = min(units)
    deviation = float(snap(defined.std(ddof=1), sample.scale))
    return Student(sample.mean, deviation * math.sqrt(n / (n - 1)), n - 1)


def _predictions(term: Term, metric: str) -> FoldPredictions:
    source = term.series.source
    try:
        kinds = source.scorer(metric).kinds
    except UsageError as error:
        raise UsageError(
            f"One split gives one value of {metric}, which says nothing of how much it varies. "
            f"Use cross-validation, such as cv=5. ({error})"
        ) from error
    return next(source.predictions(term.series, kinds, part=term.part))
