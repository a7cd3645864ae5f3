import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tests.results.memory import design, two_arms


def drawn(arm):
    return [repeats for _, repeats, _ in arm.series[0].table.requests]


def stopping_repeat(differences):
    critical = stats.t.ppf(0.95, 99)
    for r in range(2, 10):
        seen = differences[: 10 * r]
        se = seen.std(ddof=1) * math.sqrt(1 / 100 + 1 / 9)
        w = max(1, seen.reshape(r, 10).mean(axis=1).std(ddof=1) / se)
        t = seen.mean() / se
        if min(abs(t - critical), abs(t + critical)) > 2 * w * math.sqrt(1 / r - 1 / 10):
            return r
    return 10


@pytest.mark.parametrize("gap", [0.1, 0.028, 0.022, 0.018, 0.01, 0, -0.02, -0.1])
def test_one_dataset_stops_by_the_published_rule(gap):
    a, b = two_arms(gap, stop_early=True)
    verdict = a.beats(b)
    requested = drawn(a)
    (differences,) = (a - b).values()
    repeats = stopping_repeat(differences)
    assert [count for count in requested if count] == list(range(2, repeats + 1))
    assert f"evidence: {20 * repeats} of 200 folds" in str(verdict)
    seen = differences[: 10 * repeats]
    half = stats.t.ppf(0.95, 99) * seen.std(ddof=1) * math.sqrt(1 / 100 + 1 / 9)
    assert verdict.interval == pytest.approx((seen.mean() - half, seen.mean() + half))


def test_a_split_that_recurs_by_chance_does_not_prevent_stopping():
    splits = list(design().splits)
    splits[15] = splits[15]._replace(indices=splits[3].indices)
    a, b = two_arms(0.2, stop_early=True, cv=replace(design(), splits=tuple(splits)))
    assert "evidence: 40 of 200 folds" in str(a.beats(b))


def test_each_dataset_stops_by_itself():
    a, b = two_arms(0.2, 0.0174, stop_early=True)
    assert "evidence: 240 of 400 folds (stopped early)" in str(a.beats(b, across="each"))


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
