"""The paired difference of two sets of results."""

from __future__ import annotations

from pytest_mlexp.scores.combination import combine, operand
from pytest_mlexp.scores.pairing import pair, varying
from pytest_mlexp.scores.selection import Selection, shared_filters


def subtract(a: Selection, b: Selection) -> Selection:
    """Return a series for each pair, under the filters that both sides share."""
    shared = shared_filters([a, b])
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
            if name in in_a or x.in_sweep or right.factors.get(name, level) == level
        }
        factors.update({name: right.factors.get(name) for name in in_b if name != "algorithm"})
        name = f"{operand(left.algorithm)} - {operand(right.algorithm)}"
        label = " - ".join(arm.qualify(operand(one.label), shared) for arm, one in ((a, x), (b, y)))
        algorithm = left.algorithm if same_names else name
        own = {*left.own_factors, *right.own_factors}
        tags = [name for name in factors if name not in own]
        names = {"algorithm": algorithm, "factors": factors, "tags": tags}
        differences.append(combine(label, [(1, x), (-1, y)], **names))
    return Selection(tuple(differences), tuple(shared), leave_out_failed=not (a.failed or b.failed))
