"""Measure `importance` and `improves` on sweeps of functions whose effects are known.

python benchmarks/importance.py
"""

import time

import numpy as np
import pandas as pd

from pytest_mlexp import Results

SWEEPS = 100


def bilinear(x, rng):
    return 2 * x.a + x.b + 2 * x.b * x.c + rng.normal(0, 0.5, len(x))


def ishigami(x, rng):
    return np.sin(np.pi * x.a) * (1 + 0.1 * (np.pi * x.c) ** 4) + 7 * np.sin(np.pi * x.b) ** 2


# The variance of each term, for dimensions that are uniform between -1 and 1.
VARIANCES = {
    bilinear: {"a": 4 / 3, "b": 1 / 3, "b x c": 4 / 9, "noise": 1 / 4},
    ishigami: {"a": (1 + np.pi**4 / 50) ** 2 / 2, "b": 49 / 8, "a x c": np.pi**8 * 8 / 22_500},
}


def sweep(function, points, seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.uniform(-1, 1, (points, 4)), columns=["a", "b", "c", "idle"])
    table = x.assign(algorithm="f", dataset="drawn", point=x.index, value=function(x, rng))
    return Results.from_table(table)


def study(function, points):
    sweeps = [sweep(function, points, seed) for seed in range(SWEEPS)]
    start = time.process_time()
    frames = [results.importance(interactions=True) for results in sweeps]
    seconds = (time.process_time() - start) / SWEEPS
    print(f"{function.__name__}, {points} points, {seconds:.2f} s of CPU each")
    variances = VARIANCES[function]
    for term in [*(name for name in variances if name != "noise"), "idle"]:
        true = variances.get(term, 0) / sum(variances.values())
        found = pd.concat(frame.reindex([term], fill_value=0.0) for frame in frames)
        covered = (found["low"] <= true) & (true <= found["high"])
        print(
            f"  {term:6} true {true:.3f}, mean {found['share'].mean():.3f}, "
            f"largest {found['share'].max():.3f}, inside the interval {covered.mean():.0%}"
        )


def trends(points, sweeps=1000):
    passes = {"idle": 0, "b": 0}
    for seed in range(sweeps):
        results = sweep(bilinear, points, seed)
        for name in passes:
            passes[name] += results.improves(along=name).status == "holds"
    idle, real = (count / sweeps for count in passes.values())
    print(f"improves, {points} points: passes {idle:.1%} along idle, and {real:.1%} along b")


if __name__ == "__main__":
    for points in (30, 60):
        trends(points)
    for function, points in ((bilinear, 30), (bilinear, 60), (bilinear, 300), (ishigami, 300)):
        study(function, points)
