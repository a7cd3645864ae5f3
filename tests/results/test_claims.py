import dataclasses
import json
import math
import re

import numpy as np
import pytest
from scipy import stats

from pytest_mlexp import Inconclusive, UsageError
from pytest_mlexp.claims.verdict import was_looked_at
from tests.results.memory import Memory, design, scores, two_arms

# With a deviation of 0.03 on 10 x 10 folds, the 90% interval reaches this far each way.
HALF = stats.t.ppf(0.95, 99) * 0.03 * math.sqrt(1 / 100 + 1 / 9)


@pytest.mark.parametrize(
    ("gap", "beats", "no_worse", "equivalent"),
    [
        (0.06, "holds", "holds", "refuted"),
        (0.02, "holds", "holds", "inconclusive"),
        (0.01, "inconclusive", "holds", "holds"),
        (-0.02, "refuted", "inconclusive", "inconclusive"),
        (-0.06, "refuted", "refuted", "refuted"),
    ],
)
def test_one_interval_decides_every_claim(gap, beats, no_worse, equivalent):
    a, b = two_arms(gap)
    verdicts = [a.beats(b), a.no_worse_than(b, margin=0.03), a.equivalent_to(b, margin=0.03)]
    assert [verdict.status for verdict in verdicts] == [beats, no_worse, equivalent]
    for verdict in verdicts:
        assert verdict.estimate == pytest.approx(gap)
        assert verdict.interval == pytest.approx((gap - HALF, gap + HALF))


def test_bounds_use_the_raw_value_whatever_the_direction():
    _, b = two_arms(0)
    assert b.at_least(0.65)
    assert not b.at_most(0.65)
    assert b.at_most(0.35, metric="error_rate")
    assert not b.at_least(0.35, metric="error_rate")
    assert b.equivalent_to(0.7, margin=0.02)


def test_a_difference_gives_the_verdict_of_its_arms():
    a, b = two_arms(0.04)
    assert (a - b).beats(0.01).p_value == pytest.approx(a.beats(b, by=0.01).p_value)
    assert (a - b).beats(0, metric="error_rate")
    with pytest.raises(UsageError, match="at_least"):
        a.beats(0.5)


def test_a_relative_margin_is_a_share_of_the_other_arms_score():
    a, b = two_arms(-0.03)
    verdict = a.no_worse_than(b, margin=0.1, relative=True)
    assert verdict.p_value == pytest.approx(a.no_worse_than(b, margin=0.07).p_value)
    assert "margin 10%" in verdict.record.claim
    a, b = two_arms(*[0.07] * 5)
    assert a.beats(b, by=0.09, relative=True).estimate == pytest.approx(0.1)


def test_one_bad_dataset_sinks_each_and_mean_but_not_typical():
    a, b = two_arms(*np.linspace(0.01, 0.02, 9), -0.4)
    assert "worst dataset: d9 (-0.400)" in str(a.beats(b))
    assert a.beats(b)
    assert not a.beats(b, across="mean")
    verdict = a.no_worse_than(b, margin=0.02)
    assert not verdict
    assert verdict.record.headline.endswith("worse on 1 of 10 datasets")
    assert verdict.estimate == pytest.approx(-0.4)


def test_the_mean_sums_the_corrected_variances():
    a, b = two_arms(0.01, 0.02, 0.03, 0.0)
    half = stats.t.ppf(0.95, 4 * 99) / stats.t.ppf(0.95, 99) * HALF / 2
    assert a.beats(b, across="mean").interval == pytest.approx((0.015 - half, 0.015 + half))


def test_each_is_refuted_only_after_holms_adjustment():
    assert not two_arms(-0.04)[0].no_worse_than(two_arms(-0.04)[1], margin=0.02)
    a, b = two_arms(-0.04, 0.1, 0.1)
    verdict = a.no_worse_than(b, margin=0.02)
    assert verdict.status == "inconclusive"
    assert "Holm" in str(verdict)


def test_beating_several_means_beating_each():
    source = Memory()
    for seed, (name, mean) in enumerate({"a": 0.8, "b": 0.7, "c": 0.6, "d": 0.9}.items()):
        source.add(name, "data", scores(mean, seed))
    results = source.results
    assert results["a"].beats(results[["b", "c"]]).record.claim == (
        "a beats b and c (accuracy) on data"
    )
    assert source.requests == [(3, None, True)]
    assert results["a"].beats([results["b"], results["c"]])
    assert not results["a"].beats(results[["b", "d"]])


def test_conditions_are_part_of_the_claim():
    source = Memory()
    for seed, noise in enumerate((0, 0.2)):
        source.add("a", "data", scores(0.9 - noise, seed), factors={"noise": noise})
    large = source.results.where(n_rows=(100, None))
    assert large.where(noise=0).beats(large.where(noise=0.2)).record.claim == (
        "a[noise=0] beats a[noise=0.2] (accuracy) on data where n_rows >= 100"
    )


def test_an_inconclusive_verdict_is_neither_true_nor_false():
    a, b = two_arms(0.005)
    with pytest.raises(Inconclusive, match=r"about 12 times as many rows.*more repeats would not"):
        assert not a.beats(b)


@pytest.mark.parametrize("rows", [200, 3000])
@pytest.mark.parametrize("gaps", [(-0.005,), (-0.005, 0.004)])
def test_the_margin_that_is_advised_holds(gaps, rows):
    a, b = two_arms(*gaps, deviation=0.02, cv=design(rows=rows))
    for verdict in (a.beats(b, across="each"), a.no_worse_than(b, margin=0.001)):
        advised = float(re.search(r"would hold: \D*([\d.]+)", str(verdict))[1])
        assert a.no_worse_than(b, margin=advised)
        assert a.no_worse_than(b, margin=0.85 * advised).status == "inconclusive"


def test_a_verdict_near_its_threshold_is_marked_fragile():
    near, far = two_arms(HALF * 1.1), two_arms(HALF * 1.4)
    assert near[0].beats(near[1]).record.marks == ("fragile",)
    assert far[0].beats(far[1]).record.marks == ()


def test_a_fragile_verdict_names_the_datasets_that_would_flip_it():
    a, b = two_arms(0.03, 0.04, 0.05, 0.06, 0.07, -0.01)
    assert a.beats(b)
    assert "without any one of d0, d1, d2, d3, d4\n" in str(a.beats(b))


def test_the_test_hears_of_each_claim_once_and_knows_if_it_was_looked_at(in_a_test):
    a, b = two_arms(*[0.1] * 5)
    with in_a_test() as test:
        verdict = a.beats([b, b], across="each")
    assert test.verdicts == [verdict]
    assert verdict.record.test == test.node_id
    assert str(verdict).endswith(f"rerun: {test.rerun_command()}")
    assert "\n" not in repr(verdict)
    assert not was_looked_at(verdict)
    assert verdict
    assert was_looked_at(verdict)


def test_the_record_holds_builtins_and_no_nan():
    def types(value):
        members = value.values() if isinstance(value, dict) else value
        nested = isinstance(value, dict | tuple | list)
        return {type(value)}.union(*map(types, members)) if nested else {type(value)}

    few, many = two_arms(0.1, deviation=0, cv=design(1, 3)), two_arms(*np.linspace(0, 0.1, 5))
    for (a, b), test in ((few, None), (few, "bayes_t"), (many, None), (many, "bayes_signed_rank")):
        record = dataclasses.asdict(a.beats(b, test=test).record)
        assert types(record) <= {dict, tuple, list, str, float, int, bool, type(None)}
        json.dumps(record, allow_nan=False)


@pytest.mark.parametrize("datasets", [1, 20])
def test_identical_arms_are_said_to_be(datasets):
    a, b = two_arms(*[0] * datasets, deviation=0)
    verdict = a.beats(b)
    assert (verdict.status, verdict.p_value) == ("refuted", 1)
    assert verdict.record.headline.endswith("the arms are identical")
    for across in ("typical", "each", "mean"):
        assert a.no_worse_than(b, margin=0, across=across)
        assert a.equivalent_to(b, margin=0.01, across=across)
    assert "the same experiment stands on both sides" in str(a.no_worse_than(a, margin=0.01))


def test_a_margin_of_few_rows_cannot_hold_on_the_t_interval_alone():
    cv, base = design(rows=300), np.full(100, 0.9)
    one_row_lost = np.tile([1 / 30] + [0] * 9, 10)
    results = Memory().add("a", "x", base - one_row_lost, cv=cv).add("b", "x", base, cv=cv).results
    a, b = results["a"], results["b"]
    assert a.beats(b).interval[0] > -0.01
    verdict = a.no_worse_than(b, margin=0.01)
    assert verdict.status == "inconclusive"
    assert verdict.interval[0] == pytest.approx(-stats.beta.ppf(0.95, 2, 299), rel=1e-6)
    assert a.no_worse_than(b, margin=0.016)


def test_copied_repeats_add_no_confidence():
    def claim(repeats):
        cv, source = design(repeats, shuffled=False), Memory()
        source.add("a", "x", np.tile(scores(0.72, 0, 10), repeats), cv=cv)
        source.add("b", "x", np.tile(scores(0.70, 1, 10), repeats), cv=cv)
        return source.results["a"].beats(source.results["b"])

    assert claim(10).interval == pytest.approx(claim(1).interval)
    assert "copies of a split" in str(claim(10))


def with_variants(dataset_key):
    source = Memory()
    for index, name in enumerate(["d0", "d1", "d2", "d3", "d4", "again"]):
        origin, key = ("d0", dataset_key) if name == "again" else (name, name)
        source.add("a", name, scores(0.75 + index / 100, index), origin=origin, dataset_key=key)
        source.add("b", name, scores(0.7, index + 9), origin=origin, dataset_key=key)
    return source.results


def test_variants_of_a_dataset_count_once():
    results = with_variants("other")
    verdict = results["a"].beats(results["b"])
    assert verdict.p_value == 1 / 2**5
    assert "count once: again, d0" in str(verdict)
    five = results.where(dataset=lambda name: name != "d4")
    with pytest.raises(UsageError, match=r"there are 4 \(the 5 given include variants"):
        five["a"].beats(five["b"])
    two = results.where(dataset=["d0", "again"])
    widths = [np.ptp(r["a"].beats(r["b"]).interval) for r in (two, two.where(dataset="d0"))]
    assert widths[0] == pytest.approx(widths[1], rel=0.1)


def test_the_same_data_under_two_names_is_an_error():
    results = with_variants("d0")
    with pytest.raises(UsageError, match="'d0' and 'again' hold the very same data"):
        results["a"].beats(results["b"])


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        (lambda a, b: a.beats(b), r'needs 5 datasets.*across="each".*across="mean"'),
        (lambda a, b: a.beats(b.where(dataset="d0"), across="each"), "b has no scores for d1"),
        (lambda a, b: a.no_worse_than(b, margin=-0.1), "negative"),
        (lambda a, b: a.no_worse_than(b, margin=math.nan), "finite number"),
        (lambda a, b: a.no_worse_than("b", margin=0.1), "not names"),
        (lambda a, b: a.at_least(0.5, alpha=0.95), "alpha"),
        (lambda a, b: a.at_least(0.5, across="all"), "across must be"),
        (lambda a, b: a.beats(b, test="student"), "Unknown test"),
        (lambda a, b: a.beats(b, test="t"), "training parts overlap"),
        (lambda a, b: a.beats(b, test="5x2cv_t"), "five different repeats of two"),
        (lambda a, b: a.beats(b, test="sign", across="each"), "goes with across='typical'"),
        (lambda a, b: a.no_worse_than(0.5, margin=0.1, relative=True), "needs other results"),
        (lambda a, b: a.beats([]), "empty list"),
    ],
)
def test_a_claim_that_cannot_be_answered_is_a_usage_error(claim, message):
    with pytest.raises(UsageError, match=message):
        claim(*two_arms(0.1, 0.1))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"cv": design(seed=1)}, "different splits"),
        ({"origin": "elsewhere"}, "different data"),
        ({"values": scores(0.7, 0, 60)}, "60 of 100 folds"),
    ],
)
def test_scores_that_do_not_pair_are_refused(other, message):
    source = Memory().add("a", "x", scores(0.9, 1))
    results = source.add("b", "x", **{"values": scores(0.7, 0)} | other).results
    with pytest.raises(UsageError, match=message):
        results["a"].beats(results["b"])


def test_an_unselected_algorithm_or_factor_is_refused():
    source = Memory()
    for name in "ab":
        for noise in (0, 0.2):
            source.add(name, "x", scores(0.7, 0), factors={"noise": noise})
    with pytest.raises(UsageError, match=r"results\['a'\]"):
        source.results.where(noise=0).at_least(0.5)
    with pytest.raises(UsageError, match=r"where\(noise=0\)"):
        source.results["a"].beats(source.results["b"])


def test_the_5x2cv_t_cannot_pass_on_a_misleading_first_fold():
    cv = design(5, 2)
    values = [0.83, 0.82, 0.76, 0.77, 0.75, 0.76, 0.77, 0.76, 0.76, 0.75]
    results = Memory().add("a", "x", values, cv=cv).add("b", "x", [0.8] * 10, cv=cv).results
    verdict = results["a"].beats(results["b"], test="5x2cv_t")
    assert (verdict.status, verdict.p_value < 0.01) == ("inconclusive", True)
    assert not results["a"].beats(results["b"], test="5x2cv_f")


def test_named_tests_across_datasets():
    a, b = two_arms(*np.linspace(0.02, 0.05, 8), -0.001)
    assert a.beats(b, test="sign").p_value == pytest.approx(10 / 2**9)
    verdict = a.beats(b, by=0.01, test="bayes_signed_rank")
    assert (verdict.status, verdict.p_value) == ("holds", None)
    assert a.equivalent_to(b, margin=0.1, test="bayes_signed_rank")
    assert not b.no_worse_than(a, margin=0.01, test="bayes_signed_rank")


def test_bayesian_equivalence_needs_the_mass_inside_the_region():
    a, b = two_arms(0)
    assert a.equivalent_to(b, margin=1.05 * HALF)
    verdict = a.equivalent_to(b, margin=HALF, test="bayes_t")
    assert verdict.status == "inconclusive"
    assert verdict.record.details["posterior"]["within"] == pytest.approx(0.9)


def test_time_ordered_splits_are_marked_as_a_heuristic():
    a, b = two_arms(0.2, cv=design(1, 5, kind="time"))
    assert a.beats(b).record.marks == ("heuristic",)


def test_a_long_table_shows_its_worst_rows():
    a, b = two_arms(*[0.1] * 60, -0.1, cv=design(1, 5))
    verdict = a.no_worse_than(b, margin=0.01)
    assert str(verdict).splitlines()[2].split()[0] == "d60"
    assert "21 more" in str(verdict)
    assert len(verdict.record.rows) == 61
