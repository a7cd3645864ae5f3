"""Results from scores held in memory, and a test that only listens."""

import numpy as np

from pytest_mlexp import Results
from pytest_mlexp.claims.context import TestContext
from pytest_mlexp.claims.gating import Gating
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Basis, Design, ExperimentRecord, MetricSpec, Split
from pytest_mlexp.scores.series import ScoreColumn, ScoreTable, Series


def design(repeats=10, folds=10, rows=3000, *, kind="kfold", seed=0, shuffled=True):
    size = rows // folds
    splits = tuple(
        Split(f"{r}/{f}", f"{r * shuffled}/{f}", r, f, rows - size, size)
        for r in range(repeats)
        for f in range(folds)
    )
    return Design(key=f"{repeats}x{folds}/{seed}", kind=kind, splits=splits, rows=rows)


def scores(mean, seed, n=100, deviation=0.03):
    """Return normal scores with exactly this mean and deviation."""
    noise = np.random.default_rng(seed).normal(size=n)
    return mean + deviation * (noise - noise.mean()) / noise.std(ddof=1)


class Memory(ScoreTable):
    """A table of accuracies, which also gives error rates. Training scores are 0.1 higher."""

    def __init__(self, stop_early=False, pooled=False):
        super().__init__(stop_early=stop_early, refusal="These scores have no {}.")
        self.metrics["accuracy"] = self.metric("accuracy")
        self.basis = Basis(pooled)
        self.held = {}
        self.requests = []

    def add(self, algorithm, dataset, values, *, cv=None, error=None, origin=None, **fields):
        parameters = fields.pop("parameters", {})
        defaults = {"dataset_key": dataset, "factors": {}, "seed": 0, "ingredients": {}}
        experiment = ExperimentRecord(
            key=f"{algorithm}/{dataset}/{fields}/{np.sum(values)}",
            algorithm=algorithm,
            algorithm_key=algorithm,
            dataset=dataset,
            **defaults | fields,
        )
        series = Series(
            experiment=experiment,
            design=cv or design(),
            origin=origin or dataset,
            parameters=parameters,
            table=self,
            error=error,
        )
        self.held[series] = np.asarray(values, dtype=float)
        return self

    @property
    def results(self):
        return Results(list(self.held))

    def metric(self, name):
        if name not in ("accuracy", "error_rate", "fit_time"):
            raise UsageError(f"Unknown metric {name!r}.")
        return MetricSpec(key=name, name=name, greater_is_better=name == "accuracy")

    def scores(self, series, metric, part, repeats=None, *, for_claim=False):
        self.requests.append((len(series), repeats, for_claim))
        return super().scores(series, metric, part, repeats)

    def column(self, series, metric, part):
        values = self.held[series] + 0.1 * (part == "train")
        return ScoreColumn(values if metric == "accuracy" else 1 - values, self.basis)

    def characteristics(self, series):
        return {} if series.error else {"n_rows": series.design.rows}


def two_arms(*gaps, deviation=0.03, stop_early=False, cv=None):
    """Return arms "a" and "b" on a dataset a gap, whose differences have that mean."""
    source = Memory(stop_early)
    n = len((cv or design()).splits)
    for index, gap in enumerate(gaps):
        base = scores(0.7, 1000 + index, n)
        source.add("a", f"d{index}", base + scores(gap, index, n, deviation), cv=cv)
        source.add("b", f"d{index}", base, cv=cv)
    return source.results["a"], source.results["b"]


def context_of_a_test(baseline=None, node_id="test_models.py::test_gate", **fields):
    gating = Gating(
        owner=node_id.partition("::")[2],
        read_baseline=lambda: ("test_models.baseline", baseline),
        update=fields.pop("update_baseline", False),
        is_gone=fields.pop("gone", ()).__contains__,
    )
    return TestContext(
        node_id=node_id,
        record=lambda claim: None,
        rerun_command=lambda: f"pytest --mlexp {node_id}",
        gating=gating,
        **fields,
    )
