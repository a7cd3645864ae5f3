"""How often false claims pass, and how often true ones do.

    python benchmarks/calibration.py FOLDER DATA [--samples 200] [--test halves] [--tuning]

Each population of simulation/populations.py gives many samples. All learners are evaluated on each
sample, and claims are made about their scores and differences. DATA holds the UCI tables letter,
satimage, sick, kr-vs-kp, mushroom and splice as ARFF files.

The worst of hundreds of rates is partly bad luck, so the worst cases are measured again on fresh
samples. The exit status is 1 if the cases that are not marked heuristic miss a target.

FOLDER keeps the fits and the verdicts, so a stopped study resumes. After a change to a statistical
test, delete FOLDER/verdicts: the claims are then judged again, and nothing is refitted.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd
from simulation.learners import CLASSIFIERS
from simulation.measuring import METRICS, Quantity, Study, quantities_of
from simulation.populations import POPULATIONS
from simulation.rates import QUANTITY, cases_of, describe, print_table

MEAN_TARGET = 0.05
WORST_TARGETS = {None: 0.11, "halves": 0.075}
FIRST_FRESH_SAMPLE = 100_000


def measure(study, populations, metrics, samples, test):
    verdicts = []
    for population in populations:
        if quantities := [each for each in quantities_of(population) if each.metric in metrics]:
            verdicts.append(study.verdicts(population, quantities, samples, test))
    return cases_of(pd.concat(verdicts))


def measure_again(study, populations, cases, samples, test):
    """Return the same cases, measured on other samples."""
    verdicts = []
    for population in populations:
        own = cases.loc[cases.population == population.name, list(Quantity._fields)]
        if quantities := sorted({Quantity(*row) for row in own.to_numpy()}):
            verdicts.append(study.verdicts(population, quantities, samples, test))
    return cases[[*QUANTITY, "side"]].merge(cases_of(pd.concat(verdicts)))


def print_summary(heading, groups):
    rows = [
        (name, len(cases), cases.false.mean(), cases.false.max(), cases.power.mean())
        for name, cases in groups
        if len(cases)
    ]
    print_table((heading, "Cases", "False passes", "At worst", "Power"), rows)


def by_claim(cases):
    return [(", ".join(key), own) for key, own in cases.groupby(["claim", "metric"])]


def report(cases):
    plain, marked = cases[~cases.heuristic], cases[cases.heuristic]
    parts = [
        ("all", plain),
        ("tuning", plain[~plain.held_out]),
        ("held out", plain[plain.held_out]),
    ]
    print_summary("Populations", [*parts, *plain.groupby("population", sort=False)])
    print_summary("Claim", by_claim(plain))
    print_summary(
        "Learner", [(name, plain[(plain.a == name) | (plain.b == name)]) for name in CLASSIFIERS]
    )
    print_summary("Marked heuristic", by_claim(marked))


def report_worst(first, again):
    rows = [
        (describe(case), case.false_first, case.false, case.error, case.power)
        for case in again.merge(first, on=[*QUANTITY, "side"], suffixes=("", "_first")).itertuples()
    ]
    print_table(("Claim", "False passes", "On fresh samples", "Standard error", "Power"), rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the fits and verdicts are kept")
    parser.add_argument("data", type=Path, help="the folder of the UCI tables")
    parser.add_argument("--samples", type=int, default=200, help="from each population")
    parser.add_argument("--worst", type=int, default=10, help="cases to measure again")
    parser.add_argument("--fresh-samples", type=int, default=400, help="for each of those")
    parser.add_argument("--test", choices=["halves"], help="by default, the design's own")
    parser.add_argument("--tuning", action="store_true", help="leave out held-out populations")
    parser.add_argument("--only", nargs="+", choices=[each.name for each in POPULATIONS])
    parser.add_argument("--metrics", nargs="+", choices=METRICS, default=METRICS)
    options = parser.parse_args()
    study = Study(options.folder, options.data)
    populations = [
        each
        for each in POPULATIONS
        if not (options.tuning and each.held_out) and each.name in (options.only or [each.name])
    ]
    cases = measure(study, populations, options.metrics, range(options.samples), options.test)
    cases.to_csv(options.folder / f"cases {options.test or 'default'}.csv", index=False)
    report(cases)
    plain = cases[~cases.heuristic].sort_values("false", ascending=False, kind="stable")
    worst, final = plain[: options.worst], list(plain.false[options.worst :])
    if len(worst):
        fresh = range(FIRST_FRESH_SAMPLE, FIRST_FRESH_SAMPLE + options.fresh_samples)
        again = measure_again(study, populations, worst, fresh, options.test)
        report_worst(worst, again)
        final += list(again.false)
    return int(plain.false.mean() > MEAN_TARGET or max(final) > WORST_TARGETS[options.test])


if __name__ == "__main__":
    sys.exit(main())
