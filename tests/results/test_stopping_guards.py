"""Each reason to keep fitting, beside a like claim that lacks it and stops by two repeats."""

import numpy as np
import pytest

from pytest_mlexp import UsageError
from tests.results.memory import Memory, scores


def arms(*gaps, deviation=0.03, swing=0.0, base=0.7, pooled=False):
    """Return arms whose difference has the same mean in each repeat, but for a swing around it."""
    table = Memory(stop_early=True, pooled=pooled)
    noise = np.tile(scores(0, 0, 10, deviation), 10) + np.repeat([-swing, swing] * 5, 10)
    for index, gap in enumerate(gaps):
        table.add("a", f"d{index}", base + gap + noise).add("b", f"d{index}", np.full(100, base))
    return table.results["a"], table.results["b"]


def stops_at_once(claim, *gaps, **options):
    a, b = arms(*gaps, **options)
    claim(a, b)
    return max(repeats or 10 for _, repeats, _ in a.series[0].table.requests) <= 2


def beats(**options):
    return lambda a, b: a.beats(b, **options)


def test_too_few_datasets_are_refused_before_any_fold_is_drawn():
    a, b = arms(0.2, 0.2, 0.2)
    with pytest.raises(UsageError, match="needs 5 datasets"):
        a.beats(b)
    assert a.series[0].table.requests == []


def test_pooled_scores_are_drawn_in_full():
    assert stops_at_once(beats(), *[0.2] * 6)
    a, b = arms(*[0.2] * 6, pooled=True)
    assert "evidence: 1200 of 1200 folds" in str(a.beats(b))


def test_a_refutation_on_one_of_several_datasets_must_clear_holms_threshold():
    assert stops_at_once(beats(across="each"), -0.032)
    assert not stops_at_once(beats(across="each"), -0.032, 0.2, 0.2, 0.2)


def test_a_refutation_by_one_of_several_rivals_must_clear_holms_threshold():
    assert not stops_at_once(lambda a, b: a.beats([b] * 4), -0.032)


def test_a_refuted_bound_on_one_of_several_datasets_must_clear_holms_threshold():
    assert stops_at_once(lambda a, b: a.at_least(0.732), 0)
    assert not stops_at_once(lambda a, b: a.at_least(0.732), 0, 0.2, 0.2, 0.2)


def test_a_refutation_by_ranks_among_several_rivals_must_clear_holms_threshold():
    gaps = [-0.1] * 5 + [-0.001]
    assert stops_at_once(beats(), *gaps)
    assert not stops_at_once(lambda a, b: a.beats([b, b]), *gaps)


def test_a_margin_of_a_few_rows_must_leave_no_doubt():
    assert stops_at_once(lambda a, b: a.no_worse_than(b, 0.003), 0, deviation=0.001)
    assert not stops_at_once(lambda a, b: a.no_worse_than(b, 0.0019), 0, deviation=0.001)


@pytest.mark.parametrize(("gap", "stops"), [(-0.083, False), (0, True), (0.083, False)])
def test_an_equivalence_must_be_clear_of_both_ends(gap, stops):
    assert stops_at_once(lambda a, b: a.equivalent_to(b, 0.1), gap) == stops


@pytest.mark.parametrize(("bound", "stops"), [(0.64, True), (0.68, False), (0.72, False)])
def test_a_bound_must_be_out_of_the_means_reach(bound, stops):
    assert stops_at_once(lambda a, b: a.at_least(bound), 0) == stops


@pytest.mark.parametrize(("gap", "stops"), [(0.057, False), (0.12, True)])
def test_a_relative_margin_is_scaled_to_the_dataset(gap, stops):
    assert stops_at_once(beats(by=0.2, relative=True), gap, base=0.2) == stops


@pytest.mark.parametrize(
    ("claim", "gaps"),
    [
        (beats(), [0.06]),
        (lambda a, b: a.at_least(0.64), [0]),
        (beats(across="mean"), [0.045, 0.045]),
        (beats(across="mean", relative=True), [0.045, 0.045]),
        (beats(), [0.2, 0.2, 0.2, 0.2, 0.02]),
    ],
    ids=["one dataset", "bound", "mean", "relative mean", "ranks"],
)
def test_repeats_that_disagree_keep_a_claim_open(claim, gaps):
    assert stops_at_once(claim, *gaps)
    assert not stops_at_once(claim, *gaps, swing=0.03)


def test_results_that_may_not_stop_early_are_drawn_in_full():
    a, b = arms(0.2)
    a.series[0].table.stop_early = False
    assert "evidence: 200 of 200 folds" in str(a.beats(b))
