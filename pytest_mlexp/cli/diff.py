"""What moved between two runs, and what changed."""

import json
import math
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

from pytest_mlexp.cli.output import commit, levels, say, section
from pytest_mlexp.errors import UsageError
from pytest_mlexp.records import Claim, Use
from pytest_mlexp.store import RunRow, Store
from pytest_mlexp.traits import Form, traits_of

# Sums taken in another order, as by a forest on several threads, differ in their last digits.
TOLERANCE = 1e-9

_Line = tuple[Any, ...]


def diff(store: Store, options: Namespace) -> None:
    new = store.run(options.new)
    earlier = [run_id for run_id in store.run_ids() if run_id < new.run_id]
    if options.old is None and not earlier:
        raise UsageError(f"{store.label} has only one run, so there is nothing to compare it with.")
    compare(store, store.run(options.old or earlier[-1]), new, options.limit)


def compare(store: Store, old: RunRow, new: RunRow, limit: int) -> bool:
    """Print the differences, and return whether any claim or score is among them."""
    say(f"run {old.run_id} ({old.status}) -> run {new.run_id} ({new.status})")
    section("environment", ["what", "old", "new"], list(_environment(old, new)), limit)
    claims = list(_claims(store.claims(old.run_id), store.claims(new.run_id)))
    claims.sort(key=lambda row: (row[1] == row[2], "absent" in row[1:3]))
    columns = ["claim", "old", "new", "old estimate", "new estimate", "test"]
    section("claims", columns, claims, limit)

    pairs = list(_pairs(store.uses(old.run_id), store.uses(new.run_id)))
    names = ["algorithm", "dataset", "factors", "metric"]
    moved = [_moved(a, b) for a, b in pairs if a and b]
    moved.sort(key=lambda row: -math.inf if math.isnan(row[6]) else -abs(row[6]))
    section("scores", [*names, "old", "new", "difference", "changed"], moved, limit)
    gone = [(*_names(a), _mean(a)) for a, b in pairs if a and not b]
    section(f"scores in run {old.run_id} only", [*names, "mean"], gone, limit)
    added = [(*_names(b), _mean(b)) for a, b in pairs if b and not a]
    section(f"scores in run {new.run_id} only", [*names, "mean"], added, limit)
    if not claims and not pairs:
        say("", "No claim or score moved.")
    return bool(claims or pairs)


def _environment(old: RunRow, new: RunRow) -> Iterator[_Line]:
    def facts(run: RunRow) -> dict[str, str]:
        return {
            "seed": str(run.seed),
            "commit": commit(run.git_commit, run.git_dirty),
            "Python": run.python,
            "machine": run.machine,
            **{f"package {name}": version for name, version in run.packages.items()},
        }

    before, after = facts(old), facts(new)
    for name in before | after:
        if before.get(name) != after.get(name):
            yield name, before.get(name) or "none", after.get(name) or "none"


def _same(a: float | None, b: float | None) -> bool:
    if a is None or b is None:
        return a is b
    return math.isclose(a, b, rel_tol=TOLERANCE, abs_tol=1e-15) or (a != a and b != b)


def _claims(old: Sequence[Claim], new: Sequence[Claim]) -> Iterator[_Line]:
    def numbered(claims: Sequence[Claim]) -> dict[_Line, Claim]:
        seen: Counter[_Line] = Counter()
        found = {}
        for claim in claims:  # a test can make one claim several times, as in a loop
            seen[claim.test, claim.claim] += 1
            identity = claim.details.get("identity", claim.metric)
            found[claim.test, claim.claim, seen[claim.test, claim.claim], identity] = claim
        return found

    before, after = numbered(old), numbered(new)
    for key in before | after:
        a, b = before.get(key), after.get(key)
        agree = a and b and a.status == b.status
        is_time = traits_of(key[-1]).form is Form.TIME
        if not (a and b and agree and (is_time or _same(a.estimate, b.estimate))):
            statuses = (claim.status if claim else "absent" for claim in (a, b))
            yield key[1], *statuses, a and a.estimate, b and b.estimate, key[0]


def _equal(a: Use, b: Use) -> bool:
    if len(a.values) != len(b.values):
        return False
    return a.values == b.values or all(map(_same, a.values, b.values))


def _by_name(uses: Sequence[Use]) -> defaultdict[_Line, list[Use]]:
    """Group the distinct sets of scores by their names, which several tests may share."""
    groups: defaultdict[_Line, list[Use]] = defaultdict(list)
    for use in sorted(uses, key=lambda use: use.test or ""):
        if not use.metric.is_time:
            experiment = use.experiment
            factors = json.dumps(experiment.factors, sort_keys=True)
            metric = use.metric.identity, use.metric.part
            group = groups[experiment.algorithm, experiment.dataset, factors, metric]
            if not any(_equal(use, other) for other in group):
                group.append(use)
    return groups


def _pairs(old: Sequence[Use], new: Sequence[Use]) -> Iterator[tuple[Use | None, Use | None]]:
    """Yield the scores that differ, with None for a side that lacks them."""
    before, after = _by_name(old), _by_name(new)
    for key in before | after:
        yield from zip_longest(
            [a for a in before[key] if not any(_equal(a, b) for b in after[key])],
            [b for b in after[key] if not any(_equal(a, b) for a in before[key])],
        )


def _names(use: Use) -> _Line:
    experiment = use.experiment
    metric = use.metric.name if use.metric.part == "test" else f"train_{use.metric.name}"
    return experiment.algorithm, experiment.dataset, levels(experiment.factors), metric


def _mean(use: Use) -> float:
    return sum(use.values) / len(use.values) if use.values else math.nan


def _moved(old: Use, new: Use) -> _Line:
    from pytest_mlexp.fingerprint import describe_changes

    causes = describe_changes(old.experiment.ingredients, new.experiment.ingredients)
    if old.experiment.seed != new.experiment.seed:
        causes.append("the seed")
    elif old.design.key != new.design.key:
        causes.append("the splits")
    elif len(old.values) != len(new.values):
        causes.append(f"the folds used ({len(old.values)} -> {len(new.values)})")
    if old.basis.pooled != new.basis.pooled:
        causes.append(f"the scores are {'now' if new.basis.pooled else 'no longer'} pooled")
    elif old.metric.key != new.metric.key and not causes:
        causes.append("the scorer's libraries")
    changed = "; ".join(causes) or "a file or variable that it reads, or it does not reproduce"
    return *_names(new), _mean(old), _mean(new), _mean(new) - _mean(old), changed
