"""Ockham's razor: the simplest candidate that the evidence cannot fault."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from pytest_mlexp.analysis.quiet import unobserved
from pytest_mlexp.analysis.variables import is_numeric
from pytest_mlexp.claims.checks import as_margin, require_alpha
from pytest_mlexp.claims.question import Across
from pytest_mlexp.errors import UsageError
from pytest_mlexp.scores.pairing import levels_of, listing, require_selected, varying

if TYPE_CHECKING:
    from pytest_mlexp.results.results import Results


def simplest(
    results: Results,
    along: str | None = None,
    *,
    order: Sequence[Any] | None = None,
    metric: str | None = None,
    margin: float | None = None,
    alpha: float = 0.05,
) -> Any:
    """Return the first level of a factor, or algorithm's name, that is as good as the best.

    `along` is a factor or "algorithm", and may be left out if only one thing varies. `order`
    lists the candidates, simplest first; by default numbers ascend and anything else is taken as
    it was declared. The best has the best mean. Without `margin`, a candidate will do unless the
    best is shown to beat it. With one, it must be shown to be no worse by more than that.
    """
    require_alpha(alpha)
    size = None if margin is None else as_margin(margin)
    name = _along(results, along)
    levels: list[Any] = levels_of(results.series, name)
    if order is None:
        order = sorted(levels) if is_numeric(levels) else levels
    if not len(order):
        raise UsageError(f"`order` is empty. List values of {name}, the simplest first.")
    candidates = {level: results.where(**{name: [level]}) for level in order}
    record = results.metric(metric)
    choose = max if record.greater_is_better else min
    best = choose(candidates.values(), key=lambda candidate: candidate.mean(record.name))
    across: Across = "typical" if results.series[0].design.kind == "table" else "mean"

    def will_do(candidate: Results) -> bool:
        if size is None:
            worse = best.beats(candidate, metric=record.name, alpha=alpha, across=across)
            return worse.status != "holds"
        close = candidate.no_worse_than(best, size, metric=record.name, alpha=alpha, across=across)
        return close.status == "holds"

    with unobserved():
        return next(level for level, one in candidates.items() if one is best or will_do(one))


def _along(results: Results, along: str | None) -> str:
    choices = varying(results.series)
    if along is None and len(choices) == 1:
        along = choices[0]
    if along not in choices:
        raise UsageError(
            f"simplest() chooses along the algorithms or a crossed factor, and was given "
            f"{along!r}. What varies here: {listing(choices) or 'nothing'}."
        )
    assert along is not None
    require_selected(results.series, free=[along])
    return along
