"""Evidence from the rows, where there are no folds to vary or the folds hide some variance."""

from __future__ import annotations

import math
from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from pytest_mlexp.claims.evidence import resampling
from pytest_mlexp.claims.evidence.resampling import Resampled
from pytest_mlexp.claims.evidence.sample import Sample
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import MetricSpec
from pytest_mlexp.scores.reading import row_scorer
from pytest_mlexp.scores.rows import FoldPredictions, PredictionScorer
from pytest_mlexp.scores.series import Series, Term
from pytest_mlexp.stats import blocks, hidden
from pytest_mlexp.stats.rounding import Floats, snap, without_dust
from pytest_mlexp.stats.student import Student

_SQUARED = ("mean_squared_error", "root_mean_squared_error", "r2", "explained_variance")
_HEAVY_KURTOSIS = 4.5  # that of normal errors is 3


# An arm is often in several claims, and resampling it takes longer than all the rest of one.
_KNOWN: WeakKeyDictionary[Series, dict[object, Resampled]] = WeakKeyDictionary()


def _residuals(fold: FoldPredictions) -> Floats:
    return fold.y.astype(float) - fold.values["predict"].reshape(fold.y.shape)


def _log_losses(fold: FoldPredictions) -> Floats:
    probabilities = fold.values["predict_proba"]
    chosen = probabilities[fold.y[:, None] == fold.classes]
    return -np.log(np.maximum(chosen, np.finfo(probabilities.dtype).eps))


ROW_SCORES: dict[str, Callable[[FoldPredictions], Floats]] = {
    "accuracy": lambda fold: (fold.values["predict"] == fold.y) * 1.0,
    "error_rate": lambda fold: (fold.values["predict"] != fold.y) * 1.0,
    "mean_squared_error": lambda fold: _residuals(fold) ** 2,
    "mean_absolute_error": lambda fold: np.abs(_residuals(fold)),
    "log_loss": _log_losses,
}


def row_values(sample: Sample) -> Floats | None:
    """Return the sample's value on each row of one split, if it is a mean over independent rows."""
    metric = sample.metric
    row_scores = ROW_SCORES.get(metric.identity.removeprefix("neg_"))
    if row_scores is None:
        return None
    folds = [_predictions(term, metric)[1][0] for term in sample.terms]
    for fold in folds:
        plain = fold.weights is None and fold.groups is None and fold.y.ndim == 1
        if not (plain and np.array_equal(fold.rows, folds[0].rows)):
            return None
    scores = np.array([row_scores(fold) for fold in folds]) * (-1 if metric.is_negated else 1)
    weights = np.array([term.weight for term in sample.terms])
    return without_dust(weights @ scores, float(np.abs(scores).max()))


def widened(t: Student, sample: Sample) -> Student:
    """Return the t of whole repeats, widened by the rows if its metric is a mean over them."""
    assert sample.coverage == 1
    units = unit_scores(sample)
    return t if units is None else hidden.widened(t, *units)


def floored(t: Student, sample: Sample) -> Student:
    """Return the t of half a repeat, with at least the error of a mean over the rows so far."""
    if (units := unit_scores(sample)) is None:
        return t
    [scores], _ = units
    least = float(snap(scores.std(), sample.scale)) / math.sqrt(len(scores)) / t.stretch
    return t._replace(se=max(t.se, least))


def unit_scores(sample: Sample) -> tuple[Floats, NDArray[np.intp]] | None:
    """Return each row's or group's score and fold, a line a repeat, if the metric has such."""
    row_scores = ROW_SCORES.get(sample.metric.identity.removeprefix("neg_"))
    on_test_rows = all(term.part == "test" for term in sample.terms)
    is_regular = sample.layout.shape is not None and not sample.layout.copies
    if row_scores is None or not (on_test_rows and is_regular) or sample.is_against_baseline:
        return None
    try:
        arms = [_predictions(term, sample.metric, sample.repeats)[1] for term in sample.terms]
    except UsageError:  # stored results have no rows to look at
        return None
    first = arms[0][0]
    same_rows = all(np.array_equal(each.rows, first.rows) for arm in arms for each in arm)
    if first.y.ndim > 1 or not same_rows:
        return None
    scores = np.zeros((len(arms[0]), len(first.rows)))
    for term, arm in zip(sample.terms, arms, strict=True):
        scores += term.weight * np.array([row_scores(each) for each in arm])
    folds = np.array([each.folds for each in arms[0]])
    if (seeds := sample.design.seeds) > 1:
        scores = scores.reshape(seeds, -1, len(first.rows)).mean(axis=0)
        folds = folds[: len(scores)]
    if any(arm[0].is_treated for arm in arms):
        # A factor draws its rows or its noise anew in each fold. The rows of a fold then err
        # together whatever the sample is like, so the repeats are taken as one.
        scores, folds = scores.mean(axis=0, keepdims=True), folds[:1]
    return _by_unit(without_dust(scores, sample.scale), folds, first)


def _by_unit(
    scores: Floats, folds: NDArray[np.intp], about: FoldPredictions
) -> tuple[Floats, NDArray[np.intp]]:
    """Return what each row, or each group, adds to the weighted mean score; and its folds."""
    if about.weights is None and about.groups is None:
        return scores, folds
    weights = np.ones(len(about.rows)) if about.weights is None else about.weights
    units = about.rows if about.groups is None else about.groups
    _, firsts, members = np.unique(units, return_index=True, return_inverse=True)
    mean = np.average(scores.mean(axis=0), weights=weights)
    totals = np.array([np.bincount(members, weights * (each - mean)) for each in scores])
    return mean + totals * len(firsts) / weights.sum(), folds[:, firsts]


def bootstrap(sample: Sample) -> Student:
    """Return the sample's value with its standard error over resampled rows, or groups.

    The resamples take the repeats in turn. Where many leave the metric undefined, the standard
    error is unknown.
    """
    draws = resampling.draws_for(min(sample.design.rows, sample.layout.tested))
    arms = [(t.weight, _resampled(t, sample.metric, sample.repeats, draws)) for t in sample.terms]
    if min(arm.units for _, arm in arms) < 2:
        raise UsageError(
            f"The test part of {sample.label} has one group or row, which cannot tell how much "
            f"{sample.metric.name} varies. Use cross-validation or a larger test part."
        )
    return resampling.student(sample.mean, arms, sample.scale)


def _resampled(term: Term, metric: MetricSpec, repeats: float | None, draws: int) -> Resampled:
    known, key = _KNOWN.setdefault(term.series, {}), (metric.identity, term.part, repeats)
    if key not in known:
        known[key] = resampling.resample(*_predictions(term, metric, repeats), draws)
    return known[key]


def _predictions(
    term: Term, metric: MetricSpec, repeats: float | None = None
) -> tuple[PredictionScorer, list[FoldPredictions]]:
    scorer = row_scorer(term.series.table, metric)
    refitter = term.series.table.refitter_for("predictions")
    return scorer, refitter.by_repeat(term.series, scorer.kind, term.part, repeats)


def depends_on_neighbours(sample: Sample) -> bool:
    """Say whether the errors of the first repeat come in runs, in the order of the rows."""
    design = sample.design
    if design.kind not in ("kfold", "random", "holdout") or design.rows < blocks.FEWEST_ROWS:
        return False
    return not sample.metric.is_time and any(map(_has_runs_of_errors, _first_repeats(sample)))


def has_heavy_tails(sample: Sample) -> bool:
    """Say whether the metric squares errors of which a few are far larger than the rest."""
    if sample.metric.formula not in _SQUARED or sample.design.kind == "trials":
        return False
    for fold in _first_repeats(sample):
        squares = _residuals(fold) ** 2
        # More rows make up for heavier tails.
        limit = max(_HEAVY_KURTOSIS, math.sqrt(len(squares)) / 4)
        if np.any((squares**2).mean(axis=0) > limit * squares.mean(axis=0) ** 2):
            return True
    return False


def lacks_rows(sample: Sample) -> bool:
    """Say whether an arm comes from the database, which cannot give its rows."""
    for one in (term.series for term in sample.terms if term.series.runs):
        try:
            one.table.refitter_for("rows").by_repeat(one, "predict", "test", 1)
        except UsageError:
            return True
    return False


def _first_repeats(sample: Sample) -> list[FoldPredictions]:
    """Return what each arm predicted for the test rows of the first repeat, if that is known."""
    if sample.is_against_baseline or lacks_rows(sample):
        return []
    arms = [term.series for term in sample.terms if term.part == "test"]
    refitters = [(one, one.table.refitter) for one in arms]
    drawn = sample.coverage
    return [each.by_repeat(one, "predict", "test", drawn)[0] for one, each in refitters if each]


def _has_runs_of_errors(fold: FoldPredictions) -> bool:
    problem = fold.problem
    if fold.y.ndim > 1 or problem.table.groups is not None:
        return False
    # A file that is sorted by its target has runs of easy rows, and no harm done.
    if problem.classes is None:
        errors = _residuals(fold)
        strata = np.sort(fold.y).searchsorted(fold.y) * blocks.BLOCKS // len(errors)
    else:
        strata = problem.encode(fold.y)
        errors = np.sign(strata - problem.encode(fold.values["predict"])) * 1.0
    _, once = np.unique(fold.rows, return_index=True)
    # Neighbours can err in the same direction, or by the same amount.
    return any(blocks.are_dependent(each[once], strata[once]) for each in (errors, abs(errors)))
