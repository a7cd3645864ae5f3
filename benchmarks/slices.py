"""How often claims on slices pass or are refuted falsely, and how long they take.

    python benchmarks/slices.py rates [--samples 200] [--metrics accuracy recall]
    python benchmarks/slices.py speed

Each sample is drawn from one population, and cut into equal slices along a feature that the
learners use. A slice's truth is its mean estimate over the samples, and the claim is put on it.
A false pass is counted for each slice, as if all the others were certain to hold. A false
refutation is counted for each sample, with every slice on its bound. Both are the worst case.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import Dataset, Lab
from pytest_mlexp.claims.evidence.sample import SeriesPair
from pytest_mlexp.claims.slices.evidence import measure_slices
from pytest_mlexp.scores.slicing import Slicing
from pytest_mlexp.stats.decision import holm

ALPHA = 0.05
LEARNERS = {
    "linear": LinearDiscriminantAnalysis(),
    "tree": DecisionTreeClassifier(min_samples_leaf=20),
}


def draw(seed, rows, counts):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    y = (X @ [0.5, 1, 1] + X[:, 1] * X[:, 2] + rng.logistic(0, 0.6, rows) > 0).astype(int)
    ranks = X[:, 0].argsort().argsort()
    meta = {str(count): ranks * count // rows for count in counts}
    return Dataset(X, y, name=f"sample {seed}", meta=meta)


def slice_errors(samples, arms, metric, count):
    """Return the rates of false passes and of false refutations."""
    evidence, estimates = [], []
    for results in samples:
        a, *b = (results[arm].series[0] for arm in arms)
        pair = SeriesPair(a, b[0] if b else None)
        slices = measure_slices(pair, results.metric(metric), Slicing((str(count),))).slices
        evidence.append([one.evidence for one in slices])
        estimates.append([one.a - (one.b or 0) for one in slices])
    truth = np.nanmean(estimates, axis=0)

    def p_values(side):
        return [
            [getattr(one, side)(true) if one else 1 for one, true in zip(row, truth, strict=True)]
            for row in evidence
        ]

    # A floor and a ceiling err differently, so the worse of the two is reported.
    sides = [np.array(p_values(side)) for side in ("p_greater", "p_less")]
    passes = max((p <= ALPHA).mean() for p in sides)
    return passes, max(np.mean([min(holm(row)) <= ALPHA for row in p]) for p in sides)


def gap_errors(samples, metric, count):
    """Return the same for a bound on the gap, which is put on the true largest gap."""
    sliced = [results["tree"].by(str(count)) for results in samples]
    truth = np.ptp(np.nanmean([each.table(metric)["tree"] for each in sliced], axis=0))
    statuses = pd.Series([each.differ_by_at_most(truth, metric=metric).status for each in sliced])
    return statuses.eq("holds").mean(), statuses.eq("refuted").mean()


def rates(lab, options):
    cv = RepeatedStratifiedKFold(n_splits=5, n_repeats=options.repeats, random_state=0)
    datasets = [draw(seed, options.rows, options.slices) for seed in range(options.samples)]
    samples = [lab.evaluate(LEARNERS, dataset, cv=cv) for dataset in datasets]
    print("| Metric | Claim | Slices | False passes | False refutations |\n" + "| --- " * 5 + "|")
    for metric in options.metrics:
        for count in options.slices:
            errors = {
                "difference": slice_errors(samples, ["tree", "linear"], metric, count),
                "bound": slice_errors(samples, ["tree"], metric, count),
                "gap": gap_errors(samples, metric, count),
            }
            for claim, (passes, refutations) in errors.items():
                print(f"| {metric} | {claim} | {count} | {passes:.1%} | {refutations:.1%} |")


def speed(lab, options):
    dataset = draw(0, 100_000, [50])
    learners = {"linear": LEARNERS["linear"], "bayes": GaussianNB()}
    fitted = {name: learner.fit(dataset.X, dataset.y) for name, learner in learners.items()}
    designs = {"score": lab.score(fitted, dataset)}
    learners = {"linear": LinearDiscriminantAnalysis(), "bayes": GaussianNB()}
    designs["10 x 10 folds"] = lab.evaluate(learners, dataset)
    print("| Design | Metric | CPU seconds | Verdict |\n" + "| --- " * 4 + "|")
    for design, results in designs.items():
        for metric in options.metrics:
            start = time.process_time()
            verdict = results["linear"].by("50").beats(results["bayes"], metric=metric)
            print(f"| {design} | {metric} | {time.process_time() - start:.1f} | {verdict.status} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["rates", "speed"])
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--rows", type=int, default=3000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--slices", type=int, nargs="+", default=[5, 20, 100])
    parser.add_argument("--metrics", nargs="+", default=["accuracy"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder) / "results.db") as lab:
        {"rates": rates, "speed": speed}[options.what](lab, options)


if __name__ == "__main__":
    main()
