"""--mlexp-base, in real repositories. One run has many tests, since each starts two processes."""

import json
import shutil
import subprocess

import joblib
import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_iris
from sklearn.tree import DecisionTreeClassifier

from pytest_mlexp import UsageError
from pytest_mlexp.plugin.base import matching
from pytest_mlexp.plugin.base.checkout import check_out
from pytest_mlexp.plugin.base.protocol import GatedModel, ItemName

MODEL = """
    from sklearn.tree import DecisionTreeClassifier

    def make_model():
        return DecisionTreeClassifier(max_depth={depth})
"""
HEAD = """
    import os
    from pathlib import Path

    import joblib
    import numpy as np
    import pytest
    import sklearn
    from sklearn.compose import make_column_transformer
    from sklearn.metrics import make_scorer
    from sklearn.naive_bayes import GaussianNB
    from sklearn.pipeline import make_pipeline

    from pytest_mlexp import Dataset, LabelNoise
    from shop.model import make_model

    IRIS, WINE = Dataset.from_sklearn("iris"), Dataset.from_sklearn("wine")

    def gate(mlexp, model, data=IRIS, name="model", **options):
        return mlexp.evaluate({name: model}, data, cv=3, **options).no_regression(margin=0.05)

    @pytest.fixture(scope="module")
    def shared(mlexp):
        return gate(mlexp, make_model())
"""
PLAIN = """
    def test_plain(mlexp):
        assert gate(mlexp, make_model())
"""
BOTH = """
    def test_shared(shared):
        assert shared

    def test_ignored_data(mlexp):
        X = np.load(Path(__file__).parent / "private/X.npy")
        assert gate(mlexp, GaussianNB(), Dataset(X, IRIS.y, name="private"))

    def test_own_metric(mlexp):
        hits = make_scorer(lambda y, predicted: np.mean(y == predicted))
        options = {"factors": LabelNoise([0, 0.1]), "keep": {"n": lambda tree: tree.get_depth()}}
        assert gate(mlexp, make_model(), metrics={"hits": hits}, **options)

    def test_difference(mlexp):
        results = mlexp.evaluate({"a": make_model(), "b": GaussianNB()}, IRIS, cv=3)
        assert (results["a"].train - results["b"]).no_regression(margin=0.05)

    def test_settings_of_the_call(mlexp):
        with sklearn.config_context(assume_finite=True):
            results = mlexp.evaluate(GaussianNB(), WINE)
        verdict = results.no_regression(margin=0.05)
        assert verdict and "nothing that is tracked" in str(verdict)
        assert "evidence: 20 of 200 folds" in str(verdict)

    @pytest.mark.parametrize("folder", ["private", "lib"])
    def test_fitted(mlexp, folder):
        model = joblib.load(Path(__file__).parent / folder / "model.joblib")
        assert mlexp.score({"model": model}, IRIS).no_regression(margin=0.05)

    def test_slices(mlexp):
        results = mlexp.evaluate({"model": make_model()}, IRIS, cv=3)
        verdict = results.by("target").no_regression(margin=0.05)
        assert verdict.status == "refuted" and "target=2" in str(verdict)

    def test_two_gates(mlexp):
        assert gate(mlexp, GaussianNB(), WINE)
        assert gate(mlexp, make_model(), IRIS)
"""
THEN = """
    def test_algorithm_renamed(mlexp):
        assert gate(mlexp, make_model(), name="old")

    def test_gate_added(mlexp):
        mlexp.evaluate(make_model(), IRIS, cv=3)

    def test_column_dropped(mlexp):
        last = make_column_transformer(("passthrough", [3]))
        assert gate(mlexp, make_pipeline(last, GaussianNB()))

    def test_crash(mlexp):
        os._exit(3)

    def test_gate_inserted(mlexp):
        assert gate(mlexp, make_model())
"""
NOW = """
    def test_algorithm_renamed(mlexp):
        assert gate(mlexp, make_model(), name="new")

    def test_gate_added(mlexp):
        assert gate(mlexp, make_model())

    def test_column_dropped(mlexp):
        assert gate(mlexp, GaussianNB(), Dataset(IRIS.X[:, :3], IRIS.y, name="iris"))

    def test_crash(mlexp):
        assert gate(mlexp, make_model())

    def test_gate_inserted(mlexp):
        assert gate(mlexp, GaussianNB(), name="extra")
        assert gate(mlexp, make_model())

    def test_a_new_user(shared):
        assert shared

    def test_new(mlexp):
        assert gate(mlexp, make_model())

    def test_new_then_failing(mlexp):
        assert gate(mlexp, make_model())
        assert mlexp.evaluate(make_model(), IRIS, cv=3).mean() > 0.9
"""
# As setuptools installs a flat layout for editing: a finder that maps the package to its folder.
FINDER = """
import importlib.util, sys

class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "shop":
            return importlib.util.spec_from_file_location(name, {!r})

sys.meta_path.append(Finder)
"""


@pytest.fixture
def shop(repository):
    repository.write("lib/shop/__init__.py", "")
    repository.write("lib/shop/model.py", MODEL.format(depth=3))
    return repository


def save_fitted(shop, depth):
    model = DecisionTreeClassifier(max_depth=depth).fit(*load_iris(return_X_y=True))
    for folder in ("private", "lib"):
        joblib.dump(model, shop.path / folder / "model.joblib")


def test_each_gate_finds_its_model_in_the_base(shop, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        FINDER.format(str(shop.path / "lib/shop/__init__.py"))
    )
    shop.write(".gitattributes", "test_* export-ignore")
    shop.write("private/.gitignore", "*")
    np.save(shop.path / "private/X.npy", load_iris().data)
    shop.write("test_shop.py", HEAD + BOTH + PLAIN + THEN)
    save_fitted(shop, depth=3)
    shop.commit()
    save_fitted(shop, depth=1)
    shop.write("test_shop.py", HEAD + NOW + BOTH + PLAIN)
    shop.write("lib/shop/model.py", MODEL.format(depth=1))

    run = shop.run("--mlexp-base=HEAD", "--mlexp-report=r.json", env={"PYTHONPATH": str(tmp_path)})

    claims = {}
    for claim in json.loads((shop.path / "r.json").read_text())["claims"]:
        claims.setdefault(claim["test"].partition("::test_")[2], []).append(claim["status"])
    assert claims == {
        "a_new_user": ["refuted"],
        "algorithm_renamed": ["refuted"],
        "difference": ["refuted"],
        "fitted[lib]": ["refuted"],
        "gate_added": ["skipped"],
        "gate_inserted": ["refuted", "holds"],
        "ignored_data": ["holds"],
        "new": ["skipped"],
        "new_then_failing": ["skipped"],
        "own_metric": ["refuted"],
        "plain": ["refuted"],
        "settings_of_the_call": ["holds"],
        "slices": ["refuted"],
        "two_gates": ["refuted", "holds"],
    }, run.output
    assert run.outcomes["test_new_then_failing"] == "FAILED"
    assert "3 passed, 2 skipped" in run.output
    for words in (
        "changed since HEAD: max_depth (3 -> 1)",
        "in HEAD, new is called old",
        "this gate is new since HEAD",
        "cannot be fitted on today's data",
        "Its process ended",
        "loads today's model.joblib",
    ):
        assert words in run.output


BOOSTER = """
    import {library}

    def load(file):
        {load}
        return model

    @pytest.mark.parametrize("folder", ["private", "lib", "kept"])
    def test_booster(mlexp, folder):
        joblib.load(Path(__file__).parent / "lib/model.joblib")  # which the base holds
        model = load(str(Path(__file__).parent / folder / "{file}"))
        results = mlexp.score({{"model": model}}, Dataset.from_sklearn("diabetes"), metrics="r2")
        assert results.no_regression(margin=0.05)
"""


@pytest.mark.parametrize(
    ("library", "kind", "file"),
    [
        ("lightgbm", "LGBMRegressor", "model.txt"),
        ("xgboost", "XGBRegressor", "model.json"),
        ("catboost", "CatBoostRegressor", "model.bin"),
    ],
)
def test_a_model_that_compiled_code_loads_from_an_ignored_file_is_refused(
    shop, monkeypatch, tmp_path, library, kind, file
):
    booster = getattr(pytest.importorskip(library), kind)
    monkeypatch.chdir(tmp_path)  # CatBoost writes its logs here

    def save(rounds, *folders):
        model = booster(n_estimators=rounds).fit(*load_diabetes(return_X_y=True))
        for folder in folders:
            getattr(model, "booster_", model).save_model(str(shop.path / folder / file))

    load = f"model = {library}.{kind}(); model.load_model(file)"
    if library == "lightgbm":
        load = "model = lightgbm.Booster(model_file=file)"
    shop.write("pytest.ini", "[pytest]\npythonpath = lib")
    shop.write("private/.gitignore", "*")
    shop.write("kept/.gitignore", "")
    shop.write("test_shop.py", HEAD + BOOSTER.format(library=library, load=load, file=file))
    save_fitted(shop, depth=3)
    save(50, "private", "lib", "kept")
    shop.commit()
    save(1, "private", "lib")

    run = shop.run("--mlexp-base=HEAD")

    assert run.outcomes["test_booster[kept]"] == "PASSED", run.output
    assert run.outcomes["test_booster[private]"] == run.outcomes["test_booster[lib]"] == "FAILED"
    assert f"loads today's {file}" in run.output
    assert "REFUTED" in run.output


def test_an_installed_copy_of_the_project_is_not_the_base(shop, tmp_path):
    shop.write("pytest.ini", "[pytest]\naddopts = -n1\nfilterwarnings = error")
    shop.write("test_old.py", HEAD + PLAIN)
    shop.commit()
    (shop.path / "moved").mkdir()
    shop.git("mv", "test_old.py", "moved/test_moved.py")
    shop.git("mv", "pytest.ini", "moved")
    shop.write("lib/shop/model.py", MODEL.format(depth=1))
    site = tmp_path / "site-packages"
    shutil.copytree(shop.path / "lib/shop", site / "shop")

    # The plugin is loaded by its entry point, as it is for users.
    variables = {
        "PYTHONPATH": str(site),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "",
        "PYTEST_ADDOPTS": "",
    }
    run = shop.run("moved", "--mlexp-base=main", "-n0", env=variables)

    assert "REFUTED" in run.output
    assert "this gate is in test_old.py::test_plain" in run.output


@pytest.mark.parametrize(("reach", "file"), [("runpy.run_path", "py"), ("Path.read_text", "json")])
def test_reaching_todays_files_by_a_fixed_path_is_an_error(shop, reach, file):
    fixed = str(shop.path / f"fixed/settings.{file}")
    shop.write("pytest.ini", "[pytest]\npythonpath = lib")
    shop.write("conftest.py", f"import runpy\nfrom pathlib import Path\n{reach}(Path({fixed!r}))")
    shop.write("fixed/settings.py", "")
    shop.write("fixed/settings.json", "1")
    shop.write("test_shop.py", HEAD + PLAIN)
    shop.commit()
    shop.write("fixed/settings.json", "2")

    run = shop.run("--mlexp-base=main")

    assert run.code == 1
    assert "which is today's, so a model might be compared with itself" in run.output


def test_a_new_gate_leaves_the_report_amber(shop):
    shop.write("pytest.ini", "[pytest]\npythonpath = lib")
    shop.commit()
    shop.write("test_shop.py", HEAD + PLAIN)

    run = shop.run("--mlexp-base=main", "--mlexp-report=report.md")

    assert (run.code, "1 skipped" in run.output) == (0, True)
    assert (shop.path / "report.md").read_text(encoding="utf-8").startswith("### ⚠️")


def test_a_base_that_git_lacks_is_an_error_with_the_way_out(shop, tmp_path):
    for depth in (1, 2):
        shop.write("lib/shop/model.py", MODEL.format(depth=depth))
        shop.commit()
    clone = tmp_path / "clone"
    subprocess.run(["git", "clone", "-q", "--depth=1", shop.path.as_uri(), clone], check=True)
    for root, name, message in [
        (clone, "HEAD~1", "shallow clone.*fetch-depth: 0"),
        (shop.path, "--help", "no revision '--help'. Fetch it"),
        (tmp_path, "main", "not a git repository"),
    ]:
        with pytest.raises(UsageError, match=message):
            check_out(name, root, tmp_path / "base")


def models(*names):
    return {GatedModel(name[0], "", name[1]): name for name in names}


def test_a_renamed_gate_that_cannot_be_followed_is_an_error():
    def choose(wanted, *gone):
        gates = [
            matching.BaseGate(ItemName("t.py", f"test_{n}"), 0, each, None)
            for n, each in enumerate(gone)
        ]
        return matching.choose_gate(wanted, gates, (), renamed=True)

    assert choose(models("ax"), models("by"), models("az")).test.name == "test_1"
    assert choose(models("ax")) is None
    for gone in ([models("by")], [models("ay"), models("az")]):
        with pytest.raises(UsageError, match="may have been renamed"):
            choose(models("ax"), *gone)


def test_models_are_matched_by_name_or_as_the_only_one_left():
    def match(wanted, offered):
        found = matching.match_models(models(*wanted), models(*offered))
        return {now.algorithm + now.dataset: then.algorithm for now, then in found.items()}

    assert match(["ax", "ay", "bx"], ["ax"]) == {"ax": "a", "ay": "a"}
    assert match(["ax", "cx"], ["ax", "bx"]) == {"ax": "a", "cx": "b"}
    with pytest.raises(UsageError, match="not clear what became of which"):
        match(["cx", "dx"], ["ax", "bx"])


def test_a_test_that_keeps_its_name_and_loses_its_gate_has_left(tmp_path):
    then, now = tmp_path / "then.py", tmp_path / "now.py"
    then.write_text("def a(r): r.no_regression(0)\ndef b(): ...\nclass C:\n  def d(self): ...")
    now.write_text("def a(r): ...\ndef b(): 1")
    assert matching.functions_that_left(then, now) == ["a", "C::d"]
