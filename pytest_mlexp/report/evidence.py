"""What the page shows of each claim: its table, its figures and its history."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

from pytest_mlexp.analysis import plotting
from pytest_mlexp.claims.text.html import claim_table, worst_first
from pytest_mlexp.claims.text.table import interval_name
from pytest_mlexp.records import Claim
from pytest_mlexp.report.gallery import Gallery, Picture
from pytest_mlexp.report.slices import lead_picture, slice_picture
from pytest_mlexp.store import PastClaim, RunRow, Store

FIGURE_BUDGET = 28
ROW_BUDGET = 5000  # of all tables together; once it is spent, a claim shows its worst row
MOST_ROWS = 200
MOST_PLOTTED = 30
MOST_RUNS = 8


class ClaimSection(NamedTuple):
    claim: Claim
    finding: str
    headings: list[str]
    rows: list[list[str]]
    pictures: list[Picture]
    history: str
    past: list[PastClaim]

    @property
    def lacks_figures(self) -> bool:
        return _has_figures(self.claim) and not self.pictures


def gather_evidence(store: Store, run: RunRow, claims: Sequence[Claim]) -> list[ClaimSection]:
    """Return the claims' evidence. Failed claims come first, and then those with figures."""
    histories: dict[tuple[str | None, str], dict[int, PastClaim]] = defaultdict(dict)
    for past in store.claim_history():
        if (past.started, past.run_id) <= (run.started, run.run_id):
            runs = histories[past.test, past.claim]
            # A claim made twice in one test counts as holding only if it held both times.
            if past.run_id not in runs or runs[past.run_id].status == "holds":
                runs[past.run_id] = past
    gallery, room, gathered = Gallery(FIGURE_BUDGET), ROW_BUDGET, []
    for claim in sorted(claims, key=lambda c: c.status == "holds" and 1 + (not _has_figures(c))):
        history = list(histories[claim.test, claim.claim].values())
        limit = MOST_ROWS if room > 0 else 1
        shown = (
            claim if len(claim.rows) <= limit else replace(claim, rows=worst_first(claim)[:limit])
        )
        headings, rows = claim_table(shown)
        recent = history[-MOST_RUNS:] if len(history) > 1 and room > 0 else []
        room -= len(rows) + len(recent)
        pictures = _pictures(claim, gallery) if _has_figures(claim) and not gallery.is_full else []
        gathered.append(
            ClaimSection(
                claim, _finding(claim), headings, rows, pictures, _spells(history), recent[::-1]
            )
        )
    return gathered


def _finding(claim: Claim) -> str:
    """Return what the headline says beyond the claim, or for one row the numbers behind it."""
    if len(claim.rows) == 1 and claim.notes and claim.notes[0].startswith("estimate"):
        return claim.notes[0]
    return claim.headline.partition(f"{claim.claim}: ")[2]


def _has_figures(claim: Claim) -> bool:
    return not claim.details.keys().isdisjoint(("curve", "slices", "leads")) or _is_long(claim)


def _is_long(claim: Claim) -> bool:
    return len(claim.arms) == 2 and len(claim.rows) > 2


def _pictures(claim: Claim, gallery: Gallery) -> list[Picture]:
    leads = [lead_picture(claim, gallery)] if "leads" in claim.details else []
    return [*_row_pictures(claim, gallery), *leads]


def _row_pictures(claim: Claim, gallery: Gallery) -> list[Picture]:
    if "slices" in claim.details:
        return [slice_picture(claim, gallery, MOST_PLOTTED)]
    if "curve" in claim.details:
        caption = f"Mean {claim.metric} along {claim.details['curve']['along']}."
        return [gallery.draw(partial(plotting.claim_curve, claim), caption)]
    if not _is_long(claim):
        return []
    rows = sorted(claim.rows, key=lambda row: row.difference or 0)
    caption = "The difference on each dataset"
    if len(rows) > MOST_PLOTTED:
        rows = rows[: MOST_PLOTTED // 2] + rows[-MOST_PLOTTED // 2 :]
        caption = f"Only the {len(rows) // 2} highest and lowest of {len(claim.rows)} differences"
    if any(row.low is not None for row in rows):
        name = interval_name(claim.details.get("alpha", 0.05))
        caption += f". Lines are {name}s, coloured where that excludes zero"
    return [
        gallery.draw(
            partial(plotting.claim_scatter, claim),
            "A point for each row of the table. On the diagonal the two are equal.",
        ),
        gallery.draw(partial(plotting.claim_differences, claim, rows), f"{caption}."),
    ]


def _spells(history: Sequence[PastClaim]) -> str:
    """Say in which runs the claim had which status."""
    if len(history) < 2:
        return "first judged in this run"
    spells = []
    for status, group in groupby(history, key=lambda past: past.status):
        ids = [past.run_id for past in group]
        when = f"{len(ids)} runs from {ids[0]} to {ids[-1]}" if ids[1:] else f"run {ids[0]}"
        spells.append(f"{status} in {when}")
    return "…, " * (len(spells) > 4) + ", then ".join(spells[-4:])
