"""How often a learner beats itself under other seeds, with fixed seeds and with `seeds=5`.

    python benchmarks/seeds.py [--samples 300]

Both arms are the same algorithm, so every claim that holds is false. A sound test passes 5%.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline
from sklearn.tree import ExtraTreeClassifier

from pytest_mlexp import Dataset, Lab

# Each depends on its seed far more than on its rows, which is the hard case.
LEARNERS = {
    "random tree": lambda seed: ExtraTreeClassifier(max_depth=3, random_state=seed),
    "network": lambda seed: MLPClassifier(
        (4,), max_iter=5, learning_rate_init=0.05, random_state=seed
    ),
}
DESIGNS = {"one split": [(np.arange(200), np.arange(200, 1000))], "3 folds": 3}


def beats_itself(lab, make, cv, sample, seeds):
    data = Dataset(*make_classification(1000, 8, random_state=sample), name="points")
    # A seed is derived from the parameter's path, so each arm's step has a name of its own.
    arms = {
        name: Pipeline([(f"{name}{sample}", make(2 * sample + offset))])
        for offset, name in enumerate("ab")
    }
    results = lab.evaluate(arms, data, cv=cv, seeds=seeds)
    a, b = results["a"], results["b"]
    return np.mean([verdict.status == "holds" for verdict in (a.beats(b), b.beats(a))])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=300)
    samples = range(parser.parse_args().samples)
    warnings.simplefilter("ignore", ConvergenceWarning)
    print("| Learner | Splits | Fixed seeds | `seeds=5` |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder) / "results.db") as lab:
        for learner, make in LEARNERS.items():
            for design, cv in DESIGNS.items():
                fixed, freed = (
                    np.mean([beats_itself(lab, make, cv, sample, seeds) for sample in samples])
                    for seeds in (None, 5)
                )
                print(f"| {learner} | {design} | {fixed:.1%} | {freed:.1%} |", flush=True)


if __name__ == "__main__":
    main()
