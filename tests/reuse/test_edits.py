"""Run one project, edit it in every way at once, run it again, then move it and run it again."""

import io
import json
import pickletools
import shutil
from dataclasses import dataclass
from typing import NamedTuple

import pytest

from tests.project import Project
from tests.reuse import scenarios
from tests.reuse.scenarios import ALGORITHM_EDITS, DATA_EDITS, FOLDS, HARMLESS_EDITS, SCENARIOS

SCORES = """
    select s.value, f.fitted_in = s.run_id
    from scores s
    join tests t on t.series_id = s.series_id and t.run_id = s.run_id
    join (select experiment_id, split_id, max(fitted_in) as fitted_in from folds group by 1, 2) f
        on f.experiment_id = s.experiment_id and f.split_id = s.split_id
    where s.run_id = (select max(run_id) from runs) and s.metric = 'score'
        and t.test like '%[' || ? || ']'
    order by s.dataset = 'other', s.fold
"""


@dataclass
class Run:
    """By scenario, the folds of the edited dataset and then those of the other one."""

    output: str
    scores: dict[str, list[float]]
    truth: dict[str, list[float]]  # from scikit-learn alone
    fitted: dict[str, list[bool]]


class History(NamedTuple):
    first: Run
    edited: Run
    moved: Run
    project: Project


def run(folder, version, *options, hash_seed="0"):
    project = Project(folder)
    shutil.rmtree(folder / "site", ignore_errors=True)
    for name, text in scenarios.files(version).items():
        project.write(name, text)
    variables = {n: scenarios.version_of(v, version) for n, v in scenarios.ENVIRONMENT.items()}
    done = project.run("-v", *options, env=variables | {"PYTHONHASHSEED": hash_seed})
    assert done.code == 0, done.output

    result = Run(done.output, {}, {}, {})
    for name in SCENARIOS:
        rows = project.query(SCORES, name)
        result.scores[name] = [value for value, _ in rows]
        result.fitted[name] = [bool(fitted) for _, fitted in rows]
        edited, other = json.loads((folder / f"{name}.json").read_text())
        result.truth[name] = edited + other
    return result


@pytest.fixture(scope="module", params=[("-n0", "-n2"), ("-n2", "-n0")], ids=["serial", "xdist"])
def history(request, tmp_path_factory):
    workers, other_workers = request.param
    folder = tmp_path_factory.mktemp("reuse") / "checkout"
    first, edited = run(folder, 0, workers), run(folder, 1, workers)
    folder = folder.rename(folder.with_name("moved"))
    moved = run(folder, 1, other_workers, "--import-mode=importlib", hash_seed="1")
    return History(first, edited, moved, Project(folder))


@pytest.mark.parametrize("name", SCENARIOS)
def test_scores_are_those_of_scikit_learn_in_every_run(history, name):
    for each in (history.first, history.edited, history.moved):
        assert each.scores[name] == pytest.approx(each.truth[name], rel=1e-9)


@pytest.mark.parametrize("name", ALGORITHM_EDITS)
def test_an_edit_refits_its_algorithm_and_says_why(history, name):
    assert history.edited.truth[name] != pytest.approx(history.first.truth[name])
    assert history.edited.fitted[name] == [True] * 2 * FOLDS
    if reason := ALGORITHM_EDITS[name].reason:
        assert f"{reason} changed: {2 * FOLDS} folds" in history.edited.output


@pytest.mark.parametrize("name", DATA_EDITS)
def test_an_edit_to_one_dataset_refits_that_dataset_alone(history, name):
    assert history.edited.truth[name] != pytest.approx(history.first.truth[name])
    assert history.edited.fitted[name] == [True] * FOLDS + [False] * FOLDS
    assert f"the data changed: {len(DATA_EDITS) * FOLDS} folds" in history.edited.output


@pytest.mark.parametrize("name", HARMLESS_EDITS)
def test_a_harmless_edit_with_a_renamed_test_and_another_assertion_refits_nothing(history, name):
    assert history.first.fitted[name] == [True] * 2 * FOLDS
    assert history.edited.fitted[name] == [False] * 2 * FOLDS


def test_an_edited_metric_is_scored_again_from_the_stored_predictions(history):
    name = "scorer_of_predictions"
    assert history.edited.scores[name] != pytest.approx(history.first.scores[name])
    assert history.edited.fitted[name] == [False] * 2 * FOLDS


def test_the_spot_check_catches_the_hidden_change_and_was_needed_for_no_other(history):
    assert history.edited.truth["hidden"] != pytest.approx(history.first.truth["hidden"])
    assert history.edited.fitted["hidden"] == [True] * 2 * FOLDS
    assert f"stored results did not reproduce: {2 * FOLDS} folds" in history.edited.output
    assert "hidden on edited" in history.edited.output


def test_a_moved_checkout_on_other_workers_refits_nothing_but_the_checks(history):
    total = len(SCENARIOS) * 2 * FOLDS
    assert [name for name, fitted in history.moved.fitted.items() if any(fitted)] == []
    assert f"mlexp: {total} folds (0 fitted, {total} reused)" in history.moved.output

    # One check for each dataset, where there is project code or a library that is not known.
    libraries_only = {"parameter", "frozen_state", "library_estimator"}
    checked = SCENARIOS.keys() - libraries_only - DATA_EDITS.keys() - {"scorer_of_predictions"}
    assert f", {2 * len(checked)} checked by a refit" in history.moved.output


def is_pickle(value):
    try:
        pickletools.dis(value, out=io.StringIO())
    except Exception:
        return False
    return True


def test_the_database_holds_no_secrets_and_no_pickles(history):
    project = history.project
    tables = project.query("select name from sqlite_master where type = 'table'")
    rows = [row for (table,) in tables for row in project.query(f"select * from {table}")]
    blobs = [value for row in rows for value in row if isinstance(value, bytes)]

    assert b"api_key" in project.database.read_bytes()
    assert b"hush-" not in project.database.read_bytes()
    assert blobs
    assert not any(map(is_pickle, blobs))
