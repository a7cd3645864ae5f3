import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pytest_mlexp.stats import signed_rank, stopping
from pytest_mlexp.stats.counts import PairedRates, Rate
from pytest_mlexp.stats.decision import Goal, decide
from pytest_mlexp.stats.rounding import snap
from pytest_mlexp.stats.signed_rank import Sign, SignedRank
from pytest_mlexp.stats.student import Student, five_by_two_f, mean_of, resampled_t

rng = np.random.default_rng


def test_the_t_without_overlap_is_the_one_sample_t():
    values = rng(0).normal(0.2, 1, 17)
    expected = stats.ttest_1samp(values, 0.1)
    t = resampled_t(values, 0)
    assert 2 * min(t.p_greater(0.1), t.p_less(0.1)) == pytest.approx(expected.pvalue)
    assert t.interval(0.05) == pytest.approx(expected.confidence_interval(0.9))


def test_pooling_two_means_is_welchs_t():
    x, y = rng(0).normal(1, 1, 8), rng(1).normal(0, 3, 20)
    expected = stats.ttest_ind(x, -y, equal_var=False, alternative="greater")
    pooled = mean_of([resampled_t(x, 0), resampled_t(y, 0)])
    assert (pooled.df, pooled.p_greater(0)) == pytest.approx((expected.df, expected.pvalue))


def test_averaging_dependent_estimates_gains_no_precision():
    assert mean_of([Student(1, 0.5, 9), Student(2, 0.5, 9)], independent=False) == (1.5, 0.5, 9)


def test_a_constant_on_few_splits_is_inconclusive():
    beats = Goal(below=0, strict=True)
    assert decide(resampled_t([0.1] * 4, 1 / 3), beats, 0.05).status == "inconclusive"
    assert decide(resampled_t([0.1] * 5, 1 / 4), beats, 0.05).status == "holds"


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_dust_is_judged_by_the_scale_of_the_scores(scale):
    assert snap((0.1 + 0.2) * scale - 0.3 * scale, scale) == 0
    assert snap(1e-8 * scale, scale) > 0


@given(st.integers(1, 60), st.data())
def test_a_rate_is_the_exact_binomial(trials, data):
    successes = data.draw(st.integers(0, trials))
    rate = Rate(successes, trials)
    for side, p in (("greater", rate.p_greater(0.3)), ("less", rate.p_less(0.3))):
        assert p == pytest.approx(stats.binomtest(successes, trials, 0.3, side).pvalue)
    expected = stats.binomtest(successes, trials).proportion_ci(0.9)
    assert rate.interval(0.05) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("a", "b", "rows"), [(9, 2, 100), (1, 3, 300), (150, 86, 1600), (4, 4, 9)])
def test_the_paired_interval_matches_a_simulation_of_its_definition(a, b, rows):
    draw = rng(0).beta
    lead = 2 * draw(a, b + 1, 400_000) - 1
    m = a + b
    share = np.where(lead < 0, draw(m + 1, rows - m, len(lead)), draw(m, rows - m + 1, len(lead)))
    low, high = PairedRates(a, b, rows).interval(0.05)
    assert low == pytest.approx(np.quantile(share * lead, 0.05), abs=0.01 * (high - low))


@given(st.integers(0, 20), st.integers(0, 20), st.integers(0, 50))
def test_the_paired_interval_excludes_zero_just_when_mcnemar_does(a, b, agreeing):
    counts = PairedRates(a, b, max(a + b + agreeing, 1))
    low, high = counts.interval(0.05)
    assert (low > 0, high < 0) == (counts.p_greater(0) < 0.05, counts.p_less(0) < 0.05)
    assert -1 <= low <= counts.estimate <= high <= 1


def test_the_paired_test_keeps_its_level_where_disagreements_are_rare():
    rows, gain, loss = 300, 0.002, 0.012
    size = sum(
        stats.multinomial.pmf([a, b, rows - a - b], rows, [gain, loss, 1 - gain - loss])
        for a in range(8)
        for b in range(8)
        if PairedRates(a, b, rows).p_greater(gain - loss) <= 0.05
    )
    assert 0 < size <= 0.05


@pytest.mark.parametrize(("n", "method"), [(25, "exact"), (200, "exact"), (300, "approx")])
def test_wilcoxon_agrees_with_scipy_on_untied_values(n, method):
    values = rng(n).normal(0.1, 1, n)
    expected = stats.wilcoxon(values, alternative="greater", method=method, correction=True)
    assert SignedRank(values).p_greater(0) == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("test", [SignedRank, Sign])
def test_an_order_interval_ends_where_its_test_turns(test):
    evidence = test(rng(0).normal(size=15))
    low, high = evidence.interval(0.05)
    assert evidence.p_greater(low - 1e-6) <= 0.05 < evidence.p_greater(low + 1e-6)
    assert evidence.p_less(high + 1e-6) <= 0.05 < evidence.p_less(high - 1e-6)


def test_a_large_sweep_gets_the_same_interval_without_listing_its_pairs(monkeypatch):
    values = rng(0).normal(size=80).round(2)
    listed = SignedRank(values)
    expected = (listed.estimate, *listed.interval(0.05))
    monkeypatch.setattr(signed_rank, "_MOST_FOR_SORTING", 0)
    bisected = SignedRank(values)
    assert (bisected.estimate, *bisected.interval(0.05)) == pytest.approx(expected, abs=1e-9)


def test_the_f_interval_ends_where_its_test_turns():
    evidence = five_by_two_f(rng(0).normal(size=10))
    low, high = evidence.interval(0.05)
    assert (evidence.p_greater(low), evidence.p_less(high)) == pytest.approx((0.05, 0.05))


@pytest.mark.parametrize(
    ("t", "settled"), [(0, True), (0.5, False), (2.9, False), (3, True), (-3, True)]
)
def test_two_repeats_of_ten_settle_only_far_from_a_threshold(t, settled):
    # The critical value is 1.66, and two repeats leave room for 2 * sqrt(0.4) = 1.26.
    left = stopping.remaining(2, 10)
    assert left == pytest.approx(math.sqrt(0.4))
    evidence = Student(t, 1.0, 99)
    is_settled = partial(
        stopping.is_settled, evidence, 0, 0.05, left=left, leeway=stopping.Leeway()
    )
    assert is_settled(repeat_deviation=0.3) == settled
    assert not is_settled(repeat_deviation=3)
