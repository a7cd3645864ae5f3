"""Judging a goal on one dataset, and on the typical one, each one or their mean."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from pytest_mlexp.claims import overrides
from pytest_mlexp.claims.evidence.methods import Method, method_for, student_for
from pytest_mlexp.claims.evidence.sample import Sample, SeriesPair
from pytest_mlexp.claims.finding import DatasetFinding, Finding, weakest
from pytest_mlexp.claims.question import TESTS_ACROSS, Question
from pytest_mlexp.errors import UsageError
from pytest_mlexp.scores.pairing import by_origin, listing
from pytest_mlexp.stats import bayes
from pytest_mlexp.stats.counts import PairedRates
from pytest_mlexp.stats.decision import Decision, Goal, decide, holm, is_near
from pytest_mlexp.stats.rounding import Floats
from pytest_mlexp.stats.signed_rank import MOST_FOR_EXACT, Sign, SignedRank, fewest_datasets
from pytest_mlexp.stats.student import Student, mean_of

Origins = Sequence[Sequence[int]]

_FRAGILE_WITHIN = 0.5
_MOST_TO_LEAVE_OUT = 60


class Comparison(NamedTuple):
    """One part of a claim: a goal for a pair on each dataset."""

    name: str
    pairs: Sequence[SeriesPair]
    goal: Goal


class ClaimSpec(NamedTuple):
    """What a claim asserts: comparisons that must all hold."""

    parts: Sequence[Comparison]
    question: Question
    # For a regression gate, where the mean decides what the interval cannot: "strict" lets the
    # mean refute the claim, and "weak" also lets it pass.
    by_the_mean: Literal["strict", "weak"] | None = None


def judge(spec: ClaimSpec, evidence: Mapping[SeriesPair, Sample]) -> Finding:
    """Judge a claim on the scores that were drawn for it. It records and announces nothing."""
    found = []
    for name, pairs, goal in spec.parts:
        finding = _across_datasets([evidence[pair] for pair in pairs], goal, spec)
        found.append(finding.within(name) if len(spec.parts) > 1 else finding)
    return _all_of(found, spec.question.alpha)


def _all_of(findings: Sequence[Finding], alpha: float) -> Finding:
    """Hold if every part holds; be refuted only by a part that survives Holm's adjustment."""
    if len(findings) == 1:
        return findings[0]
    adjusted = holm([finding.decision.p_against for finding in findings])
    parts = [
        overrides.if_refuted_by_chance(part, p, alpha)
        for part, p in zip(findings, adjusted, strict=True)
    ]
    worst = weakest(parts)
    deciding = [part for part in parts if part.status == worst.status]
    can_flip = worst.status == "holds" or all(part.fragile for part in deciding)
    return replace(
        worst,
        decision=worst.decision._replace(p_against=min(adjusted)),
        fragile=tuple(reason for part in deciding for reason in part.fragile) if can_flip else (),
    )


def _across_datasets(samples: Sequence[Sample], goal: Goal, spec: ClaimSpec) -> Finding:
    """Judge a goal on one sample a dataset, in the way that the question asks."""
    question = spec.question
    if is_separate(samples, question):
        parts = [_judge_one(sample, goal, question) for sample in samples]
        if spec.by_the_mean is None:
            return _all_of(parts, question.alpha)
        # A drop on any dataset fails a gate, so Holm's adjustment does not soften it.
        parts = [overrides.by_the_mean(part, spec.by_the_mean == "strict") for part in parts]
        return replace(weakest(parts), fragile=())
    origins = by_origin([sample.pair.a for sample in samples])
    finding = (_typical if uses_ranks(origins, question) else _mean)(
        samples, origins, goal, question
    )
    return replace(
        finding,
        rows=tuple(_describe(sample, goal, question) for sample in samples),
        pooled=len(origins),
        is_share=question.relative,
        notes=(*finding.notes, *_variants(samples, origins)),
    )


def is_separate(samples: Sized, question: Question) -> bool:
    """Whether each dataset is judged by itself."""
    return question.across == "each" or (len(samples) == 1 and question.test not in TESTS_ACROSS)


def uses_ranks(origins: Origins, question: Question) -> bool:
    """Whether a rank test decides. Variants of a single dataset are averaged instead."""
    return question.across == "typical" and (len(origins) > 1 or question.test is not None)


def _judge_one(sample: Sample, goal: Goal, question: Question) -> Finding:
    """Judge a goal on one dataset."""
    unit = sample.margin_scale(question.relative)
    method = method_for(sample, question.test)
    finding = _test(method, [sample], goal.scaled(unit), question)
    finding = replace(
        finding,
        label=sample.label,
        rows=(DatasetFinding(sample.label, sample, finding.goal, finding.decision),),
        margin_needed=finding.margin_needed / unit,
    )
    return overrides.if_the_mean_contradicts(finding) if question.test == "5x2cv_t" else finding


def _test(method: Method, samples: Sequence[Sample], goal: Goal, question: Question) -> Finding:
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
    finding = Finding(
        decision=decision,
        estimate=evidence.estimate,
        goal=goal,
        method=method.name,
        margin_needed=goal.margin_for(decision.low, decision.high),
        fragile=(reason,) if near else (),
        details=details,
    )
    if isinstance(evidence, PairedRates) or (question.relative and len(samples) > 1):
        return finding
    return overrides.if_too_few_rows(finding, evidence, samples, alpha)


def pool(samples: Sequence[Sample], origins: Origins, question: Question) -> Student:
    """Return the mean of the datasets' means, with variants of one dataset counted once."""
    parts = []
    for sample in samples:
        own = student_for(sample, question.test)
        unit = sample.margin_scale(question.relative)
        parts.append(Student(own.estimate / unit, own.se / unit, own.df))
    return mean_of([mean_of([parts[i] for i in group], independent=False) for group in origins])


def _mean(samples: Sequence[Sample], origins: Origins, goal: Goal, question: Question) -> Finding:
    method = Method("t on the mean of the means", pool(samples, origins, question))
    return _test(method, samples, goal, question)


def dataset_means(
    samples: Sequence[Sample], origins: Origins, question: Question, shifts: Floats | float = 0.0
) -> tuple[Floats, Floats]:
    """Return one mean for each independent dataset, and the scale of the scores behind it."""
    units = np.array([sample.margin_scale(question.relative) for sample in samples])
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
) -> Finding:
    alpha = question.alpha
    means, scales = dataset_means(samples, origins, question)
    evidence = rank_test(means, scales, question)
    decision = decide(evidence, goal, alpha)
    exact = "exact " if len(means) <= MOST_FOR_EXACT else ""
    finding = Finding(
        decision=decision,
        estimate=evidence.estimate,
        goal=goal,
        method="exact sign test" if question.test == "sign" else f"{exact}Wilcoxon signed-rank",
        margin_needed=goal.margin_for(decision.low, decision.high),
    )
    if question.is_bayesian:
        regions = bayes.signed_rank(means - goal.reference, goal.margin, float(np.median(scales)))
        return replace(
            finding,
            decision=regions.judge(goal, alpha, decision.low, decision.high),
            method="Bayesian signed-rank",
            details={"posterior": regions._asdict()},
        )
    names = [samples[group[0]].label for group in origins]
    return replace(finding, fragile=_flips(names, means, scales, decision, goal, question))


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


def _describe(sample: Sample, goal: Goal, question: Question) -> DatasetFinding:
    """Return a dataset's own interval, which here informs the reader and decides nothing."""
    own = goal.scaled(sample.margin_scale(question.relative))
    if len(sample.design.splits) - sample.layout.copies < 2:
        return DatasetFinding(sample.label, sample, own, None)
    try:
        evidence = method_for(sample, None).evidence
    except UsageError:  # a stored pooled score has no rows to give it an interval
        return DatasetFinding(sample.label, sample, own, None)
    return DatasetFinding(sample.label, sample, own, decide(evidence, own, question.alpha))


def _variants(samples: Sequence[Sample], origins: Origins) -> list[str]:
    groups = [
        listing(sorted(samples[i].label for i in group), 3) for group in origins if len(group) > 1
    ]
    if not groups:
        return []
    named = "; ".join(sorted(groups)[:4]) + "; ..." * (len(groups) > 4)
    return [f"variants of the same data are averaged and count once: {named}"]
