"""A type checker finds mistakes in a user's file, and no others."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

USER = """
import numpy as np
from sklearn.model_selection import KFold
from sklearn.naive_bayes import GaussianNB

from pytest_mlexp import Dataset, Lab, LabelNoise, Metric
from pytest_mlexp import Datset  # wrong

def test_it(mlexp: Lab) -> None:
    data = Dataset(np.zeros((4, 1)), [0, 1, 0, 1], name="tiny")
    results = mlexp.evaluate({"a": GaussianNB()}, data, cv=KFold(2), factors=[LabelNoise([0.1])])
    mlexp.evaluate(GaussianNB(), [data], cv=10, metrics={"m": Metric("f1", pooled=True)})
    mlexp.evaluate(GaussianNB(), data, cv=[([0, 1], [2, 3])], metrics=["f1"])
    mlexp.evaluate(GaussianNB(), data, cv="ten")  # wrong
    assert results["a"].beats(results["b"], test="wilcoxon", across="typical").status == "holds"
    assert results["a"].beats(results["b"], test="wilcoxen")  # wrong
    assert results["a"].at_least(0.9, across="all")  # wrong
    assert results["a"].at_least("0.9")  # wrong
"""


def test_mypy_reports_the_wrong_lines(tmp_path):
    pytest.importorskip("mypy")
    file = tmp_path / "test_user.py"
    file.write_text(USER)

    # From the checkout, so that it shares the cache of the check on the source.
    command = [sys.executable, "-m", "mypy", file]
    output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout

    reported = {int(line) for line in re.findall(r"test_user\.py:(\d+): error", output)}
    wrong = {number for number, line in enumerate(USER.splitlines(), 1) if "# wrong" in line}
    assert reported == wrong, output
