"""The pictures of a claim's slices, and of where a failed comparison loses most."""

from __future__ import annotations

from functools import partial

from matplotlib.figure import Figure

from pytest_mlexp import plots
from pytest_mlexp.claims.text.html import worst_first
from pytest_mlexp.claims.text.table import interval_name
from pytest_mlexp.records import Claim, ClaimRow
from pytest_mlexp.report.gallery import Gallery, Picture


def slice_picture(claim: Claim, gallery: Gallery, most: int) -> Picture:
    """Draw a claim on slices, or its worst rows if there are over `most`."""
    about = claim.details["slices"]
    shown = set(worst_first(claim)[:most])
    rows = [row for row in claim.rows if row in shown]
    which = "each slice" if len(rows) == len(claim.rows) else f"the worst {most} slices"
    name = interval_name(claim.details["alpha"])
    caption = f"{claim.metric} on {which} of {about['by']}, with {name}s."
    if about["bound"] is not None:
        caption += " The dashed line is the claim's bound."
    return gallery.draw(partial(_figure, claim, rows, about["bound"]), caption)


def lead_picture(claim: Claim, gallery: Gallery) -> Picture:
    """Draw the slices on which the first arm loses most."""
    rows = [
        ClaimRow(label=label, a=a, b=b, difference=a - b, low=None, high=None, status=None)
        for label, a, b in claim.details["leads"]
    ]
    caption = "Where it loses most. These are the worst of many slices: leads, not findings."
    return gallery.draw(partial(_figure, claim, rows, None), caption)


def _figure(claim: Claim, rows: list[ClaimRow], bound: float | None) -> Figure:
    return plots.slices(
        [row.label for row in rows],
        [row.a if row.difference is None else row.difference for row in rows],
        [row.low for row in rows],
        [row.high for row in rows],
        [row.status for row in rows],
        arms=claim.arms,
        metric=claim.metric,
        bound=bound,
    )
