"""Reading stored predictions, and scoring them by metrics that were asked for later."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence

from pytest_mlexp.errors import FoldError
from pytest_mlexp.fit import predictions
from pytest_mlexp.fit.predictions import best_response
from pytest_mlexp.fit.scoring import Predicted
from pytest_mlexp.randomness import globals_restored
from pytest_mlexp.records import Fold, Record, Rescore
from pytest_mlexp.reuse.request import must_score
from pytest_mlexp.schedule.messages import Call, Link
from pytest_mlexp.spec.experiments import Experiment
from pytest_mlexp.spec.metrics import Scorer

_ROWS_AT_ONCE = 500_000


def _in_parts(folds: Sequence[Fold]) -> Iterator[slice]:
    if folds:
        size = min(500, max(1, _ROWS_AT_ONCE // (folds[0].split.n_train + folds[0].split.n_test)))
        yield from (slice(start, start + size) for start in range(0, len(folds), size))


def with_predictions(link: Link, folds: Sequence[Fold]) -> Iterator[Fold]:
    """Yield one experiment's folds with their predictions, loading a few at a time."""
    for part in _in_parts(folds):
        splits = [fold.split.key for fold in folds[part]]
        blobs = link.ask(Call("predictions", (folds[0].experiment, splits)))
        for fold in folds[part]:
            yield fold._replace(predictions=blobs.get((fold.split.key, fold.inputs)))


def decoded(link: Link, folds: Sequence[Fold]) -> Iterator[tuple[Fold, predictions.Arrays]]:
    for fold in with_predictions(link, folds):
        if fold.predictions is None:
            raise FoldError("Stored folds were removed while this run used them. Run it again.")
        yield fold, predictions.decode(fold.predictions)


def rescore(
    link: Link,
    experiment: Experiment,
    folds: Sequence[Fold],
    scorers: Sequence[Scorer],
    later: bool,
) -> list[Record]:
    """Add the scores that the folds lack to them, and return the records of that."""
    due = [
        each for each in scorers if each.methods and any(must_score(each, fold) for fold in folds)
    ]
    data = experiment.data
    if not due or data is None:
        return []
    problem = data.reload() if later else data.problem()
    for part in _in_parts(folds):
        stored = list(decoded(link, folds[part]))
        with globals_restored(), warnings.catch_warnings(action="ignore"):
            rows = [
                experiment.treatment.parts(problem, data.splits, at, data.seed, features=False)
                for at in range(len(folds))[part]
            ]
            for scorer in due:
                truth, predicted, scored = [], [], []
                for (fold, arrays), (train, test) in zip(stored, rows, strict=True):
                    if must_score(scorer, fold):
                        name = best_response(fold.kept, scorer.record.part, scorer.methods)
                        truth.append(test if scorer.record.part == "test" else train)
                        predicted.append(arrays[name or ""])
                        scored.append(fold)
                try:
                    scores = Predicted(problem, truth, predicted).score(scorer) if scored else []
                except Exception as error:
                    where = f"{scorer.record.name!r} failed on {experiment.record.label}"
                    raise FoldError(f"The metric {where}: {error}") from error
                for fold, score in zip(scored, scores, strict=True):
                    fold.scores[scorer.record.key] = score
    keys = [scorer.record.key for scorer in due]
    return [
        *(scorer.record for scorer in due),
        *(
            Rescore(f.experiment, f.split.key, f.inputs, {key: f.scores[key] for key in keys})
            for f in folds
        ),
    ]
