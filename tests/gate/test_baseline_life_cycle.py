import html
import json
import subprocess
import sys

import pytest

FEATURES = """
    def _clip(X):
        return X.clip(0, {limit})

    def prepare(X):
        {comment}
        return _clip(X)
"""
TESTS = """
    import pytest
    from sklearn.naive_bayes import GaussianNB
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer
    from pytest_mlexp import Dataset
    from features import prepare

    MODELS = {
        "prepared": make_pipeline(FunctionTransformer(prepare), GaussianNB()),
        "plain": GaussianNB(),
    }

    @pytest.mark.mlexp(algorithms=MODELS, datasets=[Dataset.from_sklearn("breast_cancer")])
    def test_gate(mlexp, algorithm, dataset):
        assert mlexp.evaluate(algorithm, dataset, cv=10).no_regression(margin=0.02)
"""


def test_the_life_of_a_baseline_under_xdist(project):
    project.write("tests/test_models.py", TESTS)
    project.write("tests/features.py", FEATURES.format(limit=1e6, comment=""))
    baseline = project.path / "tests/test_models.baseline.jsonl"

    missing = project.run("-n2")
    assert missing.code == 1
    assert "--mlexp-update-baseline" in missing.output
    assert not baseline.exists()

    assert project.run("-n2", "--mlexp-update-baseline").code == 0
    written = baseline.read_text()

    project.write("tests/features.py", FEATURES.format(limit=2e6, comment="X = X * 1.0"))
    fresh_clone = project.run("-n2", "--mlexp-db=other.db", "--mlexp-seed=random")
    assert fresh_clone.code == 0, fresh_clone.output

    project.write("tests/features.py", FEATURES.format(limit=0.005, comment=""))
    regression = project.run("-n2")
    assert regression.outcomes == {
        "test_gate[prepared-breast_cancer]": "FAILED",
        "test_gate[plain-breast_cancer]": "PASSED",
    }
    assert "changed since the baseline: features.py (_clip)" in regression.output
    assert baseline.read_text() == written

    assert project.run("-n2", "--mlexp-update-baseline", "-k", "prepared").code == 0
    assert project.run("-n2").code == 0
    assert len(set(written.splitlines()) ^ set(baseline.read_text().splitlines())) == 2

    conflicted = f"<<<<<<< ours\n{written}=======\n{baseline.read_text()}>>>>>>> theirs\n"
    baseline.write_text(conflicted)
    damaged = project.run("-n2")
    assert damaged.code == 1
    assert "merge conflict" in damaged.output
    assert baseline.read_text() == conflicted


SHARED = """
    import os
    import pytest
    from sklearn.tree import DecisionTreeClassifier
    from pytest_mlexp import Dataset

    def evaluate(mlexp, name="iris"):
        tree = DecisionTreeClassifier(max_depth=int(os.environ.get("DEPTH", 3)))
        return mlexp.evaluate({"model": tree}, Dataset.from_sklearn(name), cv=3)

    @pytest.fixture(scope="module")
    def verdict(mlexp):
        return evaluate(mlexp).no_regression(margin=0.05)

    def test_first(verdict):
        assert verdict

    def test_second(verdict):
        assert verdict

    def test_parts(mlexp, subtests):
        results = evaluate(mlexp)
        assert results.no_regression(margin=0.05)
        with subtests.test("floor"):
            assert results.mean() > 0.8

    class TestCases:
        @pytest.mark.parametrize("name", ["iris", "wine"])
        def test_old_name(self, mlexp, name):
            assert evaluate(mlexp, name).no_regression(margin=0.05)
"""


def test_entries_outlive_selections_renames_and_failed_subtests(project):
    pytest.importorskip("_pytest.subtests")
    project.write("test_it.py", SHARED)
    baseline = project.path / "test_it.baseline.jsonl"

    def means():
        entries = map(json.loads, baseline.read_text().splitlines()[1:])
        return {entry["test"]: entry["mean"] for entry in entries}

    assert project.run("--mlexp-update-baseline").code == 0
    before = means()

    project.write("test_it.py", SHARED.replace("test_old_name", "test_new_name"))
    selection = project.run("-k", "second or new_name")
    assert selection.code == 0
    assert "no longer exist: TestCases::test_old_name[iris]" in selection.output

    reports = [f"--mlexp-report=report.{kind}" for kind in ("md", "html", "json")]
    update = project.run("--mlexp-update-baseline", *reports, env={"DEPTH": "1"})
    after = means()
    assert after.pop("test_parts") == before["test_parts"]
    assert list(after) == [
        *(f"TestCases::test_new_name[{n}]" for n in ("iris", "wine")),
        "fixture verdict",
    ]
    move = f"{before['fixture verdict']:.3f} -> {after['fixture verdict']:.3f}, beyond the margin"
    history = subprocess.check_output(
        [sys.executable, "-m", "pytest_mlexp", "history"], cwd=project.path, text=True
    )
    written = [html.unescape(file.read_text()) for file in project.path.glob("report.*")]
    assert [move in text for text in (update.output, history, *written)] == [True] * 5
    assert " held" not in update.output


def test_the_update_flag_cannot_be_permanent(project):
    project.write("pytest.ini", "[pytest]\naddopts = --mlexp-update-baseline")
    run = project.run()
    assert run.code == pytest.ExitCode.USAGE_ERROR
    assert "would accept every drop" in run.output
