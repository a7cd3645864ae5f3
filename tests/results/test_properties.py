import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_mlexp import UsageError
from tests.results.memory import Memory, design

CV = design(2, 5, 100)
ACROSS = st.sampled_from(["typical", "each", "mean"])
MARGINS = st.sampled_from([0, 0.01, 0.05, 0.2])


@st.composite
def tables(draw):
    """Accuracies as [dataset, arm, fold], on a coarse grid so that ties and zeros are common."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    datasets = draw(st.sampled_from([1, 5, 8]))
    gap, spread = draw(st.integers(-2, 2)), draw(st.integers(0, 2))
    base = rng.integers(8, 15, (datasets, 10))
    other = (
        base + gap * (rng.random(base.shape) < 0.6) + rng.integers(-spread, spread + 1, base.shape)
    )
    return np.stack([other, base], axis=1) / 20


def arms(table, order=None):
    source = Memory()
    for index in order or range(len(table)):
        for name, values in zip("ab", table[index], strict=True):
            source.add(name, f"d{index}", values, cv=CV)
    return source.results["a"], source.results["b"]


def claims(a, b, margin, **options):
    return [
        a.beats(b, margin, **options),
        a.no_worse_than(b, margin, **options),
        a.equivalent_to(b, margin, **options),
    ]


@given(tables(), ACROSS, MARGINS)
def test_swapping_the_arms_mirrors_the_verdict(table, across, margin):
    a, b = arms(table)
    forward, backward = a.beats(b, across=across), b.beats(a, across=across)
    if forward.status == "holds":
        assert backward.status == "refuted"
    if across != "each":
        assert forward.interval == pytest.approx([-end for end in backward.interval[::-1]])
        refuted = b.no_worse_than(a, margin, across=across).status == "refuted"
        assert refuted == (a.beats(b, margin, across=across).status == "holds")
    equivalences = [x.equivalent_to(y, margin, across=across) for x, y in ((a, b), (b, a))]
    assert equivalences[0].status == equivalences[1].status


@given(tables(), ACROSS, MARGINS)
def test_accuracy_and_error_rate_agree(table, across, margin):
    by_metric = [
        claims(*arms(table), margin, across=across, metric=metric)
        for metric in ("accuracy", "error_rate")
    ]
    for accuracy, error in zip(*by_metric, strict=True):
        assert accuracy.status == error.status
        assert accuracy.p_value == pytest.approx(error.p_value)


@given(tables(), ACROSS, MARGINS, st.data())
def test_the_order_of_datasets_is_irrelevant(table, across, margin, data):
    a, b = arms(table)
    shuffled, _ = arms(table, data.draw(st.permutations(range(len(table)))))
    by_order = [claims(first, b, margin, across=across) for first in (a, shuffled)]
    for one, other in zip(*by_order, strict=True):
        assert one.record.headline == other.record.headline
        assert (one.interval, one.p_value) == (other.interval, other.p_value)


@given(tables(), ACROSS, st.sampled_from([np.nan, np.inf, -np.inf]), st.integers(0, 10**6))
def test_an_undefined_score_never_yields_a_verdict(table, across, undefined, position):
    table.flat[position % table.size] = undefined
    a, b = arms(table)
    for claim in (
        lambda: a.beats(b, across=across),
        lambda: a.no_worse_than(b, 0.5, across=across),
        lambda: a.equivalent_to(b, 0.5, across=across),
        lambda: (a - b).at_least(-0.5, across=across),
        lambda: (a - b).at_most(0.5, across=across),
        (a - b).mean,
    ):
        with pytest.raises(UsageError, match="undefined"):
            claim()
