"""The claims that compare results with other results, or with a number."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pytest_mlexp.claims.checks import as_margin, as_number, check_bound, check_margin
from pytest_mlexp.claims.drawing import settle
from pytest_mlexp.claims.evidence.sample import SeriesPair
from pytest_mlexp.claims.judging import Comparison
from pytest_mlexp.claims.question import Options, Question, ask
from pytest_mlexp.claims.text.wording import JudgedClaim, Wording, margin_text
from pytest_mlexp.errors import UsageError
from pytest_mlexp.scores.pairing import level_of, levels_of, pair, require_selected
from pytest_mlexp.scores.selection import Selection, shared_filters
from pytest_mlexp.stats.decision import Goal


def beats(a: Selection, others: Sequence[Any], by: Any, options: Options) -> JudgedClaim:
    margin = as_margin(by, "by")
    rivals = [rival for other in others for rival in _by_algorithm(as_rival(other))]
    if not rivals:
        raise UsageError("beats() was given an empty list of results.")
    if len(a.series[0].terms) == 1 and not all(isinstance(one, Selection) for one in rivals):
        raise UsageError(
            "beats() compares results with results. To compare them with a number, use "
            "at_least() or at_most()."
        )
    question = ask([a, *_arms(rivals)], options, "typical")
    stated = [f"by more than {margin_text(margin, question)}"] if margin else []
    goal = better_by(margin, question, strict=True)
    return _compare(a, rivals, goal, question, Wording("beats", stated=stated), "beats({})")


def no_worse_than(a: Selection, other: Any, margin: Any, options: Options) -> JudgedClaim:
    size, rival = as_margin(margin), as_rival(other)
    question = ask([a, *_arms([rival])], options, "each")
    call = f"no_worse_than({{}}, margin={size:g})"
    wording = Wording("is no worse than", stated=[f"margin {margin_text(size, question)}"])
    return _compare(a, [rival], better_by(-size, question), question, wording, call)


def equivalent_to(a: Selection, other: Any, margin: Any, options: Options) -> JudgedClaim:
    size, rival = as_margin(margin), as_rival(other)
    question = ask([a, *_arms([rival])], options, "each")
    stated = [f"margin {margin_text(size, question)}"]
    call = f"equivalent_to({{}}, margin={size:g})"
    wording = Wording("is equivalent to", stated=stated, failure="different")
    return _compare(a, [rival], Goal(-size, size), question, wording, call)


def bounded(a: Selection, bound: Any, side: int, options: Options) -> JudgedClaim:
    """Claim that the raw value lies above the bound if `side` is 1, or below it if -1."""
    number = as_number(bound, "The bound")
    if side > 0:
        goal, wording = Goal(below=0), Wording("is at least", failure="lower", is_bound=True)
    else:
        goal, wording = Goal(above=0), Wording("is at most", failure="higher", is_bound=True)
    call = "at_least({})" if side > 0 else "at_most({})"
    return _compare(a, [number], goal, ask([a], options, "each"), wording, call)


def better_by(margin: float, question: Question, *, strict: bool = False) -> Goal:
    """Return the goal for a difference that is better than 0 by a margin, perhaps negative."""
    if question.metric.greater_is_better:
        return Goal(below=margin, strict=strict)
    return Goal(above=-margin, strict=strict)


def as_rival(other: Any) -> Selection | float:
    return other if isinstance(other, Selection) else as_number(other, "What is not Results")


def working_pairs(a: Selection, b: Selection | None) -> list[SeriesPair]:
    """Pair two arms by dataset, leaving out the points at which either failed."""
    for arm in (a, b):
        if arm is not None:
            require_selected(arm.series)
    matched = [(one, None) for one in a.series] if b is None else pair(a.series, b.series)
    pairs = [SeriesPair(x, y) for x, y in matched if not x.error and not (y and y.error)]
    if not pairs:
        raise UsageError("There is no point at which both sides worked. See results.failed.")
    return pairs


def _arms(rivals: Sequence[Selection | float]) -> list[Selection]:
    return [rival for rival in rivals if isinstance(rival, Selection)]


def _by_algorithm(rival: Selection | float) -> list[Selection | float]:
    if not isinstance(rival, Selection):
        return [rival]
    return [
        replace(rival, series=tuple(s for s in rival.series if level_of(s, "algorithm") == name))
        for name in levels_of(rival.series, "algorithm")
    ]


def _compare(
    a: Selection,
    rivals: Sequence[Selection | float],
    goal: Goal,
    question: Question,
    wording: Wording,
    call: str,
) -> JudgedClaim:
    arms = [a, *_arms(rivals)]
    if question.relative and len(arms) <= len(rivals):
        raise UsageError("A relative margin needs other results. With a number, give its size.")
    for rival in rivals:
        if isinstance(rival, Selection):
            check_margin(a.series[0], question.metric, goal, relative=question.relative)
        else:
            check_bound(a.series[0], question.metric, goal._replace(reference=rival), call)
    shared = shared_filters(arms)
    comparisons = [
        Comparison(rival.name(shared), working_pairs(a, rival), goal)
        if isinstance(rival, Selection)
        else Comparison(f"{rival:g}", working_pairs(a, None), goal._replace(reference=rival))
        for rival in rivals
    ]
    names = [part.name for part in comparisons]
    others = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    headings = [a.name(shared), others if len(names) == 1 else "other"][: len(arms)]
    wording = replace(wording, predicate=f"{wording.predicate} {others}", headings=headings)
    return JudgedClaim(arms, settle(comparisons, question), question, wording)
