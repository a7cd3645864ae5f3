import platform
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, RepeatedStratifiedKFold, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import Dataset, LabelNoise, UsageError
from pytest_mlexp.spec.estimators.description import as_call

ODD = "a_b 50% & --c"
IRIS = Dataset.from_sklearn("iris")


@pytest.fixture
def results(lab):
    models = {ODD: DecisionTreeClassifier(max_depth=1), "[$x$] #1 {^~}": GaussianNB()}
    data = Dataset(IRIS.X, IRIS.y, name="r&d_100%")
    return lab.evaluate(models, data, cv=RepeatedStratifiedKFold(n_splits=3, n_repeats=2))


def test_the_appendix_says_what_was_run(lab, results, tmp_path):
    split = ShuffleSplit(2, test_size=0.2)
    lab.evaluate(
        GaussianNB(), Dataset.from_sklearn("wine"), cv=split, factors=[LabelNoise([0, 0.1])]
    )

    lab.report(tmp_path / "a.md", appendix=True)

    text = (tmp_path / "a.md").read_text(encoding="utf-8")
    for expected in [
        r"| r\&d\_100% | 150 | 4 | 3 | 0.0% |",
        "| wine | 178 | 13 | 3 |",
        "**All other experiments**: 3-fold cross-validation, repeated 2 times.",
        "**wine**: 2 random splits, with 20% of the rows in the test part.",
        "`DecisionTreeClassifier(max_depth=1)`",
        r"**label\_noise**: 0, 0.1",
        f"scikit-learn {sklearn.__version__}",
        platform.system(),
        f"Lab(seed={lab.seed})",
    ]:
        assert expected in text


def test_an_algorithm_that_differs_between_datasets_names_them(lab, tmp_path):
    for depth, name in enumerate(["iris", "wine"], 1):
        tree = DecisionTreeClassifier(max_depth=depth)
        lab.evaluate({"tree": tree}, Dataset.from_sklearn(name), cv=2)

    lab.report(tmp_path / "a.md", appendix=True)

    text = (tmp_path / "a.md").read_text(encoding="utf-8")
    assert "**tree on wine**: `DecisionTreeClassifier(max_depth=2)`" in text


def test_the_manuals_script_is_short_and_writes_its_three_files(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "paper.md").read_text(encoding="utf-8")
    script = page.partition("```py\n")[2].partition("```")[0]
    monkeypatch.chdir(tmp_path)
    Path("uci").mkdir()
    header = "@relation r\n@attribute x numeric\n@attribute c {a,b}\n@attribute y {n,p}\n@data\n"
    for step in (3, 7):
        rows = (f"{i * step % 41 / 3},{'ab'[i % 3 > 0]},{'np'[i % 2]}\n" for i in range(30))
        Path(f"uci/{step}.arff").write_text(header + "".join(rows))

    exec(script, names := {})
    names["lab"].close()

    assert len(script.splitlines()) < 20
    assert {"table.tex", "ranks.pdf", "appendix.tex"} <= {path.name for path in tmp_path.iterdir()}


def test_an_appendix_is_latex_or_markdown(lab, results, tmp_path):
    with pytest.raises(UsageError, match="LaTeX or Markdown"):
        lab.report(tmp_path / "a.html", appendix=True)


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex"
)
def test_the_table_and_the_appendix_compile_with_names_as_text(lab, results, tmp_path):
    lab.report(tmp_path / "appendix.tex")
    (tmp_path / "table.tex").write_text(results.compare(against=ODD).to_latex())
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\begin{document}\input{table}\input{appendix}\end{document}"
    )

    run = partial(subprocess.run, cwd=tmp_path, capture_output=True, text=True, check=True)
    log = run(["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper"]).stdout

    assert "Overfull" not in log
    # LaTeX draws an underscore as a rule, which is no text.
    text = "".join(run(["pdftotext", "paper.pdf", "-"]).stdout.split()).replace("_", "")
    assert text.count("ab50%&--c") == 3
    assert text.count("r&d100%") == text.count("[$x$]#1") == 2


@pytest.mark.parametrize(
    ("estimator", "call"),
    [
        (SimpleImputer(), "SimpleImputer()"),
        (
            GridSearchCV(DecisionTreeClassifier(criterion="entropy"), {"max_depth": [1, None]}),
            "GridSearchCV(estimator=DecisionTreeClassifier(criterion='entropy'), "
            "param_grid={'max_depth': [1, None]})",
        ),
        (
            make_column_transformer((SimpleImputer(copy=False), ["age"])),
            "ColumnTransformer(transformers="
            "[('simpleimputer', SimpleImputer(copy=False), ['age'])])",
        ),
        (partial(round, ndigits=2), "round(ndigits=2)"),
    ],
)
def test_only_settings_that_differ_are_named(estimator, call):
    assert as_call(estimator) == call


def test_defaults_of_base_classes_count():
    xgboost = pytest.importorskip("xgboost")

    assert as_call(xgboost.XGBClassifier(max_depth=2)) == "XGBClassifier(max_depth=2)"


def test_a_secret_setting_is_hidden_at_any_depth():
    class Remote(GaussianNB):
        def __init__(self, api_key=None, options=None):
            self.api_key, self.options = api_key, options

    remote = Remote("first-made-up-value", {"password": "second-made-up-value"})

    call = as_call(GridSearchCV(remote, {}))

    assert "api_key=" in call
    assert "made-up" not in call
