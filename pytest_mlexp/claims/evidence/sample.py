"""The scores that a claim has drawn on one dataset."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Design, MetricSpec
from pytest_mlexp.scores.combination import scaled
from pytest_mlexp.scores.reading import basis_of, read_defined, read_pooled
from pytest_mlexp.scores.series import Series, Term
from pytest_mlexp.stats.rounding import Floats, without_dust


class SeriesPair(NamedTuple):
    a: Series
    b: Series | None  # None where the claim is about a alone


class Layout(NamedTuple):
    """What the statistics need to know of a design. Splits under further seeds do not count."""

    shape: tuple[int, int] | None  # repeats and folds, for a cross-validation with equal repeats
    copies: int  # how many splits repeat an earlier one
    tested: int  # test rows, summed over the splits
    ratio: float  # of test rows to training rows


def layout_of(design: Design) -> Layout:
    once = design.splits[: len(design.splits) // design.seeds]
    _, indices, repeats, _, n_train, n_test = zip(*once, strict=True)
    folds = Counter(repeats)
    regular = design.kind == "kfold" and len(set(folds.values())) == 1
    return Layout(
        shape=(len(folds), len(repeats) // len(folds)) if regular else None,
        copies=0 if design.kind == "trials" else len(indices) - len(set(indices)),
        tested=sum(n_test),
        ratio=sum(n_test) / max(sum(n_train), 1),
    )


@dataclass(frozen=True, eq=False)
class Sample:
    """The scores of one or two arms on one dataset, split by split, as far as they were read."""

    label: str
    pair: SeriesPair
    a: Floats
    b: Floats | None  # the other series' scores, or a baseline's
    metric: MetricSpec
    pooled: bool = False

    @property
    def design(self) -> Design:
        return self.pair.a.design

    @cached_property
    def terms(self) -> list[Term]:
        """The fitted series behind `values`."""
        a, b = self.pair
        return [*a.terms, *([] if b is None else scaled(b, -1))]

    @cached_property
    def scale(self) -> float:
        return max(float(np.abs(side).max()) for side in (self.a, self.b) if side is not None)

    @cached_property
    def values(self) -> Floats:
        """The quantity that is tested, split by split."""
        return self.a if self.b is None else without_dust(self.a - self.b, self.scale)

    @property
    def over_seeds(self) -> Floats:
        """The values, with those of a split under several seeds averaged."""
        seeds = self.design.seeds
        return self.values if seeds == 1 else self.values.reshape(seeds, -1).mean(axis=0)

    @cached_property
    def mean(self) -> float:
        return float(self.values.sum()) / len(self.values)

    @property
    def is_difference(self) -> bool:
        return self.b is not None or len(self.terms) > 1

    @property
    def is_against_baseline(self) -> bool:
        return self.b is not None and self.pair.b is None

    @property
    def is_complete(self) -> bool:
        return len(self.a) == len(self.design.splits)

    @cached_property
    def layout(self) -> Layout:
        return layout_of(self.design)

    @property
    def repeats(self) -> float | None:
        """How many repeats have been drawn, or None if all have. Half of the first is 0.5."""
        if self.is_complete:
            return None
        following = self.design.splits[len(self.a)]
        return following.repeat or 0.5

    @property
    def coverage(self) -> float:
        """The share of the first repeat that has been drawn: 0.5 or 1."""
        return min(self.repeats or 1, 1)

    @property
    def support(self) -> float:
        """How many test rows count as evidence. It is 0 where their number is unknown."""
        share = min(basis_of(one, self.metric).support for one in self.pair if one is not None)
        return share * min(self.design.rows, self.layout.tested) * self.coverage

    def margin_scale(self, relative: bool) -> float:
        """Return what a margin of 1 amounts to on this dataset."""
        if not relative or self.b is None:
            return 1.0
        if size := abs(float(self.b.mean())):
            return size
        raise UsageError(
            f"A relative margin means nothing on {self.label}, where the score to compare with "
            "is 0. Give an absolute margin."
        )


def read_samples(
    pairs: Sequence[SeriesPair], metric: MetricSpec, repeats: float | None = None
) -> dict[SeriesPair, Sample]:
    """Read the pairs' scores, for all repeats or the first few."""
    series = list(dict.fromkeys(one for pair in pairs for one in pair if one is not None))
    scores = read_defined(series, metric, repeats=repeats, for_claim=True)
    samples = {}
    for pair in pairs:
        arms = [one for one in pair if one is not None]
        pooled = any(basis_of(one, metric).pooled for one in arms)
        a, *b = (read_pooled(one, metric, repeats) if pooled else scores[one] for one in arms)
        samples[pair] = Sample(str(pair.a.unit), pair, a, b[0] if b else None, metric, pooled)
    return samples
