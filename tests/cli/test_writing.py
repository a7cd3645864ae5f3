import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB

from pytest_mlexp import Dataset, Lab
from pytest_mlexp.records import MetricSpec
from pytest_mlexp.store import Store
from tests.store import samples
from tests.store.samples import experiment, record, use

FORMULA = "=1+1"
MACRO = r"[a_b] & \input{x}%"


@pytest.fixture
def scores(store):
    f1 = MetricSpec(key="f1", name="f1")
    a = experiment("a", FORMULA, MACRO, factors={"max_features": "sqrt", "n": 1})
    b = experiment("b", "tree", MACRO, factors={"max_features": 0.5, "n": 1.5})
    uses = [use([0.5, -1 / 3], experiment=a), use([1e-7, 3e-7], experiment=b)]
    record(store, [*uses, use([0.25, 0.25], experiment=b, metric=f1, position=1)])
    record(store, [], "no scores")


def test_csv_has_a_column_a_factor_and_no_formula(scores, cli):
    assert cli("export", "-o", "out/a.csv", "--metric", "accuracy").out == (
        "Wrote 4 rows to out/a.csv\n"
    )

    frame = pd.read_csv("out/a.csv")
    assert list(frame.algorithm) == [f"'{FORMULA}"] * 2 + ["tree"] * 2
    assert list(frame.value) == pytest.approx([0.5, -1 / 3, 1e-7, 3e-7], rel=1e-14, abs=0)
    assert list(frame.n) == [1, 1, 1.5, 1.5]


def test_parquet_keeps_names_as_they_are(scores, cli):
    cli("export", 1, "-o", "a.parquet")

    frame = pd.read_parquet("a.parquet")
    assert len(frame) == 6
    assert set(frame.algorithm) == {FORMULA, "tree"}
    assert set(frame.max_features) == {"sqrt", "0.5"}
    assert frame.n.dtype == float


def test_latex_is_a_table_of_means_with_names_as_text(scores, cli, folder):
    cli("export", "-o", "a.tex")

    lines = (folder / "a.tex").read_text().splitlines()
    name = r"{[}a\_b] \& \textbackslash{}input\{x\}\%"
    assert lines[0] == r"\begin{tabular}{lrr}"
    assert lines[2] == r"dataset & =1+1 & tree \\"
    assert lines[4] == name + r", max\_features=sqrt, n=1 & $0.083{\scriptstyle\,\pm 0.589}$ &  \\"
    assert r"&  & $2 \times 10^{-7}{" in lines[5]


def test_an_export_never_shows_two_experiments_as_one(store, cli, folder):
    deeper = experiment("deeper", algorithm_key="deeper-key")
    record(store, [use([0.5]), use([0.75], experiment=deeper, evaluation="second")])

    cli("export", "-o", "a.md")
    cli("export", "-o", "a.csv")

    header, _, row, *_ = (folder / "a.md").read_text(encoding="utf-8").splitlines()
    assert (header, row) == ("| dataset | tree v1 | tree v2 |", "| iris | 0.500 | **0.750** |")
    assert pd.read_csv("a.csv").experiment_id.nunique() == 2


def test_the_exported_table_is_that_of_compare(folder, cli):
    with Lab(store_targets=True) as lab:
        models = {"bayes": GaussianNB(), "guess": DummyClassifier()}
        results = lab.evaluate(models, Dataset.from_sklearn("iris"), cv=3)
        table = results.compare(against="guess")

    for name, text in [("a.tex", table.to_latex()), ("a.md", table.to_markdown())]:
        cli("export", "-o", name, "--against", "guess")
        assert (folder / name).read_text(encoding="utf-8") == text
    cli("report")
    assert "<b>0.9" in (folder / "report.html").read_text(encoding="utf-8").partition("●")[0]


def test_one_tests_scores_can_be_exported(store, cli, folder):
    other = experiment("other", "forest")
    record(store, [use([0.5], test="test_a"), use([0.75], experiment=other, test="test_b")])

    for name in ("a.csv", "a.md"):
        cli("export", "-o", name, "--test", "test_b")
        text = (folder / name).read_text(encoding="utf-8")
        assert ("forest" in text, "tree" in text) == (True, False)


def test_a_query_can_be_exported(scores, cli, folder):
    cli("export", "--sql", "select count(*) as n from scores", "-o", "a.csv")

    assert (folder / "a.csv").read_text() == "n\n6\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o a.xlsx", "End it in"),
        ("-o a.csv --metric r2", "It has accuracy, f1"),
        ("2 -o a.csv", "used no scores"),
        ("-o a.csv --sql nonsense", "Cannot run the query"),
        ("1 -o a.csv --sql x", "not both"),
        ("-o a.csv --against tree", "End the file's name in .tex"),
        ("-o a.csv --test nothing", "named like"),
        ("-o a.csv/b.csv", "a.csv"),
    ],
)
def test_a_refused_export_leaves_the_old_file(scores, cli, folder, arguments, message):
    (folder / "a.csv").write_text("old")

    outcome = cli("export", *arguments.split())

    assert outcome.status == 2
    assert message in outcome.err
    assert (folder / "a.csv").read_text() == "old"


def test_merge_can_be_repeated(folder, cli):
    for key in "ab":
        with Store(f"{key}.db") as shard:
            record(shard, [*samples.one_of_each(key), samples.fold(experiment=key, run=key)], key)

    assert cli("merge", "a.db", "b.db", "--db", "all.db").lines == [
        "a.db: added 1 run and 3 folds to all.db",
        "b.db: added 1 run and 1 fold to all.db",
    ]
    assert "added 0 runs and 0 folds" in cli("merge", "b.db", "--db", "all.db").out
    assert cli("query", "select count(*) from scores", "--db", "all.db").lines[1] == "4"


def test_prune_only_shows_until_told(store, cli):
    record(store, samples.one_of_each())
    record(store, [], "b")

    assert "Would remove 1 run (up to run 1), 1 claim and 2 folds" in cli("prune", "--keep", 1).out
    assert store.run_ids() == [1, 2]
    assert cli("prune", "--keep", 1, "--yes").out.startswith("Removed 1 run")
    assert store.run_ids() == [2]
    assert store.folds(["e"]) == []
