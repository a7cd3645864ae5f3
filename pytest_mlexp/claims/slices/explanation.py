"""Where one model loses most to another. It searches many slices, so it gives leads, not proof."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pytest_mlexp.claims.comparisons import working_pairs
from pytest_mlexp.claims.evidence.rows import ROW_SCORES
from pytest_mlexp.claims.evidence.sample import Sample
from pytest_mlexp.claims.text.table import formatter
from pytest_mlexp.claims.text.wording import JudgedClaim
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import MetricSpec
from pytest_mlexp.scores.reading import describe_metric
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.scores.series import Series
from pytest_mlexp.scores.sliced import ArmPredictions
from pytest_mlexp.scores.slicing import Column, Partition, Positions, all_columns, partition
from pytest_mlexp.stats.rounding import Floats, snap
from pytest_mlexp.words import counted

_LEADS = 3
# A failed claim searches no more columns than this, nor more cells, so that it fails quickly.
_MOST_COLUMNS, _MOST_CELLS = 50, 1_000_000


class Lead(NamedTuple):
    """A slice on which the first arm scores worse than the second."""

    slices: Partition
    code: int
    a: float
    b: float
    excess: float  # of its loss over the loss on all rows, if there is one

    @property
    def name(self) -> str:
        return self.slices.names[self.code]

    @property
    def rows(self) -> int:
        return self.slices.sizes[self.code]

    @property
    def weight(self) -> float:
        """The excess, in proportion to what chance gives a slice of this size."""
        return self.excess * math.sqrt(self.rows)


def explain(a: Selection, b: Selection, metric: str | None) -> pd.DataFrame:
    """Return a row for each slice on which `a` loses to `b`, the clearest loss first."""
    spec = describe_metric([*a.series, *b.series], metric)
    found = []
    for first, second in working_pairs(a, b):
        assert second is not None
        own, other = (ArmPredictions.read(one, spec) for one in (first, second))
        changed = _rows_lost(first, second, spec)
        for lead in _leads(own, other, spec, _cuts(own, other, _columns(own, spec))):
            lost = changed[lead.slices.codes[changed] == lead.code]
            cells = str(first.unit), lead.name, lead.rows, lead.a, lead.b, lead.a - lead.b, lost
            found.append((lead.weight, cells))
    found.sort(key=lambda each: -each[0])
    columns = ["dataset", "slice", "rows", "a", "b", "difference", "changed"]
    return pd.DataFrame([cells for _, cells in found], columns=columns)


def _columns(arm: ArmPredictions, metric: MetricSpec) -> Iterator[Column]:
    # On one class, a mean over the classes mostly tells how many others were predicted.
    over_classes = metric.formula.endswith("_macro")
    return (each for each in all_columns(arm.problem) if not (each.is_nominal and over_classes))


def _cuts(a: ArmPredictions, b: ArmPredictions, columns: Iterable[Column]) -> Iterator[Partition]:
    tested = a.tested_with(b)
    for column in columns:
        with suppress(UsageError):  # it holds lists or the like
            if len((slices := partition([column], None, tested)).names) > 1:
                yield slices


def _leads(
    a: ArmPredictions, b: ArmPredictions, metric: MetricSpec, cuts: Iterable[Partition]
) -> list[Lead]:
    direction, leads = 1 if metric.greater_is_better else -1, []
    everything = partition(
        [Column("", pd.Series(0, range(len(a.problem.y))))], None, a.tested_with(b)
    )
    overall = float(
        np.fmax(direction * (b.score(everything).mean() - a.score(everything).mean()), 0)
    )
    for slices in cuts:
        large = range(len(slices.names) - bool(slices.small))
        try:
            own, other = (arm.score(slices).mean(axis=0).tolist() for arm in (a, b))
        except (ValueError, ArithmeticError):  # as a metric may raise on a slice of one class
            continue
        for code, x, y in zip(large, own, other, strict=False):
            loss = direction * (y - x)
            if math.isfinite(loss) and snap(loss, abs(x)) > 0:
                leads.append(Lead(slices, code, x, y, float(snap(loss - overall, abs(x)))))
    return sorted(leads, key=lambda lead: -lead.weight)


def _rows_lost(a: Series, b: Series, metric: MetricSpec) -> Positions:
    """Return the rows that `a` predicts worse than `b`, the worst first."""
    own, other = (_row_losses(one, metric) for one in (a, b))
    excess = np.nan_to_num(own - other)
    order = np.argsort(-excess, kind="stable")
    return order[snap(excess[order], np.nanmax(np.abs(own))) > 0]


def _row_losses(series: Series, metric: MetricSpec) -> Floats:
    """Return each row's mean loss: by the metric if rows have such, or else by their errors."""
    arm = ArmPredictions.read(series, metric)
    size = len(arm.problem.y)
    loss = "error_rate" if arm.problem.task == "classification" else "mean_absolute_error"
    if metric.identity.removeprefix("neg_") in ("log_loss", "mean_squared_error"):
        loss = metric.identity.removeprefix("neg_")
    else:
        arm = ArmPredictions.read(series, metric, kind="predict")
    losses = np.zeros(size)
    for weight, _, folds in arm.terms:
        rows = np.concatenate([fold.rows for fold in folds])
        scores = np.concatenate([ROW_SCORES[loss](fold) for fold in folds])
        totals = np.bincount(rows, scores.reshape(len(rows), -1).mean(axis=1), size)
        with np.errstate(invalid="ignore"):  # rows that were never tested
            losses += weight * totals / np.bincount(rows, minlength=size)
    return losses


def with_leads(judged: JudgedClaim) -> JudgedClaim:
    """Add to a comparison that failed the slices on which its worst dataset loses most."""
    finding, wording = judged.finding, judged.wording
    row = min(finding.rows, key=lambda row: row.goal.slack(row.sample.mean))
    if row.sample.pair.b is None or len(finding.goal.bounds) > 1 or finding.is_identical:
        return judged
    try:
        leads = _top_leads(row.sample)
    except Exception:
        # Results may have no predictions, and a user's metric may raise anything on a slice.
        return judged  # The verdict must stand regardless.
    if not leads:
        return judged
    show = formatter([lead.a - lead.b for lead in leads], signed=True)
    names = [f"{lead.name} ({counted(lead.rows, 'row')})" for lead in leads]
    where = f" on {row.label}" if len(finding.rows) > 1 else ""
    lines = [f"where it loses most{where} (leads, not findings; explain() has more):"]
    lines += [f"  {show(x.a - x.b)} on {name}" for name, x in zip(names, leads, strict=True)]
    details = {"leads": [[name, x.a, x.b] for name, x in zip(names, leads, strict=True)]}
    return judged._replace(
        finding=replace(finding, details={**finding.details, **details}),
        wording=replace(wording, after_evidence=[*lines, *wording.after_evidence]),
    )


def _top_leads(sample: Sample) -> list[Lead]:
    """Search on the first repeat, and score what that finds on all that the claim has read."""
    metric = sample.metric
    a, b = (ArmPredictions.read(one, metric, sample.repeats) for one in sample.pair if one)
    most = min(_MOST_COLUMNS, max(_MOST_CELLS // len(a.tested), len(a.problem.meta.columns) + 1))
    cuts = _cuts(a, b, itertools.islice(_columns(a, metric), most))
    leads = _leads(a.first(1), b.first(1), metric, cuts)[:_LEADS]
    best = {id(lead.slices): lead.slices for lead in leads}.values()
    return [lead for lead in _leads(a, b, metric, best)[:_LEADS] if lead.excess > 0]
