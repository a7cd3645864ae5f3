"""Results whose scores and predictions are made up, so that the right answer is known."""

import numpy as np

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Basis, Design, ExperimentRecord, MetricSpec, Split
from pytest_mlexp.results.results import Results
from pytest_mlexp.scores.series import ScoreColumn, ScoreTable, Series


class Planted(ScoreTable):
    """A table of scores. Add series to it, and then take its `results`."""

    def __init__(self, greater_is_better=True):
        super().__init__()
        self.greater_is_better = greater_is_better
        self.metrics["score"] = self.metric("score")
        self.added = {}

    def add(
        self,
        scores,
        algorithm="a",
        dataset="data",
        *,
        kind="kfold",
        origin=None,
        described=None,
        parameters=None,
        folds=(),
        error=None,
        **factors,
    ):
        scores = np.atleast_1d(np.asarray(scores, dtype=float))
        count = len(scores)
        splits = tuple(Split(str(i), str(i), 0, i, 100 * (count - 1), 100) for i in range(count))
        experiment = ExperimentRecord(
            key=f"{algorithm}/{dataset}/{factors}",
            algorithm=algorithm,
            algorithm_key=algorithm,
            dataset=dataset,
            dataset_key=dataset,
            factors=factors,
            seed=0,
            ingredients={},
        )
        series = Series(
            experiment=experiment,
            design=Design(key=str(count), kind=kind, splits=splits, rows=100 * count),
            origin=origin or dataset,
            parameters=parameters or {},
            table=self,
            error=error,
        )
        self.added[series] = scores, described or {}, folds
        return self

    @property
    def results(self):
        return Results(list(self.added))

    def refitter_for(self, what):
        """Stand in for a refitter that has the predictions of the folds, and no others."""
        return self

    def scorer(self, metric):
        raise UsageError("These scores are not computed from predictions.")

    def metric(self, name):
        return MetricSpec(key=name, name=name, greater_is_better=self.greater_is_better)

    def column(self, series, metric, part):
        return ScoreColumn(self.added[series][0], Basis())

    def characteristics(self, series):
        return self.added[series][1]

    def predictions(self, series, kinds, part):
        return iter(self.added[series][2])


def sweep(score, dimensions, samples, *, noise=0.0, seed=0):
    """Sweep `score(**point)` over dimensions that are uniform between -1 and 1."""
    rng, source = np.random.default_rng(seed), Planted()
    for index in range(samples):
        point = dict(zip(dimensions, rng.uniform(-1, 1, len(dimensions)).tolist(), strict=True))
        value = score(**point) + noise * rng.normal()
        source.add([value, value], dataset=f"drawn#{index}", point=index, **point)
    return source.results
