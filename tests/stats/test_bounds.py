import math

import numpy as np
import pytest
from scipy import stats

from pytest_mlexp.stats.bounds import Loss, Share, one_arm
from pytest_mlexp.stats.student import Student, half_sampled

# With this many degrees of freedom, a t is a normal.
NORMAL = 1e12


def clopper_pearson(successes, trials):
    return tuple(stats.binomtest(successes, trials).proportion_ci(0.9, "exact"))


@pytest.mark.parametrize("successes", [0, 3, 140, 199, 200])
def test_folds_that_hardly_vary_leave_the_exact_binomial_interval(successes):
    share = Share(Student(successes / 200, 1e-4, 99), 0, 1, rows=200)

    assert share.interval(0.05) == pytest.approx(clopper_pearson(successes, 200))
    for p_value, side in ((share.p_greater, "greater"), (share.p_less, "less")):
        exact = stats.binomtest(successes, 200, 0.7, alternative=side)
        assert p_value(0.7) == pytest.approx(exact.pvalue)


def test_folds_that_vary_more_count_as_fewer_rows():
    se_of_50_rows = math.sqrt(0.8 * 0.2 / 50)
    share = Share(Student(0.8, se_of_50_rows, NORMAL), 0, 1, rows=1000)

    assert share.interval(0.05) == pytest.approx(clopper_pearson(40, 50))


def test_few_degrees_of_freedom_count_as_fewer_rows():
    # Korn and Graubard's adjustment.
    rows = 50 * (stats.norm.ppf(0.95) / stats.t.ppf(0.95, 5)) ** 2
    share = Share(Student(0.8, math.sqrt(0.8 * 0.2 / 50), 5), 0, 1, rows=1000)

    assert share.interval(0.05)[0] == pytest.approx(
        stats.beta.ppf(0.05, 0.8 * rows, 0.2 * rows + 1)
    )


def test_without_a_mistake_each_group_counts_as_one_row():
    share = Share(Student(1.0, 0.0, 11), 0, 1, rows=600, groups=12)

    assert share.interval(0.05) == pytest.approx(clopper_pearson(12, 12))


def test_another_range_is_a_rescaled_share():
    correlation = Share(Student(0.5, 1e-4, 99), -1, 1, rows=80)

    expected = 2 * np.array(clopper_pearson(60, 80)) - 1
    assert correlation.interval(0.05) == pytest.approx(expected)


def test_a_perfect_share_keeps_a_standard_error_when_it_is_averaged():
    plus_two = Share(Student(1.0, 0.0, 99), 0, 1, rows=98).as_student()

    assert plus_two.estimate == 1
    assert plus_two.se == pytest.approx(math.sqrt(0.99 * 0.01 / 100))


def test_a_loss_has_a_variance_s_interval_above_and_the_t_interval_below():
    # The mean square of 40 normal errors has a relative standard error of sqrt(2 / 40).
    se = 3 * math.sqrt(2 / 40)
    low, high = Loss(Student(3.0, se, NORMAL), best=0, side=1).interval(0.05)

    assert high == pytest.approx(3 * 40 / stats.chi2.ppf(0.05, 40))
    assert low == pytest.approx(stats.norm.ppf(0.05, 3, se))


def test_a_score_below_its_best_mirrors_a_loss():
    loss = one_arm(Student(0.3, 0.08, 20), 0, math.inf, 100, 0)
    r2 = one_arm(Student(0.7, 0.08, 20), -math.inf, 1, 100, 0)

    assert r2.interval(0.05) == pytest.approx([1 - end for end in loss.interval(0.05)[::-1]])
    assert r2.p_greater(0.5) == pytest.approx(loss.p_less(0.5))


@pytest.mark.parametrize("alpha", [0.01, 0.05, 0.2])
@pytest.mark.parametrize("ends", [(0, 1), (-1, 1), (0, math.inf), (-math.inf, 1)])
def test_the_p_value_is_alpha_at_each_end_of_the_interval(ends, alpha):
    evidence = one_arm(Student(0.6, 0.07, 30), *ends, rows=150, groups=0)
    low, high = evidence.interval(alpha)

    assert (evidence.p_greater(low), evidence.p_less(high)) == pytest.approx((alpha, alpha))


@pytest.mark.parametrize("ends", [(0, 1), (0, math.inf)])
def test_an_unknown_standard_error_supports_no_bound(ends):
    evidence = one_arm(Student(0.6, math.inf, 30), *ends, rows=150, groups=0)

    assert min(evidence.p_greater(0.01), evidence.p_less(0.99)) >= 0.5


def test_half_sampling_finds_the_standard_error_of_a_mean():
    rng = np.random.default_rng(0)
    values = rng.exponential(size=60)
    halves = np.array([rng.permutation(values).reshape(2, -1).mean(axis=1) for _ in range(4000)])

    assert half_sampled(values.mean(), halves).se == pytest.approx(stats.sem(values), rel=0.04)
