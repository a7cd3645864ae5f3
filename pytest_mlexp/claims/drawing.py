"""Drawing the scores that a claim needs: all of them, or repeats until it is settled."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from pytest_mlexp.claims import judging
from pytest_mlexp.claims.evidence.methods import method_for
from pytest_mlexp.claims.evidence.row_bound import objection
from pytest_mlexp.claims.evidence.rows import unit_scores
from pytest_mlexp.claims.evidence.sample import Sample, SeriesPair, layout_of, read_samples
from pytest_mlexp.claims.finding import Finding
from pytest_mlexp.claims.judging import ClaimSpec, Comparison
from pytest_mlexp.claims.question import Question
from pytest_mlexp.scores.pairing import by_origin
from pytest_mlexp.stats import stopping
from pytest_mlexp.stats.bounds import Loss, Share
from pytest_mlexp.stats.decision import Evidence, Goal, decide
from pytest_mlexp.stats.stopping import EARLY_LOOKS, FIRST_REPEATS, Leeway
from pytest_mlexp.stats.student import Student

_TESTS_WITH_A_RULE = (None, "corrected_t", "wilcoxon")
# With fewer rows of a class, or fewer folds, an early look may miss a fold that lacks the class.
_FEWEST_ROWS = 25
_FEWEST_FOLDS = 5


def settle(comparisons: Sequence[Comparison], question: Question) -> Finding:
    """Draw the evidence for a claim whose parts must all hold, and judge it."""
    return judging.judge(ClaimSpec(comparisons, question), _draw(comparisons, question))


def _draw(comparisons: Sequence[Comparison], question: Question) -> dict[SeriesPair, Sample]:
    metric = question.metric
    pairs = [pair for part in comparisons for pair in part.pairs]
    for part in comparisons:
        _check_datasets(part.pairs, question)
    unsettled = [pair for pair in pairs if _may_stop(pair, question)]
    gradual = set(unsettled)
    samples = read_samples([pair for pair in pairs if pair not in gradual], metric)
    # Only a claim on each dataset by itself has a rule for the early looks.
    separate = all(judging.is_separate(part.pairs, question) for part in comparisons)
    looks = itertools.chain(EARLY_LOOKS if separate else (), itertools.count(FIRST_REPEATS))
    for repeats in looks:
        if not unsettled:
            break
        samples |= read_samples(unsettled, metric, repeats)
        unsettled = [
            sample.pair
            for part in comparisons
            for sample in _unsettled(part, samples, question, len(comparisons))
            if not sample.is_complete
        ]
    return samples


def _check_datasets(pairs: Sequence[SeriesPair], question: Question) -> None:
    """Refuse datasets that cannot answer the question, before more of their folds are fitted."""
    origins = by_origin([pair.a for pair in pairs])
    if judging.uses_ranks(origins, question):
        judging.require_enough(len(pairs), len(origins), question.alpha)


def _may_stop(pair: SeriesPair, question: Question) -> bool:
    if not any(term.series.table.stop_early for one in pair if one for term in one.terms):
        return False
    if not question.stop_early:
        return False
    layout = layout_of(pair.a.design)
    # Folds of a few groups recur by chance. Many copies would make the repeats look too alike.
    few_copies = layout.copies <= len(pair.a.design.splits) // 20
    has_rule = question.test in _TESTS_WITH_A_RULE and few_copies
    return has_rule and layout.shape is not None and layout.shape[0] > FIRST_REPEATS


def _unsettled(
    part: Comparison, drawn: dict[SeriesPair, Sample], question: Question, parts: int
) -> list[Sample]:
    samples = [drawn[pair] for pair in part.pairs]
    if all(sample.is_complete for sample in samples):
        return []
    if judging.is_separate(samples, question):
        parts *= len(samples)
        return [
            one
            for one in samples
            if not one.is_complete and not _one_is_settled(one, part.goal, question, parts)
        ]
    if any(sample.pooled for sample in samples):  # no rule is known for their interval
        return samples
    origins = by_origin([sample.pair.a for sample in samples])
    rule = _ranks_are_settled if judging.uses_ranks(origins, question) else _mean_is_settled
    return [] if rule(samples, origins, part.goal, question, parts) else samples


def _one_is_settled(sample: Sample, goal: Goal, question: Question, parts: int) -> bool:
    is_early = sample.repeats in EARLY_LOOKS
    too_few = len(sample.a) < _FEWEST_FOLDS or sample.support < _FEWEST_ROWS
    if sample.pooled or (is_early and too_few):
        return False
    evidence = method_for(sample, question.test).evidence
    own = goal.scaled(sample.margin_scale(question.relative))
    if is_early:
        return _is_beyond_doubt(evidence, sample, own, question.alpha, parts)
    if isinstance(evidence, Share | Loss):
        return _bound_is_settled(evidence, sample, own, question, parts)
    assert isinstance(evidence, Student)
    spread = _repeat_deviation(sample), _leeway(sample, question)
    return _t_is_settled(evidence, *spread, [sample], own, question, parts)


def _is_beyond_doubt(
    evidence: Evidence, sample: Sample, goal: Goal, alpha: float, parts: int
) -> bool:
    """Whether the first folds alone put the score on one side of each bound, at a strict level."""
    t = evidence.t if isinstance(evidence, Share | Loss) else evidence
    assert isinstance(t, Student)
    # Folds that agree exactly prove nothing, unless the number of rows gives an interval.
    if t.se == 0 and not isinstance(evidence, Share):
        return False
    if isinstance(evidence, Loss) and sample.coverage < 1:  # one untested row may outweigh the rest
        return False
    status = decide(evidence, goal, alpha).status
    level = stopping.early_level(alpha, parts if status == "refuted" else 1)
    clear = all(
        min(test.p_greater(bound), test.p_less(bound)) <= level
        for test in (evidence, t)
        for bound in goal.bounds
    )
    return clear and not (status == "holds" and objection([sample], goal, level))


def _bound_is_settled(
    evidence: Share | Loss, sample: Sample, goal: Goal, question: Question, parts: int
) -> bool:
    """Whether the verdict stays the same when the bound is moved as far as the mean may drift."""
    alpha = question.alpha
    drift = 2 * max(evidence.t.se, _repeat_deviation(sample)) * _left(sample)
    decisions = [
        decide(evidence._replace(t=t), goal._replace(reference=goal.reference + shift), alpha)
        for t in _leeway(sample, question).extremes(evidence.t)
        for shift in (-drift, 0, drift)
    ]
    return len({(each.status, each.p_against * parts <= alpha) for each in decisions}) == 1


def _mean_is_settled(
    samples: Sequence[Sample], origins: judging.Origins, goal: Goal, question: Question, parts: int
) -> bool:
    def together(values: Iterable[float]) -> float:
        own = list(values)
        return math.hypot(*(np.mean([own[i] for i in group]) for group in origins))

    units = np.array([sample.margin_scale(question.relative) for sample in samples])
    deviation = together(np.array([*map(_repeat_deviation, samples)]) / units) / len(origins)
    changes = np.array([_leeway(sample, question) for sample in samples]).T / units**2
    leeway = Leeway(*(together(each) / len(origins) ** 2 for each in changes))
    evidence = judging.pool(samples, origins, question)
    return _t_is_settled(evidence, deviation, leeway, samples, goal, question, parts)


def _t_is_settled(
    evidence: Student,
    deviation: float,
    leeway: Leeway,
    samples: Sequence[Sample],
    goal: Goal,
    question: Question,
    parts: int,
) -> bool:
    alpha, left = question.alpha, max(map(_left, samples))
    status = decide(evidence, goal, alpha).status
    # Among several parts, a refutation must also clear Holm's strictest threshold.
    levels = {alpha, alpha / parts} if status == "refuted" else {alpha}
    clear = all(
        stopping.is_settled(
            evidence, bound, level, repeat_deviation=deviation, left=left, leeway=leeway
        )
        for bound in goal.bounds
        for level in levels
    )
    # The count of disagreeing rows has no stopping rule, so it must leave no doubt.
    doubted = status == "holds" and objection(samples, goal, alpha / 10)
    return clear and not doubted


def _ranks_are_settled(
    samples: Sequence[Sample], origins: judging.Origins, goal: Goal, question: Question, parts: int
) -> bool:
    drifts = np.array([_drift(sample) for sample in samples])
    verdicts = set()
    for shifts in (-drifts, 0.0, drifts):
        evidence = judging.rank_test(
            *judging.dataset_means(samples, origins, question, shifts), question
        )
        decision = decide(evidence, goal, question.alpha)
        verdicts.add((decision.status, decision.p_against * parts <= question.alpha))
    return len(verdicts) == 1


def _folds(sample: Sample) -> int:
    assert sample.layout.shape is not None
    return sample.layout.shape[1]


def _leeway(sample: Sample, question: Question) -> Leeway:
    """Return how the variance may change, where the default test widens it by the rows' scores."""
    units = None if sample.is_complete or question.test else unit_scores(sample)
    planned = len(sample.design.splits) // _folds(sample) if units else 0
    return stopping.leeway(*units, planned) if units else Leeway()


def _left(sample: Sample) -> float:
    if sample.is_complete:
        return 0.0
    folds = _folds(sample)
    return stopping.remaining(len(sample.a) // folds, len(sample.design.splits) // folds)


def _drift(sample: Sample) -> float:
    if sample.is_complete:
        return 0.0
    return stopping.drift(
        float(sample.values.std(ddof=1)),
        _folds(sample),
        repeat_deviation=_repeat_deviation(sample),
        left=_left(sample),
    )


def _repeat_deviation(sample: Sample) -> float:
    if sample.is_complete:
        return 0.0
    return float(sample.values.reshape(-1, _folds(sample)).mean(axis=1).std(ddof=1))
