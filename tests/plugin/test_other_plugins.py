"""Living with pytest's own plugins, with other people's, and with tests that are no experiments."""

import json
import multiprocessing
import os
from xml.etree import ElementTree

import pytest

from pytest_mlexp.errors import UsageError

COIN = """
    import pytest

    def coin(mlexp, heads=1.0, name="coin"):
        def toss(rng):
            return {name: heads + rng.normal(scale=0.01)}

        return mlexp.trials(toss, repeats=8)
"""

# What pytest-forked does for a marked test. Its own release does not run on the newest pytest.
FORKING = """
    import os
    import pickle

    import pytest
    from _pytest.runner import runtestprotocol

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(item, nextitem):
        if not item.get_closest_marker("forked"):
            return None
        hook, file = item.config.hook, item.path.with_suffix(".reports")
        if (child := os.fork()) == 0:
            reports = runtestprotocol(item, log=False)
            data = [hook.pytest_report_to_serializable(config=item.config, report=each)
                    for each in reports]
            file.write_bytes(pickle.dumps(data))
            os._exit(0)
        os.waitpid(child, 0)
        for data in pickle.loads(file.read_bytes()):
            report = hook.pytest_report_from_serializable(config=item.config, data=data)
            hook.pytest_runtest_logreport(report=report)
        item.session._setupstate.teardown_exact(nextitem)
        return True
"""


def test_objects_that_were_there_before_an_experiment_can_be_collected(project):
    project.write(
        "test_memory.py",
        """
        import gc
        import weakref

        class Network:
            def __init__(self):
                self.layers = [self]

        LOADED = [Network()]

        def test_freed(mlexp):
            network = weakref.ref(LOADED.pop())
            gc.collect()
            assert network() is None and gc.isenabled()
        """,
    )

    assert project.run().outcomes == {"test_freed": "PASSED"}


@pytest.mark.parametrize(
    "options", ["--no-summary", "-pno:terminal -pno:debugging -pno:junitxml -pno:cacheprovider"]
)
def test_an_error_at_the_end_is_shown_once_whatever_is_switched_off(project, options):
    project.write("test_plain.py", "def test_it(mlexp): ...")
    run = project.run("--mlexp-fold=a/b/0/0", *options.split(), listing=False)

    assert run.code == pytest.ExitCode.INTERNAL_ERROR
    assert run.output.count("ERROR: no selected test has the fold a/b/0/0") == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_forked_experiment_is_refused_and_other_tests_may_fork(project, workers):
    project.write("conftest.py", FORKING)
    project.write(
        "test_forks.py",
        COIN
        + """
    @pytest.fixture(scope="module")
    def results(mlexp):
        return coin(mlexp)

    @pytest.mark.forked
    def test_first(mlexp): assert coin(mlexp).at_least(0)

    def test_unforked(results): assert results.at_least(0)

    @pytest.mark.forked
    def test_later(results): assert results.at_most(2)

    @pytest.mark.forked
    def test_plain(): ...
    """,
    )
    run = project.run(workers)

    assert run.outcomes == {
        "test_first": "ERROR",
        "test_unforked": "PASSED",
        "test_later": "ERROR",
        "test_plain": "PASSED",
    }
    assert "Drop --forked" in run.output


def test_only_the_last_attempt_at_a_test_is_recorded(project):
    pytest.importorskip("pytest_rerunfailures")
    project.write(
        "test_retried.py",
        COIN
        + """
    HEADS = [1.0, 0.0]

    @pytest.fixture(scope="module")
    def shared(mlexp):
        assert coin(mlexp).at_most(3)

    def test_always_false(mlexp, shared): assert coin(mlexp).at_least(2)

    def test_true_at_last(mlexp): assert coin(mlexp, HEADS.pop()).at_least(0.5)
    """,
    )
    options = ["--reruns=2", "--mlexp-report=r.json", "--junitxml=j.xml", "-ojunit_family=xunit1"]
    run = project.run("-p", "pytest_rerunfailures", *options)

    claims = json.loads((project.path / "r.json").read_text())["claims"]
    assert sorted(claim["status"] for claim in claims) == ["holds", "holds", "refuted"]
    assert "an earlier attempt at test_retried.py::test_true_at_last: REFUTED" in run.output
    assert "an earlier attempt at test_retried.py::test_always_false" not in run.output
    *_, last = ElementTree.parse(project.path / "j.xml").iter("testcase")
    assert [each.get("value")[:5] for each in last.iter("property")] == ["HOLDS"]


@pytest.mark.parametrize(("family", "parent"), [("xunit2", "testsuite"), ("legacy", "testcase")])
def test_junit_has_the_claims_where_its_schema_allows_them(project, family, parent):
    test = "\n    def test_it(mlexp): assert coin(mlexp, name='red\\x1b[31m').at_least(0)"
    project.write("test_coin.py", COIN + test)
    run = project.run("--junitxml=j.xml", f"-ojunit_family={family}")

    junit = ElementTree.parse(project.path / "j.xml")
    [entry] = junit.iter("property")
    assert junit.findall(f".//{parent}/properties/property") == [entry]
    assert "red\\x1b[31m" in entry.get("name")
    assert entry.get("value").startswith("HOLDS")
    assert "\x1b" not in run.output


def test_pytest_still_hears_of_an_error_in_the_last_garbage(project):
    project.write(
        "test_garbage.py",
        """
        import gc

        class Leaky:
            def __del__(self): raise OSError("never closed")

        def test_it(mlexp):
            gc.disable()
            leaky = Leaky()
            leaky.me = leaky
        """,
    )
    run = project.run("-Werror::pytest.PytestUnraisableExceptionWarning")

    assert run.code != 0
    assert "never closed" in run.output


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_lab_refuses_to_work_in_a_forked_process(lab):
    def use_it():
        with pytest.raises(UsageError, match="belongs to another process"):
            lab.trials(lambda rng: {"x": rng.random()}, repeats=2)

    child = multiprocessing.get_context("fork").Process(target=use_it)
    child.start()
    child.join()

    assert child.exitcode == 0
