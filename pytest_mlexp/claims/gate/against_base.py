"""The gate against the model of a git revision, fitted on today's data and splits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_mlexp.claims.evidence.sample import SeriesPair, read_samples
from pytest_mlexp.claims.gate.guard import Guard, ingredients_of
from pytest_mlexp.claims.gating import BaseModels
from pytest_mlexp.claims.text.wording import JudgedClaim
from pytest_mlexp.errors import UsageError
from pytest_mlexp.fingerprint import describe_changes
from pytest_mlexp.records import Claim
from pytest_mlexp.scores.combination import combine, on_training_part
from pytest_mlexp.scores.pairing import listing
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.scores.series import Series


def against_base(guards: list[Guard], base: BaseModels, node_id: str) -> list[JudgedClaim | Claim]:
    """Compare each series with the base's model. Series that the base lacks are skipped."""
    if guards[0].question.test == "halves":
        raise UsageError('no_regression() does not offer test="halves". Leave it out.')
    series = guards[0].arm.working
    fitted = dict.fromkeys(term.series for one in series for term in one.terms)
    found, notes = base.counterparts(list(fitted))
    new = tuple(one for one in series if any(term.series not in found for term in one.terms))
    pairs = [SeriesPair(one, _at_base(one, found)) for one in series if one not in new]
    outcomes: list[JudgedClaim | Claim] = []
    for guard in guards:
        if pairs:
            outcomes.append(_compare(guard, pairs, base.name, notes))
        if new:
            labels = guard.labels(series)
            what = f"{listing(labels[one] for one in new)} is" if pairs else "this gate is"
            outcomes.append(
                guard._replace(arm=replace(guard.arm, series=new), notes=()).unjudged(
                    "skipped", "base", node_id, f"{what} new since {base.name}", notes=notes
                )
            )
    return outcomes


def _at_base(series: Series, found: Mapping[Series, Series]) -> Series:
    if series.derived is None:
        return found[series]
    terms = [
        (weight, on_training_part(found[one]) if part == "train" else found[one])
        for weight, one, part in series.terms
    ]
    return combine(f"{series.label} at the base", terms)


def _compare(guard: Guard, pairs: list[SeriesPair], base: str, notes: Sequence[str]) -> JudgedClaim:
    metric, labels = guard.question.metric, guard.labels(guard.arm.working)
    guard = guard._replace(arm=replace(guard.arm, series=tuple(pair.a for pair in pairs)))
    samples = guard.draw(pairs, lambda some, repeats: read_samples(some, metric, repeats))
    parts = [guard.paired(replace(sample, label=labels[sample.pair.a])) for sample in samples]
    old = Selection(tuple(pair.b for pair in pairs if pair.b), guard.arm.filters)
    changes = dict.fromkeys(
        change
        for now, then in zip(guard.arm.series, old.series, strict=True)
        for change in describe_changes(ingredients_of(then), ingredients_of(now))
    )
    changed = f"changed since {base}: {listing(changes, 8) or 'nothing that is tracked'}"
    lines = [*notes, f"{changed}; both were fitted on today's data, splits and packages"]
    wording = replace(guard.wording("base"), after_evidence=lines)
    return guard.judged([guard.arm, old], parts, wording)
