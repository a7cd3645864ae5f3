"""How often stopping early gives the full verdict, and how many fits it saves.

    python benchmarks/stopping.py FOLDER DATA [--samples 100]

Claims are judged twice, with and without stopping, on samples that calibration.py draws. Give both
the same FOLDER, and nothing is fitted twice. Each claim is put on the truth, where it is false, and
also inside it, where it is true. The exit status is 1 if under 99% of all verdicts agree.
"""

import argparse
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from simulation.measuring import BATCH, Quantity, Study
from simulation.populations import POPULATIONS
from simulation.rates import INSIDE, print_table

TARGET = 0.99
SUITE_SIZE = 12
SUITES_IN_A_BATCH = 10
LEARNERS = ("linear", "full tree", "1-NN")
STUDIED = ("Gaussian", "Gaussian, 12 groups", "Gaussian regression", "sick")
# How many standard deviations inside the truth a claim is put.
PLACES = {"on the truth": 0, "inside": INSIDE, "far inside": 2 * INSIDE}


def quantities_of(population):
    arms = [[name] for name in LEARNERS] + [["linear", name] for name in LEARNERS[1:]]
    return [Quantity(metric, *names) for metric in population.metrics[:2] for names in arms]


def claim_better(results, quantity, truth, allowance, across):
    """Claim that a quantity is better than its true value less an allowance."""
    options = {"metric": quantity.metric, "across": across}
    a, is_loss = results[quantity.a], quantity.metric == "squared error"
    if not quantity.b and is_loss:
        return a.at_most(truth + allowance, **options)
    if not quantity.b:
        return a.at_least(truth - allowance, **options)
    lead = (-truth if is_loss else truth) - allowance
    if lead >= 0:
        return a.beats(results[quantity.b], by=lead, **options)
    return a.no_worse_than(results[quantity.b], margin=-lead, **options)


def suites(names, rng):
    """Yield the datasets of each claim, with its `across`."""
    for name in names:
        yield [name], "each"
    for _ in range(SUITES_IN_A_BATCH):
        chosen = rng.choice(names, SUITE_SIZE, replace=False).tolist()
        for across in ("typical", "mean", "each"):
            yield chosen, across


def judge_batch(study, population, start, estimates, stop_early):
    quantities = quantities_of(population)
    with study.lab(population, start, stop_early=stop_early) as lab:
        results = study.evaluate(lab, population, range(start, start + BATCH), quantities)
        for names, across in suites(results.datasets, np.random.default_rng(start)):
            own, several = results.where(dataset=names), len(names) > 1
            # An average over datasets varies less than one dataset does.
            shrink = 1 if across == "each" else np.sqrt(len(names))
            for quantity in quantities:
                truth, spread = estimates.loc[quantity]
                for place, depth in PLACES.items():
                    verdict = claim_better(own, quantity, truth, depth * spread / shrink, across)
                    used, planned = re.search(r"(\d+) of (\d+) folds", str(verdict)).groups()
                    kind = "difference" if quantity.b else "bound"
                    yield {
                        "case": f"{len(names)} datasets, {across}" if several else kind,
                        "place": place,
                        "status": verdict.status,
                        "share": int(used) / int(planned),
                    }


def compare(study, population, samples):
    verdicts = study.verdicts(population, quantities_of(population), samples)
    estimates = verdicts.groupby(list(Quantity._fields)).estimate.agg(["mean", "std"])
    full, early = (
        pd.DataFrame(
            row
            for start in samples[::BATCH]
            for row in judge_batch(study, population, start, estimates, stop_early)
        )
        for stop_early in (False, True)
    )
    return early.assign(
        same=full.status == early.status,
        saved=1 - early.share,
        holds_in_full=full.status == "holds",
        holds=early.status == "holds",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the fits are kept")
    parser.add_argument("data", type=Path, help="the folder of the UCI tables")
    parser.add_argument("--samples", type=int, default=100, help="from each population")
    options = parser.parse_args()
    study, samples = Study(options.folder, options.data), range(options.samples)
    claims = pd.concat(
        compare(study, each, samples) for each in POPULATIONS if each.name in STUDIED
    )
    rows = [
        (*key, len(own), *own[["same", "saved", "holds_in_full", "holds"]].mean())
        for key, own in claims.groupby(["case", "place"])
    ]
    headings = ("Claim", "Put", "Verdicts", "Same", "Fits saved", "Holds in full", "Holds stopping")
    print_table(headings, rows)
    print(f"{claims.same.mean():.2%} of {len(claims)} verdicts agree")
    return int(claims.same.mean() < TARGET)


if __name__ == "__main__":
    sys.exit(main())
