"""What a claim asks: its options, as given and once they are checked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from pytest_mlexp.claims.checks import require_alpha
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import MetricSpec
from pytest_mlexp.scores.reading import describe_metric
from pytest_mlexp.scores.selection import Selection

Across = Literal["typical", "each", "mean"]

WithinDataset = Literal[
    "corrected_t",
    "halves",
    "5x2cv_t",
    "5x2cv_f",
    "bayes_t",
    "t",
    "binomial",
    "mcnemar",
    "bootstrap",
]
AcrossDatasets = Literal["wilcoxon", "sign", "bayes_signed_rank"]
StatisticalTest = WithinDataset | AcrossDatasets

TESTS_WITHIN, TESTS_ACROSS = get_args(WithinDataset), get_args(AcrossDatasets)
ACROSS_IN_WORDS = {
    "typical": "on the typical dataset",
    "each": "on each dataset",
    "mean": "on average",
}


class Options(NamedTuple):
    """A claim's options as they were given."""

    metric: str | None
    alpha: float
    test: StatisticalTest | None
    across: Across | None
    relative: bool = False
    stop_early: bool = True  # False where the claim needs every fold


class Question(NamedTuple):
    """A claim's options, checked and with their defaults filled in."""

    metric: MetricSpec
    alpha: float
    test: StatisticalTest | None
    across: Across
    relative: bool
    stated: tuple[str, ...]  # the options that differ from the claim's defaults, in words
    stop_early: bool = True

    @property
    def direction(self) -> int:
        return 1 if self.metric.greater_is_better else -1

    @property
    def is_bayesian(self) -> bool:
        return self.test in ("bayes_t", "bayes_signed_rank")


def ask(arms: Sequence[Selection], options: Options, default: Across) -> Question:
    """Check a claim's options and fill in their defaults."""
    require_alpha(options.alpha)
    across = _across(options, default)
    stated = {
        ACROSS_IN_WORDS[across]: across != default,
        f"alpha {options.alpha:g}": options.alpha != 0.05,
        f"test {options.test}": options.test is not None,
    }
    return Question(
        metric=describe_metric([one for arm in arms for one in arm.series], options.metric),
        alpha=float(options.alpha),
        test=options.test,
        across=across,
        relative=options.relative,
        stated=tuple(words for words, differs in stated.items() if differs),
        stop_early=options.stop_early,
    )


def _across(options: Options, default: Across) -> Across:
    test, across = options.test, options.across
    if across is not None and across not in get_args(Across):
        raise UsageError(f'across must be "typical", "each" or "mean", not {across!r}.')
    if test is None:
        return across or default
    if test not in (*TESTS_WITHIN, *TESTS_ACROSS):
        raise UsageError(
            f"Unknown test {test!r}. Within a dataset there are {', '.join(TESTS_WITHIN)}; "
            f"across datasets, {', '.join(TESTS_ACROSS)}."
        )
    implied: Across = "typical" if test in TESTS_ACROSS else "each"
    poolable = test in ("corrected_t", "halves", "t", "bootstrap")
    if across not in (None, implied) and not (across == "mean" and poolable):
        raise UsageError(
            f"test={test!r} goes with across={implied!r}, not {across!r}. Leave one of them out."
        )
    return across or implied
