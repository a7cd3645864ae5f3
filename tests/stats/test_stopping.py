"""How far the variance of a cross-validation may move as its remaining repeats come in."""

import numpy as np
import pytest

from pytest_mlexp.stats import hidden
from pytest_mlexp.stats.stopping import Leeway, is_settled, leeway
from pytest_mlexp.stats.student import Student


@pytest.mark.parametrize("model_effect", [0, 0.15])
@pytest.mark.parametrize("drawn", [2, 5, 9])
def test_the_leeway_nearly_always_covers_the_final_variance(model_effect, drawn):
    rng, misses = np.random.default_rng(0), 0
    for _ in range(200):
        folds = rng.permuted(np.tile(np.arange(200) % 10, (10, 1)), axis=1)
        effects = np.take_along_axis(model_effect * rng.normal(size=(10, 10)), folds, axis=1)
        scores = rng.normal(size=folds.shape) + effects
        first = scores[:drawn], folds[:drawn]
        change = hidden.training_variance(scores, folds) - hidden.training_variance(*first)
        less, more = leeway(*first, planned=10)
        misses += not -less - 1e-12 <= change <= more + 1e-12
    assert misses <= 10


@pytest.mark.parametrize(("t", "room"), [(3.0, Leeway(more=3)), (1.0, Leeway(less=0.75))])
def test_a_verdict_that_the_leeway_could_turn_is_not_settled(t, room):
    options = {"repeat_deviation": 0, "left": 0.2}
    assert is_settled(Student(t, 1, 99), 0, 0.05, leeway=Leeway(), **options)
    assert not is_settled(Student(t, 1, 99), 0, 0.05, leeway=room, **options)
