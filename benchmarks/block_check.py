"""How often verdicts are marked heuristic because rows depend on their neighbours.

    python benchmarks/block_check.py FOLDER [--samples 150]

Independent rows should not be marked, even where the file is sorted by class. Rows that follow the
row before should be, because shuffled folds then pass too many false claims.
"""

import argparse
from functools import partial
from pathlib import Path

from simulation.measuring import Quantity, Study
from simulation.populations import (
    ACCURACY,
    RARE,
    REGRESSION,
    Population,
    classes,
    numbers,
    series,
    sorted_by_target,
)
from simulation.rates import cases_of, print_table

POPULATIONS = [
    Population("independent", classes, ACCURACY),
    Population("sorted by class", partial(sorted_by_target, draw=classes), ACCURACY),
    Population("sorted, 10% positive", partial(sorted_by_target, draw=RARE), ACCURACY),
    *(
        Population(f"correlation {r}", partial(series, correlation=r), ACCURACY)
        for r in (0.5, 0.9, 0.98)
    ),
    *(
        Population(
            f"regression, correlation {r}",
            partial(series, correlation=r, classify=False),
            REGRESSION,
        )
        for r in (0.0, 0.5, 0.9)
    ),
    Population("regression, sorted", partial(sorted_by_target, draw=numbers), REGRESSION),
]


def measure(study, population, samples):
    (metric,) = population.metrics
    quantities = [Quantity(metric, *arms) for arms in (["linear"], ["5-NN"], ["linear", "5-NN"])]
    cases = cases_of(study.verdicts(population, quantities, samples))
    if population.is_regression:  # a ceiling on a loss is always marked
        cases = cases[(cases.claim == "difference") | (cases.side == "above")]
    return population.name, *cases[["marked", "false", "false_unmarked"]].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the fits and verdicts are kept")
    parser.add_argument("--samples", type=int, default=150)
    options = parser.parse_args()
    study = Study(options.folder, data=None)
    rows = [measure(study, population, range(options.samples)) for population in POPULATIONS]
    print_table(("Rows", "Marked", "False passes", "False passes without the mark"), rows)


if __name__ == "__main__":
    main()
