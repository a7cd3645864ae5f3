"""What judging a claim finds, before it is put into words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pytest_mlexp.claims.evidence.sample import Sample
from pytest_mlexp.records import WORST_FIRST, Status
from pytest_mlexp.stats.decision import Decision, Goal


class DatasetFinding(NamedTuple):
    """What one dataset says by itself."""

    label: str
    sample: Sample
    goal: Goal  # in the metric's own units
    decision: Decision | None  # None where it has one score, which was not tested

    @property
    def is_constant(self) -> bool:
        return self.decision is not None and self.decision.low == self.decision.high

    @property
    def is_identical(self) -> bool:
        # Equal scores on one split can come from different predictions, which a test would see.
        untested = self.decision is None
        sample = self.sample
        return sample.is_difference and not sample.values.any() and (untested or self.is_constant)


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A judged goal. Where several were combined, the numbers are those of the weakest."""

    decision: Decision
    estimate: float
    goal: Goal  # in the units of the estimate
    method: str
    label: str = ""  # where the numbers come from, if not from all the rows
    rows: tuple[DatasetFinding, ...] = ()
    pooled: int = 1  # how many independent datasets stand behind the estimate
    is_weak: bool = False  # whether it holds by the mean alone, and not by its interval
    is_share: bool = False  # whether the estimate is relative to the other arm's score
    margin_needed: float = 0.0  # see Goal.margin_for; in the units of the claim's own margin
    fragile: tuple[str, ...] = ()  # why the verdict could flip
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)

    @property
    def status(self) -> Status:
        return self.decision.status

    @property
    def is_identical(self) -> bool:
        return all(row.is_identical for row in self.rows)

    def within(self, name: str) -> Finding:
        """Return the finding with its labels marked as belonging to one part of a claim."""
        rows = tuple(row._replace(label=f"{name}: {row.label}") for row in self.rows)
        return replace(
            self,
            label=f"{name}: {self.label}" if self.label and len(rows) > 1 else name,
            rows=rows,
            fragile=tuple(f"{reason} ({name})" for reason in self.fragile),
        )


def weakest(parts: Sequence[Finding]) -> Finding:
    """Return the part that does least for a claim, with the rows and notes of all."""
    worst = max(
        parts,
        key=lambda part: (
            -WORST_FIRST.index(part.status),
            -part.decision.p_against if part.status == "refuted" else part.decision.p_for,
            -part.goal.slack(part.estimate),
            part.label,
        ),
    )
    return replace(
        worst,
        method=" and ".join(sorted({part.method for part in parts})),
        rows=tuple(row for part in parts for row in part.rows),
        is_weak=worst.status == "holds" and any(part.is_weak for part in parts),
        margin_needed=max(part.margin_needed for part in parts),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )
