"""A series of fold scores, the table that holds them, and the way to get more."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import (
    POINT,
    Basis,
    Claim,
    Design,
    ExperimentRecord,
    Level,
    MetricSpec,
    Part,
)
from pytest_mlexp.scores.rows import FoldPredictions
from pytest_mlexp.spec.experiments import Experiment
from pytest_mlexp.spec.metrics import Scorer
from pytest_mlexp.stats.rounding import Floats

OLD_TIMES = "A claim about {} needs times measured now; make it in a test."

Characteristics = Mapping[str, float | None]


class Unit(NamedTuple):
    """What a claim counts as a dataset: a whole one, or a sweep's point."""

    dataset: str
    point: Level = None

    def __str__(self) -> str:
        name = self.dataset if self.point is None else f"{self.dataset} point {self.point}".strip()
        return name or "trials"


class Term(NamedTuple):
    """One fitted series in a weighted sum."""

    weight: float
    series: Series
    part: Part


class WeightedSum(NamedTuple):
    """How a series is derived from fitted ones, split by split. A difference has two terms."""

    label: str
    terms: tuple[Term, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Series:
    """One experiment over the splits of one design. Its table holds the scores."""

    experiment: ExperimentRecord
    design: Design
    origin: str  # equal for datasets that are copies or variants of one another
    parameters: Mapping[str, Level]  # the algorithm's
    table: ScoreTable  # for a derived series, that of its first term
    error: str | None = None  # why a sweep's point failed; it then has no scores
    derived: WeightedSum | None = None
    runs: frozenset[int] = frozenset()  # those that used it, if it was read from the database

    @property
    def label(self) -> str:
        """The algorithm's name, or the expression that a derived series stands for."""
        return self.derived.label if self.derived else self.experiment.algorithm

    @property
    def terms(self) -> tuple[Term, ...]:
        """The fitted series behind this one, with their weights."""
        return self.derived.terms if self.derived else (Term(1.0, self, "test"),)

    @property
    def unit(self) -> Unit:
        """What it was scored on."""
        return Unit(self.experiment.dataset, self.experiment.factors.get(POINT))

    @property
    def in_sweep(self) -> bool:
        """Whether it is a random point of a sweep."""
        return POINT in self.experiment.factors

    @property
    def crossed_factors(self) -> Mapping[str, Level]:
        """Its level of each factor. Tags and a sweep's dimensions only describe it, so are none."""
        return {} if self.in_sweep else self.experiment.own_factors

    def characteristics(self) -> Characteristics:
        """Describe its dataset."""
        return self.table.characteristics(self.terms[0].series)

    def predictions(self, kinds: Sequence[str] | None = None) -> Iterator[FoldPredictions]:
        """Yield each split's predictions. See `Refitter.predictions` for the kinds."""
        (_, fitted, part), *others = self.terms
        if others:
            raise UsageError(f"{self.label} is a difference: only its arms have predictions.")
        return self.table.refitter_for("predictions").predictions(fitted, kinds, part)


class ScoreColumn(NamedTuple):
    """A series' scores of one metric, for its first splits or for all. An undefined one is NaN."""

    values: Floats
    basis: Basis


@dataclass(kw_only=True, eq=False)
class ScoreTable:
    """The scores of some fitted series, with a column for each series, metric and part.

    Results that a Lab has just made have a `refitter`, which adds columns and lengthens them on
    demand. Stored and imported results have none, and know their scores alone. Series from
    different tables can stand side by side in one Results.
    """

    # The metrics that were asked for, by label. The first is the default for claims.
    metrics: dict[str, MetricSpec] = field(default_factory=dict)
    columns: dict[tuple[Series, str, Part], ScoreColumn] = field(default_factory=dict, repr=False)
    # By dataset key.
    described: dict[str | None, Characteristics] = field(default_factory=dict, repr=False)
    refitter: Refitter | None = None
    stop_early: bool = False  # whether later repeats are fitted only when they are read
    refusal: str = "Results that were read from a table have no {}."  # for what it cannot give

    def refitter_for(self, what: str) -> Refitter:
        """Return the refitter, or raise a UsageError that says what is lacking."""
        if self.refitter is None:
            raise UsageError(self.refusal.format(what))
        return self.refitter

    def metric(self, name: str) -> MetricSpec:
        """Describe a metric, or raise UsageError if the table cannot give it."""
        if name in self.metrics:
            return self.metrics[name]
        if self.refitter is None:
            raise UsageError(f"The table holds {', '.join(map(repr, self.metrics))}, not {name!r}.")
        return self.refitter.scorer(name).record

    def column(self, series: Series, metric: str, part: Part) -> ScoreColumn:
        """Return the scores that are at hand, without fitting anything."""
        if (series, metric, part) not in self.columns:
            raise UsageError(self.refusal.format("training scores" if part == "train" else metric))
        return self.columns[series, metric, part]

    def scores(
        self,
        series: Sequence[Series],
        metric: str,
        part: Part,
        repeats: float | None = None,
        *,
        for_claim: bool = False,
    ) -> list[Floats]:
        """Return a score a split for each series, for all repeats or the first `repeats`.

        Ask for many series in one call: their folds are then fitted in parallel. With
        `for_claim`, times must be those of this run.
        """
        if self.refitter:
            self.refitter.fill(series, metric, part, repeats, for_claim=for_claim)
        elif for_claim and self.metric(metric).is_time:
            raise UsageError(OLD_TIMES.format(metric))
        scores = []
        for one in series:
            values, wanted = self.column(one, metric, part).values, len(one.design.first(repeats))
            if len(values) < wanted:
                raise UsageError(
                    f"{one.experiment.label} has {metric} for {len(values)} of {wanted} folds. "
                    "Run the test again to complete them."
                )
            scores.append(values[:wanted])
        return scores

    def pooled_scores(
        self, series: Series, metric: str, part: Part, repeats: float | None
    ) -> Floats:
        """Return each repeat's pooled score, once for each of its splits, needed or not."""
        if self.column(series, metric, part).basis.pooled:
            return self.scores([series], metric, part, repeats)[0]
        return self.refitter_for("predictions to pool").pool(series, metric, part, repeats)

    def kept(self, series: Series) -> list[Mapping[str, str]]:
        """Return, for each split, the JSON that each function of `keep` gave."""
        return self.refitter_for("kept values").kept(series)

    def shortened(self, series: Series, size: int) -> Series:
        """Return the series on its first splits, if stored runs may have stopped early."""
        return series

    def characteristics(self, series: Series) -> Characteristics:
        """Describe a series' dataset. They are computed when first asked for."""
        key = series.experiment.dataset_key
        if self.refitter and key not in self.described:
            self.described[key] = self.refitter.characteristics(series)
        return self.described.get(key, {})


class Refitter(Protocol):
    """All that needs the estimators or the data, and so cannot be done with scores alone."""

    def fill(
        self,
        series: Sequence[Series],
        metric: str,
        part: Part,
        repeats: float | None,
        *,
        for_claim: bool,
    ) -> None:
        """Fit or score whatever the table lacks for this call of `ScoreTable.scores`."""

    def experiment(self, series: Series) -> Experiment:
        """Return all that is needed to fit a series' folds."""

    def scorer(self, metric: str) -> Scorer:
        """Return the scorer of a label or a built-in metric, or raise UsageError."""

    def predictions(
        self, series: Series, kinds: Sequence[str] | None, part: Part
    ) -> Iterator[FoldPredictions]:
        """Yield each split's predictions, and fit the folds that did not keep them.

        The kinds are "predict", "predict_proba", "decision_function" and "votes" (each class's
        share of an ensemble's vote). None asks for those that were kept.
        """

    def by_repeat(
        self, series: Series, kind: str, part: Part, repeats: float | None
    ) -> list[FoldPredictions]:
        """Return the predictions behind the scores that have been read, joined for each repeat.

        They are in the order of the rows. Nothing is fitted for them.
        """

    def pool(self, series: Series, metric: str, part: Part, repeats: float | None) -> Floats:
        """Score each repeat's predictions as one, and give that score to each of its splits."""

    def kept(self, series: Series) -> list[Mapping[str, str]]:
        """See `ScoreTable.kept`."""

    def halves(self, series: Sequence[Series], metric: str, *, pooled: bool) -> Floats:
        """Cross-validate on random halves of the rows. Return the means: series x draws x 2."""

    def characteristics(self, series: Series) -> Characteristics:
        """Compute the characteristics of the series' dataset."""

    def inputs(self, series: Series) -> Mapping[str, str]:
        """Return digests of the files and variables that its fits read, named as ingredients."""

    def reseeded(self, series: Sequence[Series], seed: int) -> list[Series]:
        """Return the same series under another root seed."""

    def record(self, claim: Claim) -> None:
        """Save a claim that was made outside any test in the Lab's database."""
