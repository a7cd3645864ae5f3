import csv
import io
import json
import math
import subprocess
import sys

import pytest

from pytest_mlexp.cli import main
from pytest_mlexp.records import MetricSpec
from pytest_mlexp.store import Store
from tests.store import samples
from tests.store.samples import claim, experiment, record, use


def test_runs_counts_scores_and_claims(store, cli):
    record(store, samples.one_of_each())
    record(store, [claim("refuted"), claim("refuted")], "b", "failed", git_dirty=True, seed=7)

    newest, oldest = json.loads(cli("runs", "--format", "json").out)

    assert (oldest["run_id"], oldest["scores"], oldest["holds"]) == (1, 2, 1)
    assert (newest["status"], newest["scores"], newest["refuted"]) == ("failed", 0, 2)
    (row,) = cli("runs", "--limit", 1).lines[1:]
    assert row.endswith("failed 7 c0ffeec0ff+dirty 0 0 2 0")


def test_show_puts_failed_claims_first_and_in_full(store, cli):
    other = use([math.nan, 1], experiment=experiment("x", algorithm="zoo"))
    record(store, [*samples.one_of_each(), other, claim("refuted", claim="wrong")])
    record(store, [], "empty")

    lines = cli("show", 1).lines

    assert lines[0] == "run 1: passed"
    assert "command: pytest --mlexp --mlexp-seed=0 test_models.py" in lines
    assert lines[lines.index("claims") + 2].startswith("refuted wrong 0.25")
    assert "REFUTED: tree beats stump" in lines
    assert "tree iris label_noise=0.2 accuracy 0.625 2" in lines
    assert "zoo iris accuracy 2 1" in lines
    assert "tree iris label_noise=0.2 timeout 1 too slow" in lines
    assert "and 1 more; raise --limit to see them" in cli("show", 1, "--limit", 1).lines
    assert cli("show").lines[0] == "run 2: passed"
    assert cli("show", 3).status == 2


def test_query_has_three_formats(store, cli):
    record(store, [use([0.5, math.inf, math.nan])])
    sql = "select algorithm, value, fold as value from scores order by repeat, fold"

    assert cli("query", sql).lines == [
        "algorithm value value",
        "tree 0.5 0",
        "tree inf 1",
        "tree 0",
    ]
    assert cli("query", sql, "--format", "csv").lines[1:] == ["tree,0.5,0", "tree,inf,1", "tree,,0"]
    found = json.loads(cli("query", sql, "--format", "json").out)
    assert found[0] == {"algorithm": "tree", "value": 0.5, "value_2": 0}
    assert [row["value"] for row in found] == [0.5, "inf", None]
    assert "are undefined" in cli("query", "select avg(value) from scores").err
    refused = cli("query", "delete from mlexp_run")
    assert (refused.status, refused.out) == (2, "")


def test_names_cannot_steer_the_terminal(store, cli):
    name = "=a\x1b[2J\x9b\r\u202e"
    named = experiment(algorithm=name, factors={name: name})
    record(store, [], git_commit=name)
    record(
        store, [use(experiment=named), claim("refuted", claim=name, text=name)], "b", machine=name
    )
    sql = "select algorithm from scores"
    commands = [["runs"], ["show"], ["diff"], ["history"], ["history", name + "x"]]
    commands += [["query", sql, "--format", format] for format in ("table", "csv", "json")]

    for command in commands:
        outcome = cli(*command)
        text = outcome.out + outcome.err
        assert "[2J" in text
        assert text.replace("\n", "").isprintable(), command
    assert list(csv.reader(io.StringIO(cli(*commands[-2]).out)))[1][0].startswith("'=a")


def test_history_follows_one_claim(store, cli):
    record(store, [claim(), claim(claim="other", test="elsewhere")])
    record(store, [claim("refuted", -0.5)], "b", git_commit="abc")

    lines = cli("history", "beats stump").lines

    assert lines[1] == "test_models.py::test_a: tree beats stump (accuracy)"
    assert [line.split()[3:6] for line in lines[3:]] == [
        ["c0ffeec0ff", "holds", "0.25"],
        ["abc", "refuted", "-0.5"],
    ]
    assert len(json.loads(cli("history", "--format", "json").out)) == 3
    assert cli("history", "nothing").status == 2


def test_diff_says_what_moved_and_why(store, cli):
    def tree(key, depth):
        return experiment(key, ingredients={"param:max_depth": depth})

    def named(name, values):
        return use(values, experiment=experiment(name, algorithm=name))

    time = MetricSpec(key="fit_time", name="fit_time", greater_is_better=False)
    same = [named("same", [0.5, math.nan])]
    old = [use([0.5, 1], experiment=tree("a", "3")), named("old", [1]), named("swap", [0, 1])]
    new = [use([0.25, 0.25], experiment=tree("b", "1")), named("new", [1]), named("swap", [1, 0])]
    record(store, [*same, *old, claim(), use([1, 2], metric=time)])
    assert "only one run" in cli("diff").err
    later = [*same, *new, claim("refuted", -0.1), use([3, 4], metric=time)]
    record(store, later, "b", packages={"numpy": "2.1.0"})

    outcome = cli("diff")

    assert outcome == cli("diff", 1) == cli("diff", 1, 2)
    lines = outcome.lines
    assert "package numpy 2.0.0 2.1.0" in lines
    assert "tree beats stump (accuracy) holds refuted 0.25 -0.1 test_models.py::test_a" in lines
    assert "tree iris accuracy 0.75 0.25 -0.5 max_depth (3 -> 1)" in lines
    assert any(line.startswith("swap") and "does not reproduce" in line for line in lines)
    assert lines[lines.index("scores in run 1 only") + 2] == "old iris accuracy 1"
    assert lines[lines.index("scores in run 2 only") + 2] == "new iris accuracy 1"
    assert "same" not in outcome.out
    assert "fit_time" not in outcome.out
    assert cli("diff", 2, 2).lines[-1] == "No claim or score moved."


@pytest.mark.parametrize(
    "command",
    [
        "runs",
        "show",
        "query x",
        "diff",
        "history",
        "importance",
        "report",
        "export -o a.csv",
        "replay 1",
        "prune --yes",
        "merge absent.db",
    ],
)
def test_no_command_invents_a_database(folder, cli, command):
    outcome = cli(*command.split())

    assert outcome.status == 2
    assert "There is no results database" in outcome.err
    assert [path.name for path in folder.iterdir()] == ["pytest.ini"]


@pytest.mark.parametrize(
    ("name", "content", "database"),
    [
        ("pytest.ini", "", ".mlexp/results.db"),
        ("pyproject.toml", "[project]", ".mlexp/results.db"),
        ("pytest.ini", "[pytest]\nmlexp_db = 100%/a.db", "100%/a.db"),
        ("tox.ini", "[pytest]\nmlexp_db = a.db", "a.db"),
        ("setup.cfg", "[tool:pytest]\nmlexp_db = a.db", "a.db"),
        ("pytest.toml", '[pytest]\nmlexp_db = "a.db"', "a.db"),
        ("pyproject.toml", '[tool.pytest]\nmlexp_db = "a.db"', "a.db"),
        ("pyproject.toml", '[tool.pytest.ini_options]\nmlexp_db = "a.db"', "a.db"),
    ],
)
def test_the_default_database_is_pytests(tmp_path, monkeypatch, cli, name, content, database):
    (tmp_path / name).write_text(content)
    with Store(tmp_path / database) as store:
        record(store, [])
    (tmp_path / "deep" / "er").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "deep" / "er")

    assert cli("show").lines[0] == "run 1: passed"


def test_listing_runs_imports_nothing_heavy(store):
    record(store, samples.one_of_each())
    command = [sys.executable, "-X", "importtime", "-m", "pytest_mlexp", "show"]

    done = subprocess.run(command, capture_output=True, text=True, check=True)

    assert done.stdout.startswith("run 1: passed")
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "sqlalchemy" in imported
    assert not imported & {"numpy", "pandas", "alembic", "pytest", "psycopg"}


def test_failed_points_are_never_dropped_silently(store, cli):
    def point(n, values, **changes):
        named = experiment(f"e{n}", factors={"n": n})
        return use(values, experiment=named, design=samples.design(), **changes)

    record(store, [point(1, [0.1, 0.2]), point(2, [0.8, 0.9]), point(3, [], error="too large")])

    assert "1 of 3 points failed" in cli("importance").err
    assert "1 of 3 points failed and are left out" in cli("importance", "--without-failed").out
    assert "no scores for 1 failed point" in cli("export", "-o", "a.csv").err


def test_a_repository_without_commits_shows_no_commit(store, cli):
    record(store, [claim("holds")], git_commit=None, git_dirty=True)

    assert "dirty" not in cli("runs").out


def test_piped_output_is_utf8_whatever_the_systems_encoding(store, monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252")
    monkeypatch.setattr("sys.stdout", pipe)

    assert main(["query", "SELECT 'λ=森' AS name", "--format=csv"]) == 0
    assert pipe.buffer.getvalue().decode().split() == ["name", "λ=森"]
