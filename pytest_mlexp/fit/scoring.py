"""Scoring predictions, or a fitted model, by a metric."""

from __future__ import annotations

import inspect
import math
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import UndefinedMetricWarning

from pytest_mlexp.data.table import Rows, targets_of
from pytest_mlexp.fit import formulas
from pytest_mlexp.spec.estimators.components import defaults_of
from pytest_mlexp.spec.estimators.metadata import label_order, scorer_arguments
from pytest_mlexp.spec.metrics import NEED_POSITIVE, Scorer
from pytest_mlexp.spec.problem import Problem
from pytest_mlexp.traits import Form


class Predicted:
    """What one response method returned in several folds, with the rows that it was about.

    The common metrics are computed for all of the folds at once, in `formulas`.
    """

    def __init__(
        self, problem: Problem, parts: Sequence[Rows], values: Sequence[NDArray[Any]]
    ) -> None:
        self._problem, self._parts, self._values = problem, parts, values
        self._weights = [part.sample_weight for part in parts if part.sample_weight is not None]

    def score(self, scorer: Scorer) -> list[float]:
        """Score each fold. The score is NaN where the fold's rows cannot define it."""
        scores = self.score_whole(scorer)
        if scorer.record.traits.form is Form.MEAN:
            return scores
        too_thin = self._too_thin(scorer)
        return [math.nan if thin else score for score, thin in zip(scores, too_thin, strict=True)]

    def score_whole(self, scorer: Scorer) -> list[float]:
        """Score each part as all the rows that there are. Only 0/0 is NaN then."""
        problem = self._problem
        table = formulas.FOR_NUMBERS if problem.classes is None else formulas.FOR_CLASSES
        formula = table.get(scorer.builtin or "") if problem.y.ndim == 1 else None
        if formula is None:
            folds = zip(self._parts, self._values, strict=True)
            return [_score_one(scorer, problem, *fold) for fold in folds]
        with np.errstate(all="ignore"):
            return (scorer.sign * formula(self._weighted)).tolist()

    def _too_thin(self, scorer: Scorer) -> Sequence[bool]:
        """Say of each fold whether its score would mean something else than the metric does."""
        traits = scorer.record.traits
        thin = np.array([len(part.y) < 2 for part in self._parts])
        if traits.form is Form.RESIDUALS:
            if traits.high == 1:  # a share of the targets' variation
                thin |= [not np.ptp(part.y * 1.0, axis=0).all() for part in self._parts]
            return thin.tolist()
        if self._problem.classes is not None:
            thin = self._lacks_a_class(scorer)
        if traits.form in (Form.COUNTS, Form.RANKING):
            return thin.tolist()
        can_pool = thin.any() and scorer.can_pool and _is_ratio(scorer, self._problem)
        return (thin & can_pool).tolist()

    def _lacks_a_class(self, scorer: Scorer) -> NDArray[np.bool_]:
        stack = self._weighted
        present = stack.by_class(stack.y, stack.weights) > 0
        if scorer.record.formula.endswith("_micro"):
            return np.zeros(len(present), bool)
        if scorer.builtin == "recall":
            return ~present[:, stack.positive]
        if scorer.builtin in NEED_POSITIVE and self._problem.positive is not None:
            return ~present[:, stack.positive] | (present.sum(axis=1) < 2)
        lacking: NDArray[np.bool_] = present.sum(axis=1) < stack.classes
        if scorer.builtin == "matthews_corrcoef":
            lacking |= (stack.confusion[2] > 0).sum(axis=1) < 2
        return lacking

    def counts(self) -> Sequence[tuple[int, int, int, int] | None]:
        """Count true and false positives and negatives.

        Without a positive class, that is the second of two; of more, each in turn, summed.
        """
        if self._problem.classes is None:
            return [None] * len(self._parts)
        stack = self._stack(None) if self._weights else self._weighted
        sizes = stack.sizes.tolist()
        if self._problem.positive is not None or stack.classes == 2:
            columns = [each[:, stack.positive].tolist() for each in stack.confusion]
            cells = sizes
        else:
            columns = [stack.confusion[0].sum(axis=1).tolist(), sizes, sizes]
            cells = [size * stack.classes for size in sizes]
        return [
            (int(hit), int(said - hit), int(size - true - said + hit), int(true - hit))
            for hit, true, said, size in zip(*columns, cells, strict=True)
        ]

    @cached_property
    def _weighted(self) -> formulas.Stack:
        return self._stack(self._weights or None)

    def _stack(self, weights: Sequence[NDArray[np.float64]] | None) -> formulas.Stack:
        problem = self._problem
        stack = formulas.Stack([part.y for part in self._parts], self._values, weights)
        if problem.classes is not None:
            stack.y, stack.classes = problem.encode(stack.y), len(problem.classes)
            stack.positive = 1 if problem.positive is None else problem.positive
        return stack


def _is_ratio(scorer: Scorer, problem: Problem) -> bool:
    """Say whether a user's metric is the same on each row twice. A sum must not be pooled."""
    truth = problem.y if problem.codes is None else problem.codes
    rows = np.unique(truth, axis=0, return_index=True)[1][:100]
    # Each of these rows is predicted rightly twice, and wrongly once.
    guesses = truth[np.concatenate([rows, rows, np.roll(rows, 1)])]
    once, twice = (
        _score_one(
            scorer,
            problem,
            problem.rows(np.tile(rows, 3 * times), features=False),
            np.concatenate([guesses] * times),
        )
        for times in (1, 2)
    )
    return math.isclose(once, twice)


def _score_one(scorer: Scorer, problem: Problem, part: Rows, predicted: NDArray[Any]) -> float:
    assert scorer.function is not None
    options = {
        **scorer_arguments(scorer.given, scorer.function, part),
        **label_order(scorer.function, problem.table),
        **(scorer.options or {}),
    }
    y = part.y if scorer.builtin else targets_of(problem.table, part)
    classes, accepted = problem.classes, defaults_of(scorer.function)
    if scorer.reads_meta:
        if classes is not None and scorer.methods == ("predict",):
            predicted = classes[predicted]
        meta = problem.meta.take(part.positions)
        # pandas matches by index, so that of the side columns must be that of y.
        meta.index = getattr(y, "index", range(len(y)))
        return _call(scorer, y, predicted.copy(), meta, **options)
    if classes is not None:
        given = problem.table.positive
        if accepted.get("pos_label") not in (None, 1, inspect.Parameter.empty):
            options.setdefault("pos_label", accepted["pos_label"])  # the function's own choice
        elif "pos_label" in accepted and problem.positive is not None:
            options.setdefault("pos_label", classes[problem.positive])
        if predicted.dtype.kind != "f":
            predicted = classes[predicted]
            if given is not None and "likelihood_ratio" in (scorer.builtin or ""):
                y, predicted = y == given, predicted == given
        elif len(classes) == 2 or (given is not None and scorer.builtin in NEED_POSITIVE):
            label = classes[-1] if options.get("pos_label") is None else options["pos_label"]
            column = int(problem.encode([label])[0])
            predicted = (
                predicted[:, column] if predicted.ndim == 2 else predicted * (2 * column - 1)
            )
            if scorer.builtin and "pos_label" in accepted:
                y, options["pos_label"] = (y == label).astype(int), 1
        if accepted.get("labels", ...) is None and scorer.methods != ("predict",):
            options.setdefault("labels", classes)  # a fold may lack a class
    return _call(scorer, y, predicted, **options)


def _call(scorer: Scorer, *arguments: Any, **options: Any) -> float:
    """Call a metric's function. Where scikit-learn would put 0 for 0/0, the score is NaN."""
    assert scorer.function is not None
    with warnings.catch_warnings(action="error", category=UndefinedMetricWarning):
        warnings.filterwarnings("ignore", "'k' .* greater than")  # it is 1, and well defined
        try:
            return scorer.sign * float(scorer.function(*arguments, **options))
        except UndefinedMetricWarning:
            return math.nan


def score_model(scorer: Scorer, model: Any, part: Rows) -> float:
    assert scorer.function is not None
    arguments = scorer_arguments(scorer.given, scorer.function, part)
    return _call(scorer, model, part.X, part.y, **arguments)
