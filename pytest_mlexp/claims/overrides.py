"""Every rule by which a claim gets another status than its statistical test gave.

Each takes a finding and returns it, changed or not. Only `judging` applies them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from pytest_mlexp.claims.evidence.row_bound import FEW_ROWS, objection
from pytest_mlexp.claims.evidence.sample import Sample
from pytest_mlexp.claims.finding import Finding
from pytest_mlexp.stats.decision import Evidence, Status, Widest, decide
from pytest_mlexp.stats.rounding import snap


def if_too_few_rows(
    finding: Finding, evidence: Evidence, samples: Sequence[Sample], alpha: float
) -> Finding:
    """Withhold a pass, or advice on the margin, that too few disagreeing rows cannot support."""
    goal, needed = finding.goal, finding.margin_needed
    advises = finding.status == "inconclusive" and 0 < needed < math.inf
    if finding.status != "holds" and not advises:
        return finding
    asked = goal.loosened(needed) if advises else goal
    counts = objection(samples, asked, alpha)
    if counts is None:
        return finding
    decision = decide(Widest(evidence, counts), goal, alpha)
    needed = min(goal.margin_for(decision.low, decision.high), FEW_ROWS / counts.rows)
    if advises:
        return replace(finding, margin_needed=needed)
    note = (
        f"a margin of under {FEW_ROWS} rows is too fine for a t interval, so it is widened by the "
        "count of rows on which the arms disagree"
    )
    widened = replace(finding, decision=decision, margin_needed=needed, fragile=())
    return _overrule(widened, "inconclusive", note)


def if_the_mean_contradicts(finding: Finding) -> Finding:
    """Withhold a verdict of the 5x2cv t test that points away from the mean of the folds."""
    slack = finding.goal.slack(finding.rows[0].sample.mean)
    if (finding.status == "holds" and slack < 0) or (finding.status == "refuted" and slack > 0):
        note = "the 5x2cv t rests on the first fold, and the mean of all ten contradicts it"
        return _overrule(finding, "inconclusive", note)
    return finding


def if_refuted_by_chance(finding: Finding, p_against: float, alpha: float) -> Finding:
    """Withhold a refutation by one of several parts, unless Holm's adjusted p-value bears it."""
    if finding.status != "refuted" or p_against <= alpha:
        return finding
    note = "an interval lies outside the claim, but among this many that could be chance (Holm)"
    return _overrule(finding, "inconclusive", note)


def by_the_mean(finding: Finding, strict: bool) -> Finding:
    """Where the interval cannot tell, let the mean decide."""
    if finding.status != "inconclusive":
        return finding
    sample = finding.rows[0].sample
    # The baseline's scores are rounded, so a drop of exactly the margin may seem to exceed it.
    if snap(finding.goal.slack(sample.mean), 1e6 * sample.scale) < 0:
        note = "where the interval spans the margin, a mean drop beyond it fails"
        return _overrule(finding, "refuted", note)
    if strict:
        return finding
    note = "weak: a mean is within the margin but its interval is not; strict=True fails on this"
    return replace(_overrule(finding, "holds", note), is_weak=True)


def _overrule(finding: Finding, status: Status, note: str) -> Finding:
    """Return the finding with another status, and the reason for it."""
    decision = finding.decision._replace(status=status)
    rows = finding.rows
    if len(rows) == 1:
        rows = (rows[0]._replace(decision=decision),)
    return replace(finding, decision=decision, rows=rows, notes=(*finding.notes, note))
