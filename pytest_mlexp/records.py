"""What a run records. These hold builtins only, so that the xdist controller needs no NumPy."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from pytest_mlexp.traits import OWN, Form, Traits, formula_of, traits_of
from pytest_mlexp.words import command_line

Level = bool | int | float | str | None
# The last two are a gate's that compared nothing: it wrote its baseline, or is new since its base.
Status = Literal["holds", "refuted", "inconclusive", "recorded", "skipped"]
Part = Literal["test", "train"]
DesignKind = Literal["kfold", "random", "time", "holdout", "trials", "table"]

WORST_FIRST: tuple[Status, ...] = ("refuted", "inconclusive", "recorded", "skipped", "holds")
FAILING = WORST_FIRST[:2]
POINT = "point"  # the factor that numbers a sweep's points
DEFAULT_DATABASE = ".mlexp/results.db"
CHARACTERISTICS = (
    "n_rows",
    "n_features",
    "n_numeric",
    "n_nominal",
    "n_classes",
    "missing_share",
    "minority_share",
    "class_entropy",
    "mean_correlation",
    "target_correlation",
    "landmark_stump",
    "landmark_1nn",
    "landmark_linear",
)


@dataclass(frozen=True, kw_only=True)
class Run:
    """A run's provenance."""

    key: str
    seed: int
    git_commit: str | None
    git_dirty: bool | None
    python: str
    machine: str
    packages: Mapping[str, str]
    arguments: tuple[str, ...] | None  # what repeats the run from its root; None outside pytest

    @property
    def command(self) -> str | None:
        """The shell command that repeats the run from the project's root, if pytest made it."""
        if self.arguments is None:
            return None
        return command_line(["pytest", "--mlexp", f"--mlexp-seed={self.seed}", *self.arguments])


@dataclass(frozen=True, kw_only=True)
class AlgorithmRecord:
    key: str
    name: str
    estimator: str  # the qualified name of its class or function
    parameters: Mapping[str, Level]  # by scikit-learn's nested names
    ingredients: Mapping[str, str]  # see Fingerprint.ingredients
    description: str = ""  # as a call, with the settings that differ from the defaults


@dataclass(frozen=True, kw_only=True)
class DatasetRecord:
    key: str
    name: str
    task: str
    characteristics: Mapping[str, float | None]


@dataclass(frozen=True, kw_only=True)
class ExperimentRecord:
    """One algorithm on one dataset, at one level of each factor, under one root seed."""

    key: str
    algorithm: str  # a name, as `dataset` is
    algorithm_key: str
    dataset: str
    dataset_key: str | None  # None for trials
    factors: Mapping[str, Level]  # a sweep's point too
    seed: int
    ingredients: Mapping[str, str]  # the algorithm's and the factors', with "data"
    # The factors that only tell it from others, and set nothing: a test's own parameters, for one.
    tags: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "tags", tuple(self.tags))  # JSON makes a list of it

    def tagged(self, tags: Mapping[str, Level]) -> ExperimentRecord:
        """Return it with more columns, under the same key."""
        return replace(self, factors={**self.factors, **tags}, tags=(*self.tags, *tags))

    @property
    def own_factors(self) -> Mapping[str, Level]:
        """The factors that are no tags."""
        if not self.tags:
            return self.factors
        return {name: level for name, level in self.factors.items() if name not in self.tags}

    @property
    def columns(self) -> dict[str, Level]:
        """What identifies it in a frame."""
        return {"algorithm": self.algorithm, "dataset": self.dataset, **self.factors}

    @property
    def label(self) -> str:
        levels = ", ".join(f"{name}={level}" for name, level in self.factors.items())
        on = f" on {self.dataset}" if self.dataset else ""
        return f"{self.algorithm}{on}" + (f" ({levels})" if levels else "")


@dataclass(frozen=True, kw_only=True)
class MetricSpec:
    """A metric: its label, what it computes, and which direction is better.

    Attributes
    ----------
    key : str
        The key of its stored scores, from the scorer's fingerprint and the part but not the name.
    name : str
        The user's label. It is for show: no logic may read it.
    identity : str
        What it computes, such as "neg_log_loss". By default the key, which equals no other.
    greater_is_better : bool
        False for a loss.
    part : {"test", "train"}
        Which rows of each split it scores.
    """

    key: str
    name: str
    identity: str = ""
    greater_is_better: bool = True
    part: Part = "test"

    def __post_init__(self) -> None:
        object.__setattr__(self, "identity", self.identity or self.key)

    def is_same(self, other: MetricSpec) -> bool:
        """Say whether the scores of the two may be compared."""
        return (self.identity, self.greater_is_better) == (other.identity, other.greater_is_better)

    @property
    def formula(self) -> str:
        return formula_of(self.identity)

    @property
    def traits(self) -> Traits:
        return traits_of(self.identity)

    @property
    def is_negated(self) -> bool:
        return self.identity.startswith("neg_")

    @property
    def is_time(self) -> bool:
        return self.traits.form is Form.TIME

    @property
    def is_own(self) -> bool:
        return self.formula.startswith(OWN)


class Basis(NamedTuple):
    """What a series' scores of one metric rest on."""

    # Whether each repeat's predictions were scored as one. Its folds then all carry that score.
    pooled: bool = False
    # The share of the rows that count as evidence: for recall, the positive ones.
    support: float = 1.0


class Split(NamedTuple):
    key: str  # of the repeat, the fold and the indices
    indices: str  # a key of the indices alone, equal for copies of a split
    repeat: int
    fold: int
    n_train: int
    n_test: int


@dataclass(frozen=True, kw_only=True)
class Design:
    """How a dataset was split. Two series are paired if their designs have one key."""

    key: str
    kind: DesignKind
    splits: tuple[Split, ...]  # in the splitter's order, so by repeat
    rows: int
    grouped: bool = False
    groups: int = 0  # how many the splits keep whole, where that is known
    seeds: int = 1  # the splits recur this often, as further repeats, for models under other seeds

    def cut(self, size: int) -> Design:
        """Return the design of its first splits, where fitting stopped early."""
        return replace(self, key=f"{self.whole_key}:{size}", splits=self.splits[:size])

    @property
    def is_cut(self) -> bool:
        return self.key != self.whole_key

    @property
    def whole_key(self) -> str:
        """Its key before any cut."""
        return self.key.partition(":")[0]

    def first(self, repeats: float | None) -> tuple[Split, ...]:
        """Return the splits of the first repeats, or of all.

        0.5 gives half of the first repeat, if it has ten folds or more and other repeats follow.
        """
        if repeats is None:
            return self.splits
        whole = tuple(split for split in self.splits if split.repeat < repeats)
        is_halved = repeats < 1 and 10 <= len(whole) < len(self.splits)
        return whole[: len(whole) // 2] if is_halved else whole


class Targets(NamedTuple):
    """What predictions are scored against: a dataset's targets, and the rows of each test part."""

    key: str
    content: bytes


class Fold(NamedTuple):
    """A fitted fold, identified by its experiment, split and inputs."""

    experiment: str
    split: Split
    inputs: str  # JSON: digests of the files and variables that the fit read, or ""
    run: str  # the key of the run that fitted it last
    fit_time: float | None  # None if it was read from a larger ensemble
    predict_time: float | None
    counts: tuple[int, int, int, int] | None  # true/false positives, true/false negatives
    warnings: str  # JSON, or ""
    kinds: str  # the kinds of prediction kept, joined by commas
    predictions: bytes | None  # None where they were not asked for
    # By metric key: a float, or NaN if it is undefined. For a function of `keep`, its JSON text.
    scores: dict[str, Any]
    fit_cpu_time: float | None = None
    last_step_time: float | None = None  # the part of `fit_time` after a pipeline's leading steps

    @property
    def kept(self) -> list[str]:
        return self.kinds.split(",")


class Rescore(NamedTuple):
    """More scores for a fold that is already recorded."""

    experiment: str
    split: str
    inputs: str
    scores: dict[str, float]


class Retirement(NamedTuple):
    """The experiment's folds from other runs did not reproduce: never reuse them."""

    experiment: str


class Failure(NamedTuple):
    """A fold that gave no result. It is history only: the next run tries again."""

    experiment: str
    split: Split
    cause: Literal["error", "crash", "timeout"]
    message: str


@dataclass(frozen=True, kw_only=True)
class Use:
    """The scores that a run used, under the names that it used. Later runs never change them."""

    test: str | None
    evaluation: str  # shared by all that came from one call of evaluate, sweep or trials
    call: Literal["evaluate", "score", "sweep", "trials"]
    experiment: ExperimentRecord
    origin: str  # see Series.origin
    design: Design
    metric: MetricSpec
    position: int  # among the metrics of its evaluation; 0 is the default for claims
    values: tuple[float, ...]  # for the design's first len(values) splits; none if it failed
    error: str | None = None  # why a sweep's point failed
    basis: Basis = field(default_factory=Basis)
    targets: str | None = None  # the key of its `Targets`, if they were stored
    kept: Mapping[str, str] = field(default_factory=dict)  # the keys of `keep`'s functions, by name


@dataclass(frozen=True, kw_only=True)
class ClaimRow:
    """One line of a verdict's table. `difference` is a - b in the metric's own units."""

    label: str  # the dataset, with the algorithm or factor levels where they vary
    a: float
    b: float | None
    difference: float | None
    low: float | None
    high: float | None
    status: Status | None


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A verdict as plain data. The summary, the database and every report show this.

    Attributes
    ----------
    test : str or None
        The pytest node id of the test that made the claim.
    claim : str
        Such as "boosted beats tree (accuracy)". It is free of results, so stable between runs.
    status, estimate, p_value
        As on `Verdict`.
    low, high : float or None
        The estimate's interval. An unknown end is None.
    method : str
        The statistical test.
    metric : str
        The metric's label.
    greater_is_better : bool
        The metric's direction.
    arms : tuple of str
        The headings of `a` and `b` in `rows`.
    rows : tuple of ClaimRow
        The verdict's table.
    headline, notes, text
        `text` is the whole verdict, `headline` its first line, and `notes` the lines below its
        table.
    marks : tuple of str
        Any of "fragile", "weak", "identical", "heuristic" and "pooled".
    details : mapping
        Extras that are safe for JSON, such as `alpha`.
    """

    test: str | None
    claim: str
    status: Status
    estimate: float | None
    low: float | None
    high: float | None
    p_value: float | None
    method: str
    metric: str
    greater_is_better: bool
    arms: tuple[str, ...]
    rows: tuple[ClaimRow, ...]
    headline: str
    notes: tuple[str, ...]
    text: str
    marks: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)


Record = (
    AlgorithmRecord
    | DatasetRecord
    | ExperimentRecord
    | MetricSpec
    | Targets
    | Fold
    | Rescore
    | Retirement
    | Failure
    | Use
    | Claim
)
