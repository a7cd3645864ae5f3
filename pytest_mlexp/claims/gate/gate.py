"""The regression gate: today's folds against the committed ones."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pytest_mlexp.claims.checks import as_margin, check_margin
from pytest_mlexp.claims.comparisons import better_by
from pytest_mlexp.claims.context import TestContext
from pytest_mlexp.claims.evidence.sample import Sample, SeriesPair, read_samples
from pytest_mlexp.claims.gate import baseline
from pytest_mlexp.claims.gate.baseline import BaselineEntry, BaselineKey
from pytest_mlexp.claims.judging import ClaimSpec, Comparison, judge
from pytest_mlexp.claims.question import Options, Question, ask
from pytest_mlexp.claims.text.wording import JudgedClaim, Wording, margin_text
from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint import describe_changes
from pytest_mlexp.hashing import digest
from pytest_mlexp.records import POINT, MetricSpec
from pytest_mlexp.scores.combination import inputs_of, reseeded
from pytest_mlexp.scores.pairing import level_of, listing, varying
from pytest_mlexp.scores.reading import read_pooled, row_scorer
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.scores.series import Series
from pytest_mlexp.traits import OWN

_UPDATE = "add --mlexp-update-baseline and commit the file"


def no_regression(
    arm: Selection, margin: Any, strict: bool, options: Options, test: TestContext | None
) -> JudgedClaim:
    """Judge the arm against the test's baseline, or propose its scores as the new one."""
    size = as_margin(margin)
    question = _ask(arm, options)
    goal = better_by(-size, question)
    check_margin(arm.series[0], question.metric, goal, relative=question.relative)
    if test is None:
        raise UsageError("no_regression() keeps its baseline beside a test, so it needs pytest.")
    series = list(arm.working)
    keys = [_key(test.node_id, one, question.metric.name) for one in series]
    _reserve(test, keys, series, question.metric)
    mixed = varying(series)
    labels = [_label(one, mixed) for one in series]
    file, content = test.read_baseline()
    if test.update_baseline:
        baseline.require_known_format(content, file)
        entries = _with_pooled_means(_entries(keys, series, question), series, question.metric)
        test.baseline_entries.extend(entry.as_json() for entry in entries)
        recorded = entries
    else:
        recorded = _recorded(keys, labels, file, content, question.metric)
        entries = _entries(keys, series := _on_recorded_seeds(series, recorded), question)
        _require_comparable(recorded, entries, labels, file)
    samples = [
        _sample(label, one, new, old, question.metric)
        for label, one, new, old in zip(labels, series, entries, recorded, strict=True)
    ]
    evidence = {sample.pair: sample for sample in samples}
    spec = ClaimSpec(
        [Comparison("", list(evidence), goal)], question, "strict" if strict else "weak"
    )
    finding = judge(spec, evidence)
    wording = Wording(
        "is no worse than its baseline",
        subject=listing(dict.fromkeys(one.label for one in series)),
        stated=[f"margin {margin_text(size, question)}", *["strict"] * strict],
        headings=["now", "baseline"],
        written_to=file if test.update_baseline else None,
        after_evidence=[] if test.update_baseline else [_changes(recorded, entries)],
        closing=[] if finding.status == "holds" else [f"if intended: {_UPDATE}"],
    )
    return JudgedClaim([arm], finding, question, wording)


def _ask(arm: Selection, options: Options) -> Question:
    question = ask([arm], options, "each")
    if question.across != "each":
        raise UsageError(
            "no_regression() judges each dataset by itself. Leave across and test out."
        )
    if question.metric.is_time:
        raise UsageError(
            f"{question.metric.name} depends on the machine, so it cannot have a baseline. Compare "
            "it with another algorithm's in the same run, as in no_worse_than(relative=True)."
        )
    return question


def _key(test: str, series: Series, metric: str) -> BaselineKey:
    experiment = series.experiment
    point = series.unit.point
    factors = series.crossed_factors if point is None else {POINT: point}
    return baseline.key_of(
        test.partition("::")[2], series.label, experiment.dataset, factors, metric
    )


def _label(series: Series, mixed: Sequence[str]) -> str:
    levels = [
        series.label if name == "algorithm" else f"{name}={level_of(series, name)}"
        for name in mixed
    ]
    return ", ".join([str(series.unit), *levels])


def _reserve(
    test: TestContext, keys: Sequence[BaselineKey], series: Sequence[Series], metric: MetricSpec
) -> None:
    for key, one in zip(keys, series, strict=True):
        identity = (one.experiment.key, one.design.key, one.slice, metric.identity)
        if test.gated.setdefault(key, identity) != identity:
            raise UsageError(
                f"This test gates two different experiments as {one.label!r} on "
                f"{one.unit}, and they cannot share a baseline. Name them apart, as in "
                'evaluate({"deep": ...}, ...), or put them in separate tests.'
            )


def _entries(
    keys: Sequence[BaselineKey], series: Sequence[Series], question: Question
) -> list[BaselineEntry]:
    samples = read_samples([SeriesPair(one, None) for one in series], question.metric)
    return [
        BaselineEntry(
            key=key,
            seed=one.experiment.seed,
            data=digest([term.series.experiment.dataset_key for term in one.terms]),
            splits=one.design.key,
            scores=baseline.shortened(samples[SeriesPair(one, None)].a.tolist()),
            ingredients={**one.experiment.ingredients, **inputs_of(one)},
            identity=question.metric.identity,
            pooled=samples[SeriesPair(one, None)].pooled,
        )
        for key, one in zip(keys, series, strict=True)
    ]


def _with_pooled_means(
    entries: Sequence[BaselineEntry], series: Sequence[Series], metric: MetricSpec
) -> list[BaselineEntry]:
    """Add what a later model is compared with if its folds cannot define the metric."""

    def pooled_mean(one: Series) -> float | None:
        try:
            if not row_scorer(one.table, metric).can_pool:
                return None
        except UsageError:  # it is not computed from predictions
            return None
        mean = _pooled_mean(one, metric)
        return mean if math.isfinite(mean) else None

    pairs = zip(entries, series, strict=True)
    return [replace(entry, pooled_mean=pooled_mean(one)) for entry, one in pairs]


def _pooled_mean(series: Series, metric: MetricSpec) -> float:
    return baseline.shortened([read_pooled(series, metric).mean()])[0]


def _sample(
    label: str, series: Series, new: BaselineEntry, old: BaselineEntry, metric: MetricSpec
) -> Sample:
    """Set today's scores beside the baseline's, both pooled if either is."""
    pair = SeriesPair(series, None)
    if not (new.pooled or old.pooled):
        return Sample(label, pair, np.array(new.scores), np.array(old.scores), metric)
    if old.pooled_mean is None:
        raise UsageError(
            f"The folds of {label} cannot define {metric.name}, so it is pooled, and its baseline "
            f"is a mean over folds. Check today's score, then {_UPDATE}."
        )
    means = (_pooled_mean(series, metric), old.pooled_mean)
    now, then = (np.full(len(new.scores), mean) for mean in means)
    return Sample(label, pair, now, then, metric, pooled=True)


def _recorded(
    keys: Sequence[BaselineKey],
    labels: Sequence[str],
    file: str,
    content: bytes | None,
    metric: MetricSpec,
) -> list[BaselineEntry]:
    entries = {} if content is None else baseline.read(content, file)
    relabelled = {
        key._replace(metric=metric.name): entry
        for key, entry in entries.items()
        if entry.identity == metric.identity
    }
    entries |= relabelled
    if missing := [label for key, label in zip(keys, labels, strict=True) if key not in entries]:
        problem = "does not exist" if content is None else "has no entry for it"
        raise UsageError(
            f"There is no baseline of {keys[0].metric} for this test on {listing(missing)}: "
            f"{file} {problem}. To record today's scores, {_UPDATE}."
        )
    return [entries[key] for key in keys]


def _on_recorded_seeds(series: Sequence[Series], recorded: Sequence[BaselineEntry]) -> list[Series]:
    batches = defaultdict(list)
    for one, entry in zip(series, recorded, strict=True):
        if one.experiment.seed != entry.seed:
            batches[entry.seed].append(one)
    moved: dict[Series, Series] = {}
    for seed, batch in batches.items():
        moved.update(zip(batch, reseeded(batch, seed), strict=True))
    return [moved.get(one, one) for one in series]


def _require_comparable(
    recorded: Sequence[BaselineEntry],
    entries: Sequence[BaselineEntry],
    labels: Sequence[str],
    file: str,
) -> None:
    for field, what in (("data", "other data"), ("splits", "other splits")):
        rows = zip(labels, recorded, entries, strict=True)
        if changed := [at for at, old, new in rows if getattr(old, field) != getattr(new, field)]:
            raise UsageError(
                f"The baseline in {file} was recorded on {what} for {listing(changed)}, so its "
                f"scores cannot be paired with today's. If that is intended, {_UPDATE}."
            )
    for label, old, new in zip(labels, recorded, entries, strict=True):
        if _is_another_metric(old, new):
            raise UsageError(
                f"The baseline in {file} holds {old.identity} under the label {new.key.metric!r}, "
                f"which now stands for {new.identity}. Different metrics cannot be compared. If "
                f"that is intended, {_UPDATE}."
            )
        if len(old.scores) != len(new.scores):
            raise UsageError(
                f"The baseline in {file} is damaged: it has {len(old.scores)} scores for the "
                f"{len(new.scores)} splits of {label}. Restore the file, or {_UPDATE}."
            )


def _is_another_metric(old: BaselineEntry, new: BaselineEntry) -> bool:
    if old.identity is None or new.identity is None:
        return False
    python = "package:python"
    if OWN in old.identity and old.ingredients.get(python) != new.ingredients.get(python):
        # The digest of a function is that of its bytecode, which each Python compiles anew.
        return old.identity.partition("#")[0] != new.identity.partition("#")[0]
    return old.identity != new.identity


def _changes(recorded: Sequence[BaselineEntry], entries: Sequence[BaselineEntry]) -> str:
    changes: dict[str, None] = {}
    same_packages = True
    for old, new in zip(recorded, entries, strict=True):
        changes.update(dict.fromkeys(describe_changes(old.ingredients, new.ingredients)))
        differing = {name for name, _ in old.ingredients.items() ^ new.ingredients.items()}
        same_packages &= not any(name.startswith("package:") for name in differing)
    same = "same data, splits and packages" if same_packages else "same data and splits"
    return f"changed since the baseline: {listing(changes, 8) or 'nothing that is tracked'}; {same}"
