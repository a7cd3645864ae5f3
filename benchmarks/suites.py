"""The files that speed.py runs: a workload, as a user would write it in each interface."""

HEAD = """
import pytest
import workloads
from pytest_mlexp import Dataset

ALGORITHMS, CV, METRICS, CLAIM = workloads.chosen()

def datasets():
    return [Dataset(X, y, name=name) for name, (X, y) in workloads.load().items()]
"""
ONE_TEST = """
def test_workload(mlexp):
    results = mlexp.evaluate(ALGORITHMS, datasets(), cv=CV, metrics=METRICS)
    if CLAIM:
        assert results[CLAIM[0]].beats(results[CLAIM[1]])
"""
MARKED = """
@pytest.mark.mlexp(algorithms=ALGORITHMS, datasets=datasets())
def test_workload(mlexp, algorithm, dataset):
    mlexp.evaluate(algorithm, dataset, cv=CV, metrics=METRICS)
"""
ONE_CLAIM = """
def test_claim(mlexp):
    results = mlexp.evaluate(ALGORITHMS, datasets())
    assert results[CLAIM[0]].beats(results[CLAIM[1]])
"""
DUMMIES = """
DUMMY = ALGORITHMS.pop("dummy")

@pytest.mark.mlexp(algorithms=ALGORITHMS, datasets=datasets())
def test_beats_a_dummy(mlexp, algorithm, dataset):
    results = mlexp.evaluate({"model": algorithm, "dummy": DUMMY}, dataset)
    assert results["model"].beats(results["dummy"])
"""
GATE = """
@pytest.mark.mlexp(datasets=datasets())
def test_no_worse(mlexp, dataset):
    assert mlexp.evaluate(ALGORITHMS, dataset).no_regression(margin=0.02)
"""
# Another seed changes every tree, and not the forest's quality.
HARMLESS_CHANGE = """
ALGORITHMS["forest"].set_params(random_state=1)
"""
SCRIPT = """
from pytest_mlexp import Lab
from test_one import test_workload

test_workload(Lab(workers=2))
"""
BY_HAND = """
import workloads
from scipy.stats import wilcoxon
from sklearn.model_selection import cross_val_score

def test_by_hand():
    workload, data = workloads.chosen(), workloads.load().values()
    a, b = (
        [cross_val_score(workload.algorithms[name], X, y, cv=workload.cv).mean() for X, y in data]
        for name in workload.claim
    )
    assert wilcoxon(a, b, alternative="greater").pvalue < 0.05
"""

FILES = {
    "test_one.py": HEAD + ONE_TEST,
    "test_marked.py": HEAD + MARKED,
    "test_claim.py": HEAD + ONE_CLAIM,
    "test_dummies.py": HEAD + DUMMIES,
    "test_gate.py": HEAD + GATE,
    "test_by_hand.py": BY_HAND,
    "script.py": SCRIPT,
}
