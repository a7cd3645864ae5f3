"""Why an experiment is fitted again, in the words of the run's summary."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable

from pytest_mlexp.fingerprint import changed_names, describe_changes
from pytest_mlexp.records import ExperimentRecord, Fold
from pytest_mlexp.reuse.serving import KnownFolds


def what_changed(
    known: KnownFolds,
    predecessor: ExperimentRecord | None,
    current_inputs: Callable[[str], dict[str, str]],
) -> str:
    """Name what differs from the closest earlier fit, or return "" if there was none."""
    pairs = [(json.loads(text or "{}"), current_inputs(text)) for text in sorted(known.outdated)]
    if predecessor:
        records = predecessor, known.experiment.record
        old, new = ({**each.ingredients, "seed": str(each.seed)} for each in records)
        pairs.append((old, new))
    if not pairs:
        return ""
    return ", ".join(describe_changes(*min(pairs, key=lambda pair: len(changed_names(*pair)))))


def reason_for_refit(known: KnownFolds, replaced: Iterable[Fold]) -> str | None:
    """Return None for a first fit and for a spot check, which need no excuse."""
    experiment = known.experiment
    if experiment.obstacle:
        return f"{experiment.record.algorithm} cannot be fingerprinted ({experiment.obstacle})"
    if known.trust.wary:
        return "another call's results did not reproduce"
    if known.changes:
        return f"{known.changes} changed"
    if all(map(known.serves, replaced)):
        return None
    if known.settings.fresh:
        return "a fresh fit was asked for"
    if any(scorer.is_time for scorer in known.request.scorers):
        return "times had to be measured"
    return "a metric needed more than was kept"
