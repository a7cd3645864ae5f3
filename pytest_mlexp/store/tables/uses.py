"""The scores that each run used. This is history: nothing that a later run does changes it."""

import json
import struct
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from math import nan

from sqlalchemy import Connection

from pytest_mlexp.records import Basis, ExperimentRecord, MetricSpec, Use
from pytest_mlexp.store.entries import to_json
from pytest_mlexp.store.tables import schema
from pytest_mlexp.store.tables.catalogue import keys_by_id, read_designs, read_experiments
from pytest_mlexp.store.tables.rows import (
    SqlRow,
    execute,
    execute_in,
    insert,
    levels_json,
    next_id,
    real,
    short_id,
    storable,
)

PlacedScores = dict[SqlRow, float | None]  # by repeat, fold and split id

_IDENTITY = "experiment_id, metric_id, label, algorithm, dataset, factors, metric, part"
_IDENTITY += ", greater_is_better, pooled, support"


@dataclass
class _Series:
    """The scores of one metric of one experiment on one design that a run has used so far."""

    id: int
    design: int  # of designs that share splits, the one that added scores last
    scores: PlacedScores = field(default_factory=dict)

    def takes(self, design: int, scores: PlacedScores) -> bool:
        shared = self.scores.keys() & scores.keys()
        is_related = bool(shared) or design == self.design
        return is_related and all(self.scores[at] == scores[at] for at in shared)

    def summary(self) -> SqlRow:
        values = [nan if value is None else value for value in self.scores.values()]
        undefined = sum(value is None for value in self.scores.values())
        return len(values), undefined, real(sum(values) / len(values)) if values else None


def _label(experiment: ExperimentRecord) -> int:
    names = [experiment.algorithm, experiment.dataset, sorted(experiment.factors.items())]
    return short_id(json.dumps(names))


def _identity(use: Use, ids: Mapping[str, int]) -> SqlRow:
    experiment, metric = use.experiment, use.metric
    return (
        ids[experiment.key],
        ids[metric.key],
        _label(experiment),
        storable(experiment.algorithm),
        storable(experiment.dataset),
        levels_json(experiment.factors),
        storable(metric.name),
        metric.part,
        int(metric.greater_is_better),
        int(use.basis.pooled),
        use.basis.support,
    )


def _known_series(
    connection: Connection, run_id: int, identities: set[SqlRow]
) -> defaultdict[SqlRow, list[_Series]]:
    sql = f"SELECT id, design_id, {_IDENTITY} FROM mlexp_series"
    sql += " WHERE experiment_id IN ({}) AND run_id = ?"
    known = defaultdict(list)
    by_id = {}
    for row in sorted(execute_in(connection, sql, {each[0] for each in identities}, run_id)):
        if row[2:] in identities:
            by_id[row[0]] = _Series(*row[:2])
            known[row[2:]].append(by_id[row[0]])
    sql = "SELECT * FROM mlexp_used_score WHERE series_id IN ({})"
    for row in execute_in(connection, sql, by_id):
        by_id[row[0]].scores[row[1:4]] = row[4]
    return known


def _one_a_repeat(scores: PlacedScores) -> PlacedScores:
    firsts: dict[int, SqlRow] = {}
    for place in scores:
        firsts.setdefault(place[0], place)
    return {place: scores[place] for place in firsts.values()}


def _pack(values: Sequence[float | None]) -> bytes:
    return struct.pack(f"<{len(values)}d", *(nan if value is None else value for value in values))


def write_uses(
    connection: Connection, run_id: int, uses: Sequence[tuple[int, Use]], ids: Mapping[str, int]
) -> None:
    """Write numbered uses, and those of their scores that the run has not used before."""
    if not uses:
        return
    identities = [_identity(use, ids) for _, use in uses]
    known = _known_series(connection, run_id, set(identities))
    new_ids = count(next_id(connection, schema.series))
    places: dict[str, list[SqlRow]] = {}
    changed: dict[int, tuple[SqlRow, _Series]] = {}
    score_rows, use_rows = [], []
    for (entry, use), identity in zip(uses, identities, strict=True):
        design = use.design
        if design.key not in places:
            places[design.key] = [(s.repeat, s.fold, short_id(s.key)) for s in design.splits]
        values = list(map(real, use.values))
        scores = dict(zip(places[design.key], values, strict=False))
        if use.basis.pooled:
            scores = _one_a_repeat(scores)
        # One experiment can give two sets of scores in a run, as when a file that it reads changes.
        design_id = ids[design.key]
        series = next((each for each in known[identity] if each.takes(design_id, scores)), None)
        if series is None:
            series = _Series(next(new_ids), design_id)
            known[identity].append(series)
        new = [(series.id, *at, value) for at, value in scores.items() if at not in series.scores]
        if new or not series.scores:
            series.design = design_id
            changed[series.id] = identity, series
        score_rows += new
        series.scores |= scores
        links = (run_id, entry, series.id, design_id, use.position)
        texts = (storable(use.test), use.evaluation, use.call, use.origin, storable(use.error))
        tags, kept = (to_json(each) if each else None for each in (use.experiment.tags, use.kept))
        use_rows.append((*links, *texts, _pack(values), tags, use.targets, kept))
    rows = [
        (each.id, run_id, *identity[:-2], *each.summary(), *identity[-2:], each.design)
        for identity, each in changed.values()
    ]
    insert(connection, schema.series, rows, replace=True)
    insert(connection, schema.used_score, score_rows)
    insert(connection, schema.use, use_rows)


def read_uses(connection: Connection, run_id: int) -> list[Use]:
    """Return a run's uses in order. One that was extended appears once, at its full length."""
    rows = execute(
        connection,
        "SELECT s.experiment_id, s.metric_id, u.design_id, s.algorithm, s.dataset, s.factors, "
        "s.metric, s.part, s.greater_is_better, u.test, u.evaluation, u.call, u.origin, "
        "u.position, u.error, m.identity, s.pooled, s.support, u.tags, u.targets, u.kept, "
        "u.scores FROM mlexp_use u "
        "JOIN mlexp_series s ON s.id = u.series_id JOIN mlexp_metric m ON m.id = s.metric_id "
        "WHERE u.run_id = ? ORDER BY u.entry",
        (run_id,),
    )
    longest: dict[SqlRow, SqlRow] = {}
    for row in rows:
        if len(row[-1]) >= len(longest.get(row[:11], row)[-1]):
            longest[row[:11]] = row
    keys = keys_by_id(connection, (number for row in rows for number in row[:3]))
    experiments = read_experiments(connection, (keys[row[0]] for row in rows))
    designs = read_designs(connection, (keys[row[2]] for row in rows))
    uses = []
    for row in longest.values():
        metric, part, greater, test, evaluation, call, origin, position, error = row[6:15]
        identity, pooled, support, tags, targets, kept, scores = row[15:]
        uses.append(
            Use(
                test=test,
                evaluation=evaluation,
                call=call,
                experiment=_named(experiments[keys[row[0]]], row[3], row[4], row[5], tags),
                origin=origin,
                design=designs[keys[row[2]]],
                metric=MetricSpec(
                    key=keys[row[1]],
                    name=metric,
                    identity=identity,
                    greater_is_better=bool(greater),
                    part=part,
                ),
                position=position,
                values=struct.unpack(f"<{len(scores) // 8}d", scores),
                error=error,
                basis=Basis(bool(pooled), support),
                targets=targets,
                kept=json.loads(kept) if kept else {},
            )
        )
    return uses


def _named(
    first: ExperimentRecord, algorithm: str, dataset: str, factors: str, tags: str | None = None
) -> ExperimentRecord:
    return replace(
        first,
        algorithm=algorithm,
        dataset=dataset,
        factors=json.loads(factors),
        tags=json.loads(tags) if tags else (),
    )


def read_predecessors(
    connection: Connection, experiment: ExperimentRecord, before: int
) -> list[ExperimentRecord]:
    """Return the other experiments that earlier runs used under the same names, newest first."""
    rows = execute(
        connection,
        "SELECT k.key, s.algorithm, s.dataset, s.factors "
        "FROM mlexp_series s CROSS JOIN mlexp_key k "
        "WHERE k.id = s.experiment_id AND s.label = ? AND s.run_id < ? AND k.key <> ? "
        "ORDER BY s.run_id DESC, s.id DESC LIMIT 200",
        (_label(experiment), before, experiment.key),
    )
    names = {key: names for key, *names in rows}
    found = read_experiments(connection, names)
    return [_named(found[key], *names[key]) for key in names]
