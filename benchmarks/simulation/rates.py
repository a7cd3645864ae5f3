"""From the verdicts on many samples to rates of false passes and power."""

import numpy as np
import pandas as pd

# This many standard deviations inside the truth, an ideal 5% test passes 80% of claims.
INSIDE = 2.5
QUANTITY = ["population", "metric", "a", "b"]


def cases_of(verdicts):
    """Return a row a case: a quantity on one population, claimed from one side.

    The truth is the mean estimate over the samples. A claim is put exactly on it, so every pass is
    false. A refused claim has not passed. A quantity that is mostly refused makes no case.
    """
    cases = []
    for key, rows in verdicts.groupby([*QUANTITY, "held_out"], sort=False):
        if rows.estimate.isna().mean() > 0.5:
            continue
        truth, spread = rows.estimate.mean(), rows.estimate.std()
        for side, clearance in (("above", rows.low - truth), ("below", truth - rows.high)):
            marked = rows[f"marked_{side}"].eq(True)
            cases.append(
                {
                    **dict(zip([*QUANTITY, "held_out"], key, strict=True)),
                    "side": side,
                    "truth": truth,
                    "samples": len(rows),
                    "false": (clearance > 0).mean(),
                    "false_unmarked": ((clearance > 0) & ~marked).mean(),
                    "power": (clearance > -INSIDE * spread).mean(),
                    "marked": marked.mean(),
                }
            )
    cases = pd.DataFrame(cases)
    return cases.assign(
        claim=np.where(cases.b == "", "bound", "difference"),
        heuristic=cases.marked > 0.5,
        error=np.sqrt(cases.false * (1 - cases.false) / cases.samples),
    )


def describe(case):
    quantity = f"{case.a} - {case.b}" if case.b else case.a
    return f"{case.population}: {case.metric} of {quantity} is {case.side} {case.truth:.3f}"


def print_table(headings, rows):
    """Print Markdown, with each float as a percentage."""
    for cells in (headings, ["---"] * len(headings), *rows):
        texts = (f"{cell:.1%}" if isinstance(cell, float) else str(cell) for cell in cells)
        print(f"| {' | '.join(texts)} |", flush=True)
    print()
