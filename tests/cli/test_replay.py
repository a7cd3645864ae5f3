import shlex

import pytest

from pytest_mlexp.cli.replay import find_untrusted
from tests.store.samples import record


def test_paths_and_selection_options_are_trusted(tmp_path):
    recorded = ". a.py::test[../../x=1] -k 'a and b' --mlexp-threads=2 --mlexp-stop-early"

    assert find_untrusted(shlex.split(recorded), tmp_path) is None


@pytest.mark.parametrize(
    "recorded",
    [
        "-p plugin",
        "-o addopts=-pplugin",
        "-c other.ini",
        "--basetemp=data",
        "a.py -k",
        "--pyargs package",
        "--tx popen",
        "--mlexp-update-baseline",
        "--mlexp-dask=scheduler",
        "@arguments.txt",
        "-k @arguments.txt",
        "-k=-pplugin",
        "-- -pplugin",
        "../elsewhere.py",
        "/elsewhere.py",
    ],
)
def test_anything_else_is_shown_and_not_run(store, cli, recorded):
    record(store, [], arguments=tuple(recorded.split()))

    outcome = cli("replay", 1)

    assert (outcome.status, outcome.out) == (2, "")
    expected = f"pytest {recorded} --mlexp --mlexp-seed=0 --mlexp-fresh"
    assert shlex.split(outcome.err.splitlines()[-1]) == shlex.split(expected)


def test_a_script_cannot_be_replayed(store, cli):
    record(store, [], arguments=None)

    assert "outside pytest" in cli("replay", 1).err
