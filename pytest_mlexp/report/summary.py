"""What every format says of a run, so that none of them can disagree."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pytest_mlexp.records import FAILING, WORST_FIRST, Claim
from pytest_mlexp.store import RunRow, Store
from pytest_mlexp.words import counted, last_line

Tone = Literal["good", "mixed", "bad"]

_TITLES = {
    "error": "ended in an error",
    "interrupted": "was interrupted",
    "killed": "was killed",
    "running": "is still running",
}
_FAILURES = """
    SELECT algorithm, dataset, cause, count(*), min(message) FROM failures
    WHERE run_id = :run GROUP BY 1, 2, 3 ORDER BY 1, 2, 3"""
_FAILED_POINTS = """
    SELECT count(*) FROM (
        SELECT DISTINCT m.experiment_id, m.algorithm, m.dataset, m.factors
        FROM tests t JOIN means m ON m.series_id = t.series_id
        WHERE t.run_id = :run AND t.error IS NOT NULL
    ) points"""


class FailedFolds(NamedTuple):
    algorithm: str | None
    dataset: str | None
    cause: str
    folds: int
    message: str

    @property
    def last_line(self) -> str:
        return last_line(self.message)


@dataclass(frozen=True)
class RunSummary:
    run: RunRow
    claims: list[Claim]  # refuted, then inconclusive, then those that hold
    failures: list[FailedFolds]
    failed_points: int

    @classmethod
    def of(cls, store: Store, run: RunRow) -> RunSummary:
        # By test, because workers record their claims in no fixed order.
        claims = sorted(
            store.claims(run.run_id), key=lambda c: (WORST_FIRST.index(c.status), c.test or "")
        )
        failures = store.query(_FAILURES, {"run": run.run_id})[1]
        [(points,)] = store.query(_FAILED_POINTS, {"run": run.run_id})[1]
        return cls(run, claims, list(map(FailedFolds._make, failures)), points)

    @property
    def counts(self) -> dict[str, int]:
        found = Counter[str](claim.status for claim in self.claims)
        return {status: found[status] for status in WORST_FIRST}

    @property
    def failed_folds(self) -> int:
        return sum(failure.folds for failure in self.failures)

    @property
    def tone(self) -> Tone:
        """Good only if the run passed, no fold in it failed, and all its claims hold."""
        if self.run.status != "passed":
            return "mixed" if self.run.status == "finished" else "bad"
        all_hold = 0 < self.counts["holds"] == len(self.claims)
        return "good" if all_hold and not self.failures and not self.failed_points else "mixed"

    @property
    def title(self) -> str:
        status, counts = self.run.status, self.counts
        parts = [f"{counts[s]:,} {s}" for s in WORST_FIRST[:-1] if counts[s]]
        if self.claims:
            verb = "holds" if counts["holds"] == 1 else "hold"
            parts.append(f"{counts['holds']:,} of {counted(len(self.claims), 'claim')} {verb}")
        else:
            parts.append("no claims")
        if self.failed_points:
            parts.append(f"{counted(self.failed_points, 'point')} of a sweep failed")
        if self.failures:
            parts.append(f"{counted(self.failed_folds, 'fold')} failed")
        return f"Run {self.run.run_id} {_TITLES.get(status, status)}: {', '.join(parts)}"

    @property
    def warnings(self) -> list[str]:
        """What the counts alone would hide."""
        status, doubted = self.run.status, sum(self.counts[each] for each in FAILING)
        marks = Counter(m for c in self.claims if c.status == "holds" for m in c.marks)
        lines = []
        if status == "failed" and not doubted:
            lines.append("No claim failed, but a test did or none ran. See pytest's output.")
        if status == "finished":
            lines.append("The run is a script's, which does not record whether it ran to its end.")
        if status not in ("passed", "failed", "finished"):
            lines.append("The run is incomplete: claims that it did not reach are not listed.")
        if status == "passed" and doubted:
            lines.append("Some claims do not hold, but their tests expected or allowed that.")
        if marks:
            listed = ", ".join(f"{count:,} {mark}" for mark, count in sorted(marks.items()))
            lines.append(f"Marked among the claims that hold: {listed}.")
        if self.run.git_dirty:
            lines.append("The working tree had uncommitted changes.")
        return lines


def number(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}"


def interval(low: float | None, high: float | None) -> str:
    return "" if low is None or high is None else f"[{number(low)}, {number(high)}]"
