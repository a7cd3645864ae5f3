"""Where no test can be trusted: what the verdict then says, and the sounder claim that it names."""

from __future__ import annotations

import math
from collections.abc import Iterator

from pytest_mlexp.claims.evidence.rows import depends_on_neighbours, has_heavy_tails, lacks_rows
from pytest_mlexp.claims.evidence.sample import Sample
from pytest_mlexp.claims.finding import DatasetFinding, Finding
from pytest_mlexp.claims.question import Question
from pytest_mlexp.scores.pairing import listing
from pytest_mlexp.scores.series import Series
from pytest_mlexp.spec.estimators.seeds import SEED_NAMES

HEURISTIC = "heuristic"


def limits(finding: Finding, question: Question) -> Iterator[tuple[str | None, str]]:
    """Yield each limit of the evidence, with its mark if the test's error rate does not hold."""
    rows = finding.rows
    if any(row.sample.design.kind == "time" for row in rows):
        yield HEURISTIC, "time-ordered splits: the test is a heuristic, too lax under drift"
    # A rank test counts datasets, whatever the rows of each are like.
    if finding.pooled == 1 or question.across != "typical":
        if dependent := [row.label for row in rows if depends_on_neighbours(row.sample)]:
            text = (
                f"heuristic: neighbouring rows of {listing(dependent)} have similar errors, so "
                "shuffled folds flatter the scores; give the Dataset groups=, or use "
                "cv=TimeSeriesSplit()"
            )
            yield HEURISTIC, text
        if heavy := [row.label for row in rows if has_heavy_tails(row.sample)]:
            text = (
                f"heuristic: a few large errors on {listing(heavy)} rule {question.metric.name}, "
                "and other rows would have others; a comparison of mean_absolute_error is sounder"
            )
            yield HEURISTIC, text
        elif any(map(_caps_a_loss, rows)):
            text = (
                "heuristic: rare large errors that these rows lack could make "
                f"{question.metric.name} worse than any test can see; a comparison with another "
                "algorithm is sounder"
            )
            yield HEURISTIC, text
        if any(row.sample.design.kind != "trials" and lacks_rows(row.sample) for row in rows):
            text = (
                "plainer test: these stored results have no rows, to widen the interval by or to "
                "check for dependence; mlexp_store_targets keeps them"
            )
            yield None, text
    if stopped := [row.label for row in rows if row.sample.design.is_cut]:
        text = (
            f"heuristic: fitting on {listing(stopped)} stopped when a claim was settled, and this "
            "test does not allow for that; --mlexp-all-folds completes the folds"
        )
        yield HEURISTIC, text
    if question.metric.is_time and any(len(row.sample.a) == 1 for row in rows):
        yield HEURISTIC, "heuristic: the time was measured once, so leave room for a busy machine"
    yield from _fixed_seeds([row.sample for row in rows])


def _caps_a_loss(row: DatasetFinding) -> bool:
    """Whether the claim bounds one arm on the side where its metric has no end."""
    sample, goal, traits = row.sample, row.goal, row.sample.metric.traits
    if sample.is_difference or traits.is_cost or traits.is_rate:
        return False
    return math.isfinite(goal.high - traits.low) or math.isfinite(traits.high - goal.low)


def _seeds(series: Series) -> set[str]:
    return {
        name
        for name, value in series.parameters.items()
        if name.rpartition("__")[2] in SEED_NAMES and value is not None
    }


def _draws_once(series: Series) -> bool:
    has_seed = any(name.rpartition("__")[2] in SEED_NAMES for name in series.parameters)
    return has_seed and series.design.kind == "holdout"


def _differ_in_seeds_alone(a: Series, b: Series) -> bool:
    differing = {name for name, _ in a.parameters.items() ^ b.parameters.items()}
    same_data = a.experiment.dataset_key == b.experiment.dataset_key
    return same_data and bool(differing) and differing <= _seeds(a) | _seeds(b)


def _fixed_seeds(samples: list[Sample]) -> Iterator[tuple[str | None, str]]:
    compared = [
        [term.series for term in sample.terms]
        for sample in samples
        if sample.design.kind != "trials"
        and sample.design.seeds == 1
        and len({term.series for term in sample.terms}) > 1
    ]
    way_out = "give evaluate seeds=5, which replaces fixed seeds"
    if any(len(arms) == 2 and _differ_in_seeds_alone(*arms) for arms in compared):
        text = "heuristic: the arms differ in a fixed seed alone, so this is true of those seeds"
        yield HEURISTIC, f"{text} and not of the algorithm; {way_out}"
    elif fixed := dict.fromkeys(one.label for arms in compared for one in arms if _seeds(one)):
        yield None, f"fixed seed in {listing(fixed)}: for a claim about any seed, {way_out}"
    elif once := dict.fromkeys(one.label for arms in compared for one in arms if _draws_once(one)):
        yield None, f"one split shows one seed of {listing(once)}: if seeds matter, give seeds=5"
