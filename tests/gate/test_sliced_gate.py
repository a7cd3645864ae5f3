"""A gate on slices, under real pytest in a git repository."""

import json

MODEL = """
from sklearn.base import BaseEstimator, ClassifierMixin

COLUMN = "old"


class Model(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        assert list(X) == ["noise", "old", "new"]
        self.classes_ = sorted(set(y))
        return self

    def predict(self, X):
        return X[COLUMN].to_numpy()
"""
TEST = """
from model import Model
from pytest_mlexp import Dataset

LOANS = Dataset.from_file("loans.csv", target="y", meta=["region", "email"])


def test_all_rows(mlexp):
    assert mlexp.evaluate(Model(), LOANS, cv=5).no_regression(0.02)


def test_regions(mlexp):
    assert mlexp.evaluate(Model(), LOANS, cv=5).by("region").no_regression(0.02, strict=False)
"""
NORTH = "<i>north</i> | @team $x$"


def test_a_change_that_harms_one_slice_fails_the_sliced_gate_alone(repository):
    lines = ["noise,old,new,region,email,y"]
    for row in range(1500):
        y, is_north = row // 50 % 2, row % 5 == 0
        wrong = (row * 7 % 11 < 2, row * 7 % 11 < (5 if is_north else 0))
        old, new = (y ^ each for each in wrong)
        region = NORTH if is_north else "south"
        lines.append(f"{row * 0.618 % 1},{old},{new},{region},user{row}@example.org,{y}")
    repository.write("loans.csv", "\n".join(lines))
    repository.write("model.py", MODEL)
    repository.write("test_model.py", TEST)
    repository.commit()
    repository.edit("model.py", '"old"\n', '"new"\n')

    reports = [f"--mlexp-report=out/report.{ending}" for ending in ("html", "md", "json")]
    run = repository.run("--mlexp-base", "main", *reports)

    assert "1 failed, 1 passed" in run.output
    assert f"worse on region={NORTH}" in run.output
    assert f"on region={NORTH} (300 rows)" in run.output  # as a lead
    out = repository.path / "out"
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "<i>" not in page
    assert "region=&lt;i&gt;north&lt;/i&gt; | @team $x$ (300 rows)</text>" in page
    assert f"  region={NORTH} (300 rows)" in (out / "report.md").read_text(encoding="utf-8")
    claims = json.loads((out / "report.json").read_text(encoding="utf-8"))["claims"]
    assert [row["status"] for row in claims[0]["rows"]] == ["holds", "refuted", "holds"]
    for path in [*out.iterdir(), *(repository.path / ".mlexp").rglob("*")]:
        assert path.is_dir() or b"@example.org" not in path.read_bytes(), path
