"""An exact check on differences in accuracy at margins of only a few rows.

Where two arms disagree on few rows, the folds hardly vary and the t interval is far too narrow.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pytest_mlexp.claims.evidence.sample import Sample
from pytest_mlexp.stats.counts import PairedRates
from pytest_mlexp.stats.decision import Goal

FEW_ROWS = 10


def rows_behind(samples: Sequence[Sample]) -> float | None:
    """Return how many test rows stand behind a mean accuracy, or None for anything else."""
    if samples[0].metric.formula not in ("accuracy", "error_rate"):
        return None
    rows = []
    for sample in samples:
        design = sample.design
        on_test_rows = all(term.part == "test" for term in sample.terms)
        if design.kind == "trials" or not design.rows or not on_test_rows:
            return None
        rows.append(min(design.rows, sample.layout.tested))
    return len(rows) ** 2 / sum(1 / count for count in rows)


def objection(samples: Sequence[Sample], goal: Goal, alpha: float) -> PairedRates | None:
    """Return the rows on which the arms disagree, if they are too few to support the goal."""
    differ = all(sample.is_difference for sample in samples) and not goal.strict
    rows = rows_behind(samples) if differ else None
    if rows is None or min(map(abs, goal.bounds)) * rows >= FEW_ROWS:
        return None
    # Gains and losses within a fold cancel, which is rare where it matters: when they are few.
    gains, losses = (
        rows * float(np.mean([np.maximum(sign * sample.values, 0).mean() for sample in samples]))
        for sign in (1, -1)
    )
    if not gains + losses:
        return None
    counts = PairedRates(gains, losses, max(rows, gains + losses))
    p_values = [
        counts.p_greater(bound) if bound == goal.low else counts.p_less(bound)
        for bound in goal.bounds
    ]
    return counts if max(p_values) > alpha else None
