"""Series that are derived from others: training scores, differences and trends."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pytest_mlexp.hashing import digest
from pytest_mlexp.scores.series import ScoreTable, Series, Term, WeightedSum


def scaled(series: Series, weight: float) -> list[Term]:
    """Return the terms of a series that is multiplied by a weight."""
    return [term._replace(weight=term.weight * weight) for term in series.terms]


def by_table(terms: Iterable[Term]) -> dict[ScoreTable, list[Term]]:
    """Group terms by their table, so that each table is asked once and its fits run together."""
    groups = defaultdict(list)
    for term in terms:
        groups[term.series.table].append(term)
    return groups


def combine(label: str, weighted: Iterable[tuple[float, Series]], **experiment: Any) -> Series:
    """Return a weighted sum of paired series, described like the first but for `experiment`."""
    parts = list(weighted)
    first = parts[0][1]
    terms = [term for weight, series in parts if weight for term in scaled(series, weight)]
    return _derive(replace(first, experiment=replace(first.experiment, **experiment)), label, terms)


def on_training_part(series: Series) -> Series:
    """Return the series that holds the training scores of this one."""
    terms = tuple(term._replace(part="train") for term in series.terms)
    if terms == series.terms:
        return series
    return _derive(series, f"{operand(series.label)} (train)", terms)


def operand(label: str) -> str:
    """Bracket a label that is itself a difference."""
    return f"({label})" if " - " in label else label


def reseeded(series: Sequence[Series], seed: int) -> list[Series]:
    """Return the same series under another root seed."""
    moved: dict[Series, Series] = {}
    for table, terms in by_table(term for one in series for term in one.terms).items():
        fitted = list(dict.fromkeys(term.series for term in terms))
        refitter = table.refitter_for("data to fit under another seed")
        moved.update(zip(fitted, refitter.reseeded(fitted, seed), strict=True))
    return [
        _derive(one, one.label, [term._replace(series=moved[term.series]) for term in one.terms])
        if one.derived
        else moved[one]
        for one in series
    ]


def inputs_of(series: Series) -> dict[str, str]:
    """Return digests of the files and variables that its fits read, as far as they are known."""
    fitted = [term.series for term in series.terms]
    return _merge([one.table.refitter.inputs(one) for one in fitted if one.table.refitter])


def _derive(like: Series, label: str, terms: Sequence[Term]) -> Series:
    first = terms[0].series
    experiment = replace(
        like.experiment,
        key=digest([(term.weight, term.series.experiment.key, term.part) for term in terms]),
        dataset_key=first.experiment.dataset_key,
        seed=first.experiment.seed,
        ingredients=_merge([term.series.experiment.ingredients for term in terms]),
    )
    return replace(
        like,
        experiment=experiment,
        design=first.design,
        table=first.table,
        derived=WeightedSum(label, tuple(terms)),
        error=next((term.series.error for term in terms if term.series.error), None),
    )


def _merge(ingredients: Sequence[Mapping[str, str]]) -> dict[str, str]:
    return {
        name: " | ".join(dict.fromkeys(one[name] for one in ingredients if name in one))
        for names in ingredients
        for name in names
    }
