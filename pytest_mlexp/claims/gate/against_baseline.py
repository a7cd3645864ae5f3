"""The gate against a baseline file, and the update of that file."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pytest_mlexp.claims.evidence.sample import Sample, SeriesPair, read_samples
from pytest_mlexp.claims.finding import Finding
from pytest_mlexp.claims.gate import baseline
from pytest_mlexp.claims.gate.baseline import BaselineEntry
from pytest_mlexp.claims.gate.entries import (
    UPDATE,
    Entries,
    data_key,
    entry_of,
    pooled_mean,
    rows_key,
)
from pytest_mlexp.claims.gate.guard import Guard, ingredients_of
from pytest_mlexp.claims.gating import BEYOND_MARGIN, Gating
from pytest_mlexp.claims.text.table import formatter
from pytest_mlexp.claims.text.wording import JudgedClaim
from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint import changed_names, describe_changes
from pytest_mlexp.records import Claim, ClaimRow, MetricSpec
from pytest_mlexp.scores.combination import reseeded
from pytest_mlexp.scores.pairing import listing
from pytest_mlexp.scores.series import Series
from pytest_mlexp.stats.rounding import snap
from pytest_mlexp.stats.student import resampled_t
from pytest_mlexp.traits import OWN

# The ingredients that are no part of the algorithm.
_SURROUNDINGS = ("data", "named files", "package:")

Recorded = Mapping[Series, BaselineEntry]


def against_baseline(guard: Guard, gating: Gating, node_id: str) -> JudgedClaim | Claim:
    """Judge the arm against its baseline, or propose its scores as the new one."""
    metric, series = guard.question.metric, list(guard.arm.working)
    if metric.is_time:
        raise UsageError(
            f"{metric.name} depends on the machine, so it cannot have a baseline. Compare it with "
            "another algorithm's in the same run, as in no_worse_than(relative=True)."
        )
    entries = Entries(gating)
    _reserve(gating, entries, series, metric)
    if gating.update:
        return _update(guard, gating, entries, node_id)
    series = _on_recorded_seeds(series, entries, metric)
    labels, recorded = guard.labels(series), entries.find(series, metric)
    if missing := [labels[one] for one in series if one not in recorded]:
        problem = "has no entry for it" if entries.exists else "does not exist"
        raise UsageError(
            f"There is no baseline of {metric.name} for this test on {listing(missing)}: "
            f"{entries.file} {problem}. To record today's scores, {UPDATE}."
        )
    gating.compared.update(entry.key for entry in recorded.values())
    paired = [one for one in series if _is_paired(one, recorded[one], labels[one], entries.file)]
    for one in series:
        if _is_another_metric(recorded[one], one, metric):
            raise UsageError(
                f"The baseline in {entries.file} holds {recorded[one].identity} under the label "
                f"{metric.name!r}, which now stands for {metric.identity}. Different metrics "
                f"cannot be compared. If that is intended, {UPDATE}."
            )
    parts = _findings(guard, recorded, labels, paired)
    holds = all(part.status == "holds" for part in parts)
    unpaired = [one for one in series if one not in paired]
    confounded = not all(_is_same_algorithm(one, recorded[one]) for one in unpaired)
    wording = replace(
        guard.wording("baseline"),
        obstacle="both the rows and the algorithm have changed" if confounded else None,
        after_evidence=[*_followed(recorded, gating), _changes(recorded)],
        closing=[] if holds else [f"if intended: {UPDATE}"],
    )
    return guard.judged([guard.arm], parts, wording)


def _reserve(
    gating: Gating, entries: Entries, series: Sequence[Series], metric: MetricSpec
) -> None:
    for one in series:
        identity = (one.experiment.key, one.design.key, metric.identity)
        if gating.gated.setdefault(entries.key(one, metric), identity) != identity:
            raise UsageError(
                f"This test gates two different experiments as {one.label!r} on "
                f"{one.unit}, and they cannot share a baseline. Name them apart, as in "
                'evaluate({"deep": ...}, ...), or put them in separate tests.'
            )


def _on_recorded_seeds(series: list[Series], entries: Entries, metric: MetricSpec) -> list[Series]:
    recorded = entries.find(series, metric)
    batches = defaultdict(list)
    for one in series:
        seed = recorded[one].seed if one in recorded else entries.sweep_seed(one)
        if seed is not None and seed != one.experiment.seed and (one in recorded or one.in_sweep):
            batches[seed].append(one)
    moved: dict[Series, Series] = {}
    for seed, batch in batches.items():
        moved.update(zip(batch, reseeded(batch, seed), strict=True))
    # An update leaves out the points of a sweep that fail under its seed.
    return [
        each
        for each in (moved.get(one, one) for one in series)
        if each.error is None or entries.find([each], metric)
    ]


def _is_paired(series: Series, old: BaselineEntry, label: str, file: str) -> bool:
    """Say whether the rows and splits are the baseline's. Other splits of its data are an error."""
    same_data, splits = old.data == data_key(series), len(series.design.splits)
    if old.splits != series.design.key:
        if same_data:
            raise UsageError(
                f"The baseline in {file} was recorded on other splits for {label}, so its scores "
                f"cannot be paired with today's. If that is intended, {UPDATE}."
            )
        return False
    if len(old.scores) != splits:
        raise UsageError(
            f"The baseline in {file} is damaged: it has {len(old.scores)} scores for the "
            f"{splits} splits of {label}. Restore the file, or {UPDATE}."
        )
    return same_data or (old.rows is not None and old.rows == rows_key(series))


def _is_another_metric(old: BaselineEntry, series: Series, metric: MetricSpec) -> bool:
    if old.identity is None:
        return False
    python = "package:python"
    same_python = old.ingredients.get(python) == series.experiment.ingredients.get(python)
    if OWN in old.identity and not same_python:
        # The digest of a function is that of its bytecode, which each Python compiles anew.
        return old.identity.partition("#")[0] != metric.identity.partition("#")[0]
    return old.identity != metric.identity


def _findings(
    guard: Guard, recorded: Recorded, labels: Mapping[Series, str], paired: Sequence[Series]
) -> list[Finding]:
    metric = guard.question.metric

    def read(pairs: Sequence[SeriesPair], repeats: int | None) -> dict[SeriesPair, Sample]:
        return {
            pair: _beside(replace(sample, label=labels[pair.a]), recorded[pair.a])
            for pair, sample in read_samples(pairs, metric, repeats).items()
        }

    drawn = guard.draw([SeriesPair(one, None) for one in paired], read)
    findings = {sample.pair.a: guard.paired(sample) for sample in drawn}
    others = [SeriesPair(one, None) for one in recorded if one not in findings]
    for (one, _), sample in read_samples(others, metric).items():
        findings[one] = _on_other_rows(guard, replace(sample, label=labels[one]), recorded[one])
    return [findings[one] for one in recorded]


def _beside(sample: Sample, old: BaselineEntry) -> Sample:
    """Set today's scores beside the baseline's, split by split unless either is pooled."""
    if sample.pooled or old.pooled:
        return _as_means(sample, old)
    now = np.array(baseline.shortened(sample.a.tolist()))
    return replace(sample, a=now, b=np.array(old.scores[: len(now)]))


def _as_means(sample: Sample, old: BaselineEntry) -> Sample:
    """Set today's mean beside the baseline's, both pooled if either is."""
    series, pooled = sample.pair.a, sample.pooled or old.pooled
    if not pooled:
        means = baseline.shortened([float(sample.a.mean()), old.mean])
    elif old.pooled_mean is not None:
        means = [pooled_mean(series, sample.metric), old.pooled_mean]
    else:
        raise UsageError(
            f"The folds of {sample.label} cannot define {sample.metric.name}, so it is pooled, and "
            f"its baseline is a mean over folds. Check today's score, then {UPDATE}."
        )
    now, then = (np.full(len(series.design.splits), mean) for mean in means)
    return replace(sample, a=now, b=then, pooled=pooled)


def _on_other_rows(guard: Guard, sample: Sample, old: BaselineEntry) -> Finding:
    means, se = _as_means(sample, old), math.inf
    if not means.pooled and min(len(sample.a), len(old.scores)) > 1:
        ratio = sample.layout.ratio
        se = math.hypot(*(resampled_t(scores, ratio).se for scores in (sample.a, old.scores)))
    same_algorithm = _is_same_algorithm(sample.pair.a, old)
    finding = guard.unpaired(means, se, decisive=same_algorithm)
    if same_algorithm:
        note = "the rows have changed since the baseline, so the means are compared, unpaired"
    else:
        note = (
            "other rows could hide the effect of another algorithm, or feign one; "
            "--mlexp-base REF fits the old algorithm on today's rows"
        )
    return replace(finding, notes=(note, *finding.notes))


def _is_same_algorithm(series: Series, old: BaselineEntry) -> bool:
    changed = changed_names(old.ingredients, ingredients_of(series))
    return all(name.startswith(_SURROUNDINGS) for name in changed)


def _followed(recorded: Recorded, gating: Gating) -> list[str]:
    names = {entry.key.test for entry in recorded.values()} - {gating.owner}
    return [f"the baseline was recorded under the name {name}" for name in names]


def _changes(recorded: Recorded) -> str:
    changes: dict[str, None] = {}
    same = dict.fromkeys(["data", "splits", "packages"], True)
    for series, old in recorded.items():
        new = ingredients_of(series)
        changes.update(dict.fromkeys(describe_changes(old.ingredients, new)))
        names = changed_names(old.ingredients, new)
        same["data"] &= old.data == data_key(series)
        same["splits"] &= old.splits == series.design.key
        same["packages"] &= not any(name.startswith("package:") for name in names)
    text = f"changed since the baseline: {listing(changes, 8) or 'nothing that is tracked'}"
    kept = " and ".join(", ".join(name for name in same if same[name]).rsplit(", ", 1))
    return f"{text}; same {kept}" if kept else text


def _update(guard: Guard, gating: Gating, entries: Entries, node_id: str) -> Claim:
    """Propose today's scores, from all the folds, and show what they replace."""
    metric, series = guard.question.metric, guard.arm.working
    labels, recorded = guard.labels(series), entries.find(series, metric)
    samples = read_samples([SeriesPair(one, None) for one in series], metric)
    rows, slacks = [], {}
    for (one, _), sample in samples.items():
        fields, old = entry_of(entries.key(one, metric), sample).as_json(), recorded.get(one)
        if old and old.key.test != gating.owner and gating.is_gone(old.key.test):
            fields[baseline.REPLACES] = old.key.test
        gating.proposed.append(fields)
        row = ClaimRow(
            label=labels[one],
            a=sample.mean,
            b=None,
            difference=None,
            low=None,
            high=None,
            status=None,
        )
        is_another_point = old and one.in_sweep and old.seed != one.experiment.seed
        if old and not (is_another_point or _is_another_metric(old, one, metric)):
            lacks_pooled = old.pooled_mean is None  # its mean over folds must do then
            means = _as_means(replace(sample, pooled=False) if lacks_pooled else sample, old)
            now = float(means.a[0])
            row = replace(row, a=now, b=now - means.mean, difference=means.mean)
            slacks[row] = float(snap(guard.goal_for(means).slack(means.mean), 1e6 * means.scale))
        rows.append(row)
    if not slacks:
        scores = listing(f"{row.label} {formatter([row.a])(row.a)}" for row in rows)
        return guard.unjudged("recorded", "baseline", node_id, f"new: {scores}", rows=rows)
    beyond = [row for row in slacks if slacks[row] < 0]
    moves = listing(map(_move, beyond or sorted(slacks, key=slacks.__getitem__)), 3)
    first = [f"{row.label} {formatter([row.a])(row.a)}" for row in rows if row not in slacks]
    return guard.unjudged(
        "recorded",
        "baseline",
        node_id,
        f"{moves}, {BEYOND_MARGIN}" if beyond else moves,
        rows=list(slacks),
        notes=[
            *([f"new: {listing(first)}"] if first else []),
            *_followed(recorded, gating),
            _changes(recorded),
        ],
        marks=[BEYOND_MARGIN] if beyond else [],
    )


def _move(row: ClaimRow) -> str:
    assert row.b is not None
    show = formatter([row.a, row.b])
    return f"{row.label} {show(row.b)} -> {show(row.a)}"
