"""The database as real pytest runs meet it."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_mlexp.store import Store
from pytest_mlexp.store.merging import merge
from pytest_mlexp.store.tables.views import VIEWS
from tests.store.faults import SPOILERS, foreign, long_reader, newer, sound, truncated
from tests.store.samples import rows

DOCS = Path(__file__).parents[2] / "docs"
PYTEST = [
    sys.executable,
    "-m",
    "pytest",
    "--mlexp",
    "-p",
    "no:cacheprovider",
    "-p",
    "no:hypothesispytest",
]

SUITE = """
def draw(rng):
    return {"x": rng.random()}

def test_draws(mlexp):
    assert mlexp.trials(draw, repeats=20).at_most(2)
"""


def start(folder, *arguments, wrapper=()):
    command = [*wrapper, *PYTEST, *arguments]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, cwd=folder, text=True, **output)


def finish(process):
    output, _ = process.communicate()
    return process.returncode, output


@pytest.fixture
def suite(tmp_path):
    folder = tmp_path / "suite"
    folder.mkdir()
    (folder / "pytest.ini").touch()
    (folder / "test_draws.py").write_text(SUITE)
    return folder


def test_eight_runs_share_a_new_database_with_a_long_reader(suite, path):
    (suite / "conftest.py").write_text(
        "from pytest_mlexp.store import writer\nwriter.FINAL_WAIT = 0"
    )
    with long_reader(path):
        runs = [start(suite, f"--mlexp-db={path}", f"--mlexp-seed={n}") for n in range(8)]
        outcomes = [finish(run) for run in runs]

    for status, output in outcomes:
        assert status == 0, output
        assert f"wait in {path}-run-" in output
    with Store(path) as store:
        assert rows(store, "select status, count(*) from runs group by 1") == [("passed", 8)]
        for view, count in (("scores", 160), ("folds", 160), ("all_scores", 160), ("claims", 8)):
            assert rows(store, f"select count(*) from {view}") == [(count,)]


def refused(outcome, message):
    status, output = outcome
    return status != 0 and message in output and "INTERNALERROR" not in output


@pytest.mark.parametrize("spoil", [foreign, newer, truncated])
def test_an_unusable_file_stops_the_run(suite, path, spoil):
    spoil(path)
    before = path.read_bytes()

    outcome = finish(start(suite, f"--mlexp-db={path}"))

    assert refused(outcome, SPOILERS[spoil]), outcome
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("spoil", "message"),
    [("mount -o remount,ro,bind disk", "read-only"), ("cat /dev/zero > disk/rest", "disk is full")],
    ids=["read-only", "full"],
)
def test_an_unusable_disk_stops_the_run(suite, spoil, message):
    # Permissions do not bind root, so the run gets a small disk that only it can see.
    private = ["unshare", "--map-root-user", "--mount"]
    mount = "mount -t tmpfs -o size=1m tmpfs disk"
    (suite / "disk").mkdir()
    if not shutil.which("unshare") or subprocess.call([*private, *mount.split()], cwd=suite):
        pytest.skip("needs a private mount namespace")
    sound(suite / "before.db")
    script = f"""{mount}; cp before.db disk/results.db; {spoil}
        "$@"; status=$?; cp disk/results.db after.db; exit $status"""

    wrapper = [*private, "sh", "-c", script, "sh"]
    outcome = finish(start(suite, "--mlexp-db=disk/results.db", wrapper=wrapper))

    assert refused(outcome, message), outcome
    assert (suite / "after.db").read_bytes() == (suite / "before.db").read_bytes()


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def cookbook(tmp_path_factory):
    """A folder in which the cookbook's tests have been run."""
    folder = tmp_path_factory.mktemp("cookbook")
    (folder / "pytest.ini").touch()
    (folder / "test_cookbook.py").write_text("".join(blocks("cookbook.md", "python")))
    status, output = finish(start(folder))
    assert status == 0, output
    return folder


def test_the_cookbook_answers_its_questions(cookbook, store):
    with Store(cookbook / ".mlexp" / "results.db") as recorded:
        merge(store, recorded)

    answers = [rows(store, sql) for sql in blocks("cookbook.md", "sql")]

    assert len(answers) == 12
    assert all(answers)
    assert [row[0] for row in answers[1]] == ["breast_cancer", "wine"]
    noise = {(algorithm, level): mean for algorithm, level, mean in answers[2]}
    assert noise["tree", 0.3] < noise["tree", 0]
    assert answers[3][0][0] == "tree"
    assert [row[0] for row in answers[4]] == [1, 5, 25]
    assert answers[9][0][:2] == ("n_neighbors", "500")
    assert answers[9][0][2] == answers[9][0][3]
    assert {row[3:5] for row in answers[10]} == {("kfold", 5), ("kfold", 3)}
    assert {(int(row[0]), row[1]) for row in answers[11]} == {(k, "uniform") for k in (1, 5, 25)}


def test_postgres_records_the_scores_that_sqlite_does(cookbook, postgres):
    status, output = finish(start(cookbook, f"--mlexp-db={postgres}"))
    sql = "select algorithm, dataset, repeat, fold, metric, value, split_id from scores"

    assert status == 0, output
    with Store(postgres) as served, Store(cookbook / ".mlexp" / "results.db") as local:
        assert served.run().status == "passed"
        assert sorted(rows(served, sql)) == sorted(rows(local, sql))


def test_the_manual_lists_every_column(path):
    lines = (DOCS / "database.md").read_text().splitlines()
    with Store(path) as store:
        for view in VIEWS:
            row = next(line for line in lines if line.startswith(f"| `{view}` |"))
            listed = re.findall(r"`(\w+)`", row.split("|")[3])
            assert listed == store.query(f"select * from {view}")[0]
