"""The paired difference of two sets of results."""

from __future__ import annotations

from pytest_mlexp.claims.question import Arm, shared_conditions
from pytest_mlexp.records import POINT
from pytest_mlexp.scores.combination import combine, label_of, operand
from pytest_mlexp.scores.pairing import pair, varying
from pytest_mlexp.scores.series import Series


def subtract(a: Arm, b: Arm) -> tuple[list[Series], list[str]]:
    """Return a series for each pair, and the conditions that both sides share."""
    shared = shared_conditions([a, b])
    pairs = pair(a.series, b.series)
    same_names = all(x.experiment.algorithm == y.experiment.algorithm for x, y in pairs)
    in_a, in_b = varying(a.series), varying(b.series)
    differences = []
    for x, y in pairs:
        left, right = x.experiment, y.experiment
        # A level that tells the two sides apart is part of the label, and no longer a factor.
        factors = {
            name: level
            for name, level in {**right.factors, **left.factors}.items()
            if name in in_a or POINT in left.factors or right.factors.get(name, level) == level
        }
        factors.update({name: right.factors.get(name) for name in in_b if name != "algorithm"})
        name = f"{operand(left.algorithm)} - {operand(right.algorithm)}"
        label = " - ".join(
            arm.qualify(operand(label_of(one)), shared) for arm, one in ((a, x), (b, y))
        )
        algorithm = left.algorithm if same_names else name
        differences.append(combine(label, [(1, x), (-1, y)], algorithm=algorithm, factors=factors))
    return differences, shared
