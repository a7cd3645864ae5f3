import numpy as np
import pytest
from scipy.stats import uniform
from sklearn.naive_bayes import GaussianNB

from pytest_mlexp import Dataset, FoldError, Space, UsageError


def line(rng, slope, idle=0.0, offset=0.0):
    return {"height": 3 * slope + offset, "noise": rng.normal()}


def fragile(rng, slope):
    if slope < 0.5:
        raise ArithmeticError("too flat")
    return {"height": slope}


LINES = Space(line, slope=uniform(), idle=uniform(), offset=1)


def test_the_function_is_called_at_each_random_point(lab):
    results = lab.sweep(LINES, samples=40, repeats=2)

    heights, noise = results.frame("height"), results.frame("noise")
    assert len(heights) == 80
    assert np.allclose(heights["value"], 3 * heights["slope"] + 1)
    assert noise["value"].is_unique  # no two points share their random numbers
    assert results.improves(along="slope")
    assert results.importance().index[0] == "slope"
    assert lab.results().frame("height").equals(heights)


def test_more_samples_keep_the_earlier_points(lab):
    few, more = (lab.sweep(LINES, samples=count).frame("noise") for count in (5, 8))

    assert more.iloc[:5].equals(few)
    assert lab.query("select count(*) as n from folds")["n"][0] == 8


def test_functions_are_compared_point_by_point(lab):
    spaces = {"low": LINES, "high": Space(line, slope=uniform(), idle=uniform(), offset=2)}
    results = lab.sweep(spaces, samples=8, lower_is_better="height")

    assert results["low"].beats(results["high"]).estimate == pytest.approx(-1)
    assert (results["low"] - results["high"]).mean("noise") == 0


def test_failed_points_are_listed(lab):
    results = lab.sweep(Space(fragile, slope=uniform()), samples=12)

    assert (results.failed["slope"] < 0.5).all()
    assert len(results.failed) + len(results.without_failed().frame()) == 12
    assert len(lab.results().failed) == len(results.failed) > 0
    with pytest.raises(FoldError, match=r"every point.*too flat"):
        lab.sweep(Space(fragile, slope=[0.1, 0.2]), samples=3)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ([GaussianNB()], {}, "give the datasets"),
        ([Space(GaussianNB(), var_smoothing=[1, 2])], {}, "give the datasets"),
        ([line], {}, r"Space\(function"),
        ([LINES], {"cv": 3}, "need datasets"),
        ([LINES], {"repeats": 0}, "repeats must be"),
        ([GaussianNB(), Dataset.from_sklearn("iris")], {"repeats": 2}, "for a function"),
    ],
)
def test_a_mix_of_the_two_kinds_of_sweep_is_refused(lab, arguments, options, message):
    with pytest.raises(UsageError, match=message):
        lab.sweep(*arguments, samples=3, **options)
