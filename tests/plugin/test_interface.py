"""The options, the marker and the output."""

import json
import os
import pty
import re
import shlex
import subprocess
from xml.etree import ElementTree

import pytest

from pytest_mlexp.schedule.progress import describe

HEADER = """
    import pytest
    from sklearn.dummy import DummyClassifier
    from sklearn.naive_bayes import GaussianNB
    from pytest_mlexp import Dataset

    IRIS = Dataset.from_sklearn("iris")
    MODELS = {"bayes": GaussianNB(), "dummy": DummyClassifier()}
"""


def test_without_the_flag_experiments_are_skipped_and_nothing_heavy_loads(project):
    project.write(
        "test_plain.py",
        """
        import sys
        import pytest

        class Model:
            def fit(self): ...

        def test_fixture(mlexp): assert False

        @pytest.mark.mlexp
        def test_marker(): assert False

        @pytest.mark.parametrize("model", [Model()])
        def test_other(model):
            assert not {"numpy", "sqlalchemy", "sqlite3", "pandas"} & sys.modules.keys()
        """,
    )
    run = project.run(mlexp=False)

    assert (run.code, run.outcomes) == (0, {"test_other[model0]": "PASSED"})
    assert "mlexp: skipped 2 experiments; add --mlexp" in run.output
    assert not project.database.parent.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--mlexp --mlexp-seed=lucky", "--mlexp-seed cannot be 'lucky'"),
        ("--mlexp --mlexp-seed=-1", "from 0 to 4294967295"),
        ("--mlexp --mlexp-timeout=0", "above 0"),
        ("--mlexp --mlexp-report=report.pdf", ".html"),
        ("--mlexp --mlexp-fold=a/b/0/0 -n2", "Add -n0"),
        ("--mlexp-update-baseline", "needs --mlexp"),
    ],
)
def test_a_bad_option_stops_the_run_at_once(project, arguments, message):
    run = project.run(*arguments.split(), mlexp=False)

    assert run.code == pytest.ExitCode.USAGE_ERROR
    assert message in run.output


def test_a_marker_over_no_datasets_is_an_error_and_not_a_skip(project):
    marked = "import pytest\n@pytest.mark.mlexp({})\ndef test_it(mlexp, dataset): ...\n"
    project.write("test_empty.py", marked.format("datasets=[]"))
    project.write("test_typo.py", marked.format("dataset=[]"))
    run = project.run()

    assert run.code == 2
    assert "list of datasets is empty" in run.output
    assert "takes only the keywords" in run.output


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_verdicts_reach_the_failure_the_summary_junit_and_the_reports(project, workers):
    project.write(
        "conftest.py", "def pytest_addoption(parser): parser.addoption('--flavour', default='a')"
    )
    project.write("pytest.ini", "[pytest]\nmlexp_seed = 5\nmlexp_db = kept/runs.db\n")
    project.write(
        "test_claims.py",
        HEADER
        + """
    @pytest.fixture(scope="module")
    def results(mlexp):
        return mlexp.evaluate(MODELS, IRIS, cv=5)

    def test_true(results):
        assert results["bayes"].beats(results["dummy"])

    def test_false(results):
        assert results["dummy"].beats(results["bayes"])

    def test_forgotten(results):
        results["bayes"].at_least(0.5)

    def test_forgotten_in_a_thread(results):
        import threading
        thread = threading.Thread(target=results["bayes"].at_least, args=[0.4])
        thread.start()
        thread.join()

    @pytest.fixture
    def checked_afterwards(results):
        yield
        results["bayes"].at_least(0.3)

    def test_forgotten_in_teardown(checked_afterwards): ...

    @pytest.mark.xfail(strict=True, raises=AssertionError)
    def test_expected(results):
        assert results["dummy"].at_least(0.9)

    @pytest.mark.parametrize("data", [IRIS])
    @pytest.mark.parametrize("model", [GaussianNB()])
    def test_ids(mlexp, model, data):
        assert mlexp.seed == 5
        mlexp.evaluate(model, data, cv=5)
        sql = "SELECT * FROM scores WHERE algorithm = :name"
        assert len(mlexp.query(sql, {"name": "GaussianNB"})) == 5
        assert mlexp.results(test="test_ids").mean() > 0.9
    """,
    )
    reports = ["--junitxml=junit.xml", "--mlexp-report=out/r.json", "--mlexp-report=out/r.md"]
    run = project.run(workers, "--flavour=b c", *reports)

    assert run.outcomes == {
        "test_true": "PASSED",
        "test_false": "FAILED",
        "test_forgotten": "FAILED",
        "test_forgotten_in_a_thread": "FAILED",
        "test_forgotten_in_teardown": "ERROR",
        "test_ids[GaussianNB-iris]": "PASSED",
    }
    assert re.search(r"^E +REFUTED: dummy beats bayes", run.output, re.MULTILINE)
    assert re.search(r"^E +iris +0\.333 +0\.9", run.output, re.MULTILINE)
    assert "never looked at its verdict" in run.output
    assert "10 folds (10 fitted, 0 reused), 6 claims (4 held, 2 refuted), seed 5" in run.output
    [rerun] = re.findall(r"^E +rerun: (.*test_false.*)", run.output, re.MULTILINE)
    expected = ["test_claims.py::test_false", "--mlexp-seed=5", "--flavour=b c"]
    assert shlex.split(rerun) == ["pytest", "--mlexp", *expected]

    junit = ElementTree.parse(project.path / "junit.xml")
    [entry] = [each for each in junit.iter("property") if "::test_false]" in each.get("name")]
    assert entry.get("value").startswith("REFUTED: dummy beats bayes")
    assert len(json.loads((project.path / "out/r.json").read_text())["claims"]) == 6
    assert "dummy beats bayes" in (project.path / "out/r.md").read_text()
    stored = project.query(
        "SELECT status FROM claims WHERE test LIKE '%expected'", database="kept/runs.db"
    )
    assert stored == [("refuted",)]


def test_a_random_seed_is_drawn_once_and_the_commit_is_recorded(project):
    project.write(
        "test_seed.py",
        """
        import pytest

        @pytest.mark.parametrize("attempt", range(4))
        def test_seed(mlexp, attempt):
            assert mlexp.query("SELECT seed FROM runs").seed[0] == mlexp.seed
        """,
    )
    git = ["git", "-C", project.path, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in ("init -q", "add .", "commit -qm first"):
        subprocess.run([*git, *command.split()], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    run = project.run("-n2", "--mlexp-seed=random")

    [(seed, *state)] = project.query("SELECT seed, git_commit, git_dirty FROM runs")
    assert run.code == 0
    assert f"mlexp: seed {seed}" in run.output
    assert state == [commit, 0]


def test_one_fold_opens_in_the_debugger_even_if_it_is_stored(project):
    project.write(
        "test_debug.py",
        HEADER
        + """
    def test_twice(mlexp):
        mlexp.evaluate({"first": GaussianNB()}, IRIS, cv=5)
        mlexp.evaluate(MODELS, IRIS, cv=5)
    """,
    )
    process = project.start("--mlexp-fold=bayes/iris/0/3", stdin=subprocess.PIPE)
    run = project.finish(process, "p model, X.shape\nup\np 'fold', split.fold\nc\n")

    assert run.code == 0
    assert "(GaussianNB(), (120, 4))" in run.output
    assert "('fold', 3)" in run.output


def test_a_terminal_shows_the_progress_and_the_time_left(project):
    project.write(
        "test_slow.py",
        """
        import time

        def test_slow(mlexp):
            mlexp.trials(lambda rng: {"slept": time.sleep(0.1) is None}, repeats=20)
        """,
    )
    screen, terminal = pty.openpty()
    process = project.start(stdout=terminal)
    assert process.wait(120) == 0
    shown = os.read(screen, 2**16).decode()
    os.close(screen)
    os.close(terminal)

    assert re.search(r"mlexp: fitted \d+ of the 20 folds asked for so far, about \d+ s left", shown)
    assert describe(1200, 300, 75).endswith("1,500 folds asked for so far, about 1 min 15 s left")


def test_each_case_of_a_marker_has_its_own_name_for_a_shared_estimator(project):
    project.write(
        "test_names.py",
        HEADER
        + """
    @pytest.mark.mlexp(algorithms=dict.fromkeys(["nb", "nb-iris"], GaussianNB()), datasets=[IRIS])
    def test_it(mlexp, algorithm, dataset):
        assert mlexp.evaluate(algorithm, dataset, cv=5).at_least(0.5)
    """,
    )

    assert project.run().code == 0
    claims = project.query("SELECT test, claim FROM claims ORDER BY length(test)")
    assert [(test.partition("[")[2], claim.split()[0]) for test, claim in claims] == [
        ("nb-iris]", "nb"),
        ("nb-iris-iris]", "nb-iris"),
    ]
