"""How often stopping early gives the full verdict, and how many fits it saves.

    python benchmarks/stopping.py FOLDER DATA [--first 0] [--samples 100]

Claims are judged twice, with and without stopping, on samples that calibration.py draws. Give both
the same FOLDER, and nothing is fitted twice. Each claim is put on the truth, where it is false, and
also inside it, where it is true. The exit status is 1 if under 99.5% of all verdicts agree, or if
stopping adds more than 0.2 points to the false passes of any kind of claim.
"""

import argparse
import re
import sys
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from simulation.measuring import BATCH, METRICS, Quantity, Study, learners_for
from simulation.populations import POPULATIONS
from simulation.rates import INSIDE, print_table

from pytest_mlexp import UsageError
from pytest_mlexp.claims.context import TestContext
from pytest_mlexp.claims.gate import baseline
from pytest_mlexp.claims.gating import Gating

LEAST_AGREEMENT = 0.995
MOST_ADDED = 0.002
SUITE_SIZE = 12
SUITES_IN_A_BATCH = 5
LEARNERS = ("linear", "full tree", "1-NN")
STUDIED = (
    "Gaussian",
    "Gaussian, 12 groups",
    "Gaussian regression",
    "heavy-tailed regression",
    "sick",
    "kr-vs-kp",
)
# How many standard deviations inside the truth a claim is put.
PLACES = {"on the truth": 0, "inside": INSIDE, "far inside": 4 * INSIDE}


def quantities_of(population):
    rivals = [name for name in (*LEARNERS[1:], "majority") if name in learners_for(population)]
    arms = [[name] for name in LEARNERS] + [["linear", name] for name in rivals]
    return [
        Quantity(metric, *names)
        for metric in population.metrics[:3]
        for names in arms
        if metric == "accuracy" or "majority" not in names
    ]


class Batch:
    """Some samples' results, by whether they stop early."""

    def __init__(self, lab, datasets, population):
        quantities, available = quantities_of(population), learners_for(population)
        metrics = {each.metric: METRICS[each.metric] for each in quantities}
        learners = {name: available[name] for each in quantities for name in each.learners}

        def both_ways(algorithms):
            evaluate = partial(lab.evaluate, algorithms, datasets, metrics=metrics)
            return {stop: evaluate(stop_early=stop) for stop in (False, True)}

        self.names = [dataset.name for dataset in datasets]
        self.results = both_ways(learners)
        # A gate finds its baseline by the algorithm's name.
        self.models = {name: both_ways({"model": available[name]}) for name in LEARNERS}


def means_of(results, quantity):
    """Return the quantity's value on each sample, signed so that more is better."""
    arm = results[quantity.a] - results[quantity.b] if quantity.b else results[quantity.a]
    sign = -1 if quantity.metric == "squared error" else 1
    return [sign * values.mean() for values in arm.values(quantity.metric)]


def claim_better(batch, names, quantity, least, across, stop):
    """Claim that a quantity, signed as by `means_of`, is above a value."""
    results = batch.results[stop].where(dataset=names)
    options, a = {"metric": quantity.metric, "across": across}, results[quantity.a]
    if not quantity.b and quantity.metric == "squared error":
        return a.at_most(-least, **options)
    if not quantity.b:
        return a.at_least(least, **options)
    if least >= 0:
        return a.beats(results[quantity.b], by=least, **options)
    return a.no_worse_than(results[quantity.b], margin=-least, **options)


def gate(results, metric, margin, content=None):
    """Return the verdict against a baseline file's content, or else record that content."""
    gating = Gating(owner="test", read_baseline=lambda: ("file", content), update=not content)
    test = TestContext(node_id="::test", record=id, rerun_command=str, gating=gating)
    with test.running():
        verdict = results.no_regression(margin=margin, metric=metric)
    return verdict if content else baseline.updated(None, gating.proposed)


def gates(batch, truths):
    """Yield gates in which the worse of two learners has replaced the better."""
    for quantity, (truth, spread) in truths.items():
        if quantity.b not in batch.models:
            continue
        old, new = (batch.models[name] for name in quantity.learners[:: 1 if truth > 0 else -1])
        for name in batch.names:
            content = gate(old[False].where(dataset=name), quantity.metric, 0)
            today = {stop: results.where(dataset=name) for stop, results in new.items()}
            for place, depth in PLACES.items():
                judge = partial(gate, metric=quantity.metric, margin=abs(truth) + depth * spread)
                judge = partial(judge, content=content)
                with suppress(UsageError):  # a margin so wide that the gate cannot fail
                    yield "gate", place, {stop: judge(today[stop]) for stop in today}


def suites(names, rng):
    """Yield the datasets of each claim, with its `across`."""
    for name in names:
        yield [name], "each"
    for _ in range(SUITES_IN_A_BATCH):
        chosen = rng.choice(names, SUITE_SIZE, replace=False).tolist()
        for across in ("typical", "mean", "each"):
            yield chosen, across


def claims(batch, truths):
    """Yield each claim's kind and place, and its verdicts by whether it stops early."""
    for names, across in suites(batch.names, np.random.default_rng(0)):
        # An average over datasets varies less than one dataset does.
        shrink = 1 if across == "each" else np.sqrt(len(names))
        for quantity, (truth, spread) in truths.items():
            kind = "difference" if quantity.b else "bound"
            kind = f"{len(names)} datasets, {across}" if len(names) > 1 else kind
            for place, depth in PLACES.items():
                least = truth - depth * spread / shrink
                claim = partial(claim_better, batch, names, quantity, least, across)
                with suppress(UsageError):  # such as a bound below 0
                    yield kind, place, {stop: claim(stop) for stop in (False, True)}


def compare(study, population, samples):
    """Yield a row for each claim on a population's samples."""
    with ExitStack() as labs:
        batches = []
        for start in samples[::BATCH]:
            lab = labs.enter_context(study.lab(population, start))
            data = [population.sample(index, study.data) for index in range(start, start + BATCH)]
            batches.append(Batch(lab, data, population))
        truths = {}
        for quantity in quantities_of(population):
            means = np.concatenate([means_of(each.results[False], quantity) for each in batches])
            truths[quantity] = np.nanmean(means), np.nanstd(means)
        for batch in batches:
            for kind, place, verdicts in chain(claims(batch, truths), gates(batch, truths)):
                full, early = verdicts[False], verdicts[True]
                used, planned = re.search(r"(\d+) of (\d+) folds", str(early)).groups()
                yield {
                    "kind": kind,
                    "place": place,
                    "same": full.status == early.status,
                    "saved": 1 - int(used) / int(planned),
                    "in_full": full.status == "holds",
                    "stopping": early.status == "holds",
                }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the fits are kept")
    parser.add_argument("data", type=Path, help="the folder of the UCI tables")
    parser.add_argument("--first", type=int, default=0, help="the first sample's number")
    parser.add_argument("--samples", type=int, default=100, help="from each population")
    options = parser.parse_args()
    study = Study(options.folder, options.data)
    samples = range(options.first, options.first + options.samples)
    studied = [each for each in POPULATIONS if each.name in STUDIED]
    return report(pd.DataFrame(row for each in studied for row in compare(study, each, samples)))


def report(verdicts):
    """Print the rates, and return the exit status."""
    groups = verdicts.groupby(["kind", "place"])
    rates = groups[["same", "saved", "in_full", "stopping"]].mean()
    headings = ("Claim", "Put", "Verdicts", "Same", "Fits saved", "Holds in full", "Holds stopping")
    print_table(headings, [(*key, len(own), *rates.loc[key]) for key, own in groups])
    false = rates.xs("on the truth", level="place")
    agreement, added = verdicts.same.mean(), (false.stopping - false.in_full).max()
    print(f"{agreement:.2%} of {len(verdicts)} verdicts agree")
    print(f"stopping adds at most {100 * added:.2f} points to a rate of false passes")
    return int(agreement < LEAST_AGREEMENT or added > MOST_ADDED)


if __name__ == "__main__":
    sys.exit(main())
