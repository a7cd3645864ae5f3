"""Making claims on a population's samples, and keeping each verdict's estimate and interval."""

import sys
from typing import NamedTuple

import pandas as pd

from pytest_mlexp import Lab, Metric, UsageError
from pytest_mlexp.hashing import digest
from simulation.learners import CLASSIFIERS, REGRESSORS

# The samples that share a database and a file of verdicts. A stopped study loses one batch.
BATCH = 50

METRICS = {
    "accuracy": "accuracy",
    "AUC": "roc_auc",
    "F1": "f1",
    "precision": "precision",
    "pooled F1": Metric("f1", pooled=True),
    "pooled precision": Metric("precision", pooled=True),
    "squared error": "mean_squared_error",
}
PAIRS = [
    ("linear", "naive Bayes"),
    ("linear", "depth-3 tree"),
    ("linear", "full tree"),
    ("linear", "1-NN"),
    ("linear", "5-NN"),
    ("linear", "majority"),
    ("full tree", "depth-3 tree"),
    ("5-NN", "1-NN"),
]


class Quantity(NamedTuple):
    """What a claim is about: a's score, or its difference from b's."""

    metric: str
    a: str
    b: str = ""

    @property
    def learners(self):
        return [self.a, self.b] if self.b else [self.a]

    def claims(self, results, test):
        """Return verdicts that it lies above and below some value. Their intervals are the same."""
        a, options = results[self.a], {"metric": self.metric, "test": test}
        above = a.beats(results[self.b], **options) if self.b else a.at_least(0.5, **options)
        # Only for a loss do the marks depend on the side.
        is_loss = self.metric == "squared error" and not self.b
        return above, a.at_most(0.5, **options) if is_loss else above


def learners_for(population):
    return REGRESSORS if population.is_regression else CLASSIFIERS


def quantities_of(population):
    learners = learners_for(population)
    arms = [(name,) for name in learners] + [pair for pair in PAIRS if {*pair} <= {*learners}]
    # The majority class has the same AUC and F1 on every sample, and no precision.
    return [
        Quantity(metric, *names)
        for metric in population.metrics
        for names in arms
        if metric == "accuracy" or "majority" not in names
    ]


class Study(NamedTuple):
    """Where the fits and verdicts are kept, and where the UCI tables are."""

    folder: object
    data: object

    def lab(self, population, start, **options):
        (self.folder / "fits").mkdir(parents=True, exist_ok=True)
        return Lab(self.folder / "fits" / f"{population.name} {start}.db", **options)

    def evaluate(self, lab, population, indices, quantities):
        available = learners_for(population)
        return lab.evaluate(
            {name: available[name] for each in quantities for name in each.learners},
            [population.sample(index, self.data) for index in indices],
            cv=population.cv,
            metrics={each.metric: METRICS[each.metric] for each in quantities},
        )

    def verdicts(self, population, quantities, samples, test=None):
        """Return a row for each of a range of samples and each quantity."""
        batches = [self._batch(population, quantities, start, test) for start in samples[::BATCH]]
        return pd.concat(batches).assign(population=population.name, held_out=population.held_out)

    def _batch(self, population, quantities, start, test):
        asked = digest(quantities, test)[:8]
        path = self.folder / "verdicts" / f"{population.name} {start} {asked}.csv"
        if not path.exists():
            print(f"{population.name}, from sample {start}", file=sys.stderr)
            rows = []
            with self.lab(population, start) as lab:
                for index in range(start, start + BATCH):
                    results = self.evaluate(lab, population, [index], quantities)
                    rows += [{"sample": index, **judge(results, each, test)} for each in quantities]
            path.parent.mkdir(exist_ok=True)
            pd.DataFrame(rows).to_csv(draft := path.with_suffix(".draft"), index=False)
            draft.replace(path)
        return pd.read_csv(path, dtype={"b": str}).fillna({"b": ""})


def judge(results, quantity, test):
    try:
        above, below = quantity.claims(results, test)
    except UsageError as error:  # such as the precision of a learner that never says yes
        return {**quantity._asdict(), "refusal": str(error)}
    low, high = above.interval
    return {
        **quantity._asdict(),
        "estimate": above.estimate,
        "low": low,
        "high": high,
        "marked_above": "heuristic" in above.record.marks,
        "marked_below": "heuristic" in below.record.marks,
        "test": above.test,
    }
