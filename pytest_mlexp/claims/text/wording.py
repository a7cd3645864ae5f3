"""Putting a judged claim into words."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from typing import NamedTuple

from pytest_mlexp.claims.finding import DatasetFinding, Finding
from pytest_mlexp.claims.question import Question
from pytest_mlexp.claims.text import notes
from pytest_mlexp.claims.text.table import formatter, table_lines
from pytest_mlexp.records import Claim, ClaimRow
from pytest_mlexp.scores.selection import Selection, describe, shared_filters
from pytest_mlexp.stats.decision import Goal
from pytest_mlexp.stats.rounding import snap
from pytest_mlexp.words import counted

MOST_ROWS = 40


@dataclass(frozen=True)
class Wording:
    """What sets one kind of claim's text apart."""

    predicate: str  # follows the first arm's name
    stated: Sequence[str] = ()  # such as the margin
    headings: Sequence[str] = ()
    subject: str | None = None  # in place of the first arm's name
    failure: str = "worse"  # what a dataset that refutes it is called
    ends: Sequence[tuple[float, float]] = ()  # for a trend: each row's last and first mean
    row_noun: str = "dataset"  # what a row is
    is_bound: bool = False
    is_crossing: bool = False
    obstacle: str | None = None  # why it is inconclusive, if more evidence would not help
    after_evidence: Sequence[str] = ()
    closing: Sequence[str] = ()


class JudgedClaim(NamedTuple):
    """A claim with its answer. Nobody hears of it until Results announces it as a Verdict."""

    arms: Sequence[Selection]
    finding: Finding
    question: Question
    wording: Wording


def margin_text(margin: float, question: Question) -> str:
    return f"{100 * margin:.4g}%" if question.relative else f"{margin:.4g}"


def as_record(judged: JudgedClaim, node_id: str | None = None, rerun: str | None = None) -> Claim:
    """Write out a verdict, with the id of its test and the command that reruns that, if any."""
    arms, finding, question, wording = judged
    claim = claim_text(arms, question, wording)
    headline = f"{finding.status.upper()}: {claim}: {_summary(finding, question, wording)}"
    rows = [_row(row, wording, position) for position, row in enumerate(finding.rows)]
    cautions = list(notes.cautions(finding, question))
    lines = [
        *_findings(finding, question, wording),
        *(text for _, text in cautions),
        *_left_out(arms),
        *_advice(finding, question, wording),
        notes.evidence_note(finding, wording.row_noun),
        *wording.after_evidence,
        *([f"rerun: {rerun}"] if rerun else []),
        *wording.closing,
    ]
    p_value = 1.0 if finding.is_identical else finite_or_none(finding.decision.p_for)
    return Claim(
        test=node_id,
        claim=claim,
        status=finding.status,
        estimate=finite_or_none(finding.estimate),
        low=finite_or_none(finding.decision.low),
        high=finite_or_none(finding.decision.high),
        p_value=None if question.is_bayesian else p_value,
        method=finding.method,
        metric=question.metric.name,
        greater_is_better=question.metric.greater_is_better,
        arms=tuple(wording.headings),
        rows=tuple(rows),
        headline=headline,
        notes=tuple(lines),
        text="\n  ".join([headline, *_table(rows, finding, question, wording), *lines]),
        marks=(*["weak"] * finding.is_weak, *dict.fromkeys(mark for mark, _ in cautions if mark)),
        details={
            "alpha": question.alpha,
            "across": question.across,
            "identity": question.metric.identity,
            **finding.details,
        },
    )


def finite_or_none(value: float | None) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def claim_text(arms: Sequence[Selection], question: Question, wording: Wording) -> str:
    """Return what is claimed, in words that are free of results."""
    shared = shared_filters(arms)
    options = ", ".join([question.metric.name, *wording.stated, *question.stated])
    text = f"{wording.subject or arms[0].name(shared)} {wording.predicate} ({options})"
    first, *others = dict.fromkeys(one.unit for arm in arms for one in arm.series)
    if first.dataset and not others:
        text += f" on {first}"
        shared = [one for one in shared if one != f"dataset={first.dataset}"]
    shared += [one for one in _fixed_levels(arms) if one not in shared]
    return f"{text} where {' and '.join(shared)}" if shared else text


def _fixed_levels(arms: Sequence[Selection]) -> list[str]:
    """Name the factors that were given one level, which no selection has had to mention."""
    series = [one for arm in arms for one in arm.series]
    selected = " ".join(words for arm in arms for words in arm.filters)
    return [
        describe(name, level)
        for name, level in series[0].crossed_factors.items()
        if name not in selected
        and all(one.crossed_factors.get(name, ...) == level for one in series)
    ]


def _summary(finding: Finding, question: Question, wording: Wording) -> str:
    rows, status = finding.rows, finding.status
    if wording.obstacle and status == "inconclusive":
        return wording.obstacle
    if finding.is_identical:
        return "the arms are identical"
    if wording.is_crossing:
        failed = "not so" if status == "refuted" else "too close to call"
        ends = "behind at the start and ahead at the end"
        return ends if status == "holds" else f"{failed} at {finding.label}"
    direction = 1 if wording.is_bound else question.direction
    up, down = ("higher", "lower") if wording.is_bound else ("better", "worse")
    gaps = [row.sample.mean - row.goal.reference for row in rows]
    leads = direction * snap(gaps, [row.sample.scale for row in rows])
    if len(rows) == 1:
        size = abs(float(leads[0]))
        found = f"{up if leads[0] > 0 else down} by {formatter([size])(size)}" if size else "level"
        return f"{found}, too close to call" if status == "inconclusive" else found
    datasets = {row.sample.pair.a.unit for row in rows}
    whole = f"of {len(rows)} {wording.row_noun if len(datasets) == len(rows) else 'comparison'}s"
    if question.across == "each" or len(datasets) == 1:
        count = sum(row.decision is not None and row.decision.status == status for row in rows)
        failure = (
            ("not so" if wording.ends else "not better") if finding.goal.strict else wording.failure
        )
        word = {"holds": "shown", "refuted": failure, "inconclusive": "too close to call"}[status]
        return f"{word} on {count} {whole}"
    wins, ties, losses = (int(side.sum()) for side in (leads > 0, leads == 0, leads < 0))
    return f"{up} on {wins} {whole}, tied on {ties}, {down} on {losses}"


def _row(row: DatasetFinding, wording: Wording, position: int) -> ClaimRow:
    sample, decision = row.sample, row.decision
    b: float | None
    if wording.ends:
        a, b = wording.ends[position]
    elif sample.b is None:
        a, b = sample.mean, None
    else:
        a, b = float(sample.a.mean()), float(sample.b.mean())
    return ClaimRow(
        label=row.label,
        a=a,
        b=b,
        difference=None if b is None else sample.mean,
        low=finite_or_none(decision.low) if decision else None,
        high=finite_or_none(decision.high) if decision else None,
        status=decision.status if decision else None,
    )


def _table(
    rows: Sequence[ClaimRow], finding: Finding, question: Question, wording: Wording
) -> list[str]:
    hidden = []
    if len(rows) > MOST_ROWS:
        slack = [row.goal.slack(row.sample.mean) for row in finding.rows]
        order = sorted(range(len(rows)), key=lambda i: (rows[i].status == "holds", slack[i]))
        hidden = [f"... and {len(rows) - MOST_ROWS} more that do better; see verdict.record.rows"]
        rows = [rows[i] for i in order[:MOST_ROWS]]
    headings = [
        wording.row_noun if finding.rows[0].sample.design.kind != "trials" else "",
        *wording.headings,
    ]
    if finding.rows[0].sample.is_against_baseline:  # which came first, and so is shown first
        headings[1:] = reversed(headings[1:])
        rows = [replace(row, a=row.b, b=row.a) for row in rows if row.b is not None]
    if len(wording.headings) > 1:
        headings.append("trend" if wording.ends else "difference")
    statuses = len(rows) > 1 and finding.pooled == 1 and finding.status != "holds"
    return [*table_lines(rows, headings, alpha=question.alpha, statuses=statuses), *hidden]


def _findings(finding: Finding, question: Question, wording: Wording) -> list[str]:
    lines = []
    if not finding.is_identical:
        lines.append(notes.estimate_note(finding, question))
        datasets = {row.sample.pair.a.unit for row in finding.rows}
        if (
            len(datasets) > 1
            and wording.row_noun == "dataset"
            and (finding.goal.strict or finding.pooled > 1)
        ):
            lines.append(notes.worst_note(finding.rows))
    return [*lines, *finding.notes]


def _left_out(arms: Sequence[Selection]) -> list[str]:
    failed = {one.unit for arm in arms for one in arm.series if one.error is not None}
    return [f"left out: {counted(len(failed), 'failed point')}"] if failed else []


def round_up(margin: float) -> float:
    """Round a margin away from the interval that it must cover, so that advice stays true."""
    return float(Context(2, ROUND_CEILING).create_decimal(margin + 1e-9 * abs(margin)))


def tightest_bound(goal: Goal, margin: float) -> str:
    bound = goal.reference + (margin if math.isfinite(goal.above) else -margin)
    return f"the tightest bound that would hold: {bound:.12g}"


def _advice(finding: Finding, question: Question, wording: Wording) -> list[str]:
    if finding.status != "inconclusive" or wording.obstacle:
        return []
    lines = []
    needed, goal = finding.margin_needed, finding.goal
    has_margin = not (wording.ends or wording.is_crossing or question.is_bayesian)
    if has_margin and math.isfinite(needed):
        size = round_up(needed)
        if wording.is_bound:
            lines.append(tightest_bound(goal, size))
        elif not goal.strict:
            lines.append(f"the smallest margin that would hold: {size:g}")
        elif size < 0:
            lines.append(f"what would hold: by={-size:g}")
        else:
            relative = ", relative=True" * question.relative
            across = f', across="{question.across}"' * (finding.pooled > 1)
            lines.append(f"what would hold: no_worse_than with margin={size:g}{relative}{across}")
    return [*lines, notes.what_would_help(finding, question)]
