"""A readable rule for when one algorithm beats another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_mlexp.analysis.variables import (
    ABSENT,
    Variable,
    between,
    characteristics,
    codes_of,
    factor_names,
    is_numeric,
    variable,
    varies,
)
from pytest_mlexp.errors import UsageError
from pytest_mlexp.scores.pairing import pair, require_selected
from pytest_mlexp.scores.reading import read_defined
from pytest_mlexp.scores.selection import Selection
from pytest_mlexp.scores.series import Series
from pytest_mlexp.spec.settings import check_whole

MIN_CASES = 10
CV_FOLDS = 10


@dataclass(frozen=True)
class Branch:
    """The cases at one leaf of a `Rule`.

    Attributes
    ----------
    conditions : tuple of str
        What all of these cases meet, such as ``"n_rows <= 500"``.
    beats : bool
        Whether the first algorithm wins most of them.
    wins : int
        How many it wins.
    support : int
        How many there are.
    difference : float
        The mean of a - b over them, in the metric's units.
    """

    conditions: tuple[str, ...]
    beats: bool
    wins: int
    support: int
    difference: float


@dataclass(frozen=True, repr=False)
class Rule:
    """When a beats b. It describes the cases; only a claim on new ones can confirm it.

    Attributes
    ----------
    claim : str
        What the rule is about, such as "forest beats tree (accuracy)".
    branches : tuple of Branch
        The leaves of the tree. Each case is in one.
    accuracy : float
        How often such a rule names the outcome of cases that it was not fitted to.
    baseline : float
        How often the commoner outcome does.
    """

    claim: str
    branches: tuple[Branch, ...]
    accuracy: float
    baseline: float

    def __repr__(self) -> str:
        cases = sum(branch.support for branch in self.branches)
        lines = [f"{self.claim}:"]
        for branch in sorted(self.branches, key=lambda branch: not branch.beats):
            when = f"if {' and '.join(branch.conditions)}" if branch.conditions else "throughout"
            lines.append(
                f"  {'yes' if branch.beats else 'no '} {when}: wins {branch.wins} of "
                f"{branch.support}, mean difference {branch.difference:+.3g}"
            )
        lines.append(
            f"  right on {self.accuracy:.0%} of {cases} held-out cases; "
            f"always naming the commoner outcome is right on {self.baseline:.0%}"
        )
        error = np.sqrt(self.baseline * (1 - self.baseline) / cases)
        if len(self.branches) > 1 and self.accuracy <= self.baseline + 2 * error:
            lines.append("  that is within chance, so do not rely on these conditions")
        return "\n".join(lines)


class _Feature(NamedTuple):
    """A variable as the tree sees it: codes of sorted numbers, or 1 for one level."""

    name: str
    codes: NDArray[np.intp]
    numbers: NDArray[np.float64] | None
    level: Any = None


def rule(
    results: Selection, other: Selection, *, metric: str | None = None, depth: int = 2
) -> Rule:
    """Fit a tree that says when `results` beats `other`; see `Results.rule`."""
    check_whole("depth", depth, 1)
    record = results.metric(metric)
    a, b = zip(*_pair(results.complete().series, other.complete().series), strict=True)
    scores = read_defined([*a, *b], record)
    first, second = (np.array([scores[one].mean() for one in side]) for side in (a, b))
    difference = np.where(np.isclose(first, second, rtol=1e-12, atol=0), 0, first - second)
    wins = difference > 0 if record.greater_is_better else difference < 0
    origins = codes_of([one.origin for one in a])
    by_dataset = len(set(origins)) >= MIN_CASES
    features = _features(a, b, by_dataset)
    codes = np.column_stack([feature.codes for feature in features])
    accuracy = _held_out(codes, wins, depth, origins if by_dataset else np.arange(len(a)))
    tree = _tree(codes, wins, depth)
    branches = tuple(
        Branch(
            tuple(_conditions(path, features)),
            bool(wins[members].mean() > 0.5),
            int(wins[members].sum()),
            int(members.sum()),
            float(difference[members].mean()),
        )
        for path, members in _leaves(tree, codes, 0, [], np.ones(len(a), dtype=bool))
    )
    claim = f"{a[0].experiment.algorithm} beats {b[0].experiment.algorithm} ({record.name})"
    return Rule(claim, branches, accuracy, float(max(wins.mean(), 1 - wins.mean())))


def _pair(a: Sequence[Series], b: Sequence[Series]) -> list[tuple[Series, Series]]:
    """Pair the cases, without the points at which either side failed."""
    for side in (a, b):
        require_selected(side, free=factor_names(side))
    pairs = pair(a, b)
    if not len(pairs) == len(a) == len(b):
        raise UsageError(
            "rule() needs both sides at the same levels of each factor, or the same points of a "
            "sweep. Select those that they share with where()."
        )
    pairs = [(one, other) for one, other in pairs if not (one.error or other.error)]
    if len(pairs) < MIN_CASES:
        raise UsageError(
            f"rule() needs at least {MIN_CASES} cases and has {len(pairs)}. Add datasets, factor "
            "levels or samples; with so few, table() says it all."
        )
    return pairs


def _features(a: Sequence[Series], b: Sequence[Series], by_dataset: bool) -> list[_Feature]:
    left = {name: variable(a, name) for name in factor_names(a)}
    right = {name: variable(b, name) for name in factor_names(b)}
    columns: dict[str, Variable] = {}
    for side, own, opposite in ((a, left, right), (b, right, left)):
        for name, column in own.items():
            ambiguous = opposite.get(name, column) != column
            columns[f"{name} of {side[0].experiment.algorithm}" if ambiguous else name] = column
    # Among a few datasets, any characteristic would only be a name for some of them.
    extra = characteristics(a) if by_dataset else {"dataset": variable(a, "dataset")}
    columns |= {name: column for name, column in extra.items() if name not in columns}
    distinct: dict[bytes, _Feature] = {}
    for name, column in columns.items():
        for feature in _encode(name, column) if varies(column) else ():
            # A characteristic that restates a factor yields to it.
            distinct.setdefault(feature.codes.tobytes(), feature)
    if not distinct:
        raise UsageError("rule() found no factor or characteristic that differs between cases.")
    return list(distinct.values())


def _encode(name: str, column: Variable) -> list[_Feature]:
    if is_numeric(column):
        numbers, codes = np.unique(np.array(column, dtype=float), return_inverse=True)
        return [_Feature(name, codes, numbers)]
    levels = [level for level in dict.fromkeys(column) if level is not ABSENT]
    return [
        _Feature(name, np.array([x == level for x in column], dtype=np.intp), None, level)
        for level in (levels[:1] if len(set(column)) == 2 else levels)
    ]


def _tree(codes: NDArray[np.intp], wins: NDArray[np.bool_], depth: int) -> Any:
    from sklearn.tree import DecisionTreeClassifier

    smallest = max(3, len(wins) // 20)
    model = DecisionTreeClassifier(max_depth=depth, min_samples_leaf=smallest, random_state=0)
    return model.fit(codes, wins)


def _held_out(
    codes: NDArray[np.intp], wins: NDArray[np.bool_], depth: int, groups: NDArray[np.intp]
) -> float:
    folds = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % CV_FOLDS
    right = 0
    for fold in range(CV_FOLDS):
        test = folds == fold
        right += (_tree(codes[~test], wins[~test], depth).predict(codes[test]) == wins[test]).sum()
    return float(right / len(wins))


_Step = tuple[int, int, bool]  # the feature, the largest code on the left, and whether it went left


def _leaves(
    model: Any, codes: NDArray[np.intp], node: int, path: list[_Step], members: NDArray[np.bool_]
) -> Iterator[tuple[list[_Step], NDArray[np.bool_]]]:
    """Yield the path and the cases of each largest subtree that gives one answer."""
    if len(set(model.predict(codes[members]))) == 1:
        yield path, members
        return
    tree = model.tree_
    feature, cut = int(tree.feature[node]), int(tree.threshold[node])
    left = codes[:, feature] <= cut
    for children, goes_left in ((tree.children_left, True), (tree.children_right, False)):
        below = [*path, (feature, cut, goes_left)]
        yield from _leaves(model, codes, children[node], below, members & (left == goes_left))


def _conditions(path: list[_Step], features: list[_Feature]) -> Iterator[str]:
    # A later bound on the same side of the same variable is the tighter one.
    for (index, left), cut in {(index, left): cut for index, cut, left in path}.items():
        name, _, numbers, level = features[index]
        if numbers is None:
            yield f"{name} {'!=' if left else '=='} {level!r}"
        else:
            bound = np.format_float_positional(between(*numbers[cut : cut + 2]), trim="-")
            yield f"{name} {'<=' if left else '>'} {bound}"
