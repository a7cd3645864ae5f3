"""Scores depend on the root seed alone, and folds travel to whoever is idle."""

import socket
import subprocess
import sys
from collections import Counter

import pytest
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedKFold

from tests.fit.oracle import cross_validated
from tests.project import Project

SUITE = """
    import os
    import pytest
    from sklearn.datasets import make_moons
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import SGDClassifier
    from sklearn.naive_bayes import GaussianNB
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from pytest_mlexp import Dataset

    ALGORITHMS = {
        "forest": RandomForestClassifier(3),
        "sgd": make_pipeline(StandardScaler(), SGDClassifier(loss="log_loss")),
    }
    DATASETS = [Dataset.from_sklearn("wine"), Dataset.from_function(make_moons, name="moons")]
    if os.environ.get("MORE"):
        ALGORITHMS = {"bayes": make_pipeline(StandardScaler(), GaussianNB()), **ALGORITHMS}
        DATASETS.insert(0, Dataset.from_sklearn("iris"))
    OPTIONS = {"cv": 5, "metrics": ["accuracy", "neg_log_loss"]}

    @pytest.mark.mlexp(algorithms=ALGORITHMS, datasets=DATASETS)
    def test_one(mlexp, algorithm, dataset):
        assert mlexp.evaluate(algorithm, dataset, **OPTIONS).at_least(0.5)

    def test_all(mlexp):
        assert mlexp.evaluate(ALGORITHMS, DATASETS, **OPTIONS)["forest"].at_least(0.5)
"""
REVERSED = """
    import os

    def pytest_collection_modifyitems(items):
        if os.environ.get("REVERSE"):
            items.reverse()
"""


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("suite"))
    project.write("test_suite.py", SUITE)
    project.write("conftest.py", REVERSED)
    project.first = project.run("-n0", env={"PYTHONHASHSEED": "1"})
    return project


def test_a_run_gives_the_scores_of_cross_validate_and_fits_each_fold_once(suite):
    X, y = load_wine(return_X_y=True)
    splits = StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)
    expected = cross_validated(RandomForestClassifier(3), X, y, splits, "accuracy")

    assert [suite.scores()["forest", "wine", 0, fold, "accuracy"] for fold in range(5)] == expected
    assert (suite.first.code, suite.first.counts) == (0, (20, 0))
    assert suite.first.outcomes["test_one[sgd-moons]"] == "PASSED"
    assert len(suite.query("SELECT * FROM scores")) == 40
    assert suite.query("SELECT status, seed FROM runs") == [("passed", 0)]


@pytest.mark.parametrize(
    ("arguments", "env"),
    [
        ("-n2 --dist=load -Werror", {"PYTHONHASHSEED": "2"}),
        ("-n4 --dist=worksteal", {}),
        ("-n2 --dist=loadfile", {"MORE": "1"}),
        ("-n2 --dist=loadscope --import-mode=importlib", {}),
        ("-n2 --dist=loadgroup --mlexp-timeout=60", {}),
        ("-n2 --dist=each", {}),
        ("-n0", {"REVERSE": "1", "PYTHONHASHSEED": "3"}),
        ("-n0 -k test_all", {"MORE": "1"}),
    ],
)
def test_scores_are_bit_identical_however_the_run_is_arranged(suite, tmp_path, arguments, env):
    database = tmp_path / "results.db"
    run = suite.run(*arguments.split(), f"--mlexp-db={database}", env=env)

    assert run.code == 0, run.output
    assert run.counts == (45 if "MORE" in env else 20, 0)
    assert len(suite.scores()) == 40
    assert suite.scores().items() <= suite.scores(database).items()


# Each fit waits until two processes have fitted, so a lone worker could not finish in time.
MEETING = """
    import os, pathlib, time
    import pytest
    from sklearn.dummy import DummyClassifier
    from pytest_mlexp import Dataset, reads

    class Meeting(DummyClassifier):
        def fit(self, X, y):
            with reads():  # the log is no input
                os.system(f"echo {{os.getpid()}} >> {log}")
                for _ in range(600):
                    if not os.system("test $(sort -u {log} | wc -l) -gt 1"):
                        return super().fit(X, y)
                    time.sleep(0.1)
            raise TimeoutError("no other process came")

    @pytest.mark.parametrize("attempt", range({tests}))
    def test_meeting(mlexp, attempt):
        assert mlexp.evaluate(Meeting(), Dataset.from_sklearn("iris"), cv=10).mean() > 0.3
"""


@pytest.mark.parametrize("tests", [1, 2], ids=["one test", "two tests want the same folds"])
def test_workers_share_the_folds_and_fit_none_twice(project, tests):
    log = project.path / "pids"
    project.write("test_meeting.py", MEETING.format(log=log, tests=tests))
    run = project.run("-n2")

    assert run.code == 0, run.output
    fits = Counter(log.read_text().split())
    assert (len(fits), run.counts) == (2, (10, 0))
    assert 10 <= fits.total() <= 10 + 2 * (tests - 1)  # each may spot-check the other's folds


def test_slow_folds_are_shared_although_quick_ones_came_before(project):
    project.write(
        "test_pace.py",
        """
        import os, time

        def pause(rng, seconds):
            time.sleep(seconds)
            return {"process": os.getpid()}

        def test_pace(mlexp):
            for tiny in range(4):
                mlexp.trials(pause, repeats=1, seconds=tiny * 1e-9)
            assert mlexp.trials(pause, repeats=20, seconds=0.3).frame().value.nunique() == 2
        """,
    )
    run = project.run("-n2")

    assert (run.code, run.counts) == (0, (24, 0)), run.output


SERVER = """
import execnet, socket, sys
from execnet.script import socketserver
server = socket.socket(fileno=int(sys.argv[1]))
socketserver.execmodel = execnet.gateway_base.get_execmodel("main_thread_only")
socketserver.startserver(server, loop=False)
"""


def test_workers_that_share_no_folder_with_the_controller(project, tmp_path):
    log, servers, arguments = tmp_path / "pids", [], []
    project.write("test_meeting.py", MEETING.format(log=log, tests=1))
    for name in ("far", "farther"):
        (tmp_path / name).mkdir()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            command = [sys.executable, "-c", SERVER, str(listener.fileno())]
            options = {"pass_fds": [listener.fileno()], "env": project.environment()}
            servers.append(subprocess.Popen(command, cwd=tmp_path / name, **options))
            arguments.append(f"--tx=socket=127.0.0.1:{listener.getsockname()[1]}//chdir=copy")
    try:
        run = project.run("--dist=load", *arguments, f"--rsyncdir={project.path}", project.path)
    finally:
        for server in servers:
            server.kill()
            server.wait()

    assert run.code == 0, run.output
    assert set(log.read_text().split()) == {str(server.pid) for server in servers}
    assert len(project.scores()) == 10
    assert not list(tmp_path.glob("far*/**/results.db"))


def test_a_helper_hands_back_what_only_the_test_can_fit(project):
    project.write(
        "test_private.py",
        """
        import os, threading, time
        import pytest
        from sklearn.dummy import DummyRegressor
        from pytest_mlexp import Dataset

        DIABETES = Dataset.from_sklearn("diabetes")
        OFFSET = 0

        class Constant(DummyRegressor):
            def predict(self, X):
                time.sleep(0.1)
                return X[:, 0] * 0 + OFFSET + int(os.environ.get("EXTRA", 0))

        def said(lab, model):
            first = {"first": lambda model, X, y: model.predict(X)[0]}
            return set(lab.evaluate(model, DIABETES, cv=10, metrics=first).frame().value)

        def process(rng, attempt):
            time.sleep(0.05)
            return {"id": os.getpid()}

        def test_private(mlexp, monkeypatch):
            # Without a helper at work, the rest would prove nothing.
            attempts = (mlexp.trials(process, repeats=10, attempt=n) for n in range(200))
            assert any(each.frame().value.nunique() == 2 for each in attempts)
            # One difference at a time, so that neither check can stand in for the other.
            with monkeypatch.context() as patch:
                patch.setenv("EXTRA", "5")
                assert said(mlexp, Constant()) == {5}
            monkeypatch.setitem(globals(), "OFFSET", 7)
            assert said(mlexp, Constant()) == {7}
            lock = threading.Lock()

            class Locked(Constant):
                def predict(self, X):
                    with lock:
                        return super().predict(X) + 1

            assert said(mlexp, Locked()) == {8}
        """,
    )
    run = project.run("-n2")

    assert run.code == 0, run.output


def test_a_helper_fits_under_the_thread_cap_after_its_own_test_has(project):
    project.write(
        "test_cap.py",
        """
        import os, time
        from threadpoolctl import threadpool_info

        def look(rng, seconds):
            time.sleep(seconds)
            return {"threads": max(p["num_threads"] for p in threadpool_info()), "pid": os.getpid()}

        def test_short(mlexp):
            mlexp.trials(look, repeats=1, seconds=0)

        def test_long(mlexp):
            results = mlexp.trials(look, repeats=30, seconds=0.2)
            [threads], [pids] = results.values("threads"), results.values("pid")
            assert (set(threads), len(set(pids))) == ({1}, 2)
        """,
    )
    run = project.run("-n2", env={"OPENBLAS_NUM_THREADS": "2"})

    assert run.code == 0, run.output
