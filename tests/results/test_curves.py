import numpy as np
import pytest

from pytest_mlexp import UsageError
from tests.results.memory import Memory, scores


def curves(levels=(10, 100, 1000, 10000), stop_early=False, **means):
    source = Memory(stop_early)
    for arm, (name, curve) in enumerate(means.items()):
        if np.isscalar(curve):
            source.add(name, "x", scores(curve, 99))
            continue
        for step, (level, mean) in enumerate(zip(levels, curve, strict=True)):
            source.add(name, "x", scores(mean, 10 * arm + step), factors={"size": level})
    return source.results


def test_a_trend_need_not_rise_at_every_step():
    means = [0.6, 0.72, 0.7, 0.8]
    verdict = curves(a=means).improves(along="size")
    assert verdict
    assert verdict.estimate == pytest.approx(3 * np.polyfit(range(4), means, 1)[0])
    assert verdict.record.details["curve"] == {
        "along": "size",
        "levels": [10, 100, 1000, 10000],
        "means": {"a": pytest.approx(means)},
    }
    assert curves(a=means).improves(along="size", metric="error_rate")


def test_numbers_are_put_in_order_and_other_levels_keep_theirs():
    assert not curves((3, 2, 1), a=[0.6, 0.7, 0.8]).improves(along="size")
    assert curves((3, 2, None), a=[0.6, 0.7, 0.8]).improves(along="size")


def test_a_flat_curve_does_not_improve():
    source = Memory()
    for level in range(5):
        source.add("a", "x", scores(0.7, 0), factors={"size": level})
    assert not source.results.improves(along="size")


@pytest.mark.parametrize("other", [[0.7] * 4, 0.7])
@pytest.mark.parametrize("metric", ["accuracy", "error_rate"])
def test_overtakes_reports_where_the_curves_cross(other, metric):
    results = curves(a=[0.6, 0.68, 0.76, 0.8], b=other)
    verdict = results["a"].overtakes(results["b"], along="size", metric=metric)
    assert verdict
    assert verdict.crossing == pytest.approx(100 + 900 / 4)
    assert "cross between size=100 and 1000, near 325" in str(verdict)
    assert not results["b"].overtakes(results["a"], along="size", metric=metric)


def test_being_always_ahead_is_not_overtaking():
    results = curves(a=[0.8] * 4, b=[0.7] * 4)
    verdict = results["a"].overtakes(results["b"], along="size")
    assert (verdict.status, verdict.crossing) == ("refuted", None)


def test_a_curve_is_drawn_no_further_than_its_verdict_needs():
    results = curves(a=[0.5, 0.6, 0.8, 0.9], b=0.7, stop_early=True)
    assert results["a"].improves(along="size")
    assert results["a"].overtakes(results["b"], along="size")
    assert {repeats for _, repeats, _ in results.series[0].table.requests} == {0.5}


def test_a_curve_needs_a_factor_that_varies():
    with pytest.raises(UsageError, match="Factors that vary here: size"):
        curves(a=[0.7] * 4).improves(along="sise")
