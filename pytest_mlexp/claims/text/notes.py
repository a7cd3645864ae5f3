"""The lines below a verdict's table: its numbers, its cautions, and what would settle it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from pytest_mlexp.claims.evidence.row_bound import FEW_ROWS, rows_behind
from pytest_mlexp.claims.evidence.sample import Sample
from pytest_mlexp.claims.finding import DatasetFinding, Finding
from pytest_mlexp.claims.question import Question
from pytest_mlexp.claims.text.limits import limits
from pytest_mlexp.claims.text.table import formatter, interval_name
from pytest_mlexp.scores.pairing import listing


def estimate_note(finding: Finding, question: Question) -> str:
    _, low, high, *_ = finding.decision
    signed = finding.rows[0].sample.is_difference
    show = (
        "{:+.1%}".format
        if finding.is_share
        else formatter([finding.estimate, low, high], signed=signed)
    )
    where = f" (weakest part, {finding.label})" if finding.label and len(finding.rows) > 1 else ""
    parts = [f"estimate{where}: {show(finding.estimate)}"]
    if math.isfinite(high - low):
        parts.append(f"{interval_name(question.alpha)} [{show(low)}, {show(high)}]")
    if question.is_bayesian:
        parts.append(f"the claim's probability is {1 - finding.decision.p_for:.3f}")
    else:
        parts.append(f"p = {finding.decision.p_for:.2g}")
    return ", ".join(parts)


def worst_note(rows: Sequence[DatasetFinding]) -> str:
    worst = min(rows, key=lambda row: (row.goal.slack(row.sample.mean), row.label))
    mean = worst.sample.mean
    show = formatter([mean], signed=worst.sample.is_difference)
    return f"worst dataset: {worst.label} ({show(mean)})"


def cautions(finding: Finding, question: Question) -> Iterator[tuple[str | None, str]]:
    """Yield what a reader should know of the evidence, each with its mark if it has one."""
    rows = finding.rows
    if identical := [row for row in rows if row.is_identical]:
        yield "identical" if len(identical) == len(rows) else None, _identical(identical, rows)
        goal, tested = identical[0].goal, rows_behind([identical[0].sample])
        against_baseline = identical[0].sample.is_against_baseline
        if tested and not goal.strict and not against_baseline and goal.margin * tested < FEW_ROWS:
            yield None, f"{tested:.0f} rows say nothing of cases rarer than about {3 / tested:.2g}"
    if constant := [row.label for row in rows if row.is_constant and not row.is_identical]:
        yield None, f"zero variance on {listing(constant)}: the interval shows no uncertainty"
    if copied := [row.label for row in rows if row.sample.layout.copies]:
        yield None, f"copies of a split add nothing and count once, on {listing(copied)}"
    if pooled := [row.label for row in rows if row.sample.pooled]:
        yield "pooled", f"pooled on {listing(pooled)}: each repeat's predictions are scored as one"
    yield from limits(finding, question)
    if finding.fragile:
        reasons = "; ".join(finding.fragile[:3]) + "; ..." * (len(finding.fragile) > 3)
        yield "fragile", f"fragile: {reasons}"


def _identical(identical: Sequence[DatasetFinding], rows: Sequence[DatasetFinding]) -> str:
    sample = identical[0].sample
    where = "" if len(identical) == len(rows) else f" on {listing(r.label for r in identical)}"
    if sample.is_against_baseline:
        return f"the scores are identical to the baseline's{where}"
    experiments = {(term.series.experiment.key, term.part) for term in sample.terms}
    reason = (
        "the same experiment stands on both sides"
        if len(experiments) == 1
        else "they score the same on every split, so they probably predict alike"
    )
    return f"the arms are identical{where}: {reason}"


def what_would_help(finding: Finding, question: Question) -> str:
    """Say what evidence is likely to settle an inconclusive claim."""
    _, low, high, *_ = finding.decision
    sample = finding.rows[0].sample
    by_rank = finding.pooled > 1 and question.across == "typical"
    if not by_rank and not math.isfinite(high - low):
        if sample.pooled or sample.design.kind == "holdout":
            return "what would help: more test rows, above all of the rarest class"
        return "what would help: more splits; these few cannot show how much the scores vary"
    more = (
        "datasets"
        if by_rank
        else {"trials": "trials", "holdout": "test rows"}.get(
            sample.design.kind, "groups" if sample.design.grouped else "rows"
        )
    )
    slack = finding.goal.slack(finding.estimate)
    factor = ((high - low) / 2 / slack) ** 2 if slack > 0 else math.inf
    if slack <= 0:
        advice = f"more {more} might refute it, as the estimate itself is not inside the claim"
    elif 1.1 < factor <= 100:
        advice = f"about {factor:.2g} times as many {more}, if the estimate stays".replace(
            "1e+02", "100"
        )
    else:
        advice = f"{'far ' * (factor > 100)}more {more}"
    shape = sample.layout.shape
    if shape and shape[0] < 10 and shape[1] < sample.design.rows:
        advice += "; up to 10 repeats of the folds would narrow the interval a little"
    elif shape:
        advice += "; more repeats would not"
    elif sample.design.kind == "holdout":
        advice += "; cross-validation would test on every row"
    return f"what would help: {advice}"


def evidence_note(finding: Finding, row_noun: str) -> str:
    samples = [row.sample for row in finding.rows]
    test = f"test: {finding.method}"
    if finding.pooled > 1:
        test += f" over {finding.pooled} {row_noun}s"
    kind = samples[0].design.kind
    if kind == "table":
        return test
    drawn: dict[object, int] = {}
    planned: dict[object, int] = {}
    for sample in samples:
        for term in sample.terms:
            drawn[term.series] = max(drawn.get(term.series, 0), len(sample.a))
            planned[term.series] = len(sample.design.splits)
    used, total = sum(drawn.values()), sum(planned.values())
    evidence = f"evidence: {used} of {total} {'trials' if kind == 'trials' else 'folds'}"
    seeds = dict.fromkeys(sample.pair.a.experiment.seed for sample in samples)
    parts = [
        f"{test}, {listing(dict.fromkeys(map(_design, samples)), 3)}",
        evidence + " (stopped early)" * (used < total),
    ]
    imported = kind != "trials" and not samples[0].design.rows
    return "; ".join(parts if imported else [*parts, f"seed {listing(seeds)}"])


def _design(sample: Sample) -> str:
    seeds = sample.design.seeds
    return _splits(sample) + f" under {seeds} seeds" * (seeds > 1)


def _splits(sample: Sample) -> str:
    design, shape = sample.design, sample.layout.shape
    grouped, count = "grouped " * design.grouped, len(design.splits) // design.seeds
    if shape:
        return f"{shape[0]} x " * (shape[0] > 1) + f"{shape[1]} {grouped}folds"
    if design.kind == "holdout":
        return f"one {grouped}split with {design.splits[0].n_test} test rows"
    nouns = {"trials": "trials", "time": "time-ordered splits", "random": "random splits"}
    return f"{count} {grouped}{nouns.get(design.kind, 'folds')}"
