"""Putting a claim on slices into words."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_mlexp.claims.question import ACROSS_IN_WORDS
from pytest_mlexp.claims.slices.judging import ALL_ROWS, SlicedClaim, weakness
from pytest_mlexp.claims.text import notes
from pytest_mlexp.claims.text.limits import limits
from pytest_mlexp.claims.text.table import formatter, interval_name, table_lines
from pytest_mlexp.claims.text.wording import (
    MOST_ROWS,
    claim_text,
    finite_or_none,
    margin_text,
    round_up,
    tightest_bound,
)
from pytest_mlexp.records import Claim, ClaimRow
from pytest_mlexp.scores.pairing import listing
from pytest_mlexp.scores.slicing import FEWEST_ROWS
from pytest_mlexp.traits import Form
from pytest_mlexp.words import counted


def sliced_record(
    sliced: SlicedClaim, node_id: str | None = None, rerun: str | None = None
) -> Claim:
    """Write out a verdict, with the id of its test and the command that reruns that, if any."""
    arms, finding, question, wording = sliced.whole
    stated = tuple(words for words in question.stated if words != ACROSS_IN_WORDS["each"])
    plain = claim_text(arms, question._replace(stated=stated), wording)
    claim = f"{plain}, {_scope(sliced)} {sliced.slicing}"
    headline = f"{sliced.status.upper()}: {claim}: {_summary(sliced)}"
    overall, rows = _overall_rows(sliced), _slice_rows(sliced)
    weakest, cautions = sliced.checks[0], list(_cautions(sliced))
    lines = [
        _estimate(sliced),
        *(text for _, text in cautions),
        *_advice(sliced),
        notes.evidence_note(replace(finding, method=_method(sliced)), wording.row_noun),
        *wording.after_evidence,
        *([f"rerun: {rerun}"] if rerun else []),
        *wording.closing,
    ]
    bounds = {bound for _, check in sliced.slices for bound in check.goal.bounds}
    return Claim(
        test=node_id,
        claim=claim,
        status=sliced.status,
        estimate=weakest.estimate,
        low=finite_or_none(weakest.decision.low),
        high=finite_or_none(weakest.decision.high),
        p_value=finite_or_none(weakest.decision.p_for),
        method=_method(sliced),
        metric=question.metric.name,
        greater_is_better=question.metric.greater_is_better,
        arms=tuple(wording.headings),
        rows=(*overall, *rows),
        headline=headline,
        notes=tuple(lines),
        text="\n  ".join([headline, *_table(sliced, overall, rows), *lines]),
        marks=tuple(dict.fromkeys(mark for mark, _ in cautions if mark)),
        details={
            **finding.details,
            "alpha": question.alpha,
            "across": question.across,
            "identity": question.metric.identity,
            "slices": {
                "by": str(sliced.slicing),
                "bound": bounds.pop() if len(bounds) == 1 and not sliced.is_gap else None,
            },
        },
    )


def _scope(sliced: SlicedClaim) -> str:
    if sliced.is_gap:
        return "between the slices of"
    return "on every slice of" if sliced.strict else "overall and refuted on no slice of"


def _method(sliced: SlicedClaim) -> str:
    parts = "pair of slices" if sliced.is_gap else "slice"
    overall = "" if sliced.strict else f"{sliced.whole.finding.method} on {ALL_ROWS}, and "
    return f"{overall}{' or '.join(sliced.methods)} for each {parts}"


def _summary(sliced: SlicedClaim) -> str:
    status, weakest, count = sliced.status, sliced.checks[0], len(sliced.slices)
    if status != weakest.status:
        return f"undefined on {listing(sliced.undefined, 3)}"
    if sliced.is_gap:
        widest = weakest if status == "refuted" else max(sliced.checks, key=lambda c: c.estimate)
        found = f"{widest.name} by {formatter([widest.estimate])(widest.estimate)}"
        return f"{found}, too close to call" if status == "inconclusive" else found
    if status == "holds":
        shown = sum(check.status == "holds" for _, check in sliced.slices)
        return f"shown on {shown} of {counted(count, 'slice')}"
    failure = "not better" if weakest.goal.strict else sliced.whole.wording.failure
    failing = [check.name for check in sliced.checks if check.status == status]
    return f"{failure if status == 'refuted' else 'too close to call'} on {listing(failing, 3)}"


def _overall_rows(sliced: SlicedClaim) -> list[ClaimRow]:
    """Return a row for each whole dataset. It has a status only where it helps to decide."""
    rows = sliced.whole.finding.rows
    overall = next((check for check in sliced.checks if check.name == ALL_ROWS), None)
    lines = []
    for label, sample, _, decision in rows:
        assert decision is not None
        status = decision.status if len(rows) > 1 else overall and overall.status
        lines.append(
            ClaimRow(
                label=f"{label}, {ALL_ROWS}" if len(rows) > 1 else ALL_ROWS,
                a=float(sample.a.mean()),
                b=None if sample.b is None else float(sample.b.mean()),
                difference=None if sample.b is None else sample.mean,
                low=finite_or_none(decision.low),
                high=finite_or_none(decision.high),
                status=None if sliced.strict else status,
            )
        )
    return lines


def _slice_rows(sliced: SlicedClaim) -> list[ClaimRow]:
    return [
        ClaimRow(
            label=f"{one.name} ({counted(one.rows, 'row')})",
            a=one.a,
            b=one.b,
            difference=None if one.b is None else check.estimate,
            low=finite_or_none(check.decision.low),
            high=finite_or_none(check.decision.high),
            status=None if sliced.is_gap else check.status,
        )
        for one, check in sliced.slices
    ]


def _table(sliced: SlicedClaim, overall: list[ClaimRow], rows: list[ClaimRow]) -> list[str]:
    hidden = []
    if len(rows) > MOST_ROWS:
        hidden = [f"... and {len(rows) - MOST_ROWS} more; see verdict.record.rows"]
        if sliced.is_gap:
            rows = sorted(rows, key=lambda row: row.a)
            rows = [*rows[: MOST_ROWS // 2], *rows[-MOST_ROWS // 2 :]]
        else:
            order = sorted(range(len(rows)), key=lambda i: weakness(sliced.slices[i].check))
            rows = [rows[i] for i in order[:MOST_ROWS]]
    arms = sliced.whole.wording.headings
    headings = ["slice", *arms, *["difference"] * (len(arms) > 1)]
    alpha, statuses = sliced.whole.question.alpha, not sliced.is_gap
    return [*table_lines([*overall, *rows], headings, alpha=alpha, statuses=statuses), *hidden]


def _estimate(sliced: SlicedClaim) -> str:
    name, estimate, _, (_, low, high, p_value, _), *_ = sliced.checks[0]
    signed = sliced.is_gap or sliced.whole.finding.rows[0].sample.is_difference
    show = formatter([estimate, low, high], signed=signed)
    interval = f"{interval_name(sliced.whole.question.alpha)} [{show(low)}, {show(high)}], "
    known = math.isfinite(high - low)
    return f"estimate ({name}): {show(estimate)}, {interval * known}p = {p_value:.2g}"


def _cautions(sliced: SlicedClaim) -> Iterator[tuple[str | None, str]]:
    """Yield what a reader should know of the evidence, each with its mark if it has one."""
    _, finding, question, _ = sliced.whole
    checks = [*sliced.checks, *(check for _, check in sliced.slices)]
    if not sliced.strict and sliced.status == "holds":
        yield "weak", f"weak: {_what_was_missed(sliced)}"
    if not sliced.strict:
        yield from ((None, f"{ALL_ROWS}: {note}") for note in finding.notes)
    if not sliced.is_gap and (chance := dict.fromkeys(c.name for c in checks if c.by_chance)):
        text = "lies outside the claim, but among this many slices that could be chance (Holm)"
        yield None, f"the interval of {listing(chance)} {text}"
    if sliced.small:
        text = f"slices of under {FEWEST_ROWS} rows are judged together"
        yield None, f"{text}: {listing(sliced.small, 10)}"
    if sliced.undefined:
        text = f"{question.metric.name} is undefined on {listing(sliced.undefined)}"
        yield None, f"{text}; a slice that lacks a class is the usual cause"
    if finding.is_identical:
        yield "identical", "the arms are identical: they score the same on every split"
    elif flat := [c.name for _, c in sliced.slices if c.decision.low == c.decision.high]:
        yield None, f"zero variance on {listing(flat)}: the interval shows no uncertainty"
    several = finding.rows[0].sample.design.kind != "holdout"
    if several and question.metric.traits.form is not Form.MEAN:
        yield "pooled", "pooled: on a slice, each repeat's predictions are scored as one"
    yield from limits(finding, question)


def _what_was_missed(sliced: SlicedClaim) -> str:
    unshown = [check for _, check in sliced.slices if check.status != "holds"]
    if sliced.undefined:
        return f"a drop of any size on {listing(sliced.undefined, 3)} could have been missed"
    if not unshown:
        return "every slice holds by itself, so this claim needs no strict=False"
    worst = max(unshown, key=lambda check: check.margin_needed)
    size = "any size"
    if math.isfinite(worst.margin_needed):
        size = f"up to {margin_text(round_up(worst.margin_needed), sliced.whole.question)}"
    drop = "missing the bound by" if sliced.whole.wording.is_bound else "a drop of"
    if worst.margin_needed < 0:
        return f"the gain on {worst.name} could be as small as {-round_up(worst.margin_needed):g}"
    return f"{drop} {size} on {worst.name} could have been missed"


def _advice(sliced: SlicedClaim) -> Sequence[str]:
    weakest = sliced.checks[0]
    if weakest.status != "inconclusive":
        return []
    needed = max(check.margin_needed for check in sliced.checks)
    lines = []
    if math.isfinite(needed) and not weakest.goal.strict and not sliced.undefined:
        size, goal = round_up(needed), weakest.goal
        if sliced.whole.wording.is_bound:
            lines.append(tightest_bound(goal, size))
        else:
            noun = "gap" if sliced.is_gap else "margin"
            lines.append(f"the smallest {noun} that would hold: {size:g}")
    ways = "more rows" + ", or fewer slices" * sliced.strict
    if sliced.strict and not sliced.is_gap:
        ways += "; strict=False asks only that no slice is shown to fail"
    return [*lines, f"what would help: {ways}"]
