"""Judging a claim on every slice, and a bound on the gap between any two."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pytest_mlexp.claims.checks import as_margin, range_of
from pytest_mlexp.claims.comparisons import working_pairs
from pytest_mlexp.claims.drawing import settle
from pytest_mlexp.claims.finding import DatasetFinding
from pytest_mlexp.claims.judging import Comparison
from pytest_mlexp.claims.question import Options, ask
from pytest_mlexp.claims.slices.evidence import (
    SliceSample,
    SliceSamples,
    measure_slices,
)
from pytest_mlexp.claims.text.wording import JudgedClaim, Wording
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import WORST_FIRST, Status
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.scores.slicing import Slicing
from pytest_mlexp.stats.bounds import Loss, Share
from pytest_mlexp.stats.decision import Decision, Goal, decide, holm
from pytest_mlexp.stats.slices import gap
from pytest_mlexp.stats.student import Student

ALL_ROWS = "all rows"


class Check(NamedTuple):
    """One of the tests behind a claim: of a slice, of all rows, or of the gap between two."""

    name: str
    estimate: float
    goal: Goal
    decision: Decision
    unit: float = 1.0  # what a margin of 1 amounts to here
    by_chance: bool = False  # whether it would be refuted, but for Holm's adjustment

    @property
    def status(self) -> Status:
        return self.decision.status

    @property
    def margin_needed(self) -> float:
        """The least margin at which it would hold, in the units of the claim's own."""
        needed = self.goal.margin_for(self.decision.low, self.decision.high)
        return needed / self.unit if self.unit else math.inf


class SliceFinding(NamedTuple):
    """A line of the verdict's table."""

    sample: SliceSample
    check: Check


@dataclass(frozen=True, kw_only=True)
class SlicedClaim:
    """A claim on slices with its answer."""

    whole: JudgedClaim  # the same claim on all rows together
    slicing: Slicing
    status: Status
    checks: Sequence[Check]  # those that decide, the weakest first
    slices: Sequence[SliceFinding]
    undefined: Sequence[str]  # the slices on which the metric has no value
    small: Sequence[str]  # the slices that went together
    methods: Sequence[str]
    strict: bool = True
    is_gap: bool = False


def on_every_slice(
    whole: JudgedClaim, slicing: Slicing, *, strict: bool, is_gate: bool = False
) -> SlicedClaim:
    """Judge on each slice what `whole` has judged on all rows.

    If `strict`, it must hold on every slice. If not, it must hold on all rows together and be
    refuted on no slice.
    """
    measured = _measure(whole, slicing)
    found = [(row, one) for row, each in measured for one in each.slices if one.evidence]
    checks = [_check(one, row, whole) for row, one in found]
    finding = whole.finding
    overall = [] if strict else [Check(ALL_ROWS, finding.estimate, finding.goal, finding.decision)]
    checks = _adjusted([*checks, *overall], whole.question.alpha)
    slices = [SliceFinding(one, check) for (_, one), check in zip(found, checks, strict=False)]
    if not strict:
        if is_gate:  # a drop on all rows fails a gate, so Holm's adjustment does not soften it
            checks[-1] = overall[0]
        checks = [checks[-1], *(check for check in checks[:-1] if check.status == "refuted")]
    return _conclude(whole, slicing, [each for _, each in measured], slices, checks, strict=strict)


def differ_by_at_most(arm: Selection, slicing: Slicing, most: Any, options: Options) -> SlicedClaim:
    """Claim that no slice of a dataset scores higher than another by more than a gap."""
    size, question = as_margin(most, "gap"), ask([arm], options, "each")
    low, high = range_of(arm.series[0], question.metric)
    if size >= high - low:
        raise UsageError(
            f"differ_by_at_most({size:g}) cannot fail: {question.metric.name} lies between "
            f"{low:g} and {high:g}. For {size:g} points, write {size / 100:g}."
        )
    # All rows together are shown beside the slices, and decide nothing.
    overall = settle([Comparison("", working_pairs(arm, None), Goal(below=0))], question)
    wording = Wording(f"differs by at most {size:g}", headings=[arm.name(arm.filters)])
    whole = JudgedClaim([arm], overall, question, wording)
    slices, checks, measured = [], [], _measure(whole, slicing)
    for row, each in measured:
        if len(each.slices) < 2:
            raise UsageError(f"{row.label} has just one slice by {slicing}, so there is no gap.")
        defined = [one for one in each.slices if one.evidence]
        slices += [SliceFinding(one, _check(one, row, whole)) for one in defined]
        for first, second in itertools.permutations(defined, 2):
            t, goal = gap(_student(first), _student(second)), Goal(above=size)
            name = f"{first.name} above {second.name}"
            checks.append(Check(name, first.a - second.a, goal, decide(t, goal, question.alpha)))
    checks = _adjusted(checks, question.alpha)
    return _conclude(whole, slicing, [each for _, each in measured], slices, checks, is_gap=True)


def _measure(whole: JudgedClaim, slicing: Slicing) -> list[tuple[DatasetFinding, SliceSamples]]:
    """Slice each line of a claim, such as each dataset, and name the slices after it."""
    rows, measured = whole.finding.rows, []
    for row in rows:
        each = measure_slices(row.sample.pair, row.sample.metric, slicing)
        if len(rows) > 1:
            named = [one._replace(name=f"{row.label}, {one.name}") for one in each.slices]
            each = each._replace(slices=named)
        measured.append((row, each))
    return measured


def _check(one: SliceSample, row: DatasetFinding, whole: JudgedClaim) -> Check:
    assert one.evidence is not None
    relative = whole.question.relative
    unit = abs(one.b) if relative and one.b is not None else 1.0
    # A factor of 0 would turn the goal's open side into NaN.
    goal = row.goal.scaled(max(unit / row.sample.margin_scale(relative), 1e-100))
    decision = decide(one.evidence, goal, whole.question.alpha)
    if one.b is None:
        low, high = range_of(row.sample.pair.a, row.sample.metric)
        decision = decision._replace(low=max(decision.low, low), high=min(decision.high, high))
    return Check(one.name, one.a - (one.b or 0), goal, decision, unit)


def _student(one: SliceSample) -> Student:
    evidence = one.evidence
    assert evidence is not None
    if isinstance(evidence, Share):
        return evidence.as_student()
    return evidence.t if isinstance(evidence, Loss) else evidence


def _adjusted(checks: Sequence[Check], alpha: float) -> list[Check]:
    """Withhold each refutation that does not survive Holm's adjustment."""
    adjusted = holm([check.decision.p_against for check in checks])
    return [
        check._replace(decision=check.decision._replace(status="inconclusive"), by_chance=True)
        if check.status == "refuted" and p > alpha
        else check
        for check, p in zip(checks, adjusted, strict=True)
    ]


def weakness(check: Check) -> tuple[int, float, float]:
    """Return a key that sorts first the check that does least for a claim."""
    p = check.decision.p_against if check.status == "refuted" else -check.decision.p_for
    return WORST_FIRST.index(check.status), p, check.goal.slack(check.estimate)


def _conclude(
    whole: JudgedClaim,
    slicing: Slicing,
    measured: Sequence[SliceSamples],
    slices: Sequence[SliceFinding],
    checks: Sequence[Check],
    *,
    strict: bool = True,
    is_gap: bool = False,
) -> SlicedClaim:
    undefined = [one.name for each in measured for one in each.slices if not one.evidence]
    if not (slices and checks):
        raise UsageError(
            f"{whole.question.metric.name} is undefined on {len(undefined)} of the "
            f"{len(undefined) + len(slices)} slices by {slicing}, which leaves nothing to judge. "
            "A slice that lacks a class is the usual cause. Use another metric, such as accuracy."
        )
    checks = sorted(checks, key=weakness)
    status = checks[0].status
    return SlicedClaim(
        whole=whole,
        slicing=slicing,
        status="inconclusive" if status == "holds" and strict and undefined else status,
        checks=checks,
        slices=slices,
        undefined=undefined,
        small=list(dict.fromkeys(name for each in measured for name in each.small)),
        methods=list(dict.fromkeys(each.method for each in measured)),
        strict=strict,
        is_gap=is_gap,
    )
