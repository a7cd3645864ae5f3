"""A month of pull requests against a model whose table grows."""

import os

import pandas as pd
from sklearn.datasets import make_classification

MODEL = """
    import json
    from pathlib import Path

    from sklearn.linear_model import RidgeClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer


    def prepare(X):
        from loans.features import clean  # only while fitting

        return clean(X)


    def make_model():
        settings = json.loads(Path(__file__).with_name("settings.json").read_text())
        return make_pipeline(FunctionTransformer(prepare), RidgeClassifier(**settings))
"""
FEATURES = """
    import numpy as np
    import scaling

    NOISE = 0.0


    def clean(X):
        X = scaling.scale(X.to_numpy())
        return X + NOISE * np.sin(1e4 * X)
"""
TESTS = """
    from pathlib import Path

    from loans.model import make_model
    from pytest_mlexp import Dataset

    LOANS = Dataset.from_file(Path(__file__).parents[1] / "data/loans.csv", target="default")


    def test_model(mlexp):
        results = mlexp.evaluate({"model": make_model()}, LOANS, cv=5)
        assert results.no_regression(margin=0.03)
"""
# Ten releases, each with the model of one more small drop, and each gated against the one before.
DRIFT = """
    import pytest

    from loans import features
    from loans.model import make_model
    from test_loans import LOANS


    @pytest.mark.parametrize("step", range(10))
    def test_step(mlexp, monkeypatch, step):
        monkeypatch.setattr(features, "NOISE", 0.2 * (step + {shift}))
        assert mlexp.evaluate({{"model": make_model()}}, LOANS, cv=5).no_regression(margin=0.03)
"""
# What `pip install -e .` leaves for a src/ layout is a .pth file that names the folder.
SITE = "import site; site.addsitedir({!r})"

X, y = make_classification(2400, 6, n_informative=4, n_clusters_per_class=1, random_state=3)
TABLE = pd.DataFrame(X, columns=list("abcdef")).assign(default=y)


class Team:
    def __init__(self, repository, site):
        self.repository, self.site = repository, site
        site.mkdir()
        (site / "sitecustomize.py").write_text(SITE.format(str(site)))
        (site / "__editable__.loans-1.0.pth").write_text(str(repository.path / "src"))
        self.install_library("1.0", "X")
        repository.write("src/loans/__init__.py", "")
        repository.write("src/loans/model.py", MODEL)
        repository.write("src/loans/features.py", FEATURES)
        repository.write("src/loans/settings.json", '{"alpha": 1.0}')
        repository.write("tests/test_loans.py", TESTS)
        self.export(2000)

    def install_library(self, version, expression):
        (self.site / "scaling.py").write_text(f"def scale(X):\n    return {expression}\n")
        metadata = self.site / f"scaling-{version}.dist-info"
        for older in self.site.glob("scaling-*.dist-info"):
            older.rename(metadata)
        metadata.mkdir(exist_ok=True)
        (metadata / "RECORD").write_text("scaling.py,,\n")

    def export(self, rows, columns="abcde"):
        self.repository.write(
            "data/loans.csv", TABLE[:rows][[*columns, "default"]].to_csv(index=False)
        )

    def run(self, *arguments):
        path = os.pathsep.join(filter(None, [str(self.site), os.environ.get("PYTHONPATH")]))
        return self.repository.run(*arguments, env={"PYTHONPATH": path})

    def passes(self, *arguments):
        run = self.run(*arguments)
        assert run.code == 0, run.output
        assert "skipped" not in run.output
        return run

    def fails(self, cause, *arguments):
        run = self.run(*arguments)
        assert run.code == 1, run.output
        assert cause in run.output
        return run


BASE = "--mlexp-base=main"


def test_a_month_of_pull_requests(repository, tmp_path):
    team, git = Team(repository, tmp_path / "site-packages"), repository.git
    team.passes("--mlexp-update-baseline")
    repository.commit()

    # A library gets worse. The base runs on it too, so only the baseline file can tell.
    team.install_library("1.1", "X[:, :1]")
    team.fails("scaling (1.0 -> 1.1)")
    team.install_library("1.0", "X")

    # Rows arrive.
    git("checkout", "-b", "rows")
    team.export(2100)
    repository.commit()
    assert team.passes(BASE).counts == (5, 0)  # one model, on both sides

    # Meanwhile, a column is added and a setting tuned. Then the two branches merge.
    git("checkout", "-b", "tuning", "main")
    repository.edit("src/loans/settings.json", "1.0", "2.0")
    repository.commit()
    git("merge", "--no-edit", "rows")
    team.export(2100, "abcdef")
    before = git("status", "--porcelain"), git("count-objects"), git("worktree", "list")
    merged = team.passes(BASE, "-n2", "-v")
    assert "changed since main: ridgeclassifier__alpha (1.0 -> 2.0)" in merged.output
    assert merged.counts == (10, 0)
    assert (git("status", "--porcelain"), git("count-objects"), git("worktree", "list")) == before
    repository.commit()
    git("checkout", "main")
    git("merge", "tuning")
    git("tag", "release")

    # A bad setting comes in with new rows.
    team.export(2200, "abcdef")
    repository.edit("src/loans/features.py", "NOISE = 0.0", "NOISE = 9.0")
    assert team.fails("changed since main: loans/features.py (NOISE)", BASE).counts == (10, 0)

    # Another comes in with a renamed test. This second run on these rows refits none of the base.
    repository.edit("src/loans/features.py", "NOISE = 9.0", "NOISE = 8.0")
    repository.edit("tests/test_loans.py", "test_model", "test_scorecard")
    renamed = team.fails("this gate is in tests/test_loans.py::test_model", BASE, "-n2")
    assert "REFUTED" in renamed.output
    assert renamed.counts == (5, 5)
    git("checkout", "src", "tests")

    # Ten small drops each pass, and add up to one that the last release's tag catches.
    repository.write("tests/test_drift.py", DRIFT.format(shift=0))
    repository.commit()
    repository.write("tests/test_drift.py", DRIFT.format(shift=1))
    assert "10 passed" in team.passes(BASE, "tests/test_drift.py").output
    repository.edit("src/loans/features.py", "NOISE = 0.0", "NOISE = 2.0")
    team.fails("changed since release: loans/features.py", "--mlexp-base=release", "-k=test_model")
