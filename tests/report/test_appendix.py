import platform
import shutil
import subprocess
from functools import partial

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
        "3-fold cross-validation, repeated 2 times.",
        "**wine**: 2 random splits, with 20% of the rows in the test part.",
        "`DecisionTreeClassifier(max_depth=1)`",
        r"**label\_noise**: 0, 0.1",
        f"scikit-learn {sklearn.__version__}",
        platform.machine(),
        f"Lab(seed={lab.seed})",
    ]:
        assert expected in text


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
