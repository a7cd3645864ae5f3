"""One metric of a gate: drawing its folds, judging them, and putting that into words."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from scipy import special

from pytest_mlexp.claims import overrides
from pytest_mlexp.claims.comparisons import better_by
from pytest_mlexp.claims.evidence.methods import method_for
from pytest_mlexp.claims.evidence.sample import Sample, SeriesPair, layout_of
from pytest_mlexp.claims.finding import DatasetFinding, Finding, weakest
from pytest_mlexp.claims.judging import ClaimSpec, Comparison, judge
from pytest_mlexp.claims.question import Question
from pytest_mlexp.claims.text.table import table_lines
from pytest_mlexp.claims.text.wording import JudgedClaim, Wording, claim_text, margin_text
from pytest_mlexp.records import Claim, ClaimRow, Status
from pytest_mlexp.scores.combination import inputs_of
from pytest_mlexp.scores.pairing import level_of, listing, varying
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.scores.series import Series
from pytest_mlexp.stats.decision import Goal, decide
from pytest_mlexp.stats.student import Student

# Reads some pairs' scores, for all repeats or the first few.
SampleReader = Callable[[Sequence[SeriesPair], int | None], dict[SeriesPair, Sample]]

# How many deviations the mean may still drift, as the remaining repeats come in.
_DRIFT = 3


class Guard(NamedTuple):
    """The claim that one metric has not dropped by more than a margin."""

    arm: Selection
    question: Question
    margin: float
    strict: bool
    notes: tuple[str, ...] = ()

    @property
    def goal(self) -> Goal:
        return better_by(-self.margin, self.question)

    def goal_for(self, sample: Sample) -> Goal:
        """Return the goal in the metric's own units."""
        return self.goal.scaled(sample.margin_scale(self.question.relative))

    def labels(self, series: Sequence[Series]) -> dict[Series, str]:
        """Name each series by its dataset, and by whatever else tells it from the others."""
        mixed = varying(series)

        def level(one: Series, name: str) -> str:
            return one.label if name == "algorithm" else f"{name}={level_of(one, name)}"

        return {one: ", ".join([str(one.unit), *(level(one, n) for n in mixed)]) for one in series}

    def draw(self, pairs: Sequence[SeriesPair], read: SampleReader) -> list[Sample]:
        """Read each pair's scores, a repeat at a time where the rest may prove needless."""
        unsettled = [pair for pair in pairs if self._may_stop(pair)]
        gradual = set(unsettled)
        samples = read([pair for pair in pairs if pair not in gradual], None)
        repeats = 1
        while unsettled:
            samples |= read(unsettled, repeats)
            unsettled = [pair for pair in unsettled if not self._is_settled(samples[pair])]
            repeats += 1
        return [samples[pair] for pair in pairs]

    def _may_stop(self, pair: SeriesPair) -> bool:
        layout = layout_of(pair.a.design)
        is_regular = layout.shape is not None and not layout.copies and pair.a.design.seeds == 1
        may = self.question.stop_early and all(t.series.table.stop_early for t in pair.a.terms)
        return may and is_regular and self.question.test is None

    def _is_settled(self, sample: Sample) -> bool:
        """Whether the remaining repeats are most unlikely to change the outcome."""
        if sample.is_complete:
            return True
        if sample.pooled:  # a repeat then gives one score, which shows no spread
            return False
        if not sample.values.any():
            return True
        assert sample.layout.shape is not None
        planned, folds = sample.layout.shape
        left = math.sqrt(folds / len(sample.a) - 1 / planned)
        drift = _DRIFT * float(sample.values.std(ddof=1)) / math.sqrt(folds) * left
        goal = self.goal_for(sample)
        slack = goal.slack(sample.mean)
        if self.strict and slack > 0:
            # A strict pass needs the interval too, whose width is still uncertain.
            low, high = method_for(sample, None).evidence.interval(self.question.alpha)
            return slack > drift + high - low
        return 0 < drift < abs(slack)

    def paired(self, sample: Sample) -> Finding:
        """Judge scores that belong together split by split."""
        part = Comparison("", [sample.pair], self.goal)
        spec = ClaimSpec([part], self.question, "strict" if self.strict else "weak")
        return judge(spec, {sample.pair: sample})

    def unpaired(self, sample: Sample, se: float, *, decisive: bool) -> Finding:
        """Judge the difference of two means. Unless `decisive`, it is only shown."""
        evidence = Student(sample.mean, se, max(len(sample.a) - 1, 1))
        goal = self.goal_for(sample)
        decision = decide(evidence, goal, self.question.alpha)
        if not decisive:
            decision = decision._replace(status="inconclusive")
        scale = sample.margin_scale(self.question.relative)
        finding = Finding(
            decision=decision,
            estimate=sample.mean,
            goal=goal,
            method="the means, unpaired",
            label=sample.label,
            rows=(DatasetFinding(sample.label, sample, goal, decision),),
            margin_needed=goal.margin_for(decision.low, decision.high) / scale,
        )
        return overrides.by_the_mean(finding, self.strict) if decisive else finding

    def judged(
        self, arms: Sequence[Selection], parts: Sequence[Finding], wording: Wording
    ) -> JudgedClaim:
        """Join the datasets' findings. A drop on any of them fails the gate."""
        finding = weakest(parts)
        notes = (*finding.notes, *self._power(finding), *self.notes)
        return JudgedClaim(arms, replace(finding, notes=notes), self.question, wording)

    def _power(self, finding: Finding) -> list[str]:
        """Say how blunt the gate is, on the worst of the datasets where the mean decided."""
        blunt = []
        for label, sample, goal, decision in finding.rows:
            assert decision is not None
            decided = decision.status != "inconclusive"
            if decided and decision.low < goal.bounds[0] < decision.high:
                unit = Student(0, 1, max(len(sample.a) - 1, 1))
                se = (decision.high - decision.low) / 2 / unit.critical(self.question.alpha)
                least = 1.645 * se / sample.margin_scale(self.question.relative)
                blunt.append((special.ndtr(-goal.margin / se), least, label))
        chance, least, label = max(blunt, default=(0, math.inf, ""))
        if not math.isfinite(least):
            return []
        return [
            f"the mean decided on {label}: it has a {chance:.0%} chance of missing a drop of twice "
            f"the margin, and the least margin that these rows can guard is {least:.2g}"
        ]

    def wording(self, other: str) -> Wording:
        return Wording(
            f"is no worse than its {other}",
            subject=listing(dict.fromkeys(one.label for one in self.arm.working)),
            stated=[f"margin {margin_text(self.margin, self.question)}", *["strict"] * self.strict],
            headings=["now", other],
        )

    def unjudged(
        self,
        status: Status,
        other: str,
        node_id: str,
        summary: str,
        *,
        rows: Sequence[ClaimRow] = (),
        notes: Sequence[str] = (),
        marks: Sequence[str] = (),
    ) -> Claim:
        """Return the record of a gate that compared nothing, and so neither holds nor fails."""
        claim, metric = (
            claim_text([self.arm], self.question, self.wording(other)),
            self.question.metric,
        )
        headline = f"{status.upper()}: {claim}: {summary}"
        changes = [row.difference for row in rows if row.difference is not None]
        arms = ("now", other)[: 1 + bool(changes)]
        headings = ["dataset", *arms, *["difference"] * bool(changes)]
        table = table_lines(rows, headings, alpha=0.05, statuses=False) if rows else []
        return Claim(
            test=node_id,
            claim=claim,
            status=status,
            estimate=min(changes, key=self.goal.slack, default=None),
            low=None,
            high=None,
            p_value=None,
            method="none",
            metric=metric.name,
            greater_is_better=metric.greater_is_better,
            arms=arms,
            rows=tuple(rows),
            headline=headline,
            notes=(*notes, *self.notes),
            text="\n  ".join([headline, *table, *notes, *self.notes]),
            marks=tuple(marks),
            details={"identity": metric.identity, "summary": summary},
        )


def ingredients_of(series: Series) -> dict[str, str]:
    """Return all that is known to decide a series' fits, once they have been made."""
    return {**series.experiment.ingredients, **inputs_of(series)}
