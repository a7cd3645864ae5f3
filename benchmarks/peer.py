"""The fastest plain scikit-learn script that we know, on the workload that speed.py has chosen.

It runs cross_validate for each algorithm and dataset, spread over two cores by joblib, largest
first, with one thread each.
"""

import pickle
from pathlib import Path

import workloads
from joblib import Parallel, delayed, parallel_config
from sklearn.model_selection import cross_validate

if __name__ == "__main__":
    workload, data = workloads.chosen(), workloads.load()
    metrics = workload.metrics or ["accuracy"]
    pairs = [(name, dataset) for name in reversed(workload.algorithms) for dataset in data]
    pairs.sort(key=lambda pair: -len(data[pair[1]][1]))
    with parallel_config("loky", inner_max_num_threads=1):
        outcomes = Parallel(n_jobs=2)(
            delayed(cross_validate)(
                workload.algorithms[name], *data[dataset], cv=workload.cv, scoring=metrics
            )
            for name, dataset in pairs
        )
    scores = {
        (*pair, metric): outcome[f"test_{metric}"].tolist()
        for pair, outcome in zip(pairs, outcomes, strict=True)
        for metric in metrics
    }
    if workload.claim:
        from scipy.stats import wilcoxon

        a, b = ([sum(scores[name, each, metrics[0]]) for each in data] for name in workload.claim)
        print(wilcoxon(a, b, alternative="greater").pvalue)
    Path("peer.pickle").write_bytes(pickle.dumps(scores))
