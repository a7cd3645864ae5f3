"""The regression gate: what it is asked, and what it compares today's scores with."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pytest_mlexp.claims.checks import as_margin, check_margin
from pytest_mlexp.claims.context import TestContext
from pytest_mlexp.claims.gate.against_base import against_base
from pytest_mlexp.claims.gate.against_baseline import against_baseline
from pytest_mlexp.claims.gate.guard import Guard
from pytest_mlexp.claims.question import Options, ask
from pytest_mlexp.claims.text.wording import JudgedClaim
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Claim
from pytest_mlexp.scores.pairing import listing
from pytest_mlexp.scores.selection import Selection


def no_regression(
    arm: Selection, margin: Any, strict: bool, options: Options, test: TestContext | None
) -> list[JudgedClaim | Claim]:
    """Return an outcome for each gated metric. A plain Claim is one that was not judged."""
    guards = [
        _guard(arm, size, strict, options._replace(metric=metric))
        for metric, size in _margins(margin, options.metric).items()
    ]
    if test is None:
        raise UsageError("no_regression() keeps its baseline beside a test, so it needs pytest.")
    guards[-1] = guards[-1]._replace(notes=_not_gated(arm, guards))
    if test.gating.base is not None:
        return against_base(guards, test.gating.base, test.node_id)
    return [against_baseline(guard, test.gating, test.node_id) for guard in guards]


def _margins(margin: Any, metric: str | None) -> Mapping[Any, Any]:
    if not isinstance(margin, Mapping):
        return {metric: margin}
    if not margin:
        raise UsageError('margin={} gates nothing. Name a metric, as in {"roc_auc": 0.01}.')
    if metric is not None:
        raise UsageError("This margin names its metrics already. Leave metric= out.")
    return margin


def _guard(arm: Selection, margin: Any, strict: bool, options: Options) -> Guard:
    guard = Guard(arm, ask([arm], options, "each"), as_margin(margin), strict)
    question = guard.question
    if question.across != "each":
        raise UsageError(
            "no_regression() judges each dataset by itself. Leave across and test out."
        )
    check_margin(arm.series[0], question.metric, guard.goal, relative=question.relative)
    return guard


def _not_gated(arm: Selection, guards: list[Guard]) -> tuple[str, ...]:
    asked = arm.series[0].table.metrics.values()
    left = [
        metric.name
        for metric in asked
        if not metric.is_time and not any(metric.is_same(each.question.metric) for each in guards)
    ]
    way = "margin={metric: margin, ...} gates several"
    return (f"not gated by this claim: {listing(left)}; {way}",) if left else ()
