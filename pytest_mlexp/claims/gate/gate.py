"""The regression gate: today's folds against the committed ones."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pytest_mlexp.claims.checks import as_margin
from pytest_mlexp.claims.comparisons import better_by
from pytest_mlexp.claims.context import TestContext, running_test
from pytest_mlexp.claims.evidence.sample import Pair, Sample, read_samples
from pytest_mlexp.claims.gate import baseline
from pytest_mlexp.claims.gate.baseline import Entry, Key
from pytest_mlexp.claims.judging import judge_one
from pytest_mlexp.claims.outcome import Outcome, overrule, weakest
from pytest_mlexp.claims.question import Arm, Options, Question, ask
from pytest_mlexp.claims.ranges import check_margin
from pytest_mlexp.claims.text.wording import Wording, announce, margin_text
from pytest_mlexp.claims.verdict import Verdict
from pytest_mlexp.errors import UsageError
from pytest_mlexp.hashing import digest
from pytest_mlexp.records import POINT, MetricRecord
from pytest_mlexp.scores.combination import label_in, label_of, read_pooled, terms_of
from pytest_mlexp.scores.pairing import crossed_factors, level_of, listing, unit_of, varying
from pytest_mlexp.scores.series import Series
from pytest_mlexp.stats.rounding import snap
from pytest_mlexp.traits import OWN

_UPDATE = "add --mlexp-update-baseline and commit the file"


def no_regression(arm: Arm, margin: Any, strict: bool, options: Options) -> Verdict:
    size = as_margin(margin)
    question = _ask(arm, options)
    goal = better_by(-size, question)
    check_margin(arm.series[0], question.metric, goal, relative=question.relative)
    test = running_test()
    if test is None:
        raise UsageError("no_regression() keeps its baseline beside a test, so it needs pytest.")
    series = [one for one in arm.series if one.error is None]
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
    parts = [judge_one(sample, goal, question) for sample in samples]
    outcome = weakest([_by_the_mean(part, strict) for part in parts])
    wording = Wording(
        "is no worse than its baseline",
        subject=listing(dict.fromkeys(map(label_of, series))),
        stated=[f"margin {margin_text(size, question)}", *["strict"] * strict],
        headings=["now", "baseline"],
        written_to=file if test.update_baseline else None,
        marks=["weak"] if _is_weak(outcome, parts) else [],
        after_evidence=[] if test.update_baseline else [_changes(recorded, entries)],
        closing=[] if outcome.status == "holds" else [f"if intended: {_UPDATE}"],
    )
    return announce([arm], replace(outcome, fragile=()), question, wording)


def _ask(arm: Arm, options: Options) -> Question:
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


def _key(test: str, series: Series, metric: str) -> Key:
    experiment = series.experiment
    point = unit_of(series).point
    factors = crossed_factors(series) if point is None else {POINT: point}
    return baseline.key_of(
        test.partition("::")[2], label_of(series), experiment.dataset, factors, metric
    )


def _label(series: Series, mixed: Sequence[str]) -> str:
    levels = [
        label_of(series) if name == "algorithm" else f"{name}={level_of(series, name)}"
        for name in mixed
    ]
    return ", ".join([str(unit_of(series)), *levels])


def _reserve(
    test: TestContext, keys: Sequence[Key], series: Sequence[Series], metric: MetricRecord
) -> None:
    for key, one in zip(keys, series, strict=True):
        identity = (one.experiment.key, one.design.key, metric.identity)
        if test.gated.setdefault(key, identity) != identity:
            raise UsageError(
                f"This test gates two different experiments as {label_of(one)!r} on "
                f"{unit_of(one)}, and they cannot share a baseline. Name them apart, as in "
                'evaluate({"deep": ...}, ...), or put them in separate tests.'
            )


def _entries(keys: Sequence[Key], series: Sequence[Series], question: Question) -> list[Entry]:
    samples = read_samples([Pair(one, None) for one in series], question.metric)
    return [
        Entry(
            key=key,
            seed=one.experiment.seed,
            data=digest([term.series.experiment.dataset_key for term in terms_of(one)]),
            splits=one.design.key,
            scores=baseline.shortened(samples[Pair(one, None)].a.tolist()),
            ingredients={**one.experiment.ingredients, **one.source.inputs(one)},
            identity=question.metric.identity,
            pooled=samples[Pair(one, None)].pooled,
        )
        for key, one in zip(keys, series, strict=True)
    ]


def _with_pooled_means(
    entries: Sequence[Entry], series: Sequence[Series], metric: MetricRecord
) -> list[Entry]:
    """Add what a later model is compared with if its folds cannot define the metric."""

    def pooled_mean(one: Series) -> float | None:
        source = terms_of(one)[0].series.source
        try:
            if not source.scorer(label_in(source, metric)).can_pool:
                return None
        except UsageError:  # it is not computed from predictions
            return None
        mean = _pooled_mean(one, metric)
        return mean if math.isfinite(mean) else None

    pairs = zip(entries, series, strict=True)
    return [replace(entry, pooled_mean=pooled_mean(one)) for entry, one in pairs]


def _pooled_mean(series: Series, metric: MetricRecord) -> float:
    return baseline.shortened([read_pooled(series, metric).mean()])[0]


def _sample(label: str, series: Series, new: Entry, old: Entry, metric: MetricRecord) -> Sample:
    """Set today's scores beside the baseline's, both pooled if either is."""
    pair = Pair(series, None)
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
    keys: Sequence[Key],
    labels: Sequence[str],
    file: str,
    content: bytes | None,
    metric: MetricRecord,
) -> list[Entry]:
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


def _on_recorded_seeds(series: Sequence[Series], recorded: Sequence[Entry]) -> list[Series]:
    batches = defaultdict(list)
    for one, entry in zip(series, recorded, strict=True):
        if one.experiment.seed != entry.seed:
            batches[id(one.source), entry.seed].append(one)
    moved: dict[Series, Series] = {}
    for (_, seed), batch in batches.items():
        moved.update(zip(batch, batch[0].source.reseeded(batch, seed), strict=True))
    return [moved.get(one, one) for one in series]


def _require_comparable(
    recorded: Sequence[Entry], entries: Sequence[Entry], labels: Sequence[str], file: str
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


def _is_another_metric(old: Entry, new: Entry) -> bool:
    if old.identity is None or new.identity is None:
        return False
    python = "package:python"
    if OWN in old.identity and old.ingredients.get(python) != new.ingredients.get(python):
        # The digest of a function is that of its bytecode, which each Python compiles anew.
        return old.identity.partition("#")[0] != new.identity.partition("#")[0]
    return old.identity != new.identity


def _by_the_mean(outcome: Outcome, strict: bool) -> Outcome:
    """Where the interval cannot tell, let the mean decide."""
    if outcome.status != "inconclusive":
        return outcome
    sample = outcome.rows[0].sample
    # The baseline's scores are rounded, so a drop of exactly the margin may seem to exceed it.
    if snap(outcome.goal.slack(sample.mean), 1e6 * sample.scale) < 0:
        note = "where the interval spans the margin, a mean drop beyond it fails"
        return overrule(outcome, "refuted", note)
    if strict:
        return outcome
    note = "weak: a mean is within the margin but its interval is not; strict=True fails on this"
    return overrule(outcome, "holds", note)


def _is_weak(outcome: Outcome, parts: Sequence[Outcome]) -> bool:
    return outcome.status == "holds" and any(part.status != "holds" for part in parts)


def _changes(recorded: Sequence[Entry], entries: Sequence[Entry]) -> str:
    from pytest_mlexp.fingerprint import describe_changes

    changes: dict[str, None] = {}
    same_packages = True
    for old, new in zip(recorded, entries, strict=True):
        changes.update(dict.fromkeys(describe_changes(old.ingredients, new.ingredients)))
        differing = {name for name, _ in old.ingredients.items() ^ new.ingredients.items()}
        same_packages &= not any(name.startswith("package:") for name in differing)
    same = "same data, splits and packages" if same_packages else "same data and splits"
    return f"changed since the baseline: {listing(changes, 8) or 'nothing that is tracked'}; {same}"
