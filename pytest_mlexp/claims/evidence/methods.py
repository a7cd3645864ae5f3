"""Which statistical test speaks for one dataset: the design picks it, unless the user does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pytest_mlexp.claims.evidence import rows, seeds
from pytest_mlexp.claims.evidence.resampling import POOLED_INFLATION
from pytest_mlexp.claims.evidence.sample import Sample
from pytest_mlexp.errors import UsageError
from pytest_mlexp.scores.combination import by_table
from pytest_mlexp.scores.reading import label_in
from pytest_mlexp.stats.bounds import Loss, Share, one_arm
from pytest_mlexp.stats.counts import PairedRates, Rate
from pytest_mlexp.stats.decision import Evidence
from pytest_mlexp.stats.rounding import Floats, without_dust
from pytest_mlexp.stats.student import (
    Student,
    five_by_two_f,
    five_by_two_t,
    half_sampled,
    resampled_t,
)
from pytest_mlexp.traits import Form


class Method(NamedTuple):
    name: str
    evidence: Evidence


def method_for(sample: Sample, test: str | None) -> Method:
    """Apply the named test, or the design's own, to one dataset."""
    method = _plain_method(sample, test)
    evidence, metric = method.evidence, sample.metric
    by_default = test in (None, "halves", "bootstrap") and not sample.is_difference
    if by_default and isinstance(evidence, Student) and sample.design.kind != "trials":
        return _in_range(method.name, evidence, sample) if not metric.traits.is_cost else method
    return method


def _in_range(name: str, t: Student, sample: Sample) -> Method:
    traits = sample.metric.traits
    evidence = one_arm(t, traits.low, traits.high, sample.support, sample.design.groups)
    if isinstance(evidence, Share):
        return Method(f"exact binomial on the effective rows, by {name}", evidence)
    return Method(f"{name}, widened for skew" if isinstance(evidence, Loss) else name, evidence)


def _plain_method(sample: Sample, test: str | None) -> Method:
    kind = sample.design.kind
    if kind == "table":
        raise UsageError(
            f"One score for {sample.label} says nothing of how much it varies. Claim something "
            'of five or more datasets with across="typical", or give the table its fold scores.'
        )
    if kind == "trials":
        _require_offered(test, ("t", "binomial", "mcnemar"), "independent trials")
        return _independent(sample.values, sample, test, "t")
    if test == "halves":
        return _halves(sample)
    if sample.is_against_baseline and (kind == "holdout" or sample.pooled):
        # A baseline keeps no predictions, so such a score can only be equal to it or not.
        return Method("the mean alone", Student(sample.mean, math.inf if sample.mean else 0, 1))
    if kind == "holdout" and sample.metric.traits.is_cost and (measured := _measured(sample, test)):
        return measured
    if kind == "holdout" and sample.design.seeds > 1:
        _require_offered(test, ("bootstrap",), "a single split under several seeds")
        t = seeds.from_bootstrap(rows.bootstrap(sample), sample.values)
        return Method("bootstrap over the test part, and t over the seeds", t)
    if kind == "holdout":
        _require_offered(test, ("t", "binomial", "mcnemar", "bootstrap"), "a single split")
        return _holdout(sample, test)
    if sample.pooled:
        _require_offered(test, ("bootstrap", "halves"), f"{sample.metric.name}, which is pooled")
        return _pooled(sample)
    offered = ("corrected_t", "halves", "bayes_t", "5x2cv_t", "5x2cv_f")
    _require_offered(test, offered, "splits whose training parts overlap")
    if test in ("5x2cv_t", "5x2cv_f"):
        return _five_by_two(sample, test)
    name = "Bayesian correlated t" if test == "bayes_t" else "corrected resampled t"
    t = _resampled(sample)
    widen = rows.widened if sample.coverage == 1 else rows.floored
    if test is None and (by_rows := widen(t, sample)) != t:
        name, t = f"{name}, widened by the rows' scores", by_rows
    if test is None and t.se < (least := _one_row(sample) / t.critical(0.05)):
        name, t = f"{name}, widened to one row's worth", t._replace(se=least)
    # However often they are dealt into folds, a few groups show their spread only so well.
    return Method(name, t._replace(df=min(t.df, (sample.design.groups or math.inf) - 1)))


def student_for(sample: Sample, test: str | None) -> Student:
    """Return an estimate with a standard error, which can be averaged with other datasets'."""
    evidence = method_for(sample, test).evidence
    if isinstance(evidence, Rate) and sample.design.kind == "holdout":
        evidence = Share(Student(evidence.estimate, 0, evidence.trials), 0, 1, evidence.trials)
    if isinstance(evidence, Share):
        return evidence.as_student()
    if isinstance(evidence, Loss):
        return evidence.t
    return evidence if isinstance(evidence, Student) else student_for(sample, "t")


def _measured(sample: Sample, test: str | None) -> Method | None:
    """Judge a size or a time on one split, where no row has a score of its own."""
    if sample.design.seeds > 1:
        _require_offered(test, ("t",), "a size or a time under several seeds")
        return Method("t over the seeds", resampled_t(sample.values, 0, scale=sample.scale))
    if sample.design.splits[0].n_train:
        return None  # other training rows would give another model
    _require_offered(test, (), "a fitted model's size or time")
    return Method("the measured value", Student(sample.mean, 0, 1))


def _pooled(sample: Sample) -> Method:
    t = rows.bootstrap(sample)
    # Two arms that differ on every one of a few positive rows do so in every resample too.
    se = max(POOLED_INFLATION * t.se, _one_row(sample))
    return Method("bootstrap over the rows", t._replace(se=se))


def _one_row(sample: Sample) -> float:
    """Return how far one more row of a rare class could move a difference of rates, or else 0.

    Arms that agree on nearly all such rows show no spread, though they would on other rows.
    """
    traits = sample.metric.traits
    differ = sample.is_difference and not sample.is_against_baseline and sample.values.any()
    # Accuracy has an exact test on the rows that differ.
    by_class = traits.is_rate and (sample.pooled or traits.form is not Form.MEAN)
    return 1 / sample.support if differ and by_class and sample.support else 0.0


def _halves(sample: Sample) -> Method:
    on_test_rows = all(term.part == "test" for term in sample.terms)
    if sample.is_against_baseline or sample.metric.is_time or not on_test_rows:
        raise UsageError(
            'test="halves" fits on halves of the data, so it cannot judge a baseline, a time or '
            "a training score. Leave it out."
        )
    if sample.design.kind != "kfold":
        raise UsageError(
            'test="halves" needs k-fold cross-validation. Leave cv out, or give cv=10.'
        )
    halves = np.zeros(())
    for table, terms in by_table(sample.terms).items():
        means = table.refitter_for("data to fit on").halves(
            [term.series for term in terms], label_in(table, sample.metric), pooled=sample.pooled
        )
        halves = halves + np.tensordot([term.weight for term in terms], means, 1)
    if not np.isfinite(halves).all():
        raise UsageError(
            f"{sample.metric.name} is undefined on half of {sample.label}, which has too few rows "
            'of a class. Leave test="halves" out.'
        )
    t = half_sampled(sample.mean, without_dust(halves, sample.scale))
    usual = _plain_method(sample, None).evidence
    assert isinstance(usual, Student)
    # Ten draws can agree by luck, and the most cautious test must not be the laxer one.
    return Method(
        "half-sampling", Student(usual.estimate, max(t.se, usual.se), min(t.df, usual.df))
    )


def _require_offered(test: str | None, offered: Sequence[str], design: str) -> None:
    if test is not None and test not in offered:
        raise UsageError(
            f"test={test!r} is not valid for {design}. Leave it out, or choose from "
            f"{', '.join(offered)}."
        )


def _resampled(sample: Sample) -> Student:
    design, values, ratio = sample.design, sample.over_seeds, sample.layout.ratio
    splits = design.splits[: len(design.splits) // design.seeds]
    if sample.repeats in (0.5, 1) and not sample.is_against_baseline:
        # So few folds cannot stand for the whole design, so the interval is their own.
        return resampled_t(values, ratio, scale=sample.scale)
    if not sample.layout.copies:
        return resampled_t(values, ratio, scale=sample.scale, planned=len(splits))
    drawn = [split.indices for split in splits[: len(values)]]
    _, originals = np.unique(drawn, return_inverse=True)
    if not originals.any():
        raise UsageError(
            f"All {len(splits)} splits of {sample.label} are copies of one. Give that split once, "
            "or shuffle between repeats."
        )
    distinct = np.bincount(originals, values) / np.bincount(originals)
    return resampled_t(
        distinct, ratio, scale=sample.scale, planned=len(splits) - sample.layout.copies
    )


def _five_by_two(sample: Sample, test: str) -> Method:
    if sample.layout.shape != (5, 2) or sample.layout.copies:
        raise UsageError(
            f"test={test!r} needs five different repeats of two folds. Evaluate with "
            "cv=RepeatedStratifiedKFold(n_splits=2, n_repeats=5)."
        )
    if test == "5x2cv_f":
        return Method("5x2cv F", five_by_two_f(sample.over_seeds, scale=sample.scale))
    return Method("5x2cv t", five_by_two_t(sample.over_seeds, scale=sample.scale))


def _holdout(sample: Sample, test: str | None) -> Method:
    values = None if test == "bootstrap" else rows.row_values(sample)
    if values is not None:
        return _independent(values, sample, test, "t on per-row scores")
    if test in ("mcnemar", "binomial"):
        raise UsageError(
            f"test={test!r} needs accuracy or error_rate on unweighted, ungrouped rows. "
            "Leave it out."
        )
    return Method("bootstrap over the test part", rows.bootstrap(sample))


def _independent(values: Floats, sample: Sample, test: str | None, t_name: str) -> Method:
    """Test trials or rows, exactly where they are wins and losses."""
    n, wins, losses = len(values), int((values == 1).sum()), int((values == -1).sum())
    counted = wins + losses == np.count_nonzero(values)
    exact = "mcnemar" if sample.is_difference else "binomial"
    if test != "t" and counted and (sample.is_difference or not losses) and test in (None, exact):
        if not sample.is_difference:
            return Method("exact binomial", Rate(wins, n))
        identical = Student(0.0, 0.0, n)
        return Method("exact McNemar", PairedRates(wins, losses, n) if values.any() else identical)
    if test in ("mcnemar", "binomial"):
        raise UsageError(
            f"test={test!r} does not fit: mcnemar compares the yes-or-no outcomes of two arms, "
            "and binomial bounds the rate of one. Leave it out."
        )
    if n < 2:
        raise UsageError(f"A claim on {sample.label} needs at least two trials or test rows.")
    name = f"paired {t_name}" if sample.is_difference else t_name
    return Method(name, resampled_t(values, 0, scale=sample.scale))
