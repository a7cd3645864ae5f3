"""Whatever goes wrong, the run ends, is not green, and keeps what it finished."""

import os
import signal
import time

import pytest

LEARNERS = """
    import ctypes, os, time
    import pytest
    from sklearn.dummy import DummyClassifier
    from pytest_mlexp import Dataset, reads

    IRIS = Dataset.from_sklearn("iris")

    class Odd(DummyClassifier):
        def __init__(self, act=None):
            super().__init__()
            self.act = act

        def fit(self, X, y):
            with reads():  # neither this process nor ctypes reads anything
                os.system("echo >> fits")
            if self.act == "raise":
                raise ZeroDivisionError("no margin left")  # the learner's own line
            if self.act == "exit":
                raise SystemExit(0)
            if self.act == "crash":
                os._exit(0)
            if self.act == "stop":
                ctypes.CDLL(None).exit(0)
            time.sleep({"hang": 600, "slow": 0.1}.get(self.act, 0))
            return super().fit(X, y)
"""


@pytest.fixture
def write(project):
    return lambda tests: project.write("test_faults.py", LEARNERS + tests)


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_learners_exception_fails_its_test_alone_with_its_traceback(project, write, workers):
    write("""
    @pytest.mark.parametrize("act", ["raise", "exit", "fine"])
    def test_act(mlexp, act):
        mlexp.evaluate(Odd(act), IRIS, cv=4)

    def test_warning(mlexp):
        from sklearn.linear_model import LogisticRegression
        mlexp.evaluate(LogisticRegression(max_iter=1), IRIS, cv=4)
    """)
    run = project.run(workers, "-Werror")

    assert run.code == 1
    assert run.outcomes == {
        "test_act[raise]": "FAILED",
        "test_act[exit]": "FAILED",
        "test_act[fine]": "PASSED",
        "test_warning": "FAILED",
    }
    assert "# the learner's own line" in run.output
    assert "Odd on iris (act=raise) failed in repeat 0, fold" in run.output
    assert "ConvergenceWarning" in run.output
    assert "resolve.py" not in run.output


@pytest.fixture(params=["fork", "no fork"])
def either_start(request, project):
    if request.param == "no fork":
        project.write("conftest.py", "import os; vars(os).pop('fork', None)")


@pytest.mark.usefixtures("either_start")
@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_a_time_limit_and_a_crash_are_stored_and_tried_again(project, write, workers):
    write("""
    @pytest.mark.parametrize("act", ["hang", "crash", "fine"])
    def test_act(mlexp, act):
        timeout = 0.5 if act == "hang" else None
        try:
            mlexp.evaluate(Odd(act), IRIS, cv=2, timeout=timeout)
        finally:
            mlexp.evaluate(Odd(act), IRIS, cv=2, timeout=timeout)
    """)
    run = project.run(workers, "--mlexp-timeout=60", "--import-mode=importlib")

    assert list(run.outcomes.values()) == ["PASSED", "FAILED", "FAILED"], run.output
    assert "passed the time limit of 0.5 s" in run.output
    assert set(project.query("SELECT cause FROM failures")) == {("timeout",), ("crash",)}
    assert len((project.path / "fits").read_text()) >= 6
    assert len(project.query("SELECT * FROM folds")) == 2


@pytest.mark.parametrize(
    ("act", "either_start"), [("crash", "no fork"), ("stop", "fork")], indirect=["either_start"]
)
def test_a_learner_that_ends_the_only_process_is_not_green_and_is_then_isolated(
    project, write, act, either_start
):
    write(f"""
    @pytest.mark.parametrize("act", ["fine", "{act}", "slow"])
    def test_act(mlexp, act):
        mlexp.evaluate(Odd(act), IRIS, cv=2)
    """)
    first, second = project.run(), project.run()

    assert first.code == pytest.ExitCode.INTERNAL_ERROR
    assert "told to end in the middle of a test" in first.output
    assert project.query("SELECT status FROM runs ORDER BY run_id") == [("error",), ("failed",)]
    assert project.query("SELECT DISTINCT run_id, cause FROM failures") == [
        (1, "crash"),
        (2, "crash"),
    ]
    assert list(second.outcomes.values()) == ["PASSED", "PASSED", "FAILED"]
    assert second.counts == (2, 2)


@pytest.mark.usefixtures("either_start")
def test_a_fold_that_kills_its_worker_does_not_go_round_them_all(project, write):
    write("""
    @pytest.mark.parametrize("attempt", range(6))
    def test_crash(mlexp, attempt):
        mlexp.evaluate(Odd("crash"), IRIS, cv=4)

    def test_fine(mlexp):
        mlexp.evaluate(Odd(), IRIS, cv=4)
    """)
    run = project.run("-n2")

    assert run.code == 1
    assert run.outcomes["test_fine"] == "PASSED"
    assert list(run.outcomes.values()).count("FAILED") == 6
    assert run.output.count("replacing crashed worker") <= 2
    assert set(project.query("SELECT cause FROM failures")) == {("crash",)}


def test_the_folds_of_a_killed_helper_are_fitted_by_another(project, write):
    write("""
    def test_slow(mlexp):
        assert len(mlexp.evaluate(Odd("slow"), IRIS, cv=30).frame()) == 30
    """)
    project.write(
        "conftest.py",
        """
        import os, sys, threading, time

        def pytest_configure(config):
            def die_when_helping():
                while not any(thread.name == "mlexp-helper" for thread in threading.enumerate()):
                    time.sleep(0.05)
                while "pytest_mlexp.schedule.workers.xdist" not in sys.modules:
                    time.sleep(0.05)
                time.sleep(0.5)
                os._exit(1)

            if os.environ.get("PYTEST_XDIST_WORKER") in ("gw0", "gw1"):
                threading.Thread(target=die_when_helping, daemon=True).start()
        """,
    )
    run = project.run("-n2")

    assert "node down" in run.output
    assert (run.code, run.counts) == (0, (30, 0)), run.output


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_pytest_timeout_ends_a_hung_test_and_spares_the_next(project, write, workers):
    write("""
    import sys

    @sys.addaudithook
    def load_slowly(event, arguments):  # our start-up must not count against the first test
        if event == "import" and arguments[0] == "pytest_mlexp.lab":
            time.sleep(2.5)

    @pytest.mark.timeout(2)
    def test_hang(mlexp):
        mlexp.evaluate(Odd("hang"), IRIS, cv=4)

    def test_next(mlexp):
        mlexp.evaluate(Odd(), IRIS, cv=4)
    """)
    run = project.run(workers, "--dist=loadfile", "-p", "pytest_timeout")

    assert run.code == 1
    assert run.outcomes == {"test_hang": "FAILED", "test_next": "PASSED"}
    assert "INTERNALERROR" not in run.output


@pytest.mark.parametrize(
    ("ending", "arguments", "status"),
    [("assert False", "-x", "failed"), ("pytest.exit('enough')", "-v", "interrupted")],
)
def test_a_run_that_is_cut_short_releases_its_helpers(project, write, ending, arguments, status):
    write(f"""
    def test_first(mlexp):
        mlexp.evaluate(Odd(), IRIS, cv=4)
        {ending}

    def test_second(mlexp):
        mlexp.evaluate(Odd("hang"), IRIS, cv=4)
    """)
    run = project.run("-n2", "--dist=loadfile", "--max-worker-restart=0", arguments)

    assert run.code in (1, 2)
    assert run.counts == (4, 0)
    assert "INTERNALERROR" not in run.output
    assert project.query("SELECT status FROM runs") == [(status,)]


@pytest.mark.parametrize(
    ("workers", "ending", "status"),
    [
        ("-n0", signal.SIGINT, "interrupted"),
        ("-n2", signal.SIGINT, "interrupted"),
        ("-n2", signal.SIGKILL, "killed"),
    ],
)
def test_a_stopped_run_keeps_its_folds_and_resumes(project, write, workers, ending, status):
    write("""
    def test_slow(mlexp):
        mlexp.evaluate(Odd("slow"), IRIS, cv=40)
    """)
    # A suite that a shell runs in the background inherits an ignored SIGINT.
    project.write(
        "conftest.py", "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    )
    process = project.start(workers, start_new_session=True)
    fits = project.path / "fits"
    while process.poll() is None and not (fits.exists() and len(fits.read_text()) >= 28):
        time.sleep(0.02)
    os.killpg(process.pid, ending)
    stopped = project.finish(process)
    resumed = project.run()

    assert stopped.code in (2, -signal.SIGKILL)
    assert "INTERNALERROR" not in stopped.output
    assert resumed.code == 0
    assert resumed.counts[1] > 0
    assert sum(resumed.counts) == 40
    assert project.query("SELECT status FROM runs ORDER BY run_id") == [(status,), ("passed",)]


@pytest.mark.parametrize(
    "fault",
    [
        """
        def pytest_runtest_logfinish():
            if "PYTEST_XDIST_WORKER" in os.environ:
                raise RuntimeError("broken hook")
        """,
        """
        def pytest_configure():
            from pytest_mlexp.schedule.recorder import Recorder
            Recorder.add_outcomes = lambda *arguments: 1 / 0
        """,
    ],
    ids=["in a worker", "in the board"],
)
def test_no_internal_error_exits_zero(project, write, fault):
    write("""
    @pytest.mark.xfail
    def test_excused(mlexp):
        mlexp.evaluate(Odd(), IRIS, cv=4)
    """)
    project.write("conftest.py", "\n        import os" + fault)

    assert project.run("-n2").code == 3
