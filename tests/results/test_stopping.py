import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tests.results.memory import Memory, design, two_arms


def drawn(arm):
    return [repeats for _, repeats, _ in arm.series[0].table.requests]


def stopping_repeat(differences):
    for j in (5, 10):
        seen = differences[:j]
        half = stats.t.ppf(1 - 0.05 / 50, j - 1) * seen.std(ddof=1) * math.sqrt(1 / j + 1 / 9)
        if abs(seen.mean()) > half:
            return j / 10
    critical = stats.t.ppf(0.95, 99)
    for r in range(2, 10):
        seen = differences[: 10 * r]
        se = seen.std(ddof=1) * math.sqrt(1 / 100 + 1 / 9)
        w = max(1, seen.reshape(r, 10).mean(axis=1).std(ddof=1) / se)
        t = seen.mean() / se
        if min(abs(t - critical), abs(t + critical)) > 2 * w * math.sqrt(1 / r - 1 / 10):
            return r
    return 10


@pytest.mark.parametrize("gap", [0.1, 0.07, 0.06, 0.028, 0.022, 0.018, 0.01, 0, -0.02, -0.1])
def test_one_dataset_stops_by_the_published_rule(gap):
    a, b = two_arms(gap, stop_early=True)
    verdict = a.beats(b)
    requested = drawn(a)
    (differences,) = (a - b).values()
    repeats = stopping_repeat(differences)
    looks = [look for look in (0.5, *range(1, 11)) if look <= repeats]
    assert [count for count in requested if count] == looks
    assert f"evidence: {20 * repeats:.0f} of 200 folds" in str(verdict)
    seen = differences[: int(10 * repeats)]
    n = len(seen) if repeats <= 1 else 100
    half = stats.t.ppf(0.95, n - 1) * seen.std(ddof=1) * math.sqrt(1 / n + 1 / 9)
    assert verdict.interval == pytest.approx((seen.mean() - half, seen.mean() + half))


def test_a_split_that_recurs_by_chance_does_not_prevent_stopping():
    splits = list(design().splits)
    splits[15] = splits[15]._replace(indices=splits[3].indices)
    a, b = two_arms(0.2, stop_early=True, cv=replace(design(), splits=tuple(splits)))
    assert "evidence: 10 of 200 folds" in str(a.beats(b))


def test_each_dataset_stops_by_itself():
    a, b = two_arms(0.2, 0.0174, stop_early=True)
    assert "evidence: 210 of 400 folds (stopped early)" in str(a.beats(b, across="each"))


@pytest.mark.parametrize("across", ["typical", "mean"])
def test_a_clear_result_across_datasets_takes_two_repeats(across):
    a, b = two_arms(*np.linspace(0.03, 0.1, 6), stop_early=True)
    assert a.beats(b, across=across)
    assert drawn(a) == [2]


def test_a_verdict_that_hangs_on_one_dataset_draws_more():
    a, b = two_arms(0.1, 0.1, 0.1, 0.1, 0.0001, stop_early=True)
    assert a.beats(b)
    assert max(drawn(a)) > 2


@pytest.mark.parametrize(
    ("arms", "options"),
    [
        ({"deviation": 0}, {}),
        ({"cv": design(shuffled=False)}, {}),
        ({"cv": design(kind="random")}, {}),
        ({}, {"test": "bayes_t"}),
    ],
)
def test_everything_is_drawn_where_no_rule_applies(arms, options):
    a, b = two_arms(0.2, stop_early=True, **arms)
    assert "evidence: 200 of 200 folds;" in str(a.beats(b, **options))


@pytest.mark.parametrize(("bound", "looks"), [(0.5, [0.5]), (0.9, [0.5]), (0.65, [0.5, 1, 2])])
def test_a_bound_far_from_the_score_takes_five_folds(bound, looks):
    _, b = two_arms(0, stop_early=True)
    assert b.at_least(bound).status == ("holds" if bound < 0.7 else "refuted")
    assert drawn(b) == looks


@pytest.mark.parametrize(("bound", "stops"), [(0.99, True), (0.997, False)])
def test_folds_without_a_mistake_count_only_the_rows_that_they_tested(bound, stops):
    # 1,500 rows are tested so far, and 0.997 ** 1500 is above 0.001, as 0.997 ** 3000 is not.
    perfect = Memory(stop_early=True).add("a", "d", np.ones(100)).results
    assert perfect.at_least(bound)
    assert (drawn(perfect) == [0.5]) == stops


@pytest.mark.parametrize("cv", [design(rows=20), design(folds=4)], ids=["rows", "folds"])
def test_there_is_no_early_look_at_too_little(cv):
    a, b = two_arms(0.25, deviation=0.001, stop_early=True, cv=cv)
    assert a.beats(b)
    assert max(drawn(a)) == 2
