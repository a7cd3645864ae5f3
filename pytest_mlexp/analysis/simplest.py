"""Ockham's razor: the simplest candidate that the evidence cannot fault."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pytest_mlexp.analysis.variables import is_numeric
from pytest_mlexp.claims.checks import as_margin, require_alpha
from pytest_mlexp.claims.comparisons import beats, no_worse_than
from pytest_mlexp.claims.question import Across, Options
from pytest_mlexp.errors import UsageError
from pytest_mlexp.scores.pairing import levels_of, listing, require_selected, varying
from pytest_mlexp.scores.selection import Selection


def simplest(
    results: Selection,
    along: str | None,
    order: Sequence[Any] | None,
    metric: str | None,
    margin: float | None,
    alpha: float,
) -> Any:
    """Return the first candidate that is as good as the best; see `Results.simplest`."""
    require_alpha(alpha)
    size = None if margin is None else as_margin(margin)
    name = _along(results, along)
    levels: list[Any] = levels_of(results.working, name)
    if order is None:
        order = sorted(levels) if is_numeric(levels) else levels
    if not len(order):
        raise UsageError(f"`order` is empty. List values of {name}, the simplest first.")
    candidates = {level: results.where(**{name: [level]}) for level in order}
    record = results.metric(metric)
    choose = max if record.greater_is_better else min
    best = choose(candidates.values(), key=lambda candidate: candidate.mean(record.name))
    across: Across = "typical" if results.working[0].design.kind == "table" else "mean"
    options = Options(record.name, alpha, None, across)

    def will_do(candidate: Selection) -> bool:
        if size is None:
            return beats(best, [candidate], 0, options).finding.status != "holds"
        return no_worse_than(candidate, best, size, options).finding.status == "holds"

    return next(level for level, one in candidates.items() if one is best or will_do(one))


def _along(results: Selection, along: str | None) -> str:
    choices = varying(results.working)
    if along is None and len(choices) == 1:
        along = choices[0]
    if along not in choices:
        raise UsageError(
            f"simplest() chooses along the algorithms or a crossed factor, and was given "
            f"{along!r}. What varies here: {listing(choices) or 'nothing'}."
        )
    assert along is not None
    require_selected(results.working, free=[along])
    return along
