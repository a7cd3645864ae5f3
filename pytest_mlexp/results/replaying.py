"""What stored folds and targets can still answer, with no estimator and no dataset."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn, Protocol

import numpy as np
from cachetools import LRUCache

from pytest_mlexp.errors import UsageError
from pytest_mlexp.fit.predictions import RESPONSE_METHODS, Arrays, decode
from pytest_mlexp.fit.scoring import Predicted
from pytest_mlexp.records import Basis, Claim, Fold, MetricSpec, Part, Use
from pytest_mlexp.scores.rows import FoldPredictions, PredictionScorer, join, readable
from pytest_mlexp.scores.series import OLD_TIMES, Characteristics, ScoreColumn, Series
from pytest_mlexp.scores.targets import StoredTargets
from pytest_mlexp.scores.versions import begin_alike
from pytest_mlexp.spec.metrics import Scorer, builtin_scorer, support_of
from pytest_mlexp.spec.suitability import check_metric
from pytest_mlexp.stats.rounding import Floats
from pytest_mlexp.store import Store

AGAIN = "Call `evaluate` with the same arguments; it reuses the stored folds."
NO_TARGETS = (
    "The database does not hold the datasets, so stored results have no {}. "
    f"{AGAIN} With mlexp_store_targets (store_targets= in a Lab), it keeps their targets."
)


class History(Protocol):
    """What runs recorded of some series."""

    def uses(self, series: Series) -> list[Use]: ...

    def metric(self, name: str) -> MetricSpec: ...


def used_folds(store: Store, series: Series, uses: Sequence[Use]) -> list[Fold]:
    """Return the stored fold behind each of a series' scores.

    Runs share the stored folds, and a later one may have replaced them, or fitted others on
    other files. So a fold counts only if it has the scores that were used.
    """
    stored = defaultdict(list)
    for fold in store.folds([series.experiment.key], predictions=True):
        stored[fold.split.key].append(fold)
    checks = [use for use in uses if not (use.basis.pooled or use.metric.is_time)]
    keepers = {key for use in uses for key in use.kept.values()}

    def was_used(fold: Fold, position: int) -> bool:
        known = [u for u in checks if position < len(u.values) and u.metric.key in fold.scores]
        ours = np.array([use.values[position] for use in known])
        return begin_alike(ours, np.array([fold.scores[use.metric.key] for use in known]))

    folds = []
    for position, split in enumerate(series.design.splits):
        found = [fold for fold in stored[split.key] if was_used(fold, position)]
        kept = {item for fold in found for item in fold.scores.items() if item[0] in keepers}
        if len({fold.predictions for fold in found}) != 1 or len(dict(kept)) < len(kept):
            raise _replaced(series)
        folds.append(found[0]._replace(scores=found[0].scores | dict(kept)))
    return folds


def _replaced(series: Series) -> UsageError:
    return UsageError(
        f"The folds behind the scores of {series.experiment.label} have been replaced or removed, "
        "or cannot be told from others. Evaluate it again."
    )


class StoredRefitter:
    """The `Refitter` of stored results whose targets were stored too. It can score, but not fit."""

    def __init__(self, store: Store, history: History) -> None:
        self._store, self._history = store, history
        self._targets: LRUCache[str, StoredTargets] = LRUCache(8)
        self._arrays: LRUCache[Series, list[Arrays]] = LRUCache(8)

    def scorer(self, metric: str) -> Scorer:
        record = self._history.metric(metric)
        try:
            return replace(builtin_scorer(record.identity), record=record)
        except UsageError:
            raise UsageError(
                f"The database does not hold the code of {metric!r}. {AGAIN}"
            ) from None

    def score(self, series: Series, metric: str, part: Part) -> ScoreColumn:
        """Compute a metric that no run used."""
        scorer, problem = self.scorer(metric), self._targets_of(series, part).problem
        check_metric(scorer, problem)
        if not scorer.methods:
            raise UsageError(f"{metric!r} needs the fitted models. {AGAIN}")
        folds = list(self.predictions(series, [PredictionScorer(scorer).kind], part))
        truth = [problem.rows(fold.rows, features=False) for fold in folds]
        stored = [_best(series, arrays, scorer.methods)[1] for arrays in self._stored(series)]
        values = np.array(Predicted(problem, truth, stored).score(scorer), dtype=float)
        pooled = scorer.always_pooled or (scorer.can_pool and bool(np.isnan(values).any()))
        if pooled:
            values = self.pool(series, metric, part, None)
        return ScoreColumn(values, Basis(pooled, support_of(scorer, problem)))

    def predictions(
        self, series: Series, kinds: Sequence[str] | None, part: Part
    ) -> Iterator[FoldPredictions]:
        targets = self._targets_of(series, part)
        for position, arrays in enumerate(self._stored(series)):
            names = kinds or [kind for kind in RESPONSE_METHODS if kind in arrays]
            values = {
                name: readable(name, *_best(series, arrays, name.split(" or ")), targets.problem)
                for name in names
            }
            yield targets.beside(series.design, position, values)

    def by_repeat(
        self, series: Series, kind: str, part: Part, repeats: float | None
    ) -> list[FoldPredictions]:
        size = len(series.design.first(repeats))
        folds = itertools.islice(self.predictions(series, [kind], part), size)
        return [join(each) for _, each in itertools.groupby(folds, lambda fold: fold.repeat)]

    def pool(self, series: Series, metric: str, part: Part, repeats: float | None) -> Floats:
        score = PredictionScorer(self.scorer(metric))
        joined = self.by_repeat(series, score.kind, part, repeats and math.ceil(repeats))
        by_repeat = {each.repeat: score.whole(each) for each in joined}
        return np.array([by_repeat[split.repeat] for split in series.design.first(repeats)])

    def _targets_of(self, series: Series, part: Part) -> StoredTargets:
        key = next(filter(None, (use.targets for use in self._history.uses(series))), None)
        if key and key not in self._targets and (found := self._store.targets([key])):
            self._targets[key] = StoredTargets(found[key])
        if key is None or key not in self._targets:
            raise UsageError(NO_TARGETS.format(f"predictions of {series.experiment.label}"))
        if part == "train":
            raise UsageError(f"The database holds the targets of the test parts only. {AGAIN}")
        return self._targets[key]

    def _stored(self, series: Series) -> list[Arrays]:
        if series not in self._arrays:
            uses = self._history.uses(series)
            folds = used_folds(self._store, series, uses)
            self._arrays[series] = [decode(fold.predictions or b"") for fold in folds]
            if not all(self._pools_to(series, use) for use in uses if use.basis.pooled):
                del self._arrays[series]
                raise _replaced(series)
        return self._arrays[series]

    def _pools_to(self, series: Series, use: Use) -> bool:
        """A pooled score is none of its folds' own, so it is checked by computing it again."""
        try:
            again = self.pool(series, use.metric.name, use.metric.part, 1)
        except UsageError:
            return True
        return begin_alike(again, np.array(use.values))

    def fill(
        self,
        series: Sequence[Series],
        metric: str,
        part: Part,
        repeats: float | None,
        *,
        for_claim: bool,
    ) -> None:
        """The table asks for `score` when a column is read, so there is only this to refuse."""
        if for_claim and self._history.metric(metric).is_time:
            raise UsageError(OLD_TIMES.format(metric))

    def characteristics(self, series: Series) -> Characteristics:
        return {}

    def inputs(self, series: Series) -> Mapping[str, str]:
        return {}

    def record(self, claim: Claim) -> None:
        """Do nothing: reading history adds nothing to it."""

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UsageError(f"The database holds neither features nor estimators. {AGAIN}")

    experiment = halves = reseeded = kept = _refuse


def _best(series: Series, arrays: Arrays, methods: Sequence[str]) -> tuple[str, Any]:
    for method in methods:
        if method in arrays:
            return method, arrays[method]
    raise UsageError(
        f"The stored folds of {series.experiment.label} have no {' or '.join(methods)}. "
        "Ask for this where they are evaluated."
    )
