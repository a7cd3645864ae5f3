import json

import pytest

from pytest_mlexp import UsageError
from pytest_mlexp.claims.gate import baseline
from tests.results.memory import Memory, design, scores

BASE = scores(0.8, 0)


def model(change=0.0, deviation=0.0, **fields):
    return Memory().add("model", "wine", BASE + scores(change, 1, 100, deviation), **fields).results


@pytest.fixture
def record(in_a_test):
    def record(results, existing=None, **fields):
        with in_a_test(update_baseline=True, baseline=existing, **fields) as test:
            assert results.no_regression(margin=0.02)
        return baseline.updated(existing, json.loads(json.dumps(test.gating.proposed)))

    return record


@pytest.fixture
def gate(in_a_test):
    def gate(results, content, **options):
        with in_a_test(baseline=content) as test:
            verdict = results.no_regression(margin=0.02, **options)
        assert test.gating.proposed == []
        return verdict

    return gate


@pytest.mark.parametrize(
    ("change", "status", "strictly", "weak"),
    [
        (0.0, "holds", "holds", False),
        (-0.015, "holds", "inconclusive", True),
        (-0.02, "holds", "inconclusive", True),
        (-0.025, "refuted", "refuted", False),
        (-0.1, "refuted", "refuted", False),
    ],
)
def test_the_mean_decides_where_the_interval_cannot(record, gate, change, status, strictly, weak):
    content, now = record(model()), model(change, 0.03)
    verdict = gate(now, content)
    assert (verdict.status, "weak" in verdict.record.marks) == (status, weak)
    assert gate(now, content, strict=True).status == strictly


def test_unchanged_scores_pass_the_strictest_gate(record, gate):
    verdict = gate(model(), record(model()), strict=True)
    assert (verdict.status, verdict.p_value) == ("holds", 1)


def test_a_failure_names_what_changed(record, gate):
    before = {"parameter:depth": "3", "code:features.py:_clip": "a", "package:numpy": "2.0"}
    now = model(-0.1, 0.01, ingredients=before | {"code:features.py:_clip": "b"})
    lines = str(gate(now, record(model(ingredients=before)))).splitlines()
    assert lines[0].startswith(
        "REFUTED: model is no worse than its baseline (accuracy, margin 0.02)"
    )
    assert lines[1].split()[:4] == ["dataset", "baseline", "now", "difference"]
    assert lines[2].split()[:4] == ["wine", "0.800", "0.700", "-0.100"]
    assert lines[-3:] == [
        "  changed since the baseline: features.py (_clip); same data, splits and packages",
        "  rerun: pytest --mlexp test_models.py::test_gate",
        "  if intended: add --mlexp-update-baseline and commit the file",
    ]


def test_the_gate_covers_every_algorithm_and_level(record, gate):
    def grid(worse):
        source = Memory(stop_early=True)
        for name in "ab":
            for noise in (0, 0.2):
                drop = 0.1 * ((name, noise) == worse)
                source.add(name, "wine", BASE - drop, factors={"noise": noise})
        return source.results

    rows = gate(grid(("b", 0.2)), record(grid(None))).record.rows
    assert [row.label for row in rows if row.status == "refuted"] == ["wine, b, noise=0.2"]
    assert len(rows) == 4


@pytest.mark.parametrize(
    ("now", "message"),
    [
        (model(cv=design(seed=1)), "recorded on other splits"),
        (model(factors={"noise": 0.1}), "has no entry"),
    ],
)
def test_a_baseline_for_something_else_fails(record, gate, now, message):
    with pytest.raises(UsageError, match=f"{message}.*--mlexp-update-baseline"):
        gate(now, record(model()))


def test_a_missing_baseline_fails(gate):
    with pytest.raises(UsageError, match=r"test_models\.baseline does not exist"):
        gate(model(), None)


def test_times_have_no_baseline(gate):
    with pytest.raises(UsageError, match="depends on the machine"):
        gate(model(), None, metric="fit_time")


def test_two_experiments_cannot_share_an_entry(in_a_test):
    with in_a_test(update_baseline=True):
        assert model().no_regression(margin=0.01)
        assert model().no_regression(margin=0.02)
        assert model(0.1).no_regression(margin=0.01, metric="error_rate")
        assert model().train.no_regression(margin=0.01)
        with pytest.raises(UsageError, match="two different experiments"):
            model(0.1).no_regression(margin=0.01)


def test_an_update_replaces_a_tests_entries_and_keeps_the_others(record):
    other = record(model(), node_id="moved.py::test_other")
    both = record(model(factors={"noise": 0.1}), other)
    again = record(model(), both)
    assert set(other.splitlines()) < set(again.splitlines())
    entries = baseline.read(again, "file")
    assert [entry.key.factors for each in entries.values() for entry in each] == ["{}", "{}"]
    assert record(model(), again) == again


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content[:-30], "line 2 is no baseline entry"),
        (lambda content: b"", "does not state its format"),
        (lambda content: content + b"\xff\xfe\x00", "line 3"),
        (lambda content: content.replace(b'"scores":[', b'"scores":[NaN,'), "line 2"),
        (lambda content: content.replace(b'"scores":[', b'"scores":[1,'), "101 scores"),
        (lambda content: b"<<<<<<< HEAD\n" + content + b"=======\n>>>>>>> x\n", "merge conflict"),
    ],
)
def test_a_damaged_file_is_an_error_until_it_is_updated(record, gate, damage, message):
    damaged = damage(record(model()))
    with pytest.raises(UsageError, match=message):
        gate(model(), damaged)
    assert gate(model(), record(model(), damaged))


def test_windows_line_ends_are_no_damage(record, gate):
    assert gate(model(), record(model()).replace(b"\n", b"\r\n"))


def test_an_update_salvages_what_a_conflict_left_undisputed(record):
    ours, theirs = (record(model(change), node_id="t.py::test_disputed") for change in (0, 0.1))
    intact = record(model(), node_id="t.py::test_intact")
    conflicted = intact + b"<<<<<<< HEAD\n" + ours + b"=======\n" + theirs + b">>>>>>> x\n"
    tests = list(baseline.read(record(model(), conflicted), "file"))
    assert tests == ["test_gate", "test_intact"]


def test_a_newer_format_is_neither_read_nor_overwritten(record, gate):
    newer = record(model()).replace(b'format":2', b'format":3')
    for use in (gate, record, lambda _, content: baseline.updated(content, [])):
        with pytest.raises(UsageError, match="Upgrade pytest-mlexp"):
            use(model(), newer)
