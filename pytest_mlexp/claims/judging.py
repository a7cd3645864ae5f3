"""Judging a goal on one dataset, and on the typical one, each one or their mean."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pytest_mlexp.claims.evidence.methods import Method, method_for, student_for
from pytest_mlexp.claims.evidence.row_bound import FEW_ROWS, objection
from pytest_mlexp.claims.evidence.sample import Sample
from pytest_mlexp.claims.outcome import Outcome, Row, all_of, overrule
from pytest_mlexp.claims.question import TESTS_ACROSS, Question
from pytest_mlexp.errors import UsageError
from pytest_mlexp.scores.pairing import by_origin, listing
from pytest_mlexp.stats import bayes
from pytest_mlexp.stats.counts import PairedRates
from pytest_mlexp.stats.decision import Decision, Goal, Widest, decide, is_near
from pytest_mlexp.stats.rounding import Floats
from pytest_mlexp.stats.signed_rank import MOST_FOR_EXACT, Sign, SignedRank, fewest_datasets
from pytest_mlexp.stats.student import Student, mean_of

Origins = Sequence[Sequence[int]]

_FRAGILE_WITHIN = 0.5
_MOST_TO_LEAVE_OUT = 60


def judge(samples: Sequence[Sample], goal: Goal, question: Question) -> Outcome:
    """Judge a goal on one sample a dataset, in the way that the question asks."""
    if is_separate(samples, question):
        return all_of([judge_one(sample, goal, question) for sample in samples], question.alpha)
    origins = by_origin([sample.pair.a for sample in samples])
    outcome = (_typical if uses_ranks(origins, question) else _mean)(
        samples, origins, goal, question
    )
    return replace(
        outcome,
        rows=tuple(_describe(sample, goal, question) for sample in samples),
        pooled=len(origins),
        is_share=question.relative,
        notes=(*outcome.notes, *_variants(samples, origins)),
    )


def is_separate(samples: Sequence[Sample], question: Question) -> bool:
    """Whether each dataset is judged by itself."""
    return question.across == "each" or (len(samples) == 1 and question.test not in TESTS_ACROSS)


def uses_ranks(origins: Origins, question: Question) -> bool:
    """Whether a rank test decides. Variants of a single dataset are averaged instead."""
    return question.across == "typical" and (len(origins) > 1 or question.test is not None)


def judge_one(sample: Sample, goal: Goal, question: Question) -> Outcome:
    """Judge a goal on one dataset."""
    unit = sample.unit(question.relative)
    method = method_for(sample, question.test)
    outcome = _test(method, [sample], goal.scaled(unit), question)
    outcome = replace(
        outcome,
        label=sample.label,
        rows=(Row(sample.label, sample, outcome.goal, outcome.decision),),
        margin_needed=outcome.margin_needed / unit,
    )
    if question.test == "5x2cv_t" and outcome.status != "inconclusive":
        slack = outcome.goal.slack(sample.mean)
        if slack < 0 if outcome.status == "holds" else slack > 0:
            note = "the 5x2cv t rests on the first fold, and the mean of all ten contradicts it"
            return overrule(outcome, "inconclusive", note)
    return outcome


def _test(method: Method, samples: Sequence[Sample], goal: Goal, question: Question) -> Outcome:
    evidence, alpha = method.evidence, question.alpha
    decision, details = decide(evidence, goal, alpha), {}
    if question.test == "bayes_t":
        assert isinstance(evidence, Student)
        rope = (goal.reference - goal.margin, goal.reference + goal.margin)
        regions = bayes.correlated_t(evidence, *rope)
        decision = regions.judge(goal, alpha, decision.low, decision.high)
        details = {"posterior": regions._asdict()}
    near = is_near(decision, alpha, _FRAGILE_WITHIN, getattr(evidence, "df", math.inf))
    place = f" on {samples[0].label}" if len(samples) == 1 else ""
    reason = f"t is within {_FRAGILE_WITHIN} of its threshold{place}, so another seed may flip it"
    outcome = Outcome(
        decision=decision,
        estimate=evidence.estimate,
        goal=goal,
        method=method.name,
        margin_needed=goal.margin_for(decision.low, decision.high),
        fragile=(reason,) if near else (),
        details=details,
    )
    if isinstance(evidence, PairedRates) or (question.relative and len(samples) > 1):
        return outcome
    return _bound_by_rows(outcome, method, samples, question)


def _bound_by_rows(
    outcome: Outcome, method: Method, samples: Sequence[Sample], question: Question
) -> Outcome:
    """Withhold a pass, or advice on the margin, that too few disagreeing rows cannot support."""
    goal, alpha, needed = outcome.goal, question.alpha, outcome.margin_needed
    advises = outcome.status == "inconclusive" and 0 < needed < math.inf
    if outcome.status != "holds" and not advises:
        return outcome
    asked = goal.loosened(needed) if advises else goal
    counts = objection(samples, asked, alpha)
    if counts is None:
        return outcome
    decision = decide(Widest(method.evidence, counts), goal, alpha)
    needed = min(goal.margin_for(decision.low, decision.high), FEW_ROWS / counts.rows)
    if advises:
        return replace(outcome, margin_needed=needed)
    note = (
        f"a margin of under {FEW_ROWS} rows is too fine for a t interval, so it is widened by the "
        "count of rows on which the arms disagree"
    )
    decision = decision._replace(status="inconclusive")
    return replace(outcome, decision=decision, margin_needed=needed, fragile=(), notes=(note,))


def pool(samples: Sequence[Sample], origins: Origins, question: Question) -> Student:
    """Return the mean of the datasets' means, with variants of one dataset counted once."""
    parts = []
    for sample in samples:
        own = student_for(sample, question.test)
        unit = sample.unit(question.relative)
        parts.append(Student(own.estimate / unit, own.se / unit, own.df))
    return mean_of([mean_of([parts[i] for i in group], independent=False) for group in origins])


def _mean(samples: Sequence[Sample], origins: Origins, goal: Goal, question: Question) -> Outcome:
    method = Method("t on the mean of the means", pool(samples, origins, question))
    return _test(method, samples, goal, question)


def dataset_means(
    samples: Sequence[Sample], origins: Origins, question: Question, shifts: Floats | float = 0.0
) -> tuple[Floats, Floats]:
    """Return one mean for each independent dataset, and the scale of the scores behind it."""
    units = np.array([sample.unit(question.relative) for sample in samples])
    means = ((np.array([sample.mean for sample in samples]) + shifts) / units).tolist()
    scales = (np.array([sample.scale for sample in samples]) / units).tolist()
    return (
        np.array([math.fsum(means[i] for i in group) / len(group) for group in origins]),
        np.array([max(scales[i] for i in group) for group in origins]),
    )


def rank_test(means: Floats, scales: Floats, question: Question) -> Sign | SignedRank:
    return (Sign if question.test == "sign" else SignedRank)(means, scales)


def _typical(
    samples: Sequence[Sample], origins: Origins, goal: Goal, question: Question
) -> Outcome:
    alpha = question.alpha
    means, scales = dataset_means(samples, origins, question)
    evidence = rank_test(means, scales, question)
    decision = decide(evidence, goal, alpha)
    exact = "exact " if len(means) <= MOST_FOR_EXACT else ""
    outcome = Outcome(
        decision=decision,
        estimate=evidence.estimate,
        goal=goal,
        method="exact sign test" if question.test == "sign" else f"{exact}Wilcoxon signed-rank",
        margin_needed=goal.margin_for(decision.low, decision.high),
    )
    if question.is_bayesian:
        regions = bayes.signed_rank(means - goal.reference, goal.margin, float(np.median(scales)))
        return replace(
            outcome,
            decision=regions.judge(goal, alpha, decision.low, decision.high),
            method="Bayesian signed-rank",
            details={"posterior": regions._asdict()},
        )
    names = [samples[group[0]].label for group in origins]
    return replace(outcome, fragile=_flips(names, means, scales, decision, goal, question))


def require_enough(given: int, independent: int, alpha: float) -> None:
    """Refuse a rank test on so few datasets that even a clean sweep could be chance."""
    if independent < fewest_datasets(alpha):
        variants = f" (the {given} given include variants of the same data)" * (given > independent)
        raise UsageError(
            f"A claim about the typical dataset needs {fewest_datasets(alpha)} datasets to reach "
            f"alpha={alpha:g}, and there are {independent}{variants}. Add datasets, or claim "
            'across="each" (it holds on every one) or across="mean" (on their average).'
        )


def _flips(
    names: Sequence[str],
    means: Floats,
    scales: Floats,
    decision: Decision,
    goal: Goal,
    question: Question,
) -> tuple[str, ...]:
    """Say why a verdict on the typical dataset could flip, if it could."""
    alpha = question.alpha
    if len(means) <= _MOST_TO_LEAVE_OUT and is_near(decision, alpha, 2 * _FRAGILE_WITHIN):
        rest = [(means[kept], scales[kept]) for kept in ~np.eye(len(means), dtype=bool)]
        statuses = [decide(rank_test(*left, question), goal, alpha).status for left in rest]
        flips = sorted(n for n, s in zip(names, statuses, strict=True) if s != decision.status)
        if flips:
            return (f"the verdict changes without any one of {listing(flips)}",)
    near = is_near(decision, alpha, _FRAGILE_WITHIN)
    return ("the statistic is near its threshold, so another seed may flip it",) if near else ()


def _describe(sample: Sample, goal: Goal, question: Question) -> Row:
    """Return a dataset's own interval, which here informs the reader and decides nothing."""
    own = goal.scaled(sample.unit(question.relative))
    if len(sample.design.splits) - sample.layout.copies < 2:
        return Row(sample.label, sample, own, None)
    try:
        evidence = method_for(sample, None).evidence
    except UsageError:  # a stored pooled score has no rows to give it an interval
        return Row(sample.label, sample, own, None)
    return Row(sample.label, sample, own, decide(evidence, own, question.alpha))


def _variants(samples: Sequence[Sample], origins: Origins) -> list[str]:
    groups = [
        listing(sorted(samples[i].label for i in group), 3) for group in origins if len(group) > 1
    ]
    if not groups:
        return []
    named = "; ".join(sorted(groups)[:4]) + "; ..." * (len(groups) > 4)
    return [f"variants of the same data are averaged and count once: {named}"]
